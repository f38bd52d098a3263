"""The base models. Libraries only fit them: what they learn is kept as plain arrays and scored from those.

A model's ``kind`` is ``linear``, ``trees``, ``curve`` (an existing score, calibrated) or ``custom`` (the user's
classifier). Trees may have a ``start``: another model, whose log-odds they add to.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.boosting import TreeSettings, average, boost, boost_by_fold, held_out_of
from fairast_scale.algorithms.data import NEVER_HELD_OUT, State
from fairast_scale.algorithms.frames import selects_columns, to_frame
from fairast_scale.algorithms.newton import fit_logistic, linear, log_loss, logit, sigmoid
from fairast_scale.algorithms.trees import join_trees, tree_logits
from fairast_scale.arrays import Codes, Flags, Floats

BUILT_IN = ("auto", "logistic", "boosting")
_ROUNDS, _FURTHER_ROUNDS = 60, 25


def _carry_on() -> None:
    """The checkpoint of a fit that has no limit."""


@dataclass(frozen=True)
class CrossFit:
    model: State
    by_fold: Floats
    """Log-odds of the training rows, indexed [model fitted without that fold, row]."""
    without_first_fold: State


@dataclass(frozen=True)
class Learner:
    model: Any = "logistic"
    """``"logistic"``, ``"boosting"``, ``"auto"`` for the better of those, or a scikit-learn classifier."""
    seed: int = 0
    threads: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)
    """LightGBM parameters that override ours."""
    checkpoint: Callable[[], None] = _carry_on
    """Called before each fit and each round of boosting. It may raise, to stop them."""
    columns: Sequence[State] = ()
    """If given, a classifier gets a dataframe with these columns rather than the matrix."""

    def __post_init__(self) -> None:
        if self.model not in BUILT_IN and not hasattr(self.model, "fit"):
            raise InputError(f"The model must be 'auto', 'logistic', 'boosting' or a classifier, not {self.model!r}.")

    @property
    def flexible(self) -> bool:
        """Whether it may fit its training rows so closely that they say little about new ones."""
        return bool(self.model != "logistic")

    @property
    def trees(self) -> TreeSettings:
        return TreeSettings(self.seed, self.threads, self.settings, self.checkpoint)

    def fit(self, x: Floats, y: Flags, weights: Floats | None = None, near: State | None = None) -> State:
        """``near`` is a similar model, which a solver may start from."""
        self.checkpoint()
        if y.all() or not y.any():
            return constant(bool(y.any()), x.shape[1])
        if not self.flexible:
            return {"kind": "linear", "coef": fit_logistic(x, y, weights, (near or {}).get("coef"))}
        if self.model not in BUILT_IN:
            return self._fit_custom(x, y.astype(int), weights)
        bias, rounds = float(logit(np.average(y, weights=weights))), self.settings.get("num_iterations", _ROUNDS)
        return {**boost(x, y, weights, np.full(len(y), bias), rounds, self.trees), "bias": bias}

    def refit(self, model: State, x: Floats, y: Flags, weights: Floats | None = None) -> State:
        """Fit new labels or weights on the features that ``model`` was fitted to. Trees continue from its trees."""
        if model["kind"] != "trees":
            return self.fit(x, y, weights, near=model)
        return add_trees(model, boost(x, y, weights, raw_score(model, x), _FURTHER_ROUNDS, self.trees))

    def cross_fit(self, x: Floats, y: Flags, fold: Codes) -> tuple[Learner, CrossFit]:
        """Fit a model and score its rows as if they were new. Return the learner too, with ``"auto"`` settled."""
        if self.model == "auto":
            plain, boosted = (replace(self, model=name).cross_fit(x, y, fold) for name in ("logistic", "boosting"))
            of_trees, of_line = (held_out_of(fit.by_fold, fold) for _, fit in (boosted, plain))
            return boosted if clearly_better(of_trees, of_line, y, fold) else plain
        if self.model == "boosting":
            # The mean of the folds' models is as accurate as a further fit on all the rows.
            bias = float(logit(y.mean()))
            forests, sums = boost_by_fold(x, y, fold, np.full(len(y), bias), self.trees)
            return self, CrossFit(average(forests, bias=bias), bias + sums, average(forests[:1], bias=bias))
        model = self.fit(x, y)
        if not self.flexible and fold.max() == 0 and len(y) > 1000 * x.shape[1]:
            # Beside so many rows, a linear model's few coefficients cannot flatter it.
            return self, CrossFit(model, raw_score(model, x)[None], model)
        others = [self.fit(x[fold != each], y[fold != each], near=model) for each in range(fold.max() + 1)]
        by_fold = np.array([raw_score(other, x) for other in others])
        if self.flexible:
            # It may have memorised its own rows, so only its held-out scores say anything.
            by_fold[:] = held_out_of(by_fold, fold)
        return self, CrossFit(model, by_fold, others[0])

    def for_table(self, columns: Sequence[State]) -> Learner:
        """Let a pipeline that selects columns by name have the table's own. Any other classifier gets the matrix."""
        wanted = columns and self.model not in BUILT_IN and selects_columns(self.model)
        return replace(self, columns=columns) if wanted else self

    def _fit_custom(self, x: Floats, y: Any, weights: Floats | None) -> State:
        from sklearn import clone, config_context
        from sklearn.utils.validation import has_fit_parameter

        estimator = clone(self.model)
        unseeded = [name for name, value in estimator.get_params().items() if "random_state" in name and value is None]
        estimator.set_params(**dict.fromkeys(unseeded, self.seed % 2**32))
        last, keyword, options = estimator, "sample_weight", {}
        while hasattr(last, "steps"):
            keyword, last = keyword.replace("sample_weight", f"{last.steps[-1][0]}__sample_weight"), last.steps[-1][1]
        if weights is not None and has_fit_parameter(last, "sample_weight"):
            options[keyword] = weights
        elif weights is not None:
            drawn = np.random.default_rng(self.seed).choice(len(y), len(y), p=weights / weights.sum())
            x, y = x[drawn], y[drawn]
        # These weights are the algorithm's own, so the classifier need not have asked for them.
        with config_context(enable_metadata_routing=False):
            estimator.fit(to_frame(x, self.columns) if self.columns else x, y, **options)
        return {"kind": "custom", "estimator": estimator, **({"columns": list(self.columns)} if self.columns else {})}


