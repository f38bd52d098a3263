"""What each kind of database provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import IO, ClassVar

import pyarrow as pa
from sqlalchemy import ClauseElement, Dialect

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.sql.address import Address
from fairast_connectors.sql.faults import Dropped, Refused, check_wanted, retrying
from fairast_connectors.sql.statements import Column, Expression, Select, Source, cast, sample_by_place, selecting
from fairast_connectors.table import rows_per_part

Batches = Generator[pa.RecordBatch, None, None]


def batch_rows(n_columns: int) -> int:
    """Return how many rows to carry at a time. A part is a whole number of batches."""
    return max(1, rows_per_part(n_columns) // 16)


def conform(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a result the names and types that the caller was promised."""
    return rows.rename_columns(schema.names).cast(schema)


@dataclass(frozen=True)
class Shared:
    """One state of a table that any number of connections can read."""

    summariser: Backend
    """Every statement that it runs sees that state."""
    reader: Backend
    """The same, and it returns a range's rows in one order."""
    ranges: Sequence[Expression]
    """Conditions that each row meets exactly one of."""


class Backend(ABC):
    """A source in one database. It holds no connection, so it can be sent to a worker."""

    dialect: ClassVar[Dialect]
    """Has the `named` parameter style, under which SQLAlchemy leaves percent signs alone."""
    counts_in_place: ClassVar[bool] = True
    """Whether grouped counts spare work, and `exact` is known to defeat the engine's collations."""
    longest_key: ClassVar[float] = inf
    """The characters to which `exact` cuts a text."""

    def __init__(self, address: Address, source: Source) -> None:
        self.address, self.source = address, source

    @abstractmethod
    def describe(self) -> list[Column]:
        """Return the source's columns."""

    @abstractmethod
    def batches(self, statement: Select, schema: pa.Schema) -> Batches:
        """Run a statement in a read-only transaction of its own, and yield batches that `conform` to the schema."""

    def everything(self) -> Select:
        return self.source.everything()

    def settle(self, columns: Sequence[Column]) -> Sequence[Column]:
        """Return the columns with the types that a read beginning now will find."""
        return columns

    def share(self, n_columns: int) -> AbstractContextManager[Shared | None]:
        """Hold a state for parallel readers, or None if one stream is the only or the better way."""
        return nullcontext()

    def exact(self, text: Expression) -> Expression:
        """Make text compare byte for byte."""
        return text.collate("C")

    def as_double(self, number: Expression) -> Expression:
        return cast(number, "DOUBLE PRECISION")

    def sample(self, values: Sequence[Expression], share: float, seed: int) -> Select:
        """Select about a share of the rows, the same ones for the same seed."""
        return sample_by_place(selecting(self.everything(), values), share, seed)

    def copy(self, statement: Select, schema: pa.Schema, sink: IO[bytes]) -> None:
        """Write the result as an Arrow IPC file."""
        size = batch_rows(len(schema))
        with closing(self.batches(statement, schema)) as batches:
            first = next(batches, pa.RecordBatch.from_pylist([], schema))
            with pa.ipc.new_file(sink, first.schema) as writer:
                for batch in chain([first], batches):
                    check_wanted()
                    for start in range(0, len(batch), size):
                        writer.write_batch(batch.slice(start, size))

    def fetch(self, statement: Select, schema: pa.Schema) -> pa.Table:
        """Load a result that is known to fit in memory."""
        batches = retrying(lambda: list(self.batches(statement, schema)))
        return conform(pa.Table.from_batches(batches), schema) if batches else schema.empty_table()

    def render(self, statement: ClauseElement) -> str:
        return str(statement.compile(dialect=self.dialect, compile_kwargs={"literal_binds": True}))

    def dropped(self, cause: BaseException | str) -> RunError:
        return Dropped(
            f"No connection to {self.address}: {self.address.scrub(cause)}. "
            "Check the address, the login and that the server is running."
        )

    def refused(self, cause: BaseException | str) -> RunError:
        options = [f"--{name}" for name in ("table", "query", "where") if getattr(self.source, name)]
        return Refused(
            f"{self.address} refused the read: {self.address.scrub(cause)}. "
            f"Check {' and '.join(options)}. Only reading is allowed."
        )

    @contextmanager
    def refusing(self, *errors: type[Exception]) -> Iterator[None]:
        """Report the errors of a driver that has no connection to lose."""
        try:
            yield
        except errors as error:
            raise self.refused(error) from None
