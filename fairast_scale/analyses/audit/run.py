"""Run an audit: count once, compare the groups, then look for where a bias hides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fairast_connectors.aggregation import Number
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.aggregation import aggregate
from fairast_scale.aggregate.counts import number_in
from fairast_scale.aggregate.quantiles import QuantileSketch, Sketch, order_statistics
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.analyses.audit.control import controlled
from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.analyses.audit.grouping import Grouping, groupings
from fairast_scale.analyses.audit.options import IMPACT_RATIO, AuditOptions
from fairast_scale.analyses.audit.presets import ll144
from fairast_scale.analyses.audit.readers import CutoffReader, breakdown_readers, control_reader
from fairast_scale.analyses.audit.result import Audit, GroupTable
from fairast_scale.analyses.audit.scores import Scores
from fairast_scale.analyses.audit.tables import build_table
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.verdicts import DISPARITY, overall


def audit_table(table: Table, spec: Spec, options: AuditOptions) -> Audit:
    named = _named_columns(spec, options)
    every = columns_in_use(table, spec, named)
    searching = options.search and not options.preset
    columns = every if searching else list(dict.fromkeys([*named, *([spec.id] if spec.id else [])]))
    return table.scan(columns, lambda snapshot: _audit(table, snapshot, spec, options, searching))


def _named_columns(spec: Spec, options: AuditOptions) -> list[str]:
    """Return the columns that have a role. None may have two."""
    if not spec.protected:
        raise InputError("Name at least one protected column with --protected.")
    if not (options.decision or options.score or spec.label):
        raise InputError("Say what to audit: a --decision, a --score with its --cutoff, or a --label.")
    roles: dict[str, Sequence[str | None]] = {
        "--protected": spec.protected,
        "--label": [spec.label if spec.label != options.decision else None],
        "--decision": [options.decision],
        "--score": [options.score],
        "--weight": [options.weight],
        "--by": options.by,
        "--control": options.control,
    }
    taken: dict[str, str] = {}
    for role, columns in roles.items():
        for column in filter(None, columns):
            if column in taken:
                raise InputError(f"Column {column!r} is named by both {taken[column]} and {role}. Give it one role.")
            taken[column] = role
    return list(taken)


def _audit(table: Table, snapshot: Snapshot, spec: Spec, options: AuditOptions, searching: bool) -> Audit:
    weight = number_in(options.weight, spec) if options.weight else None
    identifier = Identifier.of(spec.id, spec) if spec.id else None
    # This reads rows, so it comes first: a database that cannot hold one state for both then leaves the counts to us.
    repeats = identifier.count_repeats(snapshot) if identifier else None
    controls = [control_reader(snapshot, column, spec) for column in options.control]
    breakdowns = breakdown_readers(snapshot.schema, list(options.by), spec, options.period)
    counts, sketch, audited = _count(snapshot, spec, options, [*breakdowns, *controls], weight)
    if not counts.total.weight.sum():
        raise InputError(f"No row has both a usable {audited['role']} and a weight above 0, so none can be audited.")
    if identifier and repeats:
        counts = counts.discount_repeats(snapshot, identifier, spec.protected)
    compared = groupings(counts, spec, options)
    scores = Scores(snapshot, sketch, counts, compared[-1], weight, options.lower_is_better) if sketch else None
    if scores and counts.label:
        scores.check_direction(counts)
        audited["calibration_bands"] = scores.plan.bands.tolist()
    tables = [_table(each, counts, scores, len(compared), options) for each in compared]

    notes = [*table.notes, *counts.cells.notes, *counts.label_notes(), *_notes(compared, controls, spec, options)]
    if repeats:
        notes.append(
            f"{repeats:,} rows repeat an identifier in {spec.id!r}. Rates count every row, but intervals and tests "
            "take a person's rows as no more evidence than one."
        )
    found: dict[str, Any] = {}
    if searching:
        from fairast_scale.analyses.audit.search.run import search

        found, search_notes = search(table, snapshot, spec, options, counts)
        notes += search_notes
    return Audit(
        source=table.name,
        rows=int(counts.cells.rows.sum()),
        rows_used=int(counts.total.rows.sum()),
        excluded=counts.exclusions(audited["role"]),
        notes=tuple(notes),
        settings={**spec.to_dict(), **options.to_dict()},
        audited=audited,
        verdict=_verdict(tables),
        limits=options.limits if counts.label else {IMPACT_RATIO: options.limits[IMPACT_RATIO]},
        tables=tuple(tables),
        repeated_ids=repeats,
        ll144=ll144.summary(spec, options, compared, repeats) if options.preset else None,
        **found,
    )


def _count(
    snapshot: Snapshot, spec: Spec, options: AuditOptions, others: Sequence[LevelReader], weight: Number | None
) -> tuple[Counts, QuantileSketch | None, dict[str, Any]]:
    """Return the count table, the sketch of any score, and in words how each row's decision was read."""
    if options.score is None:
        reader = LevelReader.of(str(options.decision or spec.label), spec)
        cells = Counts.plan(spec, reader, others, weight).run(snapshot, "Counting")
        role = "decision" if options.decision else "label"
        return Counts.of(cells, spec, reader), None, {"role": role, "column": reader.column}

    score, lower = number_in(options.score, spec), options.lower_is_better
    audited: dict[str, Any] = {"role": "score", "column": score.column, "lower_is_better": lower}
    if (cutoff := options.cutoff) is None:
        middle = _median(snapshot, score)
        audited["median"] = middle[0] / 2 + middle[1] / 2
        cutoff = ll144.beyond_median(middle, lower)
    else:
        audited["cutoff"] = cutoff
    reader = CutoffReader(score.column, missing=tuple(score.missing), cutoff=cutoff, lower_is_better=lower)
    cells, sketch = aggregate(snapshot, Counts.plan(spec, reader, others, weight), Sketch(score), label="Counting")
    _require_scores(sketch)
    return Counts.of(cells, spec, reader), sketch, audited


