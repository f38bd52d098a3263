"""Similar pairs between two blocks, or within one: counted, and never listed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.neighbors.jit import kernel
from fairast_scale.neighbors.lanes import LANES, first_lane, near_box, near_point
from fairast_scale.neighbors.points import KIND_BITS, Entries, kinds_of
from fairast_scale.neighbors.tree import LEAF, START, STOP, Tree, grow, next_leaf, occupied, padded


@dataclass(frozen=True)
class TreeBlock:
    """Entries in the order of their tree."""

    tree: Tree
    keys: Keys
    weights: Codes
    firsts: Flags
    """Marks one entry at each distinct point."""

    @classmethod
    def of(cls, entries: Entries, n_numbers: int) -> tuple[TreeBlock, Codes]:
        """Index the entries. Also returns the position that each has in the block."""
        tree, order = grow(entries.points, n_numbers)
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        firsts = np.concatenate([[True], np.diff(entries.keys >> KIND_BITS) != 0])
        return cls(tree, entries.keys[order], entries.weights[order], firsts[order]), position

    @property
    def kinds(self) -> Codes:
        return kinds_of(self.keys)

    @property
    def outcomes(self) -> Codes:
        return self.kinds & 1

    def entries(self, rows: Codes) -> Entries:
        return Entries(self.tree.points(rows), self.keys[rows], self.weights[rows])


@dataclass(frozen=True)
class PairCounts:
    by_kind: Codes
    """[kind, kind] -> pairs of rows. Each pair is counted once, in either order."""
    left: Codes
    right: Codes
    """[outcome, entry] -> the similar rows that the other block has. Within one block, a row is similar to itself."""


def count_pairs(
    left: TreeBlock, right: TreeBlock | None, limit: float, n_kinds: int, strip: tuple[int, int] = (0, 1)
) -> PairCounts:
    """Count the pairs within a squared distance. ``right`` is None for those inside ``left``.

    A ``strip`` (i, n) does every nth leaf from the ith. The counts of the n strips add up to the whole.
    """
    other = right or left
    by_kind = np.zeros((n_kinds, n_kinds), np.int64)
    near_left = np.zeros((2, left.tree.size), np.int64)
    near_right = near_left if right is None else np.zeros((2, right.tree.size), np.int64)
    kinds, weights = left.kinds, left.weights
    sides = (padded(kinds), padded(weights), near_left), (other.kinds, other.weights, near_right)
    scratch = other.tree.stack(), np.full(LANES, limit), np.empty(LANES), np.zeros((n_kinds + 1, LANES), np.int64)
    _count(left.tree, other.tree, right is None, strip, *sides, by_kind, *scratch)
    if right is None and strip[0] == 0:
        np.add.at(by_kind, (kinds, kinds), weights * (weights - 1) // 2)
        near_left[kinds & 1, np.arange(len(kinds))] += weights
    return PairCounts(by_kind, near_left, near_right)


def majority(near: Codes) -> Flags:
    """Eq. 5: a row becomes favourable if at least half of its neighbourhood, itself included, is."""
    return np.asarray(near[1] >= near[0])


def closest_mixed(left: TreeBlock, right: TreeBlock | None, limit: float, most: int) -> list[tuple[float, int, int]]:
    """List the closest pairs of entries with different outcomes: squared distance, favourable key, other key."""
    other = right or left
    best, where = np.full(most, np.inf), np.zeros((most, 2), np.int64)
    scratch = other.tree.stack(), np.full(LANES, limit), np.empty(LANES)
    _closest(left.tree, other.tree, right is None, left.outcomes, other.outcomes, best, where, *scratch)
    found = np.isfinite(best)
    ends = zip(
        best[found].tolist(), left.keys[where[found, 0]].tolist(), other.keys[where[found, 1]].tolist(), strict=True
    )
    return [(square, one, two) if one & 1 else (square, two, one) for square, one, two in ends]


@kernel
def _count(
    left: Tree,
    right: Tree,
    same: bool,
    strip: tuple[int, int],
    left_side: Any,
    right_side: Any,
    by_kind: Codes,
    stack: Codes,
    limits: Floats,
    squares: Floats,
    met: Codes,
) -> None:
    """``met`` is [kind, lane]: the rows that each point of the current left leaf has met. Its last row is spare."""
    left_kinds, left_weights, near_left = left_side
    right_kinds, right_weights, near_right = right_side
    favorable = met[-1]
    for leaf in range(strip[0], len(left.leaves), strip[1]):
        home = left.leaves[leaf]
        first, lanes, present = left.nodes[home, START], left.lanes[leaf], occupied(left.nodes, home)
        kinds, weights, touched = left_kinds[first:], left_weights[first:], False
        for lane in range(LANES):
            favorable[lane] = weights[lane] * (kinds[lane] & 1)
        while True:
            node, mask = next_leaf(left, leaf, limits, right, stack, first * same)
            if mask == 0:
                break
            others = right.lanes[right.nodes[node, LEAF]]
            mask = occupied(right.nodes, node) & near_box(
                others, left.n_numbers, left.low[home], left.high[home], limits
            )
            while mask:
                at = first_lane(mask)
                mask &= mask - 1
                hits = present & near_point(lanes, left.n_numbers, others[:, at], limits[0], squares)
                if same and node == home:
                    hits &= -2 << at
                if hits:
                    row = right.nodes[node, START] + at
                    rows, good = _add_hits(hits, right_weights[row], met[right_kinds[row]], weights, favorable)
                    near_right[0, row] += rows - good
                    near_right[1, row] += good
                    touched = True
        for kind in range(len(by_kind) * touched):
            for lane in range(left.nodes[home, STOP] - first):
                by_kind[kind, kinds[lane]] += weights[lane] * met[kind, lane]
                near_left[kind & 1, first + lane] += met[kind, lane]
                met[kind, lane] = 0


@kernel
def _add_hits(hits: int, weight: int, met: Codes, weights: Codes, favorable: Codes) -> tuple[int, int]:
    """Credit the lanes that were hit with one point's weight, and return their own rows and favourable rows."""
    rows = good = 0
    for lane in range(LANES):
        hit = -((hits >> lane) & 1)
        met[lane] += weight & hit
        rows += weights[lane] & hit
        good += favorable[lane] & hit
    return rows, good


