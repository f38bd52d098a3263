"""Run an audit: plan the columns, aggregate the rows, and judge the sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from fairast_connectors.output.write import check_writable
from fairast_connectors.runtime.locations import Location
from fairast_connectors.table import Table
from fairast_scale.analyses.audit.amounts import Amounts, Distribution
from fairast_scale.analyses.audit.data import AuditData
from fairast_scale.analyses.audit.funnel import Funnel, stage_of_level
from fairast_scale.analyses.audit.options import LL144, AuditOptions
from fairast_scale.analyses.audit.plan import columns_to_read
from fairast_scale.analyses.audit.presets import ll144, pay_gap
from fairast_scale.analyses.audit.rates import ErrorRates, SelectionRates
from fairast_scale.analyses.audit.result import Audit, GroupTable, Subgroup
from fairast_scale.analyses.audit.scores import Scores
from fairast_scale.analyses.audit.search.run import LEAST_ROWS, SearchSample, search
from fairast_scale.analyses.audit.tables import judge_table
from fairast_scale.analyses.audit.topic import Topic, Untested
from fairast_scale.analyses.drivers.shares import Drivers, ExplainedRows
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.verdicts import DISPARITY, overall


def audit_table(table: Table, spec: Spec, options: AuditOptions) -> Audit:
    if options.using is not None:
        from fairast_scale.model.scored import apply_model  # It loads the model's library.

        table, spec, options = apply_model(table, spec, options)
    columns = columns_to_read(table, spec, options)
    if options.outliers:
        check_writable(options.outliers, table)
    return table.scan(columns, lambda snapshot: _audit(AuditData(table, snapshot, spec, options)))


def _audit(data: AuditData) -> Audit:
    options, counts, notes = data.options, data.counts, data.notes()
    topics, fields = _of_amounts(data, data.amounts) if data.amounts else _of_decisions(data)
    if options.control:
        # SciPy's linear algebra takes longer to import than a small audit takes to run.
        from fairast_scale.analyses.audit.like_for_like import LikeForLike

        like_for_like = LikeForLike(data)
        topics.append(like_for_like.topics)
        notes += like_for_like.notes
    tables = [
        judge_table(grouping, of_table, len(data.groupings), options.limits)
        for grouping, *of_table in zip(data.groupings, *topics, strict=True)
    ]

    sample = _search_sample(data, notes) if options.searches else None
    if sample:
        fields |= search(sample, data.spec, options, counts)
    if drivers := _drivers(data, sample):
        fields["drivers"] = drivers.describe()
        tables = [
            each if each.within else replace(each, groups=tuple(drivers.added_to(each.groups))) for each in tables
        ]
    if options.outliers:
        like_for_like.write_outliers(options.outliers)

    excluded, written = (
        counts.exclusions(data.subject.audited["role"]),
        options.outliers and Location.of(options.outliers).url,
    )
    return Audit(
        source=data.table.name,
        source_version=data.table.version,
        rows=counts.rows_used + sum(excluded.values()),
        rows_used=counts.rows_used,
        excluded=excluded,
        notes=tuple(notes),
        settings={**data.spec.to_dict(), **options.to_dict(), "outliers": written},
        verdict=_verdict(tables, fields.get("subgroups", ())),
        limits={name: limit for name, limit in options.limits.items() if name in tables[0].groups[0].verdicts},
        tables=tuple(tables),
        repeated_ids=data.repeats,
        **fields,
    )


def _of_decisions(data: AuditData) -> tuple[list[Sequence[Topic]], dict[str, Any]]:
    """Return the topics, each for every table, and further fields of the result."""
    counts, options, groupings = data.counts, data.options, data.groupings
    topics: list[Sequence[Topic]] = [[SelectionRates(each.sums.selection) for each in groupings]]
    fields: dict[str, Any] = {"audited": dict(data.subject.audited)}
    if counts.label:
        topics.append([ErrorRates(each.sums) for each in groupings])
    if sketch := data.subject.sketch:
        scores = Scores(data.snapshot, sketch, counts, data.finest, data.weighting, options.lower_is_better)
        topics.append([scores.of(each) for each in groupings])
        if counts.label:
            fields["audited"]["calibration_bands"] = scores.plan.bands.tolist()
    if options.stages:
        stages = stage_of_level(counts.decision.levels, options.stages)
        topics.append([Funnel(options.stages, counts.by_stage(each.cell_group, stages)) for each in groupings])
    if options.preset == LL144:
        topics.append([Untested({"excludable": each.excludable}) for each in groupings])
        fields["ll144"] = ll144.summary(data.spec, options, groupings, data.repeats)
    return topics, fields


def _of_amounts(data: AuditData, amounts: Distribution) -> tuple[list[Sequence[Topic]], dict[str, Any]]:
    tables = [(each.coarser, each.size) for each in data.groupings]
    topics, fields = [], {"audited": data.subject.audited}
    for grouping, quartiles in zip(
        data.groupings, amounts.quartiles(data.snapshot, tables, data.weighting.sampled), strict=True
    ):
        means = amounts.means(grouping.coarser, grouping.size)
        topic = Amounts(means, quartiles, amounts.raw_deviation, data.options.lower_is_better)
        topics.append(topic.withholding(data.withheld(grouping)))
    if data.sexes:
        report = pay_gap.PayGap(data.snapshot, data.spec, data.options, data.sexes, amounts, data.groupings)
        fields["pay_gap"] = report.summary(topics[0], data.repeats)
    return [topics], fields


def _search_sample(data: AuditData, notes: list[str]) -> SearchSample | None:
    people = data.counts.cells.rows.sum()
    sample = SearchSample.of(data.table, data.sample, data.spec, data.options) if people >= LEAST_ROWS else None
    if sample is None:
        notes.append(f"Proxies and subgroups were not searched for, as that takes {LEAST_ROWS} rows.")
    elif len(sample.rows) < people:
        notes.append(
            f"Proxies and subgroups come from a sample of {len(sample.rows):,} rows. --no-search skips drawing it."
        )
    return sample


def _drivers(data: AuditData, sample: SearchSample | None) -> Drivers | None:
    """Explain a user's model, or else a surrogate of a score. Each import loads a model's library."""
    counts, options = data.counts, data.options

    def people(weight: str | None) -> ExplainedRows:
        groups, of_cell = Groups.of(counts.cells, data.spec.protected)
        return ExplainedRows(
            data.spec, groups, np.bincount(of_cell, counts.cells.rows).astype(np.int64), counts.label, weight
        )

    if options.using is not None and not options.preset:
        from fairast_scale.analyses.drivers.of_model import explain_model

        return explain_model(
            cast(Any, data.table), data.snapshot, people(options.weight or options.count), options.seed
        )
    if options.score and sample:
        from fairast_scale.analyses.drivers.surrogate import explain_score

        return explain_score(sample.rows, options.score, sample.features, people(options.weight))
    return None


def _verdict(tables: Sequence[GroupTable], subgroups: Sequence[Subgroup]) -> str:
    """Any disparity counts. A pass speaks for the known groups that are large enough to judge."""
    groups = (group for table in tables for group in table.groups)
    verdicts = [each.verdict for each in groups if each.verdict == DISPARITY or (each.large_enough and each.known)]
    return DISPARITY if subgroups else overall(verdicts)
