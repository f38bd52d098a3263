"""Run an audit: plan the columns, aggregate the rows, and judge the sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa

from fairast_connectors.output.write import check_writable
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.aggregate.sample import sample_rows
from fairast_scale.analyses.audit.amounts import Amounts, Distribution
from fairast_scale.analyses.audit.controls.columns import first_look, resolve
from fairast_scale.analyses.audit.funnel import Funnel, stage_of_level
from fairast_scale.analyses.audit.grouping import Grouping, finest_groups, groupings
from fairast_scale.analyses.audit.options import LL144, PAY_GAP, AuditOptions
from fairast_scale.analyses.audit.presets import LEAST_PUBLISHED, ll144, pay_gap
from fairast_scale.analyses.audit.rates import ErrorRates, SelectionRates
from fairast_scale.analyses.audit.result import Audit, GroupTable, Subgroup
from fairast_scale.analyses.audit.scores import Scores
from fairast_scale.analyses.audit.search.run import LEAST_ROWS, SAMPLE_CELLS, SearchSample, search
from fairast_scale.analyses.audit.subject import read_subject
from fairast_scale.analyses.audit.tables import judge_table
from fairast_scale.analyses.audit.topic import Topic, Untested
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.analyses.drivers.shares import Drivers, Population
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.verdicts import DISPARITY, overall


def audit_table(table: Table, spec: Spec, options: AuditOptions) -> Audit:
    if options.using is not None:
        from fairast_scale.model.scored import apply_model  # It loads the model's library.

        table, spec, options = apply_model(table, spec, options)
    named = _named_columns(spec, options)
    every = columns_in_use(table, spec, named)
    if options.outliers:
        check_writable(options.outliers, table)
    columns = every if options.searches else list(dict.fromkeys([*named, *([spec.id] if spec.id else [])]))
    return table.scan(columns, lambda snapshot: _Run(table, snapshot, spec, options).result())


def _named_columns(spec: Spec, options: AuditOptions) -> list[str]:
    """Return the columns that have a role. None may have two."""
    if not spec.protected:
        raise InputError("Name at least one protected column with --protected.")
    if not (options.decision or options.score or options.amount or spec.label):
        raise InputError("Say what to audit: a --decision, a --score with its --cutoff, an --amount, or a --label.")
    if options.outliers and not spec.id:
        raise InputError("--outliers lists people by their identifier. Name its column with --id.")
    if options.count and spec.id:
        raise InputError("With --count a row stands for many people, so no column identifies one. Drop --id.")
    if options.preset == PAY_GAP and len(spec.protected) > 1:
        raise InputError("A pay-gap report compares women with men. Name only the column of sex with --protected.")
    roles: dict[str, Sequence[str | None]] = {
        "--protected": spec.protected,
        "--label": [spec.label if spec.label != options.decision and not options.amount else None],
        "--decision": [options.decision],
        "--score": [options.score],
        "--amount": [options.amount],
        "--variable-pay": [options.variable_pay],
        "--weight": [options.weight],
        "--count": [options.count],
        "--by": options.by,
        "--control": options.control,
    }
    taken: dict[str, str] = {}
    for role, columns in roles.items():
        for column in filter(None, columns):
            # A slice already has its own intercept, so its column may be a control too.
            if column in taken and (taken[column], role) != ("--by", "--control"):
                raise InputError(f"Column {column!r} is named by both {taken[column]} and {role}. Give it one role.")
            taken[column] = role
    return list(taken)


class _Run:
    """One audit of one state of a table. Each subject adds a topic to every table."""

    def __init__(self, table: Table, snapshot: Snapshot, spec: Spec, options: AuditOptions) -> None:
        if options.basic_pay:
            snapshot = pay_gap.with_total_pay(snapshot, spec, options)
        self.table, self.snapshot, self.spec, self.options = table, snapshot, spec, options
        self.weighting = Weighting.of(spec, options)
        self.person = Identifier.of(spec.id, spec) if spec.id else None
        # This reads rows, so it comes first: a database that cannot hold one state for both then leaves us the sums.
        self.repeats = self.person.count_repeats(snapshot) if self.person else None
        self.weighting.check_counts(snapshot)
        looks = [first_look(column, snapshot.schema, spec) for column in options.control]
        self.subject = read_subject(snapshot, spec, options, self.weighting, looks)
        self.counts = self.subject.counts
        if self.weighting.sampled and not self.person and self.counts.whole_weights:
            self.weighting.check_not_counts(self.sample)
        if self.person and self.repeats:
            self.counts = self.counts.discount_repeats(snapshot, self.person, spec.protected)
        self.finest = finest_groups(self.counts, spec, options)
        self.amounts: Distribution | None = None
        if options.amount and (sketch := self.subject.sketch):
            self.amounts = Distribution.take(snapshot, sketch, self.finest, self.weighting.term, options.log)
        self.sexes = pay_gap.Sexes.of(self.counts.cells, spec) if options.preset == PAY_GAP else None
        sides = self.sexes.as_sides(spec) if self.sexes else spec
        self.groupings = groupings(self.counts, sides, options, self.amounts)
        self.fields: dict[str, Any] = {}
        self.notes = [*table.notes, *self.counts.cells.notes, *self.counts.label_notes(), *self._method_notes()]

    @cached_property
    def sample(self) -> pa.Table:
        size = min(self.options.search_rows, SAMPLE_CELLS // len(self.snapshot.schema))
        return sample_rows(self.table, self.snapshot, self.counts.table_rows, size, self.options.seed)

    def result(self) -> Audit:
        spec, options, counts = self.spec, self.options, self.counts
        topics = [self._amount_topics(self.amounts)] if self.amounts else self._decision_topics()
        topics += [self._control_topics()] if options.control else []
        tables = [
            judge_table(grouping, of_table, len(self.groupings), options.limits)
            for grouping, *of_table in zip(self.groupings, *topics, strict=True)
        ]
        searched = self._search() if options.searches else None
        if not options.preset and (drivers := self._drivers(searched)):
            self.fields["drivers"] = drivers.describe()
            tables = [
                each if each.within else replace(each, groups=tuple(drivers.added_to(each.groups))) for each in tables
            ]
        if options.preset == LL144:
            self.fields["ll144"] = ll144.summary(spec, options, self.groupings, self.repeats)
        excluded = counts.exclusions(self.subject.audited["role"])
        return Audit(
            source=self.table.name,
            source_version=self.table.version,
            rows=counts.rows_used + sum(excluded.values()),
            rows_used=counts.rows_used,
            excluded=excluded,
            notes=tuple(self.notes),
            settings={**spec.to_dict(), **options.to_dict()},
            audited=self.subject.audited,
            verdict=_verdict(tables, self.fields.get("subgroups", ())),
            limits={name: limit for name, limit in options.limits.items() if name in tables[0].groups[0].verdicts},
            tables=tuple(tables),
            repeated_ids=self.repeats,
            **self.fields,
        )

    def _search(self) -> SearchSample | None:
        people = self.counts.cells.rows.sum()
        sample = SearchSample.of(self.table, self.sample, self.spec, self.options) if people >= LEAST_ROWS else None
        if sample is None:
            self.notes.append(f"Proxies and subgroups were not searched for, as that takes {LEAST_ROWS} rows.")
            return None
        self.fields |= search(sample, self.spec, self.options, self.counts)
        if len(sample.rows) < people:
            self.notes.append(
                f"Proxies and subgroups come from a sample of {len(sample.rows):,} rows. --no-search skips drawing it."
            )
        return sample

    def _drivers(self, sample: SearchSample | None) -> Drivers | None:
        """Explain a user's model, or else a surrogate of a score. Each import loads a model's library."""
        counts, options = self.counts, self.options
        groups, of_cell = Groups.of(counts.cells, self.spec.protected)
        rows = np.bincount(of_cell, counts.cells.rows).astype(np.int64)
        if options.using is not None:
            from fairast_scale.analyses.drivers.of_model import explain_model

            people = Population(self.spec, groups, rows, counts.label, options.weight or options.count)
            return explain_model(cast(Any, self.table), self.snapshot, people, options.seed)
        if options.score and sample:
            from fairast_scale.analyses.drivers.surrogate import explain_score

            people = Population(self.spec, groups, rows, counts.label, options.weight)
            return explain_score(sample.rows, options.score, sample.features, people)
        return None

    def _decision_topics(self) -> list[Sequence[Topic]]:
        counts, options, groupings = self.counts, self.options, self.groupings
        topics: list[Sequence[Topic]] = [[SelectionRates(each.sums.selection) for each in groupings]]
        if counts.label:
            topics.append([ErrorRates(each.sums) for each in groupings])
        if sketch := self.subject.sketch:
            scores = Scores(self.snapshot, sketch, counts, self.finest, self.weighting, options.lower_is_better)
            topics.append([scores.of(each) for each in groupings])
            if counts.label:
                self.subject.audited["calibration_bands"] = scores.plan.bands.tolist()
        if options.preset:
            topics.append([Untested({"excludable": each.excludable}) for each in groupings])
        if options.stages:
            stages = stage_of_level(counts.decision.levels, options.stages)
            topics.append([Funnel(options.stages, counts.by_stage(each.cell_group, stages)) for each in groupings])
        return topics

    def _amount_topics(self, amounts: Distribution) -> Sequence[Topic]:
        tables = [(each.coarser, each.size) for each in self.groupings]
        quartiles = amounts.quartiles(self.snapshot, tables, self.weighting.sampled)
        topics = [
            Amounts(amounts.means(*table), found, amounts.raw_deviation, self.options.lower_is_better)
            for table, found in zip(tables, quartiles, strict=True)
        ]
        if self.sexes:
            topics = [
                topic.withholding(self._withheld(each)) for topic, each in zip(topics, self.groupings, strict=True)
            ]
            report = pay_gap.PayGap(self.snapshot, self.spec, self.options, self.sexes, amounts, self.groupings)
            self.fields["pay_gap"] = report.summary(topics[0], self.repeats)
        return topics

    def _withheld(self, grouping: Grouping) -> Any:
        return (grouping.size < LEAST_PUBLISHED) & (self.options.preset == PAY_GAP)

    def _control_topics(self) -> Sequence[Topic]:
        # SciPy's linear algebra takes longer to import than a small audit takes to run.
        from fairast_scale.analyses.audit.controls import adjusted, fits, outliers
        from fairast_scale.analyses.audit.controls.design import Design

        options, snapshot, amounts, counts = self.options, self.snapshot, self.amounts, self.counts
        seen = zip(options.control, self.subject.answers, strict=True)
        controls = [resolve(column, answer, snapshot, self.spec) for column, answer in seen]
        predicted = amounts.centred if amounts else None
        design = Design(controls, self.finest, counts.decision, self.weighting, self.subject.stored, predicted)
        sample, person = None if amounts else self.sample, self.person if self.repeats else None
        design = design if sample is None else design.centred_on(sample)
        found = fits.fit_tables(snapshot, design, self.groupings, counts.table_rows, sample, person)
        self.notes += fits.describe(design, found, person)
        if options.outliers:
            at = max(at for at, each in enumerate(self.groupings) if not each.within)
            ranking = found[at], self.groupings[at].comparisons.reference, str(self.spec.id), options.outlier_rows
            outliers.write_outliers(self.table, snapshot, design, *ranking, options.outliers)

        def topic(fit: fits.TableFit, grouping: Grouping) -> Topic:
            if amounts is None:
                return adjusted.AdjustedRates(fit, grouping.size, grouping.sums.selection)
            size, coarser = np.where(self._withheld(grouping), 0, grouping.size), grouping.coarser
            figures = amounts.mean(coarser), amounts.weight(coarser), amounts.deviation
            return adjusted.AdjustedAmounts(fit, size, *figures, options.log, options.lower_is_better)

        return list(map(topic, found, self.groupings))

    def _method_notes(self) -> list[str]:
        spec, options = self.spec, self.options
        notes = [
            f"Column {each.groups.columns[0]!r} has fewer than two known groups, so it shows nothing either way."
            for each in self.groupings[: len(spec.protected)]
            if (each.comparisons.known & (each.comparisons.rows > 0)).sum() < 2
        ]
        if options.preset == LL144 and (spec.privileged or spec.unprivileged):
            notes.append(
                "Local Law 144 compares with the most selected category, so the privileged groups were not used."
            )
        if options.weight:
            notes.append(
                f"Figures are weighted by {options.weight!r}; intervals and tests use the effective sample size."
            )
        if options.count:
            notes.append(
                f"The source's {self.counts.table_rows:,} lines are counts in {options.count!r}. "
                "Every number of rows here is of the people that they stand for."
            )
        if self.repeats:
            notes.append(
                f"{self.repeats:,} rows repeat an identifier in {spec.id!r}. "
                "Figures count every row, but intervals and "
                "tests take a person's rows as no more evidence than one."
            )
        return notes


def _verdict(tables: Sequence[GroupTable], subgroups: Sequence[Subgroup]) -> str:
    """Any disparity counts. A pass speaks for the known groups that are large enough to judge."""
    groups = (group for table in tables for group in table.groups)
    verdicts = [each.verdict for each in groups if each.verdict == DISPARITY or (each.large_enough and each.known)]
    return DISPARITY if subgroups else overall(verdicts)
