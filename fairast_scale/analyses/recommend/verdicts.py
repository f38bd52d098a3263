"""Turn the counts of a final test into what users read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.tasks import compute
from fairast_scale.algorithms.contract import Algorithm, Baseline
from fairast_scale.analyses.profile.result import group_profiles
from fairast_scale.analyses.recommend.results import Finalist, Measured
from fairast_scale.model.fitted import Model
from fairast_scale.records import plain
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE
from fairast_scale.stats.gaps import views
from fairast_scale.stats.goal import is_constant, is_degenerate, lift
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate
from fairast_scale.stats.summary import GroupContrast, distance_interval
from fairast_scale.training.final import FinalTest, Tested, final_tests
from fairast_scale.training.samples import Failure
from fairast_scale.training.study import Study

MIN_TEST_ROWS = 10
"""With fewer in a compared group, no gap counts as within the tolerance."""


def figures(study: Study, tested: Tested) -> dict[str, Any]:
    """Return the measures, with the ranked ``distance`` and the ``utility``."""
    measure, treatment = study.goal.measure, study.recipe.treatment
    values = {**GroupContrast(study.survey.sides, study.survey.judged).measures(tested.counts), **tested.individual}
    distance = (
        1 - values.get(measure, np.nan)
        if measure.individual
        else treatment.distance(treatment.merge(tested.counts), measure)
    )
    return {**values, "distance": distance, "utility": values[study.goal.utility]}


def degenerate(study: Study, tested: Tested, baseline: Tested) -> bool:
    overall = tested.counts.sum(axis=0)
    if study.options.thesis:
        return bool(is_constant(overall))
    return bool(is_degenerate(overall, float(lift(baseline.counts.sum(axis=0)))))


def baseline_of(test: FinalTest) -> Tested:
    if isinstance(test.outcomes[0], Failure):
        raise RunError(f"The base model could not be tested: {test.outcomes[0].reason}")
    return test.outcomes[0]


class Final:
    """The final test of the baseline and some algorithms, on the study's own split."""

    def __init__(self, study: Study, algorithms: Sequence[Algorithm]) -> None:
        self.study = study
        comparable = not study.options.thesis and (study.coverage is None or study.coverage.even)
        today = study.inspection.approval_rate if comparable else None
        entrants = [Baseline(), *algorithms]
        rates = [None] * len(entrants) + ([] if today is None else [today] * len(entrants))
        repeated = entrants if today is None else entrants * 2
        [self._test] = compute(final_tests(study, [(study.split, study.options.seed)], repeated, rates), "Final test")
        self.baseline = baseline_of(self._test)
        self.outcomes: dict[Algorithm, Tested | Failure] = dict(zip(entrants, self._test.outcomes, strict=False))
        self._at_rate = dict(zip(entrants, self._test.outcomes[len(entrants) :], strict=False))

    def shared_fields(self) -> dict[str, Any]:
        return {
            **self.study.describe(),
            "groups": group_profiles(self.study.survey),
            "training_rows": self.study.inspection.rows,
            "test_rows": round(float(self.baseline.counts.sum())),
            "baseline": self.finalist(next(iter(self.outcomes))),
            "incumbent": self._incumbent(),
        }

    def finalist(self, algorithm: Algorithm, rank_score: float | None = None) -> Finalist:
        study, tested, at_rate = self.study, self.outcomes[algorithm], self._at_rate.get(algorithm)
        assert isinstance(tested, Tested) and tested.trial is not None and tested.trial.rule is not None
        rule, card, survey, measured = tested.trial.rule, algorithm.card, study.survey, self._measured(tested)
        about = {
            "settings": study.describe()["settings"],
            "protected_features": study.protected_features,
            "measures": measured["measures"],
            "intervals": measured["intervals"],
            "baseline": figures(study, self.baseline),
        }
        model = Model(
            rule,
            self._test.encoder,
            survey.groups,
            study.recipe.treatment.of_group,
            [survey.label.spelled(UNFAVORABLE), survey.label.spelled(FAVORABLE)],
            [each for each in survey.roles.identifiers if each not in study.table.index_columns],
            [each for each in survey.roles.features if study.options.score],
            study.options.seed,
            plain(about),
        )
        return Finalist(
            **measured,
            algorithm=card.code,
            name=card.name,
            stage=card.stage,
            rank_score=rank_score,
            strength=rule.state.get("strength", {}),
            reads_protected=model.reads_protected or bool(study.protected_features),
            randomised=card.randomised,
            binary_split=rule.binary_split or (not study.options.thesis and self._pooled_many()),
            degenerate=degenerate(study, tested, self.baseline),
            model=model,
            at_incumbent_rate=Measured(**self._measured(at_rate)) if isinstance(at_rate, Tested) else None,
        )

    def _incumbent(self) -> Measured | None:
        """Measure today's decisions. Where labels are late, selection rates use every row that has a decision."""
        tested, coverage = self._test.incumbent, self.study.coverage
        if coverage is None or coverage.complete:
            return Measured(**self._measured(tested)) if tested.counts.any() else None
        # Labels that follow the decision say nothing sound about its errors.
        labelled = self._measured(tested if coverage.even else Tested(None, 0 * tested.counts, {}))
        decided = self._measured(Tested(None, coverage.as_counts(), {}))
        for key in ("measures", "intervals"):
            labelled[key] |= {name: decided[key][name] for name in ("SP", "selection_rate")}
        labelled["measures"]["worst_group"]["SP"] = decided["measures"]["worst_group"]["SP"]
        labelled["groups"] = [
            {**group, "rows": whole["rows"], "selection_rate": whole["selection_rate"]}
            for group, whole in zip(labelled["groups"], decided["groups"], strict=True)
        ]
        if self.study.goal.measure is Measure.SP:
            labelled |= {name: decided[name] for name in ("distance", "within_tolerance")}
            labelled["intervals"]["distance"] = decided["intervals"]["distance"]
        return Measured(**labelled)

    def _pooled_many(self) -> bool:
        return self.study.recipe.treatment.pooled and (self.study.survey.sides >= 0).sum() > 2

    def _measured(self, tested: Tested) -> dict[str, Any]:
        study, survey, counts = self.study, self.study.survey, tested.counts
        measure, treatment, seed = study.goal.measure, study.recipe.treatment, study.options.seed
        values = figures(study, tested)
        distance, utility = values.pop("distance"), values.pop("utility")
        intervals = GroupContrast(survey.sides, survey.judged).intervals(counts, seed)
        defined = True
        if not measure.individual:
            compared = treatment.compared(treatment.merge(counts))
            intervals["distance"] = distance_interval(compared, measure, seed)
            if treatment.pooled and measure is Measure.SP:
                low, high = intervals["SP"]
                intervals["distance"] = (max(low - 1, 1 - high, 0), max(1 - low, high - 1))
            defined = not np.isnan(views(compared, measure)).any() and compared.sum(axis=(1, 2)).min() >= MIN_TEST_ROWS
        rates = {name: rate(counts, name) for name in ("selection_rate", "tpr", "fpr")}
        groups = [
            {"values": survey.groups.values(group), "rows": round(float(counts[group].sum()))}
            | {name: float(each[group]) for name, each in rates.items()}
            for group in range(len(counts))
        ]
        return {
            "measures": values,
            "intervals": intervals,
            "distance": distance,
            "utility": utility,
            "within_tolerance": bool(
                defined and not is_constant(counts.sum(axis=0)) and distance <= study.goal.tolerance
            ),
            "groups": tuple(groups),
        }


def statistically_tied(first: Finalist, other: Finalist, utility: str) -> bool:
    """Whether neither the gap nor the utility differs by more than the two intervals explain."""

    def close(name: str, a: float, b: float) -> bool:
        widths = [np.ptp(each.intervals.get(name, (0, 0))) / 2 for each in (first, other)]
        return bool(abs(a - b) <= np.hypot(*widths))

    same_gap = (first.within_tolerance and other.within_tolerance) or close("distance", first.distance, other.distance)
    return same_gap and close(utility, first.utility, other.utility)
