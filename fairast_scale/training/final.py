"""Fit on the training rows, and test on all the others where they lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.tasks import reduce_tree, task
from fairast_scale.algorithms.contract import PostProcessor, Rule
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.model.encoding import Encoder
from fairast_scale.model.fitted import batches
from fairast_scale.schema.hashing import uniform
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import count_outcomes
from fairast_scale.stats.summary import score_histogram
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.fitting import encode, fit_all
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.samples import Entrant, FitConfig, individual_measure
from fairast_scale.training.splits import Split
from fairast_scale.training.study import Study

NEIGHBOUR_ROWS, NEIGHBOUR_COLUMNS = 20_000, 100

_Key = tuple[int, int]
"""An entrant's position, and that of one of its other strengths, or `_ITSELF`."""
_ITSELF = -1
_TODAY, _BASELINE = (-1, _ITSELF), (0, _ITSELF)
_Totals = dict[_Key, Any]
"""Counts [labelled, group, truth, decision replaced or none, decision] and a histogram of scores; or a failure."""


@dataclass(frozen=True)
class FinalTest:
    """The models of one split. The baseline comes first."""

    entrants: Sequence[Entrant]
    encoders: Mapping[FitConfig, Encoder]
    outcomes: Sequence[Trial | LeftOut]
    incumbent: Trial | None = None

    @property
    def baseline(self) -> Trial:
        if isinstance(self.outcomes[0], LeftOut):
            raise RunError(f"The base model could not be tested: {self.outcomes[0].reason}")
        return self.outcomes[0]

    def rules(self) -> dict[_Key, Rule]:
        fitted = enumerate(self.outcomes)
        return {(at, _ITSELF): fit.rule for at, fit in fitted if isinstance(fit, Trial) and fit.rule is not None}

    def other_strengths(self) -> dict[_Key, Rule]:
        return {(at, step): each for (at, _), rule in self.rules().items() for step, each in enumerate(rule.frontier)}

    def decide(self, rules: Mapping[_Key, Rule], rows: LabelledRows) -> dict[_Key, Floats | LeftOut]:
        """Return each rule's scores and chances, indexed [which, row]."""
        found: dict[_Key, Any] = {key: np.empty((2, len(rows))) for key in rules}
        for config, encoder in self.encoders.items():
            own = [key for key in rules if self.entrants[key[0]].config == config]
            for batch, inputs in batches(encoder, rows.features, config.pooling.of_group[rows.group]) if own else ():
                for key in (key for key in own if not isinstance(found[key], LeftOut)):
                    try:
                        scores, _ = found[key][:, batch] = rules[key].decide(inputs)
                    except Exception as error:  # A user's algorithm may raise anything, and the others must go on.
                        found[key] = LeftOut.of(self.entrants[key[0]].card, f"{type(error).__name__}: {error}")
                        continue
                    if issubclass(rules[key].algorithm, PostProcessor):
                        inputs = replace(inputs, scores=scores)  # The base model's, which the next can reuse.
        return found


def final_tests(
    study: Study, splits: Mapping[int, Delayed], entrants: Sequence[Entrant], frontier: bool = False
) -> list[Delayed]:
    """Defer a `FinalTest` for each seed and its split. With ``frontier``, other strengths are tested too."""
    runs = [encode(task(_whole_pool, split), entrants, seed) for seed, split in splits.items()]
    all_fits, tests = fit_all(runs, entrants, study.options.time_limit), []
    settings: dict[str, Any] = {"n_groups": len(study.summary.groups), "against_today": study.comparable}
    for (seed, split), samples, fits in zip(splits.items(), runs, all_fits, strict=True):
        encoders = [task(getattr, sample, "encoder") for sample in samples.values()]
        fitted, sampled = task(_gather, encoders, fits, entrants=entrants), task(getattr, split, "test_sample")
        totals = [reduce_tree(_add, study.data.map_test_rows(_test_part, split, fitted, **settings))]
        totals += [task(_test_strengths, sampled, fitted, **settings)] if frontier else []
        similar = task(_find_similar, sampled, encoders[0], config=entrants[0].config)
        tests.append(task(_conclude, fitted, totals, task(_individual_measures, fitted, similar, seed=seed)))
    return tests


def _whole_pool(split: Split) -> tuple[LabelledRows, None]:
    return split.pool, None


def _gather(encoders: Sequence[Encoder], fits: Sequence[Trial | LeftOut], entrants: Sequence[Entrant]) -> FinalTest:
    return FinalTest(entrants, dict(zip(dict.fromkeys(each.config for each in entrants), encoders, strict=True)), fits)


