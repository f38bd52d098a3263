"""Everything that is settled before any model is fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.aggregation import Fold
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Baseline
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.registry import find_model
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.roles import NUMERICAL, columns_in_use
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.rates import rate
from fairast_scale.training.candidates import Candidate, LeftOut, Trial
from fairast_scale.training.coverage import Coverage
from fairast_scale.training.eligibility import facts_of, requested, shortlist
from fairast_scale.training.fitting import start_sandboxes
from fairast_scale.training.inspection import Inspection, inspect_pool
from fairast_scale.training.labelled import LabelledReader, ScoreRule
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.protocols import PROTOCOLS, C, TrainingProtocol
from fairast_scale.training.samples import Entrant, FitConfig
from fairast_scale.training.splits import TRAINING_SHARE, SplitTable

T = TypeVar("T")

MIN_ROWS = 10


@dataclass(frozen=True)
class Study:
    options: TrainingOptions
    summary: LabelSummary
    data: SplitTable
    inspection: Inspection
    coverage: Coverage | None
    """None without today's decisions, or if every row has a label."""
    baseline: Entrant
    entrants: Sequence[Entrant]
    skipped: Sequence[LeftOut]

    @property
    def config(self) -> FitConfig:
        return self.baseline.config

    def assess(self, card: Card, trials: Sequence[Trial], baselines: Sequence[Trial]) -> Candidate:
        """Average a candidate's trials on samples of the training rows, given the baseline's on the same samples."""
        protocol, pooling, goal = self.config.protocol, self.config.pooling, self.config.goal
        final_rows = (self.inspection.rows, (1 - TRAINING_SHARE) * self.summary.rows_used)
        runs = [
            {
                "distance": pooling.distance(trial.scoring, goal.measure, trial.figures),
                "utility": rate(trial.scoring.sum(axis=0), goal.utility),
                "degenerate": protocol.is_degenerate(trial.scoring, baseline.scoring),
                **protocol.forecast(trial, pooling, goal.measure, final_rows),
            }
            for trial, baseline in zip(trials, baselines, strict=True)
        ]
        means = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
        return Candidate.of(card, **{**means, "degenerate": means["degenerate"] > 0.5})

    def rank(self, candidates: Sequence[C]) -> list[C]:
        return self.config.protocol.rank(self.config.goal, candidates)

    def describe(self) -> dict[str, Any]:
        """Return the fields that all results of training share."""
        summary, used = self.summary, [each.name for each in self.config.features]
        left_out = {**summary.roles.left_out, **self.inspection.left_out}
        left_out |= {name: "--score stands for it" for name in summary.roles.features if self.options.score}
        settings = {**summary.spec.to_dict(), **self.options.to_dict(), "tolerance": self.config.goal.tolerance}
        for name in settings.keys() & {"algorithm", "extra_algorithm"}:
            settings[name] = [getattr(getattr(each, "card", None), "code", each) for each in settings[name]]
        revealing = (*self.inspection.protected_features, *summary.spec.protected)
        return {
            "source": self.data.table.name,
            "rows": summary.census.rows,
            "rows_used": summary.rows_used,
            "excluded": summary.excluded,
            "notes": (*summary.notes, *self.inspection.notes, *(self.coverage.notes() if self.coverage else ())),
            "settings": settings,
            "measure": self.config.goal.measure,
            "ranked_gap": "between sides" if self.config.pooling.by_side else "worst group",
            "features": tuple(used),
            "protected_features": tuple(name for name in used if name in revealing),
            "left_out": {name: why for name, why in left_out.items() if name not in used},
            "skipped": tuple(self.skipped),
        }


def run_study(
    table: Table, spec: Spec, options: TrainingOptions, work: Callable[[Study], T], any_aim: bool = False
) -> T:
    """Open one state of the table, prepare the study, and hand it to ``work``."""
    model = PROTOCOLS[options.protocol].base_model(options.model)
    learner = Learner("logistic" if options.score else find_model(model))
    columns = columns_in_use(table, spec, [options.decision, options.score])
    start_sandboxes(requested(options))
    return table.scan(columns, lambda snapshot: work(_prepare(table, snapshot, spec, options, learner, any_aim)))


