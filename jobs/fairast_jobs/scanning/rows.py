"""Choose a scan's rows. Windows and slices become `where` conditions, so that the source does the filtering."""

from __future__ import annotations

from collections import Counter
from datetime import UTC, date, datetime, time, tzinfo
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

import fairast_scale as fs
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table import Snapshot, Table
from fairast_jobs.jobfile.job import Scan
from fairast_jobs.jobfile.schema import Synthetic
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.scanning.batches import Batches
from fairast_scale.aggregate.counts import Tally
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.values import is_text, value_type
from fairast_scale.synthetic import lending_table

Slice = tuple[str, Any]
"""A column and one of its values."""


class ScanSource:
    """A scan's source."""

    def __init__(self, scan: Scan, zone: tzinfo) -> None:
        self._scan, self._zone = scan, zone
        self._batches: dict[Span | None, Batches] = {}

    def of(self, other: Scan) -> ScanSource:
        """Return the source of a slice that has overrides."""
        same = all(getattr(other, name) == getattr(self._scan, name) for name in ("source", "source_options", "window"))
        return self if same else ScanSource(other, self._zone)

    @cached_property
    def whole(self) -> Table:
        return self._read(self._scan.source_options.get("where"))

    def select(self, span: Span | None, slice: Slice | None = None) -> Table:
        if slice and span in self._batches:
            return self._batches[span].slice(slice[1], partial(self._filtered, span, slice))
        return self._filtered(span, slice)

    def _filtered(self, span: Span | None, slice: Slice | None) -> Table:
        if span is None and slice is None:
            return self.whole
        from fairast_jobs.scanning.conditions import Conditions

        conditions = Conditions(self.whole.name)
        if span and self._scan.window:
            conditions.between(self._scan.window.column, self._edge(span.start), self._edge(span.end))
            if is_text(self.time_type):
                conditions.iso_date(self._scan.window.column)
        if slice:
            conditions.equal(*slice)
        return self._read(conditions.sql(self._scan.source_options.get("where")))

    def values(self, column: str, span: Span | None) -> list[Any]:
        """Return the values that a column takes, exactly as spelled: the model '1.10' is not the model '1.1'."""
        table = self.select(span)
        sizes = table.scan([column], lambda snapshot: _sizes(snapshot, column))
        # A database, whose rows have no order, filters and counts for itself.
        if table.ordered:
            self._batches[span] = Batches(table, column, sizes)
        return list(sizes)

    def _read(self, where: str | None) -> Table:
        table = fs.read(self._source, **{**self._scan.source_options, "where": where})
        if isinstance(self._scan.source, Synthetic):
            table.name = "a synthetic lending table"
        return table

    @cached_property
    def _source(self) -> Any:
        source = self._scan.source
        if isinstance(source, Synthetic):
            return lending_table(source.rows, source.seed, bias=source.bias, decisions=True)
        return source.reveal()

    def _edge(self, day: date) -> date:
        """A timestamp with a zone is cut at the job's midnight, and anything else by the date that it shows."""
        if pa.types.is_timestamp(self.time_type) and self.time_type.tz:
            return datetime.combine(day, time(), self._zone).astimezone(UTC)
        return day

    @cached_property
    def time_type(self) -> pa.DataType:
        """The type of the window's column, which must be able to hold dates."""
        assert self._scan.window
        column = self._scan.window.column
        kind = value_type(self.whole.scan([column], lambda snapshot: snapshot.schema.field(column).type))
        if not (pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_null(kind) or is_text(kind)):
            raise InputError(f"A window needs dates, timestamps or ISO dates as text, but {column!r} holds {kind}.")
        return kind


def has_rows(table: Table, column: str) -> bool:
    return any(table.scan([column], lambda snapshot: compute(snapshot.map(len, [column]), "Counting")))


class _SliceReader(LevelReader):
    def check_size(self, n_levels: int) -> None:
        if n_levels > MAX_LEVELS:
            raise InputError(f"for_each takes at most {MAX_LEVELS:,} values, and column {self.column!r} has more.")


def _sizes(snapshot: Snapshot, column: str) -> dict[Any, int]:
    """Count the rows of each value, in sorted order."""
    reader = _SliceReader(column)
    if (counted := snapshot.count_by([column])) is not None:
        pairs = zip(counted.keys[column].to_pylist(), counted.totals["rows"].to_pylist(), strict=True)
    else:
        [tally] = compute([reduce_tree(Tally.merge, snapshot.map(Tally.of, [column], readers=[reader]))], "Slicing")
        pairs = zip((tally.values[0][at] for at in tally.keys[:, 0]), tally.sums[:, 0], strict=True)
    sizes: Counter[Any] = Counter()
    for value, rows in pairs:
        sizes[value] += int(rows)
    reader.check_size(len(sizes))
    return {value: sizes[value] for value in sorted(sizes, key=lambda value: (value is None, value))}
