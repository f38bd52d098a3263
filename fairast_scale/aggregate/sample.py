"""Draw a bounded sample of rows that is the same for any partitioning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table import Snapshot
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.hashing import hash_rows, uniform
from fairast_scale.schema.values import is_text


def sample_by_position(snapshot: Snapshot, part_rows: Sequence[int], size: int, seed: int) -> pa.Table:
    """Draw from a table whose rows keep their order."""
    starts = np.cumsum([0, *part_rows])
    chosen = np.sort(np.random.default_rng(seed).choice(starts[-1], min(size, starts[-1]), replace=False))
    pieces = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
    positions = [piece - start for piece, start in zip(pieces, starts[:-1], strict=True)]
    return pa.concat_tables(compute(snapshot.map(_take, snapshot.schema.names, positions), "Sampling"))


def sample_by_content(snapshot: Snapshot, size: int, seed: int) -> pa.Table:
    """Draw from a table whose rows come in any order: distinct rows by their hashes, then copies of those."""
    parts = snapshot.map(_Distinct.of_part, snapshot.schema.names, size=size, seed=seed)
    [distinct] = compute([reduce_tree(partial(_Distinct.merge, size=size), parts)], "Sampling")
    ends = np.cumsum(distinct.copies)
    chosen = np.random.default_rng(seed).choice(ends[-1], min(size, ends[-1]), replace=False)
    return distinct.rows.take(np.searchsorted(ends, np.sort(chosen), side="right"))


def _take(rows: pa.Table, positions: Codes) -> pa.Table:
    """Text gets one type, which also frees the rows from their part's dictionaries."""
    plain = [each.with_type(pa.large_string()) if is_text(each.type) else each for each in rows.schema]
    return rows.take(positions).cast(pa.schema(plain))


@dataclass(frozen=True)
class _Distinct:
    """The distinct rows with the least draws, in that order, and how often each occurs."""

    rows: pa.Table
    draws: Floats
    copies: Codes

    @classmethod
    def of(cls, rows: pa.Table, draws: Floats, copies: Codes | None, size: int) -> _Distinct:
        distinct, first, index = np.unique(draws, return_index=True, return_inverse=True)
        return cls(_take(rows, first[:size]), distinct[:size], np.bincount(index, copies)[:size].astype(np.int64))

    @classmethod
    def of_part(cls, rows: pa.Table, size: int, seed: int) -> _Distinct:
        return cls.of(rows, uniform(hash_rows(rows, rows.column_names), seed), None, size)

    @classmethod
    def merge(cls, parts: Sequence[_Distinct], size: int) -> _Distinct:
        draws, copies = map(np.concatenate, zip(*((each.draws, each.copies) for each in parts), strict=True))
        return cls.of(pa.concat_tables(each.rows for each in parts), draws, copies, size)
