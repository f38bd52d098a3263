"""Any connection that SQLAlchemy can make. Rows pass through Python a batch at a time."""

from __future__ import annotations

import datetime
import json
from collections.abc import Sequence
from contextlib import closing, suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.exc import NoSuchModuleError

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import is_secret_name
from fairast_connectors.sql.dialect import (
    BOOLEAN,
    DATE,
    DOUBLE,
    INSTANT,
    INTEGER,
    SINGLE,
    TEXT,
    TIME,
    TIMESTAMP,
    Reading,
)
from fairast_connectors.sql.expressions import Select, Statement
from fairast_connectors.sql.session import Batches, Described, Session, batch_rows

SAMPLED_ROWS = 1_000

_TYPES: dict[type | tuple[type, ...], pa.DataType | None] = {
    bool: BOOLEAN,
    int: INTEGER,
    (float, Decimal): DOUBLE,
    datetime.datetime: TIMESTAMP,
    datetime.date: DATE,
    datetime.time: TIME,
    datetime.timedelta: pa.duration("us"),
    (bytes, bytearray, memoryview, dict, list, tuple, set): None,
}
"""The first match counts, since a bool is an int and a datetime is a date. Anything else is text."""
_MODULE_PACKAGES = {"psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient", "cx_Oracle": "cx-Oracle"}
_NAMES = {"user", "username", "account", "database", "catalog", "schema", "role", "warehouse"}
_NETWORK_ERRORS = {"ConnectionError", "TrinoConnectionError", "HTTPError", "Http502Error", "Http503Error"}


