"""Open a LightGBM model, through its library's public dump."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.lightgbm_api import load_library
from fairast_scale.model.forest import Forest, Node
from fairast_scale.model.user.base import damaged, not_binary
from fairast_scale.model.user.boosted import Boosted
from fairast_scale.model.user.inputs import Binding, library


def open_lightgbm(content: bytes, binding: Binding) -> Boosted:
    load_library()
    lightgbm = library("lightgbm", "A LightGBM model", "lightgbm")
    try:
        text = content.decode().replace("\r\n", "\n")
        _check_text(text)
        # With these sizes LightGBM parses on several threads, where a fault ends the process instead of raising.
        return from_lightgbm(lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1)), binding)
    except InputError:
        raise
    except (ValueError, KeyError, lightgbm.basic.LightGBMError) as error:
        raise damaged(binding.origin, "LightGBM", error) from None


def _check_text(text: str) -> None:
    """LightGBM trusts a file, and a damaged one can crash it or be read as another model."""
    body, end, tail = text.partition("end of trees")
    if not end or "\0" in text or not re.search(r"\npandas_categorical:|\nend of parameters\s*$", tail):
        raise ValueError("part of it is missing")
    head, *trees = re.split(r"(?m)^(?=Tree=)", body)
    settings = _fields(head)
    if "tree_sizes" in settings and settings["tree_sizes"].split() != [str(len(tree)) for tree in trees]:
        raise ValueError("its trees are not of the sizes that it lists")
    for tree in map(_fields, trees):
        n_leaves = int(tree["num_leaves"])
        children = sorted(map(int, f"{tree['left_child']} {tree['right_child']}".split()))
        inputs = list(map(int, tree["split_feature"].split()))
        linked = n_leaves == 1 or (
            len(children) == 2 * n_leaves - 2 and children == [*range(-n_leaves, 0), *range(1, n_leaves - 1)]
        )
        if not linked or not all(0 <= each <= int(settings["max_feature_idx"]) for each in inputs):
            raise ValueError("its trees are malformed")


def _fields(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def from_lightgbm(booster: Any, binding: Binding) -> Boosted:
    dump = booster.dump_model()
    objective, *settings = dump.get("objective", "custom").split()
    if dump["num_class"] > 1:
        raise not_binary(binding.origin, f"a multi-class model, with {dump['num_class']} classes")
    if objective not in ("binary", "cross_entropy"):
        raise not_binary(binding.origin, f"a regressor (its objective is {objective!r})")
    columns = binding.match(dump["feature_names"], len(dump["feature_names"]))
    ranges = [dump["feature_infos"].get(name) for name in dump["feature_names"]]
    categories = _place_categories(dump.get("pandas_categorical") or [], ranges, binding.origin)
    inputs = [binding.input(column, categories.get(at)) for at, column in enumerate(columns)]

    steepness = next((float(each[8:]) for each in settings if each.startswith("sigmoid:")), 1.0)
    scale = steepness / (len(dump["tree_info"]) if dump["average_output"] else 1)
    trees = [_breadth_first(each["tree_structure"]) for each in dump["tree_info"]]
    raw_nodes = [node for tree in trees for node in tree]
    has_linear_leaves = any("leaf_const" in node for node in raw_nodes)
    forest = None if has_linear_leaves else Forest.of([_convert(tree, scale) for tree in trees])
    zero_is_missing = sorted({node["split_feature"] for node in raw_nodes if node.get("missing_type") == "Zero"})
    # Each part has a task of its own, so the library's threads would only compete.
    return Boosted(inputs, forest, partial(booster.predict, num_threads=1), zero_is_missing=zero_is_missing)


def _breadth_first(root: dict[str, Any]) -> list[dict[str, Any]]:
    nodes = [root]
    for node in nodes:
        if "split_feature" in node:
            nodes += [node["left_child"], node["right_child"]]
    return nodes


def _convert(tree: Sequence[dict[str, Any]], scale: float) -> list[Node]:
    nodes, left = [], 1
    for node in tree:
        if "split_feature" not in node:
            nodes.append(Node(scale * node["leaf_value"], node.get("leaf_count", 1)))
            continue
        cover, feature, threshold = node["internal_count"], node["split_feature"], node["threshold"]
        if node["decision_type"] == "==":
            # The listed categories go left, and all else right, missing values too.
            nodes.append(Node(0, cover, feature, (left + 1, left), False, list(map(int, str(threshold).split("||")))))
        else:
            # Where training saw no missing value, one counts as zero.
            missing_right = threshold < 0 if node["missing_type"] == "None" else not node["default_left"]
            nodes.append(Node(threshold, cover, feature, (left, left + 1), missing_right))
        left += 2
    return nodes


def _place_categories(lists: Sequence[list[Any]], ranges: Sequence[Any], origin: str) -> dict[int, list[Any]]:
    """Find the input to which each list of categories belongs.

    LightGBM keeps the lists of a dataframe's category columns in order, but not their positions. Those are not simply
    its categorical inputs: an ordered category counts as a number, and a column of integers can be declared
    categorical. So choose the placement, in order, that best fits the range of codes that each input had.
    """
    best: list[tuple[int, tuple[int, ...]] | None] = [(0, ()), *([None] * len(lists))]
    for at, span in enumerate(ranges):
        for placed in reversed(range(len(lists))):
            before, fit = best[placed], _fit(span, len(lists[placed]))
            if before is not None and fit is not None:
                rival = best[placed + 1]
                if rival is None or before[0] + fit > rival[0]:
                    best[placed + 1] = (before[0] + fit, (*before[1], at))
    if best[-1] is None:
        raise InputError(f"The categories stored in the model {origin} fit none of its inputs. Save it again.")
    return dict(zip(best[-1][1], lists, strict=True))


def _fit(span: dict[str, Any] | None, n_categories: int) -> int | None:
    """Score how well an input's training range fits the codes of so many categories; None if it cannot."""
    if span is None:  # It was constant.
        return 1
    low, high, is_categorical = span["min_value"], span["max_value"], bool(span["values"])
    if high >= n_categories or high != int(high) or low != int(low) or (low < 0 and not is_categorical):
        return None
    return 4 * is_categorical + 2 * (high == n_categories - 1)
