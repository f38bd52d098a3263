"""Read CSV files as one table of text. What a cell means is left to whoever needs a number or a date of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairast_connectors.columns import AS_STORED, no_columns
from fairast_connectors.files.delimited.blocks import CsvBlock, block_bytes, cut, is_one_block
from fairast_connectors.files.delimited.layout import CsvOptions, read_layout
from fairast_connectors.files.folders import Partitions, absence_note, inspect_each, pack
from fairast_connectors.files.memory import remembering
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import File
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot, Table
from fairast_connectors.text.notation import Notation

if TYPE_CHECKING:
    from fairast_connectors.where import Condition


class DelimitedTable(Table):
    infers_types = True

    def __init__(self, name: str, files: Sequence[File], condition: Condition | None = None, **options: Any) -> None:
        self.name, self._partitions, told = name, Partitions(files), CsvOptions(**options)
        found = inspect_each(lambda file: read_layout(file, told), self._partitions.matching(condition))
        self._layouts = [layout for layout in found if layout is not None]
        if not self._layouts:
            raise InputError(f"{name} is empty. It needs a header line and at least one row.")
        self._in_files = dict.fromkeys(name for layout in self._layouts for name in layout.names if name)
        self.columns = tuple(dict.fromkeys([*self._in_files, *self._partitions.schema.names]))
        self.index_columns = tuple({layout.names[0]: None for layout in self._layouts if layout.numbered})
        self.notation = Notation(delimiters="".join(sorted({layout.delimiter for layout in self._layouts})))
        renamed = dict.fromkeys(note for layout in self._layouts for note in layout.notes)
        self.notes = (*renamed, *absence_note(self._in_files, {each.text.file: each.names for each in self._layouts}))
        self.naming_hint = self._layouts[0].hint

    def stored(self, column: str) -> str:
        return column + AS_STORED if column in self._in_files else column

    @cached_property
    def _parts(self) -> list[_CsvPart]:
        large = [layout for layout in self._layouts if not is_one_block(layout)]
        cuts = iter(compute([task(cut, layout=layout) for layout in large], "Finding the rows") if large else ())
        blocks = [block for layout in self._layouts for block in (cut(layout) if is_one_block(layout) else next(cuts))]
        groups = pack(blocks, lambda block: block.size, max(map(block_bytes, self._layouts)))
        return [_CsvPart(each, [self._constants(block.layout.text.file) for block in each]) for each in groups]

    def _constants(self, file: File) -> dict[str, pa.Scalar]:
        return {name: value for name, value in self._partitions.of(file).items() if name not in self._in_files}

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        parts = remembering(self._parts)
        folders = {each.name: each.type for each in self._partitions.schema if each.name not in self._in_files}
        yield Snapshot(pa.schema({name: folders.get(name, pa.large_string()) for name in columns}), parts)


@dataclass(frozen=True)
class _CsvPart:
    blocks: Sequence[CsvBlock]
    constants: Sequence[Mapping[str, pa.Scalar]]

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        return self._join([block.cells(columns) for block in self.blocks], columns)

    def take(self, columns: Sequence[str], positions: Any, n_rows: int) -> pa.Table:
        """Parse only the wanted lines, where each line is a row."""
        lines = self.blocks[0].lines(positions, n_rows) if len(self.blocks) == 1 else None
        return (
            self(columns).take(positions)
            if lines is None
            else self._join([self.blocks[0].cells(columns, lines)], columns)
        )

    def _join(self, pieces: list[pa.Table], columns: Sequence[str]) -> pa.Table:
        if not columns:
            return no_columns(sum(map(len, pieces)))
        for at, constants in enumerate(self.constants):
            for name in set(columns) - set(pieces[at].column_names):
                filler = pa.repeat(constants.get(name, pa.scalar(None, pa.string())), len(pieces[at]))
                pieces[at] = pieces[at].append_column(name, filler)
        # One file may hold as codes what another holds as plain text.
        types = {name: {piece.schema.field(name).type for piece in pieces} for name in columns}
        schema = pa.schema({name: kinds.pop() if len(kinds) == 1 else pa.string() for name, kinds in types.items()})
        return pa.concat_tables(piece.select(columns).cast(schema) for piece in pieces).combine_chunks()
