"""Read a table, check it, split it and choose the field: all that comes before any fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa
from threadpoolctl import threadpool_limits

from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.contract import Baseline
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.registry import find_model
from fairast_scale.model.user.base import RAW_SCORE
from fairast_scale.schema.features import Feature
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.training.columns import TrainingColumns, usable_rows
from fairast_scale.training.eligibility import facts_of, shortlist
from fairast_scale.training.fitting import start_sandboxes
from fairast_scale.training.incumbent import Coverage, incumbent_rule
from fairast_scale.training.inspection import Inspection, inspect_pool
from fairast_scale.training.labelled import LabelledReader
from fairast_scale.training.options import StudyOptions, TrainingOptions
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.protected import could_be_birth_dates
from fairast_scale.training.protocols import PROTOCOLS
from fairast_scale.training.samples import Entrant, FitConfig
from fairast_scale.training.splits import SplitTable
from fairast_scale.training.study import Study

T = TypeVar("T")

MIN_ROWS = 10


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
    eligible, skipped = shortlist(facts_of(summary), options, exhaustive)
    start_sandboxes(eligible)
    score_alone = options.score and options.using is None and all(each.card.stage == "post" for each in eligible)
    columns = TrainingColumns.choose(summary, options, protocol, needs_features=not score_alone)
    reader = LabelledReader(columns.read, summary.groups, summary.label, incumbent_rule(summary, options))
    summary, reader = usable_rows(snapshot, summary, reader, columns, protocol.drops_incomplete_rows)
    if summary.rows_used < MIN_ROWS or summary.counts.sum(axis=0).min() < 2:
        raise InputError(
            f"Training needs {MIN_ROWS} labelled rows, and 2 of each label: {summary.label.levels.describe()}."
        )
    pooling, notes = GroupPooling.plan(summary, options.measure, protocol.compares_sides)

    coverage, sizes = None, summary.counts
    if reader.incumbent is not None and summary.rows_used < summary.stats.rows:
        coverage = Coverage.count(snapshot, reader)
        # Approval rates need no label, so a model that is meant for use is held to parity among all who apply.
        for_use = protocol.for_deployment and isinstance(options, TrainingOptions)
        if for_use and options.measure is Measure.SP and not coverage.even:
            reader, sizes = replace(reader, all_applicants=True), sizes + coverage.unlabelled
        notes += coverage.notes(reader.all_applicants)
    data = SplitTable.of(table, snapshot, summary, reader, sizes, columns.width(summary, protocol), options.seed)
    inspection, features = _inspect(data, summary, options, columns)
    notes += [*data.splitter.notes(inspection.rows), *inspection.notes]
    summary = replace(summary, notes=[*summary.notes, *notes])

    representative = coverage is None or coverage.even or reader.all_applicants
    today = inspection.approval_rate if protocol.for_deployment and representative else None
    tolerance = options.measure.default_tolerance if options.tolerance is None else options.tolerance
    goal = Goal(options.measure, tolerance, options.utility, options.approval_rate or today)
    config = FitConfig(protocol, features, pooling, learner, goal)
    base = config if columns.score is None else replace(config, features=columns.scores, score=columns.score.name)
    study = Study(options, summary, data, inspection, coverage, config, Entrant(Baseline(), base, Baseline.card))
    return replace(study, entrants=[study.entrant(each) for each in eligible], skipped=skipped)


def _inspect(
    data: SplitTable, summary: LabelSummary, options: StudyOptions, columns: TrainingColumns
) -> tuple[Inspection, list[Feature]]:
    """Check the training rows, and return the features that a model may read."""
    spec, blind = summary.spec, bool(options.blind) or PROTOCOLS[options.protocol].for_deployment
    dates = _dates(data, summary, [each.name for each in (*columns.wanted, *columns.others) if each.numerical])
    settings: dict[str, Any] = {"summary": summary, "options": options, "columns": columns, "dates": dates}
    [inspection] = compute([task(inspect_pool, data.split, blind=blind, **settings)], "Checking the features")

    features = [each for each in columns.wanted if each.name not in inspection.left_out]
    features += [each for each in columns.protected if each.name in spec.feature or (columns.wanted and not blind)]
    if not features and (columns.score is None or options.using is not None):
        why = listing(f"{name} ({reason})" for name, reason in inspection.left_out.items()) or listing(spec.protected)
        raise InputError(f"No feature is left once these are left out: {why}. --feature admits one.")
    return inspection, features


def _dates(data: SplitTable, summary: LabelSummary, numerical: Sequence[str]) -> list[str]:
    """Return the columns that hold dates, of those whose range could be that of birth dates."""
    stats, schema = summary.stats.columns, data.snapshot.schema
    suspects = [name for name in numerical if could_be_birth_dates(stats[name].low, stats[name].high)]
    if any(is_text(schema.field(name).type) for name in suspects):
        schema = data.table.types(suspects)
    return [name for name in suspects if pa.types.is_temporal(schema.field(name).type)]
