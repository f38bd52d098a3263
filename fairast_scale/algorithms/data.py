"""The arrays that algorithms learn from and decide on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.stats.rates import count_outcomes

State = dict[str, Any]
"""What was learned: arrays, numbers, strings, and lists and dictionaries of those. Never rows."""

NO_GROUP = -1
NEVER_HELD_OUT = -1
"""The fold of a row that every model is fitted to."""
_BLOCK_CELLS = 1 << 18


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows into runs whose temporaries stay in the processor's cache."""
    size = max(256, _BLOCK_CELLS // max(width, 1))
    return (slice(start, start + size) for start in range(0, n_rows, size))


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """All that a decision may depend on."""

    x: Floats
    """[row, column], finite."""
    group: Codes
    """From 0, or `NO_GROUP` for unknown and unseen ones. So a table's last row is their rule."""
    scores: Floats | None = None
    """The base model's scores, where they are already known."""

    def __len__(self) -> int:
        return len(self.group)

    def regrouped(self, into: Codes) -> Self:
        return replace(self, group=np.append(into, NO_GROUP)[self.group])


@dataclass(frozen=True, kw_only=True)
class Rows(Inputs):
    y: Flags
    n_groups: int
    person: Keys | None = None
    """Scrambled keys, shared by the rows of one person."""

    def take(self, which: Any) -> Rows:
        arrays: dict[str, Any] = {
            name: each[which] for name, each in vars(self).items() if isinstance(each, np.ndarray)
        }
        return replace(self, **arrays)

    def folds(self, n_folds: int) -> Codes:
        """Deal the rows to folds, keeping a person's rows together so that no model is judged on someone it saw."""
        if self.person is not None:
            return (self.person % np.uint64(n_folds)).astype(np.int8)
        fold = np.empty(len(self), np.int8)
        fold[np.argsort(2 * self.slot + self.y, kind="stable")] = np.arange(len(self)) % n_folds
        return fold

    @property
    def slot(self) -> Codes:
        """The group, with `NO_GROUP` numbered last."""
        return np.where(self.group < 0, self.n_groups, self.group)

    def counts(self, chance: Floats | Flags, among: Any = slice(None)) -> Floats:
        """Return expected counts indexed [slot, truth, decision]."""
        return count_outcomes(self.slot[among], self.y[among], chance[among], n_groups=self.n_groups + 1)

    def sizes(self) -> Floats:
        """Return the rows indexed [slot, truth]."""
        return self.counts(self.y).sum(axis=-1)


@dataclass(frozen=True)
class Fit:
    """What tuning found."""

    state: State
    held_out: Floats | None = None
    """Counts indexed [slot, truth, decision], on training rows that the scores were not fitted to."""
    frontier: tuple[Fit, ...] = ()
    """The same algorithm at other strengths, weakest first."""


def sum_rows_by(x: Floats, cell: Codes, n_cells: int) -> Floats:
    """Add up the rows of ``x`` by cell."""
    from scipy.sparse import csc_array

    members = csc_array((np.ones(len(cell)), cell, np.arange(len(cell) + 1)), shape=(n_cells, len(cell)))
    return np.asarray(members @ x)


@dataclass(frozen=True)
class Layout:
    """What each column of ``x`` is."""

    origin: Codes
    """The table column that it comes from. A category's indicators share one."""
    numeric: Flags
    """It holds an ordered number."""
    protected: Flags
    score: int | None = None
    """The column that holds an existing model's score, if that is to be the base model."""
    columns: Sequence[State] = ()
    """How to turn ``x`` back into the table's columns; see `frames`."""

    def unprotected(self) -> Codes:
        return np.flatnonzero(~self.protected)

    def similarity_space(self, x: Floats) -> tuple[Floats, Codes]:
        """Return the unprotected columns as min-max scaled numbers and as category codes."""
        numbers = x[:, self.numeric & ~self.protected]
        numbers = (numbers - numbers.min(axis=0)) / np.where(np.ptp(numbers, axis=0) > 0, np.ptp(numbers, axis=0), 1)
        categorical = np.setdiff1d(self.origin[~self.protected], self.origin[self.numeric])
        codes = np.empty((len(x), len(categorical)), np.int64)
        for at, origin in enumerate(categorical):
            block = x[:, self.origin == origin]
            codes[:, at] = np.unique(block @ np.arange(1.0, block.shape[1] + 1), return_inverse=True)[1]
        return numbers, codes


def keep_columns(x: Floats, columns: Codes) -> Floats:
    """Select columns, without a copy when that is all of them."""
    return x if len(columns) == x.shape[1] else x.take(columns, axis=1)