def _prepare(
    table: Table, snapshot: Snapshot, spec: Spec, options: TrainingOptions, learner: Learner, any_aim: bool
) -> Study:
    protocol = PROTOCOLS[options.protocol]
    summary = LabelSummary.take(table, snapshot, spec, options.decision, options.score, exact=False)
    features, protected = _features(summary, options, protocol)
    incumbent = _incumbent(summary, options, features)
    reader = LabelledReader([*features, *protected], summary.groups, summary.label, incumbent)
    if protocol.drops_incomplete_rows:
        summary, reader = _drop_incomplete(snapshot, summary, reader)
    if summary.rows_used < MIN_ROWS or summary.counts.sum(axis=0).min() < 2:
        raise InputError(
            f"Training needs {MIN_ROWS} labelled rows, and 2 of each label: {summary.label.levels.describe()}."
        )
    pooling, notes = GroupPooling.plan(summary, options.measure, protocol.compares_sides)
    eligible, skipped = shortlist(facts_of(summary, [each.name for each in features]), options, any_aim)

    data = SplitTable.of(table, snapshot, summary, reader, _width(summary, features, protocol), options.seed)
    blind = options.blind or protocol.for_deployment
    dates = [each.name for each in snapshot.schema if pa.types.is_temporal(each.type)]
    settings = {"spec": spec, "options": options, "features": features, "sides": summary.sides, "dates": dates}
    [inspection] = compute([task(inspect_pool, data.split, blind=blind, **settings)], "Checking the features")
    summary = replace(summary, notes=[*summary.notes, *notes, *data.splitter.notes(inspection.rows)])

    features = [each for each in features if each.name not in inspection.left_out]
    if not features:
        why = listing(f"{name} ({reason})" for name, reason in inspection.left_out.items())
        raise InputError(f"No feature is left once these are left out: {why}. --feature admits one.")
    features += [each for each in protected if each.name in spec.feature or not (blind or options.score)]
    tolerance = options.measure.default_tolerance if options.tolerance is None else options.tolerance
    config = FitConfig(protocol, features, pooling, learner, Goal(options.measure, tolerance, options.utility))
    late = incumbent is not None and summary.rows_used < summary.census.rows
    coverage = Coverage.count(snapshot, reader) if late else None
    baseline, *entrants = (Entrant(each, config, each.card) for each in (Baseline(), *eligible))
    return Study(options, summary, data, inspection, coverage, baseline, entrants, skipped)


def _features(
    summary: LabelSummary, options: TrainingOptions, protocol: TrainingProtocol
) -> tuple[list[Feature], list[Feature]]:
    """Return the features, and the protected columns as features."""

    def feature(name: str, raw: bool = False) -> Feature:
        reader, facts = LevelReader.of(name, summary.spec), summary.census.columns[name]
        if raw:
            return Feature(replace(reader, bins=()), facts.numeric)
        return Feature(reader, summary.roles.kinds[name] == NUMERICAL, facts.numeric and not reader.bins)

    if options.score is not None:
        if not summary.census.columns[options.score].numeric:
            raise InputError(f"--score {options.score} must hold numbers. For decisions already made, use --decision.")
        features = [feature(options.score, raw=True)]
    elif not (features := [feature(name) for name in summary.roles.features]):
        why = listing(f"{name} is {reason}" for name, reason in summary.roles.left_out.items())
        raise InputError(
            f"The table has no feature to train on: {why or 'it has no other column'}. --feature keeps a column."
        )
    # Where they only serve to find near-copies, they stay unbinned: an "over 62" flag copies the age itself.
    return features, [feature(name, raw=protocol.for_deployment) for name in summary.spec.protected]


def _incumbent(
    summary: LabelSummary, options: TrainingOptions, features: Sequence[Feature]
) -> Outcome | ScoreRule | None:
    if options.decision is not None:
        levels, _ = summary.census.cells.column(options.decision)
        return Outcome.of_decision(levels, summary.spec, sum(levels.rows) < summary.census.rows)
    return None if options.cutoff is None else ScoreRule(features[0], options.cutoff, options.lower_is_better)


def _drop_incomplete(
    snapshot: Snapshot, summary: LabelSummary, reader: LabelledReader
) -> tuple[LabelSummary, LabelledReader]:
    gappy = [each for each in reader.features if summary.census.columns[each.name].missing]
    if not gappy:
        return summary, reader
    reader = replace(reader, complete=gappy)
    counts = Fold(snapshot.schema.names, reader.count, sum).run(snapshot, "Finding complete rows")
    sides = [counts[summary.sides == side].any() for side in (PRIVILEGED, UNPRIVILEGED)]
    if not counts.sum(axis=0).all() or not all(sides):
        names = listing(repr(each.name) for each in gappy)
        raise InputError(
            f"The thesis protocol drops rows with a missing value, which leaves only one label or one side. "
            f"These columns have gaps, and may give the label away: {names}. Use --exclude, or --protocol standard."
        )
    return summary.keeping(counts, "missing feature"), reader


def _width(summary: LabelSummary, features: Sequence[Feature], protocol: TrainingProtocol) -> int:
    most = protocol.columns_a_category(features)
    facts = [summary.census.columns[each.name] for each in features]
    levels = [1 if each.numerical else min(most, fact.unique) for each, fact in zip(features, facts, strict=True)]
    return sum(levels) + sum(fact.missing > 0 for fact in facts)
