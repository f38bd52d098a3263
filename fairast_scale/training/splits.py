"""Stratified splits and samples, drawn across partitions in one pass.

Every row draws a number from its key. Within each stratum (group x label), the 70% with the lowest
draws are for training. Parts send a little more than their share to one task, which finds the exact cut.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.tasks import persist, task
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.sample import rank_within
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.arrays import Codes, Flags, Floats, Keys, divide
from fairast_scale.schema.hashing import hash_rows, uniform
from fairast_scale.training.labelled import LabelledReader, LabelledRows
from fairast_scale.training.row_keys import RowKeys, plan_keys

TRAINING_SHARE = 0.7
MAX_TRAINING_ROWS, MAX_TRAINING_CELLS = 1_000_000, 100_000_000
TEST_SAMPLE_ROWS, TEST_SAMPLE_CELLS = 50_000, 8_000_000
_SIDE, _TEST_SAMPLE, _RUNS = 1, 2, 10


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
    pool: LabelledRows
    """The training rows, or a stratified sample of them, in random order."""
    test: TestSide
    test_sample: LabelledRows
    """The test rows, or some of them, in random order. The frontier and the individual measures are taken on these."""


@dataclass(frozen=True)
class Splitter:
    reader: LabelledReader
    keys: RowKeys
    sizes: Codes
    """Usable rows in each stratum."""
    most_rows: int

    @property
    def training_rows(self) -> Codes:
        return np.round(TRAINING_SHARE * self.sizes).astype(np.int64)

    def notes(self, pool: int) -> list[str]:
        if pool >= self.training_rows.sum() or self.training_rows.sum() <= self.most_rows:
            return []
        return [
            f"Models were fitted on a stratified sample of {pool:,} of the {self.training_rows.sum():,} training rows. "
            "Group measures cover every test row."
        ]

    @property
    def quotas(self) -> Codes:
        return np.ceil(self.training_rows * min(1, self.most_rows / self.training_rows.sum())).astype(np.int64)

    @property
    def test_sample_rows(self) -> int:
        return min(TEST_SAMPLE_ROWS, TEST_SAMPLE_CELLS // len(self.reader.features))

    def draw(self, snapshot: Snapshot, contexts: Sequence[Any], seed: int) -> Delayed:
        """Defer the `Split` for one seed."""
        return task(self._merge, snapshot.map(self._draw_part, snapshot.schema.names, contexts, seed=seed), seed=seed)

    def on_test_rows(
        self, rows: pa.Table, context: Any, side: TestSide, shared: Any, work: Any, **settings: Any
    ) -> Any:
        strata, keys = self.reader.strata(rows), self.keys.of(rows, context)
        return work(self.reader.read(rows, strata, keys, side.holds(strata, keys)), shared, **settings)

    def _in_test_sample(self, keys: Keys, seed: int) -> Flags:
        share = 1.1 * self.test_sample_rows / ((1 - TRAINING_SHARE) * self.sizes.sum())
        return uniform(keys, seed, _TEST_SAMPLE) < share

    def _limits(self) -> Floats:
        quotas = self.quotas
        if self.keys.repeats:
            return np.full(len(quotas), TRAINING_SHARE * min(1, self.most_rows / self.training_rows.sum()))
        return divide(quotas + 7 * np.sqrt(quotas) + 30, self.sizes)

    def _draw_part(self, rows: pa.Table, context: Any, seed: int) -> LabelledRows:
        strata, keys = self.reader.strata(rows), self.keys.of(rows, context)
        wanted = (uniform(keys, seed, _SIDE) <= self._limits()[strata]) | self._in_test_sample(keys, seed)
        return self.reader.read(rows, strata, keys, wanted & (strata >= 0))

    def _merge(self, parts: Sequence[LabelledRows], seed: int) -> Split:
        labelled = LabelledRows.join(parts)
        draws, strata = uniform(labelled.key, seed, _SIDE), labelled.stratum
        cuts = np.full(len(self.sizes), TRAINING_SHARE)
        if self.keys.repeats:
            # One cut for all strata keeps a person's rows on one side; their content puts them in order.
            order = np.lexsort((strata, hash_rows(labelled.features, labelled.features.column_names), draws))
            pool = order[draws[order] <= self._limits()[0]]
        else:
            order = np.argsort(draws)
            pool = order[rank_within(strata[order]) < self.quotas[strata[order]]]
            cuts[self.quotas == self.training_rows] = -1
            np.maximum.at(cuts, strata[pool], draws[pool])
        test = TestSide(cuts, seed)
        chosen = order[(test.holds(strata, labelled.key) & self._in_test_sample(labelled.key, seed))[order]]
        chosen = chosen[np.argsort(uniform(labelled.key[chosen], seed, _TEST_SAMPLE), kind="stable")]
        return Split(labelled.take(pool), test, labelled.take(chosen[: self.test_sample_rows]))


@dataclass(frozen=True)
class SplitTable:
    """One state of a table, and its split for the options' seed."""

    table: Table
    snapshot: Snapshot
    splitter: Splitter
    contexts: Sequence[Any]
    """What each part needs in order to key its rows."""
    split: Delayed
    """Held on a worker."""
    width: int
    """At most this many encoded columns."""

    @classmethod
    def of(
        cls,
        table: Table,
        snapshot: Snapshot,
        summary: LabelSummary,
        reader: LabelledReader,
        sizes: Codes,
        width: int,
        seed: int,
    ) -> SplitTable:
        """``sizes`` holds the reader's rows, indexed [group, label]."""
        keys, contexts = plan_keys(table, snapshot, summary)
        splitter = Splitter(reader, keys, sizes.ravel(), min(MAX_TRAINING_ROWS, MAX_TRAINING_CELLS // width))
        [split] = persist([splitter.draw(snapshot, contexts, seed)], "Splitting")
        return cls(table, snapshot, splitter, contexts, split, width)

    def map_test_rows(self, work: Callable[..., Any], split: Delayed, shared: Any, **settings: Any) -> list[Delayed]:
        """Defer ``work(test rows, shared, **settings)`` for each part."""
        inputs = ([each] * len(self.contexts) for each in (task(getattr, split, "test"), shared))
        columns = self.snapshot.schema.names
        return self.snapshot.map(self.splitter.on_test_rows, columns, self.contexts, *inputs, work=work, **settings)


def stratified_order(labelled: LabelledRows, seed: int, run: int) -> Codes:
    """Shuffle the rows so that any stretch of them holds each stratum in proportion."""
    order = np.argsort(uniform(labelled.key, seed, _RUNS + run), kind="stable")
    strata = labelled.stratum[order]
    return order[np.argsort((rank_within(strata) + 0.5) / np.bincount(strata)[strata], kind="stable")]
