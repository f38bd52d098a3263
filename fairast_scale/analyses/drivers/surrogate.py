"""The drivers of a bare score column, from a surrogate: small boosted trees that are fitted to the score.

What the surrogate misses is not hidden. Its fit is reported, and the part of a gap that it cannot account for is
listed as such. Its sizes are modest since every audit of a score pays for it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fairast_scale.aggregate.sample import rank_within
from fairast_scale.algorithms.lightgbm_api import Booster, Dataset
from fairast_scale.algorithms.newton import sigmoid
from fairast_scale.analyses.drivers.shares import UNEXPLAINED, Drivers, Explained, ExplainedRows, rows_each
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.schema.features import Feature
from fairast_scale.schema.values import factorize, numbers, tokens

LEAST_ROWS = 100
FITTED_ROWS, EXPLAINED_ROWS, HELD_OUT_EVERY = 8_000, 5_000, 4
_FITTED_CELLS = 1_000_000
_ROUNDS = 40
_BINS = {"max_bin": 63, "min_data_in_leaf": 10, "num_threads": 1, "force_col_wise": True, "deterministic": True}
_TREES = {"num_leaves": 5, "learning_rate": 0.35, "lambda_l2": 0.1}
_PRIOR_ROWS = 10
"""How strongly a rare category's mean score is drawn towards everyone's."""


def explain_score(rows: pa.Table, score: str, features: Sequence[Feature], people: ExplainedRows) -> Drivers | None:
    """``rows`` are an even sample of the table."""
    scores, group = numbers(rows, score, tokens(people.spec.missing_in(score))), people.strata(rows)
    usable = np.flatnonzero(np.isfinite(scores) & (group >= 0))
    if len(usable) < LEAST_ROWS or not features or np.ptp(scores[usable]) == 0:
        return None
    # The sample keeps the table's order, which may be by date or by score.
    usable = np.random.default_rng(0).permutation(usable)
    most_fitted = min(FITTED_ROWS, _FITTED_CELLS // len(features), len(usable) - len(usable) // HELD_OUT_EVERY)
    fitted = np.arange(len(usable)) >= len(usable) - most_fitted
    explained = rank_within(group[usable]) < rows_each(np.bincount(group[usable]), EXPLAINED_ROWS)
    needed = fitted | explained
    rows, scores, group = rows.take(usable[needed]), scores[usable[needed]], group[usable[needed]]
    fitted, explained = fitted[needed], explained[needed]

    # The group is an input too, whose part is left unexplained. Otherwise a score that reads the group itself
    # would be blamed on whichever columns happen to differ between groups.
    columns = [_as_number(feature.read(rows), scores, fitted) for feature in features]
    x = np.column_stack([*columns, _by_mean(group, scores, fitted)])
    parts = _fit_and_explain(x[fitted], scores[fitted], x[explained])[:, :-1]
    used = np.flatnonzero(parts.any(axis=0))

    rows, scores, group = rows.filter(explained), scores[explained], group[explained]
    rest, sampled = (
        scores - parts.sum(axis=1),
        divide(np.bincount(group, minlength=len(people.groups)), people.group_rows),
    )
    weight, held_out = people.weights(rows) / sampled[group], ~fitted[explained]
    fit = 1 - divide(*(np.cov(each[held_out], aweights=weight[held_out], ddof=0) for each in (rest, scores)))
    sample = Explained(
        [*(features[at].name for at in used.tolist()), UNEXPLAINED],
        np.column_stack([parts[:, used], rest]),
        group,
        weight,
        np.nan_to_num(1 - sampled).clip(min=0),
        people.label.encode(rows) if people.label else None,
    )
    return Drivers(sample, people.groups, {"method": "surrogate", "unit": "score", "fit": float(fit)})


def _as_number(cells: pa.Array, scores: Floats, fitted: Flags) -> Floats:
    if pa.types.is_dictionary(cells.type):
        return _by_mean(factorize(pa.chunked_array([cells]))[0], scores, fitted)
    return np.asarray(cells.to_numpy())


def _by_mean(codes: Codes, scores: Floats, fitted: Flags) -> Floats:
    """Put categories in the order of their mean scores, so that one split can part the high from the low."""
    size, centred = codes.max() + 1, scores[fitted] - scores[fitted].mean()
    means = np.bincount(codes[fitted], centred, size) / (np.bincount(codes[fitted], minlength=size) + _PRIOR_ROWS)
    return np.asarray(means[codes] / (centred.std() or 1))


def _fit_and_explain(x: Floats, scores: Floats, explained: Floats) -> Floats:
    """Return each column's part in the scores of the ``explained`` rows, in the score's own units."""
    booster = Booster(Dataset.of(x, _BINS), params=_TREES)
    if scores.min() < 0 or scores.max() > 1:
        spread = scores.std() or 1
        for _ in range(_ROUNDS):
            booster.grow(booster.sums(0) - (scores - scores.mean()) / spread, np.ones(len(x)))
        return spread * booster.contributions(explained)[:, :-1]

    # Probabilities are simpler in their log-odds. A row's parts are then scaled to sum to its change in probability.
    mean = scores.mean().clip(1e-9, 1 - 1e-9)
    start = np.log(mean / (1 - mean))
    for _ in range(_ROUNDS):
        predicted = sigmoid(start + booster.sums(0))
        booster.grow(predicted - scores, predicted * (1 - predicted))
    found = booster.contributions(explained)
    parts, level = found[:, :-1], start + found[:, -1]
    change = parts.sum(axis=1)
    return np.asarray(parts * np.nan_to_num(divide(sigmoid(level + change) - sigmoid(level), change))[:, None])