def _test_part(rows: LabelledRows, test: FinalTest, n_groups: int, against_today: bool) -> _Totals:
    decided, today = test.decide(test.rules(), rows), _replaced(rows, None)
    replaced = today if against_today else _replaced(rows, decided.get(_BASELINE))
    totals = {key: _count(rows, replaced, each, n_groups) for key, each in decided.items()}
    return totals | {_TODAY: _count(rows, today, np.stack([today == 1] * 2).astype(np.float64), n_groups)}


def _test_strengths(rows: LabelledRows, test: FinalTest, n_groups: int, against_today: bool) -> _Totals:
    if not (rules := test.other_strengths()):
        return {}
    baseline = {} if against_today else {key: rule for key, rule in test.rules().items() if key == _BASELINE}
    decided = test.decide(baseline | rules, rows)
    replaced = _replaced(rows, decided.get(_BASELINE))
    return {key: _count(rows, replaced, decided[key], n_groups) for key in rules}


def _replaced(rows: LabelledRows, baseline: Floats | LeftOut | None) -> Codes:
    """Return the baseline's decisions if given, and else today's, with 2 for none."""
    if isinstance(baseline, np.ndarray):
        return np.asarray(baseline[1], np.intp)
    return np.where(rows.incumbent < 0, 2, rows.incumbent)


def _count(rows: LabelledRows, replaced: Codes, decided: Floats | LeftOut, n_groups: int) -> Any:
    if isinstance(decided, LeftOut):
        return decided
    # Sums of multiples of 2^-20 are exact, so totals do not depend on the partitioning.
    chance = np.round(decided[1] * 2.0**20) / 2.0**20
    counts = count_outcomes(3 * (rows.known * n_groups + rows.group) + replaced, rows.y, chance, n_groups=6 * n_groups)
    histogram = score_histogram(decided[0][rows.known], rows.y[rows.known])
    return counts.reshape(2, n_groups, 3, 2, 2).swapaxes(2, 3), histogram


def _add(many: Sequence[_Totals]) -> _Totals:
    def total(parts: Sequence[Any]) -> Any:
        failure = next((each for each in parts if isinstance(each, LeftOut)), None)
        return failure or tuple(np.sum(arrays, axis=0) for arrays in zip(*parts, strict=True))

    return {key: total([each[key] for each in many]) for key in many[0]}


def _find_similar(rows: LabelledRows, encoder: Encoder, config: FitConfig) -> tuple[LabelledRows, Any]:
    # Among many columns every pair must be compared, so a wide table affords fewer rows.
    most = int(NEIGHBOUR_ROWS * min(1, np.sqrt(NEIGHBOUR_COLUMNS / len(encoder.features))))
    some = rows.take(np.arange(min(most, len(rows))))
    return some, config.protocol.neighbours(encoder.layout, encoder.encode(some.features)) if len(some) > 1 else None


def _individual_measures(test: FinalTest, similar: tuple[LabelledRows, Any], seed: int) -> dict[_Key, Any]:
    some, neighbours = similar
    wanted = [Measure.C, *([Measure.INDFAIR] if test.entrants[0].config.goal.measure.individual else [])]

    def measures(decisions: Flags | None) -> dict[str, float]:
        if neighbours is None or decisions is None:
            return dict.fromkeys(map(str, wanted), np.nan)
        return {str(each): individual_measure(neighbours, decisions, each) for each in wanted}

    draws, decided = uniform(some.key, seed), test.decide(test.rules(), some)
    found = {key: measures(None if isinstance(each, LeftOut) else draws < each[1]) for key, each in decided.items()}
    return found | {_TODAY: measures(some.incumbent > 0 if (some.incumbent >= 0).all() else None)}


def _conclude(test: FinalTest, counted: Sequence[_Totals], individual: Mapping[_Key, Any]) -> FinalTest:
    totals = {key: each for some in counted for key, each in some.items()}

    def tested(key: _Key, tuning: Floats, rule: Rule | None) -> Trial:
        (unlabelled, counts), histogram = totals[key]
        everyone = (counts + unlabelled)[:, :, :2] if unlabelled.any() else None
        scoring = counts.sum(axis=2) if rule else counts[:, :, :2].sum(axis=2)
        return Trial(tuning, scoring, individual.get(key, {}), rule, counts[:, :, :2], everyone, histogram)

    outcomes, strengths = list(test.outcomes), test.other_strengths()
    for at, fit in enumerate(test.outcomes):
        if isinstance(fit, Trial) and isinstance(totals[at, _ITSELF], LeftOut):
            outcomes[at] = totals[at, _ITSELF]
        elif isinstance(fit, Trial):
            steps = [key for key in strengths if key[0] == at and isinstance(totals.get(key), tuple)]
            frontier = [tested(key, fit.tuning, strengths[key]) for key in steps]
            outcomes[at] = replace(tested((at, _ITSELF), fit.tuning, fit.rule), frontier=frontier)
    return replace(test, outcomes=outcomes, incumbent=replace(tested(_TODAY, np.zeros(0), None), histogram=None))
