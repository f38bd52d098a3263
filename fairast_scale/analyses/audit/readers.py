"""Columns that must be cut before people can be counted by them: scores, times and continuous controls."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.aggregation import Bins, Key, Number, Period, Value
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.counts import number_in
from fairast_scale.aggregate.quantiles import Sketch
from fairast_scale.arrays import Codes
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.outcomes import FAVORABLE, NEITHER, UNFAVORABLE, Outcome
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import as_stored, factorize, is_text, numbers, value_type

CONTROL_BINS = 20

_SIDES = {"unfavourable": UNFAVORABLE, "favourable": FAVORABLE, "infinite": NEITHER}


@dataclass(frozen=True)
class CutoffReader(LevelReader):
    """Reads a score as the decision that a cut-off makes of it."""

    cutoff: float = 0.0
    lower_is_better: bool = False

    def split(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        scores = numbers(rows, self.column, self.missing)
        cutoff = as_stored(self.cutoff, rows[self.column].type)
        codes = (scores <= cutoff if self.lower_is_better else scores >= cutoff).astype(np.int8)
        codes[np.isinf(scores)], codes[np.isnan(scores)] = 2, 3
        return codes, [*_SIDES, None]

    def key(self, kind: pa.DataType) -> Key:
        cutoff = as_stored(self.cutoff, kind)
        edge = float(np.nextafter(cutoff, np.inf)) if self.lower_is_better else cutoff
        return Bins(Number(self.column, frozenset(self.missing)), (edge,))

    @staticmethod
    def outcome(levels: Levels) -> Outcome:
        return Outcome(levels, [_SIDES[value] for value in levels.values])


@dataclass(frozen=True)
class PeriodReader(LevelReader):
    """Reads a time as its day, week, month, quarter or year."""

    period: Any = "month"

    def split(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        times = rows[self.column].cast(value_type(rows[self.column].type))
        if not pa.types.is_temporal(times.type):
            try:
                days = pc.utf8_slice_codeunits(times, 0, 10)
                times = pc.if_else(pc.is_in(days, pa.array(["", *self.missing])), None, days).cast(pa.date32())
            except pa.ArrowException:
                raise InputError(f"--period needs dates such as 2024-01-31 in column {self.column!r}.") from None
        codes, starts = factorize(pc.floor_temporal(times.cast(pa.date32()), unit=self.period))
        self.check_size(len(starts) - 1)
        return codes, [start and self._name(start) for start in starts.to_pylist()]

    def key(self, kind: pa.DataType) -> Key:
        return Period(self.column, self.period) if pa.types.is_temporal(value_type(kind)) else Value(self.column)

    def _name(self, start: Any) -> str:
        if self.period == "quarter":
            return f"{start.year}-Q{(start.month + 2) // 3}"
        return str(start.strftime({"week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}.get(self.period, "%Y-%m-%d")))

    def check_size(self, n_levels: int) -> None:
        if n_levels > MAX_LEVELS:
            raise InputError(f"Column {self.column!r} spans more than {MAX_LEVELS:,} periods. Pass a longer --period.")


def breakdown_readers(schema: pa.Schema, columns: list[str], spec: Spec, period: str | None) -> list[LevelReader]:
    """Round the columns of times. If ``period`` finds none, text is read as dates, as SQLite stores them."""
    kinds = {column: value_type(schema.field(column).type) for column in columns}
    periods = {
        column: period or ("day" if pa.types.is_date(kind) else "month")
        for column, kind in kinds.items()
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    }
    if period and not periods:
        periods = {columns[-1]: period}
    readers = [LevelReader.of(column, spec) for column in columns]
    return [
        PeriodReader(each.column, missing=each.missing, period=periods[each.column]) if each.column in periods else each
        for each in readers
    ]


def control_reader(snapshot: Snapshot, column: str, spec: Spec) -> LevelReader:
    """Cut a number with many values into ranges of about equal size, unless the user has said how to read it."""
    reader = LevelReader.of(column, spec)
    if reader.bins or column in spec.categorical:
        return reader
    try:
        sketch = Sketch(number_in(column, spec)).run(snapshot, "Ranking")
    except InputError:
        if is_text(snapshot.schema.field(column).type):
            return reader
        raise
    if sketch.complete and len(sketch.rows) <= CONTROL_BINS:
        return reader
    ends = np.cumsum(sketch.rows)
    last = np.searchsorted(ends, ends[-1] * np.arange(1, CONTROL_BINS) / CONTROL_BINS)
    return replace(reader, bins=tuple(np.unique(sketch.least[np.minimum(last + 1, len(ends) - 1)]).tolist()))
