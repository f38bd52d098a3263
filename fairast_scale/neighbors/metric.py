"""The distance between points: numbers first, then categories."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fairast_scale.arrays import Floats

SAME, DIFFERENT, LEAST = range(3)
SLACK = 1e-9


def limit_of(radius: float) -> float:
    """Return the largest squared distance that is similar. The slack keeps rounding from deciding ties."""
    return radius * radius * (1 + SLACK)


class Metric(NamedTuple):
    """The squared distance is the sum of the numbers' squared gaps and the categories' costs."""

    n_numbers: int
    costs: Floats
    """[`SAME`, `DIFFERENT` or `LEAST` of the two, column]. NaN is within no limit, and so rules a pair out."""

    @classmethod
    def of(cls, n_numbers: int, n_columns: int) -> Metric:
        return cls(n_numbers, np.repeat([[0.0], [1.0], [0.0]], n_columns, axis=1))

    def cases(self, columns: Sequence[int]) -> list[Metric]:
        """Divide all pairs by which of these categories they agree in. The first case agrees in none.

        Cutting a tree on a category of many levels leaves no box narrow in anything else, so a search that reaches
        past 1 would visit every level. In each case the category is either ignored or confines the search to one level.
        """
        metrics = []
        for agreements in product((False, True), repeat=len(columns)):
            costs = self.costs.copy()
            for column, agrees in zip(columns, agreements, strict=True):
                costs[:, column] = (0, np.nan, 0) if agrees else (np.nan, 1, 1)
            metrics.append(Metric(self.n_numbers, costs))
        return metrics

    @property
    def pairs_twins(self) -> bool:
        """Whether two identical points are a pair."""
        return not np.isnan(self.costs[SAME]).any()

    def squared(self, gaps: Floats) -> Floats:
        """Return the squared distance for gaps [..., column] between points, or the least one between boxes."""
        numbers, costs = gaps[..., : self.n_numbers], self.costs[:, self.n_numbers :]
        squares, differing = np.einsum("...c,...c->...", numbers, numbers), gaps[..., self.n_numbers :] != 0
        if not np.isnan(costs).any():
            return np.asarray(squares + differing.sum(axis=-1))
        return np.asarray(squares + np.where(differing, costs[DIFFERENT], costs[LEAST]).sum(axis=-1))
