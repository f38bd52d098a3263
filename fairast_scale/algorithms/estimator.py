"""The scikit-learn face of an algorithm.

Importing scikit-learn takes longer than a small recommendation. So the engine uses plain algorithms, and
`estimator_of` derives the public classes from those and from `FairClassifier` when they are first asked for.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.data import NO_GROUP, Inputs, Layout, Rows
from fairast_scale.algorithms.frames import describe, to_matrix
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Codes, Floats
from fairast_scale.options import as_tuple
from fairast_scale.schema.hashing import hash_matrix, mix, uniform
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure

_COPIES, _MOST_CELLS = 8, 50_000_000


@dataclass(kw_only=True, eq=False, repr=False)
class FairClassifier(ClassifierMixin, BaseEstimator, Algorithm):
    """The groups come from ``sensitive_features``, or from X's ``protected`` columns.

    Parameters
    ----------
    estimator : "logistic", "boosting", "auto" or a classifier
        The base model. Where X is a dataframe, a classifier gets one with the same columns, less the protected ones.
    measure : str, optional
        The gap to narrow. By default, the algorithm's first aim.
    tolerance : float, optional
        The gap to tune the strength and the cut-off to. Without it or an approval rate, parameters stay as given.
    approval_rate : float, optional
        The share of people to decide favourably for.
    protected : str, int, list or callable, optional
        The columns of X that hold the groups, which are then no features; or a function from X to the groups.
    privileged : value or list, optional
        By default, the groups whose base rate is at least the overall one.
    favorable : label, optional
        By default, the greater one.
    random_state : int, optional
    """

    estimator: Any = "logistic"
    measure: str | None = None
    tolerance: float | None = None
    approval_rate: float | None = None
    protected: Any = None
    privileged: Any = None
    favorable: Any = None
    random_state: int | None = 0

    # With metadata routing on, the groups are passed along without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"sensitive_features": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def fit(self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None) -> Self:
        """Learn the rule. A row counts as many times as its ``sample_weight``."""
        validate_data(self, X, y, skip_check_array=True)
        x, names = self._split(X, sensitive_features, fitting=True)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(x, y, names)
        check_classification_targets(y)
        copies = np.ones(len(y), int) if sample_weight is None else _copies(sample_weight, *x.shape)
        favored = self._read_labels(y, copies > 0)
        self.groups_ = sorted({name for name, n in zip(names or (), copies, strict=False) if n} - {None}, key=str)
        if len(self.groups_) < 2:
            raise InputError("Pass sensitive_features, or name X's `protected` columns, with at least two groups.")
        rows = Rows(x=x, group=self._codes(names, len(x)), y=favored, n_groups=len(self.groups_))
        if (copies != 1).any():
            # The copies of a row are one person, so they stay in one fold.
            rows = replace(rows, person=mix(np.arange(len(x), dtype=np.uint64)))
        rows = rows.take(np.repeat(np.arange(len(x)), copies))
        self.rule_ = replace(self.solve(rows, self._problem(rows).with_base(rows)), frontier=())
        return self

    def predict(self, X: Any, sensitive_features: Any = None) -> Any:
        """Decide. A random draw depends on the row's features alone, never on its place in the batch."""
        inputs = self._inputs(X, sensitive_features)
        favored = uniform(hash_matrix(inputs.x), self.random_state or 0) < self.rule_.chance(inputs)
        return self.classes_[np.where(favored, self.favorable_index_, 1 - self.favorable_index_)]

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> Floats:
        """Return the score for each class. The decision's cut-off need not be one half."""
        inputs = self._inputs(X, sensitive_features)
        scores = self.rule_.scores(inputs)
        return np.column_stack([1 - scores, scores] if self.favorable_index_ else [scores, 1 - scores])

    def favorable_chance(self, X: Any, sensitive_features: Any = None) -> Floats:
        """Return the chance of the favourable decision, which is 0 or 1 unless the algorithm is randomised."""
        inputs = self._inputs(X, sensitive_features)
        return self.rule_.chance(inputs)

    def score(self, X: Any, y: Any, sensitive_features: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        return float(accuracy_score(y, self.predict(X, sensitive_features), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rule_")

    def _read_labels(self, y: Any, used: Any) -> Any:
        self.classes_ = np.unique(y[used])
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) < 2 else f"{len(self.classes_)} classes"
            raise InputError(f"Only binary classification is supported, and y holds {found}: {self.classes_[:5]}.")
        if self.favorable not in (None, *self.classes_):
            raise InputError(f"`favorable` must be one of y's classes, {self.classes_}, not {self.favorable!r}.")
        self.favorable_index_ = 1 if self.favorable is None else self.classes_.tolist().index(self.favorable)
        return y == self.classes_[self.favorable_index_]

    def _problem(self, rows: Rows) -> Problem:
        x, seed = rows.x, self.random_state or 0
        ordered = ((x != x.min(axis=0)) & (x != x.max(axis=0))).any(axis=0)
        measure = Measure.parse(self.measure or self.card.optimises[0])
        problem = Problem(
            layout=Layout(np.arange(x.shape[1]), ordered, np.zeros(x.shape[1], bool)),
            sides=self._sides(rows),
            judged=np.ones(rows.n_groups, bool),
            learner=Learner(self.estimator, seed, columns=self.columns_),
            measure=measure,
            seed=seed,
        )
        if self.tolerance is None and self.approval_rate is None:
            return problem
        tolerance = measure.default_tolerance if self.tolerance is None else self.tolerance
        if not tolerance >= 0 or not (self.approval_rate is None or 0 < self.approval_rate < 1):
            raise InputError("`tolerance` must be at least 0, and `approval_rate` between 0 and 1.")
        return TunedProblem(**vars(problem), goal=Goal(measure, tolerance, approval_rate=self.approval_rate))

    def _inputs(self, X: Any, sensitive_features: Any) -> Inputs:
        check_is_fitted(self)
        x, names = self._split(X, sensitive_features, fitting=False)
        check_consistent_length(x, names)
        if names is None and self.card.reads_protected_at_decision:
            raise InputError(f"{self.card.name} reads the group when it decides: pass sensitive_features.")
        return Inputs(x=x, group=self._codes(names, len(x)))

    def _split(self, X: Any, groups: Any, fitting: bool) -> tuple[Floats, list[Any] | None]:
        """Return the features, and each row's group: a value, a tuple of values, or None if any is missing."""
        by_columns = self.protected is not None and not callable(self.protected)
        features, whole = X, fitting or not by_columns or not self._lacks_protected(X)
        if by_columns and whole:
            frame = pd.DataFrame(X, columns=getattr(X, "columns", None))
            columns = [_column(frame, each) for each in as_tuple(self.protected)]
            features, groups = frame.drop(columns=columns), frame[columns]
        if fitting:
            named = hasattr(X, "columns") and not isinstance(self.estimator, str)
            self.columns_ = describe(pd.DataFrame(features, columns=features.columns)) if named else ()
            self.unprotected_ = list(features.columns) if by_columns else None
        if self.columns_:
            names = [each["name"] for each in self.columns_]
            features = to_matrix(pd.DataFrame(features, columns=names), self.columns_)
        x = check_array(features, dtype=np.float64, order="C", input_name="X", estimator=self)
        if whole:
            validate_data(self, X, reset=False, skip_check_array=True)
        if callable(self.protected) and (fitting or self.card.reads_protected_at_decision):
            groups = self.protected(X)
        return x, None if groups is None else _names(pd.DataFrame(groups))

    def _lacks_protected(self, X: Any) -> bool:
        """Tell whether X holds just the other columns, which is all that a blind rule needs."""
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            return list(X.columns) == self.unprotected_
        return np.shape(X)[1:] == (len(self.unprotected_ or ()),)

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


def _column(frame: pd.DataFrame, wanted: Any) -> Any:
    if wanted in frame.columns:
        return wanted
    if isinstance(wanted, int) and -frame.shape[1] <= wanted < frame.shape[1]:
        return frame.columns[wanted]
    raise InputError(f"X has no column {wanted!r}, which `protected` names.")


def _names(groups: pd.DataFrame) -> list[Any]:
    names = groups.iloc[:, 0].tolist() if groups.shape[1] == 1 else groups.itertuples(index=False, name=None)
    return [None if gap else name for name, gap in zip(names, groups.isna().any(axis=1), strict=True)]


def _copies(sample_weight: Any, n_rows: int, width: int) -> Codes:
    """Return how often to repeat each row, which makes every algorithm honour weights, a plug-in's too.

    Small whole weights are exact. Others are scaled to several copies a row, and rounded so that errors cancel.
    """
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,) or (weights < 0).any() or not weights.any():
        raise InputError("sample_weight must hold a number for each row: none negative, and not all zero.")
    most = n_rows * int(np.clip(_MOST_CELLS // (n_rows * width), 1, _COPIES))
    if (weights % 1).any() or weights.sum() > max(most, 10_000):
        weights = weights * ((most if np.ptp(weights) else n_rows) / weights.sum())
    return np.diff(np.floor(weights.cumsum() + 0.5), prepend=0).astype(np.int64)


@cache
def estimator_of(algorithm: type[Algorithm]) -> Any:
    """Return the class that is both this algorithm and a scikit-learn classifier."""
    parent: Any = algorithm.__base__
    bases = (FairClassifier,) if algorithm is Algorithm else (algorithm, estimator_of(parent))
    about = f"{algorithm.card.name}. " if hasattr(algorithm, "card") else ""
    namespace = {"__module__": __package__, "__doc__": f"{about}{FairClassifier.__doc__}", "plain": algorithm}
    return dataclass(kw_only=True, eq=False, repr=False)(type(algorithm.__name__, bases, namespace))
