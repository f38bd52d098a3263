"""Cut a file between rows into blocks, and split a block into cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fairast_connectors.files.delimited.layout import MAX_ROW_BYTES, Layout
from fairast_connectors.files.spool import spooled
from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.tasks import cancelled
from fairast_connectors.table import rows_per_part

LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES = 4 << 20, 32 << 20
CELLS = pa.dictionary(pa.int32(), pa.string())
"""Cells are held as codes, so that each distinct spelling is examined and converted once."""
_TOTAL = re.compile(rb"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Block:
    layout: Layout
    number: int
    start: int
    size: int
    is_last: bool

    def read(self) -> bytes:
        layout = self.layout
        if not layout.text.seekable and not (self.number == 0 and self.is_last):
            return spooled(layout, lambda: _stream(layout), [self.number])[0]
        with layout.text.open() as stream:
            stream.seek(self.start) if layout.text.seekable else stream.read(self.start)
            return bytes(stream.read(self.size))

    def cells(self, columns: Sequence[str]) -> pa.Table:
        """Return those of the columns that the file has, and at least one, without blank rows."""
        content = self.read()
        if self.is_last and _open_quote(content, len(content), self.layout) is not None:
            raise self._fault(content)
        if self.is_last:
            self._refuse_totals(content)
        if self.layout.padded:
            content = _unpadded(content, self.layout.delimiter)
        names = [name for name in self.layout.names if name]
        wanted = [name for name in columns if name in set(names)] or names[:1]
        rows = self._parse(content, wanted)
        if b'"' in content and content.count(b"\n") > len(rows):
            self._refuse_runaway_quote(content)
        if (blank := _blank_rows(rows)) is not None and len(wanted) < len(names):
            blank = _blank_rows(self._parse(content, names))
        return rows if blank is None else rows.filter(pc.invert(blank))

    def _refuse_totals(self, content: bytes) -> None:
        """A spreadsheet's closing row of sums would count as one more person."""
        last = (content[-65536:].rstrip(b"\r\n \t,;|").splitlines() or [b""])[-1]
        cells = [cell.strip(b'" ') for cell in last.split(self.layout.delimiter.encode())]
        filled = [cell for cell in cells if cell]
        if filled and _TOTAL.fullmatch(filled[0]) and len(filled) < sum(map(bool, self.layout.names)):
            line = _lines_before(self.layout, self.start + content.rfind(last)) + 1
            raise InputError(f"Line {line:,} of {self.layout.text.file.url} is a row of totals. Remove it.")

    def _refuse_runaway_quote(self, content: bytes) -> None:
        """Two stray quotes would make one cell of the rows between them. The second then ends in mid-cell."""
        breaks = re.escape(self.layout.delimiter.encode()) + rb"\r\n"
        one_line, many_lines = rb'"(?:[^"\n]++|"")*+"', rb'"(?:[^"]++|"")*+" *+(?![^%b])' % breaks
        sound = re.match(rb'(?:[^"]++|(?<=[^%b])"|%b|%b)*+' % (breaks, one_line, many_lines), content)
        if sound and sound.end() < len(content):
            raise _unclosed(self.layout, _lines_before(self.layout, self.start) + sound[0].count(b"\n") + 1)

    def _parse(self, content: bytes, columns: Sequence[str]) -> pa.Table:
        layout = self.layout
        names = [name or f" {at}" for at, name in enumerate(layout.names)]
        filler = layout.delimiter + ' \t"'
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(content or b"\n"),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 2),
                arrow_csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(filler + "\x1a") else "skip",
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(columns, CELLS), include_columns=columns),
            )
        except pa.ArrowInvalid as error:
            raise (layout.text.undecodable() if "UTF8" in str(error) else self._fault(content)) from None

    def _fault(self, content: bytes) -> InputError:
        """Find the line at fault. Arrow counts rows, which blank lines and quoted line breaks set apart from lines."""
        layout = self.layout
        opening = _open_quote(content, len(content), layout)
        text = re.sub(r"[^\"\r\n" + re.escape(layout.delimiter) + "]+", _abridge, content.decode(errors="replace"))
        reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=layout.delimiter), 1
        try:
            for cells in reader if opening is None else ():
                if len(cells) != len(layout.names) and any(map(str.strip, cells)):
                    return InputError(
                        f"Line {_lines_before(layout, self.start) + line:,} of {layout.text.file.url} has "
                        f"{len(cells)} cell(s), not {len(layout.names)}. The file may be truncated, or a "
                        f"value may hold {layout.delimiter!r} without quotes. Mend or remove the line."
                    )
                line = reader.line_num + 1
        except csv.Error:
            pass
        return _unclosed(layout, _lines_before(layout, self.start + (opening or 0)) + line)


