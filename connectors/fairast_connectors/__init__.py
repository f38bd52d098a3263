"""Turn a location into a lazy table that Dask reads in Arrow parts. Knows nothing of fairness."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from fairast_connectors.runtime.errors import InputError, RunError, refuse_options

if TYPE_CHECKING:
    from fairast_connectors.table import Table

__all__ = ["InputError", "RunError", "read"]

_DATABASE_FILES = {".sqlite": "sqlite", ".sqlite3": "sqlite", ".db": "sqlite", ".duckdb": "duckdb", ".ddb": "duckdb"}


def read(source: Any, *, where: str | None = None, **options: Any) -> Table:
    """Locate a table: a path, glob, object-store or SQLAlchemy URL, or a pandas, Dask or Arrow table.

    Databases take ``table``, ``query`` and ``connections``; CSV files ``decimal``, ``date_format`` and ``encoding``.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, os.PathLike):
        source = os.fspath(source)
    if isinstance(source, str) and (url := _database_url(source)):
        refuse_options(options, ("table", "query", "connections"), "a database")
        from fairast_connectors.sql import open_database

        return open_database(url, where=where, **options)
    if where is None:
        return _open(source, None, options)
    from fairast_connectors.where import Condition, Filtered

    condition = Condition(where)
    return Filtered(_open(source, condition, options), condition)


def _open(source: Any, condition: Any, options: dict[str, Any]) -> Table:
    if isinstance(source, str):
        from fairast_connectors.files.formats import open_files

        return open_files(source, condition, options)
    from fairast_connectors.frames import open_frame
    from fairast_connectors.table import Table

    refuse_options(options, (), "a table that is already open" if isinstance(source, Table) else "a dataframe")
    return source if isinstance(source, Table) else open_frame(source)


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
