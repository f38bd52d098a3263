"""A sample's columns as small codes, and the conditions that can be put on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.schema.features import Feature
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.values import as_stored, numbers, value_type

NUMBER_BINS = 20


@dataclass(frozen=True)
class Coded:
    """Codes index ``values``, and one past them is missing. For a number, each value starts a range."""

    column: str
    codes: Codes
    values: Sequence[Any]
    ordered: bool = False

    @classmethod
    def of_levels(cls, rows: pa.Table, levels: Levels) -> Coded:
        codes = levels.encode(rows)
        return cls(levels.column, np.where(codes < 0, len(levels.values), codes), levels.values)

    @classmethod
    def of_feature(cls, rows: pa.Table, feature: Feature) -> Coded:
        return cls._of_numbers(rows, feature.reader) if feature.numerical else cls._of_categories(rows, feature)

    @classmethod
    def _of_categories(cls, rows: pa.Table, feature: Feature) -> Coded:
        """Unlike `Levels`, this takes any number of values: a postcode is the classic proxy."""
        indices, values, spellings = feature.categories(rows)
        known = {each: value for each, value in zip(spellings, values, strict=True) if each is not None}
        order: dict[str | None, int] = {each: code for code, each in enumerate(sorted(known))}
        codes = np.array([order.get(each, len(order)) for each in spellings])[indices]
        return cls(feature.name, codes, [known[each] for each in sorted(known)])

    @classmethod
    def _of_numbers(cls, rows: pa.Table, reader: LevelReader) -> Coded:
        values = numbers(rows, reader.column, reader.missing)
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        marks = order[np.arange(NUMBER_BINS) * len(order) // NUMBER_BINS] if len(order) else order
        cells = rows[reader.column]
        timed = pa.types.is_temporal(value_type(cells.type))
        starts, first = np.unique(values[marks] if timed else _rounded(values[marks]), return_index=True)
        edges = [as_stored(start, cells.type) for start in starts[1:].tolist()]
        codes = np.where(np.isnan(values), len(starts), np.searchsorted(edges, values, side="right"))
        shown = cells.take(marks[first]).to_pylist() if timed else [f"{start:,.15g}" for start in starts]
        return cls(reader.column, codes, shown, ordered=True)

    def sums(self, by_code: Floats) -> Floats:
        """Turn sums [code, ...] into sums [condition, ...].

        The conditions are each code; for a number, being from each range up, missing, then being below each range.
        """
        if not self.ordered:
            return by_code
        known = by_code[:-1]
        below = known.cumsum(axis=0) - known
        return np.concatenate([known.sum(axis=0) - below, by_code[-1:], below])

    def meets(self, condition: int) -> Flags:
        return np.asarray(self._codes_meeting(condition)[self.codes])

    def _codes_meeting(self, condition: int) -> Flags:
        code, missing = np.arange(len(self.values) + 1), len(self.values)
        if not self.ordered or condition == missing:
            return np.asarray(code == condition)
        return (code >= condition) & (code < missing) if condition < missing else code < condition - missing - 1

    def describe(self, condition: int) -> str:
        missing = len(self.values)
        if condition == missing:
            return f"{self.column} is missing"
        if not self.ordered:
            return f"{self.column}={self.values[condition]}"
        if condition < missing:
            return f"{self.column} >= {self.values[condition]}" if condition else f"{self.column} is not missing"
        return f"{self.column} < {self.values[condition - missing - 1]}"


def _rounded(starts: Floats) -> Floats:
    """Round the starts of ranges to what a reader can take in, but more finely than they are spaced."""
    steps = np.diff(np.unique(starts[np.isfinite(starts)]))
    return starts.round(min(15, 1 - int(np.floor(np.log10(steps.min()))))) if len(steps) else starts
