"""A `Forest` as ONNX tree ensembles, in a form that older runtimes read rightly too."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx import numpy_helper

from fairast_scale.arrays import Codes
from fairast_scale.model.export.graph import DOUBLE, INTEGER, ML, Tensor, join
from fairast_scale.model.forest import Forest

_BRANCH_GREATER = 3
_SETS_AT_ONCE = 128


def forest_scores(forest: Forest, x: Tensor) -> Tensor:
    """Return the raw scores.

    A split on a set of categories becomes one on a column that flags them, since ONNX's own kind can hang a runtime
    when the sets are large. Trees go a few at a time, which bounds the number of such columns.
    """
    sizes = np.diff(np.append(forest.roots, len(forest.feature)))
    sets_before = np.append(0, np.cumsum(np.diff(forest.set_bounds) > 0))[forest.roots]
    batch = np.repeat(sets_before // _SETS_AT_ONCE, sizes)
    total = x.columns(0).then("IsNaN").to(DOUBLE) * 0.0 + float(forest.bias)
    for each in np.unique(batch):
        nodes = np.flatnonzero(batch == each)
        total += _ensemble(*_without_sets(forest, nodes, x), nodes)
    return total


def _without_sets(forest: Forest, nodes: Codes, x: Tensor) -> tuple[Forest, Tensor]:
    on_sets = nodes[np.diff(forest.set_bounds)[nodes] > 0]
    if not len(on_sets):
        return forest, x
    feature, value, width = forest.feature.copy(), forest.value.copy(), int(forest.feature.max()) + 1
    columns = [x.columns(np.arange(width))]
    for column in np.unique(forest.feature[on_sets]):
        splits = on_sets[forest.feature[on_sets] == column]
        columns.append(_flags(forest, splits, x.columns(column)))
        feature[splits], value[splits] = width + np.arange(len(splits)), 0.5
        width += len(splits)
    return replace(forest, feature=feature, value=value), join(columns)


def _flags(forest: Forest, splits: Codes, codes: Tensor) -> Tensor:
    """Return 1 where a row's code is in a split's set, 0 where it is not, and NaN where it is missing."""
    sets = [forest.set_members[forest.set_bounds[at] : forest.set_bounds[at + 1]] for at in splits]
    members = np.unique(np.concatenate(sets)).astype(np.float64)
    # The first row is for any other code, and the last for a missing one.
    table = np.vstack(
        [np.zeros(len(sets)), np.array([np.isin(members, each) for each in sets]).T, [np.nan] * len(sets)]
    )
    whole = codes.then("Floor")
    at = whole.rank(members, inclusive=True)
    row = at * whole.equals(at.look_up(np.append(np.nan, members))).to(INTEGER)
    return codes.then("IsNaN").choose(-1, row).look_up(table)


def _ensemble(forest: Forest, x: Tensor, nodes: Codes) -> Tensor:
    """Return the sum of the trees that these nodes make up."""
    is_leaf = forest.feature < 0
    inner, leaves, roots = nodes[~is_leaf[nodes]], nodes[is_leaf[nodes]], np.intersect1d(forest.roots, nodes)
    constant = float(forest.value[roots[is_leaf[roots]]].sum())
    if not len(inner):
        return x.columns(0).then("IsNaN").to(DOUBLE) * 0.0 + constant
    # Leaves and splits are numbered apart. onnxruntime 1.21 to 1.23 confuse a leaf and a split that have the same
    # number, so a leaf's follows those of all the splits.
    number = np.zeros(len(is_leaf), np.int64)
    number[np.append(inner, leaves)] = np.arange(len(nodes))
    left, right = forest.children[inner].T
    attributes = {
        "n_targets": 1,
        "tree_roots": number[roots[~is_leaf[roots]]].tolist(),
        "nodes_featureids": forest.feature[inner].tolist(),
        "nodes_modes": numpy_helper.from_array(np.full(len(inner), _BRANCH_GREATER, np.uint8)),
        "nodes_splits": numpy_helper.from_array(forest.value[inner]),
        "nodes_missing_value_tracks_true": forest.missing_right[inner].tolist(),
        "nodes_truenodeids": number[right].tolist(),
        "nodes_trueleafs": is_leaf[right].astype(int).tolist(),
        "nodes_falsenodeids": number[left].tolist(),
        "nodes_falseleafs": is_leaf[left].astype(int).tolist(),
        "leaf_targetids": [0] * len(nodes),
        "leaf_weights": numpy_helper.from_array(np.append(np.zeros(len(inner)), forest.value[leaves])),
    }
    return x.then("TreeEnsemble", domain=ML, **attributes) + constant
