"""Names and Arrow types of columns, as every file and dataframe source presents them."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.runtime.errors import listing

AS_STORED = "\0as stored"
"""Ends the name of a file's column that is wanted with its spaces and accents untouched."""


def is_text(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind))


def plain_type(kind: pa.DataType) -> pa.DataType | None:
    """Return the type to read a column as, or None if it cannot be a feature."""
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if is_text(kind) or kind == pa.uuid():
        return pa.large_string()
    if pa.types.is_float16(kind):
        return pa.float32()
    simple = pa.types.is_primitive(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)
    return kind if simple and not pa.types.is_interval(kind) else None


def conform(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Cast to a `plain_type`. Text stays as it is stored, which spares a copy."""
    if pa.types.is_run_end_encoded(cells.type):
        cells = pc.run_end_decode(cells)
    if cells.type == kind or (is_text(kind) and pa.types.is_string(cells.type)):
        return cells
    if is_text(kind) and _is_coded_text(cells):
        # Narrow codes would overflow once the dictionaries of several chunks are merged.
        return cells.cast(pa.dictionary(pa.int32(), cells.type.value_type))
    if cells.type == pa.uuid():
        return pa.chunked_array([[value and str(value) for value in cells.to_pylist()]], kind)
    if pa.types.is_dictionary(cells.type):
        decoded = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in cells.chunks]
        return pa.chunked_array(decoded, kind)
    return cells.cast(kind, safe=not pa.types.is_floating(kind))


def _is_coded_text(cells: pa.ChunkedArray) -> bool:
    """Whether the cells are dictionaries of text that Arrow can merge, which it cannot if they hold a null."""
    coded = pa.types.is_dictionary(cells.type) and cells.type.value_type in (pa.string(), pa.large_string())
    return coded and not any(chunk.dictionary.null_count for chunk in cells.chunks)


def with_plain_text(rows: pa.Table) -> pa.Table:
    """Free text from its dictionaries and give it one type, so that the rows can be joined with another part's."""
    plain = [each.with_type(pa.large_string()) if is_text(each.type) else each for each in rows.schema]
    return rows.cast(pa.schema(plain, rows.schema.metadata))


def no_columns(n_rows: int) -> pa.Table:
    return pa.table({"": pa.nulls(n_rows)}).select([])


def distinct_names(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Number repeated names as pandas does (``age``, ``age.1``). Returns the names, and a note if any changed."""
    taken, distinct = set(names), dict[str, None]()
    for name in names:
        fresh, number = name, 0
        while fresh in distinct or (number and fresh in taken):
            number += 1
            fresh = f"{name}.{number}"
        distinct[fresh] = None
    renamed = [repr(new) for old, new in zip(names, distinct, strict=True) if old != new]
    return list(distinct), note("Columns that repeat an earlier name were renamed", renamed)


def left_out_note(columns: Iterable[str]) -> list[str]:
    return note("Left out, as lists, structures and binary data cannot be features", map(repr, columns))


def note(statement: str, items: Iterable[str]) -> list[str]:
    """Return a note about the items, or none if there are none."""
    listed = listing(items)
    return [f"{statement}: {listed}."] if listed else []


def freeze(rows: pa.Table) -> pa.Buffer:
    """Serialise rows. Pickling a slice would carry the whole table that it was cut from."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def thaw(frozen: pa.Buffer | bytes) -> pa.Table:
    return pa.ipc.open_stream(frozen).read_all()
