"""Score with a fitted scikit-learn estimator or `Pipeline`, on a dataframe like the one that it was fitted on."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.newton import sigmoid
from fairast_scale.arrays import Floats
from fairast_scale.model.user.base import UserModel, not_binary
from fairast_scale.model.user.inputs import Binding, Input, matrix
from fairast_scale.schema.values import is_text, numbers, parse_column, parse_times, read_numbers, value_type

NUMBER, LABEL, CATEGORY, TIME = "number", "label", "category", "time"
_BATCH_CELLS = 2_000_000
_MEMBERS_SEARCHED = 10
_LOGISTIC_LIBRARIES = ("lightgbm", "xgboost", "catboost", "sklearn.neural_network")


@dataclass(eq=False)
class EstimatorModel(UserModel):
    estimator: Any
    inputs: Sequence[Input] = field()
    forms: Sequence[str]
    """How each input is given: `NUMBER`, `LABEL` (Python objects), `CATEGORY` or `TIME`."""
    names: Sequence[Any] | None
    """The estimator's own names for its inputs; None if it was fitted on an array."""

    @property
    def columns(self) -> list[str]:
        return [each.column for each in self.inputs]

    def scores(self, rows: pa.Table) -> Any:
        if hasattr(self.estimator, "predict_proba"):
            return self._call("predict_proba", rows)[:, 1]
        return sigmoid(self._call("decision_function", rows))

    def raw_scores(self, rows: pa.Table) -> Floats:
        if self.log_odds and hasattr(self.estimator, "decision_function"):
            return np.asarray(self._call("decision_function", rows), np.float64)
        return super().raw_scores(rows)

    @property
    def is_linear(self) -> bool:
        has_coefficients = np.size(getattr(self.estimator, "coef_", ())) == len(self.inputs)
        return self.log_odds and has_coefficients and set(self.forms) == {NUMBER}

    @property
    def affordable_rows(self) -> int:
        return 4 * _BATCH_CELLS // len(self.inputs) if self.is_linear else super().affordable_rows

    def contributions(self, rows: pa.Table, seed: int, budget: int | None = None) -> Floats:
        if not self.is_linear:
            return super().contributions(rows, seed, budget)
        return matrix(self.inputs, rows) * np.ravel(self.estimator.coef_)

    def to_state(self) -> dict[str, Any]:
        inputs = [asdict(each) for each in self.inputs]
        names = self.names and list(self.names)
        return {"kind": "estimator", "estimator": self.estimator, "inputs": inputs, "forms": self.forms, "names": names}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> EstimatorModel:
        return cls(state["estimator"], [Input(**each) for each in state["inputs"]], state["forms"], state["names"])

    def _call(self, method: str, rows: pa.Table) -> Any:
        size = max(1_000, _BATCH_CELLS // len(self.inputs))
        frames = (self._frame(rows.slice(start, size)) for start in range(0, len(rows), size))
        try:
            return np.concatenate([getattr(self.estimator, method)(frame) for frame in frames])
        except InputError:
            raise
        except Exception as error:  # A user's estimator may raise anything.
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            raise InputError(f"The model {self.origin} cannot score these rows. {cause}") from None

    def _frame(self, rows: pa.Table) -> Any:
        import pandas as pd

        columns = [_series(each, form, rows) for each, form in zip(self.inputs, self.forms, strict=True)]
        frame = pd.DataFrame(dict(zip(self.names or range(len(columns)), columns, strict=True)), copy=False)
        return frame if self.names else frame.to_numpy()


def _series(source: Input, form: str, rows: pa.Table) -> Any:
    import pandas as pd

    cells = rows[source.column]
    if form == NUMBER:
        plain = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) or pa.types.is_boolean(cells.type)
        return cells.to_numpy() if plain and not cells.null_count else numbers(rows, source.column, source.missing)
    if form == TIME:
        times = parse_column(rows, source.column, source.missing).values if is_text(cells.type) else cells
        return times.to_pandas(date_as_object=False)
    indices, values = source.distinct(rows)
    known = source.categories or ()
    blank = None if None in known else np.nan
    codes = map(source.code, values)
    spelled = [
        known[code] if code is not None else blank if source.is_missing(value) else value
        for value, code in zip(values, codes, strict=True)
    ]
    labels = pd.Series(np.array(spelled, object)[indices], dtype=object)
    return labels.astype("category") if form == CATEGORY else labels


