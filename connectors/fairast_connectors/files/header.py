"""Find the header among the first rows of a CSV file or a sheet, and name the columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairast_connectors.blanks import NUMBER_BLANKS
from fairast_connectors.columns import distinct_names
from fairast_connectors.runtime.errors import InputError

SAMPLE_LINES = 60
ROW_NUMBER = "row_number"

_SMALL_NUMBER = re.compile(r"-?\d+[.,]\d+|-?\d{1,3}")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_NUMBER = re.compile(r"\W?\d[\d.,' ]*\W?")


class Line(NamedTuple):
    """A row that is not blank."""

    cells: list[str]
    number: int
    """That of its last line, from 1."""


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    """One for each cell of a row, empty where a column has neither a name nor values."""
    line: Line | None
    body: Sequence[Line]
    lines_above_body: int
    numbered: bool
    """Whether the first column has no name, as when pandas or R saves its row numbers."""
    notes: tuple[str, ...]
    hint: str
    """Why a column that the user names may not be found."""

    @classmethod
    def find(cls, lines: Sequence[Line], where: str, header_rows: int | None, names: Sequence[str]) -> Header:
        """``where`` names the file or sheet, for messages."""
        names = [name.strip() for name in (names[0].split(",") if len(names) == 1 else names)]
        at = _past_titles(lines)
        hint = ""
        if header_rows is None and not names:
            hint = _check_header(lines[at], lines[at + 1 :], where)
            _refuse_units(lines[at + 1 :], where)
        n_rows = (0 if names else 1) if header_rows is None else header_rows
        body, width = lines[at + n_rows :], usual_width(lines[at:])
        if names and len(names) != max(width, 1):
            raise InputError(f"--names gives {len(names)} names, but the rows of {where} have {width} cells.")
        found, numbered = _name_columns(names or (lines[at].cells if n_rows else [""] * width), body, n_rows > 0)
        distinct, notes = distinct_names([name for name in found if name])
        renamed = iter(distinct)
        above = lines[: at + n_rows][-1].number if at + n_rows else 0
        named = tuple(name and next(renamed) for name in found)
        return cls(named, lines[at] if n_rows else None, body, above, numbered, tuple(notes), hint)


def is_totals(filled: Sequence[str], n_columns: int) -> bool:
    """Tell a spreadsheet's row of sums from the cells of it that are filled in."""
    return 0 < len(filled) < n_columns and _TOTAL.fullmatch(filled[0].strip()) is not None


def usual_width(lines: Sequence[Line]) -> int:
    """Return the commonest number of cells past one."""
    widths = Counter(len(line.cells) for line in lines if len(line.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))[1]


def _past_titles(lines: Sequence[Line]) -> int:
    """Pass over titles: lines that fill at most half of the columns, or that stand apart and are of another width."""
    width = usual_width(lines)
    in_use = len({at for line in lines if len(line.cells) == width for at, cell in enumerate(line.cells) if cell})
    for at, (line, after) in enumerate(zip(lines, [*lines[1:], lines[-1]], strict=True)):
        apart = line.cells[0].startswith("#") or after.number > line.number + 1
        if sum(map(bool, line.cells)) > in_use / 2 and not (apart and len(line.cells) != width):
            # Numbers mark a row of values, so the line above it is a header that leaves many columns unnamed.
            is_values = at > 0 and len(lines[at - 1].cells) == width and any(map(_SMALL_NUMBER.fullmatch, line.cells))
            return at - 1 if is_values and lines[at - 1].number == line.number - 1 else at
    return 0


def _check_header(header: Line, body: Sequence[Line], where: str) -> str:
    """Ask about a first line that holds values. Return a hint for a message, if only a few of its cells do."""
    # A repeated header is named where it is met.
    columns = _columns([header, *(line for line in body if line.cells != header.cells)])
    numbers = [each[0] for each in columns if _NUMBER.fullmatch(each[0])]
    recurring = [each[0] for each in columns if each[0] and each[0] not in numbers and each[0] in each[1:]]
    if not (values := [*recurring, *numbers]):
        return ""
    doubt = (
        f"{where} seems to have no header: line {header.number} holds values, such as {values[0]!r}. "
        "Name the columns with --names a,b,c."
    )
    # Years, or the positions that pandas gives, may name columns.
    is_run = len(numbers) > 1 and all(map(str.isdigit, numbers)) and numbers == sorted(set(numbers), key=int)
    if len(body) > 2 and 2 * len(values) > len(columns) and (recurring or not is_run):
        raise InputError(f"{doubt} If that line is the header, pass --header-rows 1.")
    return doubt


def _refuse_units(body: Sequence[Line], where: str) -> None:
    """Ask about a first row that has words above numbers, and nothing that resembles the rows below."""
    columns = _columns(body) if len(body) > 2 else []
    filled = [(each[0], each[1:]) for each in columns if each[0].lower() not in NUMBER_BLANKS]
    units = [cell for cell, below in filled if _are_numbers(below)]
    units = units if filled else [each[0] for each in columns if each[0] in ("-", "--")]
    if units and not any(_resembles(cell, below) for cell, below in filled):
        raise InputError(
            f"Line {body[0].number} of {where} seems to hold units or labels, such as {units[0]!r}. "
            "Pass --header-rows 2 to skip it, or --header-rows 1 if it is a row."
        )


def _columns(lines: Sequence[Line]) -> list[tuple[str, ...]]:
    return list(zip(*(line.cells for line in lines if len(line.cells) == len(lines[0].cells)), strict=True))


def _resembles(cell: str, below: Sequence[str]) -> bool:
    """Whether a cell is a number, or has the shape of another in its column, as dates and identifiers do."""
    shapes = {re.sub(r"\d+", "0", each) for each in below}
    return bool(_NUMBER.fullmatch(cell)) or re.sub(r"\d+", "0", cell) in shapes


def _are_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in NUMBER_BLANKS]
    return len(present) > 1 and all(map(_NUMBER.fullmatch, present))


def _name_columns(header: Sequence[str], body: Sequence[Line], has_header: bool) -> tuple[list[str], bool]:
    """Return a name for each cell of a row, and whether the first is a row number."""
    names, width = [" ".join(name.splitlines()) for name in header], usual_width(body)
    in_use = {at for line in body for at, cell in enumerate(line.cells) if cell}
    if body and width > 1:
        # A delimiter may end every row and not the header, or the other way round.
        if width > len(names) and max(in_use) < len(names):
            names += [""] * (width - len(names))
        elif not any(names[width:]):
            names = names[:width]
    numbered = has_header and names[0] in ("", "Unnamed: 0") and 0 in in_use
    if numbered and not names[0]:
        names[0] = ROW_NUMBER if ROW_NUMBER not in names else "column_1"
    return [name or (f"column_{at + 1}" if at in in_use else "") for at, name in enumerate(names)], numbered
