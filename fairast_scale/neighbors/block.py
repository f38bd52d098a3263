"""A block of entries with its tree, and the search for the nearest of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.neighbors.lanes import LANES
from fairast_scale.neighbors.metric import Metric
from fairast_scale.neighbors.nearest import Shells, find_shells
from fairast_scale.neighbors.points import KIND_BITS, Entries, kinds_of
from fairast_scale.neighbors.screen import Side, screen
from fairast_scale.neighbors.tree import Tree, grow, reach

SCREEN_COLUMNS, SCREEN_POINTS = 24, 256
"""With fewer of either, the tree is never much slower."""
SCREEN_VISITS = 0.4
"""The share of its leaves that a search must visit for a tree to be of no use."""
_TRIAL_RANK = 32


@dataclass(frozen=True)
class TreeBlock:
    """Entries in the order of their tree."""

    tree: Tree
    keys: Keys
    weights: Codes
    firsts: Flags
    """Marks one entry at each distinct point."""
    screen_limit: float
    """Where the tree is of no use, the squared distance up to which so few pairs are close that `screen` pays."""

    @classmethod
    def of(cls, entries: Entries, metric: Metric, searched: bool = True) -> tuple[TreeBlock, Codes]:
        """Index the entries, which may serve only as queries. Also returns the position that each has in the block."""
        tree, order = grow(entries.points, metric)
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        firsts = np.concatenate([[True], np.diff(entries.keys >> KIND_BITS) != 0])
        screen_limit = _screen_limit(tree) if searched else -np.inf
        return cls(tree, entries.keys[order], entries.weights[order], firsts[order], screen_limit), position

    @property
    def kinds(self) -> Codes:
        return kinds_of(self.keys)

    @property
    def outcomes(self) -> Codes:
        return self.kinds & 1

    def entries(self, rows: Codes) -> Entries:
        return Entries(self.tree.points(rows), self.keys[rows], self.weights[rows])

    def nearest(self, queries: Tree, k: int, bounds: Floats | None = None, distinct: bool = False) -> Shells:
        """Find each query's nearest ``k`` rows within its bound; with ``distinct``, its nearest distinct points."""
        rows = self.firsts.astype(np.int64) if distinct else self.weights
        if self.screen_limit < 0:
            return find_shells(queries, self.tree, rows, rows * self.outcomes, k, bounds)
        asking = Side.of(queries, k=k, bounds=np.inf if bounds is None else bounds)
        list(screen(asking, Side.of(self.tree, rows, rows * self.outcomes), self.tree.metric))
        return Shells(*asking.shells)

    def positions(self, keys: Keys) -> Codes:
        """Find entries that the block holds."""
        order = np.argsort(self.keys)
        return np.asarray(order[np.searchsorted(self.keys[order], keys)])


def _screen_limit(tree: Tree) -> float:
    """Try the tree on a few of its own points."""
    if tree.low.shape[1] < SCREEN_COLUMNS or tree.size < SCREEN_POINTS:
        return -np.inf
    queries, _ = grow(tree.points(np.arange(0, tree.size, 1 + 4 * tree.size // LANES)), tree.metric)
    once = np.ones(tree.size, np.int64)
    bounds = find_shells(queries, tree, once, once, _TRIAL_RANK).bounds
    visits = reach(queries, bounds, tree)[0].mean()
    return float(np.median(bounds)) if visits > SCREEN_VISITS * len(tree.leaves) else -np.inf
