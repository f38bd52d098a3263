"""One consistent read of a table in a database."""

from __future__ import annotations

import logging
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.aggregation import GroupBy, Totals
from fairast_connectors.runtime.tasks import active_client
from fairast_connectors.sql.columns import schema_of
from fairast_connectors.sql.dry_run import DryRunOver, is_dry_run, record
from fairast_connectors.sql.expressions import selecting
from fairast_connectors.sql.faults import Refused, RowsNeeded
from fairast_connectors.sql.pushdown import Pushdown
from fairast_connectors.sql.session import Session
from fairast_connectors.sql.spool import Spooled, dealt, spool
from fairast_connectors.sql.terms import Declined
from fairast_connectors.table import ColumnTotals, Part, Snapshot

T = TypeVar("T")

_log = logging.getLogger("fairast")


class DatabaseSnapshot(Snapshot):
    """Nothing is read until sums, a sample or parts are asked for."""

    def __init__(self, pushdown: Pushdown, pushes_down: bool, connections: int, held: ExitStack) -> None:
        self._columns = list(pushdown.columns.values())
        super().__init__(schema_of(self._columns), ())
        self.pushdown, self.state = pushdown, pushdown.state
        self.pushes_down, self._connections, self.held = pushes_down, connections, held

    def aggregate(self, queries: Sequence[GroupBy]) -> Sequence[Totals] | None:
        return self._push_down(partial(self.pushdown.aggregate, queries))

    def describe(self, columns: Sequence[str]) -> Sequence[ColumnTotals] | None:
        return self._push_down(partial(self.pushdown.describe, columns))

    def sample(self, share: float, seed: int) -> pa.Table | None:
        return self._push_down(partial(self.pushdown.sample, share, seed))

    def _push_down(self, work: Callable[[], T]) -> T | None:
        if not self.pushes_down:
            return None
        try:
            return work()
        except Declined:
            return None
        except Refused as error:
            # If the fault lies in the user's own SQL, reading the rows will say so.
            if not self.state.database.source.own_sql:
                _log.warning("The rows are read, since the database would not add them up. %s", error)
            self.pushes_down = False
            if self._parts or self.pushdown.fingerprint:
                raise RowsNeeded(*error.args) from None
            return None

    @property
    def parts(self) -> Sequence[Part | Delayed]:
        if not self._parts:
            if self.pushdown.fingerprint and not self.can_read():
                raise RowsNeeded("The table was counted in one state, and cannot be read again in that state.")
            self._parts = self.read()
        return self._parts

    def can_read(self) -> bool:
        """Whether the rows would be those that were counted."""
        return self.state.is_held and not self.state.is_lost and not self.state.database.driver.streams_apart

    def read(self) -> Sequence[Part | Delayed]:
        source = self.state.source(self.pushdown.conditions)
        statement = selecting(source.rows(), [column.value for column in self._columns])
        if is_dry_run():
            record("Read the rows.", source.render(statement))
            raise DryRunOver
        if self._connections > 1 and (ranges := self.state.run(lambda session: session.ranges(source, self._columns))):
            self.state.rely()
            turn = self.held.enter_context(_turns(self._connections))
            return [_InTurn(each, turn) for each in ranges]

        def stream(session: Session) -> list[Spooled]:
            with closing(session.stream(statement, self._columns)) as batches:
                return spool(batches, self.schema)

        # Asked for now, so that a scheduler lost during the stream is reported rather than done without.
        client = active_client()
        parts = self.state.run(stream)
        # The rows are here, so nothing more is asked of the database.
        self.pushes_down = False
        self.release()
        return parts if client is None else self.held.enter_context(dealt(parts, client))

    def release(self) -> None:
        self.state.release()


Turn = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class _InTurn:
    """A part that its task reads over a connection of its own."""

    part: Part
    turn: Turn

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        with self.turn():
            return self.part(columns)


@contextmanager
def _turns(most: int) -> Iterator[Turn]:
    """Let at most so many tasks read at once, in this process or across the cluster."""
    if active_client() is None:
        semaphore = threading.Semaphore(most)
        yield lambda: semaphore
        return
    from distributed import Semaphore

    # Built inside each task, since an instance binds itself to the process that unpickles it.
    turn = partial(Semaphore, most, f"fairast-{uuid.uuid4().hex}")
    try:
        yield turn
    finally:
        with suppress(Exception):
            turn().close()
