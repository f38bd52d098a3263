"""Count rows by the values of a few columns, in one pass or inside the database."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.passes import Passes
from fairast_scale.arrays import Codes, Floats
from fairast_scale.limits import MAX_CELLS
from fairast_scale.schema.cells import Cells, combine, sum_by
from fairast_scale.schema.levels import LevelReader, Levels


@dataclass(frozen=True)
class Tally:
    """Sums for each combination of values as they are spelled. Tallies of parts add up."""

    values: list[list[Any]]
    keys: Codes
    """[cell, column] -> index into ``values[column]``."""
    sums: Floats
    """[cell, amount]. The first amount is the number of rows."""

    @classmethod
    def of(cls, rows: pa.Table, amounts: Floats | None = None, *, readers: Sequence[LevelReader]) -> Tally:
        """Tally rows. ``amounts`` is [row, amount], led by how many rows each stands for; by default one."""
        return cls.of_codes([reader.split_to_tally(rows) for reader in readers], amounts)

    @classmethod
    def of_codes(cls, columns: Sequence[tuple[Codes, list[Any]]], amounts: Floats | None = None) -> Tally:
        values = [each for _, each in columns]
        cell, keys = combine([codes for codes, _ in columns], [len(each) for each in values])
        if len(keys) > MAX_CELLS:
            raise InputError(
                f"The columns to count by have more than {MAX_CELLS:,} combinations. Name fewer, or use --bins."
            )
        if amounts is None:
            return cls(values, keys, np.bincount(cell, minlength=len(keys))[:, None].astype(np.float64))
        return cls(values, keys, sum_by(cell, amounts, len(keys)))

    @classmethod
    def merge(cls, tallies: Sequence[Tally]) -> Tally:
        columns = []
        for at in range(len(tallies[0].values)):
            index: dict[Any, int] = {}
            codes = [
                np.array([index.setdefault(value, len(index)) for value in tally.values[at]], int)[tally.keys[:, at]]
                for tally in tallies
            ]
            columns.append((np.concatenate(codes), list(index)))
        return cls.of_codes(columns, np.concatenate([tally.sums for tally in tallies]))

    def resolve(self, readers: Sequence[LevelReader]) -> Cells:
        """Merge spellings and sort, so that the outcome is the same for any source and partitioning."""
        if not self.sums[:, 0].sum():
            raise InputError("The table has no rows. Check the source and any --where condition.")
        levels, codes = [], []
        for reader, values, indices in zip(readers, self.values, self.keys.T, strict=True):
            counts: Counter[Any] = Counter()
            for value, rows in zip(values, np.bincount(indices, self.sums[:, 0], len(values)), strict=True):
                counts[value] += int(rows)
            levels.append(Levels.resolve(reader, +counts))
            codes.append(np.array([levels[-1].code(value) + 1 for value in values])[indices])
        cell, keys = combine(codes, [len(each.values) + 1 for each in levels])
        return Cells(tuple(levels), keys - 1, sum_by(cell, self.sums, len(keys)))


def count_cells(source: Snapshot | Passes, readers: Sequence[LevelReader]) -> Cells:
    """Count the rows for each combination of the readers' levels, with their weights if the passes have any."""
    columns = list(dict.fromkeys(reader.column for reader in readers))
    passes = source if isinstance(source, Passes) else Passes(source, columns)
    return passes.fold(columns, partial(Tally.of, readers=readers), Tally.merge, "Counting").resolve(readers)
