"""Read a table or a query from a database, in one consistent state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from fairast_connectors.table import Table

LOCK_SECONDS = 30.0
SILENT_SECONDS = 3_600.0


def open_database(
    source: str | Engine,
    *,
    table: str | None = None,
    query: str | None = None,
    where: str | None = None,
    connections: int | None = None,
    connect_args: Mapping[str, Any] | None = None,
    lock_timeout: float | None = None,
    query_timeout: float | None = None,
) -> Table:
    """Locate a table or query behind a SQLAlchemy URL or engine, and learn its columns. No table is read yet."""
    # Imported here, so that `dry_run` costs a run on files nothing.
    from fairast_connectors.sql.address import Address
    from fairast_connectors.sql.dialects import dialect_of
    from fairast_connectors.sql.session import Database
    from fairast_connectors.sql.source import Source
    from fairast_connectors.sql.table import DatabaseTable

    address = Address.of(source, connect_args or {})
    dialect = dialect_of(address.scheme)
    rows = Source(dialect, table, query, where)
    timeouts = lock_timeout or LOCK_SECONDS, query_timeout or SILENT_SECONDS
    return DatabaseTable(Database(address.for_dialect(dialect), rows, *timeouts), connections)
