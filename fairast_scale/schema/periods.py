"""Times as the day, week, month, quarter or year that they fall in.

A time with a zone is cut in UTC. That is the one rule that every source can follow: PostgreSQL keeps no offset, and
Parquet keeps one zone for a whole column.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.aggregation import Key, Period, Value
from fairast_connectors.runtime.errors import InputError
from fairast_scale.arrays import Codes
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import is_text, parse_times, value_type

_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}


@dataclass(frozen=True)
class PeriodReader(LevelReader):
    """Reads times as periods. Text that spells no times keeps its own values."""

    period: Any = None
    """By default, dates go by day and timestamps by month."""
    needs_times: bool = False

    def split(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        cells = rows[self.column]
        if _is_time(cells.type):
            return self._periods(cells.cast(value_type(cells.type)).combine_chunks())
        parsed = parse_times(rows, self.column, self.missing) if is_text(cells.type) else None
        if parsed is None:
            codes, values = super().split(rows)
            if self.needs_times and not all(self.is_unknown(self.spell(values[at]), True) for at in np.unique(codes)):
                raise InputError(f"--period needs dates such as 2024-01-31 in column {self.column!r}.")
            return codes, [None] * len(values) if self.needs_times else values
        codes, names = self._periods(parsed.values)
        if parsed.words is None:
            return codes, names
        word_codes, words = super().split(rows.select([self.column]).filter(parsed.words))
        codes = codes.copy()
        codes[parsed.words.to_numpy(zero_copy_only=False)] = len(names) + word_codes
        return codes, [*names, *words]

    def _periods(self, times: pa.Array) -> tuple[Codes, list[Any]]:
        period = self._period(times.type)
        if pa.types.is_timestamp(times.type):
            times = times.cast(pa.timestamp(times.type.unit))  # Without its zone, a time is in UTC.
        starts = pc.floor_temporal(times.cast(pa.date32()), unit=period).dictionary_encode(null_encoding="encode")
        if len(starts.dictionary) - starts.dictionary.null_count > MAX_LEVELS:
            raise InputError(f"Column {self.column!r} spans more than {MAX_LEVELS:,} periods. Pass a longer --period.")
        names = [start and _name(start, period) for start in starts.dictionary.to_pylist()]
        return starts.indices.to_numpy(), names or [None]

    def _period(self, kind: pa.DataType) -> Any:
        return self.period or ("day" if pa.types.is_date(kind) else "month")

    def key(self, kind: pa.DataType) -> Key:
        return Period(self.column, self._period(value_type(kind))) if _is_time(kind) else Value(self.column)

    def check_size(self, n_levels: int) -> None:
        if n_levels > MAX_LEVELS:
            raise InputError(
                f"Column {self.column!r} has more than {MAX_LEVELS:,} values or periods. For dates, pass a longer "
                f"--period. For a number, cut it into ranges: --bins {self.column}=25,40,65."
            )


def breakdown_readers(schema: pa.Schema, columns: Sequence[str], spec: Spec, period: str | None) -> list[LevelReader]:
    """Return the readers of the ``--by`` columns. With a ``period``, a column that alone can hold times must."""
    kinds = {column: schema.field(column).type for column in columns}
    readers = {column: LevelReader.of(column, spec) for column in columns}
    possible = [each for each in columns if (_is_time(kinds[each]) or is_text(kinds[each])) and not readers[each].bins]
    if period and not possible:
        possible = list(columns[-1:])
    for column in possible:
        same = {each.name: getattr(readers[column], each.name) for each in fields(LevelReader)}
        readers[column] = PeriodReader(**same, period=period, needs_times=bool(period) and len(possible) == 1)
    return list(readers.values())


def _is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(value_type(kind)) or pa.types.is_timestamp(value_type(kind)))


def _name(start: Any, period: str) -> str:
    return f"{start.year}-Q{(start.month + 2) // 3}" if period == "quarter" else str(start.strftime(_FORMATS[period]))
