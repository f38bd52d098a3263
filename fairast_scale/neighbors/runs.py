"""Neighbourhoods as runs of consecutive points. Near points lie together in a tree, so a crowd takes few runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.jit import kernel
from fairast_scale.neighbors.lanes import LANES, first_lane, near_point
from fairast_scale.neighbors.tree import LEAF, START, Tree, next_leaf, occupied, padded


@dataclass(frozen=True)
class Runs:
    owners: Codes
    starts: Codes
    stops: Codes

    @classmethod
    def within(cls, tree: Tree, limits: Floats) -> Runs:
        """List the points within each point's own squared distance, itself among them."""
        needed, runs = 32 * tree.size, np.empty((3, 0), np.int32)
        while needed > runs.shape[1]:
            runs = np.empty((3, needed), np.int32)
            latest = np.full((tree.size, 3), -1)
            needed = _list(tree, padded(limits), runs, latest, tree.stack(), np.empty(LANES))
        return cls(*runs[:, :needed].copy())

    def sum(self, amounts: Floats | Codes) -> Floats:
        """Add up the amounts over each point's neighbourhood."""
        before = np.concatenate([[0.0], np.cumsum(amounts)])
        inside = before.take(self.stops) - before.take(self.starts)
        return np.bincount(self.owners, inside, len(amounts)).astype(np.float64)


@kernel
def _list(tree: Tree, limits: Floats, runs: Codes, latest: Codes, stack: Codes, squares: Floats) -> int:
    """Write the runs that fit, and return how many there are. ``latest`` is each point's last run: place and span."""
    n_runs = 0
    for leaf in range(len(tree.leaves)):
        first, lanes = tree.nodes[tree.leaves[leaf], START], tree.lanes[leaf]
        while True:
            node, mask = next_leaf(tree, leaf, limits[first:], tree, stack, np.int64(0))
            if mask == 0:
                break
            offset, others = tree.nodes[node, START], tree.lanes[tree.nodes[node, LEAF]]
            while mask:
                lane = first_lane(mask)
                mask &= mask - 1
                owner, run = first + lane, latest[first + lane]
                hits = near_point(others, tree.metric, lanes[:, lane], limits[owner], squares)
                hits &= occupied(tree.nodes, node)
                while hits:
                    # Adding the lowest bit carries through the first run, and leaves a bit just past it.
                    carried = hits + (hits & -hits)
                    start, stop = offset + first_lane(hits), offset + first_lane(carried)
                    hits &= carried
                    if start == run[2]:
                        run[2] = stop
                    elif stop == run[1]:
                        run[1] = start
                    else:
                        run[0], run[1], run[2] = n_runs, start, stop
                        n_runs += 1
                    if run[0] < runs.shape[1]:
                        runs[0, run[0]], runs[1, run[0]], runs[2, run[0]] = owner, run[1], run[2]
    return n_runs
