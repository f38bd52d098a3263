"""What every labelled command learns first: roles, groups, sides and base rates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.columns import TableStats, summarise_table
from fairast_scale.arrays import Codes, Flags, divide
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED, Groups, large_enough
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.roles import Roles
from fairast_scale.schema.spec import Spec


@dataclass(frozen=True)
class LabelSummary:
    spec: Spec
    stats: TableStats
    roles: Roles
    label: Outcome
    groups: Groups
    counts: Codes
    """[group, label] -> usable rows."""
    sides: Codes
    excluded: Mapping[str, int]
    notes: Sequence[str]

    @classmethod
    def take(
        cls,
        table: Table,
        snapshot: Snapshot,
        spec: Spec,
        decision: str | None = None,
        score: str | None = None,
        exact: bool = True,
        at_source: bool = False,
    ) -> LabelSummary:
        """Read the snapshot once. Without ``exact``, a large table's distinct counts are estimates.

        With ``at_source`` a database may do the work, and the sizes of the parts are then unknown.
        """
        if spec.label is None:
            raise InputError("Name the outcome column with --label, and its favourable value with --favorable.")
        count_by = [*spec.protected, spec.label, *([decision] if decision else [])]
        stats = summarise_table(snapshot, spec, snapshot.schema.names, count_by, exact, at_source=at_source)
        cells = stats.cells
        levels, codes = cells.column(spec.label)
        label = Outcome.of_label(levels, spec)
        groups, group = Groups.of(cells, spec.protected)
        meaning = label.of_codes(codes)
        counts = np.zeros((len(groups), 2), np.int64)
        np.add.at(counts, (group[meaning >= 0], meaning[meaning >= 0]), cells.rows[meaning >= 0])
        sides, chosen = groups.sides(spec, counts.sum(axis=1), counts[:, 1])
        roles = Roles.assign(table, spec, stats.columns, stats.rows, {decision: "decision", score: "score"})
        excluded = label.exclusions(codes, cells.rows, "label")
        notes = [*table.notes, *stats.notes, *cells.notes, *roles.notes, *chosen]
        return cls(spec, stats, roles, label, groups, counts, sides, excluded, notes)

    def keeping(self, counts: Codes, reason: str) -> LabelSummary:
        """Return the summary of fewer rows, the others being excluded for ``reason``."""
        return replace(self, counts=counts, excluded={**self.excluded, reason: self.rows_used - int(counts.sum())})

    @property
    def rows_used(self) -> int:
        return int(self.counts.sum())

    @property
    def judged(self) -> Flags:
        """Whether each group is known and large enough to judge."""
        return np.asarray(self.groups.known & large_enough(self.counts.sum(axis=1), self.rows_used))

    @property
    def class_balance(self) -> float:
        """Favourable rows for each unfavourable one."""
        return float(divide(self.counts[:, 1].sum(), self.counts[:, 0].sum()))

    def base_rate(self, side: int) -> float:
        counts = self.counts[self.sides == side].sum(axis=0)
        return float(divide(counts[1], counts.sum()))

    @property
    def disparate_impact(self) -> float:
        return float(divide(self.base_rate(UNPRIVILEGED), self.base_rate(PRIVILEGED)))

    @property
    def cartesian_size(self) -> int:
        """The product of the unique counts of the features, the protected columns and the label."""
        counted = {each.column: len(each.values) for each in (*self.groups.levels, self.label.levels)}
        return prod(counted.values()) * prod(self.stats.columns[column].unique for column in self.roles.features)
