"""A k-d tree whose leaves are stored by column, and the walk that every search shares."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.jit import kernel
from fairast_scale.neighbors.lanes import LANES, first_lane, near_box
from fairast_scale.neighbors.metric import DIFFERENT, SAME, Metric

START, STOP, CHILD, COLUMN, LEAF = range(5)
"""A node's fields: its span of points, the first of its two children (or 0), the column cut, and its leaf's number."""

_TRIALS = 48
"""Pairs of points from which a node judges the spread of each column."""


class Tree(NamedTuple):
    """Points are numbered in the order of the leaves."""

    nodes: Codes
    leaves: Codes
    """Each leaf's node."""
    low: Floats
    high: Floats
    """[node, column] -> the bounding box."""
    lanes: Floats
    """[leaf, column, lane]."""
    metric: Metric

    @property
    def size(self) -> int:
        return int(self.nodes[0, STOP])

    def points(self, rows: Codes) -> Floats:
        starts = self.nodes[self.leaves, START]
        leaf = np.searchsorted(starts, rows, side="right") - 1
        return self.lanes[leaf, :, rows - starts[leaf]]

    def all_points(self) -> Floats:
        sizes = self.nodes[self.leaves, STOP] - self.nodes[self.leaves, START]
        return np.asarray(self.lanes.transpose(0, 2, 1)[np.arange(LANES) < sizes[:, None]], order="C")

    def stack(self) -> Codes:
        """Return room for `next_leaf` to keep its place in."""
        return np.zeros(len(self.nodes) + 1, np.int64)


def grow(points: Floats, metric: Metric) -> tuple[Tree, Codes]:
    """Index at least one point. Returns the tree, and the position in ``points`` of each of its points."""
    points = np.require(points, np.float64, ["C", "W"])
    nodes, leaves, order = divide(points, metric, LANES)
    low, high = np.empty((2, len(nodes), points.shape[1]))
    tree = Tree(nodes, leaves, low, high, _aligned_zeros((len(leaves), points.shape[1], LANES)), metric)
    _fill(tree, points, order)
    return tree, order


