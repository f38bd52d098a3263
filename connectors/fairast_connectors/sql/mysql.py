"""MySQL and MariaDB: connectorx carries the rows, and PyMySQL does the rest."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import uuid
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random
from typing import IO, Any
from urllib.parse import quote, urlencode

import pyarrow as pa
import pymysql
import sqlalchemy as sa
from pymysql.constants import FIELD_TYPE, FLAG
from sqlalchemy.dialects.mysql.base import MySQLDialect

from fairast_connectors.sql.backend import batch_rows
from fairast_connectors.sql.faults import CONNECT_SECONDS, on_interrupt
from fairast_connectors.sql.generic import Generic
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

READ_ONLY = "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"

_READER = (sys.executable, "-P", str(Path(__file__).with_name("mysql_reader.py")))
_CONNECTORX_OPTIONS = {"charset", "connect_timeout", "ssl_ca"}
"""With any other option in the URL, PyMySQL carries the rows, so that none is ignored."""
_BINARY_CHARSET = 63
_LONGTEXT_BYTES = 2**32 - 1
_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG, FIELD_TYPE.YEAR)
_DATES = {FIELD_TYPE.DATE: pa.date32(), FIELD_TYPE.NEWDATE: pa.date32(), FIELD_TYPE.DATETIME: TIMESTAMP}
_CONNECTION_ENDED = ("1053", "1927", "4031")
"""The server's codes for: shutting down, killed, idle for too long."""


def _double(number: Expression) -> Expression:
    """MySQL 5.7 cannot CAST to DOUBLE."""
    return number.op("+")(sa.literal_column("0e0"))


def _column(field: Any) -> Column:
    name, code, value = field.name, field.type_code, named(field.name)
    unsigned = bool(field.flags & FLAG.UNSIGNED)
    if code in _INTEGERS:
        return Column(name, pa.uint64() if unsigned and code == FIELD_TYPE.LONGLONG else INTEGER, value)
    if code == FIELD_TYPE.BIT:
        return Column(name, pa.uint64(), cast(value, "UNSIGNED"))
    if code == FIELD_TYPE.FLOAT:
        return Column(name, pa.float32(), _double(value))
    if code == FIELD_TYPE.DOUBLE:
        return Column(name, REAL, value)
    if code in (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL):
        kind = decimal_type(field.length - (not unsigned), field.scale)
        return Column(name, kind, _double(value) if kind == REAL else cast(value, "CHAR" if kind == TEXT else "SIGNED"))
    if code in _DATES:
        # TO_DAYS is NULL for dates such as 0000-00-00, which no driver can carry.
        return Column(name, _DATES[code], sa.case((sa.func.to_days(value).is_not(None), value)))
    if code == FIELD_TYPE.TIMESTAMP:
        # Selected plainly, it would come in the session's time zone.
        return Column(name, INSTANT, cast(sa.func.nullif(sa.func.unix_timestamp(value), 0) * 1_000_000, "SIGNED"))
    if code == FIELD_TYPE.TIME:
        return Column(name, REAL, sa.func.time_to_sec(value).op("/")(SECONDS_A_DAY))
    if code == FIELD_TYPE.NULL:
        return Column(name, TEXT, cast(value, "CHAR"))
    # MariaDB's JSON is LONGTEXT with a binary collation.
    is_json = code == FIELD_TYPE.JSON or (field.length == _LONGTEXT_BYTES and field.flags & FLAG.BINARY)
    return Column(name, None if is_json or field.charsetnr == _BINARY_CHARSET else TEXT, value)


def _abandon_result(connection: Any, *_: Any) -> None:
    """Stop PyMySQL from draining a lost connection during garbage collection, which prints a traceback."""
    if connection._result:
        connection._result.unbuffered_active = False


