"""PostgreSQL: psycopg reads the catalogue, and ADBC carries the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
import pyarrow as pa
import sqlalchemy as sa
from adbc_driver_manager import AdbcConnection, AdbcDatabase, AdbcStatement
from adbc_driver_manager import Error as AdbcError
from adbc_driver_postgresql import StatementOptions, connect

from fairast_connectors.runtime.errors import SnapshotLost
from fairast_connectors.sql.address import Address
from fairast_connectors.sql.columns import Column
from fairast_connectors.sql.dialect import Dialect
from fairast_connectors.sql.dialects import BUILT_IN
from fairast_connectors.sql.drivers.dbapi import DbApi, to_batch, type_name
from fairast_connectors.sql.drivers.pages import plan_ranges
from fairast_connectors.sql.expressions import Statement, selecting
from fairast_connectors.sql.faults import Refused, TimedOut
from fairast_connectors.sql.session import Batches, Database, Described, Session, batch_rows
from fairast_connectors.sql.source import Source
from fairast_connectors.sql.waiting import CONNECT_SECONDS, retrying
from fairast_connectors.table import Part

RANGE_LOCK_SECONDS = 5
BATCH_BYTES = 4 << 20

_OPTIONS = {
    "application_name": "fairast",
    "client_encoding": "UTF8",
    "connect_timeout": CONNECT_SECONDS,
    # A server that vanishes without a word is noticed in half a minute rather than two hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}
_STORAGE_ORDER = (
    "SET LOCAL enable_indexscan = off",
    "SET LOCAL enable_bitmapscan = off",
    "SET LOCAL synchronize_seqscans = off",
    "SET LOCAL max_parallel_workers_per_gather = 0",
    "SET LOCAL jit = off",  # Each range would pay for compiling again.
)


def _uri(address: Address) -> str:
    url = address.url
    login = {"user": url.username, "password": url.password, "host": url.host, "port": url.port, "dbname": url.database}
    options = _OPTIONS | {key: value for key, value in login.items() if value}
    return "postgresql://?" + urlencode({**options, **url.query, **address.arguments}, doseq=True, quote_via=quote)


def _name_types(session: Session, fields: Sequence[Sequence[Any]]) -> Described:
    """Every driver gives a type as its number in the catalogue."""
    types = sa.table("pg_type", *map(sa.column, ("oid", "typname", "typtype")), schema="pg_catalog").c
    name = sa.case((types.typtype == "e", "enum"), else_=sa.cast(types.typname, sa.String))
    names = dict(map(tuple, session.execute(sa.select(types.oid, name).where(types.oid.in_({f[1] for f in fields})))))
    return [(each[0], type_name(names.get(each[1], ""), each[4], each[5])) for each in fields]


class PostgresDbApi(DbApi):
    def describe(self, statement: Statement) -> Described:
        with self.result(statement):
            fields = list(self.cursor.description)
        return _name_types(self, fields)


class Psycopg(Session):
    """It also carries the rows of Redshift and CockroachDB, which lack the binary COPY that ADBC relies on."""

    @classmethod
    def accepts(cls, address: Address) -> bool:
        """Another driver may be named for its own ways to log in."""
        return address.engine is None and not address.url.drivername.endswith("redshift_connector")

    def connect(self) -> None:
        self.connection = psycopg.connect(_uri(self.database.address), autocommit=True, prepare_threshold=None)

    def disconnect(self) -> None:
        self.connection.close()

    def cancel(self) -> None:
        self.connection.cancel_safe()

    def is_lost(self, error: Exception) -> bool:
        return self.connection.broken

    def true_dialect(self) -> Dialect:
        [[version]] = self.ask("SELECT version()")
        return next((BUILT_IN[name] for name in ("redshift", "cockroachdb") if name in version.lower()), self.dialect)

    def execute(self, statement: Statement) -> Sequence[Sequence[Any]]:
        cursor = self.connection.execute(self.source.render(statement))
        return cursor.fetchall() if cursor.description else []

    def describe(self, statement: Statement) -> Described:
        # A named cursor is declared by the extended protocol, which admits no second statement after a semicolon.
        with self.connection.cursor("fairast") as cursor:
            fields = cursor.execute(self.source.render(statement)).description or []
        return _name_types(self, fields)

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        with self.connection.cursor("fairast") as cursor:
            cursor.execute(self.source.render(statement))
            while rows := cursor.fetchmany(batch_rows(len(schema))):
                yield to_batch(rows, schema)


@lru_cache(maxsize=4)
def _database(uri: str) -> AdbcDatabase:
    """ADBC logs in to load every type and table definition, which need not be repeated for each part."""
    return connect(uri)


class Adbc(Psycopg):
    @classmethod
    def describer(cls) -> type[Session]:
        return Psycopg

    def connect(self) -> None:
        self.link = AdbcConnection(_database(_uri(self.database.address)))

    def disconnect(self) -> None:
        self.link.close()

    def cancel(self) -> None:
        self.link.cancel()

    def is_lost(self, error: Exception) -> bool:
        """An error in mid-stream arrives through Arrow, without its SQLSTATE. So ask the connection."""
        try:
            self.execute("ROLLBACK")
        except AdbcError:
            return True
        return False

    def execute(self, statement: Statement) -> Sequence[Sequence[Any]]:
        batches = self._batches(statement, {StatementOptions.USE_COPY.value: "false"})
        return [row for batch in batches for row in zip(*(each.to_pylist() for each in batch.columns), strict=True)]

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        return self._batches(statement, {StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(BATCH_BYTES)})

    def _batches(self, statement: Statement, options: Mapping[str, str]) -> Batches:
        with AdbcStatement(self.link) as cursor:
            cursor.set_options(**options)
            cursor.set_sql_query(self.source.render(statement))
            with pa.RecordBatchReader.from_stream(cursor.execute_query()[0]) as reader:
                yield from reader

    def ranges(self, source: Source, columns: Sequence[Column]) -> Sequence[Part] | None:
        conditions = plan_ranges(self.ask, source, len(columns)) if source.table else None
        if conditions is None:
            return None
        [[snapshot]] = self.ask("SELECT pg_export_snapshot()")
        # An ALTER TABLE that waits for the exporter's lock would make a reader wait for it in turn.
        impatient = replace(self.database, lock_timeout=min(RANGE_LOCK_SECONDS, self.database.lock_timeout))
        by_name = {column.name: column for column in columns}
        sources = (replace(source, conditions=(*source.conditions, each)) for each in conditions)
        return [_Range(replace(impatient, source=each), snapshot, by_name) for each in sources]


@dataclass(frozen=True, eq=False, repr=False)
class _Range:
    """Reads the state that another connection has exported, for as long as that one lasts."""

    database: Database
    snapshot: str
    columns: Mapping[str, Column]

    def __call__(self, names: Sequence[str]) -> pa.Table:
        columns = [self.columns[name] for name in names or list(self.columns)[:1]]
        return self.database.run(lambda: retrying(lambda: self._read(columns))).select(names)

    def _read(self, columns: Sequence[Column]) -> pa.Table:
        rows = selecting(self.database.source.rows(), [each.value for each in columns])
        with Adbc(self.database) as session:
            try:
                session.ask(f"SET TRANSACTION SNAPSHOT {session.dialect.string(self.snapshot)}")
                session.ask(rows.limit(0))
            except (Refused, TimedOut) as error:
                raise SnapshotLost(f"The snapshot was lost. With --connections 1 none is needed. {error}") from None
            for setting in _STORAGE_ORDER:
                session.ask(setting)
            return session.fetch(rows, columns)
