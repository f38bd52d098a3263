"""Which outcome is measured: a decision, a score against its cut-off, or else the label."""

from dataclasses import replace

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.columns import TableStats
from fairast_scale.aggregate.counts import count_cells, number_in
from fairast_scale.aggregate.quantiles import Sketch
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.arrays import Codes
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.scores import ScoreRule, check_decision_direction, check_score_direction, check_scores
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import tokens


def outcome_reader(spec: Spec, options: IndividualOptions) -> LevelReader:
    column = options.decision or options.score or spec.label
    if column is None:
        raise InputError(
            "Name the outcome column with --label or --decision, and its favourable value with --favorable. "
            "Or pass --score or --using, with a --cutoff."
        )
    if column in spec.protected:
        raise InputError(f"Column {column!r} cannot be both the decision and a protected column.")
    if options.score and options.cutoff is not None:
        return ScoreRule.of(column, spec, options.cutoff, options.lower_is_better)
    return LevelReader.of(column, spec)


def read_outcome(
    snapshot: Snapshot, stats: TableStats, spec: Spec, options: IndividualOptions
) -> tuple[Outcome, dict[str, int]]:
    """Return the outcome that ``stats`` counted by, and the rows that have none, by reason."""
    [levels] = stats.cells.levels
    if options.score:
        sketch = Sketch(number_in(options.score, spec)).run(snapshot, "Reading the scores")
        check_scores(options.score, [sketch.least, sketch.greatest], spec, options.cutoff)
        outcome, role = ScoreRule.outcome(levels), "score"
    else:
        # Unlike a label to train on, one that is the same for everyone has a consistency.
        values = spec if options.decision else replace(spec, favorable_decision=(), unfavorable_decision=())
        outcome = Outcome.of_decision(levels, values, has_blanks=sum(levels.rows) < stats.rows)
        role = "decision" if options.decision else "label"
    counts = _against_label(snapshot, stats, spec, outcome)
    if options.score and counts.sum(axis=1).all():
        if_bad, if_good = counts[:, 1] / counts.sum(axis=1)
        auc = 0.5 + (if_good - if_bad) / 2
        check_score_direction(options.score, auc, counts.sum(axis=1).min(), options.lower_is_better)
    else:
        check_decision_direction(outcome, counts, spec)
    return outcome, outcome.exclusions(stats.cells.column(levels.column)[1], stats.cells.rows, role)


def _against_label(snapshot: Snapshot, stats: TableStats, spec: Spec, outcome: Outcome) -> Codes:
    """Count [label, outcome], if there is a label with two values, one of them favourable."""
    counts = np.zeros((2, 2), np.int64)
    if spec.label is None or spec.label == outcome.column or stats.columns[spec.label].unique != 2:
        return counts
    cells = count_cells(snapshot, [LevelReader.of(spec.label, spec), outcome.levels.reader])
    levels, codes = cells.column(spec.label)
    good = np.array([bool(tokens([value]) & tokens(spec.favorable)) for value in levels.values])
    decided = outcome.of_codes(cells.column(outcome.column)[1])
    usable = (codes >= 0) & (decided >= 0)
    np.add.at(counts, (good[codes[usable]].astype(int), decided[usable]), cells.rows[usable])
    return counts
