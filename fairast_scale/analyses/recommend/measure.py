"""Turn the counts of a final test into what users read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairast_connectors.runtime.tasks import compute
from fairast_scale.algorithms.card import Card
from fairast_scale.analyses.profile.result import group_profiles
from fairast_scale.analyses.recommend.results import Finalist
from fairast_scale.model.fitted import Model
from fairast_scale.records import plain
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE
from fairast_scale.stats.gaps import views
from fairast_scale.stats.goal import is_constant
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate
from fairast_scale.stats.summary import GroupContrast
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.final import final_tests
from fairast_scale.training.samples import Entrant
from fairast_scale.training.study import Study

MIN_TEST_ROWS = 10
"""With fewer in a compared group, no gap counts as within the tolerance."""

TODAY = Card(code="incumbent", name="Today's decisions", stage="post", optimises=())


def figures(study: Study, trial: Trial) -> dict[str, Any]:
    """Return the measures on the test rows, with the ranked ``distance`` and the ``utility``."""
    goal, pooling = study.config.goal, study.config.pooling
    values = {**GroupContrast(study.summary.sides, study.summary.judged).measures(trial.scoring), **trial.figures}
    distance = pooling.distance(pooling.merge(trial.scoring), goal.measure, trial.figures)
    return {**values, "distance": distance, "utility": values[goal.utility]}


class Final:
    """The final test of the baseline and some entrants, on the study's own split."""

    def __init__(self, study: Study, entrants: Sequence[Entrant]) -> None:
        self.study, self.shared, config = study, study.describe(), study.config
        comparable = config.protocol.for_deployment and (study.coverage is None or study.coverage.even)
        entrants, self._at_rate = [study.baseline, *entrants], {}
        if comparable and (today := study.inspection.approval_rate) is not None:
            config = replace(config, goal=replace(config.goal, approval_rate=today))
            self._at_rate = {each: replace(each, config=config) for each in entrants}
        entrants = [*entrants, *self._at_rate.values()]
        [self._test] = compute(final_tests(study, {study.options.seed: study.data.split}, entrants), "Final test")
        self.baseline, self._encoder = self._test.baseline, next(iter(self._test.encoders.values()))
        self.outcomes: dict[Entrant, Trial | LeftOut] = dict(zip(entrants, self._test.outcomes, strict=True))

    def shared_fields(self) -> dict[str, Any]:
        return {
            **self.shared,
            "groups": group_profiles(self.study.summary),
            "training_rows": self.study.inspection.rows,
            "test_rows": round(float(self.baseline.scoring.sum())),
            "baseline": self.finalist(self.study.baseline),
            "incumbent": self._incumbent(),
        }

    def finalist(self, entrant: Entrant) -> Finalist:
        study, summary, trial = self.study, self.study.summary, self.outcomes[entrant]
        assert isinstance(trial, Trial) and trial.rule is not None
        measured, pooling = self._measured(trial), study.config.pooling
        about = {name: self.shared[name] for name in ("settings", "protected_features")}
        about |= {name: measured[name] for name in ("measures", "intervals")}
        model = Model(
            trial.rule,
            self._encoder,
            summary.groups,
            pooling.of_group,
            [summary.label.spelled(UNFAVORABLE), summary.label.spelled(FAVORABLE)],
            [each for each in summary.roles.identifiers if each not in study.data.table.index_columns],
            [each for each in summary.roles.features if study.options.score],
            study.options.seed,
            plain({**about, "baseline": figures(study, self.baseline)}),
        )
        at_rate = self.outcomes.get(self._at_rate.get(entrant, entrant)) if self._at_rate else None
        sides_only = study.config.protocol.for_deployment and pooling.by_side and (summary.sides >= 0).sum() > 2
        return Finalist.of(
            entrant.card,
            **measured,
            strength=trial.rule.state.get("strength", {}),
            reads_protected=model.reads_protected or bool(self.shared["protected_features"]),
            binary_split=trial.rule.binary_split or bool(sides_only),
            model=model,
            at_incumbent_rate=Finalist.of(entrant.card, **self._measured(at_rate))
            if isinstance(at_rate, Trial)
            else None,
        )

    def _incumbent(self) -> Finalist | None:
        """Measure today's decisions. Where labels are late, selection rates use every row that has a decision."""
        trial, coverage = self._test.incumbent, self.study.coverage
        assert trial is not None
        if coverage is None or coverage.complete:
            return Finalist.of(TODAY, **self._measured(trial)) if trial.scoring.any() else None
        # Labels that follow the decision say nothing sound about its errors.
        labelled = self._measured(trial if coverage.even else Trial(trial.training, 0 * trial.scoring))
        decided = self._measured(Trial(trial.training, coverage.as_counts()))
        for key in ("measures", "intervals"):
            labelled[key] |= {name: decided[key][name] for name in ("SP", "selection_rate")}
        labelled["measures"]["worst_group"]["SP"] = decided["measures"]["worst_group"]["SP"]
        labelled["groups"] = [
            {**group, "rows": whole["rows"], "selection_rate": whole["selection_rate"]}
            for group, whole in zip(labelled["groups"], decided["groups"], strict=True)
        ]
        if self.study.config.goal.measure is Measure.SP:
            labelled |= {name: decided[name] for name in ("distance", "within_tolerance", "verdict")}
            labelled["intervals"]["distance"] = decided["intervals"]["distance"]
        return Finalist.of(TODAY, **labelled)

    def _measured(self, trial: Trial) -> dict[str, Any]:
        summary, config, counts = self.study.summary, self.study.config, trial.scoring
        values, goal = figures(self.study, trial), config.goal
        distance, utility = values.pop("distance"), values.pop("utility")
        intervals = GroupContrast(summary.sides, summary.judged).intervals(counts)
        defined, verdict = True, None
        if not goal.measure.individual:
            merged = config.pooling.merge(counts)
            intervals["distance"], verdict = config.pooling.judge(merged, goal)
            compared = config.pooling.compared(merged)
            defined = not np.isnan(views(compared, goal.measure)).any()
            defined &= compared.sum(axis=(1, 2)).min() >= MIN_TEST_ROWS
        rates = {name: rate(counts, name) for name in ("selection_rate", "tpr", "fpr")}
        groups = [
            {"values": summary.groups.values(group), "rows": round(float(counts[group].sum()))}
            | {name: float(each[group]) for name, each in rates.items()}
            for group in range(len(counts))
        ]
        return {
            "measures": values,
            "intervals": intervals,
            "distance": distance,
            "utility": utility,
            "degenerate": config.protocol.is_degenerate(counts, self.baseline.scoring),
            "within_tolerance": bool(defined and not is_constant(counts.sum(axis=0)) and distance <= goal.tolerance),
            "verdict": verdict,
            "groups": tuple(groups),
        }


def statistically_tied(first: Finalist, other: Finalist, utility: str) -> bool:
    """Whether neither the gap nor the utility differs by more than the two intervals explain."""

    def close(name: str, a: float, b: float) -> bool:
        widths = [np.ptp(each.intervals.get(name, (0, 0))) / 2 for each in (first, other)]
        return bool(abs(a - b) <= np.hypot(*widths))

    same_gap = (first.within_tolerance and other.within_tolerance) or close("distance", first.distance, other.distance)
    return same_gap and close(utility, first.utility, other.utility)
