"""Cut a file between rows into blocks, and have Arrow split a block into cells."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fairast_connectors.columns import AS_STORED
from fairast_connectors.files.delimited.layout import MAX_ROW_BYTES, CsvLayout
from fairast_connectors.files.header import is_totals
from fairast_connectors.files.spool import spooled
from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.tasks import cancelled
from fairast_connectors.table import rows_per_part
from fairast_connectors.text.strings import raw_bytes, tidy_rows

LEAST_BLOCK_BYTES, MOST_BLOCK_BYTES = 4 << 20, 16 << 20
"""From 32 MB, glibc maps every block afresh, and the page faults cost more than the parsing."""

_CODED = pa.dictionary(pa.int32(), pa.string())
_UNCLOSED = (
    f"opens a quote that is never closed, or starts a row of more than {MAX_ROW_BYTES >> 20} MB. "
    "The file may be truncated. Mend or remove the line."
)


@dataclass(frozen=True)
class CsvBlock:
    layout: CsvLayout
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

    def lines(self, positions: Any, n_rows: int) -> bytes | None:
        """Return the text of some of the block's ``n_rows`` rows, unless its rows and its lines differ."""
        content = self.read()
        content += b"" if content.endswith(b"\n") else b"\n"
        offsets = np.concatenate([[0], np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1])
        if len(offsets) != n_rows + 1:
            return None
        lines = pa.Array.from_buffers(pa.large_string(), n_rows, [None, pa.py_buffer(offsets), pa.py_buffer(content)])
        return raw_bytes(lines.take(positions)).tobytes()

    def cells(self, columns: Sequence[str], content: bytes | None = None) -> pa.Table:
        """Return those of the columns that the file has, and at least one, without blank rows."""
        names = dict.fromkeys(filter(None, self.layout.names))
        if content is None:
            self._refuse_non_rows(content := self.read())
        content = _unpadded(content, self.layout) if self.layout.padded else content
        sources = {name: name.removesuffix(AS_STORED) for name in columns if name.removesuffix(AS_STORED) in names}
        spelled = self._parse(content, list(dict.fromkeys(sources.values())) or list(names)[:1])
        if b'"' in content and np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")) > len(spelled):
            self._refuse_runaway_quote(content)
        rows = tidy_rows(spelled)
        if (blank := _blank_rows(rows)) is not None and rows.num_columns < len(names):
            blank = _blank_rows(tidy_rows(self._parse(content, list(names))))
        for name, source in sources.items():
            rows = rows if name == source else rows.append_column(name, spelled[source])
        return rows if blank is None else rows.filter(pc.invert(blank))

    def _parse(self, content: bytes, columns: Sequence[str]) -> pa.Table:
        layout, ragged = self.layout, []

        def skip_blank(row: csv.InvalidRow) -> str:
            if not row.text.strip(layout.delimiter + ' \t"\x1a'):
                return "skip"
            ragged.append(row)
            return "error"

        names = [name or f" {at}" for at, name in enumerate(layout.names)]
        types = {name: _CODED if name in layout.repetitive else pa.string() for name in columns}
        try:
            return csv.read_csv(
                pa.BufferReader(content or b"\n"),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 2),
                csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip_blank),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=columns,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=not content.isascii(),
                ),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise layout.text.undecodable() from None
        self._refuse_runaway_quote(content)
        raise self._fault(
            _before_line(content, ragged[0].text.encode()) or b"",
            f"has {ragged[0].actual_columns} cell(s), not {len(names)}. The file may be truncated, or a value may "
            f"hold {layout.delimiter!r} without quotes. Mend or remove the line.",
        )

    def _refuse_non_rows(self, content: bytes) -> None:
        """A second header, or a spreadsheet's closing row of sums, would count as one more person."""
        layout = self.layout
        if layout.header and (before := _before_line(content, layout.header)) is not None:
            raise self._fault(before, "repeats the header. Remove it, or pass the joined files as a folder.")
        if not self.is_last:
            return
        if (opening := _open_quote(content, len(content), layout)) is not None:
            raise self._fault(content[:opening], _UNCLOSED)
        last = (content[-65536:].rstrip(b"\r\n \t,;|").splitlines() or [b""])[-1]
        filled = [cell for each in last.decode(errors="replace").split(layout.delimiter) if (cell := each.strip('" '))]
        if is_totals(filled, sum(map(bool, layout.names))):
            raise self._fault(content[: content.rfind(last)], "is a row of totals. Remove it.")

    def _refuse_runaway_quote(self, content: bytes) -> None:
        """Two stray quotes would make one cell of the rows between them. The second then ends in mid-cell."""
        breaks = re.escape(self.layout.delimiter.encode()) + rb"\r\n"
        one_line, many_lines = rb'"(?:[^"\n]++|"")*+"', rb'"(?:[^"]++|"")*+" *+(?![^%b])' % breaks
        sound = re.match(rb'(?:[^"]++|(?<=[^%b])"|%b|%b)*+' % (breaks, one_line, many_lines), content)
        if sound and sound.end() < len(content):
            raise self._fault(sound[0], _UNCLOSED)

    def _fault(self, before: bytes, cause: str) -> InputError:
        return self.layout.text.fault(self.start, cause, before)