class MySQL(Generic):
    dialect = MySQLDialect(paramstyle="named")
    counts_in_place = True
    longest_key = 64  # With longer keys the server groups on disk, at a quarter of the speed.

    def everything(self) -> Select:
        return self.source.everything()

    def exact(self, text: Expression) -> Expression:
        # Even the _bin collations ignore trailing spaces.
        return cast(sa.func.left(cast(text, "CHAR CHARACTER SET utf8mb4"), self.longest_key), "BINARY")

    def as_double(self, number: Expression) -> Expression:
        return _double(number)

    def sample(self, values: Sequence[Expression], share: float, seed: int) -> Select:
        # Numbering the rows would copy the whole table to a temporary one.
        return selecting(self.everything(), values).where(sa.func.rand(Random(seed).getrandbits(31)) < share)

    def _engine(self) -> sa.Engine:
        url = self.address.url
        url = url.set(drivername="mysql+pymysql", query={"connect_timeout": str(CONNECT_SECONDS), **url.query})
        engine = sa.create_engine(url.update_query_dict({"charset": "utf8mb4"}), poolclass=sa.NullPool)
        sa.event.listen(engine, "invalidate", _abandon_result)
        return engine

    def _begin(self, connection: sa.Connection) -> None:
        connection.rollback()
        connection.exec_driver_sql(READ_ONLY)

    def _cancel(self, driver_connection: Any) -> None:
        with self._connect() as connection:
            connection.execute(sa.text("KILL :id"), {"id": driver_connection.thread_id()})

    def describe(self) -> list[Column]:
        with self._connect() as connection:
            [[_, cipher]] = connection.exec_driver_sql("SHOW SESSION STATUS LIKE 'Ssl_cipher'").all()
            self._encrypted = bool(cipher)
            with closing(connection.connection.cursor()) as cursor, self.refusing(pymysql.Error):
                cursor.execute(self.render(self.everything().limit(0)))
                # The public description omits the flags and character sets that tell text from binary.
                return [_column(field) for field in cursor._result.fields]

    def copy(self, statement: Select, schema: pa.Schema, sink: IO[bytes]) -> None:
        if self.address.url.query.keys() - _CONNECTORX_OPTIONS:
            super().copy(statement, schema, sink)
            return
        tag, pipe = f"/* fairast {uuid.uuid4().hex} */", subprocess.PIPE
        request = {
            "conn": self._connectorx_url(),
            "query": f"{tag} {self.render(statement)}",
            "pre_execution_query": [READ_ONLY],
            "batch_size": batch_rows(len(schema)),
        }
        with (
            subprocess.Popen(_READER, stdin=pipe, stdout=sink, stderr=pipe) as child,
            on_interrupt(child.kill),
            on_interrupt(partial(self._kill, tag)),
        ):
            assert child.stdin and child.stderr
            # While the child starts, notice a stopped server, at which connectorx would knock for 30 s.
            with self._connect():
                pass
            # Not on the command line, where other users could read the password.
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
            complaint = child.stderr.read().decode(errors="replace").strip()
            if child.wait():
                raise self._failure(complaint.rpartition("\n")[2] or "the reading process was killed")

    def _connectorx_url(self) -> str:
        url = self.address.url
        user, password, database = (quote(each or "", safe="") for each in (url.username, url.password, url.database))
        host = f"[{url.host}]" if ":" in (url.host or "") else url.host or "localhost"
        # By default it swaps a loopback port for a local server's socket, which is wrong behind a tunnel.
        options: dict[str, Any] = {"prefer_socket": "false"}
        if "ssl_ca" in url.query:
            options |= {"ssl-mode": "verify_identity", "ssl-ca": url.query["ssl_ca"]}
        elif self._encrypted:
            options |= {"ssl-mode": "required"}
        return f"mysql://{user}:{password}@{host}:{url.port or 3306}/{database}?{urlencode(options)}"

    def _kill(self, tag: str) -> None:
        """End a statement, which the server would run on until it next wrote to the closed connection."""
        sessions = sa.table("processlist", sa.column("id"), sa.column("info"), schema="information_schema").c
        with self._connect() as connection:
            for session in connection.scalars(sa.select(sessions.id).where(sessions.info.startswith(tag))).all():
                connection.execute(sa.text("KILL :id"), {"id": session})

    def _failure(self, complaint: str) -> Exception:
        if complaint.startswith("OSError"):
            return OSError(complaint.removeprefix("OSError: "))
        if answer := re.search(r"ERROR (\d+) \(\w+\): (.*?)(?: \}\)*)?$", complaint):
            return (self.dropped if answer[1] in _CONNECTION_ENDED else self.refused)(answer[2])
        return (self.refused if "convert" in complaint else self.dropped)(complaint)
