"""Choose a scan's rows. The source itself narrows them to a window or a slice."""

from __future__ import annotations

from datetime import tzinfo
from functools import cached_property, partial

from fairast_connectors.aggregation import Value
from fairast_connectors.subsets import OneOf, Subsets
from fairast_connectors.subsets import Window as Days
from fairast_connectors.table import Table
from fairast_jobs.jobfile.job import Scan
from fairast_jobs.jobfile.schema import Synthetic
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.scanning.slices import Batches, SliceValue, slice_values
from fairast_scale.aggregate.sums import SumBy
from fairast_scale.cluster import check_cluster
from fairast_scale.synthetic import lending_table

Slice = tuple[str, SliceValue]
"""A column and one of its values."""


class ScanSource:
    def __init__(self, scan: Scan, zone: tzinfo) -> None:
        self._scan, self._zone = scan, zone
        self._batches: dict[Span | None, Batches] = {}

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

    def select(self, span: Span | None, slice: Slice | None = None) -> Table:
        if slice is None:
            return self.subsets.select(*self.window(span))
        column, value = slice
        alone = partial(self.subsets.select, *self.window(span), OneOf(column, value.spellings))
        return self._batches[span].slice(value, alone) if span in self._batches else alone()

    def window(self, span: Span | None) -> list[Days]:
        return [Days(self._scan.window.column, span.start, span.end, self._zone)] if span and self._scan.window else []

    def values(self, column: str, span: Span | None) -> list[SliceValue]:
        table = self.select(span)
        values = slice_values(table, column)
        # A database, whose rows have no order, filters and counts for itself.
        if table.ordered:
            self._batches[span] = Batches(table, column, values)
        return values


def has_rows(table: Table, column: str) -> bool:
    return bool(table.scan([column], lambda snapshot: SumBy([Value(column)]).run(snapshot, "Counting").rows.sum()))
