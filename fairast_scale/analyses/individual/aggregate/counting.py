"""The exact measures: every similar pair, and every row's nearest neighbours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product
from math import ceil
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.shuffle import Shuffle, records
from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, slots, task
from fairast_scale.analyses.individual.aggregate.blocks import Blocks, send
from fairast_scale.analyses.individual.aggregate.search import NeighbourSearch
from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.nearest import CONSISTENCY_ROWS, Shells
from fairast_scale.neighbors.pairs import PairCounts, count_and_search, count_pairs, majority
from fairast_scale.neighbors.router import Router

Intervals = Mapping[str, tuple[float, float]]

TASK_SECONDS = 0.5
TASKS_PER_SLOT = 100

_UNIT = 2.0**30
_K = CONSISTENCY_ROWS + 1

_Met = list[tuple[Delayed, int]]
"""The comparisons that a block took part in, each with its side: 0 for the left."""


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
    """Count all pairs within a squared distance: tasks for each pair of blocks, then one for each block."""
    replies, elsewhere = [], []
    for satellite in blocks.satellites:
        for stored, met in zip(satellite.stored, _compare(satellite, limit, n_kinds, seconds), strict=True):
            if met:
                reply = _block_task(_reply, met, stored, n_kinds=n_kinds, router=blocks.router, to=blocks.shuffle)
                replies.append(reply)
                elsewhere.append(task(getitem, reply, -1))
    settling = _settling(blocks, _compare(blocks, limit, n_kinds, seconds), replies, n_kinds, flips)
    answers = compute([*settling, *elsewhere], "Counting pairs")
    return _similar(answers[: len(settling)], answers[len(settling) :], n_kinds)


def count_disagreement(blocks: Blocks, n_kinds: int) -> Disagreement:
    search = NeighbourSearch(_K, partial(_sum_disagreement, n_kinds=n_kinds))
    return _disagreement(search.run(blocks, "Finding neighbours"))


def count_together(blocks: Blocks, limit: float, n_kinds: int, *, flips: bool) -> tuple[SimilarPairs, Disagreement]:
    """Where every pair of entries must be compared, compare it once for both measures and both of its ends."""
    compare = partial(task, _count_and_search, limit=limit, n_kinds=n_kinds)
    own = persist([compare(block, None, [None]) for block in blocks.stored], "Comparing")
    met: list[_Met] = [[(each, 0)] for each in own]
    for one, other in combinations(range(len(own)), 2):
        compared = compare(blocks.stored[one], blocks.stored[other], [own[one], own[other]])
        met[one].append((compared, 0))
        met[other].append((compared, 1))
    summing = [_block_task(_sum_found, *each, n_kinds=n_kinds) for each in zip(met, blocks.stored, strict=True)]
    answers = compute([*_settling(blocks, met, [], n_kinds, flips), *summing], "Comparing")
    return _similar(answers[: len(met)], [], n_kinds), _disagreement(answers[len(met) :])


def _compare(blocks: Blocks, limit: float, n_kinds: int, seconds: float) -> list[_Met]:
    """A job of many ``seconds`` among few blocks is cut into strips, so that no worker idles through the last task."""
    near = blocks.pairs_within(limit)
    n_strips = ceil(min(seconds / TASK_SECONDS, TASKS_PER_SLOT * slots()) / max(len(near), 1)) or 1
    met: list[_Met] = [[] for _ in blocks.stored]
    for (one, other), strip in product(near, range(n_strips)):
        counts = blocks.pair_task(_count_pair, one, other, limit=limit, n_kinds=n_kinds, strip=(strip, n_strips))
        for block, side in {other: 1, one: 0}.items():
            met[block].append((counts, side))
    return met


def _block_task(function: Any, met: _Met, *inputs: Any, **settings: Any) -> Delayed:
    return task(function, [counts for counts, _ in met], *inputs, sides=[side for _, side in met], **settings)


def _settling(
    blocks: Blocks, met: Sequence[_Met], replies: Sequence[Delayed], n_kinds: int, flips: bool
) -> list[Delayed]:
    origins = blocks.origins if flips else [None] * len(met)
    inputs = zip(met, blocks.stored, origins, blocks.receive(replies), strict=True)
    return [_block_task(_settle, *each, n_kinds=n_kinds) for each in inputs]


def _similar(settled: Sequence[Any], elsewhere: Sequence[Any], n_kinds: int) -> SimilarPairs:
    by_block, changed, bits = zip(*settled, strict=True)
    pairs = _dense([*by_block, *elsewhere], n_kinds * n_kinds).reshape(n_kinds, n_kinds)
    return SimilarPairs(pairs + pairs.T, np.sum(changed, axis=0), bits)


def _disagreement(sums: Sequence[Codes]) -> Disagreement:
    rows, coarse, fine = np.sum(sums, axis=0)
    return Disagreement((coarse + fine / _UNIT) / _UNIT, rows)


def sum_by_kind(kinds: Codes, amounts: Any, n_kinds: int) -> Codes:
    """Add whole numbers exactly."""
    sums = np.zeros(n_kinds, np.int64)
    np.add.at(sums, kinds, amounts.astype(np.int64))
    return sums


def _count_pair(left: Stored, right: Stored | None, limit: float, n_kinds: int, strip: tuple[int, int]) -> Any:
    return _packed(count_pairs(left.open(), right.open() if right else None, limit, n_kinds, strip))


def _count_and_search(left: Stored, right: Stored | None, own: Sequence[Any], limit: float, n_kinds: int) -> Any:
    """What each block found in itself bounds its search of the other."""
    blocks = [each.open() for each in (left, right) if each]
    bounds = [
        np.inf if known is None else Shells.empty(block.tree.size, _K).merged(known[-1]).bounds
        for block, known in zip(blocks, own, strict=True)
    ]
    counts, found = count_and_search(blocks[0], blocks[1] if right else None, limit, n_kinds, _K, bounds)
    return *_packed(counts), found


def _packed(counts: PairCounts) -> Any:
    return _sparse(counts.left), None if counts.right is counts.left else _sparse(counts.right), _sparse(counts.by_kind)


def _add_up(counts: Sequence[Any], sides: Sequence[int], block: TreeBlock, n_kinds: int) -> tuple[Codes, Any]:
    """Return a block's similar rows [outcome, entry], and the pairs by kind of which it was the left side."""
    near = _dense([each[side] for each, side in zip(counts, sides, strict=True)], 2 * block.tree.size)
    by_kind = _dense([each[2] for each, side in zip(counts, sides, strict=True) if side == 0], n_kinds * n_kinds)
    return near.reshape(2, -1), _sparse(by_kind)


