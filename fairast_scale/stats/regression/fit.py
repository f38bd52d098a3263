"""What a regression found, and the way in which one asks for its passes."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.regression.design import DesignShape, Request, Variables
from fairast_scale.stats.regression.solve import NormalEquations, NotConverged

T = TypeVar("T")

Steps = Generator[Request, dict[str, Any], T]
"""Yields each pass that it needs, is sent that pass's sums, and returns its result."""

DETERMINED_OUTCOME, DETERMINED_GROUP = "determined_outcome", "determined_group"
ONE_OUTCOME, NOT_CONVERGED, TOO_FEW_ROWS = "one_outcome", "not_converged", "too_few_rows"
"""Why an adjusted gap is undefined."""


@dataclass(frozen=True)
class Regression:
    """The estimates are each group's coefficient and then, for a decision, each group's mean prediction."""

    shape: DesignShape
    coefficients: Floats
    estimates: Floats
    covariance: Floats
    """Of the estimates: robust (HC1), or clustered."""
    model_covariance: Floats
    """Of the groups' coefficients, if all errors have one variance."""
    comparable: Codes
    """As in `NormalEquations.comparable`."""
    influence: Floats
    """[term, estimate]. A row moves the estimates by its weighted residual times z·influence."""
    residual: Callable[[Variables], Any]
    rows: float
    rank: int
    settled: Flags
    """[term] -> a level whose rows all have one outcome, and so say nothing of any gap."""

    @classmethod
    def of(
        cls, equations: NormalEquations, meat: Any, gradients: Floats, dispersion: float, rows: float, **fields: Any
    ) -> Regression:
        """Apply the sandwich to the groups' coefficients, and to further estimates with these ``gradients``."""
        shape, rank = equations.shape, equations.rank
        picks = np.zeros((len(shape), len(shape.slices)))
        picks[shape.groups] = np.eye(len(shape.slices))
        influence = equations.solve(np.hstack([picks, gradients]))
        scale = rows / (rows - rank) if rows > rank else np.nan
        return cls(
            shape=shape,
            covariance=scale * influence.T @ (meat @ influence),
            model_covariance=scale * dispersion * influence[shape.groups, : len(shape.slices)],
            comparable=equations.comparable(),
            influence=influence,
            rows=rows,
            rank=rank,
            **fields,
        )

    def clustered(self, products: Floats, n_clusters: int) -> Regression:
        """Take the sum over clusters of the products of their influences, with the usual small-sample factor."""
        scale = n_clusters / (n_clusters - 1) * (self.rows - 1) / (self.rows - self.rank) if n_clusters > 1 else np.nan
        return replace(self, covariance=scale * products)


def in_step(fits: Sequence[Steps[Any]], one_pass: Callable[[dict[int, Request]], dict[int, Any]]) -> list[Any]:
    """Run several fits so that they share their passes. One that cannot be solved gives `NOT_CONVERGED`."""
    results: list[Any] = [None] * len(fits)
    answers: dict[int, Any] = dict.fromkeys(range(len(fits)))
    while answers:
        requests = {}
        for at, answer in answers.items():
            try:
                requests[at] = fits[at].send(answer)
            except StopIteration as finished:
                results[at] = finished.value
            except NotConverged:
                results[at] = NOT_CONVERGED
        answers = one_pass(requests) if requests else {}
    return results
