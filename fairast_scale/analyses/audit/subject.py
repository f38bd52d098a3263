"""The first pass: count the people by group and by what is audited, and check that it means what the options say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Aggregation, aggregate
from fairast_scale.aggregate.counts import CountBy, number_in
from fairast_scale.aggregate.quantiles import Binning, QuantileSketch, Ranks, Sketch, order_statistics, values_at
from fairast_scale.aggregate.sums import Grouped
from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.analyses.audit.funnel import stage_of_level
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.schema.cells import Cells
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE, Outcome
from fairast_scale.schema.periods import breakdown_readers
from fairast_scale.schema.scores import ScoreRule, check_codes, check_decision_direction, check_scores
from fairast_scale.schema.spec import Spec

_ABOVE_ZERO = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Subject:
    counts: Counts
    """An amount counts as favourable there if it is above 0."""
    audited: dict[str, Any]
    """As in `Audit`."""
    sketch: QuantileSketch | None
    """Of a score or an amount."""
    stored: pa.Table
    """One row of each cell of the count table."""
    answers: Sequence[Any]
    """Of the aggregations that shared the pass."""


class _CountAndKeep(CountBy):
    def finalize(self, combined: Grouped) -> Any:
        return super().finalize(combined), combined.keys


def read_subject(
    snapshot: Snapshot, spec: Spec, options: AuditOptions, weighting: Weighting, also: Sequence[Aggregation[Any]]
) -> Subject:
    reader, audited = _reader(snapshot, spec, options, weighting)
    label = spec.label if spec.label != reader.column and not options.amount else None
    readers = [LevelReader.of(column, spec) for column in spec.protected]
    readers += breakdown_readers(snapshot.schema, options.by, spec, options.period)
    readers += [reader, *([LevelReader.of(label, spec)] if label else [])]
    sketches = [Sketch(number_in(reader.column, spec))] if isinstance(reader, ScoreRule) else []
    (cells, stored), *answers = aggregate(
        snapshot, _CountAndKeep(readers, weighting.number), *sketches, *also, label="Counting"
    )
    sketch = answers.pop(0) if sketches else None
    if sketch and options.amount:
        _check_amounts(sketch, spec, options.log)
    elif sketch:
        check_scores(reader.column, [sketch.least, sketch.greatest], spec, options.cutoff)

    decision = _outcome(cells, reader, spec, options.stages)
    counts = Counts.of(cells, decision, label, spec, weighting.counted)
    if not counts.total.weight.sum():
        above_zero = "count" if weighting.counted else "weight"
        raise InputError(
            f"No row has both a usable {audited['role']} and a {above_zero} above 0, so none can be audited."
        )
    if label and options.decision and not options.stages:
        check_decision_direction(decision, counts.total.rows[0], spec)
    return Subject(counts, audited, sketch, stored, answers)


def _reader(
    snapshot: Snapshot, spec: Spec, options: AuditOptions, weighting: Weighting
) -> tuple[LevelReader, dict[str, Any]]:
    lower = options.lower_is_better
    if options.amount:
        audited = {"role": "amount", "column": options.amount, "lower_is_better": lower, "log": options.log}
        return ScoreRule.of(options.amount, spec, _ABOVE_ZERO), audited
    if not options.score:
        column = str(options.decision or spec.label)
        return LevelReader.of(column, spec), {"role": "decision" if options.decision else "label", "column": column}
    audited = {"role": "score", "column": options.score, "lower_is_better": lower}
    if options.cutoff is not None:
        return ScoreRule.of(options.score, spec, options.cutoff, lower), {**audited, "cutoff": options.cutoff}
    # No score lies between the two middle ones, so their mean, which could round onto either, is not compared with.
    low, high = _middle_scores(snapshot, options.score, spec, weighting)
    beyond = float(np.nextafter(high, -np.inf) if lower else np.nextafter(low, np.inf))
    return ScoreRule.of(options.score, spec, beyond, lower), {**audited, "median": low / 2 + high / 2}


def _middle_scores(snapshot: Snapshot, column: str, spec: Spec, weighting: Weighting) -> list[float]:
    """Return the two middle values exactly. They are one value if the number of people is odd."""
    sketch = Sketch(number_in(column, spec)).run(snapshot, "Ranking")
    check_scores(column, [sketch.least, sketch.greatest], spec)
    histogram = Binning(sketch, weight=weighting.number).run(snapshot, "Ranking") if weighting.number else None
    people = (histogram.weight if histogram else sketch.rows).sum()
    ranks = [(people + 1) // 2, people // 2 + 1]
    if histogram:
        return list(values_at(snapshot, [Ranks(histogram, np.array([ranks]))])[0][0].tolist())
    return list(order_statistics(snapshot, [(sketch, ranks)])[0].tolist())


def _check_amounts(sketch: QuantileSketch, spec: Spec, log: bool) -> None:
    column = sketch.number.column
    if not len(sketch.rows):
        raise InputError(f"Column {column!r} holds no finite amount. Check --amount and any --where condition.")
    if sketch.least[0] == sketch.greatest[-1]:
        raise InputError(f"Column {column!r} is constant: every amount is {sketch.least[0]:g}. Check --amount.")
    check_codes(column, [sketch.least, sketch.greatest], spec)
    if log and sketch.least[0] <= 0:
        raise InputError(
            f"--log needs amounts above 0, but column {column!r} has {sketch.rows[sketch.least <= 0].sum():,.0f} that "
            f"are zero or negative, down to {sketch.least[0]:g}. Drop --log, or leave those rows out with --where."
        )


def _outcome(cells: Cells, reader: LevelReader, spec: Spec, stages: Sequence[str]) -> Outcome:
    levels: Levels = cells.column(reader.column)[0]
    if not levels.values:
        raise InputError(f"Column {reader.column!r} holds only missing values, so there is nothing to audit.")
    if isinstance(reader, ScoreRule):
        return ScoreRule.outcome(levels)
    if stages:
        last = stage_of_level(levels, stages) == len(stages) - 1
        return Outcome(levels, np.where(last, FAVORABLE, UNFAVORABLE).tolist())
    return Outcome.of_decision(levels, spec, has_blanks=sum(levels.rows) < cells.rows.sum())
