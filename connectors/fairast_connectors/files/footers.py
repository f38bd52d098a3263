"""What the footers of Parquet files say: columns, types, row groups and their ranges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairast_connectors.columns import plain_type
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import File

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

Naming = Callable[[pa.Schema], Mapping[str, str]]
"""Given a file's schema, finds its own name for each column of the table that it holds."""

INT96_UNIT = "us"
"""Spark's INT96 timestamps are instants in UTC. As nanoseconds, those past 2262 would wrap around."""
_AS_STORED = "\0as stored"
_INT96 = pa.timestamp(INT96_UNIT, "UTC")


@dataclass(frozen=True)
class FileColumns:
    """A file's columns, by the table's names for them."""

    types: Mapping[str, pa.DataType | None]
    """The type that each is read as, or None for one that cannot be a feature."""
    stored_names: Mapping[str, str]
    index: Sequence[str]
    int96: frozenset[str]


@dataclass(frozen=True)
class Footer:
    file: File
    columns: FileColumns
    group_rows: Sequence[int]
    ranges: Sequence[Mapping[str, tuple[Any, Any]]]
    """For each row group, bounds on the values of those columns that a condition names."""


@contextmanager
def opened(file: File) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
    with file.open() as stream:
        try:
            yield stream, pq.ParquetFile(stream, coerce_int96_timestamp_unit=INT96_UNIT)
        except (pa.ArrowException, OSError) as error:
            # Arrow reports damage as a bare OSError. The disk's and the store's own faults are more specific.
            bare = type(error) is OSError and error.errno is None
            if isinstance(error, MemoryError) or not (bare or isinstance(error, pa.ArrowException)):
                raise
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"{file.url} is truncated or corrupt ({cause}). Write or copy the file again, or remove it."
            ) from None


def _same_names(schema: pa.Schema) -> dict[str, str]:
    return {name: name for name in schema.names}


def read_footer(
    file: File, condition: Condition | None, known: dict[bytes, FileColumns], naming: Naming = _same_names
) -> Footer:
    """Read one footer. ``known`` lets thousands of files with one schema share what is derived from it."""
    with opened(file) as (_, reader):
        metadata, schema = reader.metadata, reader.schema_arrow
    key = schema.serialize().to_pybytes()
    if key not in known:
        known[key] = _describe(file, schema, metadata.schema, naming)
    columns = known[key]
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    ranges = []
    if condition is not None:
        named = {stored: name for name, stored in columns.stored_names.items() if condition.names(name)}
        leaves = {named[leaf.path]: at for at, leaf in enumerate(metadata.schema) if leaf.path in named}
        ranges = [_ranges(group, leaves) for group in groups]
    return Footer(file, columns, [group.num_rows for group in groups], ranges)


def _describe(file: File, schema: pa.Schema, leaves: pq.ParquetSchema, naming: Naming) -> FileColumns:
    if len(set(schema.names)) < len(schema):
        repeated = next(name for name in schema.names if schema.names.count(name) > 1)
        raise InputError(f"{file.url} has two columns named {repeated!r}. Write it again with distinct names.")
    names = naming(schema)
    legacy = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
    int96 = frozenset(name for name, stored in names.items() if stored in legacy)
    types = {name: _INT96 if name in int96 else plain_type(schema.field(stored).type) for name, stored in names.items()}
    # Lists, structures and the like are no features, but an output can pass them through.
    exact = {as_stored(name): stored for name, stored in names.items() if types[name] is None}
    types |= {name: schema.field(stored).type for name, stored in exact.items()}
    index = [each for each in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(each, str)]
    return FileColumns(types, {**names, **exact}, index, int96)


def as_stored(column: str) -> str:
    """Return the name under which a column that cannot be a feature is given as it is."""
    return f"{column}{_AS_STORED}"


def _ranges(group: pq.RowGroupMetaData, leaves: Mapping[str, int]) -> dict[str, tuple[Any, Any]]:
    found = {}
    for name, at in leaves.items():
        chunk = group.column(at)
        if (statistics := chunk.statistics) is not None and statistics.has_min_max and chunk.physical_type != "INT96":
            try:
                found[name] = loosened(statistics.min, statistics.max)
            except (ValueError, OverflowError):
                continue  # Python has no such date or text, so the row group is simply read.
    return found


def loosened(low: Any, high: Any) -> tuple[Any, Any]:
    """Widen a range of floats by a step of single precision, since 0.699999988 may be read as 0.7."""
    if not (isinstance(low, float) and isinstance(high, float)):
        return low, high
    low, high = low - abs(low) * 2**-22, high + abs(high) * 2**-22
    return (low, high) if low <= high else (None, None)  # Some writers let a NaN into their statistics.


def common_types(footers: Sequence[Footer], columns: Sequence[str]) -> dict[str, pa.DataType]:
    """Return for each column a type that holds it in every file: integers widen, and text wins over numbers."""
    layouts = {id(footer.columns): footer for footer in footers}.values()
    common = {}
    for name in columns:
        kinds = {kind: footer.file for footer in layouts if (kind := footer.columns.types.get(name)) is not None}
        if any(name in footer.columns.int96 for footer in layouts) and all(map(pa.types.is_timestamp, kinds)):
            common[name] = _INT96
            continue
        try:
            unified = pa.unify_schemas([pa.schema({name: kind}) for kind in kinds], promote_options="permissive")
            common[name] = unified.field(0).type
        except pa.ArrowException:
            if pa.large_string() not in kinds:
                found = ", ".join(f"{kind} in {file.within}" for kind, file in kinds.items())
                raise InputError(
                    f"Column {name!r} has types that do not mix: {found}. Write them alike, or pass --exclude {name}."
                ) from None
            common[name] = pa.large_string()
    return common
