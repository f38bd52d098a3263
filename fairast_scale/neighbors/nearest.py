"""The nearest rows of each query, kept as shells of equal distance so that no order can break a tie."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.neighbors.jit import kernel
from fairast_scale.neighbors.lanes import LANES, first_lane, near_point
from fairast_scale.neighbors.tree import LEAF, START, STOP, Tree, next_leaf, occupied, padded

CONSISTENCY_ROWS = 5
RADIUS_RANK = 10
RADIUS_QUERIES = 2_048

# Squared distances tie if they round to the same 31 bits, about nine digits. Unlike a tolerance,
# that is transitive. A shell is known by the largest number that rounds to it.
_STEP = 1 << 22


class FoundShells(NamedTuple):
    """Shells as a list, each with its query."""

    queries: Codes
    limits: Floats
    rows: Floats
    favorable: Floats


@dataclass(frozen=True)
class Shells:
    """[query, shell], nearest first. Only the shells that make up the first k rows are filled."""

    limits: Floats
    rows: Floats
    favorable: Floats

    @classmethod
    def empty(cls, n_queries: int, k: int) -> Shells:
        return cls(np.full((n_queries, k), np.inf), np.zeros((n_queries, k)), np.zeros((n_queries, k)))

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        return self.limits, self.rows, self.favorable

    def take(self, queries: Any) -> Shells:
        return Shells(*(each[queries] for each in self.arrays))

    def filled(self) -> FoundShells:
        queries, at = np.nonzero(self.rows)
        return FoundShells(queries, *(each[queries, at] for each in self.arrays))

    def merged(self, found: Sequence[FoundShells]) -> Shells:
        """Add what was found in other blocks."""
        merged = Shells(*(each.copy() for each in self.arrays))
        for each in found:
            _merge(merged.arrays, each)
        return merged

    def outermost(self) -> Floats:
        """Return the limit of each query's last shell."""
        return np.asarray(reduce(np.maximum, np.where(self.rows > 0, self.limits, 0.0).T))

    @cached_property
    def bounds(self) -> Floats:
        """The squared distance past which no further row could matter."""
        return np.where(np.einsum("qs->q", self.rows) >= self.rows.shape[1], self.outermost(), np.inf)

    def disagreement(self, outcomes: Codes) -> Floats:
        """Return the share of each query's nearest other rows that have the other outcome.

        The query itself is among the rows that were searched. The last shell shares the remaining weight.
        """
        wanted = np.full(len(outcomes), self.rows.shape[1] - 1.0)
        differing, own = np.zeros(len(outcomes)), 1
        for rows, favorable in zip(self.rows.T, self.favorable.T, strict=True):
            taken = np.minimum(rows - own, wanted)
            differing += taken * np.where(outcomes, rows - favorable, favorable) / np.maximum(rows - own, 1)
            wanted, own = wanted - taken, 0
        return divide(differing, self.rows.shape[1] - 1 - wanted)


def find_shells(
    queries: Tree, tree: Tree, rows: Codes, favorable: Codes, k: int, bounds: Floats | None = None
) -> Shells:
    """Find each query's nearest ``k`` rows, and all that tie with the last. A point counts for its ``rows``."""
    shells = Shells.empty(queries.size, k)
    limits = padded(np.full(queries.size, np.inf) if bounds is None else bounds)
    before = tuple(np.concatenate([[0.0], np.cumsum(each)]) for each in (rows, favorable))
    _search(queries, tree, before, limits, shells.arrays, tree.stack(), np.empty(LANES))
    return shells


def just_inside(limits: Floats) -> Floats:
    """Return the largest squared distance that is nearer than each shell."""
    bits = limits.view(np.int64) - _STEP
    return np.where(bits < 0, -1.0, np.maximum(bits, 0).view(np.float64))


def median_radius(limits: Floats) -> float:
    """Return the median distance of shells."""
    centres = np.maximum(limits.view(np.int64) - (_STEP // 2 - 1), 0).view(np.float64)
    return float(np.median(np.sqrt(centres)))


@kernel
def _search(queries: Tree, tree: Tree, before: Any, limits: Floats, shells: Any, stack: Codes, squares: Floats) -> None:
    """``before`` holds the rows, and the favourable rows, that come before each point of the tree."""
    rows, good = before
    for leaf in range(len(queries.leaves)):
        first, lanes = queries.nodes[queries.leaves[leaf], START], queries.lanes[leaf]
        while True:
            node, mask = next_leaf(queries, leaf, limits[first:], tree, stack, np.int64(0))
            if mask == 0:
                break
            start, stop, present = tree.nodes[node, START], tree.nodes[node, STOP], occupied(tree.nodes, node)
            others = tree.lanes[tree.nodes[node, LEAF]]
            while mask:
                lane = first_lane(mask)
                mask &= mask - 1
                query, point, limit = first + lane, lanes[:, lane], limits[first + lane]
                hits = present & near_point(others, tree.metric, point, limit, squares)
                # Among categories, whole leaves tie for last place. Those are added at one stroke.
                if hits == present and 1 <= limit < np.inf and rows[stop] > rows[start]:
                    inside = np.int64(np.float64(limit).view(np.int64) - _STEP).view(np.float64)
                    if not present & near_point(others, tree.metric, point, inside, squares):
                        insert(shells, query, limit, rows[stop] - rows[start], good[stop] - good[start])
                        continue
                while hits:
                    square, at = squares[first_lane(hits)], start + first_lane(hits)
                    hits &= hits - 1
                    if square <= limit and rows[at + 1] > rows[at]:
                        bound = insert(shells, query, square, rows[at + 1] - rows[at], good[at + 1] - good[at])
                        limit = bound if bound < limit else limit
                limits[query] = limit


@kernel
def insert(shells: Any, query: int, square: float, weight: float, good: float) -> float:
    """Add rows to a query's shells, drop the shells that are no longer needed, and return its new bound."""
    limits, rows, favorable = shells[0][query], shells[1][query], shells[2][query]
    bits = np.float64(square).view(np.int64)
    limit: Any = np.int64(((bits + _STEP // 2) | (_STEP - 1)) - _STEP // 2).view(np.float64)
    total, bound = 0.0, np.inf
    for at in range(len(limits)):
        if total >= len(limits):
            limits[at], rows[at], favorable[at] = np.inf, 0.0, 0.0
            continue
        if limit == limits[at]:
            rows[at] += weight
            favorable[at] += good
            limit, weight, good = np.inf, 0.0, 0.0
        elif limit < limits[at]:
            limits[at], limit = limit, limits[at]
            rows[at], weight = weight, rows[at]
            favorable[at], good = good, favorable[at]
        total += rows[at]
        bound = limits[at]
    return bound


@kernel
def _merge(shells: Any, found: FoundShells) -> None:
    for at in range(len(found.queries)):
        insert(shells, found.queries[at], found.limits[at], found.rows[at], found.favorable[at])
