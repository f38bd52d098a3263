"""Let the slices of a table share their statements, so that the table is not scanned for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa
from dask.delayed import Delayed

from fairast_connectors.aggregation import GroupBy, Totals
from fairast_connectors.runtime.errors import SnapshotLost
from fairast_connectors.sql import sampling
from fairast_connectors.sql.columns import Column
from fairast_connectors.sql.conditions import OneOf
from fairast_connectors.sql.dry_run import DryRunOver, is_dry_run
from fairast_connectors.sql.expressions import Expression, Select, selecting
from fairast_connectors.sql.faults import RowsNeeded
from fairast_connectors.sql.grouping import GroupedSelect
from fairast_connectors.sql.pushdown import MAX_GROUPS, Pushdown
from fairast_connectors.sql.snapshot import DatabaseSnapshot
from fairast_connectors.sql.state import State
from fairast_connectors.sql.table import DatabaseTable
from fairast_connectors.sql.terms import Declined
from fairast_connectors.table import Held, Part, Snapshot

SMALL_ROWS = 100_000
"""A slice of no more rows is read, along with others, rather than given a statement of its own."""
BATCH_CELLS = 16_000_000
"""The most cells that one statement reads for several slices."""


@dataclass(frozen=True, eq=False)
class Slice:
    spellings: Sequence[Any]
    rows: int
    """About how many. It only serves to plan."""

    @property
    def is_small(self) -> bool:
        return self.rows <= SMALL_ROWS


class Slices:
    """The slices of one column, which are expected to be read in their order and with the same analyses."""

    def __init__(self, whole: DatabaseTable, column: str, slices: Sequence[Slice]) -> None:
        self.whole, self.column, self.slices = whole, column, slices
        self._start()
        self.key = self._settle((column,))[column]

    def _start(self) -> None:
        self.state = State(self.whole.database)
        self.cells: dict[object, pa.Table | None] = {}
        """By statement, for all slices. None where there were too many."""
        self.asked: set[object] = set()
        self.n_unverified = 0
        self.batches: dict[object, dict[Slice, pa.Table]] = {}
        self._columns: dict[tuple[str, ...], dict[str, Column]] = {}

    def close(self) -> None:
        self.state.close()

    def table(self, at: int) -> DatabaseTable:
        return self.whole.restricted([self.condition([self.slices[at]])], partial(self._open, self.slices[at]))

    @contextmanager
    def _open(self, slice: Slice, table: DatabaseTable, names: Sequence[str]) -> Iterator[Snapshot]:
        if self.state.is_lost:
            self._start()
        self.state.hold()
        try:
            with ExitStack() as held:
                pushdown = _SlicePushdown(self, slice, table.conditions, self._settle(tuple(names)))
                yield _SliceSnapshot(pushdown, table.pushes_down, table.connections, held)
        except RowsNeeded:
            raise
        except SnapshotLost:
            self.close()
            self._start()
            raise

    def _settle(self, names: tuple[str, ...]) -> dict[str, Column]:
        if names not in self._columns:
            self._columns[names] = self.whole.settled(names, self.state)
        return self._columns[names]

    def condition(self, slices: Sequence[Slice]) -> Expression:
        spellings = [spelling for each in slices for spelling in each.spellings]
        return OneOf(self.column, spellings).sql(self.key, self.whole.database.dialect)

    def values(self, slice: Slice) -> pa.Array:
        return pa.array(slice.spellings, self.key.type)

    @property
    def rows(self) -> Select:
        return self.state.source(self.whole.conditions).rows()

    def batch_from(self, first: Slice, most_rows: int, n_columns: int) -> list[Slice]:
        """Return the slices of like size from this one on, as far as so many rows of each fit in one result."""
        alike = [each for each in self.slices[self.slices.index(first) :] if each.is_small == first.is_small]
        cells = np.cumsum([min(each.rows, most_rows) for each in alike]) * (n_columns + 1)
        return alike[: max(1, int((cells <= BATCH_CELLS).sum()))]

    def split(self, rows: pa.Table, slices: Sequence[Slice]) -> dict[Slice, pa.Table]:
        """Deal out rows whose last column is the one that the table is sliced by."""
        last = rows.num_columns - 1
        owners = np.repeat(np.arange(len(slices)), [len(each.spellings) for each in slices])
        found = pc.index_in(rows.column(last), pa.concat_arrays(list(map(self.values, slices))))
        owner = np.append(owners, len(slices))[found.fill_null(-1).to_numpy()]
        pieces = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner, minlength=len(slices))))
        return {each: rows.remove_column(last).take(piece) for each, piece in zip(slices, pieces, strict=False)}


class _SlicePushdown(Pushdown):
    def __init__(
        self, slices: Slices, slice: Slice, conditions: Sequence[Expression], columns: Mapping[str, Column]
    ) -> None:
        super().__init__(slices.state, conditions, columns)
        self.slices, self.slice = slices, slice

    def aggregate(self, queries: Sequence[GroupBy]) -> list[Totals]:
        if self.slice.is_small and any(query.limit or query.where for query in queries):
            raise Declined
        self.slices.n_unverified += any(query.where for query in queries)
        return super().aggregate(queries)

    def group(self, queries: Sequence[GroupBy], **options: Any) -> tuple[GroupedSelect, pa.Table]:
        """Ask for all slices at once, unless the queries may have been built from this slice's own answers."""
        slices = self.slices
        columns = {**self.columns, slices.column: slices.key}
        grouping = GroupedSelect(queries, columns, self.dialect, also_by=slices.column, **options)
        statement = grouping.statement(slices.rows).limit(MAX_GROUPS + 1)
        # A check for changes is only good for what came before it.
        is_check = list(queries) == [GroupBy(())] and "described" not in options
        key = self.dialect.render(statement), slices.n_unverified if is_check else 0
        if key not in slices.cells and (key in slices.asked or not self.fingerprint):
            slices.cells[key] = None
            with suppress(Declined):
                self.check_forecast(grouping, slices.rows)
                cells = self.fetch("Count and add up, for all slices.", statement, grouping.columns)
                slices.cells[key] = cells if len(cells) <= MAX_GROUPS else None
        slices.asked.add(key)
        if (shared := slices.cells.get(key)) is not None:
            return grouping, grouping.of_slice(shared, slices.values(self.slice))
        if self.slice.is_small:
            raise Declined
        return super().group(queries, **options)

    def sample(self, share: float, seed: int) -> pa.Table:
        if self.slice.is_small:
            raise Declined
        self.slices.n_unverified += share >= 1
        return super().sample(share, seed)

    def draw(self, share: float, seed: int, hashed: Sequence[str]) -> pa.Table:
        slices, columns, size = self.slices, list(self.columns.values()), round(share * self.fingerprint[()])
        key = tuple(self.columns), size, seed, tuple(hashed)
        if self.slice not in slices.batches.get(key, ()):
            batch = slices.batch_from(self.slice, size, len(columns))
            shares = [(slices.condition([each]), sampling.threshold(min(1, size / each.rows))) for each in batch]
            statement = self.sampled(slices.rows, sa.case(*shares), seed, hashed, [*columns, slices.key])
            drawn = self.fetch(
                "Draw a sample of each slice.", statement.limit(4 * size * len(batch)), [*columns, slices.key]
            )
            slices.n_unverified += 1
            if len(drawn) == 4 * size * len(batch):
                return super().draw(share, seed, hashed)
            slices.batches[key] = slices.split(drawn, batch)
        return slices.batches[key][self.slice]

    def small_rows(self) -> pa.Table:
        slices, columns, key = self.slices, [*self.columns.values(), self.slices.key], tuple(self.columns)
        if self.slice not in slices.batches.get(key, ()):
            batch = slices.batch_from(self.slice, SMALL_ROWS, len(columns))
            statement = selecting(slices.rows.where(slices.condition(batch)), [each.value for each in columns])
            slices.batches[key] = slices.split(self.fetch("Read the small slices.", statement, columns), batch)
        if is_dry_run():
            raise DryRunOver
        return slices.batches[key][self.slice]


class _SliceSnapshot(DatabaseSnapshot):
    pushdown: _SlicePushdown

    def can_read(self) -> bool:
        return self.state.is_held and not self.state.is_lost if self.pushdown.slice.is_small else super().can_read()

    def read(self) -> Sequence[Part | Delayed]:
        if self.pushdown.slice.is_small:
            self.pushes_down = False
            return [Held(self.pushdown.small_rows())]
        if not self.pushdown.fingerprint:
            self.state = self.held.enter_context(closing(State(self.state.database)))
        return super().read()

    def release(self) -> None:
        if self.state is not self.pushdown.state:
            super().release()
