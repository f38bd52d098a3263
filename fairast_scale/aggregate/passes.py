"""Passes over a few columns: over the database's own counts where it can make them, else over the parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table import GroupedCounts, Snapshot
from fairast_scale.arrays import Floats
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import is_number, numbers, tokens

T = TypeVar("T")

ROWS, WEIGHED_ROWS, WEIGHT, SQUARED_WEIGHT = range(4)
"""The amounts that a weighted pass adds up. An unweighted one has the first alone."""


@dataclass(frozen=True)
class Weights:
    column: str
    missing: frozenset[str]

    @classmethod
    def of(cls, column: str, spec: Spec) -> Weights:
        return cls(column, tokens(spec.missing_in(column)))

    def amounts(self, rows: pa.Table) -> Floats:
        weights = numbers(rows, self.column, self.missing)
        present = ~np.isnan(weights)
        weights = np.where(present, weights, 0)
        self.check(weights.min(initial=0))
        self.check(weights.max(initial=0))
        return np.stack([np.ones(len(rows)), present, weights, weights**2]).T

    def check(self, weight: float) -> None:
        # Past the upper bound, the square of a sum of weights could overflow.
        if not 0 <= weight < 1e100:
            raise InputError(
                f"Weights must be finite and not negative, but column {self.column!r} holds {weight:g}. "
                f"If that means 'missing', pass --missing '{self.column}={weight:g}'."
            )


class Passes:
    """Folds a snapshot. A pass sees rows with their amounts, so a counted row can stand for many."""

    def __init__(self, snapshot: Snapshot, count_by: Sequence[str], weights: Weights | None = None) -> None:
        """``count_by`` names every column of the passes to come: a database is asked once, for one state."""
        self.snapshot, self.weights = snapshot, weights
        self.part_rows: list[int] = []
        """The size of each part, once a pass has had to read them."""
        self._counted = self._push_down(count_by) if count_by else None

    def fold(
        self,
        columns: Sequence[str],
        count: Callable[[pa.Table, Floats | None], T],
        merge: Callable[[list[T]], T],
        label: str,
        weighted: bool = True,
    ) -> T:
        """Merge ``count(rows, amounts)`` over the table. ``amounts`` is None where each row counts once."""
        if self._counted is not None:
            return count(*self._counted)
        weights = self.weights if weighted else None
        read = [*columns, *([weights.column] if weights else [])]
        parts = self.snapshot.map(_count_part, read, count=count, weights=weights)
        merged: tuple[T, list[int]] = compute([reduce_tree(partial(_merge_parts, merge=merge), parts)], label)[0]
        result, self.part_rows = merged
        return result

    def _push_down(self, columns: Sequence[str]) -> tuple[pa.Table, Floats] | None:
        weights = self.weights
        if weights and any(map(is_number, weights.missing)):
            return None
        counted = self.snapshot.count_by(columns, weights.column if weights else None)
        if counted is None:
            return None
        if weights is None:
            return counted.keys, _totals(counted, "rows")
        weights.check(_totals(counted, "least_weight").min(initial=0))
        amounts = _totals(counted, "rows", "weighted_rows", "weight", "weight_squared")
        weights.check(amounts[:, WEIGHT].max(initial=0))
        return counted.keys, amounts


def _totals(counted: GroupedCounts, *names: str) -> Floats:
    return np.column_stack([counted.totals[name].cast(pa.float64()).fill_null(0).to_numpy() for name in names])


def _count_part(
    rows: pa.Table, count: Callable[[pa.Table, Floats | None], T], weights: Weights | None
) -> tuple[T, list[int]]:
    return count(rows, weights.amounts(rows) if weights else None), [len(rows)]


def _merge_parts(parts: list[tuple[T, list[int]]], merge: Callable[[list[T]], T]) -> tuple[T, list[int]]:
    return merge([result for result, _ in parts]), [size for _, sizes in parts for size in sizes]