def clearly_better(logits: Floats, rival: Floats, y: Flags, fold: Codes) -> bool:
    """Tell whether the held-out log loss is lower than the rival's by more than a standard error."""
    gains = (log_loss(rival, y)[0] - log_loss(logits, y)[0])[fold != NEVER_HELD_OUT]
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def constant(favorable: bool, width: int) -> State:
    return {"kind": "linear", "coef": np.append(np.zeros(width), 40.0 if favorable else -40.0)}


def add_trees(model: State, trees: State) -> State:
    """Return the model whose log-odds are the sum of both."""
    if model["kind"] != "trees":
        return {**trees, "start": model}
    return {**model, **join_trees([model, trees])}


def raw_score(model: State, x: Floats) -> Floats:
    """Return a model's log-odds of the favourable label."""
    if model["kind"] == "linear":
        return linear(x, model["coef"])
    if model["kind"] == "trees":
        return tree_logits(model, x) + (raw_score(model["start"], x) if "start" in model else 0)
    if model["kind"] == "curve":
        return np.interp(x[:, model["column"]], model["knots"], model["logits"])
    return logit(score(model, x))


def score(model: State, x: Floats) -> Floats:
    """Return a model's chance of the favourable label."""
    if model["kind"] != "custom":
        return sigmoid(raw_score(model, x))
    estimator, x = model["estimator"], to_frame(x, model["columns"]) if "columns" in model else x
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(x)[:, -1], np.float64)
    if hasattr(estimator, "decision_function"):
        return sigmoid(np.asarray(estimator.decision_function(x), np.float64))
    return np.asarray(estimator.predict(x), np.float64)
