"""Nearest rows across blocks. Each query searches its own block; only those near its edge go on to others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.shuffle import Shuffle, ShufflePiece, records
from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, task
from fairast_scale.analyses.individual.aggregate.blocks import Blocks, send
from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.nearest import RADIUS_QUERIES, RADIUS_RANK, FoundShells, Shells, median_radius
from fairast_scale.neighbors.points import Entries
from fairast_scale.neighbors.router import Router
from fairast_scale.neighbors.tree import enclose, reach

AT_ONCE = 8
"""The blocks that are asked before their answers are merged, which tightens the bounds for the next."""

Chooser = Callable[[TreeBlock], Entries]


@dataclass(frozen=True)
class NeighbourSearch:
    k: int
    finish: Callable[[TreeBlock, Codes, Shells], Any]
    """Sums up the final shells of some of a block's entries."""
    distinct: bool = False
    """Count each distinct point once, and not by its rows."""

    def run(self, blocks: Blocks, label: str, chooser: Chooser | None = None) -> list[Any]:
        """Return what `finish` makes of every entry, or of the chosen ones, in pieces."""
        replying = replace(self, finish=partial(_reply, router=blocks.router, to=blocks.shuffle))
        replies = [piece for each in blocks.satellites for piece in replying._defer(each, label, chooser, [])]
        return compute(self._defer(blocks, label, chooser, replies), label)

    def _defer(self, blocks: Blocks, label: str, chooser: Chooser | None, replies: Sequence[Delayed]) -> list[Delayed]:
        queries = blocks.choose(chooser) if chooser else blocks.stored
        [atlas] = persist([task(Stored, value=enclose(*blocks.boxes, blocks.metric))], label)
        begun = [
            task(_begin, *inputs, atlas, search=self, home=home, spill=blocks.shuffle.spill)
            for home, inputs in enumerate(zip(queries, blocks.stored, blocks.receive(replies), strict=True))
        ]
        kept = persist([task(getitem, each, at) for each in begun for at in range(4)], label)
        pieces = []
        for others, done, left, shells in zip(
            compute(kept[0::4], label), kept[1::4], kept[2::4], kept[3::4], strict=True
        ):
            if others is None:
                continue
            for start in range(0, len(others), AT_ONCE):
                asked = [blocks.stored[other] for other in others[start : start + AT_ONCE]]
                shells = task(_merge, shells, [task(_ask, left, shells, block, search=self) for block in asked])
            pieces += [done, task(_finish, left, shells, search=self)] if others else [done]
        return persist(pieces, label)


def probes(blocks: Blocks) -> Chooser:
    """Choose the distinct points with the lowest hashes in the whole table."""
    least = np.sort(np.concatenate([each.least_keys for each in blocks.outlines]))[:RADIUS_QUERIES]
    return partial(_up_to, last=least[-1])


def default_radius(blocks: Blocks) -> float:
    """Return the median distance to the 10th nearest distinct row."""
    search = NeighbourSearch(RADIUS_RANK + 1, _outermost, distinct=True)
    return median_radius(np.concatenate(search.run(blocks, "Choosing the radius", probes(blocks))))


def _up_to(block: TreeBlock, last: np.uint64) -> Entries:
    return block.entries(np.flatnonzero(block.firsts & (block.keys <= last)))


def _outermost(block: TreeBlock, entries: Codes, shells: Shells) -> Floats:
    return shells.outermost()


def _begin(
    own: Stored | None,
    stored: Stored,
    replies: Stored | None,
    atlas: Stored,
    search: NeighbourSearch,
    home: int,
    spill: bool,
) -> tuple[Any, ...]:
    """Return the blocks still to ask, the finished queries' piece, the other queries, and their shells so far."""
    if own is None:
        return None, None, None, None
    queries, (boxes, block_of) = own.open(), atlas.open()
    if replies is None:
        shells = stored.open().nearest(queries.tree, search.k, None, search.distinct)
    else:
        sent = replies.open()
        amounts = (sent[name].astype(np.float64) for name in ("limit", "rows", "favorable"))
        known = Shells.empty(queries.tree.size, search.k).merged(
            [FoundShells(queries.positions(sent["key"]), *amounts)]
        )
        shells = known.merged([stored.open().nearest(queries.tree, search.k, known.bounds, search.distinct).filled()])
    by_query, by_box = reach(queries.tree, shells.bounds, boxes, but=int(np.argmax(block_of == home)))
    settled, unsettled = np.flatnonzero(by_query == 0), np.flatnonzero(by_query)
    done = search.finish(queries, settled, shells.take(settled))
    if not len(unsettled):
        return [], done, None, None
    others = [int(block_of[box]) for box in np.argsort(-by_box, kind="stable") if by_box[box]]
    left, position = TreeBlock.of(queries.entries(unsettled), boxes.metric, searched=False)
    return others, done, Stored(left, spill), Stored(shells.take(unsettled[np.argsort(position)]), spill)


def _reply(block: TreeBlock, entries: Codes, shells: Shells, router: Router, to: Shuffle) -> list[ShufflePiece]:
    found = shells.filled()
    counts = {"rows": found.rows.astype(np.uint32), "favorable": found.favorable.astype(np.uint32)}
    sent = records(key=block.keys[entries[found.queries]], limit=found.limits, **counts)
    return send(block.entries(entries), sent, router, to, found.queries)


def _ask(left: Stored, so_far: Stored, stored: Stored, search: NeighbourSearch) -> Stored:
    return Stored(stored.open().nearest(left.open().tree, search.k, so_far.open().bounds, search.distinct).filled())


def _merge(so_far: Stored, answers: Sequence[Stored]) -> Stored:
    return Stored(so_far.open().merged([each.open() for each in answers]))


def _finish(left: Stored, shells: Stored, search: NeighbourSearch) -> Any:
    block = left.open()
    return search.finish(block, np.arange(block.tree.size), shells.open())