def to_batch(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch(list(map(_array, zip(*rows, strict=True), schema.types)), names=schema.names)


def _array(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    if kind == TEXT:
        return pa.array([each if each is None or isinstance(each, str | bytes) else str(each) for each in values], kind)
    if pa.types.is_floating(kind):
        return pa.array([each if each is None else float(each) for each in values], DOUBLE)
    # Asked for integers outright, Arrow would cut off a fraction without a word.
    return pa.array(values, kind if kind == pa.uint64() else None)


def typed(arguments: Any) -> dict[str, Any]:
    """Read the numbers, truth values and JSON among arguments that were typed as text. Secrets and names stay text."""
    found = dict(arguments)
    for name, value in found.items():
        if isinstance(value, str) and not is_secret_name(name) and name not in _NAMES:
            with suppress(ValueError):
                found[name] = json.loads(value.lower() if value in ("True", "False") else value)
    return found


class DbApi(Session):
    """Types come from SQLAlchemy's reflection, or for a query from its values."""

    def connect(self) -> None:
        self.cursor: Any = None
        self.engine = self.database.address.engine or self._create_engine()
        self.connection = self.engine.connect()
        self.driver_connection: Any = self.connection.connection.driver_connection
        sa.event.listen(self.connection, "before_cursor_execute", self._note_cursor)

    def _note_cursor(self, connection: sa.Connection, cursor: Any, *_: Any) -> None:
        self.cursor = cursor

    def create_engine(self, url: sa.URL) -> sa.Engine:
        return sa.create_engine(url, poolclass=sa.NullPool, connect_args=typed(self.database.address.arguments))

    def _create_engine(self) -> sa.Engine:
        address, remedy = self.database.address, "Install it"
        try:
            return self.create_engine(address.url)
        except NoSuchModuleError:
            package = self.dialect.package or f"sqlalchemy-{address.scheme}"
            if not self.dialect.package:
                remedy = "Check its spelling, or install its SQLAlchemy dialect, typically"
        except ModuleNotFoundError as error:
            module = str(error.name).partition(".")[0]
            own = self.dialect.package if "+" not in address.url.drivername else None
            package = own or _MODULE_PACKAGES.get(module, module)
        raise InputError(f"There is no driver for {address.url.drivername}://. {remedy}: pip install {package}")

    def disconnect(self) -> None:
        with closing(self.connection):
            for command in self.dialect.end if self.database.address.engine else ():
                self.execute(command)

    def recover(self) -> None:
        self.connection.rollback()

    def cancel(self) -> None:
        (self.cursor if hasattr(self.cursor, "cancel") else self.driver_connection).cancel()

    def is_lost(self, error: Exception) -> bool:
        classes = {kind.__name__ for kind in type(getattr(error, "orig", error)).__mro__}
        return bool(getattr(error, "connection_invalidated", False) or classes & _NETWORK_ERRORS)

    def result(self, statement: Statement, **options: Any) -> sa.CursorResult[Any]:
        if self.dialect.compiler is None and not isinstance(statement, str):
            return self.connection.execute(statement, execution_options=options)
        # With no parameters at all, drivers leave percent signs alone.
        options["no_parameters"] = True
        return self.connection.exec_driver_sql(self.source.render(statement), execution_options=options)

    def execute(self, statement: Statement) -> Sequence[Sequence[Any]]:
        with self.result(statement) as result:
            return result.all() if result.returns_rows else []

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        with self.result(statement, stream_results=True, max_row_buffer=batch_rows(len(schema))) as result:
            yield from self.through_python(result, schema)

    def through_python(self, result: sa.CursorResult[Any], schema: pa.Schema) -> Batches:
        for rows in result.partitions(batch_rows(len(schema))):
            yield to_batch(rows, schema)

    def describe(self, statement: Statement) -> Described:
        with self.result(statement) as result:
            names = list(result.keys())
        if self.source.query:
            return self._by_example(self.source.rows(), names)
        *schema, table = self.source.path
        reflected = sa.inspect(self.connection).get_columns(table, ".".join(schema) or None)
        return [(each["name"], _declared(each["type"])) for each in reflected]

    def _by_example(self, rows: Select, names: Sequence[str]) -> Described:
        """DB-API has no portable types for a query, so find values of each column, however late they come."""
        examples: dict[str, list[Any]] = {name: [] for name in names}
        while wanted := [self.dialect.column(name).is_not(None) for name, found in examples.items() if not found]:
            if not (some := self.execute(rows.where(sa.or_(*wanted)).limit(SAMPLED_ROWS))):
                break
            for name, values in zip(names, zip(*some, strict=True), strict=True):
                examples[name] += (each for each in values if each is not None)
        return [(name, _sampled(examples[name])) for name in names]


class Typed(DbApi):
    """For a driver whose cursor names the types of a result."""

    def describe(self, statement: Statement) -> Described:
        with self.result(statement):
            return [(each[0], type_name(self.name_of(each[1]), each[4], each[5])) for each in self.cursor.description]

    def name_of(self, type_code: Any) -> str:
        return str(type_code)


def type_name(name: str, precision: int | None, scale: int | None) -> str:
    return name if "(" in name or precision is None or scale is None else f"{name}({precision},{scale})"


def _arrow_type(python_type: type, has_zone: bool) -> pa.DataType | None:
    kind = next((kind for classes, kind in _TYPES.items() if issubclass(python_type, classes)), TEXT)
    return INSTANT if has_zone and kind == TIMESTAMP else kind


def _declared(declared: Any) -> Reading | str:
    if isinstance(declared, sa.JSON):
        return Reading(None)
    if isinstance(declared, sa.Numeric) and not isinstance(declared, sa.Float):
        return type_name("decimal", declared.precision, declared.scale)
    if isinstance(declared, sa.REAL) and getattr(declared, "precision", None) is None:
        return Reading(SINGLE)
    with suppress(NotImplementedError):
        return Reading(_arrow_type(declared.python_type, getattr(declared, "timezone", False)))
    return Reading(TEXT)


def _sampled(values: Sequence[Any]) -> Reading | str:
    """A column of no type, or of several, travels as text, which loses nothing."""
    if values and all(isinstance(each, Decimal) for each in values):
        return "decimal"
    kinds = {_arrow_type(type(each), bool(getattr(each, "tzinfo", None))) for each in values}
    return Reading(None if None in kinds else kinds.pop() if len(kinds) == 1 else TEXT)
