"""Trees as flat arrays: read from LightGBM's dump, joined, checked and scored.

``roots`` holds each tree's first node. A leaf has ``feature`` -1, and its ``value`` is its output. At any other
node that is a threshold, and a greater feature goes to ``children[node, 1]``. ``cover`` counts training rows.
"""

from collections.abc import Sequence

import numpy as np

from fairast_scale.algorithms.data import State
from fairast_scale.arrays import Floats

_WALKS_WORTH_COMPILED_CODE = 1_000_000
"""Rows times trees. Fewer take NumPy less time than it takes to import numba."""
_MOST_COMPILED = np.iinfo(np.int16).max


def read_trees(dump: str) -> list[State]:
    """Return each tree of a LightGBM text model whose splits are all numeric and treat no value as missing."""
    blocks = dump.partition("\nend of trees")[0].split("\nTree=")[1:]
    return [_read_tree(dict(line.split("=", 1) for line in block.splitlines() if "=" in line)) for block in blocks]


def _read_tree(fields: dict[str, str]) -> State:
    def column(*names: str, kind: type = np.int64) -> Floats:
        return np.array(" ".join(fields[name] for name in names).split(), kind)

    feature, children = column("split_feature"), column("left_child", "right_child").reshape(2, -1).T
    n_leaves = len(feature) + 1
    # The dump numbers a tree's leaves -1, -2, ...; here they follow its splits.
    children = np.where(children < 0, len(feature) - 1 - children, children)
    return {
        "bias": 0.0,
        "roots": np.zeros(1, np.int64),
        "feature": np.append(feature, np.full(n_leaves, -1)),
        "value": column("threshold", "leaf_value", kind=np.float64),
        "children": np.vstack([children, np.zeros((n_leaves, 2), np.int64)]),
        "cover": column("internal_count", "leaf_count") if n_leaves > 1 else np.ones(1, np.int64),
    }


def join_trees(parts: Sequence[State], scale: float = 1.0, bias: float = 0.0) -> State:
    """Return one model whose log-odds are ``bias`` plus ``scale`` times the sum of the parts'."""
    parts = parts or [_read_tree(_LONE_LEAF)]
    offsets = np.cumsum([0, *(len(part["feature"]) for part in parts)])
    feature, value, cover = (np.concatenate([part[name] for part in parts]) for name in ("feature", "value", "cover"))
    children = np.concatenate([part["children"] + at for part, at in zip(parts, offsets, strict=False)])
    return {
        "kind": "trees",
        "bias": float(bias + scale * sum(part["bias"] for part in parts)),
        "roots": np.concatenate([part["roots"] + at for part, at in zip(parts, offsets, strict=False)]),
        "feature": feature,
        "value": np.where(feature < 0, scale * value, value),
        "children": np.where(feature[:, None] < 0, 0, children),
        "cover": cover,
    }


_LONE_LEAF = {"leaf_value": "0"} | dict.fromkeys(("split_feature", "threshold", "left_child", "right_child"), "")


def check_trees(trees: State, width: int) -> None:
    """Raise `ValueError` unless every walk stays in its own tree, reads inside the row, and ends at a leaf."""
    feature, children, roots = trees["feature"], trees["children"], trees["roots"]
    n_nodes, inner = len(feature), np.flatnonzero(feature >= 0)
    ends = np.append(roots[1:], n_nodes)
    sound = children.shape == (n_nodes, 2) and trees["value"].shape == (n_nodes,) and len(roots) and roots[0] == 0
    if sound and (ends > roots).all() and feature.max() < width:
        own_end = np.repeat(ends, ends - roots)[inner, None]
        if ((children[inner] > inner[:, None]) & (children[inner] < own_end)).all():
            return
    raise ValueError("the trees are malformed")


def tree_logits(trees: State, x: Floats) -> Floats:
    """Add up the trees in their order, so that a row's score is the same to the last bit in any batch."""
    if len(x) * len(trees["roots"]) < _WALKS_WORTH_COMPILED_CODE:
        return np.asarray(trees["bias"] + _walk(trees, x))
    # The compiled code checks no bounds, and these arrays may come from a file.
    check_trees(trees, x.shape[1])
    return np.asarray(trees["bias"] + _sweep(trees, x))


def _walk(trees: State, x: Floats) -> Floats:
    """Take every row down every tree, a level at a time."""
    feature, value, children = trees["feature"], trees["value"], trees["children"].ravel()
    node = np.repeat(trees["roots"], len(x))
    row = np.tile(np.arange(len(x)), len(trees["roots"]))
    moving = np.flatnonzero(feature[node] >= 0)
    while len(moving):
        at = node[moving]
        child = children[2 * at + (x[row[moving], feature[at]] > value[at])]
        if (child <= at).any():
            raise ValueError("the trees are malformed")
        node[moving] = child
        moving = moving[feature[child] >= 0]
    return np.asarray(value[node].reshape(len(trees["roots"]), len(x)).cumsum(axis=0)[-1])


def _sweep(trees: State, x: Floats) -> Floats:
    """Restate the splits as comparisons of 16-bit ranks, for the compiled code."""
    from fairast_scale.algorithms.tree_kernel import BLOCK, sweep

    feature, value, roots = trees["feature"], np.array(trees["value"], np.float64), np.array(trees["roots"], np.int64)
    inner = np.flatnonzero(feature >= 0)
    columns, column = np.unique(feature[inner], return_inverse=True)
    levels, level = np.unique(value[inner], return_inverse=True)
    distinct, place = np.unique(column * len(levels) + level, return_inverse=True)
    starts = np.searchsorted(distinct, np.arange(len(columns) + 1) * len(levels))
    root = roots[np.searchsorted(roots, inner, side="right") - 1]
    own_numbers = np.column_stack([inner, trees["children"][inner]]) - root[:, None]
    splits = np.column_stack([column, place - starts[column], own_numbers])
    if splits.max(initial=0) >= _MOST_COMPILED:
        return _walk(trees, x)

    total = np.zeros(len(x) + BLOCK)
    bins = columns.astype(np.int64), starts, levels[distinct % max(len(levels), 1)]
    forest = roots, np.append(np.searchsorted(inner, roots), len(inner)), splits.astype(np.int16, order="C"), value
    scratch = np.zeros((len(columns), BLOCK), np.int16), np.zeros(BLOCK), np.zeros(BLOCK, np.int16)
    sweep(np.require(x, np.float64, ["C", "W"]), *bins, *forest, *scratch, total)
    return total[: len(x)]
