"""The exact measures: every similar pair, and every row's nearest neighbours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import ceil
from typing import Any

import numpy as np

from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, slots, task
from fairast_scale.analyses.individual.aggregate.blocks import Blocks
from fairast_scale.analyses.individual.aggregate.search import NeighbourSearch
from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.nearest import CONSISTENCY_ROWS, Shells
from fairast_scale.neighbors.pairs import TreeBlock, count_pairs, majority

Intervals = Mapping[str, tuple[float, float]]

TASK_SECONDS = 0.5
TASKS_PER_SLOT = 100

_UNIT = 2.0**30


@dataclass(frozen=True)
class SimilarPairs:
    pairs: Codes
    """[kind, kind] -> similar pairs. It is symmetric, and the diagonal counts each pair twice."""
    changed: Codes
    """[kind] -> rows that relabelling changes."""
    flips: Sequence[Mapping[int, Any]] = ()
    """[block][part] -> a packed bit for each entry that the part sent: whether relabelling changes it."""
    intervals: Intervals = field(default_factory=dict)


@dataclass(frozen=True)
class Disagreement:
    total: Floats
    """[kind] -> the sum of |y - mean y of the nearest rows|."""
    rows: Codes
    """[kind] -> the rows in that sum."""
    intervals: Intervals = field(default_factory=dict)


def count_similar(blocks: Blocks, limit: float, n_kinds: int, seconds: float, *, flips: bool) -> SimilarPairs:
    """Count all pairs within a squared distance: tasks for each pair of blocks, then one for each block.

    A job of many ``seconds`` among few blocks is cut into strips, so that no worker idles through a long last task.
    """
    near = blocks.pairs_within(limit)
    n_strips = ceil(min(seconds / TASK_SECONDS, TASKS_PER_SLOT * slots()) / len(near)) or 1
    counted, sides = defaultdict(list), defaultdict(list)
    for (one, other), strip in product(near, range(n_strips)):
        counts = blocks.pair_task(_count_pair, one, other, limit=limit, n_kinds=n_kinds, strip=(strip, n_strips))
        for block, side in {other: 1, one: 0}.items():
            counted[block].append(counts)
            sides[block].append(side)
    settling = [
        task(_settle, stored, origins if flips else None, counted[at], sides=sides[at], n_kinds=n_kinds)
        for at, (stored, origins) in enumerate(zip(blocks.stored, blocks.origins, strict=True))
    ]
    by_block, changed, bits = zip(*compute(settling, "Counting pairs"), strict=True)
    pairs = _dense(by_block, n_kinds * n_kinds).reshape(n_kinds, n_kinds)
    return SimilarPairs(pairs + pairs.T, np.sum(changed, axis=0), bits)


def count_disagreement(blocks: Blocks, n_kinds: int) -> Disagreement:
    search = NeighbourSearch(CONSISTENCY_ROWS + 1, partial(_sum_disagreement, n_kinds=n_kinds))
    rows, coarse, fine = np.sum(search.run(blocks, blocks.stored, "Finding neighbours"), axis=0)
    return Disagreement((coarse + fine / _UNIT) / _UNIT, rows)


def sum_by_kind(kinds: Codes, amounts: Any, n_kinds: int) -> Codes:
    """Add whole numbers exactly."""
    sums = np.zeros(n_kinds, np.int64)
    np.add.at(sums, kinds, amounts.astype(np.int64))
    return sums


def _count_pair(left: Stored, right: Stored | None, limit: float, n_kinds: int, strip: tuple[int, int]) -> Any:
    counts = count_pairs(left.open(), right.open() if right else None, limit, n_kinds, strip)
    return _sparse(counts.left), _sparse(counts.right) if right else None, _sparse(counts.by_kind)


def _settle(stored: Stored, origins: Stored | None, counts: Sequence[Any], sides: Sequence[int], n_kinds: int) -> Any:
    block = stored.open()
    near = _dense([each[side] for each, side in zip(counts, sides, strict=True)], 2 * block.tree.size)
    by_kind = _dense([each[2] for each, side in zip(counts, sides, strict=True) if side == 0], n_kinds * n_kinds)
    flipped = majority(near.reshape(2, -1)) != block.outcomes
    bits = {part: np.packbits(flipped[places]) for part, places in origins.open().items()} if origins else {}
    return _sparse(by_kind), sum_by_kind(block.kinds, block.weights * flipped, n_kinds), bits


def _sparse(counts: Codes) -> tuple[Codes, Codes]:
    """Most rows of a block have no neighbour in another."""
    at = np.flatnonzero(counts)
    return at.astype(np.int32), counts.ravel()[at]


def _dense(pieces: Sequence[tuple[Codes, Codes]], size: int) -> Codes:
    counts = np.zeros(size, np.int64)
    for at, amounts in pieces:
        counts[at] += amounts
    return counts


def _sum_disagreement(block: TreeBlock, entries: Codes, shells: Shells, n_kinds: int) -> Codes:
    """Sum in two fixed-point words, since a sum of floats would depend on how the rows were divided."""
    kinds, shares = block.kinds[entries], shells.disagreement(block.outcomes[entries])
    weights = block.weights[entries] * ~np.isnan(shares)
    rest, coarse = np.modf(np.nan_to_num(shares) * _UNIT)
    words = 1, coarse.astype(np.int64), np.rint(rest * _UNIT).astype(np.int64)
    return np.array([sum_by_kind(kinds, weights * word, n_kinds) for word in words])
