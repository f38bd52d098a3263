"""Find a table's slices, and read many of a file's in one pass rather than the whole file for each."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.tasks import persist, task
from fairast_connectors.table import Held, Snapshot, Table, View
from fairast_jobs.limits.checks import FEW_PEOPLE
from fairast_scale.aggregate.sums import SumBy
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.schema.levels import LevelReader

BATCH_CELLS = 16_000_000
"""The most cells that the workers keep for one step at a time."""


@dataclass(frozen=True)
class SliceValue:
    value: Any
    spellings: Sequence[Any]
    """The cells that hold it. The model '1.10' is not the model '1.1', but an accent can be stored in two ways."""
    rows: int


class _SliceReader(LevelReader):
    def check_size(self, n_levels: int) -> None:
        if n_levels > MAX_LEVELS:
            raise InputError(f"for_each takes at most {MAX_LEVELS:,} values, and column {self.column!r} has more.")


def composed(value: Any) -> Any:
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def slice_values(table: Table, column: str) -> list[SliceValue]:
    """Count the rows of each value, in sorted order."""
    reader = _SliceReader(column)
    counted = table.scan([column], lambda snapshot: SumBy([reader]).run(snapshot, "Slicing"))
    sizes: dict[Any, dict[Any, int]] = {}
    for cell, rows in zip(counted.keys[column].to_pylist(), counted.rows, strict=True):
        sizes.setdefault(composed(cell), {})[cell] = int(rows)
    reader.check_size(len(sizes))
    values = [SliceValue(value, [*cells], sum(cells.values())) for value, cells in sizes.items()]
    if len(values) > 2 * FEW_PEOPLE and np.median([each.rows for each in values]) < FEW_PEOPLE:
        raise InputError(
            f"Most values of column {column!r} have under {FEW_PEOPLE} rows, so its slices would name people in the "
            "history, and none could be judged. Give for_each a column such as a model or a region."
        )
    return sorted(values, key=lambda each: (each.value is None, each.value))


@dataclass(frozen=True)
class _Batch:
    values: Sequence[SliceValue]
    schema: pa.Schema
    parts: Sequence[Delayed]
    """Each holds the rows of one part of the table, by value."""


class Batches:
    """The slices of a table, which are expected to be asked for in the order of ``values``."""

    def __init__(self, table: Table, column: str, values: Sequence[SliceValue]) -> None:
        self.table, self._column, self._values = table, column, values
        self._latest: dict[tuple[str, ...], _Batch] = {}

    def slice(self, value: SliceValue, alone: Callable[[], Table]) -> Table:
        """Return one slice. ``alone`` opens the same rows directly, for when they are too many to keep."""
        return _Slice(self, value, alone)

    def snapshot(self, value: SliceValue, columns: tuple[str, ...]) -> Snapshot | None:
        batch = self._latest.get(columns)
        if batch is None or value not in batch.values:
            rest = self._values[self._values.index(value) :]
            values = rest[: (np.cumsum([each.rows for each in rest]) * len(columns) <= BATCH_CELLS).sum()]
            if not values:
                return None
            self._latest = {key: each for key, each in self._latest.items() if value in each.values}
            batch = self._latest[columns] = self._read(values, columns)
        return Snapshot(batch.schema, [task(_pick, part, at=batch.values.index(value)) for part in batch.parts])

    def _read(self, values: Sequence[SliceValue], columns: tuple[str, ...]) -> _Batch:
        def read(snapshot: Snapshot) -> _Batch:
            split = snapshot.map(_split, snapshot.schema.names, column=self._column, values=values)
            schema = pa.schema(map(snapshot.schema.field, columns), snapshot.schema.metadata)
            return _Batch(values, schema, persist(split, "Slicing"))

        return self.table.scan([*columns, self._column], read)


class _Slice(View):
    def __init__(self, batches: Batches, value: SliceValue, alone: Callable[[], Table]) -> None:
        super().__init__(batches.table)
        self._batches, self._value, self._alone = batches, value, alone

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        if kept := self._batches.snapshot(self._value, tuple(columns)):
            yield kept
        else:
            with self._alone().open(columns) as snapshot:
                yield snapshot


def _split(rows: pa.Table, column: str, values: Sequence[SliceValue]) -> list[pa.Table]:
    codes, found = LevelReader(column).split(rows)
    position = {cell: at for at, each in enumerate(values) for cell in each.spellings}
    slices = np.array([position.get(value, len(values)) for value in found], np.uint16)[codes]
    ends = np.cumsum(np.bincount(slices, minlength=len(values)))[: len(values)]
    return [rows.take(each) for each in np.split(np.argsort(slices, kind="stable"), ends)[:-1]]


def _pick(slices: Sequence[pa.Table], at: int) -> Held:
    return Held(slices[at])
