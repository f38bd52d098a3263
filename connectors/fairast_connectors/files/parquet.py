"""Read Parquet files as one table, in parts of even size whatever the size of the files and row groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairast_connectors.columns import conform, freeze, is_text, left_out_note, no_columns, thaw
from fairast_connectors.files.folders import Partitions, absence_note, inspect_each, pack
from fairast_connectors.files.footers import INT96_UNIT, Footer, as_stored, common_types, opened, read_footer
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


@dataclass(frozen=True)
class DataFile:
    """A file, and what its folder or its table's log adds to it."""

    footer: Footer
    constants: Mapping[str, pa.Scalar]
    """The values of columns that the file lacks. Any other that it lacks is missing."""
    deleted: Any = field(default_factory=lambda: np.empty(0, np.int64))
    """The sorted positions of the rows that are no longer in the table."""


class ParquetTable(Table):
    """With a condition, the table lacks the folders and row groups in which no row can meet it."""

    def __init__(self, name: str, files: Sequence[File], condition: Condition | None = None) -> None:
        self.name, self._condition = name, condition
        self._partitions = Partitions(files)
        read = partial(read_footer, condition=condition, known={})
        self._footers = inspect_each(read, self._partitions.matching(condition))
        from_folders = dict(zip(self._partitions.schema.names, self._partitions.schema.types, strict=True))
        stored = dict.fromkeys(name for footer in self._footers for name in footer.columns.types)
        self._exact = {as_stored(name) for name in stored}.intersection(stored)
        stored = dict.fromkeys(name for name in stored if name not in self._exact)
        unusable = {name for footer in self._footers for name, kind in footer.columns.types.items() if kind is None}
        self._from_folders = {name: kind for name, kind in from_folders.items() if name not in stored}
        self.columns = (*(name for name in stored if name not in unusable), *self._from_folders)
        self.stored_columns = (*stored, *self._from_folders)
        self.index_columns = tuple(name for name in self._footers[0].columns.index if name in self.columns)
        held = {footer.file: footer.columns.types for footer in self._footers if footer.group_rows}
        self.notes = (
            *left_out_note(name for name in stored if name in unusable),
            *absence_note([name for name in self.columns if name in stored and name not in from_folders], held),
        )

    def stored(self, column: str) -> str:
        return as_stored(column) if as_stored(column) in self._exact else column

    def require(self, columns: Sequence[str]) -> None:
        super().require([name for name in columns if name not in self._exact])

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        types = common_types(self._footers, [name for name in columns if name not in self._from_folders])
        schema = pa.schema({name: types.get(name) or self._from_folders[name] for name in columns})
        files = [DataFile(footer, self._partitions.of(footer.file)) for footer in self._footers]
        yield parquet_snapshot(files, schema, self._condition)


def parquet_snapshot(files: Sequence[DataFile], schema: pa.Schema, condition: Condition | None) -> Snapshot:
    """Cut the files into parts, without the row groups in which no row can meet the condition."""
    footers, size = [each.footer for each in files], rows_per_part(len(schema))
    spans = [
        span
        for file, groups in zip(files, _possible_groups(footers, schema, condition), strict=True)
        for span in _spans(file, groups, size)
    ]
    coded = _repetitive(footers, [each.name for each in schema if is_text(each.type)])
    return Snapshot(schema, [_Part(group, schema, coded) for group in pack(spans, lambda span: span.rows, size)])


def _possible_groups(footers: Sequence[Footer], schema: pa.Schema, condition: Condition | None) -> list[list[int]]:
    every = [list(range(len(footer.group_rows))) for footer in footers]
    if condition is None:
        return every
    possible = iter(condition.possible_in_ranges([each for footer in footers for each in footer.ranges], schema))
    return [[group for group in groups if next(possible)] for groups in every]


def _repetitive(footers: Sequence[Footer], texts: Sequence[str]) -> frozenset[str]:
    """Pick the text columns with few values. Kept as codes, they are read and counted several times faster."""
    largest = max(footers, key=lambda footer: sum(footer.group_rows), default=None)
    if not texts or largest is None or not largest.group_rows:
        return frozenset()
    with opened(largest.file) as (_, reader):
        group = reader.metadata.row_group(0)
    chunks = map(group.column, range(group.num_columns))
    small = {each.path_in_schema for each in chunks if each.total_uncompressed_size < 4 * group.num_rows}
    return frozenset(name for name in texts if largest.columns.stored_names.get(name) in small)


@dataclass(frozen=True)
class _Span:
    """Whole row groups of one file, or one slice of a large row group."""

    file: File
    stored_names: Mapping[str, str]
    constants: Mapping[str, pa.Scalar]
    groups: tuple[int, ...]
    rows: int
    deleted: Any
    """Positions among those rows."""
    slice_rows: int = 0
    slice_number: int = 0


