"""Compare every pair of two sets of points, where they have too many columns for a tree to rule any out.

A product of matrices in single precision gives a lower bound on each distance, at a fraction of its cost. Only the few
pairs that the bound lets through are measured, in double precision, so the answers are those of the tree.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.jit import kernel
from fairast_scale.neighbors.metric import DIFFERENT, SAME, Metric
from fairast_scale.neighbors.nearest import Shells, insert
from fairast_scale.neighbors.tree import Tree

TILE_ROWS, TILE_COLUMNS = 1_024, 2_048
MOST_LEVELS = 8
"""The levels of one category that enter the bound. Leaving others out only loosens it."""

_RUN = 32
_FARTHEST = 1e15
"""Squares stay finite in single precision. Clipping brings points closer, so the bound holds."""

ClosePairs = tuple[Codes, Codes, Floats]
"""Positions on the left and on the right, and squared distances."""


class Side(NamedTuple):
    """One of the two sets, and the nearest rows that its points have met on the other."""

    points: Floats
    rows: Floats
    favorable: Floats
    """What each point counts for as another's neighbour."""
    bounds: Floats
    shells: tuple[Floats, Floats, Floats]

    @classmethod
    def of(cls, tree: Tree, rows: Any = 0, favorable: Any = 0, k: int = 0, bounds: Any = np.inf) -> Side:
        """With a ``k``, the points collect their nearest rows within their ``bounds``."""
        rows, favorable, bounds = (
            np.full(tree.size, each, float) for each in (rows, favorable, bounds if k else -np.inf)
        )
        return cls(tree.all_points(), rows, favorable, bounds, Shells.empty(tree.size, k).arrays)


def screen(left: Side, right: Side | None, metric: Metric, limit: float = -np.inf) -> Iterator[ClosePairs]:
    """Yield the pairs within a squared distance, and fill both sides' shells meanwhile.

    Where ``right`` is None, those are the pairs of two different points of ``left``.
    """
    other, embed = left if right is None else right, _embedding(left.points, metric.n_numbers)
    ones, one_norms = embed(left.points)
    others, other_norms = (ones, one_norms) if right is None else embed(other.points)
    size = min(TILE_ROWS, len(ones)) * min(TILE_COLUMNS, len(others))
    room, found = np.empty(size, np.float32), (np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size))
    for first in range(0, len(ones), TILE_ROWS):
        for start in range(first if right is None else 0, len(others), TILE_COLUMNS):
            rows, columns = ones[first : first + TILE_ROWS], others[start : start + TILE_COLUMNS]
            products = np.matmul(rows, columns.T, out=room[: len(rows) * len(columns)].reshape(len(rows), -1))
            tile = products, first, start, one_norms, other_norms
            n_found = _scan(tile, left, other, right is None, metric, limit, found)
            yield found[0][:n_found].copy(), found[1][:n_found].copy(), found[2][:n_found].copy()


def _embedding(points: Floats, n_numbers: int) -> Any:
    """Return a map to vectors whose squared distances are at most the points' own."""
    some = np.sort(points[:: 1 + len(points) // 128], axis=0)
    categories = some[:, n_numbers:].T
    fresh = np.diff(categories, axis=1, prepend=-np.inf) != 0
    n_levels = fresh.sum(axis=1)
    # Two levels need one indicator. Of several indicators, two may differ, so each counts half.
    column, at = np.nonzero(fresh & (fresh.cumsum(axis=1) <= np.where(n_levels > 2, MOST_LEVELS, 1)[:, None]))
    weights = np.where(n_levels[column] > 2, 0.5**0.5, 1).astype(np.float32)
    centre = some[len(some) // 2, :n_numbers]
    return partial(_embed, centre=centre, columns=n_numbers + column, levels=categories[column, at], weights=weights)


def _embed(points: Floats, centre: Floats, columns: Codes, levels: Floats, weights: Any) -> tuple[Any, Floats]:
    """Also return the squared norms, less the most that rounding can add to a distance."""
    vectors, norms = np.empty((len(points), len(centre) + len(columns)), np.float32), np.empty(len(points))
    _fill(points, centre, columns, levels, weights, vectors, norms)
    return vectors, norms * (1 - (vectors.shape[1] + 8) * 2.0**-23) - 1e-30


@partial(kernel, any_order=True)
def _fill(
    points: Floats, centre: Floats, columns: Codes, levels: Floats, weights: Any, vectors: Any, norms: Floats
) -> None:
    for at in range(len(points)):
        point, vector, norm = points[at], vectors[at], 0.0
        for column in range(len(centre)):
            value = point[column] - centre[column]
            value = value if value < _FARTHEST else _FARTHEST
            vector[column] = value if value > -_FARTHEST else -_FARTHEST
        for level in range(len(levels)):
            vector[len(centre) + level] = weights[level] if point[columns[level]] == levels[level] else 0
        for column in range(len(vector)):
            norm += np.float64(vector[column]) ** 2
        norms[at] = norm


@kernel
def _scan(tile: Any, left: Side, right: Side, same: bool, metric: Metric, limit: float, found: Any) -> int:
    products, first, start, one_norms, other_norms = tile
    norms, bounds, n_found = other_norms[start:], right.bounds[start:], 0
    for row in range(len(products)):
        one, cells = first + row, products[row]
        for run in range(max(one + 1 - start, 0) if same else 0, len(cells), _RUN):
            stop, own_bound = min(run + _RUN, len(cells)), max(limit, left.bounds[one])
            if not _any_within(cells[run:stop], norms[run:stop], bounds[run:stop], one_norms[one], own_bound):
                continue
            for at in range(run, stop):
                two = start + at
                if one_norms[one] + norms[at] - 2.0 * cells[at] > max(limit, left.bounds[one], bounds[at]):
                    continue
                square = _squared(left.points[one], right.points[two], metric)
                _meet(left, one, square, right.rows[two], right.favorable[two])
                _meet(right, two, square, left.rows[one], left.favorable[one])
                if square <= limit:
                    found[0][n_found], found[1][n_found], found[2][n_found] = one, two, square
                    n_found += 1
    return n_found


@kernel
def _any_within(products: Any, norms: Floats, bounds: Floats, own_norm: float, own_bound: float) -> int:
    count = 0
    for at in range(len(products)):
        least = own_norm + norms[at] - 2.0 * products[at]
        count += (least <= own_bound) | (least <= bounds[at])
    return count


@partial(kernel, any_order=True)
def _squared(one: Floats, other: Floats, metric: Metric) -> float:
    numbers = categories = 0.0
    for column in range(metric.n_numbers):
        numbers += (one[column] - other[column]) ** 2
    for column in range(metric.n_numbers, len(one)):
        categories += metric.costs[SAME if one[column] == other[column] else DIFFERENT, column]
    return numbers + categories


@kernel
def _meet(side: Side, at: int, square: float, rows: float, favorable: float) -> None:
    if rows and square <= side.bounds[at]:
        side.bounds[at] = min(side.bounds[at], insert(side.shells, at, square, rows, favorable))
