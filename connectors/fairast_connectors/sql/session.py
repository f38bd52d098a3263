"""One connection to a database, whatever the driver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from math import ceil
from pkgutil import resolve_name
from typing import Any, ClassVar, Self, TypeVar

import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.sql.address import Address
from fairast_connectors.sql.columns import Column, conform, schema_of
from fairast_connectors.sql.dialect import Dialect, Reading
from fairast_connectors.sql.expressions import Statement
from fairast_connectors.sql.faults import Refused, TimedOut, explain
from fairast_connectors.sql.source import Source
from fairast_connectors.sql.waiting import Silent, interruptible, on_interrupt, progress
from fairast_connectors.table import Part, rows_per_part

T = TypeVar("T")
Batches = Generator[pa.Table | pa.RecordBatch, None, None]
Described = list[tuple[str, str | Reading]]
"""Each column's name, with the name of its SQL type or the way to read it."""


def batch_rows(n_columns: int) -> int:
    """Return how many rows to carry at a time. A part is a whole number of batches."""
    return max(1, rows_per_part(n_columns) // 16)


@dataclass(frozen=True, eq=False)
class Database:
    """A source and the means to reach it. It holds no connection, so it can be sent to a worker."""

    address: Address
    source: Source
    lock_timeout: float
    query_timeout: float

    @property
    def dialect(self) -> Dialect:
        return self.source.dialect

    @property
    def driver(self) -> type[Session]:
        native = self.dialect.native and resolve_name(self.dialect.native)
        return native if native and native.accepts(self.address) else resolve_name(self.dialect.session)

    @property
    def begin(self) -> list[str]:
        waits = {"seconds": ceil(self.lock_timeout), "milliseconds": ceil(1000 * self.lock_timeout)}
        return [each.format(**waits) for each in self.dialect.begin]

    def run(self, work: Callable[[], T]) -> T:
        """Talk to the database in such a way that Ctrl-C, or too long a silence, cancels the statement."""
        if self.address.engine and isinstance(self.address.engine.pool, sa.SingletonThreadPool):
            return work()  # Another thread would find another database in memory.
        try:
            return interruptible(work, self.query_timeout)
        except Silent:
            raise TimedOut(
                f"{self.address} sent nothing for {self.query_timeout:g} s, so the statement was cancelled. "
                "Wait longer with --query-timeout, or read fewer rows."
            ) from None

    def fault(self, error: BaseException | str, lost: bool = False) -> RunError:
        error = getattr(error, "orig", None) or error
        options = [f"--{name}" for name in ("table", "query", "where") if getattr(self.source, name)]
        return explain(
            self.address.scrub(error),
            str(getattr(error, "sqlstate", None) or ""),
            lost=lost,
            address=str(self.address),
            subject=f"Table {self.source.table!r}" if self.source.table else "A table of the query",
            options=" and ".join(options),
        )


class Session(ABC):
    """A subclass talks to one driver, and may raise its errors. The methods here turn them into ours."""

    streams_apart: ClassVar[bool] = False
    """Whether `stream` uses another connection, which may see another state."""

    def __init__(self, database: Database) -> None:
        self.database, self.source, self.dialect = database, database.source, database.dialect
        self.in_transaction = False
        try:
            self.connect()
        except (InputError, RunError):
            raise
        except Exception as error:  # Drivers raise classes of their own choosing.
            raise database.fault(error, lost=True) from None
        try:
            self._begin()
        except BaseException:
            self.close()
            raise

    @classmethod
    def accepts(cls, address: Address) -> bool:
        """Whether a native driver can stand in for the one that the address implies."""
        return address.engine is None

    @classmethod
    def describer(cls) -> type[Session]:
        """Return the driver that knows the types of columns."""
        return cls

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def disconnect(self) -> None: ...

    @abstractmethod
    def execute(self, statement: Statement) -> Sequence[Sequence[Any]]:
        """Run a statement with a small result or none."""

    @abstractmethod
    def describe(self, statement: Statement) -> Described:
        """Return the columns of a statement that selects no rows."""

    @abstractmethod
    def batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        """Yield a result in types that Arrow can cast to the schema's."""

    @abstractmethod
    def cancel(self) -> None:
        """End the running statement on the server. Another thread calls this."""

    def is_lost(self, error: Exception) -> bool:
        return False

    def true_dialect(self) -> Dialect:
        """Recognise an engine that speaks another's protocol."""
        return self.dialect

    def settle(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Return the columns with the types that a read beginning now will find."""
        return columns

    def ranges(self, source: Source, columns: Sequence[Column]) -> Sequence[Part] | None:
        """Return parts that read this session's state over connections of their own, if that is the better way."""
        return None

    def stream_batches(self, statement: Statement, schema: pa.Schema) -> Batches:
        """Like `batches`, for a result that may be large."""
        return self.batches(statement, schema)

    def _begin(self, refused: Sequence[str] = ()) -> None:
        """Not every server has every setting, or read-only transactions. None is ever committed."""
        self.in_transaction = not any(word in command for command in refused for word in ("BEGIN", "TRANSACTION"))
        for command in (each for each in self.database.begin if each not in refused):
            try:
                self.ask(command)
            except Refused:
                self.recover()
                self._begin([*refused, command])
                return

    def restart(self) -> None:
        """Begin another transaction, after a statement has failed in this one."""
        self.recover()
        self._begin()

    def recover(self) -> None:
        """Make the connection usable after a statement was refused."""
        with suppress(Refused):
            self.ask("ROLLBACK")

    @contextmanager
    def reporting(self) -> Iterator[None]:
        with on_interrupt(self.cancel):
            try:
                yield
            except (InputError, RunError, CancelledError):
                raise
            except Exception as error:
                raise self.database.fault(error, self.is_lost(error)) from None

    def ask(self, statement: Statement) -> Sequence[Sequence[Any]]:
        with self.reporting():
            return self.execute(statement)

    def fetch(self, statement: Statement, columns: Sequence[Column]) -> pa.Table:
        """Load a result that is known to fit in memory."""
        schema = schema_of(columns)
        return pa.concat_tables(list(self._read(self.batches(statement, schema), columns)) or [schema.empty_table()])

    def stream(self, statement: Statement, columns: Sequence[Column]) -> Batches:
        return self._read(self.stream_batches(statement, schema_of(columns)), columns)

    def _read(self, batches: Batches, columns: Sequence[Column]) -> Batches:
        with self.reporting(), closing(batches):
            for batch in batches:
                progress()
                yield conform(pa.table(batch), columns)

    def close(self) -> None:
        with suppress(Exception):
            self.disconnect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
