"""Find a CSV file's delimiter from its first lines, and where its rows begin."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from fairast_connectors.files.header import SAMPLE_LINES, Header, Line, usual_width
from fairast_connectors.files.text_file import UTF8, TextFile
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import File

MAX_ROW_BYTES = 16 << 20

_DELIMITERS = ",;\t|"
_ONE_COLUMN = "No delimiter was found. If spaces or another character separate the cells, name it with --delimiter."
_LONG_TEXT = re.compile(r'[^",;\t|\r\n]{1000,}')
"""Cut short in the sample, since Python's parser refuses a cell past 128 kB."""


@dataclass(frozen=True)
class CsvOptions:
    encoding: str = UTF8
    delimiter: str = ""
    header_rows: int | None = None
    names: Sequence[str] = ()

    @property
    def delimiters(self) -> str:
        told = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.delimiter, self.delimiter)
        if len(told.encode()) > 1 or told in ('"', "\r", "\n"):
            raise InputError(f"--delimiter takes one character, or the word tab or space, not {self.delimiter!r}.")
        return told or _DELIMITERS


@dataclass(frozen=True)
class CsvLayout:
    text: TextFile
    delimiter: str
    names: tuple[str, ...]
    header: bytes
    start: int
    """Where the rows begin, in bytes of UTF-8."""
    row_bytes: int
    padded: bool
    """Whether spaces align the columns, or stand between a delimiter and an opening quote."""
    numbered: bool
    repetitive: frozenset[str]
    """The columns with few values. Kept as codes, each of their spellings is examined once."""
    notes: tuple[str, ...]
    hint: str


def read_layout(file: File, options: CsvOptions) -> CsvLayout | None:
    """Return the layout, or None for a file that is blank."""
    text = TextFile.of(file, options.encoding)
    with text.open() as stream:
        reader = io.TextIOWrapper(io.BufferedReader(stream, 1 << 16), UTF8, newline="")
        raw = list(islice(iter(lambda: reader.readline(MAX_ROW_BYTES), ""), SAMPLE_LINES))
    if raw and "\0" in raw[0]:
        raise text.undecodable()
    sample = [_LONG_TEXT.sub(lambda found: found[0][:1000], line.removeprefix("\ufeff")) for line in raw]
    delimiters = options.delimiters
    if sample and (declared := re.match(r'"?sep=(.)', sample[0], re.IGNORECASE)):
        delimiters, sample[0] = declared[1], "\n"
    delimiter, lines = max(((each, _split(sample, each)) for each in delimiters), key=lambda each: _regularity(each[1]))
    if not lines:
        return None
    if not options.delimiter and _regularity(_split(sample, " "))[0] == len(lines) > _regularity(lines)[0] * 2 + 1:
        raise InputError(f"The cells of {file.url} seem to be separated by spaces. Pass --delimiter space, or another.")
    header = Header.find(lines, file.url, options.header_rows, options.names)
    above, sign = header.lines_above_body, re.escape(delimiter)
    columns = zip(header.names, zip_longest(*(line.cells for line in header.body)), strict=False)
    return CsvLayout(
        text,
        delimiter,
        header.names,
        header=sample[header.line.number - 1].strip().encode() if header.line and len(header.names) > 1 else b"",
        start=len("".join(raw[:above]).encode()),
        row_bytes=max(1, sum(map(len, raw[above:])) // max(1, len(header.body))),
        padded=delimiter == " " or any(re.search(f'(^|{sign}) +"[^{sign}\r\n"]', line) for line in sample),
        numbered=header.numbered,
        repetitive=frozenset(name for name, cells in columns if len(set(cells)) <= 0.75 * len(cells)),
        notes=header.notes,
        hint=header.hint if len(header.names) > 1 else _ONE_COLUMN,
    )


def _split(sample: Sequence[str], delimiter: str) -> list[Line]:
    reader = csv.reader(
        map(str.strip, sample) if delimiter == " " else sample, delimiter=delimiter, skipinitialspace=True
    )
    try:
        lines = [Line([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    except csv.Error:
        return []
    return [line for line in lines if any(line.cells)]


def _regularity(lines: Sequence[Line]) -> tuple[int, int]:
    """Rank a delimiter by the rows that it splits, then by their width. A decimal comma leaves the header whole."""
    width = usual_width(lines)
    return sum(len(line.cells) > max(1, width / 2) for line in lines), width
