"""A table in a database."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.columns import note
from fairast_connectors.runtime.errors import InputError, SnapshotLost, listing
from fairast_connectors.runtime.tasks import compute
from fairast_connectors.sql.columns import Column, column_of
from fairast_connectors.sql.conditions import Condition, OneOf, Window, is_odd_date
from fairast_connectors.sql.dialect import DATE, INTEGER, TEXT
from fairast_connectors.sql.dry_run import is_dry_run
from fairast_connectors.sql.expressions import Expression, Verbatim, selecting
from fairast_connectors.sql.faults import Denied, DoesNotFit, Dropped, LoginFailed, Refused, StartOver, TableChanged
from fairast_connectors.sql.pushdown import Pushdown
from fairast_connectors.sql.session import Database, Described, Session
from fairast_connectors.sql.snapshot import DatabaseSnapshot
from fairast_connectors.sql.source import is_plain
from fairast_connectors.sql.state import State
from fairast_connectors.table import Snapshot, Table

T = TypeVar("T")

CONNECTIONS = 16
PUSHDOWN_ATTEMPTS = 2
"""A table that changes under this many attempts is read by one statement."""


class DatabaseTable(Table):
    ordered = False

    def __init__(self, database: Database, connections: int | None) -> None:
        if connections is not None and connections < 1:
            raise InputError(f"--connections must be at least 1, not {connections}.")
        try:
            self.database, described, self._denied = database.run(partial(_describe, database))
        except (Dropped, Refused, Denied, LoginFailed) as error:
            raise InputError(*error.args) from None
        names = _shown([name for name, _ in described], self.database.dialect.folds_to_upper)
        if repeated := [name for name, times in Counter(names).items() if times > 1]:
            raise InputError(f"The query has several columns named {listing(map(repr, repeated))}. Rename with AS.")
        found = [column_of(shown, *each, self.database.dialect) for shown, each in zip(names, described, strict=True)]

        self.name = f"{database.address} ({database.source.table or 'query'})"
        self.columns = tuple(each.name for each in found if each.type is not None)
        if not self.columns:
            raise InputError(f"{self.name} has no column of numbers, text, dates or booleans.")
        self._usable = {each.name: each for each in (*found, *(each.stored for each in found)) if each and each.type}
        declared = dict(zip(names, (kind for _, kind in described), strict=True))
        self._unsupported = {each.name: declared[each.name] for each in found if each.type is None}
        self.notes = (
            *note("Left out, as their types cannot be features", map(repr, self._unsupported)),
            *note("Left out, as the account may not read them", map(repr, self._denied or ())),
        )
        self.conditions: tuple[Expression, ...] = ()
        self._iso_dates: set[str] = set()
        self._opener: Opener = _open
        self.connections, self._attempts = connections or CONNECTIONS, PUSHDOWN_ATTEMPTS

    def is_unreadable(self, column: str) -> bool:
        # MySQL does not even list the columns that an account may not read.
        hidden = self._denied is not None and (column in self._denied or not self._denied)
        return column not in self.columns and (hidden or column in self._unsupported)

    def require(self, columns: Sequence[str]) -> None:
        for name in filter(self.is_unreadable, (each for each in columns if each not in self._usable)):
            if name not in self._unsupported:
                raise InputError(
                    f"The account may not read a column {name!r} of {self.name}. Ask for the grant, or choose from "
                    f"{listing(map(repr, self.columns))}."
                )
            declared = self._unsupported[name]
            kind = f" is of type {declared}, which" if isinstance(declared, str) and declared else ""
            raise InputError(
                f"Column {name!r}{kind} holds JSON, binary data, arrays or the like. "
                "Select a number or text from it with --query."
            )
        super().require(columns)

    def stored(self, column: str) -> str:
        exact = self._usable[column].stored
        return exact.name if exact else column

    def settled(self, names: Sequence[str], state: State) -> dict[str, Column]:
        columns: Sequence[Column] = [self._usable[name] for name in names]
        if self.database.driver.settle is not Session.settle:
            columns = state.run(lambda session: session.settle(columns))
        return {column.name: column for column in columns}

    def narrowed(self, *conditions: Condition) -> Self:
        """Return the rows that meet the conditions too."""
        names = [each.column for each in conditions]
        self.require(names)
        with closing(State(self.database)) as state:
            columns = self.settled(names, state)
            for window in (each for each in conditions if isinstance(each, Window)):
                self._check_dates(columns[window.column], state)
        return self.restricted([each.sql(columns[each.column], self.database.dialect) for each in conditions], _open)

    def _check_dates(self, column: Column, state: State) -> None:
        """Refuse a window on text that would leave some rows in no window at all."""
        if column.type != TEXT or column.name in self._iso_dates or is_dry_run():
            return
        odd = state.source([*self.conditions, is_odd_date(column, self.database.dialect)]).rows()
        with self._blaming_input():
            found = state.fetch(selecting(odd, [column.value]).limit(1), [column]).column(0).to_pylist()
        if found:
            raise InputError(
                f"A window needs dates such as 2024-01-31, but column {column.name!r} has {found[0][:60]!r}. "
                "Turn it into a date with --query, or leave those rows out with --where."
            )
        self._iso_dates.add(column.name)

    def restricted(self, conditions: Sequence[Expression], opener: Opener) -> Self:
        table = copy.copy(self)
        table.conditions, table._opener = (*self.conditions, *conditions), opener
        return table

    def check(self, for_each: str | None) -> None:
        """Run the statement for all columns, and for a slice of ``for_each``, but for no rows."""
        conditions = list(self.conditions)
        if for_each:
            self.require([for_each])
            column = self._usable[for_each]
            example = pa.array([0]).cast(pa.int32() if column.type == DATE else INTEGER).cast(column.type)[0].as_py()
            conditions.append(OneOf(for_each, [example, None]).sql(column, self.database.dialect))
        with closing(State(self.database)) as state, self._blaming_input():
            columns = [self._usable[name] for name in self.columns]
            rows = selecting(state.source(conditions).rows(), [each.value for each in columns])
            state.fetch(rows.limit(0), columns)

    def scan(self, columns: Sequence[str], work: Callable[[Snapshot], T]) -> T:
        connections = self.connections
        try:
            while True:
                with suppress(StartOver):
                    return super().scan(columns, work)
        finally:
            self.connections, self._attempts = connections, PUSHDOWN_ATTEMPTS

    def to_dask(self, columns: Sequence[str] | None = None) -> Any:
        # A dataframe cannot start over with another type, so the columns that might need one are read first.
        self.require(columns or ())
        if unsure := [name for name in columns or self.columns if self._usable[name].as_text is not None]:
            self.scan(unsure, lambda snapshot: compute(snapshot.map(len, unsure), "Checking the types"))
        return super().to_dask(columns)

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        """Whatever ends a read early is remembered, so that the next attempt goes another way."""
        try:
            with self._blaming_input(), self._opener(self, columns) as snapshot:
                yield snapshot
        except DoesNotFit as misfit:
            self._usable.update({name: self._usable[name].widened() for name in misfit.args})
            raise
        except StartOver as reason:
            self._attempts = self._attempts - 1 if isinstance(reason, TableChanged) else 0
            raise
        except SnapshotLost:
            # Behind a load balancer, no other connection would ever find the snapshot.
            self.connections = 1
            raise

    @property
    def pushes_down(self) -> bool:
        return self._attempts > 0 and self.database.dialect.hash is not None

    @contextmanager
    def _blaming_input(self) -> Iterator[None]:
        try:
            yield
        except (Refused, Denied) as error:
            if self.database.source.own_sql or self.conditions or isinstance(error, Denied):
                raise InputError(*error.args) from None
            raise


Opener = Callable[[DatabaseTable, Sequence[str]], AbstractContextManager[Snapshot]]


@contextmanager
def _open(table: DatabaseTable, columns: Sequence[str]) -> Iterator[Snapshot]:
    with closing(State(table.database)) as state, ExitStack() as held:
        pushdown = Pushdown(state, table.conditions, table.settled(columns, state))
        yield DatabaseSnapshot(pushdown, table.pushes_down, table.connections, held)


def _shown(names: Sequence[str], folds_to_upper: bool) -> list[str]:
    return [name.lower() if folds_to_upper and is_plain(name) and name.lower() not in names else name for name in names]


def _describe(database: Database) -> tuple[Database, Described, list[str] | None]:
    """Return the database in its true dialect and its columns. With column grants, also those that are denied."""
    if database.source.has_several_statements:
        raise database.fault("there is more than one statement")
    connect = database.driver.describer()
    with connect(database) as session:
        if (dialect := session.true_dialect()) is not database.dialect:
            return _describe(replace(database, source=replace(database.source, dialect=dialect)))
        nothing = database.source.rows().limit(0)
        try:
            with session.reporting():
                return database, session.describe(nothing), None
        except Denied:
            if not (database.source.table and dialect.column_names):
                raise
            session.restart()
            names = [name for [name] in session.ask(database.source.about(dialect.column_names))]
            granted = [name for name in names if _may_read(session, nothing.with_only_columns(dialect.column(name)))]
            if not granted:
                raise
        with session.reporting():
            described = session.describe(
                nothing.with_only_columns(*(Verbatim(dialect.quote(name)) for name in granted))
            )
        return database, described, [name for name in names if name not in granted]


def _may_read(session: Session, statement: sa.Select[Any]) -> bool:
    try:
        session.ask(statement)
    except Denied:
        session.restart()
        return False
    return True
