"""One connection for all the statements of a read, held at one state of the table if the engine can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.runtime.errors import SnapshotLost
from fairast_connectors.sql.columns import Column
from fairast_connectors.sql.expressions import Expression, Select
from fairast_connectors.sql.faults import Denied, Dropped, Refused
from fairast_connectors.sql.session import Database, Session
from fairast_connectors.sql.source import Source
from fairast_connectors.sql.waiting import retrying

T = TypeVar("T")


class State:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._idle: list[Session] = []
        self._closed = self._tried_to_hold = self._in_transaction = self._relied_on = False
        self._moment: int | None = None

    @property
    def is_lost(self) -> bool:
        """Whether answers were given in a transaction that has ended."""
        return self._relied_on and not self._idle

    def source(self, conditions: Sequence[Expression]) -> Source:
        return replace(self.database.source, conditions=tuple(conditions), moment=self._moment)

    def run(self, work: Callable[[Session], T]) -> T:
        """Run ``work``, and again on a new connection if that drops before anything depends on it."""
        return self.database.run(lambda: retrying(lambda: self._attempt(work)))

    def _attempt(self, work: Callable[[Session], T]) -> T:
        if self.is_lost:
            raise SnapshotLost(f"The transaction in {self.database.address} kept ending during the read. Run again.")
        # The working thread owns the session, so that no other closes it in the middle of a statement.
        session = self._idle.pop() if self._idle else self.database.driver(self.database)
        try:
            result = work(session)
        except BaseException as error:
            session.close()
            if isinstance(error, Dropped) and self._relied_on:
                raise SnapshotLost(*error.args) from None
            raise
        self._idle.append(session)
        if self._closed:
            self.close()
        return result

    def fetch(self, statement: Select, columns: Sequence[Column]) -> pa.Table:
        rows = self.run(lambda session: session.fetch(statement, columns))
        self._relied_on |= self._in_transaction
        return rows

    def rely(self) -> None:
        """From now on, a new transaction is no substitute for this one."""
        self._relied_on = True

    def hold(self) -> None:
        """From now on, keep to one state if the engine can: by a snapshot, or by time travel."""
        if not self._tried_to_hold:
            self.run(self._hold)
            self._tried_to_hold = True

    @property
    def is_held(self) -> bool:
        """Whether every statement since `hold` sees the same rows."""
        return self.database.source.is_steady and (self._in_transaction or self._moment is not None)

    def _hold(self, session: Session) -> None:
        source, dialect = session.source, session.dialect
        for setting in dialect.tuning:
            session.ask(setting)
        holds = dialect.holds_state
        if isinstance(holds, str):
            holds = bool(source.table and session.ask(source.about(holds))[0][0])
        self._in_transaction = holds and session.in_transaction
        if dialect.moment and source.table:
            with suppress(Refused, Denied):  # Views and plain files have no past.
                moment = int(session.ask(source.about(dialect.moment))[0][0])
                # Trino accepts the clause for a view and ignores it, which a moment before any table gives away.
                if _can_travel(session, moment) and not _can_travel(session, -1):
                    self._moment = moment

    @cached_property
    def can_draw(self) -> bool:
        """Whether the dialect's own ``draw`` works on this source."""
        source, test = self.database.source, self.database.dialect.can_draw
        if not (source.dialect.draw and test):
            return bool(source.dialect.draw)
        return bool(source.table and self.run(lambda session: session.ask(source.about(test)))[0][0])

    def release(self) -> None:
        """End the transaction and the connection."""
        while self._idle:
            self._idle.pop().close()

    def close(self) -> None:
        self._closed = True
        self.release()


def _can_travel(session: Session, moment: int) -> bool:
    rows = replace(session.source, moment=moment).rows()
    try:
        session.ask(rows.with_only_columns(sa.literal_column("1")).limit(0))
    except (Refused, Denied):
        return False
    return True
