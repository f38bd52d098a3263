"""PostgreSQL: psycopg reads the catalogue, and ADBC carries the rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, urlencode

import psycopg
import pyarrow as pa
import sqlalchemy as sa
from adbc_driver_manager import AdbcConnection, AdbcDatabase, AdbcStatement
from adbc_driver_manager import Error as AdbcError
from adbc_driver_postgresql import StatementOptions, connect
from sqlalchemy.dialects.postgresql.base import PGDialect

from fairast_connectors.runtime.errors import SnapshotLost
from fairast_connectors.sql.backend import Backend, Batches, Shared
from fairast_connectors.sql.faults import CONNECT_SECONDS, Refused, on_interrupt
from fairast_connectors.sql.pages import plan_ranges
from fairast_connectors.sql.statements import (
    INSTANT,
    INTEGER,
    REAL,
    SECONDS_A_DAY,
    TEXT,
    TIMESTAMP,
    Column,
    Expression,
    Select,
    cast,
    decimal_type,
    named,
    selecting,
)

BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
LOCK_SECONDS = 5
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

_AS_STORED = {
    "bool": pa.bool_(),
    "int2": INTEGER,
    "int4": INTEGER,
    "int8": INTEGER,
    "float4": pa.float32(),
    "float8": REAL,
    "time": pa.time64("us"),
}
_MAYBE_INFINITE = {"date": pa.date32(), "timestamp": TIMESTAMP, "timestamptz": INSTANT}
_SQL_TYPES = {INTEGER: "bigint", REAL: "float8", TEXT: "text"}
_TEXT_CATEGORIES = "SEIVZ"
"""In `pg_type`: strings, enums, network addresses, bit strings and "char"."""


def _column(name: str, type_name: str, category: str, precision: int | None, scale: int | None) -> Column:
    value = named(name)
    if type_name in _AS_STORED:
        return Column(name, _AS_STORED[type_name], value)
    if type_name in _MAYBE_INFINITE:
        return Column(name, _MAYBE_INFINITE[type_name], sa.case((sa.func.isfinite(value), value)))
    if type_name in ("numeric", "money"):
        kind = decimal_type(precision, scale)
        number = sa.func.nullif(cast(value, "numeric"), "NaN") if kind != REAL else cast(value, "numeric")
        return Column(name, kind, cast(number, _SQL_TYPES[kind]))
    if type_name == "interval":
        return Column(name, REAL, sa.func.date_part("epoch", value).op("/")(SECONDS_A_DAY))
    if category in _TEXT_CATEGORIES or type_name in ("uuid", "timetz", "macaddr", "oid"):
        return Column(name, TEXT, cast(value, "text"))
    return Column(name, None, value)


@lru_cache(maxsize=4)
def _database(uri: str) -> AdbcDatabase:
    """ADBC logs in to load every type and table definition, which need not be repeated for each part."""
    return connect(uri)


class Postgres(Backend):
    dialect = PGDialect(paramstyle="named")
    # The server's own default, which the dialect would otherwise learn by connecting.
    dialect._backslash_escapes = False

    @property
    def _uri(self) -> str:
        url = self.address.url
        login = {"user": url.username, "password": url.password, "host": url.host, "port": url.port}
        options = _OPTIONS | {key: value for key, value in (login | {"dbname": url.database}).items() if value}
        return "postgresql://?" + urlencode(options | dict(url.query), doseq=True, quote_via=quote)

    @contextmanager
    def _catalogue(self) -> Iterator[Callable[[sa.ClauseElement], psycopg.Cursor[Any]]]:
        """Begin a transaction, and yield the means to run statements in it."""
        try:
            connection = psycopg.connect(self._uri, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            raise self.dropped(error) from None

        def run(statement: sa.ClauseElement) -> psycopg.Cursor[Any]:
            # Binary results need the extended protocol, which admits no second statement after a semicolon.
            return connection.execute(self.render(statement), binary=True)

        try:
            with on_interrupt(connection.cancel_safe):
                connection.execute(BEGIN)
                yield run
        except psycopg.Error as error:
            raise (self.dropped if connection.broken else self.refused)(error) from None
        finally:
            connection.close()

    def describe(self) -> list[Column]:
        with self._catalogue() as run:
            fields = run(self.everything().limit(0)).description or []
            types = sa.table("pg_type", *map(sa.column, ("oid", "typname", "typcategory")), schema="pg_catalog").c
            lookup = sa.select(types.oid, types.typname, cast(types.typcategory, "text"))
            found = {oid: rest for oid, *rest in run(lookup.where(types.oid.in_({f.type_code for f in fields})))}
        return [_column(f.name, found[f.type_code][0], found[f.type_code][1], f.precision, f.scale) for f in fields]

    @contextmanager
    def share(self, n_columns: int) -> Iterator[Shared | None]:
        if self.source.table:
            with self._catalogue() as run:
                if plan := plan_ranges(run, self.source, self.dialect, n_columns):
                    run(sa.text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                    [[snapshot]] = run(sa.select(sa.func.pg_export_snapshot()))
                    at_snapshot = partial(_AtSnapshot, self, snapshot, plan.members)
                    yield Shared(at_snapshot(()), at_snapshot(_STORAGE_ORDER), plan.ranges)
                    return
        yield None

    def batches(self, statement: Select, schema: pa.Schema) -> Batches:
        try:
            connection = AdbcConnection(_database(self._uri))
        except AdbcError as error:
            raise self.dropped(error) from None
        with connection, AdbcStatement(connection) as cursor, on_interrupt(cursor.cancel):
            run = partial(self._command, cursor)
            run(BEGIN)
            self._prepare(run)
            with self._reporting(cursor):
                cursor.set_options(**{StatementOptions.BATCH_SIZE_HINT_BYTES.value: str(BATCH_BYTES)})
                cursor.set_sql_query(self.render(statement))
                with pa.RecordBatchReader.from_stream(cursor.execute_query()[0]) as reader:
                    yield from reader

    def _prepare(self, run: Callable[[str], None]) -> None:
        """Set up the transaction in which a statement is about to run."""

    def _command(self, cursor: AdbcStatement, sql: str) -> None:
        with self._reporting(cursor):
            cursor.set_sql_query(sql)
            cursor.execute_update()

    @contextmanager
    def _reporting(self, cursor: AdbcStatement) -> Iterator[None]:
        try:
            yield
        except (AdbcError, OSError, pa.ArrowException) as error:
            # An error in mid-stream arrives through Arrow, without its SQLSTATE. So ask the connection.
            try:
                cursor.set_sql_query("ROLLBACK")
                cursor.execute_update()
            except AdbcError:
                raise self.dropped(error) from None
            raise self.refused(error) from None


class _AtSnapshot(Postgres):
    """Reads the state that another connection has exported, for as long as that one lasts."""

    def __init__(self, origin: Postgres, snapshot: str, members: Sequence[Expression], settings: Sequence[str]) -> None:
        super().__init__(origin.address, origin.source)
        self._snapshot, self._members, self._settings = snapshot, members, settings

    def everything(self) -> Select:
        return super().everything().where(*self._members)

    def sample(self, values: Sequence[Expression], share: float, seed: int) -> Select:
        # Unlike numbering the rows, hashing where they lie can be done by a parallel plan.
        draw = sa.func.hashtidextended(sa.column("ctid"), seed % 2**63).op("&")(2**32 - 1)
        return selecting(self.everything(), values).where(draw < round(share * 2**32))

    def _prepare(self, run: Callable[[str], None]) -> None:
        try:
            run(self.render(sa.text("SET TRANSACTION SNAPSHOT :name").bindparams(name=self._snapshot)))
            # An ALTER TABLE that waits for the exporter's lock would make this reader wait for it in turn, for ever.
            run(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
            run(self.render(self.everything().limit(0)))
        except Refused as error:
            raise SnapshotLost(f"The snapshot was lost again and again. {error}") from None
        for setting in self._settings:
            run(setting)
