"""Find a file's delimiter and header from its first lines."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from fairast_connectors.columns import distinct_names
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import File

COMPRESSIONS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}
MAX_ROW_BYTES = 16 << 20
ROW_NUMBER = "row_number"
UTF8 = "utf-8"

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 60
_NUMBER = re.compile(r"-?\d+[.,]\d+|-?\d{1,3}")
_LONG_TEXT = re.compile(r'[^",;\t|\r\n]{1000,}')
"""Cut short in the sample, since Python's parser refuses a cell past 128 kB."""


@dataclass(frozen=True)
class TextFile:
    file: File
    encoding: str = UTF8

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.file.url.lower().rpartition(".")[2])

    @property
    def seekable(self) -> bool:
        return self.encoding == UTF8 and self.compression is None

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open the file as a stream of UTF-8."""
        with self.file.open() as stored:
            try:
                stream = pa.CompressedInputStream(stored, self.compression) if self.compression else stored
                yield pa.transcoding_input_stream(stream, self.encoding, UTF8)
            except UnicodeError:
                raise self.undecodable() from None
            except OSError as error:
                if type(error) is not OSError or error.errno is not None:
                    raise
                raise InputError(f"{self.file.url} is truncated or corrupt ({error}). Copy it again.") from None

    def undecodable(self) -> InputError:
        return InputError(
            f"{self.file.url} is not {self.encoding.upper()} text. Save it as UTF-8, or name its encoding, "
            "such as --encoding cp1252 or --encoding utf-16."
        )


@dataclass(frozen=True)
class Layout:
    text: TextFile
    delimiter: str
    names: tuple[str, ...]
    """One for each cell of a row, empty where a column has neither a name nor values."""
    start: int
    """Where the rows begin, in bytes of UTF-8."""
    row_bytes: int
    padded: bool
    """Whether spaces stand between a delimiter and an opening quote."""
    numbered: bool
    """Whether the first column has no name, as when pandas or R saves its row numbers."""
    notes: tuple[str, ...]


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def read_layout(text: TextFile) -> Layout | None:
    """Return the layout, or None for a file that is blank."""
    with text.open() as stream:
        reader = io.TextIOWrapper(io.BufferedReader(stream, 1 << 16), UTF8, newline="")
        lines = list(islice(iter(lambda: reader.readline(MAX_ROW_BYTES), ""), _SAMPLE_LINES))
    if lines and "\0" in lines[0]:
        raise text.undecodable()
    sample = [_LONG_TEXT.sub(lambda found: found[0][:1000], line.removeprefix("\ufeff")) for line in lines]
    delimiters = _DELIMITERS
    if sample and (declared := re.match(r'"?sep=(.)', sample[0], re.IGNORECASE)):
        delimiters, sample[0] = declared[1], "\n"
    delimiter, rows = max(((each, _split(sample, each)) for each in delimiters), key=lambda each: _regularity(each[1]))
    if not rows:
        return None
    at = _find_header(rows)
    header, body = rows[at], rows[at + 1 :]
    names, numbered = _name_columns(header.cells, body)
    distinct, notes = distinct_names([name for name in names if name])
    renamed = iter(distinct)
    below = lines[header.last_line :]
    return Layout(
        text,
        delimiter,
        names=tuple(name and next(renamed) for name in names),
        start=len("".join(lines[: header.last_line]).encode()),
        row_bytes=max(1, sum(map(len, below)) // max(1, len(body))),
        padded=any(re.search(f'(^|{re.escape(delimiter)}) +"[^{re.escape(delimiter)}\r\n"]', line) for line in sample),
        numbered=numbered,
        notes=tuple(notes),
    )


def _split(lines: Sequence[str], delimiter: str) -> list[_Row]:
    """Return the rows that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader]
    except csv.Error:
        return []
    return [row for row in rows if any(row.cells)]


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """Return how many rows have the commonest number of cells past one, and that number."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _regularity(rows: Sequence[_Row]) -> tuple[int, int]:
    """Rank a delimiter by the rows that it splits, then by their width. A decimal comma leaves the header whole."""
    _, width = _usual_width(rows)
    return sum(len(row.cells) > max(1, width / 2) for row in rows), width


def _find_header(rows: Sequence[_Row]) -> int:
    """Pass over titles: lines that fill at most half of the columns, or that stand apart and are of another width."""
    _, width = _usual_width(rows)
    in_use = len({at for row in rows if len(row.cells) == width for at, cell in enumerate(row.cells) if cell})
    for at, (row, after) in enumerate(zip(rows, [*rows[1:], rows[-1]], strict=True)):
        apart = row.cells[0].startswith("#") or after.last_line > row.last_line + 1
        if row.filled > in_use / 2 and not (apart and len(row.cells) != width):
            # Numbers mark a row of values, so the line above it is a header that leaves many columns unnamed.
            is_values = at > 0 and len(rows[at - 1].cells) == width and any(map(_NUMBER.fullmatch, row.cells))
            return at - 1 if is_values and rows[at - 1].last_line == row.last_line - 1 else at
    return 0


def _name_columns(header: Sequence[str], body: Sequence[_Row]) -> tuple[list[str], bool]:
    """Return a name for each cell of a row, and whether the first is a row number."""
    names, (_, width) = [" ".join(name.splitlines()) for name in header], _usual_width(body)
    in_use = {at for row in body for at, cell in enumerate(row.cells) if cell}
    if body and width > 1:
        # A delimiter may end every row and not the header, or the other way round.
        if width > len(names) and max(in_use) < len(names):
            names += [""] * (width - len(names))
        elif not any(names[width:]):
            names = names[:width]
    numbered = names[0] in ("", "Unnamed: 0") and 0 in in_use
    if numbered and not names[0]:
        names[0] = ROW_NUMBER if ROW_NUMBER not in names else "column_1"
    return [name or (f"column_{at + 1}" if at in in_use else "") for at, name in enumerate(names)], numbered
