"""Tell which format the files at a location have, and open them as one table."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fairast_connectors.files.lake.detect import open_lake, plain_files
from fairast_connectors.runtime.errors import InputError, refuse_options
from fairast_connectors.runtime.locations import File, Location
from fairast_connectors.table import Table

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

_PARQUET, _CSV, _EXCEL = "Parquet", "CSV", "spreadsheet"
_SUFFIXES = {_PARQUET: r"\.(parquet|parq|pq)$", _CSV: r"\.(csv|tsv|tab|psv)(\.(gz|bz2|zst))?$"}
_WORKBOOK = r"\.(xlsx|xlsm|xlsb|xls|ods)$"
_ZIP_OR_OLE = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_OPTIONS = {
    _PARQUET: (),
    _CSV: ("encoding", "delimiter", "header_rows", "names"),
    _EXCEL: ("sheet", "header_rows", "names"),
}
_FOREIGN = {
    _ZIP_OR_OLE: "a zip archive, or a workbook under another name. Unpack it, or give it its suffix, such as .xlsx",
    rb"SQLite format 3|.{8}DUCK": "a database. Name a table with --table, or pass --query",
    rb"ARROW1|ORC[\x00-\x1f]|Obj\x01": "an Arrow, ORC or Avro file. Save it as Parquet",
    rb"(\xef\xbb\xbf)?\s*<(?i:html|table|\?xml|!doctype)": "HTML or XML. Save it as CSV or as a workbook",
    rb'\s*(\[\s*)?\{\s*"': "JSON. Save it as CSV or Parquet",
}


def open_files(typed: str, condition: Condition | None, options: dict[str, Any]) -> Table:
    location = Location.of(typed)
    if (lake := open_lake(typed, location, condition, options)) is not None:
        return lake
    kind, files = _choose(location, plain_files(location))
    refuse_options(options, _OPTIONS[kind], f"a {kind} file")
    table: Table
    if kind == _PARQUET:
        from fairast_connectors.files.parquet import ParquetTable

        table = ParquetTable(typed, files, condition)
    elif kind == _EXCEL:
        from fairast_connectors.files.excel import ExcelTable

        table = ExcelTable(typed, files[0], **options)
    else:
        from fairast_connectors.files.delimited.table import DelimitedTable

        table = DelimitedTable(typed, files, condition, **options)
    is_pattern = not files[0].url.startswith(location.url)
    table.locations = tuple(file.location for file in files) if is_pattern else (location,)
    return table


def _choose(location: Location, files: Sequence[File]) -> tuple[str, Sequence[File]]:
    """Pick the data files, leaving aside the likes of a README. Hive and Athena write theirs with no suffix."""
    named = {kind: [f for f in files if re.search(suffix, f.url, re.IGNORECASE)] for kind, suffix in _SUFFIXES.items()}
    if all(named.values()):
        raise InputError(
            f"{location.url} holds both Parquet and CSV files. Pick one kind with a pattern, such as '*.parquet'."
        )
    if named[_PARQUET]:
        bare = [file for file in files if not os.path.splitext(file.url)[1] and _head(file).startswith(b"PAR1")]
        chosen = {*named[_PARQUET], *bare}
        return _PARQUET, [file for file in files if file in chosen]
    # Excel keeps a lock file, `~$name.xlsx`, beside a workbook that is open.
    workbooks = [f for f in files if re.search(_WORKBOOK, f.url, re.IGNORECASE) and "~$" not in f.url]
    if len(workbooks) > 1 and not named[_CSV]:
        raise InputError(f"{location.url} holds several workbooks. Name one, such as {workbooks[0].url}.")
    if workbooks and not named[_CSV] and re.match(_ZIP_OR_OLE, _head(workbooks[0])):
        return _EXCEL, workbooks
    files = named[_CSV] or files
    head = _head(files[0])
    for pattern, what in _FOREIGN.items():
        if re.match(pattern, head, re.DOTALL):
            raise InputError(f"{files[0].url} is {what}.")
    return _PARQUET if head.startswith(b"PAR1\x15") else _CSV, files


def _head(file: File) -> bytes:
    with file.open() as stream:
        return bytes(stream.read(64))
