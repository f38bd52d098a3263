"""The engine for rows that fit in memory: the measures C and IndFair, and relabelling.

``numbers`` is [row, column], already scaled and without NaN. ``categories`` is [row, column] of
integers, where a difference adds 1 to the squared distance. Either may have no columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.metric import Metric, limit_of
from fairast_scale.neighbors.nearest import (
    CONSISTENCY_ROWS,
    RADIUS_QUERIES,
    RADIUS_RANK,
    just_inside,
    median_radius,
)
from fairast_scale.neighbors.pairs import count_pairs, majority
from fairast_scale.neighbors.points import Entries
from fairast_scale.neighbors.runs import Runs
from fairast_scale.neighbors.tree import grow


def default_radius(numbers: Floats, categories: Codes) -> float:
    """Return the median distance to the 10th nearest distinct row, or to the farthest if there are fewer."""
    return _default_radius(_index(numbers, categories)[0])


def relabel(numbers: Floats, categories: Codes, outcomes: Flags, radius: float) -> Flags:
    """Eq. 5: a row becomes favourable if at least half of the rows within the radius, itself included, are."""
    block, entry = _index(numbers, categories, outcomes)
    return majority(count_pairs(block, None, limit_of(radius), n_kinds=2).left)[entry]


@dataclass(frozen=True)
class Neighbours:
    """Who is near whom among some rows, found once and then asked about any outcomes."""

    _block: TreeBlock
    _entry: Codes
    """Each row's distinct point."""
    _nearer: Runs
    """The points nearer than the last neighbour."""
    _nearest: Runs
    """Those, and the points that tie with the last neighbour."""
    _tie_share: Floats
    _divisor: int

    @classmethod
    def find(cls, numbers: Floats, categories: Codes, *, include_self: bool = False) -> Neighbours:
        """``include_self`` gives AIF360's consistency, in which a row is among its own five neighbours."""
        block, entry = _index(numbers, categories)
        tree, weights = block.tree, block.weights
        others = min(CONSISTENCY_ROWS - include_self, len(entry) - 1)
        last = block.nearest(tree, others + 1).outermost()
        nearer, nearest = Runs.within(tree, just_inside(last)), Runs.within(tree, last)
        inside = np.maximum(nearer.sum(weights) - 1, 0)
        tie_share = (others - inside) / np.maximum(nearest.sum(weights) - 1 - inside, 1)
        return cls(block, entry, nearer, nearest, tie_share, others + include_self)

    @cached_property
    def radius(self) -> float:
        """The default radius of these rows."""
        return _default_radius(self._block)

    @cached_property
    def _similar(self) -> Runs:
        return Runs.within(self._block.tree, np.full(self._block.tree.size, limit_of(self.radius)))

    def consistency(self, outcomes: Flags) -> float:
        """Return 1 - mean |y - mean y of the 5 nearest rows|. Rows tied for last share the remaining weight."""
        nearer, nearest = (self._differing(runs, outcomes) for runs in (self._nearer, self._nearest))
        differing = nearer + self._tie_share * (nearest - nearer)
        return 1 - float(divide(differing.sum(), self._divisor * len(self._entry)))

    def indfair(self, outcomes: Flags) -> float:
        """Return the share of similar pairs that have the same outcome, or NaN if there are none."""
        weights = self._block.weights
        pairs = (weights * (self._similar.sum(weights) - 1)).sum()
        return 1 - float(divide(self._differing(self._similar, outcomes).sum(), pairs))

    def _differing(self, runs: Runs, outcomes: Flags) -> Floats:
        """Count, for each point, the pairs of one of its rows and a listed row with the other outcome."""
        good = np.bincount(self._entry, outcomes)
        bad = np.bincount(self._entry) - good
        return np.asarray(good * runs.sum(bad) + bad * runs.sum(good))


def _index(numbers: Floats, categories: Codes, outcomes: Flags | None = None) -> tuple[TreeBlock, Codes]:
    """Return the block of at least one row, and each row's place in it."""
    points = np.hstack([numbers, categories], dtype=np.float64)
    entries, entry = Entries.of(points if points.shape[1] else np.zeros((len(points), 1)), outcomes)
    block, position = TreeBlock.of(entries, Metric.of(numbers.shape[1], entries.points.shape[1]))
    return block, position[entry]


def _default_radius(block: TreeBlock) -> float:
    queries, _ = grow(block.tree.points(np.argsort(block.keys)[:RADIUS_QUERIES]), block.tree.metric)
    return median_radius(block.nearest(queries, RADIUS_RANK + 1, distinct=True).outermost())
