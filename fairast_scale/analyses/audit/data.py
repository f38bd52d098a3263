"""What every topic of an audit starts from: the counts, the groups that they form, and a sample."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pyarrow as pa

from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.aggregate.sample import sample_rows
from fairast_scale.analyses.audit.amounts import Distribution
from fairast_scale.analyses.audit.controls.columns import first_look
from fairast_scale.analyses.audit.grouping import Grouping, finest_groups, groupings
from fairast_scale.analyses.audit.options import LL144, PAY_GAP, AuditOptions
from fairast_scale.analyses.audit.presets import LEAST_PUBLISHED, pay_gap
from fairast_scale.analyses.audit.search.run import SAMPLE_CELLS
from fairast_scale.analyses.audit.subject import read_subject
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.arrays import Flags
from fairast_scale.schema.spec import Spec


class AuditData:
    """The first passes over one state of a table."""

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

    @cached_property
    def sample(self) -> pa.Table:
        size = min(self.options.search_rows, SAMPLE_CELLS // len(self.snapshot.schema))
        return sample_rows(self.table, self.snapshot, self.counts.table_rows, size, self.options.seed)

    def withheld(self, grouping: Grouping) -> Flags:
        """Mark the groups whose amounts no output may show."""
        return np.asarray((grouping.size < LEAST_PUBLISHED) & (self.options.preset == PAY_GAP))

    def notes(self) -> list[str]:
        spec, options = self.spec, self.options
        notes = [*self.table.notes, *self.counts.cells.notes, *self.counts.label_notes()]
        notes += [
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