def _spans(file: DataFile, groups: Sequence[int], size: int) -> Iterator[_Span]:
    footer = file.footer
    starts = np.cumsum([0, *footer.group_rows])
    for packed in pack(groups, footer.group_rows.__getitem__, size):
        rows, deleted = 0, [file.deleted[:0]]
        for group in packed:
            if len(file.deleted):
                deleted.append(rows + _between(file.deleted, starts[group], starts[group + 1]))
            rows += footer.group_rows[group]
        span = _Span(footer.file, footer.columns.stored_names, file.constants, packed, rows, np.concatenate(deleted))
        if rows > _OVERSIZE * size:
            for number, start in enumerate(range(0, rows, size)):
                gone = _between(span.deleted, start, start + size)
                yield replace(span, rows=min(size, rows - start), deleted=gone, slice_rows=size, slice_number=number)
        elif rows:
            yield span


def _between(positions: Any, start: int, stop: int) -> Any:
    """Return the sorted positions that lie in a range, counted from its start."""
    first, last = np.searchsorted(positions, [start, stop])
    return positions[first:last] - start


@dataclass(frozen=True)
class _Part:
    spans: tuple[_Span, ...]
    schema: pa.Schema
    coded: frozenset[str]

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        if not columns:
            return no_columns(sum(span.rows - len(span.deleted) for span in self.spans))
        return self._assemble([self._read(span, columns) for span in self.spans], columns)

    def take(self, columns: Sequence[str], positions: Any, n_rows: int) -> pa.Table:
        """Read a few rows. Files that hold none of them are not opened."""
        if (
            any(span.slice_rows or len(span.deleted) for span in self.spans)
            or not columns
            or any(np.diff(positions) < 0)
        ):
            return self(columns).take(positions)
        starts = np.cumsum([0, *(span.rows for span in self.spans)])
        wanted = [(span, _between(positions, *starts[at : at + 2])) for at, span in enumerate(self.spans)]
        return self._assemble([self._read(span, columns, some) for span, some in wanted if len(some)], columns)

    def _assemble(self, pieces: Sequence[Mapping[str, pa.ChunkedArray]], columns: Sequence[str]) -> pa.Table:
        rows = pa.table({name: self._join(name, pieces) for name in columns})
        # Every later step pays for each chunk, so thousands of small files are worth one copy.
        return rows.combine_chunks() if len(pieces) > _MOST_CHUNKS else rows

    def _read(self, span: _Span, columns: Sequence[str], positions: Any = None) -> dict[str, pa.ChunkedArray]:
        names = [span.stored_names[name] for name in columns if name in span.stored_names]
        coded = [span.stored_names[name] for name in columns if name in span.stored_names and name in self.coded]
        with opened(span.file) as (stream, reader):
            options = {"metadata": reader.metadata, "read_dictionary": coded, "coerce_int96_timestamp_unit": INT96_UNIT}
            if not span.slice_rows:
                reader = pq.ParquetFile(stream, pre_buffer=not span.file.location.is_local, **options)
                read_groups = partial(reader.read_row_groups, span.groups, use_threads=False)
                # A column at a time, so that the same memory serves for each.
                tables = (
                    [read_groups(names)]
                    if positions is None
                    else [read_groups([name]).take(positions) for name in names]
                )
            else:
                reader = pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20, **options)
                tables = _read_slice(reader, span, names)
        read = {name: cells for table in tables for name, cells in zip(table.column_names, table.columns, strict=True)}
        found, n_rows = {}, span.rows if positions is None else len(positions)
        for name in columns:
            cells = (
                read[span.stored_names[name]]
                if name in span.stored_names
                else _constant(span.constants.get(name), n_rows)
            )
            found[name] = _promoted(cells, self.schema.field(name).type)
        if not len(span.deleted):
            return found
        kept = np.ones(span.rows, bool)
        kept[span.deleted] = False
        return {name: cells.filter(kept) for name, cells in found.items()}

    def _join(self, name: str, pieces: Sequence[Mapping[str, pa.ChunkedArray]]) -> pa.ChunkedArray:
        kind = self.schema.field(name).type
        columns = [piece[name] for piece in pieces]
        if len({each.type for each in columns}) == 1:
            kind = columns[0].type
        return pa.chunked_array([chunk for each in columns for chunk in each.cast(kind).chunks], kind)


def _constant(value: pa.Scalar | None, n_rows: int) -> pa.ChunkedArray:
    if value is not None and value.is_valid and is_text(value.type):
        codes = pa.repeat(pa.scalar(0, pa.int32()), n_rows)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, pa.array([value.as_py()], pa.string()))])
    return pa.chunked_array([pa.repeat(value, n_rows)])


def _promoted(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Give one file's cells the table's type."""
    if cells.type == pa.float32() and kind == pa.float64():
        # By way of its shortest spelling, 0.7 stays 0.7. A plain cast gives 0.699999988, short of a cut-off at 0.7.
        return cells.cast(pa.string()).cast(kind)
    if pa.types.is_timestamp(cells.type) and pa.types.is_timestamp(kind):
        return cells.cast(options=pc.CastOptions(kind, allow_time_truncate=True))
    if cells.type == pa.binary(16) and is_text(kind):
        cells = cells.cast(pa.uuid())
    return conform(cells, kind)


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
