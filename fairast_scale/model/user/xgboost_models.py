"""Open an XGBoost model, through its library's JSON form."""

from __future__ import annotations

import json
import math
import subprocess
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.newton import sigmoid
from fairast_scale.arrays import Floats
from fairast_scale.model.forest import Forest, Node
from fairast_scale.model.user.base import damaged, not_binary
from fairast_scale.model.user.boosted import Boosted
from fairast_scale.model.user.inputs import Binding, Input, library
from fairast_scale.schema.values import is_number, token

_LOGISTIC = ("binary:logistic", "binary:logitraw", "reg:logistic")
_TRIAL_SECONDS = 60
_TRIAL = """
import sys
sys.modules.update(dict.fromkeys(["sklearn", "pandas"]))  # Both are optional, and slow to import.
import xgboost
xgboost.Booster(model_file=bytearray(sys.stdin.buffer.read())).save_raw("json")
"""


def open_xgboost(content: bytes, binding: Binding) -> Boosted:
    xgboost = library("xgboost", "An XGBoost model", "xgboost")
    try:
        if b"version" not in content[-200:] or not content.rstrip().endswith(b"}"):
            raise ValueError("it ends early")
        # XGBoost trusts a file, and a damaged one can crash or hang it. So a child process tries the file first.
        trial = [sys.executable, "-P", "-c", _TRIAL]
        subprocess.run(trial, input=content, capture_output=True, timeout=_TRIAL_SECONDS, check=True)
        with warnings.catch_warnings(action="ignore"):
            booster = xgboost.Booster(model_file=bytearray(content))
        return from_xgboost(booster, binding, stops_early=booster.attr("scikit_learn") is not None)
    except InputError:
        raise
    except (subprocess.SubprocessError, ValueError, LookupError):
        raise damaged(binding.origin, "XGBoost", "XGBoost cannot read it") from None


def from_xgboost(booster: Any, binding: Binding, stops_early: bool = False, missing: float = math.nan) -> Boosted:
    """With ``stops_early``, trees after the best iteration are not used, as in the library's scikit-learn classes."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    if (n_classes := max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))) > 1:
        raise not_binary(binding.origin, f"a multi-class model, with {n_classes} classes")
    if objective not in _LOGISTIC:
        raise not_binary(binding.origin, f"a regressor (its objective is {objective!r})")
    method = learner["gradient_booster"]
    model = method.get("gbtree", method)["model"]
    inputs = _inputs(booster, model, binding)
    if not math.isnan(missing):
        inputs = [replace(each, missing=(*each.missing, str(token(missing)))) for each in inputs]

    best = booster.attr("best_iteration") if stops_early and "trees" in model else None
    rounds = booster.num_boosted_rounds() if best is None else int(best) + 1
    predictor = _Predictor(booster, rounds if "trees" in model else 0, objective == "binary:logitraw")
    if "trees" not in model:
        return Boosted(inputs, None, predictor)
    trees = model["trees"][: len(model["trees"]) * rounds // booster.num_boosted_rounds()]
    weights = method.get("weight_drop") or model.get("weight_drop") or [1.0] * len(trees)
    forest = Forest.of([_convert(tree, weight) for tree, weight in zip(trees, weights, strict=False)])
    forest.check(len(inputs))
    # How the base score is stored varies with the release and the objective, so it is measured.
    blank = np.full((1, len(inputs)), np.nan)
    bias = float(predictor.predict(blank, margin=True)[0] - forest.raw_scores(blank)[0])
    return Boosted(inputs, replace(forest, bias=bias), predictor, single=True)


@dataclass(frozen=True)
class _Predictor:
    booster: Any
    rounds: int
    """0 for a linear booster."""
    gives_log_odds: bool

    def __call__(self, x: Floats) -> Any:
        scores = self.predict(x, margin=False)
        return sigmoid(scores.astype(np.float64)) if self.gives_log_odds else scores

    def predict(self, x: Floats, margin: bool) -> Any:
        if not self.rounds:
            data = library("xgboost", "An XGBoost model", "xgboost").DMatrix(x)
            return self.booster.predict(data, output_margin=margin, validate_features=False)
        kind = "margin" if margin else "value"
        return self.booster.inplace_predict(
            np.ascontiguousarray(x), iteration_range=(0, self.rounds), predict_type=kind, validate_features=False
        )


def _convert(tree: dict[str, Any], weight: float) -> list[Node]:
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    categories = {node: tree["categories"][start : start + size] for node, start, size in spans}
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64)
    order, nodes = [0], []
    for at in order:
        cover = tree["sum_hessian"][at]
        if tree["left_children"][at] < 0:
            nodes.append(Node(weight * conditions[at], cover))
            continue
        if len(order) > len(conditions):
            raise ValueError("the trees are malformed")
        # A row goes right from the threshold on, and in a `Forest` only above it.
        threshold, children = math.nextafter(conditions[at], -math.inf), (len(order), len(order) + 1)
        missing_right = not tree["default_left"][at]
        nodes.append(Node(threshold, cover, tree["split_indices"][at], children, missing_right, categories.get(at, ())))
        order += [tree["left_children"][at], tree["right_children"][at]]
    return nodes


def _inputs(booster: Any, model: dict[str, Any], binding: Binding) -> list[Input]:
    columns = binding.match(booster.feature_names, booster.num_features())
    stored = model.get("cats", {}).get("enc") or [{}] * len(columns)
    inputs = []
    for column, kind, names in zip(columns, booster.feature_types or [""] * len(columns), stored, strict=True):
        if kind == "c" and not names.get("values") and booster.feature_names:
            raise InputError(
                f"The model {binding.origin} does not hold the categories of {column!r}, as XGBoost stores them only "
                "from release 3.1 on. Fit it with a later one, or write its scores to a column and use --score."
            )
        if names.get("offsets"):
            inputs.append(binding.input(column, _names(names["offsets"], names["values"], column, binding)))
        else:
            inputs.append(binding.input(column, names.get("values") or None))
    return inputs


def _names(offsets: Sequence[int], values: Sequence[int], column: str, binding: Binding) -> list[str]:
    """Decode the names of categories, which lie end to end as UTF-8.

    From a pandas dataframe, XGBoost 3.1 and 3.2 count the offsets in letters and keep only that many bytes. With
    letters outside ASCII that cuts off the last names, which are then completed from the table's own values.
    """
    content = bytes(value % 256 for value in values)
    by_bytes = [content[start:end].decode(errors="replace") for start, end in pairwise(offsets)]
    if content.isascii() or binding.peek is None:
        return by_bytes
    held = sorted({str(each) for each in binding.peek([column])[column].to_pylist() if not is_number(str(each))})
    letters, by_letters = content.decode(errors="ignore"), []
    for start, end in pairwise(offsets):
        stem = letters[start:end]
        fitting = (each for each in held if len(each) == end - start and each.startswith(stem))
        by_letters.append(next((each for each in fitting if each not in by_letters), stem))
    return max(by_bytes, by_letters, key=lambda names: len(set(held).intersection(names)))
