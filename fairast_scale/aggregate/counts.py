"""Count rows, and add up their weights, by the levels of a few columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Bins, Number, Product
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.sums import Grouped, SumBy
from fairast_scale.arrays import Floats
from fairast_scale.schema.cells import Cells, combine, sum_by
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import numbers, tokens

ROWS, WEIGHED_ROWS, WEIGHT, SQUARED_WEIGHT = range(4)
"""The sums of a weighted count table. An unweighted one has the first alone."""

MAX_WEIGHT = 1e100
"""Past this, the square of a sum of weights could overflow."""


def number_in(column: str, spec: Spec, **details: Any) -> Number:
    """Declare a column as a number, with the codes that the user calls missing."""
    return Number(column, tokens(spec.missing_in(column)), **details)


def read_weights(rows: pa.Table, weight: Number) -> Floats:
    """Return the weights of some rows, NaN where missing, and refuse any that cannot be one."""
    weights = numbers(rows, weight.column, weight.missing)
    if len(unusable := weights[(weights < 0) | (weights >= MAX_WEIGHT)]):
        raise InputError(
            f"Weights must be finite and not negative, but column {weight.column!r} holds {unusable.min():g}. "
            f"If that means 'missing', pass --missing '{weight.column}={unusable.min():g}'."
        )
    return weights


class CountBy(SumBy):
    """The answer is `Cells`, with spellings merged and sorted: the same for any source and partitioning."""

    def __init__(self, readers: Sequence[LevelReader], weight: Number | None = None) -> None:
        if weight is None:
            super().__init__(readers)
        else:
            # The extra key sets missing and unusable weights apart.
            super().__init__([*readers, Bins(weight, (0, MAX_WEIGHT))], [weight, Product((weight, weight))])
        self.readers, self.weight = readers, weight

    def finalize(self, combined: Grouped) -> Cells:
        if not combined.rows.sum():
            raise InputError("The table has no rows. Check the source and any --where condition.")
        sums = combined.rows[:, None]
        if self.weight:
            weighed = ~np.isnan(read_weights(combined.keys, self.weight))
            sums = np.column_stack([combined.rows, combined.rows * weighed, combined.sums])
        levels, codes = [], []
        for reader in self.readers:
            indices, values = reader.split_to_tally(combined.keys)
            counts: Counter[Any] = Counter()
            for value, rows in zip(values, np.bincount(indices, combined.rows, len(values)), strict=True):
                counts[value] += int(rows)
            levels.append(Levels.resolve(reader, +counts))
            codes.append(np.array([levels[-1].code(value) + 1 for value in values])[indices])
        cell, keys = combine(codes, [len(each.values) + 1 for each in levels])
        return Cells(tuple(levels), keys - 1, sum_by(cell, sums, len(keys)))


def count_cells(snapshot: Snapshot, readers: Sequence[LevelReader], weight: Number | None = None) -> Cells:
    cells: Cells = CountBy(readers, weight).run(snapshot, "Counting")
    return cells
