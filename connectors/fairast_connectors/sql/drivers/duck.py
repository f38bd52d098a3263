"""DuckDB, through its own client."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

import duckdb
import pyarrow as pa

from fairast_connectors.runtime.tasks import slots
from fairast_connectors.sql.address import Address
from fairast_connectors.sql.expressions import Statement
from fairast_connectors.sql.faults import TimedOut
from fairast_connectors.sql.session import Batches, Described, Session, batch_rows
from fairast_connectors.sql.waiting import pause

MEMORY = "512MB"
"""By default DuckDB caches the file in up to four fifths of the machine's memory."""


class DuckDb(Session):
    @classmethod
    def accepts(cls, address: Address) -> bool:
        return True

    def connect(self) -> None:
        engine = self.database.address.engine
        with ExitStack() as held:
            self.connection: Any = (
                held.enter_context(closing(engine.raw_connection())) if engine else self._attach(held)
            )
            self._held = held.pop_all()

    def _attach(self, held: ExitStack) -> duckdb.DuckDBPyConnection:
        """Attach the file to an instance of our own, since connections to one file must agree on every setting."""
        address = self.database.address
        path = self.dialect.string(str(address.file()))
        settings = {"memory_limit": MEMORY, "threads": slots(), "autoinstall_known_extensions": False}
        overflow = held.enter_context(tempfile.TemporaryDirectory(prefix="fairast-"))
        config: dict[str, Any] = {**settings, "temp_directory": overflow, **address.arguments}
        connection = held.enter_context(duckdb.connect(config=config))
        connection.execute("SET enable_progress_bar = false")
        deadline = time.monotonic() + self.database.lock_timeout
        while True:
            try:
                connection.execute(f"ATTACH {path} (READ_ONLY)")
                break
            except duckdb.Error as error:
                # DuckDB itself does not wait for a writer.
                if not isinstance(fault := self.database.fault(error), TimedOut) or time.monotonic() > deadline:
                    raise fault from None
                pause(0.2)
        attached = "SELECT database_name FROM duckdb_databases() WHERE readonly AND path NOTNULL"
        [[name]] = connection.execute(attached).fetchall()
        connection.execute(f"USE {self.dialect.quote(name)}")
        return connection

    def disconnect(self) -> None:
        with self._held:
            self.execute("ROLLBACK")

    def cancel(self) -> None:
        self.connection.interrupt()

    def execute(self, statement: Statement) -> Sequence[Sequence[Any]]:
        result = self._run(statement)
        return [] if result is None else list(result.fetchall())

    def _run(self, statement: Statement) -> Any:
        # A read-only database does not stop a second statement from writing to other files.
        first, *others = self.connection.extract_statements(self.source.render(statement))
        if others:
            raise self.database.fault("there is more than one statement")
        return self.connection.sql(first)

    def describe(self, statement: Statement) -> Described:
        return [(name, _type_name(declared)) for name, declared, *_ in self._run(statement).description]

    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        yield from self._run(statement).to_arrow_reader(batch_rows(len(schema)))


def _type_name(declared: Any) -> str:
    return str(declared) if declared.id == "decimal" or str(declared) == "JSON" else str(declared.id)
