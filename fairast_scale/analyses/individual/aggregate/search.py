"""Nearest rows across blocks. Each query searches its own block; only those near its edge go on to others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, task
from fairast_scale.analyses.individual.aggregate.blocks import Blocks
from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.nearest import RADIUS_QUERIES, RADIUS_RANK, Shells, find_shells, median_radius
from fairast_scale.neighbors.pairs import TreeBlock
from fairast_scale.neighbors.points import Entries
from fairast_scale.neighbors.tree import Tree, enclose, reach

AT_ONCE = 8
"""The blocks that are asked before their answers are merged, which tightens the bounds for the next."""


@dataclass(frozen=True)
class NeighbourSearch:
    k: int
    finish: Callable[[TreeBlock, Codes, Shells], Any]
    """Sums up the final shells of some of a block's entries."""
    distinct: bool = False
    """Count each distinct point once, and not by its rows."""

    def run(self, blocks: Blocks, queries: Sequence[Delayed], label: str) -> list[Any]:
        """Return what `finish` makes of the queries, in pieces. ``queries`` has a block, or None, for each block."""
        atlas = enclose(*blocks.boxes, blocks.n_numbers)
        [shared] = persist([task(Stored, value=atlas)], label)
        begun = [
            task(_begin, own, block, shared, search=self, home=home, spill=blocks.spill)
            for home, (own, block) in enumerate(zip(queries, blocks.stored, strict=True))
        ]
        kept = persist([task(getitem, each, at) for each in begun for at in range(3)], label)
        summaries = compute(kept[0::3], label)
        finishing = []
        for (_, others), left, shells in zip(summaries, kept[1::3], kept[2::3], strict=True):
            for start in range(0, len(others), AT_ONCE):
                asked = [blocks.stored[other] for other in others[start : start + AT_ONCE]]
                shells = task(_merge, shells, [task(_ask, left, shells, block, search=self) for block in asked])
            if others:
                finishing.append(task(_finish, left, shells, search=self))
        del kept
        return [done for done, _ in summaries if done is not None] + compute(finishing, label)

    def shells(self, queries: Tree, block: TreeBlock, bounds: Floats | None = None) -> Shells:
        rows = block.firsts.astype(np.int64) if self.distinct else block.weights
        return find_shells(queries, block.tree, rows, rows * block.outcomes, self.k, bounds)


def choose_probes(blocks: Blocks) -> list[Delayed]:
    """Choose the distinct points with the lowest hashes in the whole table."""
    least = np.sort(np.concatenate([each.least_keys for each in blocks.outlines]))[:RADIUS_QUERIES]
    return blocks.choose(partial(_up_to, last=least[-1]))


def default_radius(blocks: Blocks) -> float:
    """Return the median distance to the 10th nearest distinct row."""
    search = NeighbourSearch(RADIUS_RANK + 1, _outermost, distinct=True)
    return median_radius(np.concatenate(search.run(blocks, choose_probes(blocks), "Choosing the radius")))


def _up_to(block: TreeBlock, last: np.uint64) -> Entries:
    return block.entries(np.flatnonzero(block.firsts & (block.keys <= last)))


def _outermost(block: TreeBlock, entries: Codes, shells: Shells) -> Floats:
    return shells.outermost()


def _begin(
    own: Stored | None, stored: Stored, atlas: Stored, search: NeighbourSearch, home: int, spill: bool
) -> tuple[Any, ...]:
    """Return (the finished queries' piece, the blocks still to ask), the other queries, and their shells so far."""
    if own is None:
        return (None, []), None, None
    queries, (boxes, block_of) = own.open(), atlas.open()
    shells = search.shells(queries.tree, stored.open())
    by_query, by_box = reach(queries.tree, shells.bounds, boxes)
    # Every query reaches its own block's box.
    settled, unsettled = np.flatnonzero(by_query == 1), np.flatnonzero(by_query > 1)
    done = search.finish(queries, settled, shells.take(settled))
    if not len(unsettled):
        return (done, []), None, None
    others = [int(block_of[box]) for box in np.argsort(-by_box, kind="stable") if by_box[box] and block_of[box] != home]
    left, position = TreeBlock.of(queries.entries(unsettled), boxes.n_numbers)
    return (done, others), Stored(left, spill), Stored(shells.take(unsettled[np.argsort(position)]), spill)


def _ask(left: Stored, so_far: Stored, stored: Stored, search: NeighbourSearch) -> Stored:
    shells = search.shells(left.open().tree, stored.open(), so_far.open().bounds)
    found = np.flatnonzero(shells.rows[:, 0])
    return Stored((found, shells.take(found)))


def _merge(so_far: Stored, answers: Sequence[Stored]) -> Stored:
    return Stored(so_far.open().merged([each.open() for each in answers]))


def _finish(left: Stored, shells: Stored, search: NeighbourSearch) -> Any:
    block = left.open()
    return search.finish(block, np.arange(block.tree.size), shells.open())
