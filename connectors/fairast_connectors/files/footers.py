"""What the footers of Parquet files say: columns, types, row groups and their ranges."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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

Types = Mapping[str, pa.DataType | None]
"""The type that each column is read as, or None for one that cannot be a feature."""


@dataclass(frozen=True)
class Footer:
    file: File
    types: Types
    index_columns: Sequence[str]
    group_rows: Sequence[int]
    ranges: Sequence[Mapping[str, tuple[Any, Any]]]
    """For each row group, the least and greatest value of those columns that a condition names."""


@contextmanager
def opened(file: File) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
    with file.open() as stream:
        try:
            yield stream, pq.ParquetFile(stream)
        except (pa.ArrowException, OSError) as error:
            # Arrow reports damage as a bare OSError. The disk's and the store's own faults are more specific.
            bare = type(error) is OSError and error.errno is None
            if isinstance(error, MemoryError) or not (bare or isinstance(error, pa.ArrowException)):
                raise
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"{file.url} is truncated or corrupt ({cause}). Write or copy the file again, or remove it."
            ) from None


def read_footer(file: File, condition: Condition | None, known: dict[bytes, tuple[Types, list[str]]]) -> Footer:
    """Read one footer. ``known`` lets thousands of files with one schema share what is derived from it."""
    with opened(file) as (_, reader):
        metadata, schema = reader.metadata, reader.schema_arrow
    key = schema.serialize().to_pybytes()
    if key not in known:
        if len(set(schema.names)) < len(schema):
            repeated = next(name for name in schema.names if schema.names.count(name) > 1)
            raise InputError(f"{file.url} has two columns named {repeated!r}. Write it again with distinct names.")
        index = [each for each in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(each, str)]
        known[key] = {field.name: plain_type(field.type) for field in schema}, index
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    ranges = []
    if condition is not None:
        leaves = [at for at in range(metadata.num_columns) if condition.names(metadata.schema.column(at).path)]
        ranges = [_ranges(group, leaves) for group in groups]
    return Footer(file, *known[key], [group.num_rows for group in groups], ranges)


def _ranges(group: pq.RowGroupMetaData, leaves: Sequence[int]) -> dict[str, tuple[Any, Any]]:
    found = {}
    for chunk in map(group.column, leaves):
        if (statistics := chunk.statistics) is not None and statistics.has_min_max:
            try:
                found[chunk.path_in_schema] = statistics.min, statistics.max
            except (ValueError, OverflowError):
                continue  # Python has no such date or text, so the row group is simply read.
    return found


def common_types(footers: Sequence[Footer], columns: Sequence[str]) -> dict[str, pa.DataType]:
    """Return for each column a type that holds it in every file: integers widen, and text wins over numbers."""
    layouts = {id(footer.types): footer for footer in footers}.values()
    common = {}
    for name in columns:
        kinds = {kind: footer.file for footer in layouts if (kind := footer.types.get(name)) is not None}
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
