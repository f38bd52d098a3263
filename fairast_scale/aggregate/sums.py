"""Sums by keys: the `GROUP BY` that counts, moments and quantiles are made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import GroupBy, Key, Term, Totals, Value, columns_of
from fairast_connectors.columns import with_plain_text
from fairast_connectors.runtime.errors import InputError
from fairast_scale.aggregate.aggregation import Aggregation
from fairast_scale.aggregate.batch import Batch, By
from fairast_scale.arrays import Codes, Floats
from fairast_scale.limits import MAX_CELLS
from fairast_scale.schema.cells import combine
from fairast_scale.schema.levels import LevelReader


@dataclass(frozen=True)
class Grouped:
    """Totals for each cell, in no particular order. Spellings are not merged yet, so one group may be several cells."""

    keys: pa.Table
    """The key columns of one row of each cell. Read them as any rows: ``groups.encode(keys)``."""
    rows: Floats
    sums: Floats
    """[cell, term]."""
    least: Floats
    greatest: Floats
    """[cell, term], NaN where the term is always NULL."""

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(eq=False)
class SumBy(Aggregation[Any]):
    """Counts rows, adds up terms and finds their extremes, for each combination of keys. The answer is `Grouped`."""

    keys: Sequence[By]
    sums: Sequence[Term] = ()
    extremes: Sequence[Term] = ()
    most_cells: float = MAX_CELLS

    @property
    def key_columns(self) -> list[str]:
        return columns_of(Value(key.column) if isinstance(key, LevelReader) else key for key in self.keys)

    @property
    def columns(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.key_columns, *columns_of([*self.sums, *self.extremes])]))

    def chunk(self, batch: Batch) -> Any:
        cell, keys, n_cells = self._cells(batch)
        ends = [batch.evaluate(term) for term in self.extremes]
        rows = np.bincount(cell, minlength=n_cells).astype(np.float64)
        least, greatest = (_reduce(pick, cell, ends, n_cells) for pick in (np.fmin, np.fmax))
        return Grouped(keys, rows, self._add_up(batch, cell, n_cells), least, greatest)

    def _add_up(self, batch: Batch, cell: Codes, n_cells: int) -> Floats:
        sums = np.empty((n_cells, len(self.sums)))
        for at, term in enumerate(self.sums):
            sums[:, at] = np.bincount(cell, null_as_zero(batch.evaluate(term)), n_cells)
        return sums

    def combine(self, chunks: list[Any]) -> Any:
        if len(chunks) == 1:
            return chunks[0]
        fields = zip(*((each.rows, each.sums, each.least, each.greatest) for each in chunks), strict=True)
        rows, sums, least, greatest = map(np.concatenate, fields)
        joined = pa.concat_tables([each.keys for each in chunks]) if self.keys else pa.table({"": pa.nulls(len(rows))})
        cell, keys, n_cells = self._cells(Batch(joined))
        added = np.zeros((n_cells, sums.shape[1]))
        np.add.at(added, cell, sums)
        ends = _reduce(np.fmin, cell, list(least.T), n_cells), _reduce(np.fmax, cell, list(greatest.T), n_cells)
        return Grouped(keys, np.asarray(np.bincount(cell, rows, n_cells), np.float64), added, *ends)

    def _cells(self, batch: Batch) -> tuple[Codes, pa.Table, int]:
        """Return each row's cell, a row of each cell, and the number of cells."""
        if not self.keys:
            return np.zeros(len(batch), np.intp), pa.table({}), 1
        codes, sizes = zip(*map(batch.codes, self.keys), strict=True)
        cell, combinations = combine(codes, sizes)
        if len(combinations) > self.most_cells:
            raise InputError(
                f"The columns to count by have more than {self.most_cells:,} combinations. Name fewer, or use --bins."
            )
        # The first rows mostly show every cell.
        member = np.full(len(combinations), -1)
        for some in (cell[:8_192], cell):
            if (member < 0).any():
                member[some] = np.arange(len(some))
        return cell, take_rows(batch.rows.select(self.key_columns), member), len(member)

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy] | None:
        return [self._query(schema)]

    def _query(self, schema: pa.Schema) -> GroupBy:
        return GroupBy(tuple(_declared(key, schema) for key in self.keys), tuple(self.sums), tuple(self.extremes))

    def receive(self, answers: Iterator[Totals]) -> Any:
        answer = next(answers)
        totals = np.column_stack([column.cast(pa.float64(), safe=False).to_numpy() for column in answer.totals.columns])
        added, ends = np.split(totals, [1 + len(self.sums)], axis=1)
        added = np.where(np.isnan(added), 0, added)
        return Grouped(answer.keys, added[:, 0], added[:, 1:], ends[:, ::2], ends[:, 1::2])


def _declared(key: By, schema: pa.Schema) -> Key:
    return key.key(schema.field(key.column).type) if isinstance(key, LevelReader) else key


def _reduce(pick: np.ufunc, cell: Codes, columns: Sequence[Floats], n_cells: int) -> Floats:
    picked = np.full((len(columns), n_cells), np.nan)
    for into, column in zip(picked, columns, strict=True):
        pick.at(into, cell, column)
    return picked.T


def null_as_zero(values: Floats) -> Floats:
    null = np.isnan(values)
    return np.where(null, 0, values) if null.any() else values


def take_rows(rows: pa.Table, positions: Codes) -> pa.Table:
    """Take rows that can be joined with another part's: text gets one type, and is freed from its dictionary."""
    return with_plain_text(rows.take(positions))