def from_estimator(estimator: Any, binding: Binding) -> EstimatorModel:
    _check_classifier(estimator, binding.origin)
    names = getattr(estimator, "feature_names_in_", None)
    names = None if names is None else list(names)
    keys = names or list(range(getattr(estimator, "n_features_in_", len(binding.named))))
    known = dict(_categories(estimator, keys))
    if names and not binding.named:
        keys = names = _not_dropped(estimator, names)
    columns = binding.match(names, len(keys))
    inputs = [binding.input(column, known.get(key)) for column, key in zip(columns, keys, strict=True)]
    model = EstimatorModel(estimator, inputs, [NUMBER] * len(inputs), names)
    model.origin = binding.origin
    if binding.peek is not None and len(rows := binding.peek(columns)):
        model.forms = _working_forms(model, rows)
        model.log_odds = _has_log_odds(model, rows)
    model.classes = np.asarray(getattr(estimator, "classes_", (0, 1))).tolist()
    if model.is_linear:
        model.method = "the closed form for a linear model"
    return model


def _check_classifier(estimator: Any, origin: str) -> None:
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if isinstance(estimator, type) or not (hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")):
        raise InputError(f"--using takes a model file or a fitted classifier, and {origin} is neither.")
    try:
        if isinstance(estimator, BaseEstimator):
            check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"The model {origin} has not been fitted. Call its fit() first.") from None
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise not_binary(origin, "a regressor, or gives no scores")
    if (n_classes := len(classes := getattr(estimator, "classes_", (0, 1)))) != 2 or np.ndim(classes[0]):
        raise not_binary(origin, f"a multi-class model, with {n_classes} classes")


def _categories(step: Any, names: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """Yield the categories that the encoders inside an estimator know, for the inputs that reach them by name."""
    if hasattr(step, "categories_"):
        if len(step.categories_) == len(names):
            yield from zip(
                names, ([one for one in each.tolist() if one == one] for each in step.categories_), strict=True
            )
    elif hasattr(step, "transformers_"):
        for _, transformer, selected in step.transformers_:
            yield from _categories(transformer, _selected(names, selected))
    elif hasattr(step, "steps"):
        for _, each in step.steps:
            yield from _categories(each, names)
            # Only an imputer is known to pass a column's values on as they are.
            if not hasattr(each, "statistics_"):
                break
    else:
        # Searches, calibrators and ensembles hand their inputs on unchanged, to estimators that they hold.
        for held in getattr(step, "__dict__", {}).values():
            for inner in held[:_MEMBERS_SEARCHED] if isinstance(held, list) else [held]:
                if hasattr(inner, "fit") or hasattr(inner, "predict_proba"):
                    yield from _categories(inner, names)


def _not_dropped(estimator: Any, names: list[Any]) -> list[Any]:
    """Pipelines are often fitted on a whole table, protected columns included, of which they select a few."""
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[0][1]
    kept = [selected for _, step, selected in getattr(estimator, "transformers_", ()) if step != "drop"]
    if not kept or any(isinstance(each, slice) for each in kept):
        return names
    used = {name for selected in kept for name in _selected(names, selected)}
    return [name for name in names if name in used]


def _selected(names: Sequence[Any], selected: Any) -> list[Any]:
    """Resolve what a `ColumnTransformer` selects, which may be names, positions, flags or a slice."""
    if isinstance(selected, slice):
        return [] if isinstance(selected.start or selected.stop, str) else list(names[selected])
    chosen = np.atleast_1d(selected)
    return (np.array(names, object)[chosen] if chosen.dtype.kind in "bi" else chosen).tolist()


def _working_forms(model: EstimatorModel, rows: pa.Table) -> Sequence[str]:
    """A text file has no types, and an estimator does not say which it wants. So try the likely ones in turn."""
    likely = [_likely_form(each, rows) for each in model.inputs]
    as_categories = [CATEGORY if form == LABEL else form for form in likely]
    texts = [is_text(rows[each.column].type) for each in model.inputs]
    as_text = [LABEL if text else form for form, text in zip(likely, texts, strict=True)]
    errors = []
    for forms in (likely, as_categories, as_text):
        trial = replace(model, forms=forms)
        trial.origin = model.origin
        try:
            with warnings.catch_warnings(action="ignore"):
                trial.scores(rows)
            return forms
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _likely_form(source: Input, rows: pa.Table) -> str:
    kind = value_type(rows[source.column].type)
    if source.categories is not None:
        return LABEL if any(isinstance(each, str) for each in source.categories) else NUMBER
    if is_text(kind):
        if read_numbers(rows, source.column, source.missing)[1].any():
            return LABEL
        return NUMBER if parse_times(rows, source.column, source.missing) is None else TIME
    return TIME if pa.types.is_temporal(kind) else NUMBER


def _has_log_odds(model: EstimatorModel, rows: pa.Table) -> bool:
    """Whether the probabilities come from log-odds. A forest's are shares of votes, which can be 0 and 1."""
    if hasattr(model.estimator, "decision_function"):
        return bool(np.allclose(sigmoid(model.raw_scores(rows)), model.scores(rows), atol=1e-5))
    last = model.estimator.steps[-1][1] if hasattr(model.estimator, "steps") else model.estimator
    return type(last).__module__.startswith(_LOGISTIC_LIBRARIES)
