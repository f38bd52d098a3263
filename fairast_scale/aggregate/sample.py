"""Draw a bounded sample of rows that is the same for any partitioning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.tasks import compute
from fairast_connectors.table import Held, Snapshot, Table
from fairast_scale.aggregate.aggregation import Aggregation
from fairast_scale.aggregate.batch import Batch
from fairast_scale.aggregate.sums import take_rows
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.hashing import hash_rows, hash_values, uniform


@dataclass(frozen=True)
class Drawn:
    """Rows in the order of their draws. Rows with one draw are kept once."""

    rows: pa.Table
    draws: Floats
    copies: Codes
    stratum: Codes


@dataclass(frozen=True)
class BottomK(Aggregation[Drawn]):
    """The rows with the least draws, in each stratum."""

    reads: Sequence[str]
    size: int
    draw: Callable[[pa.Table], Floats]
    """Gives each row a number that depends on the row alone, such as `draw_by_content`."""
    stratify: Callable[[pa.Table], Codes] | None = None
    """Gives each row its stratum, or a negative number to leave it out."""

    @property
    def columns(self) -> Sequence[str]:
        return self.reads

    def chunk(self, batch: Batch) -> Drawn:
        rows = batch.rows.select(self.reads)
        stratum = self.stratify(rows) if self.stratify else np.zeros(len(rows), np.intp)
        return self._least(rows, self.draw(rows), None, stratum)

    def combine(self, chunks: list[Drawn]) -> Drawn:
        arrays = map(np.concatenate, zip(*((each.draws, each.copies, each.stratum) for each in chunks), strict=True))
        return self._least(pa.concat_tables(each.rows for each in chunks), *arrays)

    def _least(self, rows: pa.Table, draws: Floats, copies: Codes | None, stratum: Codes) -> Drawn:
        usable = np.flatnonzero(stratum >= 0)
        distinct, first, index = np.unique(draws[usable], return_index=True, return_inverse=True)
        counted = np.bincount(index, None if copies is None else copies[usable], len(distinct)).astype(np.int64)
        kept = rank_within(stratum[usable[first]]) < self.size
        chosen = usable[first[kept]]
        return Drawn(take_rows(rows, chosen), distinct[kept], counted[kept], stratum[chosen])


def draw_by_content(rows: pa.Table, seed: int) -> Floats:
    return uniform(hash_rows(rows, rows.column_names, hash_values), seed)


def rank_within(strata: Codes) -> Codes:
    """Number each row among those of its stratum, from 0."""
    sizes = np.bincount(strata)
    ranks = np.empty(len(strata), np.int64)
    by_stratum = np.argsort(strata.astype(np.min_scalar_type(len(sizes))), kind="stable")
    ranks[by_stratum] = np.arange(len(strata)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ranks


def sample_rows(table: Table, snapshot: Snapshot, total: int, size: int, seed: int) -> pa.Table:
    """Draw up to ``size`` of a snapshot's ``total`` rows, evenly, in the cheapest way that the source allows."""
    random, columns = np.random.default_rng(seed), snapshot.schema.names
    # A table that fits is put in the order of its content, so that it gives one result from every source.
    if table.ordered and snapshot.part_rows and size < total:
        starts = np.cumsum([0, *snapshot.part_rows])
        chosen = np.sort(random.choice(total, size, replace=False))
        pieces = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
        positions = [piece - start for piece, start in zip(pieces, starts[:-1], strict=True)]
        return pa.concat_tables(compute(snapshot.take(positions), "Sampling"))
    if (drawn := snapshot.sample(min(1, size / total), seed)) is not None:
        snapshot = held(drawn)
    distinct = BottomK(columns, size, partial(draw_by_content, seed=seed)).run(snapshot, "Sampling")
    ends = np.cumsum(distinct.copies)
    chosen = random.choice(ends[-1], min(size, ends[-1]), replace=False)
    return distinct.rows.take(np.searchsorted(ends, np.sort(chosen), side="right"))


def held(rows: pa.Table) -> Snapshot:
    """Present rows that are in memory as a snapshot."""
    return Snapshot(rows.schema, [Held(rows)])
