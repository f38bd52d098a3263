"""A sample's columns as small codes, and the conditions that can be put on them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.schema.features import Feature
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.values import as_stored, is_text, parse_times, read_numbers, value_type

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
        values, cells = read_numbers(rows, reader.column, reader.missing)[0], rows[reader.column]
        if is_text(cells.type) and (parsed := parse_times(rows, reader.column, reader.missing)):
            cells = parsed.values
        present = np.sort(values)[: np.count_nonzero(~np.isnan(values))]
        marks = present[np.arange(NUMBER_BINS) * len(present) // NUMBER_BINS] if len(present) else present
        timed = pa.types.is_temporal(value_type(cells.type))
        starts = np.unique(marks if timed else _rounded(marks))
        codes = np.zeros(len(values), np.int8)
        for start in starts[1:].tolist():  # With so few edges, this is several times faster than a binary search.
            codes += values >= as_stored(start, cells.type)
        codes[np.isnan(values)] = len(starts)
        shown = [cells[int(np.argmax(values == start))].as_py() if timed else f"{start:,.15g}" for start in starts]
        return cls(reader.column, codes, shown, ordered=True)

    @cached_property
    def known(self) -> Flags:
        return np.asarray(self.codes < len(self.values))

    @property
    def spans(self) -> Codes:
        """[condition] -> the first code that meets it, and one past the last.

        The conditions are each code; for a number, being from each range up, missing, then being below each range.
        """
        missing, code = len(self.values), np.arange(len(self.values) + 1)
        if not self.ordered:
            return np.column_stack([code, code + 1])
        return np.column_stack([[*code, *[0] * missing], [*[missing] * missing, missing + 1, *code[:-1]]])

    def describe(self, condition: int) -> str:
        missing = len(self.values)
        if condition == missing:
            return f"{self.column} is missing"
        if not self.ordered:
            return f"{self.column}={self.values[condition]}"
        if condition < missing:
            return f"{self.column} >= {self.values[condition]}" if condition else f"{self.column} is not missing"
        return f"{self.column} < {self.values[condition - missing - 1]}"


class Conditions:
    """Every condition on some columns, numbered through. The columns' codes are too, so one count serves them all."""

    def __init__(self, columns: Sequence[Coded], selected: Flags) -> None:
        self.columns, self.selected, spans = columns, selected, [each.spans for each in columns]
        self._offsets = np.cumsum([0, *(len(each.values) + 1 for each in columns)])
        self.column: Codes = np.repeat(np.arange(len(columns)), [len(each) for each in spans])
        """[condition] -> its column."""
        self._start, self._stop = np.concatenate(spans).T + self._offsets[self.column]
        self._codes = np.empty((len(columns[0].codes), len(columns)), np.min_scalar_type(2 * self._offsets[-1]))
        for at, each in enumerate(columns):
            self._codes[:, at] = 2 * (each.codes + self._offsets[at]) + selected

    def add_up(self, rows: Codes, weights: Floats | None = None) -> Floats:
        """Return [condition] -> the weight of the selected and of all who meet it. The last holds for every row."""
        repeated = None if weights is None else weights.repeat(len(self.columns))
        by_code = np.bincount(self._codes.take(rows, axis=0).ravel(), repeated, 2 * self._offsets[-1])
        below = np.zeros((self._offsets[-1] + 1, 2))
        below[1:, 0], below[1:, 1] = by_code[1::2].cumsum(), by_code.cumsum()[1::2]
        return np.vstack([below.take(self._stop, axis=0) - below.take(self._start, axis=0), below[self._offsets[1]]])

    def meets(self, condition: int, rows: Codes | slice) -> Flags:
        column = self.column[condition]
        codes, offset = self.columns[column].codes[rows], self._offsets[column]
        return np.asarray((codes >= self._start[condition] - offset) & (codes < self._stop[condition] - offset))

    def excluded_by(self, condition: int) -> Flags:
        """Mark the conditions on the same column that no row can meet along with this one."""
        apart = (self._stop <= self._start[condition]) | (self._start >= self._stop[condition])
        return np.asarray(apart & (self.column == self.column[condition]))

    def describe(self, condition: int) -> str:
        column = self.column[condition]
        return self.columns[column].describe(condition - int(np.searchsorted(self.column, column)))


def _rounded(starts: Floats) -> Floats:
    """Round the starts of ranges to what a reader can take in, but more finely than they are spaced."""
    steps = np.diff(np.unique(starts[np.isfinite(starts)]))
    return starts.round(min(15, 1 - int(np.floor(np.log10(steps.min()))))) if len(steps) else starts
