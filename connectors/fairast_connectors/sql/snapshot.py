"""A table in a database, and one consistent read of it."""

from __future__ import annotations

import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import InputError, SnapshotLost, listing
from fairast_connectors.runtime.tasks import active_client
from fairast_connectors.sql import statements
from fairast_connectors.sql.backend import Backend, Shared
from fairast_connectors.sql.faults import Dropped, Refused, interruptible, retrying
from fairast_connectors.sql.spool import Spool, dealt
from fairast_connectors.sql.statements import INTEGER, TEXT, Column, Expression, schema_of, selecting
from fairast_connectors.table import GroupedCounts, Part, Snapshot, Table

CONNECTIONS = 16
MAX_GROUPS = 200_000
PROBE_ROWS, PROBE_GROUPS = 100_000, 80_000
"""This many groups among the first rows foretell more than `MAX_GROUPS`."""


class DatabaseTable(Table):
    ordered = False

    def __init__(self, backend: Backend, connections: int | None) -> None:
        if connections is not None and connections < 1:
            raise InputError(f"--connections must be at least 1, not {connections}.")
        try:
            described = interruptible(backend.describe)
        except (Dropped, Refused) as error:
            raise InputError(str(error)) from None
        if repeated := [name for name, times in Counter(each.name for each in described).items() if times > 1]:
            raise InputError(f"The query has several columns named {listing(map(repr, repeated))}. Rename with AS.")

        self.backend, self.connections = backend, connections or CONNECTIONS
        self.name = f"{backend.address} ({backend.source.table or 'query'})"
        self._usable = {each.name: each for each in described if each.type is not None}
        self._left_out = [each.name for each in described if each.type is None]
        self._count_in_place = backend.counts_in_place
        self.columns = tuple(self._usable)
        if not self.columns:
            raise InputError(f"{self.name} has no column of numbers, text, dates or booleans.")
        if self._left_out:
            self.notes = (f"Left out, as their types cannot be features: {listing(map(repr, self._left_out))}.",)

    def require(self, columns: Sequence[str]) -> None:
        if unusable := [name for name in columns if name in self._left_out]:
            raise InputError(
                f"Column {unusable[0]!r} holds JSON, binary data, arrays or the like. "
                "Select a number or text from it with --query."
            )
        super().require(columns)

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        try:
            with ExitStack() as held:
                wanted = interruptible(partial(self.backend.settle, [self._usable[name] for name in columns]))
                yield DatabaseSnapshot(self.backend, wanted, self.connections, self._count_in_place, held)
            self._count_in_place = self.backend.counts_in_place
        except _CountedTooSoon:
            self._count_in_place = False
            raise
        except Refused as error:
            if self.backend.source.has_own_sql:
                raise InputError(str(error)) from None
            raise


class _CountedTooSoon(SnapshotLost):
    """Counts were taken from a state that no later statement can see. The next attempt counts from the rows."""


class DatabaseSnapshot(Snapshot):
    """Nothing is read until counts or parts are asked for.

    Unless the database shares a state between connections, a state is what one statement sees.
    """

    def __init__(
        self, backend: Backend, columns: Sequence[Column], connections: int, count_in_place: bool, held: ExitStack
    ) -> None:
        super().__init__(schema_of(columns), ())
        self._backend, self._columns = backend, {column.name: column for column in columns}
        self._connections, self._count_in_place, self._held = connections, count_in_place, held
        self._counted = False

    @cached_property
    def _shared(self) -> Shared | None:
        if self._connections == 1:
            return None
        return retrying(lambda: self._held.enter_context(self._backend.share(len(self._columns))))

    @property
    def parts(self) -> Sequence[Part | Delayed]:
        if not self._parts:
            self._parts = self._ranges(self._shared) if self._shared else self._stream()
        return self._parts

    def _ranges(self, shared: Shared) -> list[Part]:
        turn = self._held.enter_context(_turns(self._connections))
        return [_Range(shared.reader, self._columns, condition, turn) for condition in shared.ranges]

    def _stream(self) -> Sequence[Part | Delayed]:
        self._check_not_counted()
        statement = selecting(self._backend.everything(), [column.value for column in self._columns.values()])
        copy = partial(self._backend.copy, statement, self.schema)
        # Asked for now, so that a scheduler lost during the stream is reported rather than done without.
        client = active_client()
        spool = interruptible(lambda: retrying(lambda: Spool(copy)))
        self._held.callback(spool.close)
        parts = spool.parts(self.schema)
        if client is None:
            return parts
        on_workers = self._held.enter_context(dealt(parts, client))
        spool.close()
        return on_workers

    def _check_not_counted(self) -> None:
        if self._counted and not self._shared:
            raise _CountedTooSoon("The table was counted in one state, and cannot be read again in that state.")

    def count_by(self, columns: Sequence[str], weight: str | None = None) -> GroupedCounts | None:
        if not self._count_in_place or (self._parts and not self._shared):
            return None
        # Weights stored as text follow the engine's rules for numbers, which SQL does not know.
        if weight is not None and not _is_number(self._columns[weight].type):
            return None
        self._check_not_counted()
        keys = [self._columns[name] for name in columns]
        weights = None if weight is None else self._columns[weight]
        counts = interruptible(partial(_count, self._summariser, keys, weights))
        self._counted |= counts is not None
        return counts

    def sample(self, share: float, seed: int) -> pa.Table | None:
        if not (self._counted or self._shared):
            return None
        statement = self._summariser.sample([column.value for column in self._columns.values()], share, seed)
        return interruptible(partial(self._summariser.fetch, statement, self.schema))

    @property
    def _summariser(self) -> Backend:
        return self._shared.summariser if self._shared else self._backend


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _count(backend: Backend, columns: Sequence[Column], weight: Column | None) -> GroupedCounts | None:
    rows = backend.everything()
    keys = [backend.exact(column.value) if column.type == TEXT else column.value for column in columns]
    # A query may do all its work before its first row, so it is not run a second time just for a forecast.
    if backend.source.table:
        seen = backend.fetch(statements.count_distinct(rows, keys, PROBE_ROWS), pa.schema([("groups", INTEGER)]))
        if seen["groups"][0].as_py() > PROBE_GROUPS:
            return None
    statement, sums = statements.count_groups(rows, keys, backend.as_double(weight.value) if weight else None)
    counts = backend.fetch(statement.limit(MAX_GROUPS + 1), pa.schema([*schema_of(columns), *sums]))
    found = GroupedCounts(counts.select(range(len(keys))), counts.select(range(len(keys), counts.num_columns)))
    texts = (text for column in found.keys.columns if column.type == TEXT for text in column.unique().to_pylist())
    if len(counts) > MAX_GROUPS or any(len(text) >= backend.longest_key for text in texts if text):
        return None
    return found


Turn = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True, eq=False, repr=False)
class _Range:
    """A part that its task reads over a connection of its own."""

    backend: Backend
    columns: Mapping[str, Column]
    condition: Expression
    turn: Turn

    def __call__(self, names: Sequence[str]) -> pa.Table:
        columns = [self.columns[name] for name in names or list(self.columns)[:1]]
        statement = selecting(self.backend.everything().where(self.condition), [each.value for each in columns])
        with self.turn():
            return self.backend.fetch(statement, schema_of(columns)).select(names)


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
