"""Print a document. Users' names and values stay text: neither markup nor escape codes are interpreted."""

import io
import os
import re
import sys

from rich import box
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from fairast_scale.report.document import Bullets, Document, Grid

MAX_ROWS = 40
PIPED_WIDTH = 120
GUTTER = 2
LONG_TEXT = 28
"""A column of longer text may be wrapped down to this width before figures move to a further table."""

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(document: Document, console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = max(console.width, PIPED_WIDTH)
    _draw(document, console)


def _draw(document: Document, console: Console) -> None:
    console.print(Text(escape_controls(document.title), style="bold underline"))
    for finding in document.findings:
        console.print(Text(escape_controls(finding)))
    for section in document.sections:
        blocks = [block for block in section.blocks if isinstance(block, str | Grid | Bullets)]
        if section.detail or not blocks:
            continue
        console.print(Text("\n" + escape_controls(section.title), style="bold"))
        for block in blocks:
            if isinstance(block, Grid):
                _show_grid(block, console)
            else:
                for line in [block] if isinstance(block, str) else [f"- {item}" for item in block.items]:
                    console.print(Text(escape_controls(line)))


def as_text(document: Document) -> str:
    text = io.StringIO()
    width = None if sys.stdout and sys.stdout.isatty() else PIPED_WIDTH
    _draw(document, Console(file=text, width=width, highlight=False, force_jupyter=False))
    return text.getvalue()


def _show_grid(grid: Grid, console: Console) -> None:
    """Keep each row on a line and each word whole. Columns that do not fit follow in a table of their own."""
    header = [escape_controls(name) for name in grid.header]
    rows = [[escape_controls(cell) for cell in row] for row in grid.rows[:MAX_ROWS]]
    widths = [_least_width(name, [row[at] for row in rows]) for at, name in enumerate(header)]
    for number, panel in enumerate(_panels(widths, grid.labels, console.width)):
        if number:
            console.print()
        fitted = {at: widths[at] for at in panel}
        spare = console.width + GUTTER - sum(width + GUTTER for width in fitted.values())
        # What is spare goes to long cells, and then to headers, which so need fewer lines.
        for texts in (rows, [header]):
            for at in panel:
                lacking = max((cell_len(line[at]) for line in texts), default=0) - fitted[at]
                extra = max(0, min(lacking, spare))
                fitted[at], spare = fitted[at] + extra, spare - extra
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for at, width in fitted.items():
            justify: JustifyMethod = "left" if at < grid.labels else "right"
            table.add_column(Text(header[at]), justify=justify, overflow="fold", max_width=width)
        for row in rows:
            table.add_row(*(Text(row[at]) for at in panel))
        console.print(table)
    if hidden := len(grid.rows) - len(rows):
        console.print(f"{hidden:,} more rows are in --json and --html.")


def _panels(widths: list[int], labels: int, room: int) -> list[list[int]]:
    """Deal the columns out to tables that fit. Each starts with the labels, or with the first if they are wide."""
    leading = list(range(max(1, labels) if sum(widths[:labels]) <= room // 2 else 1))
    panels = [[*leading]]
    for at in range(len(leading), len(widths)):
        if panels[-1] != leading and sum(widths[each] + GUTTER for each in panels[-1]) + widths[at] > room:
            panels.append([*leading])
        panels[-1].append(at)
    return panels


def _least_width(name: str, cells: list[str]) -> int:
    longest_word = max(map(cell_len, name.split()), default=1)
    return max(longest_word, min(max(map(cell_len, cells), default=0), LONG_TEXT))
