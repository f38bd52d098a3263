"""MySQL and MariaDB: connectorx carries a whole table's rows, and PyMySQL does the rest."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import pyarrow as pa
import sqlalchemy as sa
from pymysql.constants import FIELD_TYPE, FLAG

from fairast_connectors.sql.drivers.dbapi import DbApi
from fairast_connectors.sql.expressions import Statement
from fairast_connectors.sql.session import Batches, Described, batch_rows
from fairast_connectors.sql.waiting import CONNECT_SECONDS, on_interrupt

_READER = (sys.executable, "-P", str(Path(__file__).with_name("mysql_reader.py")))
_CONNECTORX_OPTIONS = {"charset", "connect_timeout", "ssl_ca"}
"""With any other option, PyMySQL carries the rows, so that none is ignored."""
_BINARY_CHARSET = 63
_LONGTEXT_BYTES = 2**32 - 1
_TYPE_NAMES = {code: name for name, code in reversed(vars(FIELD_TYPE).items()) if name.isupper()}
_CONNECTION_ENDED = ("1053", "1927", "4031")
"""The server's codes for: shutting down, killed, idle for too long."""


def _type_name(field: Any, is_mariadb: bool) -> str:
    name, unsigned = _TYPE_NAMES.get(field.type_code, ""), bool(field.flags & FLAG.UNSIGNED)
    if name == "LONGLONG" and unsigned:
        return "unsigned"
    if name.endswith("DECIMAL"):
        return f"decimal({field.length - (not unsigned) - (field.scale > 0)},{field.scale})"
    if re.search("STRING|BLOB|VARCHAR|ENUM|SET", name) and field.charsetnr != _BINARY_CHARSET:
        # MariaDB's JSON is LONGTEXT with a binary collation. In MySQL, that is the text taken out of JSON by ->>.
        return "json" if is_mariadb and field.length == _LONGTEXT_BYTES and field.flags & FLAG.BINARY else "text"
    return name


class MySqlDbApi(DbApi):
    def connect(self) -> None:
        super().connect()
        [[self.id]] = self.execute("SELECT CONNECTION_ID()")
        self.connection.rollback()

    def cancel(self) -> None:
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL {int(self.id)}")

    def describe(self, statement: Statement) -> Described:
        # The public description omits the flags and character sets that tell text from binary.
        with self.result(statement):
            fields = getattr(getattr(self.cursor, "_result", None), "fields", None)
        if fields is None:
            return super().describe(statement)
        is_mariadb = getattr(self.engine.dialect, "is_mariadb", False)
        return [(field.name, _type_name(field, is_mariadb)) for field in fields]


def _abandon_result(connection: Any, *_: Any) -> None:
    """Stop PyMySQL from draining a lost connection during garbage collection, which prints a traceback."""
    if result := getattr(connection, "_result", None):
        result.unbuffered_active = False


class MySql(MySqlDbApi):
    streams_apart = True

    def create_engine(self, url: sa.URL) -> sa.Engine:
        query = {"connect_timeout": str(CONNECT_SECONDS), **url.query, "charset": "utf8mb4"}
        engine = super().create_engine(url.set(drivername="mysql+pymysql", query=query))
        sa.event.listen(engine, "invalidate", _abandon_result)
        return engine

    def stream_batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        address = self.database.address
        if address.arguments or address.url.query.keys() - _CONNECTORX_OPTIONS:
            yield from self.batches(statement, schema)
            return
        tag, pipe = f"/* fairast {uuid.uuid4().hex} */", subprocess.PIPE
        request = {
            "conn": self._connectorx_url(),
            "query": f"{tag} {self.source.render(statement)}",
            "pre_execution_query": [
                self.database.begin[0],
                "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            ],
            "batch_size": batch_rows(len(schema)),
        }
        # A lock that this connection still held could leave the reader queued behind a writer that waits for it.
        self.execute("ROLLBACK")
        with (
            tempfile.TemporaryFile("w+", errors="replace") as complaints,
            subprocess.Popen(_READER, stdin=pipe, stdout=pipe, stderr=complaints, pipesize=1 << 20) as child,
            on_interrupt(partial(self._kill, tag)),
            on_interrupt(child.kill),
        ):
            assert child.stdin and child.stdout
            # Not on the command line, where other users could read the password.
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
            with suppress(pa.ArrowInvalid, OSError):  # The stream breaks off if the child fails.
                yield from pa.ipc.open_stream(child.stdout)
            if child.wait():
                complaints.seek(0)
                raise self._failure(complaints.read().strip().rpartition("\n")[2] or "the reading process was killed")

    def _connectorx_url(self) -> str:
        url = self.database.address.url
        user, password, database = (quote(each or "", safe="") for each in (url.username, url.password, url.database))
        host = f"[{url.host}]" if ":" in (url.host or "") else url.host or "localhost"
        # By default it swaps a loopback port for a local server's socket, which is wrong behind a tunnel.
        options: dict[str, Any] = {"prefer_socket": "false"}
        [[_, cipher]] = self.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
        if "ssl_ca" in url.query:
            options |= {"ssl-mode": "verify_identity", "ssl-ca": url.query["ssl_ca"]}
        elif cipher:
            options |= {"ssl-mode": "required"}
        return f"mysql://{user}:{password}@{host}:{url.port or 3306}/{database}?{urlencode(options)}"

    def _kill(self, tag: str) -> None:
        """End a statement, which the server would run on until it next wrote to the closed connection."""
        sessions = sa.table("processlist", sa.column("id"), sa.column("info"), schema="information_schema").c
        with self.engine.connect() as other:
            for session in other.scalars(sa.select(sessions.id).where(sessions.info.startswith(tag))).all():
                other.exec_driver_sql(f"KILL {int(session)}")

    def _failure(self, complaint: str) -> Exception:
        if answer := re.search(r"ERROR (\d+) \(\w+\): (.*?)(?: \}\)*)?$", complaint):
            return self.database.fault(answer[2], lost=answer[1] in _CONNECTION_ENDED)
        return self.database.fault(complaint, lost="convert" not in complaint)
