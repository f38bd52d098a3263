"""Everything that is settled before any model is fitted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.sandbox import warm_up
from fairast_connectors.runtime.tasks import active_client, compute, persist, reduce_tree, task
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.registry import find_model
from fairast_scale.model.encoding import indicators_each
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.roles import NUMERICAL, columns_in_use
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.goal import Goal
from fairast_scale.training.coverage import Coverage
from fairast_scale.training.eligibility import LeftOut, facts_of, requested, shortlist
from fairast_scale.training.inspection import Inspection, inspect_pool
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.people import PeopleReader, ScoreRule
from fairast_scale.training.row_keys import plan_keys
from fairast_scale.training.samples import FitConfig
from fairast_scale.training.splits import Splitter
from fairast_scale.training.treatment import GroupPooling

T = TypeVar("T")

MAX_TRAINING_ROWS = 1_000_000
MAX_TRAINING_CELLS = 100_000_000
MIN_ROWS = 10


@dataclass(frozen=True)
class Study:
    table: Table
    snapshot: Snapshot
    options: TrainingOptions
    survey: LabelSummary
    goal: Goal
    recipe: FitConfig
    splitter: Splitter
    contexts: Sequence[Any]
    """What each part needs in order to key its rows."""
    split: Delayed
    """The `Split` for the options' seed, held on a worker."""
    inspection: Inspection
    coverage: Coverage | None
    """None without today's decisions, or if every row has a label."""
    width: int
    """At most this many encoded columns."""
    eligible: Sequence[Algorithm]
    skipped: Sequence[LeftOut]
    notes: Sequence[str]

    @property
    def protected_features(self) -> list[str]:
        revealing = (*self.inspection.protected_features, *self.survey.spec.protected)
        return [each.name for each in self.recipe.features if each.name in revealing]

    def describe(self) -> dict[str, Any]:
        """Return the fields that all results of training share."""
        used = [each.name for each in self.recipe.features]
        left_out = dict(self.inspection.left_out)
        left_out |= {name: "--score stands for it" for name in self.survey.roles.features if self.options.score}
        settings = {**self.survey.spec.to_dict(), **self.options.to_dict(), "tolerance": self.goal.tolerance}
        for name in settings.keys() & {"algorithm", "extra_algorithm"}:
            settings[name] = [getattr(getattr(each, "card", None), "code", each) for each in settings[name]]
        return {
            "source": self.table.name,
            "rows": self.survey.census.rows,
            "rows_used": self.survey.rows_used,
            "excluded": self.survey.excluded,
            "settings": settings,
            "measure": self.goal.measure,
            "ranked_gap": "between sides" if self.recipe.treatment.pooled else "worst group",
            "features": tuple(used),
            "protected_features": tuple(self.protected_features),
            "left_out": {
                name: why for name, why in {**self.survey.roles.left_out, **left_out}.items() if name not in used
            },
            "skipped": tuple(self.skipped),
        }


def run_study(
    table: Table, spec: Spec, options: TrainingOptions, work: Callable[[Study], T], any_aim: bool = False
) -> T:
    """Open one state of the table, prepare the study, and hand it to ``work``."""
    if options.thesis and options.model != "logistic":
        raise InputError("The thesis protocol uses logistic regression. Drop --model, or use --protocol standard.")
    learner = Learner("logistic" if options.score else find_model(options.model))
    columns = columns_in_use(table, spec, [options.decision, options.score])
    _warm_up(requested(options))
    return table.scan(columns, lambda snapshot: work(_prepare(table, snapshot, spec, options, learner, any_aim)))


def _warm_up(algorithms: Sequence[Algorithm]) -> None:
    if active_client() is None:
        for preload in {"", *(each.card.preload for each in algorithms)}:
            warm_up(preload)


