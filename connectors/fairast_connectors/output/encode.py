"""Encode the parts of a table on the workers, for the client to put together."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.columns import freeze, is_text

_FORMULA = r"^(\s*[=+@-]\s*\S|[\t\r])"
_NUMBER = r"^\s*([+-] ?[$€£]?[0-9.,][0-9., ]*([eE][+-]?[0-9]+)?[%€]?|\+[0-9][0-9 ().-]*)$"
"""A signed number, amount or telephone number. It can call no function and name no cell."""


def as_cell_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Numbers stay as they are."""
    return "'" + text if re.match(_FORMULA, text) and not re.match(_NUMBER, text) else text


def encode_delimited(rows: pa.Table, first: bool, delimiter: str, gzip: bool = False) -> pa.Buffer:
    """Return lines of text, with the header if the part is the first. Gzip members can be joined end to end."""
    from pyarrow import csv

    columns = [_defused(cells) if is_text(cells.type) else cells for cells in rows.columns]
    safe = pa.table(columns, names=[as_cell_text(name) for name in rows.column_names])
    sink = pa.BufferOutputStream()
    csv.write_csv(safe, sink, csv.WriteOptions(include_header=first, delimiter=delimiter, batch_size=8192))
    return pa.Codec("gzip", 3).compress(sink.getvalue()) if gzip else sink.getvalue()


def encode_parquet(rows: pa.Table, first: bool) -> pa.Buffer:
    from pyarrow import parquet

    sink = pa.BufferOutputStream()
    parquet.write_table(_plain(rows), sink)
    return sink.getvalue()


def encode_arrow(rows: pa.Table, first: bool) -> pa.Buffer:
    """Return rows for the one writer of a Parquet file, since Arrow cannot join row groups that are encoded."""
    return freeze(_plain(rows))


def _plain(rows: pa.Table) -> pa.Table:
    """Give text one type, however each part happened to hold it."""
    return rows.cast(pa.schema((each.name, pa.string() if is_text(each.type) else each.type) for each in rows.schema))


def _defused(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    chunks = []
    for chunk in cells.chunks:
        coded = pa.types.is_dictionary(chunk.type)
        texts = (chunk.dictionary if coded else chunk).cast(pa.string())
        if pc.any(suspect := pc.match_substring_regex(texts, _FORMULA)).as_py():
            suspect = suspect.fill_null(False)
            changed = pa.array([as_cell_text(text) for text in texts.filter(suspect).to_pylist()], pa.string())
            texts = pc.replace_with_mask(texts, suspect, changed)
        chunks.append(texts.take(chunk.indices) if coded else texts)
    return pa.chunked_array(chunks, pa.string())
