"""The scikit-learn face of an algorithm.

It follows the estimator protocol without deriving from `BaseEstimator`, whose import alone takes
longer than listing the catalogue or scoring a small table may.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.data import NO_GROUP, Inputs, Layout, Rows
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Codes, Floats
from fairast_scale.options import as_tuple
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure

if TYPE_CHECKING:
    from fairast_scale.algorithms.contract import Rule


@dataclass(kw_only=True, eq=False)
class Estimator:
    """Fits on a numeric ``X``. The groups come from ``sensitive_features``, or from X's ``protected`` columns."""

    card: ClassVar[Card]

    estimator: Any = "logistic"
    """The base model: ``"logistic"``, ``"boosting"`` or a scikit-learn classifier."""
    measure: str | None = None
    tolerance: float | None = None
    """The gap to tune to. None keeps the other parameters as they are given."""
    protected: Any = None
    """Names or positions of the columns of X that hold the groups. They are not used as features."""
    privileged: Any = None
    """The privileged values. By default, the groups whose base rate is at least the overall one."""
    favorable: Any = None
    """The favourable label. By default, the greater one."""
    random_state: int | None = 0

    def solve(self, rows: Rows, problem: Problem) -> Rule:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sensitive_features: Any = None) -> Self:
        from sklearn.utils.validation import check_consistent_length, column_or_1d

        y = column_or_1d(y)
        check_consistent_length(X, y, sensitive_features)
        x, names = self._split(X, sensitive_features, reset=True)
        self.classes_ = np.unique(y)
        if len(self.classes_) != 2 or self.favorable not in (None, *self.classes_):
            raise InputError(f"y must hold two classes, the favourable one among them, not {self.classes_[:5]}.")
        self.favorable_index_ = 1 if self.favorable is None else self.classes_.tolist().index(self.favorable)
        self.groups_ = sorted({name for name in names or () if name is not None}, key=str)
        if len(self.groups_) < 2:
            raise InputError("Pass sensitive_features, or name X's `protected` columns, with at least two groups.")
        favored = y == self.classes_[self.favorable_index_]
        rows = Rows(x=x, group=self._codes(names, len(x)), y=favored, n_groups=len(self.groups_))
        measure = Measure.parse(self.measure or self.card.optimises[0])
        problem = Problem(
            layout=Layout(np.arange(x.shape[1]), _ordered(x), np.zeros(x.shape[1], bool)),
            sides=self._sides(rows),
            judged=np.ones(rows.n_groups, bool),
            learner=Learner(self.estimator, self.random_state or 0),
            measure=measure,
            seed=self.random_state or 0,
        )
        if self.tolerance is not None:
            problem = TunedProblem(**vars(problem), goal=Goal(measure, self.tolerance))
        self.rule_ = self.solve(rows, problem.with_base(rows))
        return self

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> Floats:
        """Return the chance of each *decision*, which is 0 or 1 unless the algorithm is randomised."""
        chance = self.rule_.chance(self._inputs(X, sensitive_features))
        return np.column_stack([1 - chance, chance] if self.favorable_index_ else [chance, 1 - chance])

    def predict(self, X: Any, sensitive_features: Any = None) -> Any:
        """Decide. A random draw depends on the row's features alone, never on its place in the batch."""
        from fairast_scale.schema.hashing import hash_matrix, uniform

        inputs = self._inputs(X, sensitive_features)
        favored = uniform(hash_matrix(inputs.x), self.random_state or 0) < self.rule_.chance(inputs)
        return self.classes_[np.where(favored, self.favorable_index_, 1 - self.favorable_index_)]

    def score(self, X: Any, y: Any, sensitive_features: Any = None) -> float:
        """Return the accuracy."""
        return float(np.mean(self.predict(X, sensitive_features) == np.asarray(y)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {each.name: getattr(self, each.name) for each in fields(self)}
        if deep and hasattr(self.estimator, "get_params"):
            params |= {f"estimator__{name}": value for name, value in self.estimator.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        from sklearn.base import BaseEstimator

        BaseEstimator.set_params(self, **params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(multi_class=False))

    def _inputs(self, X: Any, sensitive_features: Any) -> Inputs:
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(self)
        x, names = self._split(X, sensitive_features, reset=False)
        if names is None and self.card.reads_protected_at_decision:
            raise InputError(f"{self.card.name} reads the group when it decides: pass sensitive_features.")
        return Inputs(x=x, group=self._codes(names, len(x)))

    def _split(self, X: Any, sensitive_features: Any, reset: bool) -> tuple[Floats, list[Any] | None]:
        """Return the features, and each row's group: a value, a tuple of values, or None if any is missing."""
        import pandas as pd
        from sklearn.utils.validation import check_array, validate_data

        validate_data(self, X, reset=reset, skip_check_array=True)
        if self.protected is not None:
            frame = pd.DataFrame(X)
            columns = [each if each in frame.columns else frame.columns[each] for each in as_tuple(self.protected)]
            X, sensitive_features = frame.drop(columns=columns), frame[columns]
        x = check_array(X, dtype=np.float64, order="C")
        if sensitive_features is None:
            return x, None
        groups = pd.DataFrame(sensitive_features)
        names = groups.iloc[:, 0].tolist() if groups.shape[1] == 1 else groups.itertuples(index=False, name=None)
        return x, [None if gap else name for name, gap in zip(names, groups.isna().any(axis=1), strict=True)]

    def _codes(self, names: list[Any] | None, n_rows: int) -> Codes:
        index = {name: code for code, name in enumerate(self.groups_)}
        return np.array([index.get(name, NO_GROUP) for name in names or [None] * n_rows])

    def _sides(self, rows: Rows) -> Codes:
        sizes = rows.sizes()[:-1]
        if self.privileged is None:
            rates = sizes[:, 1] / sizes.sum(axis=1)
            privileged = rates >= sizes[:, 1].sum() / sizes.sum()
            privileged[np.argsort(rates, kind="stable")[[0, -1]]] = False, True
        else:
            named = self.privileged if isinstance(self.privileged, list) else [self.privileged]
            privileged = np.array([name in named for name in self.groups_])
        if privileged.all() or not privileged.any():
            raise InputError(f"`privileged` must name some, but not all, of the groups {self.groups_}.")
        return np.asarray(privileged, np.int64)


def _ordered(x: Floats) -> Any:
    """Mark the columns that have more than two values."""
    return ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
