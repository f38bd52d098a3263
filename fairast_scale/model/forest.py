"""Boosted trees from any library in one form, which is plain data, and their Shapley values.

The libraries' own TreeSHAP takes about a third of a millisecond a row, which allows neither a sample large enough for
drivers nor reasons for every refusal. The kernels here give the same values, and are tested against `shap`.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fairast_scale.arrays import Codes, Floats

LEAF = -1
BLOCK_ROWS = 64
"""Rows that pass through a tree together, as vector lanes."""
_CHUNK_CELLS = 100_000


@dataclass(frozen=True)
class Node:
    """One node, as a library's dump gives it."""

    value: float
    """A leaf's output; or the threshold above which a row goes right."""
    cover: float
    """The training rows, or their weight, that reached it."""
    feature: int = LEAF
    children: tuple[int, int] = (0, 0)
    missing_right: bool = False
    categories: Collection[int] = ()
    """If there are any, these go right, and the threshold is not used."""


@dataclass(frozen=True)
class Forest:
    """Each tree's nodes are contiguous, and every node comes after its parent."""

    bias: float
    roots: Codes
    feature: Codes
    value: Floats
    children: Codes
    cover: Floats
    missing_right: Codes
    set_bounds: Codes
    """Node n's categories are ``set_members[set_bounds[n]:set_bounds[n + 1]]``, in order."""
    set_members: Codes

    @classmethod
    def of(cls, trees: Sequence[Sequence[Node]], bias: float = 0.0) -> Forest:
        sizes = [len(tree) for tree in trees]
        roots = np.cumsum([0, *sizes])[:-1]
        nodes = [node for tree in trees for node in tree]
        return cls(
            bias,
            roots,
            np.array([node.feature for node in nodes], np.int64),
            np.array([node.value for node in nodes], np.float64),
            np.array([node.children for node in nodes], np.int64).reshape(-1, 2) + np.repeat(roots, sizes)[:, None],
            np.array([node.cover for node in nodes], np.float64),
            np.array([node.missing_right for node in nodes], np.int64),
            np.cumsum([0, *(len(node.categories) for node in nodes)]),
            np.array([member for node in nodes for member in sorted(node.categories)], np.int64),
        )

    @classmethod
    def of_state(cls, trees: dict[str, np.ndarray]) -> Forest:
        """Take one of our own base models, whose inputs are never missing."""
        zeros = np.zeros(len(trees["feature"]) + 1, np.int64)
        roots, feature, value, children = (trees[name] for name in ("roots", "feature", "value", "children"))
        cover = np.asarray(trees.get("cover", zeros[1:]), np.float64)
        return cls(float(trees["bias"]), roots, feature, value, children, cover, zeros[1:], zeros, zeros[:0])

    def check(self, width: int) -> None:
        """The kernels check no bounds, and these arrays may come from a file."""
        size = len(self.feature)
        ends = np.append(self.roots, size)
        shapes = {each.shape for each in (self.value, self.cover, self.missing_right, self.set_bounds[1:])}
        if shapes != {(size,)} or self.children.shape != (size, 2) or ends[0] != 0 or (np.diff(ends) <= 0).any():
            raise ValueError("the trees are malformed")
        inner = np.flatnonzero(self.feature >= 0)
        children, tree_end = self.children[inner], np.repeat(ends[1:], np.diff(ends))[inner]
        linked = (children > inner[:, None]).all() and (children < tree_end[:, None]).all()
        once_each = np.array_equal(np.sort(np.append(children, self.roots)), np.arange(size))
        bounds = np.diff([0, *self.set_bounds, len(self.set_members)])
        if not (linked and once_each) or (self.feature >= width).any() or (bounds < 0).any():
            raise ValueError("the trees are malformed")

    def raw_scores(self, x: Floats) -> Floats:
        from fairast_scale.model.tree_kernels import add_leaves

        total = np.zeros(len(x))
        add_leaves(np.require(x, np.float64, ["C", "W"]), np.array(self.roots), self._splits(), total)
        return total + self.bias

    def contributions(self, x: Floats, players: Codes, n_players: int) -> Floats:
        """Return path-dependent Shapley values, indexed [row, player]. ``players`` gives each column's player."""
        from fairast_scale.model.tree_kernels import add_shapley_values, trace_paths

        n_nodes, splits = len(self.feature), self._splits()
        ends, children = np.append(self.roots, n_nodes), np.array(self.children)
        parent, player, earlier = np.full((3, n_nodes), -1)
        share, depth = np.ones(n_nodes), np.zeros(n_nodes, np.int64)
        edges = (parent, player, earlier, share)
        trace_paths(np.array(self.feature), children, np.array(self.cover), np.array(players, np.int64), edges, depth)
        # Gauss-Legendre quadrature with q points is exact for a path of 2q distinct players.
        points, weights = np.polynomial.legendre.leggauss(max(1, (depth.max(initial=0) + 1) // 2))
        rule = np.array([(points + 1) / 2, weights / 2])
        largest = int(np.diff(ends).max(initial=1))
        size = min(BLOCK_ROWS, max(1, len(x)))
        scratch = (np.empty((largest, len(points), size)), np.empty((largest, size)))
        values = np.empty((len(x), n_players))
        step = max(4, _CHUNK_CELLS // (size * (x.shape[1] + n_players))) * size
        for start in range(0, len(x), step):
            rows = x[start : start + step]
            blocks = np.pad(rows, ((0, -len(rows) % size), (0, 0))).reshape(-1, size, x.shape[1])
            found = np.zeros((len(blocks), n_players, size))
            lanes = np.ascontiguousarray(blocks.transpose(0, 2, 1), np.float64)
            add_shapley_values(lanes, ends, splits, edges, rule, *scratch, np.empty((largest, len(points), 5)), found)
            values[start : start + step] = found.transpose(0, 2, 1).reshape(-1, n_players)[: len(rows)]
        return values

    def _splits(self) -> tuple[np.ndarray, ...]:
        arrays = (self.feature, self.value, self.children, self.missing_right, self.set_bounds, self.set_members)
        # Arrays that came through a cluster are read-only, for which numba would compile everything again.
        return tuple(np.require(each, requirements=["C", "W"]) for each in arrays)
