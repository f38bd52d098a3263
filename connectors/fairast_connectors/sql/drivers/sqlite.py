"""SQLite, where any cell may hold any type, so that a declared type is believed only once it has been checked."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from adbc_driver_sqlite import dbapi

from fairast_connectors.runtime.errors import SnapshotLost
from fairast_connectors.sql.address import Address
from fairast_connectors.sql.columns import Column
from fairast_connectors.sql.dialect import BOOLEAN, DATE, DOUBLE, INSTANT, INTEGER, TEXT, TIMESTAMP, Reading
from fairast_connectors.sql.drivers.dbapi import to_batch
from fairast_connectors.sql.expressions import Expression, Filled, Statement, selecting
from fairast_connectors.sql.session import Batches, Described, Session, batch_rows

_DECLARED = {
    "json|binary": None,
    "bool": BOOLEAN,
    "char|clob|text|uuid": TEXT,
    "real|floa|doub": DOUBLE,
    "date|time": DATE,
}
"""By a pattern in the declared type. Other columns, and those with no declared type, start as integers."""
_CANDIDATES = {
    BOOLEAN: (BOOLEAN, INTEGER, DOUBLE),
    INTEGER: (INTEGER, DOUBLE),
    DOUBLE: (DOUBLE,),
    DATE: (DATE, TIMESTAMP, INSTANT, DOUBLE),
}
"""The types to try, in order, before text."""
_CARRIED_AS = {BOOLEAN: INTEGER, INTEGER: INTEGER, DOUBLE: DOUBLE}
_EXAMPLES = {INTEGER: 0, DOUBLE: 0.5, TEXT: ""}


def _misfits(value: Expression, kind: pa.DataType) -> Expression:
    """Tell whether a cell is not of a type. NULL fits them all."""
    if kind == BOOLEAN:
        return value.not_in([0, 1])
    if kind == INTEGER:
        return sa.func.typeof(value).not_in(["integer", "null"])
    if kind == DOUBLE:
        return value >= ""  # Text and blobs sort after every number.
    if kind == DATE:
        return sa.func.date(value, "+0 days").bool_op("IS NOT")(value)
    # ISO 8601 to the second, then a fraction, then nothing or a zone.
    to_the_second = sa.func.substr(sa.func.replace(value, "T", " "), 1, 19)
    zone = sa.func.ltrim(sa.func.substr(value, 20), ".0123456789")
    ending = zone == "" if kind == TIMESTAMP else sa.or_(zone == "Z", zone.bool_op("GLOB")("[+-][0-9][0-9]:[0-9][0-9]"))
    too_fine = sa.func.length(value) - sa.func.length(zone) > len("2000-01-01 00:00:00.000000")
    return sa.or_(sa.func.datetime(to_the_second, "+0 days").bool_op("IS NOT")(to_the_second), ~ending, too_fine)


class Sqlite(Session):
    """The standard library checks the types, and ADBC carries the rows. An Engine's connection does both."""

    @classmethod
    def accepts(cls, address: Address) -> bool:
        return True

    def connect(self) -> None:
        address = self.database.address
        self.connection: Any
        if address.engine:
            self.connection = address.engine.raw_connection()
        else:
            self.uri = f"{address.file().as_uri()}?mode=ro"
            self.connection = sqlite3.connect(self.uri, self.database.lock_timeout, check_same_thread=False, uri=True)

    def disconnect(self) -> None:
        self.connection.close()

    def cancel(self) -> None:
        self.connection.interrupt()

    def execute(self, statement: Statement) -> Sequence[Sequence[Any]]:
        return list(self.connection.execute(self.source.render(statement)))

    def describe(self, statement: Statement) -> Described:
        # A view reveals the declared types behind a query. It lives in the connection, not in the file.
        self.execute(f"CREATE TEMP VIEW fairast_source AS {self.source.render(statement)}")
        try:
            declared = self.execute("SELECT name, lower(type) FROM pragma_table_info('fairast_source')")
        finally:
            self.execute("DROP VIEW temp.fairast_source")
        # A column with no declared type may be reported as BLOB, so only the cells can tell.
        unsure = [name for name, words in declared if words in ("", "blob")]
        hold_blobs = self._any([sa.func.typeof(self.dialect.column(name)) == "blob" for name in unsure])
        binary = {name for name, found in zip(unsure, hold_blobs, strict=True) if found}
        return [(name, Reading(None) if name in binary else _reading(words)) for name, words in declared]

    def _any(self, tests: Sequence[Expression]) -> list[bool]:
        """Tell for each test whether any row meets it. A result has at most 2,000 columns."""
        found: list[bool] = []
        for start in range(0, len(tests), 1_000):
            counts = [sa.func.count().filter(test) for test in tests[start : start + 1_000]]
            found += map(bool, self.execute(selecting(self.source.rows(), counts))[0])
        return found

    def settle(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Scan once for each round of candidates. In a tidy table the first round settles all but times."""
        as_text = (replace(each, type=TEXT, value=Filled(self.dialect.as_text, each.reference)) for each in columns)
        settled = {column.name: column for column in as_text}
        pending, attempt = list(columns), 0
        while pending := [each for each in pending if attempt < len(_CANDIDATES.get(each.type, ()))]:
            tried = [replace(each, type=_CANDIDATES[each.type][attempt]) for each in pending]
            with self.reporting():
                failed = self._any([_misfits(each.value, each.type) for each in tried])
            settled |= {each.name: each for each, misfit in zip(tried, failed, strict=True) if not misfit}
            pending, attempt = [each for each, misfit in zip(pending, failed, strict=True) if misfit], attempt + 1
        return list(settled.values())

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        sql, size = self.source.render(statement), batch_rows(len(schema))
        if self.database.address.engine:
            cursor = self.connection.execute(sql)
            while rows := cursor.fetchmany(size):
                yield to_batch(rows, schema)
        else:
            yield from self._through_adbc(sql, [_CARRIED_AS.get(kind, TEXT) for kind in schema.types], size)

    def _through_adbc(self, sql: str, carried: list[pa.DataType], size: int) -> Batches:
        # ADBC takes its types from the first batch, so a first row of examples dictates them.
        examples = sa.select(*(sa.literal(_EXAMPLES[kind]) for kind in carried))
        led = f"{self.dialect.render(examples)} UNION ALL SELECT * FROM ({sql})"
        changed = SnapshotLost(
            f"A column of {self.database.address} kept changing its type during the read. Run again."
        )
        with dbapi.connect(self.uri, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.executescript(f"PRAGMA busy_timeout = {round(self.database.lock_timeout * 1000)}")
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(size)})
            cursor.execute(led)
            reader = cursor.fetch_record_batch()
            if reader.schema.types != carried:
                raise changed
            try:
                yield reader.read_next_batch().slice(1)
                yield from reader
            except (OSError, pa.ArrowException) as error:
                raise (changed if "Type mismatch" in str(error) else error) from None


def _reading(declared: str) -> Reading:
    kind = next((kind for pattern, kind in _DECLARED.items() if re.search(pattern, declared)), INTEGER)
    return Reading(kind, stored=TEXT if kind == DATE else None)