@kernel
def _closest(
    left: Tree,
    right: Tree,
    same: bool,
    left_outcomes: Codes,
    right_outcomes: Codes,
    best: Floats,
    where: Codes,
    stack: Codes,
    limits: Floats,
    squares: Floats,
) -> None:
    for leaf in range(len(left.leaves)):
        first = left.nodes[left.leaves[leaf], START]
        while True:
            node, mask = next_leaf(left, leaf, limits, right, stack, first * same)
            if mask == 0:
                break
            start, others = right.nodes[node, START], right.lanes[right.nodes[node, LEAF]]
            while mask:
                lane = first_lane(mask)
                mask &= mask - 1
                hits = near_point(others, left.n_numbers, left.lanes[leaf, :, lane], limits[0], squares)
                hits &= occupied(right.nodes, node)
                while hits:
                    one, two, square = first + lane, start + first_lane(hits), squares[first_lane(hits)]
                    hits &= hits - 1
                    if square < best[-1] and left_outcomes[one] != right_outcomes[two] and (one < two or not same):
                        _keep(best, where, square, one, two)
            if best[-1] < limits[0]:
                for lane in range(LANES):
                    limits[lane] = best[-1]


@kernel
def _keep(best: Floats, where: Codes, square: float, one: int, two: int) -> None:
    at = len(best) - 1
    while at and best[at - 1] > square:
        best[at], where[at, 0], where[at, 1] = best[at - 1], where[at - 1, 0], where[at - 1, 1]
        at -= 1
    best[at], where[at, 0], where[at, 1] = square, one, two
