"""Read one sheet of a workbook, through calamine. A sheet has at most 2**20 rows, so it is held in memory."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import pyarrow as pa

from fairast_connectors.columns import AS_STORED
from fairast_connectors.files.header import SAMPLE_LINES, Header, Line, is_totals
from fairast_connectors.frames import ArrowTable
from fairast_connectors.runtime.errors import InputError, listing, unknown_name
from fairast_connectors.runtime.locations import File
from fairast_connectors.text.numbers import LARGEST_EXACT
from fairast_connectors.text.strings import tidy_rows


class ExcelTable(ArrowTable):
    infers_types = True

    def __init__(
        self, name: str, file: File, sheet: str | None = None, header_rows: int | None = None, names: Sequence[str] = ()
    ) -> None:
        title, grid = _read_sheet(file, sheet)
        where = f"{file.url}, sheet {title!r},"
        filled = [(number, cells) for number, cells in enumerate(grid, 1) if any(str(each).strip() for each in cells)]
        if not filled:
            raise InputError(f"{where} is empty. It needs a header and at least one row.")
        header = Header.find([_line(*each) for each in filled[:SAMPLE_LINES]], where, header_rows, names)
        body = [each for each in filled if each[0] > header.lines_above_body]
        _refuse_non_rows(header, body, where)

        columns = list(zip(*(cells for _, cells in body), strict=True)) or [()] * len(header.names)
        # The first rows may have left a column without a name empty.
        labels = [*header.names, *[""] * (len(columns) - len(header.names))]
        named = enumerate(zip(labels, columns, strict=False), 1)
        stored = {label or f"column_{at}": _to_arrow(cells) for at, (label, cells) in named if label or any(cells)}
        rows = pa.table(stored)
        texts = tidy_rows(rows.select([each.name for each in rows.schema if each.type == pa.string()]))
        super().__init__(pa.table({**stored, **dict(zip(texts.column_names, texts.columns, strict=True))}))
        self.name, self.notes, self.naming_hint = name, header.notes, header.hint
        self.index_columns = header.names[:1] if header.numbered else ()
        for column in rows.column_names:
            self._positions[self.stored(column)] = self._rows.num_columns
            self._rows = self._rows.append_column(self.stored(column), rows[column])

    def stored(self, column: str) -> str:
        return column + AS_STORED


def _read_sheet(file: File, wanted: str | None) -> tuple[str, list[list[Any]]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise InputError("A workbook needs a reader. Install it with: pip install 'fairast-scale[excel]'") from None
    with file.open() as stream:
        content = io.BytesIO(stream.read())
    try:
        workbook = CalamineWorkbook.from_filelike(content)
        sheet = _choose_sheet(workbook, wanted, file)
        grid = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(
            f"{file.url} cannot be read as a workbook ({error}). It may be damaged, or have a password. Save it again."
        ) from None
    # Cells that are merged down a column show one value for all of their rows, and store it in the first.
    with suppress(AttributeError, CalamineError):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
            for cells in grid[top + 1 : bottom + 1] if top < len(grid) and left < len(grid[top]) else ():
                cells[left] = grid[top][left]
    left = sheet.start[1] if sheet.start else 0
    return sheet.name, [cells[left:] for cells in grid] if left else grid


def _choose_sheet(workbook: Any, wanted: str | None, file: File) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        for each in sheets:
            if each.name.strip().casefold() == wanted.strip().casefold():
                return _load(workbook, each.name)
        raise unknown_name("sheet", wanted, [each.name for each in sheets])
    visible = [_load(workbook, each.name) for each in sheets if each.visible == SheetVisibleEnum.Visible]
    filled = [each for each in visible if each.height]
    if len(filled) > 1:
        names = listing(repr(each.name) for each in filled)
        raise InputError(f"{file.url} has several sheets: {names}. Name one with --sheet.")
    if not filled:
        raise InputError(f"{file.url} is empty, or its sheets are hidden. Name a hidden one with --sheet.")
    return filled[0]


def _load(workbook: Any, name: str) -> Any:
    from python_calamine import CalamineError

    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except (TypeError, CalamineError):  # Earlier releases lack the keyword, and ODS files the feature.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return workbook.get_sheet_by_name(name)


def _line(number: int, cells: Sequence[Any]) -> Line:
    return Line([_spelled(cell).strip() for cell in cells], number)


def _refuse_non_rows(header: Header, body: Sequence[tuple[int, list[Any]]], where: str) -> None:
    """A second header, a row of sums or a footnote would count as one more person."""
    n_columns, earlier = sum(map(bool, header.names)), header.lines_above_body
    for number, cells in body:
        first = next(cell for cell in cells if cell != "")
        if isinstance(first, str):
            is_header = header.line and first in header.line.cells and _line(number, cells).cells == header.line.cells
            present = [str(cell) for cell in cells if cell != ""]
            if is_header and n_columns > 1:
                raise InputError(f"Row {number:,} of {where} repeats the header. Remove it.")
            if is_totals(present, n_columns):
                raise InputError(f"Row {number:,} of {where} is a row of totals. Remove it.")
            if len(present) == 1 and n_columns > 2 and number > earlier + 1:
                raise InputError(f"Row {number:,} of {where} stands apart, as a note does: {first[:60]!r}. Remove it.")
        earlier = number


def _to_arrow(cells: Sequence[Any]) -> pa.Array:
    """A column of one kind keeps its type. A mixed one becomes text, which is read as any text is."""
    values = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float}:
        whole = all(each is None or _is_whole(each) for each in values)
        return pa.array(values, pa.float64()).cast(pa.int64() if whole else pa.float64(), safe=False)
    if kinds == {date, datetime}:
        return pa.array([datetime.combine(each, time()) if type(each) is date else each for each in values])
    if len(kinds) == 1:
        return pa.array(values)
    # Beside a typed 2,5 the number 1.234 would read as a thousand, which 1.2340 cannot.
    has_commas = any(isinstance(each, str) and re.search(r"\d,\d", each) for each in values)
    spelled = [None if each is None else _spelled(each) for each in values]
    padded = (
        f"{text}0" if has_commas and isinstance(each, float) and re.search(r"\.\d{3}$", str(text)) else text
        for each, text in zip(values, spelled, strict=True)
    )
    return pa.array(padded, pa.string())


def _is_whole(number: float) -> bool:
    return abs(number) < LARGEST_EXACT and number == int(number)


def _spelled(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(int(cell) if isinstance(cell, float) and _is_whole(cell) else cell)
