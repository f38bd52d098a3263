"""Similar pairs between two blocks, or within one: counted, and never listed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.jit import kernel
from fairast_scale.neighbors.lanes import LANES, first_lane, near_box, near_point
from fairast_scale.neighbors.nearest import FoundShells, Shells
from fairast_scale.neighbors.screen import ClosePairs, Side, screen
from fairast_scale.neighbors.tree import LEAF, START, STOP, Tree, next_leaf, occupied, padded


@dataclass(frozen=True)
class PairCounts:
    by_kind: Codes
    """[kind, kind] -> pairs of rows. Each pair is counted once, in either order."""
    left: Codes
    right: Codes
    """[outcome, entry] -> the similar rows that the other block has. Within one block, a row is similar to itself."""

    @classmethod
    def none(cls, left: TreeBlock, right: TreeBlock | None, n_kinds: int) -> PairCounts:
        near = np.zeros((2, left.tree.size), np.int64)
        return cls(
            np.zeros((n_kinds, n_kinds), np.int64), near, np.zeros((2, right.tree.size), np.int64) if right else near
        )

    def add_listed(self, left: TreeBlock, right: TreeBlock, listed: Iterable[ClosePairs]) -> None:
        left_kinds, right_kinds = left.kinds, right.kinds
        for ones, others, _ in listed:
            np.add.at(self.by_kind, (left_kinds[ones], right_kinds[others]), left.weights[ones] * right.weights[others])
            np.add.at(self.left, (right_kinds[others] & 1, ones), right.weights[others])
            np.add.at(self.right, (left_kinds[ones] & 1, others), left.weights[ones])

    def add_twins(self, block: TreeBlock) -> None:
        """Count the pairs among the rows of each entry."""
        if block.tree.metric.pairs_twins:
            kinds, weights = block.kinds, block.weights
            np.add.at(self.by_kind, (kinds, kinds), weights * (weights - 1) // 2)
            self.left[kinds & 1, np.arange(len(kinds))] += weights


def count_pairs(
    left: TreeBlock, right: TreeBlock | None, limit: float, n_kinds: int, strip: tuple[int, int] = (0, 1)
) -> PairCounts:
    """Count the pairs within a squared distance. ``right`` is None for those inside ``left``.

    It is the metric of ``left`` that counts. The counts of the strips (0, n) to (n - 1, n) add up to the whole.
    """
    other, counts = right or left, PairCounts.none(left, right, n_kinds)
    if limit > left.screen_limit:
        sides = (padded(left.kinds), padded(left.weights), counts.left), (other.kinds, other.weights, counts.right)
        scratch = other.tree.stack(), np.full(LANES, limit), np.empty(LANES), np.zeros((n_kinds + 1, LANES), np.int64)
        _count(left.tree, _as_seen(other, left), right is None, strip, *sides, counts.by_kind, *scratch)
    elif strip[0] == 0:
        counts.add_listed(left, other, _screened(left, right, limit))
    if right is None and strip[0] == 0:
        counts.add_twins(left)
    return counts


def count_and_search(
    left: TreeBlock, right: TreeBlock | None, limit: float, n_kinds: int, k: int, bounds: Sequence[Any]
) -> tuple[PairCounts, list[FoundShells]]:
    """Screen once for both `count_pairs` and each block's nearest ``k`` rows in the other, within its ``bounds``."""
    blocks, counts = [left, right] if right else [left], PairCounts.none(left, right, n_kinds)
    sides = [
        Side.of(each.tree, each.weights, each.weights * each.outcomes, k, bound)
        for each, bound in zip(blocks, bounds, strict=True)
    ]
    counts.add_listed(left, blocks[-1], screen(sides[0], sides[1] if right else None, left.tree.metric, limit))
    found = [Shells(*side.shells) for side in sides]
    if right is None:
        counts.add_twins(left)
        twins = FoundShells(np.arange(left.tree.size), np.zeros(left.tree.size), sides[0].rows, sides[0].favorable)
        found = [found[0].merged([twins])]
    return counts, [each.filled() for each in found]


def _screened(left: TreeBlock, right: TreeBlock | None, limit: float) -> Iterable[ClosePairs]:
    return screen(Side.of(left.tree), Side.of(right.tree) if right else None, left.tree.metric, limit)


def _as_seen(block: TreeBlock, by: TreeBlock) -> Tree:
    return block.tree._replace(metric=by.tree.metric)


def majority(near: Codes) -> Flags:
    """Eq. 5: a row becomes favourable if at least half of its neighbourhood, itself included, is."""
    return np.asarray(near[1] >= near[0])


def closest_pairs(
    left: TreeBlock, right: TreeBlock | None, limit: float, most: int, wanted: Flags
) -> list[tuple[float, int, int]]:
    """List the closest mixed pairs whose kinds are ``wanted``: squared distance, favourable key, other key."""
    other = right or left
    left_kinds, right_kinds = left.kinds, other.kinds
    best, where = np.full(most, np.inf), np.zeros((most, 2), np.int64)
    if limit > left.screen_limit:
        scratch = other.tree.stack(), np.full(LANES, limit), np.empty(LANES)
        _closest(
            left.tree, _as_seen(other, left), right is None, left_kinds, right_kinds, wanted, best, where, *scratch
        )
    else:
        for ones, others, squares in _screened(left, right, limit):
            for at in np.flatnonzero(wanted[left_kinds[ones], right_kinds[others]] & (squares < best[-1])):
                _keep(best, where, squares[at], ones[at], others[at])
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
            mask = occupied(right.nodes, node) & near_box(others, left.metric, left.low[home], left.high[home], limits)
            while mask:
                at = first_lane(mask)
                mask &= mask - 1
                hits = present & near_point(lanes, left.metric, others[:, at], limits[0], squares)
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
    left_kinds: Codes,
    right_kinds: Codes,
    wanted: Flags,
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
                hits = near_point(others, left.metric, left.lanes[leaf, :, lane], limits[0], squares)
                hits &= occupied(right.nodes, node)
                while hits:
                    one, two, square = first + lane, start + first_lane(hits), squares[first_lane(hits)]
                    hits &= hits - 1
                    if wanted[left_kinds[one], right_kinds[two]] and (one < two or not same):
                        _keep(best, where, square, one, two)
            if best[-1] < limits[0]:
                for lane in range(LANES):
                    limits[lane] = best[-1]


@kernel
def _keep(best: Floats, where: Codes, square: float, one: int, two: int) -> None:
    at = len(best) - 1
    if square >= best[at]:
        return
    while at and best[at - 1] > square:
        best[at], where[at, 0], where[at, 1] = best[at - 1], where[at - 1, 0], where[at - 1, 1]
        at -= 1
    best[at], where[at, 0], where[at, 1] = square, one, two
