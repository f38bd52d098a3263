"""SQLite, where any cell may hold any type, so that a declared type is believed only once it has been checked."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import pyarrow as pa
import sqlalchemy as sa
from adbc_driver_manager import Error as AdbcError
from adbc_driver_sqlite import dbapi
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from fairast_connectors.runtime.errors import SnapshotLost
from fairast_connectors.sql.backend import Backend, Batches, batch_rows
from fairast_connectors.sql.faults import CONNECT_SECONDS, on_interrupt
from fairast_connectors.sql.statements import (
    INSTANT,
    INTEGER,
    REAL,
    TEXT,
    TIMESTAMP,
    Column,
    Expression,
    Select,
    cast,
    named,
)

BOOLEAN, DATE = pa.bool_(), pa.date32()

_DECLARED = {
    "json|binary": None,
    "bool": BOOLEAN,
    "char|clob|text|uuid": TEXT,
    "real|floa|doub": REAL,
    "date|time": DATE,
}
"""By a pattern in the declared type. Other columns, and those with no declared type, start as integers."""
_CANDIDATES = {
    BOOLEAN: (BOOLEAN, INTEGER, REAL),
    INTEGER: (INTEGER, REAL),
    REAL: (REAL,),
    DATE: (DATE, TIMESTAMP, INSTANT, REAL),
}
"""The types to try, in order, before text."""
_CARRIED_AS = {BOOLEAN: INTEGER, INTEGER: INTEGER, REAL: REAL}
_EXAMPLES = {INTEGER: 0, REAL: 0.5, TEXT: ""}


def _misfits(value: Expression, kind: pa.DataType) -> Expression:
    """Tell whether a cell is not of a type. NULL fits them all."""
    if kind == BOOLEAN:
        return value.not_in([0, 1])
    if kind == INTEGER:
        return sa.func.typeof(value).not_in(["integer", "null"])
    if kind == REAL:
        return value >= ""  # Text and blobs sort after every number.
    if kind == DATE:
        return sa.func.date(value, "+0 days").bool_op("IS NOT")(value)
    # ISO 8601 to the second, then a fraction, then nothing or a zone.
    to_the_second = sa.func.substr(sa.func.replace(value, "T", " "), 1, 19)
    zone = sa.func.ltrim(sa.func.substr(value, 20), ".0123456789")
    ending = zone == "" if kind == TIMESTAMP else sa.or_(zone == "Z", zone.bool_op("GLOB")("[+-][0-9][0-9]:[0-9][0-9]"))
    too_fine = sa.func.length(value) - sa.func.length(zone) > len("2000-01-01 00:00:00.000000")
    return sa.or_(sa.func.datetime(to_the_second, "+0 days").bool_op("IS NOT")(to_the_second), ~ending, too_fine)


class SQLite(Backend):
    dialect = SQLiteDialect(paramstyle="named")
    counts_in_place = False  # Its GROUP BY sorts, which takes twice as long as handing over the rows.

    @property
    def _uri(self) -> str:
        return f"{self.address.file().as_uri()}?mode=ro"

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with (
            self.refusing(sqlite3.Error),
            closing(sqlite3.connect(self._uri, timeout=CONNECT_SECONDS, uri=True)) as connection,
            on_interrupt(connection.interrupt),
        ):
            yield connection

    def describe(self) -> list[Column]:
        # A view reveals the declared types behind a query. It lives in the connection, not in the file.
        with self._connect() as connection:
            connection.execute(f"CREATE TEMP VIEW fairast_source AS {self.render(self.everything())}")
            declared = connection.execute(
                "SELECT name, lower(type) FROM pragma_table_info('fairast_source')"
            ).fetchall()
            # A column with no declared type may be reported as BLOB, so only the cells can tell.
            binary = self._hold_blobs(connection, [name for name, words in declared if words in ("", "blob")])
        columns = []
        for name, words in declared:
            kinds = (kind for pattern, kind in _DECLARED.items() if re.search(pattern, words))
            columns.append(Column(name, None if name in binary else next(kinds, INTEGER), named(name)))
        return columns

    def _hold_blobs(self, connection: sqlite3.Connection, names: Sequence[str]) -> set[str]:
        """Find binary data in columns whose declared type says nothing."""
        tests = [sa.func.typeof(named(name)) == "blob" for name in names]
        return {name for name, found in zip(names, self._any(connection, tests), strict=True) if found}

    def _any(self, connection: sqlite3.Connection, tests: Sequence[Expression]) -> list[bool]:
        """Tell for each test whether any row meets it. A result has at most 2,000 columns."""
        found: list[bool] = []
        for start in range(0, len(tests), 1_000):
            counts = [sa.func.count().filter(test) for test in tests[start : start + 1_000]]
            found += map(bool, connection.execute(self.render(self.everything().with_only_columns(*counts))).fetchone())
        return found

    def settle(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Scan once for each round of candidates. In a tidy table the first round settles all but times."""
        settled = {column.name: replace(column, type=TEXT, value=cast(column.value, "TEXT")) for column in columns}
        pending, attempt = list(columns), 0
        with self._connect() as connection:
            while pending := [each for each in pending if attempt < len(_CANDIDATES.get(each.type, ()))]:
                tried = [replace(each, type=_CANDIDATES[each.type][attempt]) for each in pending]
                failed = self._any(connection, [_misfits(each.value, each.type) for each in tried])
                settled |= {each.name: each for each, misfit in zip(tried, failed, strict=True) if not misfit}
                pending, attempt = [each for each, misfit in zip(pending, failed, strict=True) if misfit], attempt + 1
        return list(settled.values())

    def batches(self, statement: Select, schema: pa.Schema) -> Batches:
        # ADBC takes its types from the first batch, so a first row of examples dictates them.
        carried = [_CARRIED_AS.get(kind, TEXT) for kind in schema.types]
        examples = sa.select(*(sa.literal(_EXAMPLES[kind]) for kind in carried))
        led: sa.ClauseElement = sa.union_all(examples, sa.select(statement.subquery()))
        changed = SnapshotLost(f"A column of {self.address} kept changing its type during the read. Run again.")
        with (
            self.refusing(AdbcError, OSError, pa.ArrowException),
            dbapi.connect(self._uri, autocommit=True) as connection,
            connection.cursor() as cursor,
        ):
            cursor.executescript(f"PRAGMA busy_timeout = {CONNECT_SECONDS * 1000}")
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(batch_rows(len(schema)))})
            cursor.execute(self.render(led))
            reader = cursor.fetch_record_batch()
            if reader.schema.types != carried:
                raise changed
            try:
                yield reader.read_next_batch().slice(1)
                yield from reader
            except (OSError, pa.ArrowException) as error:
                raise (changed if "Type mismatch" in str(error) else error) from None