def _median(snapshot: Snapshot, score: Number) -> tuple[float, float]:
    """Return the two middle values exactly. They are one value if the count is odd."""
    sketch = Sketch(score).run(snapshot, "Ranking")
    _require_scores(sketch)
    rows = sketch.rows.sum()
    [(low, high)] = order_statistics(snapshot, [(sketch, [(rows + 1) // 2, rows // 2 + 1])])
    return float(low), float(high)


def _require_scores(sketch: QuantileSketch) -> None:
    if not len(sketch.rows):
        raise InputError(
            f"Column {sketch.number.column!r} holds no finite score. Check --score and any --where condition."
        )


def _table(
    grouping: Grouping, counts: Counts, scores: Scores | None, n_tables: int, options: AuditOptions
) -> GroupTable:
    extras: dict[str, Any] = {}
    if scores:
        extras["score"] = scores.of(grouping)
    if options.control:
        extras["control"] = controlled(counts, grouping, options.control)
    if options.preset:
        extras["excludable"] = grouping.excludable
    return build_table(grouping, counts.label is not None, n_tables, options.limits, extras)


def _verdict(tables: Sequence[GroupTable]) -> str:
    """Any disparity counts. A pass speaks for the known groups that are large enough to judge."""
    return overall(
        group.verdict
        for table in tables
        for group in table.groups
        if group.verdict == DISPARITY or (group.large_enough and None not in group.values.values())
    )


def _notes(
    compared: Sequence[Grouping], controls: Sequence[LevelReader], spec: Spec, options: AuditOptions
) -> list[str]:
    notes = [
        f"Column {each.groups.columns[0]!r} has fewer than two known groups, so it shows nothing either way."
        for each in compared[: len(spec.protected)]
        if (each.known & (each.sums.group_rows > 0)).sum() < 2
    ]
    notes += [
        f"As a control, {reader.column!r} was cut into {len(reader.bins) + 1} ranges of about equal size. "
        "--bins sets other edges."
        for reader in controls
        if reader.bins and reader.column not in spec.bins
    ]
    if options.preset and (spec.privileged or spec.unprivileged):
        notes.append("Local Law 144 compares with the most selected category, so the privileged groups were not used.")
    if options.weight:
        notes.append(f"Rates are weighted by {options.weight!r}; intervals and tests use the effective sample size.")
    return notes
