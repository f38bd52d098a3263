"""Read Parquet files as one table, in parts of even size whatever the size of the files and row groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from fairast_connectors.columns import conform, freeze, is_text, left_out_note, no_columns, thaw
from fairast_connectors.files.folders import Partitions, absence_note, inspect_each, pack
from fairast_connectors.files.footers import Footer, common_types, opened, read_footer
from fairast_connectors.files.spool import spooled
from fairast_connectors.runtime.locations import File
from fairast_connectors.table import Snapshot, Table, rows_per_part

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

_OVERSIZE = 2.1
"""A row group of up to this many parts is read whole. That covers the 2**20 rows that pandas writes."""
_MOST_CHUNKS = 16
_COLUMNS_AT_ONCE = 32
"""Each column that is being streamed holds a page and a dictionary, of about a megabyte each."""


class ParquetTable(Table):
    """With a condition, the table lacks the folders and row groups in which no row can meet it."""

    def __init__(self, name: str, files: Sequence[File], condition: Condition | None = None) -> None:
        self.name, self._condition = name, condition
        self._partitions = Partitions(files)
        read = partial(read_footer, condition=condition, known={})
        self._footers = inspect_each(read, self._partitions.matching(condition))
        from_folders = dict(zip(self._partitions.schema.names, self._partitions.schema.types, strict=True))
        stored = dict.fromkeys(name for footer in self._footers for name in footer.types)
        unusable = {name for footer in self._footers for name, kind in footer.types.items() if kind is None}
        self._from_folders = {name: kind for name, kind in from_folders.items() if name not in stored}
        self.columns = (*(name for name in stored if name not in unusable), *self._from_folders)
        self.index_columns = tuple(name for name in self._footers[0].index_columns if name in self.columns)
        held = {footer.file: footer.types for footer in self._footers if footer.group_rows}
        self.notes = (
            *left_out_note(name for name in stored if name in unusable),
            *absence_note([name for name in self.columns if name in stored and name not in from_folders], held),
        )

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        types = common_types(self._footers, [name for name in columns if name not in self._from_folders])
        schema = pa.schema({name: types.get(name) or self._from_folders[name] for name in columns})
        coded = self._repetitive([name for name, kind in types.items() if is_text(kind)])
        size = rows_per_part(len(columns))
        spans = [
            span
            for footer, groups in zip(self._footers, self._possible_groups(schema), strict=True)
            for span in _spans(footer, groups, self._partitions.of(footer.file), size)
        ]
        yield Snapshot(schema, [_Part(group, schema, coded) for group in pack(spans, lambda span: span.rows, size)])

    def _possible_groups(self, schema: pa.Schema) -> list[list[int]]:
        every = [list(range(len(footer.group_rows))) for footer in self._footers]
        if self._condition is None:
            return every
        ranges = [each for footer in self._footers for each in footer.ranges]
        possible = iter(self._condition.possible_in_ranges(ranges, schema))
        return [[group for group in groups if next(possible)] for groups in every]

    def _repetitive(self, texts: Sequence[str]) -> frozenset[str]:
        """Pick the text columns with few values. Kept as codes, they are read and counted several times faster."""
        largest = max(self._footers, key=lambda footer: sum(footer.group_rows))
        if not texts or not largest.group_rows:
            return frozenset()
        with opened(largest.file) as (_, reader):
            group = reader.metadata.row_group(0)
        chunks = map(group.column, range(group.num_columns))
        small = {each.path_in_schema for each in chunks if each.total_uncompressed_size < 4 * group.num_rows}
        return frozenset(small.intersection(texts))


@dataclass(frozen=True)
class _Span:
    """Whole row groups of one file, or one slice of a large row group."""

    file: File
    constants: Mapping[str, pa.Scalar]
    groups: tuple[int, ...]
    rows: int
    slice_rows: int = 0
    slice_number: int = 0


def _spans(footer: Footer, groups: Sequence[int], constants: Mapping[str, pa.Scalar], size: int) -> Iterator[_Span]:
    for packed in pack(groups, footer.group_rows.__getitem__, size):
        span = _Span(footer.file, constants, packed, sum(footer.group_rows[group] for group in packed))
        if span.rows > _OVERSIZE * size:
            for number, start in enumerate(range(0, span.rows, size)):
                yield replace(span, rows=min(size, span.rows - start), slice_rows=size, slice_number=number)
        elif span.rows:
            yield span


@dataclass(frozen=True)
class _Part:
    spans: tuple[_Span, ...]
    schema: pa.Schema
    coded: frozenset[str]

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        if not columns:
            return no_columns(sum(span.rows for span in self.spans))
        pieces = [self._read(span, columns) for span in self.spans]
        rows = pa.table({name: self._join(name, pieces) for name in columns})
        # Every later step pays for each chunk, so thousands of small files are worth one copy.
        return rows.combine_chunks() if len(pieces) > _MOST_CHUNKS else rows

    def _read(self, span: _Span, columns: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        with opened(span.file) as (stream, reader):
            stored = set(reader.schema_arrow.names)
            names = [name for name in columns if name in stored]
            options = {"metadata": reader.metadata, "read_dictionary": list(self.coded.intersection(names))}
            if not span.slice_rows:
                reader = pq.ParquetFile(stream, pre_buffer=not span.file.location.is_local, **options)
                tables = [reader.read_row_groups(span.groups, names, use_threads=False)]
            else:
                reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20, **options)
                tables = _read_slice(reader, span, names)
        found = {name: cells for table in tables for name, cells in zip(table.column_names, table.columns, strict=True)}
        for name in set(columns) - stored:
            found[name] = pa.chunked_array([pa.repeat(span.constants.get(name), span.rows)])
        return found

    def _join(self, name: str, pieces: Sequence[Mapping[str, pa.ChunkedArray]]) -> pa.ChunkedArray:
        kind = self.schema.field(name).type
        columns = [conform(piece[name], kind) for piece in pieces]
        if len({each.type for each in columns}) == 1:
            kind = columns[0].type
        return pa.chunked_array([chunk for each in columns for chunk in each.cast(kind).chunks], kind)


def _read_slice(reader: pq.ParquetFile, span: _Span, names: Sequence[str]) -> list[pa.Table]:
    """Read one slice of a row group, as a table for each band of columns."""
    bands = [names[at : at + _COLUMNS_AT_ONCE] for at in range(0, len(names), _COLUMNS_AT_ONCE)]
    total = reader.metadata.row_group(span.groups[0]).num_rows
    n_slices = -(-total // span.slice_rows)

    def pieces() -> Iterator[pa.Buffer]:
        for band in bands:
            for rows in _evenly(reader.iter_batches(span.slice_rows, span.groups, band), span.slice_rows):
                yield freeze(rows)

    key = (span.file, span.groups, span.slice_rows, tuple(names))
    numbers = range(span.slice_number, len(bands) * n_slices, n_slices)
    return [thaw(piece) for piece in spooled(key, pieces, numbers)]


def _evenly(batches: Iterator[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Regroup batches into exactly ``size`` rows. Arrow ends a batch early where a column's chunk ends."""
    waiting: list[pa.RecordBatch] = []
    for batch in batches:
        rows = pa.Table.from_batches([*waiting, batch])
        if len(rows) >= size:
            yield rows[:size]
            rows = rows[size:]
        waiting = [each for each in rows.to_batches() if len(each)]
    if waiting:
        yield pa.Table.from_batches(waiting)
