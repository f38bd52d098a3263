"""DuckDB, through its own client."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from fairast_connectors.runtime.tasks import slots
from fairast_connectors.sql.backend import Backend, Batches, batch_rows
from fairast_connectors.sql.faults import on_interrupt
from fairast_connectors.sql.statements import (
    INSTANT,
    INTEGER,
    REAL,
    SECONDS_A_DAY,
    TEXT,
    TIMESTAMP,
    Column,
    Select,
    cast,
    decimal_type,
    named,
)

MEMORY = "512MB"
"""By default DuckDB caches the file in up to four fifths of the machine's memory."""

_AS_STORED = {
    "boolean": pa.bool_(),
    "ubigint": pa.uint64(),
    "time": pa.time64("us"),
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"), INTEGER),
    "float": pa.float32(),
    "double": REAL,
}
_MAYBE_INFINITE = {
    "date": pa.date32(),
    "timestamp with time zone": INSTANT,
    "timestamp_ns": pa.timestamp("ns"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), TIMESTAMP),
}
_TEXTS = ("varchar", "enum", "uuid", "hugeint", "uhugeint", "bignum", "bit", "time with time zone", "null")
_SQL_TYPES = {INTEGER: "BIGINT", REAL: "DOUBLE", TEXT: "VARCHAR"}


def _column(name: str, declared: Any) -> Column:
    value = named(name)
    if declared.id in _AS_STORED:
        return Column(name, _AS_STORED[declared.id], value)
    if declared.id in _MAYBE_INFINITE:
        return Column(name, _MAYBE_INFINITE[declared.id], sa.case((sa.func.isfinite(value), value)))
    if declared.id == "decimal":
        kind = decimal_type(**dict(declared.children))
        return Column(name, kind, cast(value, _SQL_TYPES[kind]))
    if declared.id == "interval":
        return Column(name, REAL, sa.func.epoch(value).op("/")(SECONDS_A_DAY))
    return Column(name, TEXT if declared.id in _TEXTS and str(declared) != "JSON" else None, cast(value, "VARCHAR"))


class DuckDB(Backend):
    dialect = PGDialect(paramstyle="named")
    dialect._backslash_escapes = False

    @contextmanager
    def _run(self, statement: Select) -> Iterator[duckdb.DuckDBPyRelation]:
        # Attached to an instance of our own, since connections to one file must agree on every setting.
        attach = sa.text("ATTACH :path (READ_ONLY)").bindparams(path=str(self.address.file()))
        settings: dict[str, Any] = {"memory_limit": MEMORY, "threads": slots(), "autoinstall_known_extensions": False}
        with (
            tempfile.TemporaryDirectory(prefix="fairast-") as overflow,
            self.refusing(duckdb.Error, OSError, pa.ArrowException),
            duckdb.connect(config={**settings, "temp_directory": overflow}) as connection,
            on_interrupt(connection.interrupt),
        ):
            connection.execute("SET enable_progress_bar = false")
            connection.execute(self.render(attach))
            [[name]] = connection.execute(
                "SELECT database_name FROM duckdb_databases() WHERE readonly AND path NOTNULL"
            ).fetchall()
            connection.execute(f"USE {self.dialect.identifier_preparer.quote_identifier(name)}")
            # A read-only database does not stop a second statement from writing to other files.
            first, *others = connection.extract_statements(self.render(statement))
            if others:
                raise self.refused("there is more than one statement")
            yield connection.sql(first)

    def describe(self) -> list[Column]:
        with self._run(self.everything().limit(0)) as result:
            return [_column(name, declared) for name, declared, *_ in result.description]

    def batches(self, statement: Select, schema: pa.Schema) -> Batches:
        with self._run(statement) as result:
            yield from result.to_arrow_reader(batch_rows(len(schema)))
