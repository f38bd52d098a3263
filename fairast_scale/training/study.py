"""Everything that is settled before any model is fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.contract import Algorithm, Baseline
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.registry import find_model
from fairast_scale.model.user.base import RAW_SCORE
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate
from fairast_scale.training.candidates import Candidate, LeftOut, Trial
from fairast_scale.training.columns import TrainingColumns, usable_rows
from fairast_scale.training.eligibility import facts_of, named, shortlist
from fairast_scale.training.fitting import load_kernels, start_sandboxes
from fairast_scale.training.incumbent import Coverage, incumbent_rule
from fairast_scale.training.inspection import Inspection, inspect_pool
from fairast_scale.training.labelled import LabelledReader
from fairast_scale.training.options import StudyOptions, TrainingOptions
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.protocols import PROTOCOLS, C
from fairast_scale.training.samples import Entrant, FitConfig
from fairast_scale.training.splits import TRAINING_SHARE, SplitTable

T = TypeVar("T")

MIN_ROWS = 10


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
    entrants: Sequence[Entrant]
    skipped: Sequence[LeftOut]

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
        protocol, pooling, test_rows = (
            self.config.protocol,
            self.config.pooling,
            (1 - TRAINING_SHARE) * self.summary.rows_used,
        )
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
        summary, options, configs = (
            self.summary,
            self.options,
            [each.config for each in (*self.entrants, self.baseline)],
        )
        used = list(dict.fromkeys(feature.name for config in configs for feature in config.features))
        added: list[str | None] = []
        if options.using is not None:
            used, added = [name for name in used if name != RAW_SCORE], [RAW_SCORE, options.score, options.decision]
        unused = "--score stands for it" if options.using is None else "the model in use does not read it"
        left_out = {
            **dict.fromkeys(summary.roles.features, unused),
            **summary.roles.left_out,
            **self.inspection.left_out,
        }
        settings = {**summary.spec.to_dict(), **options.to_dict(), "tolerance": self.config.goal.tolerance}
        for name in settings.keys() & {"algorithm", "extra_algorithm"}:
            settings[name] = [getattr(getattr(each, "card", None), "code", each) for each in settings[name]]
        return {
            "source": self.data.table.name,
            "rows": summary.census.rows,
            "rows_used": summary.rows_used,
            "excluded": summary.excluded,
            "notes": (
                *summary.notes,
                *self.inspection.notes,
                *(self.coverage.notes(self.data.splitter.reader.all_applicants) if self.coverage else ()),
            ),
            "settings": settings,
            "measure": self.config.goal.measure,
            "ranked_gap": "between sides" if self.config.pooling.by_side else "worst group",
            "approval_rate": self.config.goal.approval_rate,
            "features": tuple(used),
            "protected_features": tuple(name for name in used if name in self.inspection.revealing),
            "left_out": {name: why for name, why in left_out.items() if name not in (*used, *added)},
            "skipped": tuple(self.skipped),
        }


def run_study(
    table: Table, spec: Spec, options: StudyOptions, work: Callable[[Study], T], exhaustive: bool = False
) -> T:
    """Open one state of the table, prepare the study, and hand it to ``work``. See `shortlist` for ``exhaustive``."""
    protocol = PROTOCOLS[options.protocol]
    learner = Learner(find_model(protocol.base_model(options.model)))
    if options.approval_rate is not None and not protocol.for_deployment:
        raise InputError("The thesis protocol tunes no cut-off. Drop --approval-rate, or use --protocol standard.")
    needed = [options.decision, options.score]
    if options.using is not None:
        table, spec, options, needed = _with_model(table, spec, options)
    columns = columns_in_use(table, spec, needed)
    load_kernels()
    # Tasks already fill the cores, and sums taken on one thread are the same on every machine.
    with threadpool_limits(1, "blas"):
        return table.scan(columns, lambda snapshot: work(_prepare(table, snapshot, spec, options, learner, exhaustive)))


def _with_model(table: Table, spec: Spec, options: StudyOptions) -> tuple[Table, Spec, StudyOptions, list[str | None]]:
    from fairast_scale.model.scored import apply_model  # Loads the readers of every kind of model.

    table, scored_spec, options = apply_model(table, spec, options, needs_cutoff=False, raw=True)
    if options.score is not None and options.cutoff is None and options.approval_rate is None:
        options = replace(options, cutoff=0.5)
    return table, scored_spec, options, [options.decision, options.score, RAW_SCORE]


def _prepare(
    table: Table, snapshot: Snapshot, spec: Spec, options: StudyOptions, learner: Learner, exhaustive: bool
) -> Study:
    protocol = PROTOCOLS[options.protocol]
    summary = LabelSummary.take(table, snapshot, spec, options.decision, options.score, exact=False)
    eligible, skipped = shortlist(facts_of(summary, summary.roles.features), options, exhaustive)
    start_sandboxes(eligible)
    needs_features = (
        options.score is None or options.using is not None or any(each.card.stage != "post" for each in eligible)
    )
    columns = TrainingColumns.choose(summary, options, protocol, needs_features)
    reader = LabelledReader(columns.read, summary.groups, summary.label, incumbent_rule(summary, options))
    summary, reader = usable_rows(snapshot, summary, reader, columns, protocol.drops_incomplete_rows)
    if summary.rows_used < MIN_ROWS or summary.counts.sum(axis=0).min() < 2:
        raise InputError(
            f"Training needs {MIN_ROWS} labelled rows, and 2 of each label: {summary.label.levels.describe()}."
        )
    pooling, notes = GroupPooling.plan(summary, options.measure, protocol.compares_sides)

    late = reader.incumbent is not None and summary.rows_used < summary.census.rows
    coverage, sizes = Coverage.count(snapshot, reader) if late else None, summary.counts
    # Approval rates need no label, so a model that is meant for use is held to parity among all who apply.
    for_use = protocol.for_deployment and isinstance(options, TrainingOptions)
    if coverage is not None and not coverage.even and options.measure is Measure.SP and for_use:
        reader, sizes = replace(reader, all_applicants=True), sizes + coverage.unlabelled

    data = SplitTable.of(table, snapshot, summary, reader, sizes, columns.width(summary, protocol), options.seed)
    blind = bool(options.blind) or protocol.for_deployment
    dates = [each.name for each in snapshot.schema if pa.types.is_temporal(each.type)]
    checking = task(
        inspect_pool, data.split, summary=summary, options=options, columns=columns, dates=dates, blind=blind
    )
    [inspection] = compute([checking], "Checking the features")
    summary = replace(summary, notes=[*summary.notes, *notes, *data.splitter.notes(inspection.rows)])

    features = [each for each in columns.wanted if each.name not in inspection.left_out]
    features += [each for each in columns.protected if each.name in spec.feature or (columns.wanted and not blind)]
    if not features and (columns.score is None or options.using is not None):
        why = listing(f"{name} ({reason})" for name, reason in inspection.left_out.items())
        raise InputError(
            f"No feature is left once these are left out: {why or listing(spec.protected)}. --feature admits one."
        )
    representative = coverage is None or coverage.even or reader.all_applicants
    today = inspection.approval_rate if protocol.for_deployment and representative else None
    tolerance = options.measure.default_tolerance if options.tolerance is None else options.tolerance
    goal = Goal(options.measure, tolerance, options.utility, options.approval_rate or today)

    config = base = FitConfig(protocol, features, pooling, learner, goal)
    if columns.score is not None:
        base = replace(config, features=[columns.score], score=columns.score.name)
    study = Study(
        options, summary, data, inspection, coverage, config, Entrant(Baseline(), base, Baseline.card), (), ()
    )
    return replace(study, entrants=[study.entrant(each) for each in eligible], skipped=skipped)
