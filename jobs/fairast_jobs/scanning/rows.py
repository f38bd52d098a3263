"""Choose a scan's rows. The source itself narrows them to a window or a slice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from datetime import tzinfo
from functools import cached_property, partial
from typing import Any

from fairast_connectors.aggregation import Value
from fairast_connectors.subsets import OneOf, Slice, Slices, Subsets, Window
from fairast_connectors.table import Table
from fairast_jobs.jobfile.job import Scan
from fairast_jobs.jobfile.schema import Synthetic
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.scanning.slices import Batches, SliceValue, slice_values
from fairast_scale.aggregate.sums import SumBy
from fairast_scale.cluster import check_cluster
from fairast_scale.synthetic import lending_table

ColumnValue = tuple[str, SliceValue]
"""A column and one of its values."""


class ScanSource:
    def __init__(self, scan: Scan, zone: tzinfo) -> None:
        self._scan, self._zone = scan, zone
        self._slices: dict[Span | None, dict[Any, tuple[SliceValue, Callable[[], Table]]]] = {}
        self._held = ExitStack()

    def of(self, other: Scan) -> ScanSource:
        """Return the source of a slice that has overrides."""
        same = all(getattr(other, name) == getattr(self._scan, name) for name in ("source", "source_options", "window"))
        return self if same else ScanSource(other, self._zone)

    @cached_property
    def subsets(self) -> Subsets:
        check_cluster()
        source, options = self._scan.source, self._scan.read_options()
        if not isinstance(source, Synthetic):
            return Subsets(source.reveal(), **options)
        subsets = Subsets(lending_table(source.rows, source.seed, bias=source.bias, decisions=True), **options)
        subsets.whole.name = "a synthetic lending table"
        return subsets

    def select(self, span: Span | None, slice: ColumnValue | None = None) -> Table:
        if slice is None:
            return self.subsets.select(*self.window(span))
        column, wanted = slice
        # A slice's overrides may name a source of its own, from which no other slice is read.
        if self._slices and wanted.value in self._sliced(column, span):
            _, opener = self._slices[span][wanted.value]
            return opener()
        return self._alone(column, span, wanted)

    def values(self, column: str, span: Span | None) -> list[SliceValue]:
        return [value for value, _ in self._sliced(column, span).values()]

    def window(self, span: Span | None) -> list[Window]:
        window = self._scan.window
        return [Window(window.column, span.start, span.end, self._zone)] if span and window else []

    def close(self) -> None:
        self._held.close()

    def _alone(self, column: str, span: Span | None, value: SliceValue) -> Table:
        return self.subsets.select(*self.window(span), OneOf(column, value.spellings))

    def _sliced(self, column: str, span: Span | None) -> dict[Any, tuple[SliceValue, Callable[[], Table]]]:
        """Find a window's slices, and how to open each so that they share their reads."""
        if span not in self._slices:
            table = self.select(span)
            values = slice_values(table, column)
            openers: list[Callable[[], Table]]
            if shared := self.shared(column, span, values):
                openers = [partial(shared.table, at) for at in range(len(values))]
            else:
                openers = [partial(self._alone, column, span, each) for each in values]
                if table.ordered:
                    batches = Batches(table, column, values)
                    openers = [partial(batches.slice, *pair) for pair in zip(values, openers, strict=True)]
            self._slices[span] = {each.value: (each, opener) for each, opener in zip(values, openers, strict=True)}
        return self._slices[span]

    def shared(self, column: str, span: Span | None, values: Sequence[SliceValue]) -> Slices | None:
        """Return the slices of a database, which share one statement and one transaction."""
        planned = [Slice(each.spellings, each.rows) for each in values]
        shared = self.subsets.slices(column, planned, *self.window(span))
        return shared and self._held.enter_context(closing(shared))


def has_rows(table: Table, column: str) -> bool:
    return bool(table.scan([column], lambda snapshot: SumBy([Value(column)]).run(snapshot, "Counting").rows.sum()))