def block_bytes(layout: CsvLayout) -> int:
    """Aim for several blocks in a file of middling size, and never for more rows than a part should hold."""
    shared_out = min(max(layout.text.file.size // 8 + 1024, LEAST_BLOCK_BYTES), MOST_BLOCK_BYTES)
    return min(shared_out, layout.row_bytes * rows_per_part(len(layout.names)))


def is_one_block(layout: CsvLayout) -> bool:
    return layout.text.seekable and layout.text.file.size <= block_bytes(layout)


def cut(layout: CsvLayout) -> list[CsvBlock]:
    """List a file's blocks. Only a pass from the start can tell a line break from one inside quotes."""
    whole = is_one_block(layout)
    sizes = [layout.text.file.size - layout.start] if whole else [len(each) for each in _stream(layout)]
    starts = accumulate(sizes[:-1], initial=layout.start)
    spans = enumerate(zip(starts, sizes, strict=True))
    return [CsvBlock(layout, at, start, size, at == len(sizes) - 1) for at, (start, size) in spans]


def _stream(layout: CsvLayout) -> Iterator[memoryview]:
    size, position, rest = block_bytes(layout), layout.start, b""
    with layout.text.open() as stream:
        stream.read(layout.start)
        while len(more := stream.read(size)) == size:
            if cancelled():
                raise RunError("The run was cancelled.")
            content = rest + more
            if end := _last_row_end(content, layout):
                yield memoryview(content)[:end]
            elif len(content) > MAX_ROW_BYTES:
                raise layout.text.fault(position, _UNCLOSED)
            rest, position = content[end:], position + end
            if end and layout.text.seekable:
                # Reading the rest again spares a copy of the next block.
                rest = b""
                stream.seek(position)
        yield memoryview(rest + more)


def _last_row_end(content: bytes, layout: CsvLayout) -> int:
    end = len(content)
    while end := content.rfind(b"\n", 0, end) + 1 or content.rfind(b"\r", 0, end) + 1:
        if (opening := _open_quote(content, end, layout)) is None:
            break
        end = opening
    return end


def _open_quote(content: bytes, end: int, layout: CsvLayout) -> int | None:
    """Return where a quoted cell starts that is still open at ``end``. The content starts with a row."""
    if (last := content.rfind(b'"', 0, end)) < 0:
        return None
    breaks = re.escape(layout.delimiter.encode()) + rb"\r\n" + (b" " if layout.padded else b"")
    # A lone quote after an ordinary character either closes a cell or is mere text, so reading can start there.
    anchor = re.compile(rb'[^"%b]"(?!")' % breaks).search(content, max(0, last - 4096), end)
    closed = re.compile(rb'(?:[^"]++|(?<=[^%b])"|"(?:[^"]++|"")*+")*+' % breaks)
    reached = closed.match(content, anchor.end() if anchor else 0, last + 1)
    return reached.end() if reached and reached.end() <= last else None


def _before_line(content: bytes, line: bytes) -> bytes | None:
    """Return what comes before the first line that is this one, with or without a byte-order mark."""
    found = line in content and re.search(rb"(?<![^\r\n\xbf])%b *(?![^\r\n])" % re.escape(line), content)
    return content[: found.start()] if found else None


def _unpadded(content: bytes, layout: CsvLayout) -> bytes:
    """Drop the spaces that align columns, and those before a quote, which Arrow would take for part of a cell."""
    quoted = rb'("(?:[^"]++|"")*+")'
    if layout.delimiter == " ":
        return re.sub(quoted + rb"|(?<![^\r\n]) +| +(?![^ \r\n])", rb"\1", content)
    return re.sub(rb"(?<![^%b\r\n]) *%b" % (re.escape(layout.delimiter.encode()), quoted), rb"\1", content)


def _blank_rows(rows: pa.Table) -> pa.ChunkedArray | None:
    """Flag the rows in which every cell is blank, or return None if there are none."""
    blank = None
    for cells in sorted(rows.columns, key=lambda each: each.null_count):
        blank = cells.is_null() if blank is None else pc.and_(blank, cells.is_null())
        if not pc.any(blank).as_py():
            return None
    return blank