def _prepare(
    table: Table, snapshot: Snapshot, spec: Spec, options: TrainingOptions, learner: Learner, any_aim: bool
) -> Study:
    survey = LabelSummary.take(table, snapshot, spec, options.decision, options.score)
    features, protected = _features(survey, options)
    reader = PeopleReader([*features, *protected], survey.groups, survey.label, _incumbent(survey, options, features))
    if options.thesis:
        survey, reader = _drop_incomplete(snapshot, survey, reader)
    if survey.rows_used < MIN_ROWS or survey.counts.sum(axis=0).min() < 2:
        raise InputError(
            f"Training needs {MIN_ROWS} labelled rows, and 2 of each label: {survey.label.levels.describe()}."
        )
    treatment, notes = GroupPooling.plan(survey, options.measure, options.thesis)
    eligible, skipped = shortlist(facts_of(survey, [each.name for each in features]), options, any_aim)

    width = _width(survey, features, options.thesis)
    keys, contexts = plan_keys(table, snapshot, survey)
    splitter = Splitter(reader, keys, survey.counts.ravel(), min(MAX_TRAINING_ROWS, MAX_TRAINING_CELLS // width))
    [split] = persist([splitter.draw(snapshot, contexts, options.seed)], "Splitting")
    dates = [each.name for each in snapshot.schema if pa.types.is_temporal(each.type)]
    checking = task(inspect_pool, split, spec=spec, options=options, features=features, sides=survey.sides, dates=dates)
    [inspection] = compute([checking], "Checking the features")
    if splitter.sampled:
        notes.append(
            f"Models were fitted on a stratified sample of {inspection.rows:,} of the "
            f"{splitter.training_rows.sum():,} training rows. Group measures cover every test row."
        )

    features = [each for each in features if each.name not in inspection.left_out]
    if not features:
        why = listing(f"{name} ({reason})" for name, reason in inspection.left_out.items())
        raise InputError(f"No feature is left once these are left out: {why}. --feature admits one.")
    if options.thesis and not options.blind and not options.score:
        features += protected
    else:
        features += [each for each in protected if each.name in spec.feature]
    tolerance = options.measure.default_tolerance if options.tolerance is None else options.tolerance
    goal = Goal(options.measure, tolerance, options.utility)
    recipe = FitConfig(features, treatment, learner, options.measure, None if options.thesis else goal)
    late = reader.incumbent is not None and survey.rows_used < survey.census.rows
    coverage = Coverage.count(snapshot, reader) if late else None
    notes = [*survey.notes, *notes, *inspection.notes, *(coverage.notes() if coverage else ())]
    return Study(
        table,
        snapshot,
        options,
        survey,
        goal,
        recipe,
        splitter,
        contexts,
        split,
        inspection,
        coverage,
        width,
        eligible,
        skipped,
        notes,
    )


def _features(survey: LabelSummary, options: TrainingOptions) -> tuple[list[Feature], list[Feature]]:
    """Return the features, and the protected columns as features."""

    def feature(name: str, raw: bool = False) -> Feature:
        reader, facts = LevelReader.of(name, survey.spec), survey.census.columns[name]
        if raw:
            return Feature(replace(reader, bins=()), facts.numeric)
        return Feature(reader, survey.roles.kinds[name] == NUMERICAL, facts.numeric and not reader.bins)

    if options.score is not None:
        if not survey.census.columns[options.score].numeric:
            raise InputError(f"--score {options.score} must hold numbers. For decisions already made, use --decision.")
        features = [feature(options.score, raw=True)]
    elif not (features := [feature(name) for name in survey.roles.features]):
        why = (
            listing(f"{name} is {reason}" for name, reason in survey.roles.left_out.items()) or "it has no other column"
        )
        raise InputError(f"The table has no feature to train on: {why}. --feature keeps a column.")
    # Outside the thesis they only serve to find near-copies, and an "over 62" flag copies the unbinned age.
    return features, [feature(name, raw=not options.thesis) for name in survey.spec.protected]


def _incumbent(
    survey: LabelSummary, options: TrainingOptions, features: Sequence[Feature]
) -> Outcome | ScoreRule | None:
    if options.decision is not None:
        levels, _ = survey.census.cells.column(options.decision)
        return Outcome.of_decision(levels, survey.spec, sum(levels.rows) < survey.census.rows)
    return None if options.cutoff is None else ScoreRule(features[0], options.cutoff, options.lower_is_better)


def _drop_incomplete(
    snapshot: Snapshot, survey: LabelSummary, reader: PeopleReader
) -> tuple[LabelSummary, PeopleReader]:
    gappy = [each for each in reader.features if survey.census.columns[each.name].missing]
    if not gappy:
        return survey, reader
    reader = replace(reader, complete=gappy)
    [counts] = compute([reduce_tree(sum, snapshot.map(reader.count, snapshot.schema.names))], "Finding complete rows")
    if not counts.sum(axis=0).all() or not all(
        counts[survey.sides == side].any() for side in (PRIVILEGED, UNPRIVILEGED)
    ):
        names = listing(repr(each.name) for each in gappy)
        raise InputError(
            f"The thesis protocol drops rows with a missing value, which leaves only one label or one side. "
            f"These columns have gaps, and may give the label away: {names}. Use --exclude, or --protocol standard."
        )
    return survey.keeping(counts, "missing feature"), reader


def _width(survey: LabelSummary, features: Sequence[Feature], thesis: bool) -> int:
    most = 1 if thesis else indicators_each(features)
    facts = [survey.census.columns[each.name] for each in features]
    levels = [1 if each.numerical else min(most, fact.unique) for each, fact in zip(features, facts, strict=True)]
    return int(np.sum(levels)) + sum(fact.missing > 0 for fact in facts)
