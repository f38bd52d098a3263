"""Everything that is settled before any model is fitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.model.user.base import RAW_SCORE
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.rates import rate
from fairast_scale.training.candidates import Candidate, LeftOut, Trial
from fairast_scale.training.eligibility import named
from fairast_scale.training.incumbent import Coverage
from fairast_scale.training.inspection import Inspection
from fairast_scale.training.options import StudyOptions
from fairast_scale.training.protocols import C
from fairast_scale.training.samples import Entrant, FitConfig
from fairast_scale.training.splits import TRAINING_SHARE, SplitTable


@dataclass(frozen=True)
class Study:
    options: StudyOptions
    summary: LabelSummary
    data: SplitTable
    inspection: Inspection
    coverage: Coverage | None
    """None without today's decisions, or if every row has a label."""
    config: FitConfig
    """For a model that is fitted afresh on all the features."""
    baseline: Entrant
    """The existing score if there is one, and else the base model."""
    entrants: Sequence[Entrant] = ()
    skipped: Sequence[LeftOut] = ()

    @property
    def comparable(self) -> bool:
        """Whether today's decisions are known, and the test rows are like all the others that got one."""
        reader = self.data.splitter.reader
        return reader.incumbent is not None and (self.coverage is None or self.coverage.even or reader.all_applicants)

    def entrant(self, algorithm: Algorithm) -> Entrant:
        """Give an algorithm what it needs. One that can correct an existing score starts from it, if that is blind."""
        card, config, scored = algorithm.card, self.config, self.baseline.config
        blind = not set(self.protected_in(scored)) - set(self.summary.spec.feature) or self.options.using is None
        if scored.score is not None and card.corrects_scores and (blind or self.options.blind is False):
            config = scored if card.stage == "post" else replace(scored, features=[*config.features, *scored.features])
        return Entrant(algorithm, config, card, card.code in named(self.options))

    def protected_in(self, config: FitConfig) -> list[str]:
        """Return the revealing columns that a model reads, itself or through the user's model."""
        upstream = self.options.using.columns if self.options.using is not None and config.score else ()
        read = dict.fromkeys([*(each.name for each in config.features), *upstream])
        return [name for name in read if name in self.inspection.revealing]

    def reads_protected(self, entrant: Entrant) -> bool:
        return entrant.card.reads_protected_at_decision or bool(self.protected_in(entrant.config))

    def assess(self, entrant: Entrant, trials: Sequence[Trial], baselines: Sequence[Trial], goal: Goal) -> Candidate:
        """Average a candidate's trials, whose counts are by treated group, given the baseline's on the same rows."""
        protocol, pooling = self.config.protocol, self.config.pooling
        test_rows = (1 - TRAINING_SHARE) * self.summary.rows_used
        runs = []
        for trial, baseline in zip(trials, baselines, strict=True):
            distance = pooling.distance(trial.scoring, goal.measure, trial.figures)
            run = {"distance": distance, "expected_distance": distance, "final_error": 0.0, "utility_error": 0.0}
            run |= protocol.forecast(trial, pooling, goal, test_rows)
            # A favourite measures its gap on held-out rows and leaves noise alone, where others tune it away.
            run["expected_distance"] -= entrant.favourite * run["final_error"]
            met = run["expected_distance"] <= 1.5 * goal.tolerance + run["final_error"]
            run["degenerate"] = protocol.is_degenerate(trial.scoring, baseline.scoring, met)
            runs.append(run | {"utility": float(rate(trial.scoring.sum(axis=0), goal.utility))})
        means: dict[str, Any] = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
        means |= {"degenerate": means["degenerate"] > 0.5, "utility_error": means["utility_error"] / len(runs) ** 0.5}
        return Candidate.of(entrant.card, **means, reads_protected=self.reads_protected(entrant))

    def rank(self, candidates: Sequence[C]) -> list[C]:
        return self.config.protocol.rank(self.config.goal, candidates)

    def describe(self) -> dict[str, Any]:
        """Return the fields that all results of training share."""
        summary, options = self.summary, self.options
        read = (feature.name for entrant in (*self.entrants, self.baseline) for feature in entrant.config.features)
        # The columns that `--using` adds are not the table's own.
        added = () if options.using is None else (RAW_SCORE, options.score, options.decision)
        used = [name for name in dict.fromkeys(read) if name not in added]
        unused = "--score stands for it" if options.using is None else "the model in use does not read it"
        left_out = dict.fromkeys(summary.roles.features, unused)
        left_out |= {**summary.roles.left_out, **self.inspection.left_out}
        settings = {**summary.spec.to_dict(), **options.to_dict(), "tolerance": self.config.goal.tolerance}
        for name in settings.keys() & {"algorithm", "extra_algorithm"}:
            settings[name] = [getattr(getattr(each, "card", None), "code", each) for each in settings[name]]
        return {
            "source": self.data.table.name,
            "rows": summary.stats.rows,
            "rows_used": summary.rows_used,
            "excluded": summary.excluded,
            "notes": tuple(summary.notes),
            "settings": settings,
            "measure": self.config.goal.measure,
            "ranked_gap": "between sides" if self.config.pooling.by_side else "worst group",
            "approval_rate": self.config.goal.approval_rate,
            "features": tuple(used),
            "protected_features": tuple(name for name in used if name in self.inspection.revealing),
            "left_out": {name: why for name, why in left_out.items() if name not in (*used, *added)},
            "skipped": tuple(self.skipped),
        }
