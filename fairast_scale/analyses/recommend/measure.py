"""Turn the counts of a final test into what users read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairast_connectors.runtime.tasks import compute
from fairast_scale.algorithms.card import Card
from fairast_scale.analyses.profile.result import group_profiles
from fairast_scale.analyses.recommend.results import Change, Finalist
from fairast_scale.arrays import Floats
from fairast_scale.model.fitted import Model
from fairast_scale.records import plain
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE
from fairast_scale.stats.gaps import views, worst_pair
from fairast_scale.stats.goal import is_constant
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate
from fairast_scale.stats.summary import GroupContrast, area_under_curve, paired_change
from fairast_scale.stats.verdicts import LEAST_TO_PASS, Range
from fairast_scale.stats.worst_pair import distance_interval
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.final import final_tests
from fairast_scale.training.samples import Entrant
from fairast_scale.training.study import Study

MIN_TEST_ROWS = 10
"""With fewer in a compared group, no gap counts as within the tolerance."""

TODAY = Card(code="incumbent", name="Today's decisions", stage="post", optimises=())
_BASE_MODELS = {"linear": "logistic", "trees": "boosting", "curve": "score", "custom": "custom"}


def figures(study: Study, trial: Trial) -> dict[str, Any]:
    """Return the measures on the test rows, with the ranked ``distance`` and the ``utility``."""
    goal, pooling = study.config.goal, study.config.pooling
    values = {**GroupContrast(study.summary.sides, study.summary.judged).measures(trial.scoring), **trial.figures}
    values["auc"] = np.nan if trial.histogram is None else area_under_curve(trial.histogram)[0]
    distance = pooling.distance(pooling.merge(trial.scoring), goal.measure, trial.figures)
    return {**values, "distance": distance, "utility": values[goal.utility]}


class Final:
    """The final test of the baseline and some entrants, on the study's own split."""

    def __init__(self, study: Study, entrants: Sequence[Entrant], frontier: bool = False) -> None:
        self.study, self.shared, entrants = study, study.describe(), [study.baseline, *entrants]
        tests = final_tests(study, {study.options.seed: study.data.split}, entrants, frontier)
        [self._test] = compute(tests, "Final test")
        self.baseline = self._test.baseline
        self.outcomes: dict[Entrant, Trial | LeftOut] = dict(zip(entrants, self._test.outcomes, strict=True))
        options = study.options
        # A score that comes with an approval rate and no cut-off is in use at that rate.
        self._score_is_today = study.baseline.config.score is not None and options.approval_rate is not None
        self._score_is_today &= options.decision is None and options.cutoff is None
        self.incumbent = self._incumbent()

    def shared_fields(self) -> dict[str, Any]:
        assert self.baseline.rule is not None
        return {
            **self.shared,
            "groups": group_profiles(self.study.summary),
            "training_rows": self.study.inspection.rows,
            "test_rows": round(float(self.baseline.scoring.sum())),
            "base_model": _BASE_MODELS[self.baseline.rule.state["model"]["kind"]],
            "baseline": self.finalist(self.study.baseline),
            "incumbent": self.incumbent,
        }

    def finalist(self, entrant: Entrant, trial: Trial | None = None) -> Finalist:
        """Describe an entrant's model, or with ``trial`` another strength of it."""
        study, outcome = self.study, trial or self.outcomes[entrant]
        assert isinstance(outcome, Trial) and outcome.rule is not None
        measured, rule, pooling = self._measured(outcome), outcome.rule, study.config.pooling
        sides_only = study.config.protocol.for_deployment and pooling.by_side and (study.summary.sides >= 0).sum() > 2
        found = Finalist.of(
            entrant.card,
            **measured,
            reads_protected=study.reads_protected(entrant),
            strength=rule.state.get("strength", {}),
            binary_split=rule.binary_split or bool(sides_only),
        )
        at_todays_rate = study.config.goal.approval_rate is not None and study.options.approval_rate is None
        return replace(
            found,
            fitted=self._model(entrant, outcome, measured),
            change=self._change(outcome),
            at_incumbent_rate=found if at_todays_rate else None,
        )

    def _model(self, entrant: Entrant, trial: Trial, measured: dict[str, Any]) -> Model:
        assert trial.rule is not None
        study, summary, config = self.study, self.study.summary, entrant.config
        about = {"settings": self.shared["settings"], **{name: measured[name] for name in ("measures", "intervals")}}
        return Model(
            replace(trial.rule, held_out=None, frontier=()),
            self._test.encoders[config],
            summary.groups,
            config.pooling.of_group,
            [summary.label.spelled(UNFAVORABLE), summary.label.spelled(FAVORABLE)],
            [each for each in summary.roles.identifiers if each not in study.data.table.index_columns],
            [],
            study.options.seed,
            plain({**about, "baseline": figures(study, self.baseline)}),
            upstream=study.options.using if config.score else None,
            sensitive=study.protected_in(config),
        )

    def _change(self, trial: Trial) -> Change:
        assert trial.paired is not None
        study, paired = self.study, trial.paired if trial.everyone is None else trial.everyone
        goal, pooling = study.config.goal, study.config.pooling
        utility, utility_interval = paired_change(
            paired.sum(axis=0, keepdims=True), lambda counts: rate(counts[..., 0, :, :], goal.utility)
        )
        if trial.everyone is not None:
            utility, utility_interval = np.nan, (np.nan, np.nan)
        intervals = {"utility": utility_interval}
        if goal.measure.individual:
            before = self._test.incumbent if study.comparable else self.baseline
            assert before is not None
            distance = before.figures[goal.measure] - trial.figures.get(goal.measure, np.nan)
        else:
            distance, intervals["distance"] = paired_change(
                pooling.merge(paired), lambda counts: pooling.distances(counts, goal.measure)
            )
        groups = [
            {"values": study.summary.groups.values(group), "rows": round(float(moves.sum()))}
            | {"gained": round(float(moves[0, 1])), "lost": round(float(moves[1, 0]))}
            for group, moves in enumerate(paired.sum(axis=1))
        ]
        against = TODAY.code if study.comparable or self._score_is_today else "baseline"
        return Change(against=against, distance=distance, utility=utility, intervals=intervals, groups=tuple(groups))

    def _incumbent(self) -> Finalist | None:
        study, trial = self.study, self.baseline if self._score_is_today else self._test.incumbent
        assert trial is not None
        if study.options.decision is None or study.options.using is not None:
            trial = replace(trial, histogram=self.baseline.histogram)  # Both come from one score.
        coverage, decided = study.coverage, None
        if coverage is not None and not coverage.complete:
            decided = coverage.as_counts() if trial.everyone is None else None
            if not coverage.even:  # Labels that follow the decision say nothing sound about its errors.
                trial = Trial(trial.tuning, 0 * trial.scoring, everyone=trial.everyone)
        measured = self._measured(trial, decided)
        reads = bool(study.protected_in(study.baseline.config)) and study.options.using is not None
        return (
            Finalist.of(TODAY, **measured, reads_protected=reads)
            if any(each["rows"] for each in measured["groups"])
            else None
        )

    def _measured(self, trial: Trial, decided: Floats | None = None) -> dict[str, Any]:
        """Measure the labelled test rows, but take selection rates from all the rows that were ``decided``."""
        labelled = self._of_counts(trial)
        decided = decided if trial.everyone is None else trial.everyone.sum(axis=2)
        if decided is None:
            return labelled
        everyone = self._of_counts(Trial(trial.tuning, decided))
        for key in ("measures", "intervals"):
            labelled[key] |= {name: everyone[key][name] for name in ("SP", "selection_rate")}
        labelled["measures"]["worst_group"]["SP"] = everyone["measures"]["worst_group"]["SP"]
        labelled["groups"] = [
            {**group, "rows": whole["rows"], "selection_rate": whole["selection_rate"]}
            for group, whole in zip(labelled["groups"], everyone["groups"], strict=True)
        ]
        if self.study.config.goal.measure is Measure.SP:
            labelled |= {
                name: everyone[name] for name in ("distance", "within_tolerance", "verdict", "gap_with_small_groups")
            }
            labelled["intervals"]["distance"] = everyone["intervals"]["distance"]
        return labelled

    def _of_counts(self, trial: Trial) -> dict[str, Any]:
        summary, config, counts = self.study.summary, self.study.config, trial.scoring
        values, goal = figures(self.study, trial), config.goal
        distance, utility = values.pop("distance"), values.pop("utility")
        intervals = GroupContrast(summary.sides, summary.judged).intervals(counts)
        if trial.histogram is not None:
            intervals["auc"] = area_under_curve(trial.histogram)[1]
        defined, verdict = not np.isnan(distance) and not is_constant(counts.sum(axis=0)), None
        if not goal.measure.individual:
            merged = config.pooling.merge(counts)
            intervals["distance"], verdict = config.pooling.judge(merged, goal)
            compared = config.pooling.compared(merged)
            defined &= not np.isnan(views(compared, goal.measure)).any()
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
            "degenerate": config.protocol.is_degenerate(
                counts, self.baseline.scoring, intervals.get("distance", [distance])[0] <= goal.tolerance
            ),
            "within_tolerance": bool(defined and not Range(most=goal.tolerance).excludes(distance)),
            "verdict": verdict,
            "gap_with_small_groups": self._gap_with_small_groups(counts, intervals),
            "groups": tuple(groups),
        }

    def _gap_with_small_groups(self, counts: Floats, intervals: dict[str, Any]) -> float | None:
        """An audit judges every known group of 30 rows, so a model's result must not pass over one that it harms."""
        goal, summary = self.study.config.goal, self.study.summary
        if goal.measure.individual or self.study.config.pooling.by_side or intervals["distance"][0] > goal.tolerance:
            return None
        audited = counts[summary.groups.known & (counts.sum(axis=(1, 2)) >= LEAST_TO_PASS)]
        if not distance_interval(audited, goal.measure)[0] > goal.tolerance:
            return None
        return float(abs(worst_pair(audited, goal.measure) - goal.measure.optimum))
