"""A count table: sums for each combination of levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.levels import Levels


def combine(codes: Sequence[Codes], sizes: Sequence[int]) -> tuple[Codes, Codes]:
    """Number the combinations that occur in columns of codes from 0 to their size, in sorted order.

    Returns each row's combination, and the combinations as rows of codes.
    """
    if (n_cells := prod(map(int, sizes))) < 1 << 15:
        return _combine_few(codes, sizes, n_cells)
    cell: Codes = np.zeros(len(codes[0]), np.intp)
    keys: Codes = np.zeros((1, 0), np.intp)
    for column, size in zip(codes, sizes, strict=True):
        cell = cell * size + column
        if len(keys) * size <= max(len(cell), 1 << 16):
            occurs = np.bincount(cell, minlength=len(keys) * size) > 0
            used, cell = np.flatnonzero(occurs), (np.cumsum(occurs) - 1).take(cell)
        else:
            used, cell = np.unique(cell, return_inverse=True)
        keys = np.column_stack([keys[used // size], used % size])
    return cell, keys


def _combine_few(codes: Sequence[Codes], sizes: Sequence[int], n_cells: int) -> tuple[Codes, Codes]:
    """Where all combinations fit a small table, they are renumbered once, and not after each column."""
    narrow = codes[0].astype(np.int16)
    for column, size in zip(codes[1:], sizes[1:], strict=True):
        narrow *= int(size)
        np.add(narrow, column, out=narrow, casting="unsafe")
    cell, occurs = narrow.astype(np.intp), np.zeros(n_cells, bool)
    occurs[cell] = True
    keys = np.column_stack(np.unravel_index(np.flatnonzero(occurs), sizes))
    return (np.cumsum(occurs) - 1).take(cell, mode="clip", out=cell), keys


def sum_by(cell: Codes, amounts: Floats, n_cells: int) -> Floats:
    """Add up each column of ``amounts`` by cell."""
    return np.column_stack([np.bincount(cell, column, n_cells) for column in amounts.T])


@dataclass(frozen=True)
class Cells:
    """A count table: sums for each combination of levels that occurs."""

    levels: tuple[Levels, ...]
    keys: Codes
    """[cell, column] -> level, or -1 for unknown."""
    sums: Floats

    @property
    def rows(self) -> Codes:
        return self.sums[:, 0].astype(np.int64)

    @property
    def notes(self) -> list[str]:
        return [note for each in self.levels for note in each.notes]

    def column(self, name: str) -> tuple[Levels, Codes]:
        """Return a column's levels, and each cell's code among them."""
        at = [each.column for each in self.levels].index(name)
        return self.levels[at], self.keys[:, at]
