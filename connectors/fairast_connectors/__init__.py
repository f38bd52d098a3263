"""Turn a location into a lazy table that Dask reads in Arrow parts. Knows nothing of fairness."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fairast_connectors.runtime.errors import InputError, RunError, refuse_options

if TYPE_CHECKING:
    from fairast_connectors.table import Table
    from fairast_connectors.text.notation import Notation
    from fairast_connectors.where import Condition

__all__ = ["InputError", "RunError", "read"]

_DATABASE_FILES = {".sqlite": "sqlite", ".sqlite3": "sqlite", ".db": "sqlite", ".duckdb": "duckdb", ".ddb": "duckdb"}
_DATABASE_OPTIONS = ("table", "query", "connections", "connect_args", "lock_timeout", "query_timeout")
_NOTATION_OPTIONS = ("decimal", "date_format", "first_year")


def read(source: Any, *, where: str | None = None, **options: Any) -> Table:
    """Locate a table: a path, glob, object-store or SQLAlchemy URL, a SQLAlchemy engine, or a dataframe.

    Every source takes ``decimal``, ``date_format`` and ``first_year``, for its text. Other options go to its reader.
    """
    from fairast_connectors.table import Table

    options = {name: value for name, value in options.items() if value not in (None, (), {})}
    if isinstance(source, Table):
        refuse_options(options, (), "a table that is already open")
        return _filtered(source, _condition(where))
    notation = _notation({name: options.pop(name) for name in _NOTATION_OPTIONS if name in options})
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    table: Table
    if database := _database(source):
        refuse_options(options, _DATABASE_OPTIONS, "a database")
        from fairast_connectors.sql import open_database

        table, condition = open_database(database, where=where, **options), None
    else:
        condition = _condition(where)
        table = _open(source, condition, options)
    table.notation = replace(notation, delimiters=table.notation.delimiters)
    return _filtered(table, condition)


def _notation(options: dict[str, Any]) -> Notation:
    from fairast_connectors.text.dates import check_format
    from fairast_connectors.text.notation import Notation

    if "date_format" in options:
        check_format(options["date_format"])
    return Notation(**options)


def _condition(where: str | None) -> Condition | None:
    if where is None:
        return None
    from fairast_connectors.where import Condition

    return Condition(where)


def _filtered(table: Table, condition: Condition | None) -> Table:
    return table if condition is None else condition.apply(table)


def _open(source: Any, condition: Condition | None, options: dict[str, Any]) -> Table:
    if isinstance(source, str):
        from fairast_connectors.files.formats import open_files

        return open_files(source, condition, options)
    from fairast_connectors.frames import open_frame

    refuse_options(options, (), "a dataframe")
    return open_frame(source)


def _database(source: Any) -> Any:
    """Return the URL or the engine of a source that is a database, or else None."""
    if "sqlalchemy" in sys.modules and isinstance(source, sys.modules["sqlalchemy"].Engine):
        return source
    return _database_url(source) if isinstance(source, str) else None


def _database_url(source: str) -> str | None:
    import fsspec

    from fairast_connectors.runtime.locations import LOCAL, Location, protocol_of

    protocol = protocol_of(source)
    if protocol != LOCAL:
        return None if protocol in {*fsspec.available_protocols(), "abfss"} else source
    dialect = _DATABASE_FILES.get(os.path.splitext(source)[1].lower())
    if dialect is None:
        return None
    path = Location.of(source).url
    if os.path.isfile(path):
        # Both engines' files are commonly named `.db`.
        with open(path, "rb") as file:
            dialect = "duckdb" if file.read(12).endswith(b"DUCK") else dialect
    return f"{dialect}:///{path}"
