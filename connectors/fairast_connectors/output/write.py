"""Write tables, locally or to an object store, whole or not at all."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa

from fairast_connectors.columns import is_text, thaw
from fairast_connectors.output.atomic import durably, staged
from fairast_connectors.output.encode import as_cell_text, encode_arrow, encode_delimited, encode_parquet
from fairast_connectors.output.files import (
    NOT_A_TABLE,
    check_outputs,
    check_writable,
    new_file,
    read_bytes,
    write_bytes,
)
from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.locations import Location
from fairast_connectors.runtime.tasks import compute, slots
from fairast_connectors.table import Snapshot, Table

__all__ = ["as_cell_text", "check_outputs", "check_writable", "read_bytes", "write_bytes", "write_table"]

Encode = Callable[[pa.Table, bool], pa.Buffer]
Append = Callable[[pa.Buffer], Any]

MOST_PARTS_AT_ONCE = 8
"""The client holds twice this many encoded parts: those being written, and those arriving."""

_PART_NAME = "fairast-{:05}.parquet"


def write_table(
    snapshot: Snapshot,
    transform: Callable[..., tuple[pa.Table, Any]],
    columns: Sequence[str],
    location: str,
    *each: Sequence[Any],
    source: Table,
    check: Callable[[list[Any]], None] | None = None,
    **settings: Any,
) -> list[Any]:
    """Write the rows of ``transform(rows, *extras, **settings)`` for every part in order, and return its summaries.

    A name that ends in ``.csv``, ``.tsv`` or ``.parquet`` gives one file; any other a folder of Parquet parts.
    Only the client writes, a few parts at a time, so workers need no access and a repeated task adds no row.
    Extras that are tasks should be persisted, or what they share is computed again for every few parts.
    ``check`` sees all the summaries before the output appears, and leaves none if it raises.
    """
    check_writable(location, source)
    target = Location.of(location)
    encode, sink = _format(target)
    is_first = [at == 0 for at in range(len(snapshot.parts))]
    tasks = snapshot.map(_write_part, columns, is_first, *each, transform=partial(transform, **settings), encode=encode)
    summaries: list[Any] = []
    step = min(2 * slots(), MOST_PARTS_AT_ONCE)
    with sink as append, ThreadPoolExecutor(1) as writer:
        writing: Future[None] | None = None
        for start in range(0, len(tasks), step):
            done = compute(tasks[start : start + step], f"Writing, {start / len(tasks):.0%} done")
            summaries += [summary for _, summary in done]
            if writing:
                writing.result()
            writing = writer.submit(_append_all, append, [encoded for encoded, _ in done], target)
        if writing:
            writing.result()
        if check:
            check(summaries)
    return summaries


def _write_part(
    rows: pa.Table, first: bool, *extras: Any, transform: Callable[..., Any], encode: Encode
) -> tuple[pa.Buffer | None, Any]:
    written, summary = transform(rows, *extras)
    return encode(written, first) if first or len(written) else None, summary


def _append_all(append: Append, parts: Sequence[pa.Buffer | None], target: Location) -> None:
    with target.faults("write", RunError):
        for encoded in parts:
            if encoded is not None:
                append(encoded)


def _format(target: Location) -> tuple[Encode, AbstractContextManager[Append]]:
    name = target.url.lower()
    if text := re.search(r"\.(csv|tsv)(\.gz)?$", name):
        delimiter = "," if text[1] == "csv" else "\t"
        return partial(encode_delimited, delimiter=delimiter, gzip=bool(text[2])), _one_file(target)
    if name.endswith((".parquet", ".pq")):
        return encode_arrow, _parquet_file(target)
    if other := NOT_A_TABLE.search(name):
        raise InputError(f"Tables are not written as {other[0]}. End the name in .csv, .tsv or .parquet.")
    if not target.is_local:
        # A store cannot rename a folder, so only a folder of one object appears all at once.
        return encode_arrow, _parquet_file(Location.of(f"{target.url}/{_PART_NAME.format(0)}"))
    return encode_parquet, _parquet_folder(target)


@contextmanager
def _one_file(target: Location) -> Iterator[Append]:
    with new_file(target) as file:
        yield file.write


@contextmanager
def _parquet_file(target: Location) -> Iterator[Append]:
    from pyarrow import parquet

    writers: list[parquet.ParquetWriter] = []

    def append(frozen: pa.Buffer) -> None:
        rows = thaw(frozen)
        if not writers:
            # One thread encodes the whole file. Ranges of text and large dictionaries cost it most and give least.
            ranged = [field.name for field in rows.schema if not is_text(field.type)]
            writers.append(
                parquet.ParquetWriter(file, rows.schema, write_statistics=ranged, dictionary_pagesize_limit=1 << 17)
            )
        writers[0].write_table(rows.cast(writers[0].schema))

    with new_file(target) as file:
        try:
            yield append
            with target.faults("write", RunError):
                writers.pop().close()
        finally:
            for abandoned in writers:
                with suppress(OSError, pa.ArrowException):
                    abandoned.close()


@contextmanager
def _parquet_folder(target: Location) -> Iterator[Append]:
    if os.path.isfile(target.url):
        raise InputError(f"{target.url} is a file. End the name in .csv, .tsv or .parquet, or choose a new folder.")
    numbers = count()

    def append(encoded: pa.Buffer) -> None:
        draft.mkdir(exist_ok=True)
        with durably(draft / _PART_NAME.format(next(numbers)), target) as file:
            file.write(encoded)

    with staged(target) as draft:
        yield append
        # Files may have been put there during the run.
        check_writable(target.url)