def _abridge(text: re.Match[str]) -> str:
    return text[0].strip()[:1] or " "


def block_bytes(layout: Layout) -> int:
    """Aim for several blocks in a file of middling size, and never for more rows than a part should hold."""
    shared_out = min(max(layout.text.file.size // 8 + 1024, LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES)
    return min(shared_out, layout.row_bytes * rows_per_part(len(layout.names)))


def is_one_block(layout: Layout) -> bool:
    return layout.text.seekable and layout.text.file.size <= block_bytes(layout)


def cut(layout: Layout) -> list[Block]:
    """List a file's blocks. Only a pass from the start can tell a line break from one inside quotes."""
    whole = is_one_block(layout)
    sizes = [layout.text.file.size - layout.start] if whole else [len(each) for each in _stream(layout)]
    starts = accumulate(sizes[:-1], initial=layout.start)
    return [
        Block(layout, at, start, size, at == len(sizes) - 1)
        for at, (start, size) in enumerate(zip(starts, sizes, strict=True))
    ]


def _stream(layout: Layout) -> Iterator[memoryview]:
    size, position = block_bytes(layout), layout.start
    with layout.text.open() as stream:
        stream.read(layout.start)
        content = stream.read(size)
        while more := stream.read(size):
            if cancelled():
                raise RunError("The run was cancelled.")
            if end := _last_row_end(content, layout):
                yield memoryview(content)[:end]
            elif len(content) > MAX_ROW_BYTES:
                raise _unclosed(layout, _lines_before(layout, position) + 1)
            content, position = content[end:] + more, position + end
        yield memoryview(content)


def _last_row_end(content: bytes, layout: Layout) -> int:
    end = len(content)
    while end := content.rfind(b"\n", 0, end) + 1 or content.rfind(b"\r", 0, end) + 1:
        if (opening := _open_quote(content, end, layout)) is None:
            break
        end = opening
    return end


def _open_quote(content: bytes, end: int, layout: Layout) -> int | None:
    """Return where a quoted cell starts that is still open at ``end``. The content starts with a row."""
    if (last := content.rfind(b'"', 0, end)) < 0:
        return None
    breaks = re.escape(layout.delimiter.encode()) + rb"\r\n" + (b" " if layout.padded else b"")
    # A lone quote after an ordinary character either closes a cell or is mere text, so reading can start there.
    anchor = re.compile(rb'[^"%b]"(?!")' % breaks).search(content, max(0, last - 4096), end)
    closed = re.compile(rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"]++|"")*+")*+' % breaks)
    reached = closed.match(content, anchor.end() if anchor else 0, last + 1)
    return reached.end() if reached and reached.end() <= last else None


def _unpadded(content: bytes, delimiter: str) -> bytes:
    """Drop the spaces before opening quotes, which Arrow would take for the start of an unquoted cell."""
    return re.sub(rb'(?<![^%b\r\n]) *("(?:[^"]++|"")*+")' % re.escape(delimiter.encode()), rb"\1", content)


def _blank_rows(rows: pa.Table) -> pa.Array | None:
    """Flag the rows in which every cell is blank, or return None if there are none."""
    blank = None
    for cells in sorted((column.combine_chunks() for column in rows.columns), key=lambda each: len(each.dictionary)):
        empty = pc.equal(pc.utf8_trim_whitespace(cells.dictionary), "").take(cells.indices)
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return None
    return blank


def _lines_before(layout: Layout, position: int) -> int:
    feeds = returns = 0
    with layout.text.open() as stream:
        while content := stream.read(min(position, MOST_BLOCK_BYTES)):
            feeds, returns = feeds + content.count(b"\n"), returns + content.count(b"\r")
            position -= len(content)
    return feeds or returns


def _unclosed(layout: Layout, line: int) -> InputError:
    return InputError(
        f"Line {line:,} of {layout.text.file.url} opens a quote that is never closed, or starts a row of more than "
        f"{MAX_ROW_BYTES >> 20} MB. The file may be truncated. Mend or remove the line."
    )