def divide(points: Floats, metric: Metric, leaf_size: int) -> tuple[Codes, Codes, Codes]:
    """Return the nodes, the leaves and the order of the points."""
    least = max(1, leaf_size // 8)
    nodes, order = np.zeros((2 * (len(points) // least) + 1, 5), np.int64), np.arange(len(points))
    scratch = np.empty(len(points)), np.empty(points.shape[1])
    nodes = nodes[: _divide(points, metric, leaf_size, least, nodes, order, *scratch)].copy()
    leaves = np.flatnonzero(nodes[:, CHILD] == 0)
    leaves = leaves[np.argsort(nodes[leaves, START])]
    nodes[leaves, LEAF] = np.arange(len(leaves))
    return nodes, leaves, order


def enclose(low: Floats, high: Floats, metric: Metric) -> tuple[Tree, Codes]:
    """Index boxes, one to a leaf, for `reach`. Also returns each leaf's box."""
    nodes, leaves, order = divide(low / 2 + high / 2, metric, 1)
    spans = [order[start:stop] for start, stop in nodes[:, [START, STOP]]]
    lows, highs = np.array([low[span].min(0) for span in spans]), np.array([high[span].max(0) for span in spans])
    return Tree(nodes, leaves, lows, highs, np.zeros((0, low.shape[1], LANES)), metric), order


def padded(values: Any) -> Any:
    """Extend an array with one value for each point, so that the last leaf can be read at full width."""
    return np.concatenate([values, np.zeros(LANES, values.dtype)])


def reach(queries: Tree, limits: Floats, tree: Tree, but: int = -1) -> tuple[Codes, Codes]:
    """Count the leaves, ``but`` for one, within each query's limit, and the queries that reach each leaf."""
    by_query, by_leaf = np.zeros(queries.size, np.int64), np.zeros(len(tree.leaves), np.int64)
    _reach(queries, padded(limits), tree, tree.stack(), but, by_query, by_leaf)
    return by_query, by_leaf


def _aligned_zeros(shape: tuple[int, int, int]) -> Floats:
    """A vector that straddles two cache lines takes twice as long to load."""
    size = shape[0] * shape[1] * shape[2]
    spare = np.zeros(size + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][:size].reshape(shape)


@kernel
def _divide(
    points: Floats, metric: Metric, leaf_size: int, least: int, nodes: Codes, order: Codes, keys: Floats, spread: Floats
) -> int:
    nodes[0, STOP] = len(points)
    node, n_nodes = 0, 1
    while node < n_nodes:
        start, stop = nodes[node, START], nodes[node, STOP]
        size = stop - start
        if size > leaf_size:
            column = _widest(points, metric, order[start:stop], spread)
            for at in range(start, stop):
                keys[at] = points[order[at], column]
            n_leaves = (size + leaf_size - 1) // leaf_size
            cut = middle = start + size * (n_leaves // 2) // n_leaves
            below, above = _select(keys, order, start, stop, middle)
            # Cutting between two values keeps the boxes apart, which is worth some imbalance.
            margin = size // 32 + least
            if below - start >= margin:
                cut = below
            if stop - above >= margin and (below - start < margin or above - middle < middle - below):
                cut = above
            nodes[node, CHILD], nodes[node, COLUMN] = n_nodes, column
            nodes[n_nodes, START], nodes[n_nodes, STOP] = start, cut
            nodes[n_nodes + 1, START], nodes[n_nodes + 1, STOP] = cut, stop
            n_nodes += 2
        node += 1
    return n_nodes


@kernel
def _widest(points: Floats, metric: Metric, members: Codes, spread: Floats) -> int:
    """Return the column that adds most to the distances among the members."""
    size = len(members)
    for column in range(len(spread)):
        spread[column] = 0.0
    for trial in range(_TRIALS):
        at = trial * size // _TRIALS
        one, other = points[members[at]], points[members[(at + size // 2) % size]]
        for column in range(len(spread)):
            gap = one[column] - other[column]
            spread[column] += gap * gap if column < metric.n_numbers else 1.0 * (gap != 0)
    # A category of very many levels that the metric has no case for is cut halfway down, so that numbers are cut too.
    deep = size * size < LANES * len(points)
    widest = 0
    for column in range(len(spread)):
        if np.isnan(metric.costs[DIFFERENT, column]):
            spread[column] *= 1e12
        elif np.isnan(metric.costs[SAME, column]):
            spread[column] = 0.0
        elif deep and column >= metric.n_numbers and spread[column] >= _TRIALS - 2:
            spread[column] = 1e-12
        if spread[column] > spread[widest]:
            widest = column
    return widest


@kernel
def _select(keys: Floats, order: Codes, start: int, stop: int, rank: int) -> tuple[int, int]:
    """Reorder so that the key of this rank is in its place, and return the span of the keys equal to it."""
    while True:
        pivot = keys[start + (stop * 2654435761 + start * 40503) % (stop - start)]
        below = _move_ahead(keys, order, start, stop, pivot, np.bool_(False))
        if rank < below:
            stop = below
            continue
        start = _move_ahead(keys, order, below, stop, pivot, np.bool_(True))
        if rank < start:
            return below, start


@kernel
def _move_ahead(keys: Floats, order: Codes, start: int, stop: int, pivot: float, equal_too: Any) -> int:
    """Bring the keys below the pivot to the front. Swapping every time is cheaper than a branch."""
    for at in range(start, stop):
        key = keys[at]
        keys[at], keys[start] = keys[start], key
        order[at], order[start] = order[start], order[at]
        start += (key < pivot) | (equal_too & (key == pivot))
    return start


@kernel
def _fill(tree: Tree, points: Floats, order: Codes) -> None:
    nodes, low, high = tree.nodes, tree.low, tree.high
    for node in range(len(nodes) - 1, -1, -1):
        start, child = nodes[node, START], nodes[node, CHILD]
        for column in range(points.shape[1]):
            least, most = np.inf, -np.inf
            if child:
                for each in range(child, child + 2):
                    least = low[each, column] if low[each, column] < least else least
                    most = high[each, column] if high[each, column] > most else most
            else:
                cells = tree.lanes[nodes[node, LEAF], column]
                for lane in range(nodes[node, STOP] - start):
                    cells[lane] = value = points[order[start + lane], column]
                    least, most = value if value < least else least, value if value > most else most
            low[node, column], high[node, column] = least, most


@kernel
def occupied(nodes: Codes, node: int) -> int:
    """Return the mask of a leaf's lanes that hold a point."""
    return ~(-2 << (nodes[node, STOP] - nodes[node, START] - 1))


@kernel
def next_leaf(queries: Tree, leaf: int, limits: Floats, tree: Tree, stack: Codes, skip: int) -> tuple[int, int]:
    """Find the next leaf of ``tree`` that is within the limit of any query in one leaf, nearer sides first.

    Returns its node and the mask of those queries; the mask is 0 when the walk is over, and the stack
    is then ready for another. ``limits`` has one for each lane. The first ``skip`` points are passed over.
    """
    nodes, lanes = tree.nodes, queries.lanes[leaf]
    present = occupied(queries.nodes, queries.leaves[leaf])
    # The stack's last place holds its height less one, so that all zeros is a stack with the root on it.
    top = stack[-1]
    while top >= 0:
        node = stack[top]
        top -= 1
        if nodes[node, STOP] <= skip:
            continue
        mask = present & near_box(lanes, tree.metric, tree.low[node], tree.high[node], limits)
        if mask == 0:
            continue
        child, column = nodes[node, CHILD], nodes[node, COLUMN]
        if child == 0:
            stack[-1] = top
            return node, mask
        right_first = lanes[column, first_lane(mask)] > tree.high[child, column]
        stack[top + 1], stack[top + 2] = child + 1 - right_first, child + right_first
        top += 2
    stack[0] = stack[-1] = 0
    return 0, 0


@kernel
def _reach(queries: Tree, limits: Floats, tree: Tree, stack: Codes, but: int, by_query: Codes, by_leaf: Codes) -> None:
    for leaf in range(len(queries.leaves)):
        first = queries.nodes[queries.leaves[leaf], START]
        while True:
            node, mask = next_leaf(queries, leaf, limits[first:], tree, stack, np.int64(0))
            if mask == 0:
                break
            while mask and tree.nodes[node, LEAF] != but:
                by_query[first + first_lane(mask)] += 1
                by_leaf[tree.nodes[node, LEAF]] += 1
                mask &= mask - 1
