"""Check where output may go, and read or write one small file. Nothing here needs Dask."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from fairast_connectors.output.atomic import durably, staged
from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.locations import Location

if TYPE_CHECKING:
    from fairast_connectors.table import Table

NOT_A_TABLE = re.compile(r"\.(xlsx?|jsonl?|txt|html|zip|gz|zst|bz2|feather|arrow|orc|db|sqlite|duckdb)$")
_OUR_PART = re.compile(r"fairast-\d{5,}\.parquet")

Paths = Mapping[str, str | None]
"""Each path by where it came from, as in ``{"--csv": "out.csv"}``. One that is None was not asked for."""


def check_outputs(outputs: Paths, source: Table | None = None, inputs: Paths | None = None) -> None:
    """Raise `InputError` unless every output of a command can be written, and replaces nothing that it needs."""
    check_apart(outputs, inputs)
    for path in outputs.values():
        if path is not None:
            check_writable(path, source)


def check_apart(outputs: Paths, inputs: Paths | None = None) -> None:
    """Raise `InputError` if an output would replace another, or an input."""
    taken = {name: Location.of(path) for name, path in (inputs or {}).items() if path is not None}
    for name, path in outputs.items():
        if path is None:
            continue
        target = Location.of(path)
        for other, place in taken.items():
            if target.holds(place) or place.holds(target):
                raise InputError(f"{name} and {other} both use {target.url}. Each needs a path of its own.")
        taken[name] = target


def check_writable(location: str, source: Table | None = None) -> None:
    """Raise `InputError` now if writing to the location later is bound to fail, or would damage the source."""
    target = Location.of(location)
    for read in source.locations if source is not None else ():
        # A table written into the source's folder would be read as part of it next time. A report would not.
        if target.holds(read) or (read.holds(target) and not NOT_A_TABLE.search(target.url.lower())):
            raise InputError(f"Writing to {target.url} would change the source {read.url}. Choose another path.")
    with target.faults("write"):
        filesystem, path = target.connect()
        if target.is_local:
            _check_local(Path(path))
        else:
            # The bucket must exist. A role may be allowed to write there without being allowed to ask.
            with suppress(PermissionError):
                filesystem.info(path.partition("/")[0])
        entries = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
    if not all(_OUR_PART.fullmatch(entry.rpartition("/")[2]) for entry in entries if entry.rstrip("/") != path):
        raise InputError(f"{target.url} is a folder that holds other files. Choose a new path.")


def _check_local(path: Path) -> None:
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device. Name a file.")
    parent = next(each for each in path.resolve().parents if each.exists())
    if not parent.is_dir():
        raise InputError(f"Cannot write {path}: {parent} is a file, not a folder. Choose another path.")
    for each in (parent, path):
        if each.exists() and not os.access(each, os.W_OK):
            raise InputError(f"Cannot write {path}: {each} is read-only. Choose another path.")


def read_bytes(location: str) -> bytes:
    source = Location.of(location)
    with source.faults("read"):
        filesystem, path = source.connect()
        return bytes(filesystem.cat_file(path))


def write_bytes(location: str, content: bytes) -> None:
    """Write one file, creating its folders."""
    check_writable(location)
    target = Location.of(location)
    with new_file(target) as file, target.faults("write", RunError):
        file.write(content)


@contextmanager
def new_file(target: Location) -> Iterator[BinaryIO]:
    if target.is_local and os.path.isdir(target.url):
        raise InputError(f"{target.url} is a folder. Name a file.")
    with staged(target) as draft, durably(draft, target) as file:
        yield file
