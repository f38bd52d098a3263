"""Each deterministic algorithm's rule as a graph. Each function restates one algorithm's `evaluate`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.data import State
from fairast_scale.model.export.graph import Tensor, join
from fairast_scale.model.export.trees import forest_scores
from fairast_scale.model.forest import Forest

Scores = Callable[[State, Tensor, Tensor], Tensor]
"""From the state, the encoded matrix and the group."""
Evaluate = Callable[[State, Tensor, Tensor], tuple[Tensor, Tensor]]
"""Like `Scores`, and gives the decisions too."""


def raw_score(model: State, x: Tensor) -> Tensor:
    if model["kind"] == "linear":
        return _linear(x, model["coef"][:, None])
    if model["kind"] == "curve":
        return x.columns(model["column"]).interpolate(model["knots"], model["logits"])
    if model["kind"] == "trees":
        own = forest_scores(Forest.of_state(model), x)
        return own + raw_score(model["start"], x) if "start" in model else own
    raise InputError(
        f"The model cannot be exported, since it holds your own {type(model['estimator']).__name__}. "
        "Fit it on one of the built-in base models instead."
    )


def _linear(x: Tensor, coefficients: np.ndarray) -> Tensor:
    return x @ coefficients[:-1] + coefficients[-1]


def _sigmoid(raw: Tensor) -> Tensor:
    return raw.then("Sigmoid")


def _softmax(logs: Tensor) -> Tensor:
    shares = (logs - logs.across("Max")).then("Exp")
    return shares / shares.across("Sum")


def _base_model(state: State, x: Tensor, group: Tensor) -> Tensor:
    return _sigmoid(raw_score(state["model"], x.columns(state["columns"]) if "columns" in state else x))


def _fairness_constraints(state: State, x: Tensor, group: Tensor) -> Tensor:
    return _sigmoid(_linear(x.columns(state["columns"]), state["coef"][:, None]))


def _prejudice_remover(state: State, x: Tensor, group: Tensor) -> Tensor:
    return _sigmoid(_linear(x.columns(state["columns"]), state["coefs"].T).then("GatherElements", group, axis=1))


def _adversarial_debiasing(state: State, x: Tensor, group: Tensor) -> Tensor:
    w1, b1, w2, b2 = (np.asarray(state[name], np.float64) for name in ("w1", "b1", "w2", "b2"))
    return _sigmoid((x @ w1 + b1).at_least(0.0) @ w2[:, None] + b2)


def _correlation_remover(state: State, x: Tensor, group: Tensor) -> Tensor:
    return _sigmoid(raw_score(state["model"], x.columns(state["columns"]) - group.look_up(state["shifts"])))


def _disparate_impact_remover(state: State, x: Tensor, group: Tensor) -> Tensor:
    columns = [x.columns(at) for at in state["columns"]]
    for each in state["repairs"]:
        values = columns[each["column"]]
        repaired = values + values.interpolate(each["knots"], each["moves"])
        columns[each["column"]] = group.equals(each["group"]).choose(repaired, values)
    return _sigmoid(raw_score(state["model"], join(columns)))


def _fair_representations(state: State, x: Tensor, group: Tensor) -> Tensor:
    prototypes = state["prototypes"]
    squares = (x * x).across("Sum") - (x @ prototypes.T) * 2.0 + (prototypes**2).sum(axis=1)
    return _softmax(0.0 - squares.at_least(1e-12).then("Sqrt")) @ state["chances"][:, None]


def _optimized_preprocessing(state: State, x: Tensor, group: Tensor) -> Tensor:
    effects, cell = x @ state["effects"], group * 0
    for at, edges in enumerate(state["edges"]):
        cell = cell * (len(edges) + 1) + effects.columns(at).rank(edges, inclusive=False)
    return group.look_up(state["table"]).then("GatherElements", cell, axis=1)


def _with_cutoff(scores: Scores) -> Evaluate:
    def evaluate(state: State, x: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
        found = scores(state, x, group)
        return found, found > float(state["cutoff"])

    return evaluate


def _reject_option(state: State, x: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
    scores = _base_model(state, x, group)
    return scores, scores > group.look_up(state["thresholds"])


def _meta_fair(state: State, x: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
    weights = state["weights"]
    sums = _softmax(_linear(x, state["densities"])) @ weights[:, None]
    cutoff = float(state["cutoff"])
    return ((sums - cutoff) / np.ptp(weights) / 2.0 + 0.5).at_least(0.0).at_most(1.0), sums > cutoff


def _constrained_boosting(state: State, x: Tensor, group: Tensor) -> Tensor:
    if "squeeze" not in state:
        return _base_model(state, x, group)
    base = raw_score(state["model"]["start"], x)
    corrected = forest_scores(Forest.of_state(state["model"]), x) + base
    threshold = float(np.log(state["cutoff"] / (1 - state["cutoff"])))
    near = (corrected - threshold) * float(state["squeeze"]) + threshold
    return _sigmoid((corrected > threshold).choose(base.at_least(near), base.at_most(near)))


RULES: dict[str, Evaluate] = {
    **dict.fromkeys(("baseline", "Rew", "IndFair", "GSR"), _with_cutoff(_base_model)),
    "AD": _with_cutoff(_adversarial_debiasing),
    "CB": _with_cutoff(_constrained_boosting),
    "CR": _with_cutoff(_correlation_remover),
    "DIR": _with_cutoff(_disparate_impact_remover),
    "FC": _with_cutoff(_fairness_constraints),
    "LFR": _with_cutoff(_fair_representations),
    "MFC": _meta_fair,
    "OP": _with_cutoff(_optimized_preprocessing),
    "PR": _with_cutoff(_prejudice_remover),
    "ROC": _reject_option,
}
"""By the algorithm's code."""
