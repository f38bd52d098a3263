"""Read CSV files as one table: a first pass settles the types of the columns in use, and later ones apply them."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairast_connectors.columns import no_columns
from fairast_connectors.files.delimited.blocks import CELLS, Block, block_bytes, cut, is_one_block
from fairast_connectors.files.delimited.dates import DAY_FIRST, MONTH_FIRST, parse_formats
from fairast_connectors.files.delimited.evidence import Evidence, convert, examine
from fairast_connectors.files.delimited.layout import UTF8, TextFile, read_layout
from fairast_connectors.files.delimited.readings import Reading, readings
from fairast_connectors.files.folders import Partitions, absence_note, inspect_each, pack
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import File
from fairast_connectors.runtime.tasks import compute, persist, reduce_tree, task
from fairast_connectors.table import Held, Part, Snapshot, Table

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

KEPT_BYTES = 128 << 20
"""Up to this size, the cells of the first pass stay in memory for the later ones."""


class DelimitedTable(Table):
    def __init__(
        self,
        name: str,
        files: Sequence[File],
        condition: Condition | None = None,
        decimal: str | None = None,
        date_format: str | None = None,
        encoding: str = UTF8,
    ) -> None:
        self.name, self._decimal, self._date_format = name, decimal, date_format and _checked_format(date_format)
        self._readings, self._partitions, codec = readings(date_format), Partitions(files), _codec(encoding)
        found = inspect_each(lambda file: read_layout(TextFile(file, codec)), self._partitions.matching(condition))
        self._layouts = [layout for layout in found if layout is not None]
        if not self._layouts:
            raise InputError(f"{name} is empty. It needs a header line and at least one row.")
        self._stored = dict.fromkeys(name for layout in self._layouts for name in layout.names if name)
        self.columns = tuple(dict.fromkeys([*self._stored, *self._partitions.schema.names]))
        self.index_columns = tuple({layout.names[0]: None for layout in self._layouts if layout.numbered})
        renamed = dict.fromkeys(note for layout in self._layouts for note in layout.notes)
        self.notes = (*renamed, *absence_note(self._stored, {each.text.file: each.names for each in self._layouts}))
        self._evidence: dict[str, Evidence] = {}

    @cached_property
    def _parts(self) -> list[_Cells]:
        large = [layout for layout in self._layouts if not is_one_block(layout)]
        cuts = iter(compute([task(cut, layout=layout) for layout in large], "Finding the rows") if large else ())
        blocks = [block for layout in self._layouts for block in (cut(layout) if is_one_block(layout) else next(cuts))]
        groups = pack(blocks, lambda block: block.size, max(map(block_bytes, self._layouts)))
        return [_Cells(each, [self._constants(block.layout.text.file) for block in each]) for each in groups]

    def _constants(self, file: File) -> dict[str, pa.Scalar]:
        return {name: value for name, value in self._partitions.of(file).items() if name not in self._stored}

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        stored = [name for name in columns if name in self._stored]
        parts: Sequence[Any] = self._parts
        if kept := sum(block.size for part in parts for block in part.blocks) <= KEPT_BYTES:
            parts = persist([task(_hold, part=part, columns=columns) for part in parts], "Reading")
        self._examine(parts, stored)
        chosen = {name: (self._choose(name), self._evidence[name].words) for name in stored}
        types = {name: how.kind if how and not words else pa.large_string() for name, (how, words) in chosen.items()}
        schema = pa.schema({name: types.get(name) or self._partitions.schema.field(name).type for name in columns})
        yield Snapshot(schema, [task(_Typed, part, chosen=chosen) if kept else _Typed(part, chosen) for part in parts])

    def _examine(self, parts: Sequence[Any], columns: Sequence[str]) -> None:
        if unseen := [name for name in columns if name not in self._evidence]:
            found = Snapshot(pa.schema([]), parts).map(_examine_part, unseen, known=self._readings)
            [evidence] = compute([reduce_tree(_merge, found)], "Finding the column types")
            self._evidence.update(zip(unseen, evidence, strict=True))

    def _choose(self, column: str) -> Reading | None:
        evidence = self._evidence[column]
        rivals = evidence.rivals(self._readings)
        if len(rivals) < 2 or evidence.ambiguous is None:
            return next(iter(rivals.values()), None)
        return rivals[self._convention(column, evidence.ambiguous, set(rivals))]

    def _convention(self, column: str, value: str, rivals: set[str | None]) -> str | None:
        """Settle an ambiguous column by the options, else by the file's other columns, else by its delimiter."""
        if self._decimal in rivals:
            return self._decimal
        if self._date_format and DAY_FIRST in rivals:
            return DAY_FIRST if self._date_format.find("%d") < self._date_format.find("%m") else MONTH_FIRST
        self._examine(self._parts, list(self._stored))
        allowed = [set(each.rivals(self._readings)) for each in self._evidence.values()]
        if len(shown := {each.pop() for each in allowed if len(each) == 1} & rivals) == 1:
            return shown.pop()
        start = f"Column {column!r} of {self.name} holds {value!r}, which"
        if DAY_FIRST in rivals:
            raise InputError(
                f"{start} may have the day or the month first. "
                f"Pass --date-format {DAY_FIRST} or --date-format {MONTH_FIRST}."
            )
        delimiters = {layout.delimiter for layout in self._layouts}
        if delimiters == {","} or (";" not in delimiters and "," not in value):
            return "."
        raise InputError(f"{start} may have decimals or thousands. Name the decimal mark: --decimal . or --decimal ,")


@dataclass(frozen=True)
class _Cells:
    """A part before its types are applied."""

    blocks: Sequence[Block]
    constants: Sequence[Mapping[str, pa.Scalar]]

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        pieces = []
        for block, constants in zip(self.blocks, self.constants, strict=True):
            rows = block.cells(columns)
            for name in set(columns) - set(rows.column_names):
                filler = constants[name] if name in constants else pa.scalar("").cast(CELLS)
                rows = rows.append_column(name, pa.repeat(filler, len(rows)))
            pieces.append(rows.select(columns))
        return pa.concat_tables(pieces).combine_chunks() if columns else no_columns(sum(map(len, pieces)))


@dataclass(frozen=True)
class _Typed:
    cells: Part
    chosen: Mapping[str, tuple[Reading | None, frozenset[str]]]

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        rows = self.cells(columns)
        typed = {
            name: convert(rows[name], *self.chosen[name]) if name in self.chosen else rows[name] for name in columns
        }
        return pa.table(typed) if columns else rows


def _hold(part: Part, columns: Sequence[str]) -> Held:
    return Held(part(columns))


def _examine_part(rows: pa.Table, known: dict[str, Reading]) -> list[Evidence]:
    return [examine(cells, known) for cells in rows.columns]


def _merge(found: Sequence[Sequence[Evidence]]) -> list[Evidence]:
    return [sum(column, Evidence()) for column in zip(*found, strict=True)]


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _checked_format(date_format: str) -> str:
    try:
        parse_formats(pa.array(["2024"]), (date_format,))
        usable = "%y" in date_format.lower()
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"--date-format takes strftime codes with a year, such as {DAY_FIRST}, not {date_format!r}.")
    return date_format