def _reply(
    counts: Sequence[Any], stored: Stored, sides: Sequence[int], n_kinds: int, router: Router, to: Shuffle
) -> Any:
    block = stored.open()
    near, by_kind = _add_up(counts, sides, block, n_kinds)
    some = np.flatnonzero(near.any(axis=0))
    return *send(block.entries(some), records(key=block.keys[some], near=near.T[some]), router, to), by_kind


def _sum_found(compared: Sequence[Any], stored: Stored, sides: Sequence[int], n_kinds: int) -> Codes:
    block = stored.open()
    found = [each[-1][side] for each, side in zip(compared, sides, strict=True)]
    return _sum_disagreement(
        block, np.arange(block.tree.size), Shells.empty(block.tree.size, _K).merged(found), n_kinds
    )


def _settle(
    counts: Sequence[Any],
    stored: Stored,
    origins: Stored | None,
    replies: Stored | None,
    sides: Sequence[int],
    n_kinds: int,
) -> Any:
    block = stored.open()
    near, by_kind = _add_up(counts, sides, block, n_kinds)
    if replies is not None:
        sent = replies.open()
        np.add.at(near.T, block.positions(sent["key"]), sent["near"])
    flipped = majority(near) != block.outcomes
    bits = {part: np.packbits(flipped[places]) for part, places in origins.open().items()} if origins else {}
    return by_kind, sum_by_kind(block.kinds, block.weights * flipped, n_kinds), bits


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
