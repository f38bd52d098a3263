"""Read many slices of a file in one pass. A condition for each would read the whole file as often as it has slices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.tasks import persist, task
from fairast_connectors.table import Held, Snapshot, Table
from fairast_scale.schema.levels import LevelReader

BATCH_CELLS = 16_000_000
"""The most cells that the workers keep for one step at a time."""


@dataclass(frozen=True)
class _Batch:
    values: Sequence[Any]
    schema: pa.Schema
    parts: Sequence[Delayed]
    """Each holds the rows of one part of the table, by value."""


class Batches:
    """The slices of a table, which are expected to be asked for in the order of ``sizes``."""

    def __init__(self, table: Table, column: str, sizes: Mapping[Any, int]) -> None:
        self.table, self._column, self._sizes = table, column, sizes
        self._latest: dict[tuple[str, ...], _Batch] = {}

    def slice(self, value: Any, alone: Callable[[], Table]) -> Table:
        """Return one slice. ``alone`` opens the same rows directly, for when they are too many to keep."""
        return _Slice(self, value, alone)

    def snapshot(self, value: Any, columns: tuple[str, ...]) -> Snapshot | None:
        batch = self._latest.get(columns)
        if batch is None or value not in batch.values:
            values = self._fitting(value, len(columns))
            if len(values) < 2:
                return None
            self._latest = {key: each for key, each in self._latest.items() if value in each.values}
            batch = self._latest[columns] = self._read(values, columns)
        return Snapshot(batch.schema, [task(_pick, part, at=batch.values.index(value)) for part in batch.parts])

    def _fitting(self, first: Any, n_columns: int) -> list[Any]:
        rest = list(dropwhile(lambda value: value != first, self._sizes))
        return rest[: (np.cumsum([self._sizes[value] for value in rest]) * n_columns <= BATCH_CELLS).sum()]

    def _read(self, values: list[Any], columns: tuple[str, ...]) -> _Batch:
        def read(snapshot: Snapshot) -> _Batch:
            split = snapshot.map(_split, snapshot.schema.names, column=self._column, values=values)
            return _Batch(values, pa.schema(map(snapshot.schema.field, columns)), persist(split, "Slicing"))

        return self.table.scan([*columns, self._column], read)


class _Slice(Table):
    def __init__(self, batches: Batches, value: Any, alone: Callable[[], Table]) -> None:
        self._batches, self._value, self._alone = batches, value, alone
        whole = batches.table
        self.name, self.columns, self.index_columns = whole.name, whole.columns, whole.index_columns
        self.notes, self.ordered, self.locations = whole.notes, whole.ordered, whole.locations

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        if kept := self._batches.snapshot(self._value, tuple(columns)):
            yield kept
        else:
            with self._alone().open(columns) as snapshot:
                yield snapshot


def _split(rows: pa.Table, column: str, values: Sequence[Any]) -> list[pa.Table]:
    codes, found = LevelReader(column).split(rows)
    position = {value: at for at, value in enumerate(values)}
    slices = np.array([position.get(value, len(values)) for value in found], np.uint16)[codes]
    ends = np.cumsum(np.bincount(slices, minlength=len(values)))[: len(values)]
    return [rows.take(each) for each in np.split(np.argsort(slices, kind="stable"), ends)[:-1]]


def _pick(slices: Sequence[pa.Table], at: int) -> Held:
    return Held(slices[at])
