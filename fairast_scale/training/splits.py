"""Stratified splits and samples, drawn across partitions in one pass.

Every row draws a number from its key. Within each stratum (group x label), the 70% with the lowest
draws are for training. Parts send a little more than their share to one task, which finds the exact cut.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.tasks import task
from fairast_connectors.table import Snapshot
from fairast_scale.arrays import Codes, Flags, Floats, Keys, divide
from fairast_scale.schema.hashing import hash_rows, uniform
from fairast_scale.training.people import People, PeopleReader
from fairast_scale.training.row_keys import RowKeys

TRAINING_SHARE = 0.7
NEIGHBOUR_ROWS, NEIGHBOUR_COLUMNS = 20_000, 100
_SIDE, _NEIGHBOURS, _RUNS = 1, 2, 10


@dataclass(frozen=True)
class TestSide:
    """Tells the test rows from the training rows."""

    __test__ = False

    cuts: Floats
    seed: int

    def holds(self, strata: Codes, keys: Keys) -> Flags:
        return np.asarray((strata >= 0) & (uniform(keys, self.seed, _SIDE) > self.cuts[strata]))


@dataclass(frozen=True)
class Split:
    pool: People
    """The training rows, or a stratified sample of them, in random order."""
    test: TestSide
    neighbours: People
    """The test rows on which the individual measures are taken."""


@dataclass(frozen=True)
class Splitter:
    reader: PeopleReader
    keys: RowKeys
    sizes: Codes
    """Usable rows in each stratum."""
    most_rows: int

    @property
    def training_rows(self) -> Codes:
        return np.round(TRAINING_SHARE * self.sizes).astype(np.int64)

    @property
    def sampled(self) -> bool:
        return bool(self.training_rows.sum() > self.most_rows)

    @property
    def quotas(self) -> Codes:
        return np.ceil(self.training_rows * min(1, self.most_rows / self.training_rows.sum())).astype(np.int64)

    @property
    def neighbour_rows(self) -> int:
        """Among many columns every pair must be compared, so a wide table affords fewer rows."""
        return int(NEIGHBOUR_ROWS * min(1, np.sqrt(NEIGHBOUR_COLUMNS / len(self.reader.features))))

    def draw(self, snapshot: Snapshot, contexts: Sequence[Any], seed: int) -> Delayed:
        """Defer the `Split` for one seed."""
        return task(self._merge, snapshot.map(self._draw_part, snapshot.schema.names, contexts, seed=seed), seed=seed)

    def _for_neighbours(self, keys: Keys, seed: int) -> Flags:
        share = 1.1 * self.neighbour_rows / ((1 - TRAINING_SHARE) * self.sizes.sum())
        return uniform(keys, seed, _NEIGHBOURS) < share

    def _limits(self) -> Floats:
        quotas = self.quotas
        if self.keys.repeats:
            return np.full(len(quotas), TRAINING_SHARE * min(1, self.most_rows / self.training_rows.sum()))
        return divide(quotas + 7 * np.sqrt(quotas) + 30, self.sizes)

    def _draw_part(self, rows: pa.Table, context: Any, seed: int) -> People:
        strata, keys = self.reader.strata(rows), self.keys.of(rows, context)
        wanted = (uniform(keys, seed, _SIDE) <= self._limits()[strata]) | self._for_neighbours(keys, seed)
        return self.reader.read(rows, strata, keys, wanted & (strata >= 0))

    def _merge(self, parts: Sequence[People], seed: int) -> Split:
        people = People.join(parts)
        draws, strata = uniform(people.key, seed, _SIDE), people.stratum
        cuts = np.full(len(self.sizes), TRAINING_SHARE)
        if self.keys.repeats:
            # One cut for all strata keeps a person's rows on one side; their content puts them in order.
            order = np.lexsort((strata, hash_rows(people.features, people.features.column_names), draws))
            pool = order[draws[order] <= self._limits()[0]]
        else:
            order = np.argsort(draws)
            pool = order[_ranks(strata[order]) < self.quotas[strata[order]]]
            cuts[self.quotas == self.training_rows] = -1
            np.maximum.at(cuts, strata[pool], draws[pool])
        test = TestSide(cuts, seed)
        chosen = order[(test.holds(strata, people.key) & self._for_neighbours(people.key, seed))[order]]
        chosen = chosen[np.argsort(uniform(people.key[chosen], seed, _NEIGHBOURS), kind="stable")]
        return Split(people.take(pool), test, people.take(chosen[: self.neighbour_rows]))


def stratified_order(people: People, seed: int, run: int) -> Codes:
    """Shuffle the rows so that any stretch of them holds each stratum in proportion."""
    order = np.argsort(uniform(people.key, seed, _RUNS + run), kind="stable")
    strata = people.stratum[order]
    return order[np.argsort((_ranks(strata) + 0.5) / np.bincount(strata)[strata], kind="stable")]


def _ranks(strata: Codes) -> Codes:
    """Number each row among those of its stratum."""
    sizes = np.bincount(strata)
    ranks = np.empty(len(strata), np.int64)
    by_stratum = np.argsort(strata.astype(np.min_scalar_type(len(sizes))), kind="stable")
    ranks[by_stratum] = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ranks
