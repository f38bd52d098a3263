"""Any database that SQLAlchemy has a dialect for. Rows pass through Python a batch at a time."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, SQLAlchemyError

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.sql.backend import Backend, Batches, batch_rows
from fairast_connectors.sql.faults import on_interrupt
from fairast_connectors.sql.statements import (
    INSTANT,
    INTEGER,
    REAL,
    TEXT,
    TIMESTAMP,
    Column,
    Select,
    decimal_type,
    unterminated,
)

SAMPLED_ROWS = 1_000

_PACKAGES = {
    "awsathena": "'pyathena[sqlalchemy]'",
    "bigquery": "sqlalchemy-bigquery",
    "clickhouse": "clickhouse-sqlalchemy",
    "databricks": "databricks-sqlalchemy",
    "redshift": "sqlalchemy-redshift psycopg2-binary",
    "snowflake": "snowflake-sqlalchemy",
    "trino": "'trino[sqlalchemy]'",
}
_TYPES: dict[type | tuple[type, ...], pa.DataType | None] = {
    bool: pa.bool_(),
    int: INTEGER,
    (float, Decimal): REAL,
    datetime.datetime: TIMESTAMP,
    datetime.date: pa.date32(),
    datetime.time: pa.time64("us"),
    datetime.timedelta: pa.duration("us"),
    (bytes, bytearray, memoryview, dict, list, tuple, set): None,
}
"""The first match counts, since a bool is an int and a datetime is a date. Anything else is text."""


def _arrow_type(python_type: type, has_zone: bool) -> pa.DataType | None:
    kind = next((kind for classes, kind in _TYPES.items() if issubclass(python_type, classes)), TEXT)
    return INSTANT if has_zone and kind == TIMESTAMP else kind


def _declared(name: str, declared: Any) -> Column:
    kind: pa.DataType | None = TEXT
    if isinstance(declared, sa.JSON):
        kind = None
    elif isinstance(declared, sa.Numeric) and not isinstance(declared, sa.Float):
        kind = decimal_type(declared.precision, declared.scale)
    else:
        with suppress(NotImplementedError):
            kind = _arrow_type(declared.python_type, getattr(declared, "timezone", False))
    # Only booleans are decoded by SQLAlchemy, for the engines that store them as numbers.
    return Column(name, kind, sa.column(name, sa.Boolean if kind == pa.bool_() else None))


def _sampled(name: str, values: Sequence[Any]) -> Column:
    """A column of no type, or of several, travels as text, which loses nothing."""
    kinds = {_arrow_type(type(each), bool(getattr(each, "tzinfo", None))) for each in values}
    return Column(name, None if None in kinds else kinds.pop() if len(kinds) == 1 else TEXT, sa.column(name))


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == TEXT:
        values = [each if each is None or isinstance(each, str | bytes) else str(each) for each in values]
    elif pa.types.is_floating(kind):
        values = [each if each is None else float(each) for each in values]
    elif kind == INTEGER:
        # Asked for integers outright, Arrow would cut off a fraction without a word.
        return pa.array(values).cast(kind)
    return pa.array(values, kind)


class Generic(Backend):
    counts_in_place = False

    def everything(self) -> Select:
        # Oracle and Snowflake fold unquoted names to upper case, which their dialects allow for.
        return self.source.everything(quote=None)

    def _engine(self) -> sa.Engine:
        try:
            return sa.create_engine(self.address.url, poolclass=sa.NullPool)
        except NoSuchModuleError:
            package = _PACKAGES.get(self.address.engine, f"sqlalchemy-{self.address.engine}")
            known = self.address.engine in _PACKAGES
            remedy = "Install it" if known else "Check its spelling, or install its SQLAlchemy dialect, typically"
        except ModuleNotFoundError as error:
            package, remedy = str(error.name).partition(".")[0], "Install it"
        raise InputError(f"There is no driver for {self.address.url.drivername}://. {remedy}: pip install {package}")

    def _begin(self, connection: sa.Connection) -> None:
        """Ask for a read-only transaction in standard SQL. Not every engine has one; none is ever committed."""
        try:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        except DBAPIError as error:
            if error.connection_invalidated:
                raise
            connection.rollback()

    def _cancel(self, driver_connection: Any) -> None:
        driver_connection.cancel()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            connection = self._engine().connect()
        except InputError:
            raise
        except Exception as error:  # Drivers raise classes of their own choosing at this stage.
            raise self.dropped(getattr(error, "orig", error)) from None
        try:
            with connection, on_interrupt(partial(self._cancel, connection.connection.driver_connection)):
                self._begin(connection)
                yield connection
        except SQLAlchemyError as error:
            lost = getattr(error, "connection_invalidated", False)
            raise (self.dropped if lost else self.refused)(getattr(error, "orig", error)) from None

    def describe(self) -> list[Column]:
        self._check_one_statement()
        with self._connect() as connection:
            names = list(connection.execute(self.everything().limit(0)).keys())
            if self.source.query:
                return self._by_example(connection, names)
            schema, name = self.source.path
            return [_declared(each["name"], each["type"]) for each in sa.inspect(connection).get_columns(name, schema)]

    def _by_example(self, connection: sa.Connection, names: Sequence[str]) -> list[Column]:
        """DB-API has no portable types for a query, so find values of each column, however late they come."""
        examples: dict[str, list[Any]] = {name: [] for name in names}
        while wanted := [sa.column(name).is_not(None) for name, found in examples.items() if not found]:
            if not (rows := connection.execute(self.everything().where(sa.or_(*wanted)).limit(SAMPLED_ROWS)).all()):
                break
            for name, values in zip(names, zip(*rows, strict=True), strict=True):
                examples[name] += (each for each in values if each is not None)
        return [_sampled(name, examples[name]) for name in names]

    def _check_one_statement(self) -> None:
        """Some drivers run whatever follows a semicolon, a COMMIT included."""
        import sqlglot

        for sql in filter(None, (self.source.query, self.source.where)):
            if ";" in (sql := unterminated(sql)):
                with self.refusing(sqlglot.errors.SqlglotError):
                    if any(token.token_type == sqlglot.TokenType.SEMICOLON for token in sqlglot.tokenize(sql)):
                        raise self.refused("there is more than one statement")

    def batches(self, statement: Select, schema: pa.Schema) -> Batches:
        size = batch_rows(len(schema))
        with self._connect() as connection, self.refusing(pa.ArrowException, OverflowError):
            for rows in connection.execute(statement, execution_options={"yield_per": size}).partitions(size):
                yield pa.record_batch(list(map(_array, zip(*rows, strict=True), schema.types)), schema)
