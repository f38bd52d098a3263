"""The base models. Libraries only fit them: what they learn is kept as plain arrays and scored from those."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.data import State
from fairast_scale.algorithms.newton import fit_logistic, linear, sigmoid
from fairast_scale.arrays import Flags, Floats


@dataclass(frozen=True)
class Learner:
    model: Any = "logistic"
    """``"logistic"``, ``"boosting"`` or a scikit-learn classifier."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.model not in ("logistic", "boosting") and not hasattr(self.model, "fit"):
            raise InputError(f"The model must be 'logistic', 'boosting' or a classifier, not {self.model!r}.")

    @property
    def flexible(self) -> bool:
        """Whether it may fit its training rows so closely that they say little about new ones."""
        return bool(self.model != "logistic")

    def fit(self, x: Floats, y: Flags, weights: Floats | None = None, near: State | None = None) -> State:
        """``near`` is a similar model, which a solver may start from."""
        if y.all() or not y.any():
            return constant(bool(y.any()), x.shape[1])
        if not self.flexible:
            return {"kind": "linear", "coef": fit_logistic(x, y, weights, (near or {}).get("coef"))}
        if self.model == "boosting":
            from fairast_scale.algorithms.trees import fit_trees

            return {"kind": "trees", **fit_trees(x, y, weights, self.seed)}
        return {"kind": "custom", "estimator": self._fit_custom(x, y.astype(int), weights)}

    def _fit_custom(self, x: Floats, y: Any, weights: Floats | None) -> Any:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        estimator = clone(self.model)
        unseeded = [name for name, value in estimator.get_params().items() if "random_state" in name and value is None]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**32))
        if weights is None:
            return estimator.fit(x, y)
        if has_fit_parameter(estimator, "sample_weight"):
            return estimator.fit(x, y, sample_weight=weights)
        drawn = np.random.default_rng(self.seed).choice(len(y), len(y), p=weights / weights.sum())
        return estimator.fit(x[drawn], y[drawn])


def constant(favorable: bool, width: int) -> State:
    return {"kind": "linear", "coef": np.append(np.zeros(width), 40.0 if favorable else -40.0)}


def score(model: State, x: Floats) -> Floats:
    """Return a base model's chance of the favourable label."""
    if model["kind"] == "linear":
        return sigmoid(linear(x, model["coef"]))
    if model["kind"] == "trees":
        from fairast_scale.algorithms.trees import tree_logits

        return sigmoid(tree_logits(model, x))
    estimator = model["estimator"]
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(x)[:, -1], np.float64)
    if hasattr(estimator, "decision_function"):
        return sigmoid(np.asarray(estimator.decision_function(x), np.float64))
    return np.asarray(estimator.predict(x), np.float64)
