"""Order statistics of a column of numbers, in bounded memory and whatever the partitioning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from fairast_scale.aggregate.passes import ROWS, Passes
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.hashing import hash_numbers
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import numbers, tokens

T = TypeVar("T")

RUNGS = 16_384


@dataclass(frozen=True)
class QuantileSketch:
    """A column's distinct finite values; past `RUNGS` of them, those with the least hashes, and both ends.

    Hashes are blind to magnitude, so about as many values lie between any two rungs, however skewed the column.
    """

    rungs: Floats
    complete: bool

    @classmethod
    def of(cls, values: Floats, complete: bool = True) -> QuantileSketch:
        distinct = np.sort(values)
        distinct = distinct[np.diff(distinct, prepend=-np.inf) > 0] + 0.0
        if len(distinct) <= RUNGS:
            return cls(distinct, complete)
        inner = np.argpartition(hash_numbers(distinct[1:-1]), RUNGS - 2)[: RUNGS - 2] + 1
        return cls(distinct[[0, *np.sort(inner), -1]], False)

    @classmethod
    def merge(cls, ladders: Sequence[QuantileSketch]) -> QuantileSketch:
        return cls.of(np.concatenate([each.rungs for each in ladders]), all(each.complete for each in ladders))

    def rung_of(self, values: Floats) -> Codes:
        """Return the lowest rung at or above each value. Sorting first more than pays for itself in the search."""
        order = np.argsort(values)
        rung = np.empty(len(values), np.intp)
        rung[order] = np.searchsorted(self.rungs, values[order])
        return rung

    def thinned(self, most: int) -> QuantileSketch:
        """Keep evenly spaced rungs, the top one among them."""
        if len(self.rungs) <= most:
            return self
        return QuantileSketch(self.rungs[np.arange(1, most + 1) * len(self.rungs) // most - 1], False)


class NumberColumn:
    """The finite values of one column, unweighted."""

    def __init__(self, passes: Passes, column: str, spec: Spec) -> None:
        self._passes, self.column, self.missing = passes, column, tokens(spec.missing_in(column))
        self.ladder = self._fold(_ladder, QuantileSketch.merge)

    def _fold(self, count: Callable[[Floats, Floats | None], T], merge: Callable[[list[T]], T]) -> T:
        reading = partial(_read, column=self.column, missing=self.missing, count=count)
        return self._passes.fold([self.column], reading, merge, "Ranking", weighted=False)

    def _rows_up_to_rungs(self) -> Floats:
        return np.cumsum(self._fold(partial(_histogram, rungs=self.ladder.rungs), np.add.reduce))

    def edges(self, n_bins: int) -> tuple[float, ...]:
        """Return edges, each of which starts a range, that cut the rows into about equal shares."""
        cumulative = self._rows_up_to_rungs()
        last = np.searchsorted(cumulative, cumulative[-1] * np.arange(1, n_bins) / n_bins)
        return tuple(np.unique(self.ladder.rungs[np.minimum(last + 1, len(cumulative) - 1)]).tolist())

    def median(self) -> tuple[float, float]:
        """Return the two middle values exactly. They are one value if the count is odd."""
        values, cumulative = self.ladder.rungs, self._rows_up_to_rungs()
        ranks = [(cumulative[-1] + 1) // 2, cumulative[-1] // 2 + 1]
        if not self.ladder.complete:
            first, last = np.searchsorted(cumulative, ranks)
            floor, below = (values[first - 1], cumulative[first - 1]) if first else (-np.inf, 0)
            values, rows = self._fold(partial(_between, floor=floor, ceiling=values[last]), _merge_values)
            cumulative = below + np.cumsum(rows)
        low, high = values[np.searchsorted(cumulative, ranks)]
        return float(low), float(high)


def _read(
    rows: pa.Table,
    amounts: Floats | None,
    column: str,
    missing: frozenset[str],
    count: Callable[[Floats, Floats | None], T],
) -> T:
    values = numbers(rows, column, missing)
    finite = np.isfinite(values)
    return count(values[finite], None if amounts is None else amounts[finite, ROWS])


def _ladder(values: Floats, rows: Floats | None) -> QuantileSketch:
    return QuantileSketch.of(values)


def _histogram(values: Floats, rows: Floats | None, rungs: Floats) -> Floats:
    # Sorted values search several times faster, and single rows need not stay in order.
    rung = np.searchsorted(rungs, np.sort(values) if rows is None else values)
    return np.bincount(rung, rows, len(rungs)).astype(np.float64)


def _between(values: Floats, rows: Floats | None, floor: float, ceiling: float) -> tuple[Floats, Floats]:
    inside = (floor < values) & (values <= ceiling)
    return _merge_values([(values[inside], np.ones(inside.sum()) if rows is None else rows[inside])])


def _merge_values(pieces: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    values, rows = map(np.concatenate, zip(*pieces, strict=True))
    distinct, index = np.unique(values, return_inverse=True)
    return distinct, np.asarray(np.bincount(index, rows, len(distinct)))
