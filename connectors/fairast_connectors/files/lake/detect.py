"""Tell a table format by its log, and keep its files from being read without that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fairast_connectors.runtime.errors import InputError, refuse_options
from fairast_connectors.runtime.locations import File, Location, list_files

if TYPE_CHECKING:
    from fairast_connectors.table import Table
    from fairast_connectors.where import Condition

DELTA, ICEBERG = "Delta", "Iceberg"
ICEBERG_METADATA = re.compile(r"\.metadata\.json(\.gz)?$")
_LIBRARIES = {DELTA: "deltalake", ICEBERG: "pyiceberg"}
_STREAM = "Spark stream"
_MARKERS = {
    "_delta_log": DELTA,
    "metadata": ICEBERG,
    ".hoodie": "Hudi",
    "snapshot/LATEST": "Paimon",
    "_spark_metadata": _STREAM,
}
"""In order of preference, since converters such as UniForm add a second log beside the one that is written first."""
_DATA_NAMES = {
    "Hive ACID": r"/((delete_)?delta_\d{7}_\d{7}|base_\d{7})(_v?\d+)*/[^/]+$",
    "DuckLake": r"/ducklake-[\da-f-]{36}(-delete)?\.parquet$",
    "Lance": r"/data/[^/]+\.lance$",
}
_MOST_REMOTE_FOLDERS = 16
"""Each costs several requests. A table's root is among the shallowest."""


def open_lake(typed: str, location: Location, condition: Condition | None, options: dict[str, Any]) -> Table | None:
    """Open the table if the location is the root of one, or a metadata file of Iceberg's."""
    with location.faults("read"):
        filesystem, path = location.connect()
        kind = ICEBERG if ICEBERG_METADATA.search(path) else filesystem.isdir(path) and _format_at(filesystem, path)
    if not kind or kind == _STREAM:
        return None
    if kind not in _LIBRARIES:
        raise _unreadable(kind, location.url)
    refuse_options(options, ("source_version",), f"{kind} tables")
    if find_spec(_LIBRARIES[kind]) is None:
        raise InputError(
            f"{location.url} is {_a_table(kind)}, and its files alone would give deleted rows too. "
            f"Install its reader with: pip install 'fairast-scale[{kind.lower()}]'"
        )
    reader = import_module(f"{__package__}.{kind.lower()}")
    version = options.get("source_version")
    table: Table = reader.open_table(typed, location, condition, None if version is None else str(version))
    return table


def plain_files(location: Location) -> list[File]:
    """List the files of a source that is no table format. A folder or pattern must not take in the files of one."""
    files = list_files(location)
    if files[0].url == location.url:
        return files
    for kind, pattern in _DATA_NAMES.items():
        if any(re.search(pattern, file.url) for file in files):
            raise _unreadable(kind, location.url)
    parquet = [file for file in files if posixpath.splitext(file.url)[1] in (".parquet", ".orc", ".avro", "")]
    folders = _folders_above(parquet)[: None if location.is_local else _MOST_REMOTE_FOLDERS]

    def format_of(folder: str) -> str | None:
        # A role may be allowed to read one prefix, and nothing above it.
        with location.faults("read"), suppress(PermissionError):
            return _format_at(*Location(location.protocol, folder).connect())
        return None

    with ThreadPoolExecutor(_MOST_REMOTE_FOLDERS) as pool:
        kinds = list((map if location.is_local else pool.map)(format_of, folders))
    for folder, each in zip(folders, kinds, strict=True):
        if each in _LIBRARIES:
            raise InputError(
                f"{location.url} takes in files of the {each} table {folder}, which may hold deleted rows. "
                "Name that folder as the source, and choose rows with --where."
            )
        if each == _STREAM:
            files = _committed(Location(location.protocol, folder), files)
        elif each:
            raise _unreadable(each, folder)
    return files


def _committed(sink: Location, files: Sequence[File]) -> list[File]:
    """Leave out what Spark's streaming wrote in a batch that failed, and then wrote again under other names."""
    with sink.faults("read"):
        filesystem, path = sink.connect()
        batches = [
            each for each in filesystem.ls(f"{path}/_spark_metadata", detail=False) if re.search(r"/\d[^/]*$", each)
        ]
        names = {
            name.decode()
            for each in batches
            for name in re.findall(rb'"path":"[^"]*/([^"/]+)"', filesystem.cat_file(each))
        }
    kept = [file for file in files if not sink.holds(file.location) or posixpath.basename(file.url) in names]
    if not kept:
        raise InputError(f"The Spark stream that writes to {sink.url} has committed none of these files.")
    return kept


def _folders_above(files: Sequence[File]) -> list[str]:
    """List the folders that could be a table's root, shallowest first."""
    folders: set[str] = set()
    for file in files:
        folder = file.url.rpartition("/")[0]
        while folder and not folder.endswith("/") and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    roots = (folder for folder in folders if "=" not in posixpath.basename(folder))
    return sorted(roots, key=lambda folder: (folder.count("/"), folder))


def _format_at(filesystem: Any, folder: str) -> str | None:
    for marker, kind in _MARKERS.items():
        path = f"{folder}/{marker}"
        if filesystem.exists(path) and (
            kind != ICEBERG or any(map(ICEBERG_METADATA.search, filesystem.ls(path, detail=False)))
        ):
            return kind
    return None


def _a_table(kind: str) -> str:
    return f"an {kind} table" if kind == ICEBERG else f"a {kind} table"


def _unreadable(kind: str, url: str) -> InputError:
    return InputError(
        f"{url} holds {_a_table(kind)}. That format cannot be read here, and its files alone would give deleted "
        "rows too. Read it through a SQL engine such as Trino, or export it as Parquet."
    )
