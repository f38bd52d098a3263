"""Print a document. Users' names and values stay text: neither markup nor escape codes are interpreted."""

import io
import re

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fairast_scale.report.document import Bullets, Document, Grid

MAX_ROWS = 40

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def show(document: Document, console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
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
                console.print(_table(block))
            else:
                for line in [block] if isinstance(block, str) else [f"- {item}" for item in block.items]:
                    console.print(Text(escape_controls(line)))


def as_text(document: Document) -> str:
    text = io.StringIO()
    show(document, Console(file=text, highlight=False, force_jupyter=False))
    return text.getvalue()


def _table(grid: Grid) -> Table:
    hidden = len(grid.rows) - MAX_ROWS
    caption = f"{hidden:,} more rows are in --json and --html" if hidden > 0 else None
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, caption=caption)
    for at, name in enumerate(grid.header):
        table.add_column(Text(escape_controls(name)), justify="left" if at < grid.labels else "right", overflow="fold")
    for row in grid.rows[:MAX_ROWS]:
        table.add_row(*(Text(escape_controls(cell)) for cell in row))
    return table
