"""The one count table from which every rate of an audit comes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.counts import ROWS, SQUARED_WEIGHT, WEIGHED_ROWS, WEIGHT
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.schema.cells import Cells, sum_by
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import Levels
from fairast_scale.schema.outcomes import NEITHER, Outcome
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.inference import Proportions
from fairast_scale.stats.rates import fraction

UNLABELLED = 2
LEAST_COVERAGE = 0.5
"""The share of each decision's rows that must be labelled before error rates are judged."""


@dataclass(frozen=True)
class Sums:
    """Arrays indexed [group, label, decision]. The label is unfavourable, favourable or `UNLABELLED`."""

    rows: Floats
    weight: Floats
    squared_weight: Floats

    @property
    def group_rows(self) -> Codes:
        return np.asarray(self.rows.sum(axis=(1, 2)), np.int64)

    @property
    def selection(self) -> Proportions:
        """The share with a favourable decision, labelled or not."""
        weight = self.weight.sum(axis=1)
        return Proportions.weighted(weight[:, 1], weight.sum(axis=1), self.squared_weight.sum(axis=(1, 2)))

    def error_rate(self, name: str) -> Proportions:
        return Proportions.weighted(*fraction(self.weight, name), fraction(self.squared_weight, name)[1])

    @property
    def coverage(self) -> Floats:
        """[group, decision] -> the share of rows that have a label."""
        return divide(self.rows[:, :UNLABELLED].sum(axis=1), self.rows.sum(axis=1))

    @property
    def well_labelled(self) -> Flags:
        return np.asarray(~(self.coverage < LEAST_COVERAGE).any(axis=1))


@dataclass(frozen=True)
class Counts:
    cells: Cells
    decision: Outcome
    label: Outcome | None
    """The truth that decisions are checked against. None also where the label is itself what is audited."""
    table_rows: int
    """The source's own rows, of which a table of counts has fewer than it has people."""
    counted: bool
    design_effect: Floats | float = 1.0
    """[cell] -> how many times over its rows repeat their people."""

    @classmethod
    def of(cls, cells: Cells, decision: Outcome, label: str | None, spec: Spec, counted: bool) -> Counts:
        """With ``counted``, the weights are numbers of people. A row that lacks one is excluded as one row."""
        table_rows = int(cells.rows.sum())
        if counted:
            people, uncounted = cells.sums[:, WEIGHT], cells.sums[:, ROWS] - cells.sums[:, WEIGHED_ROWS]
            cells = replace(cells, sums=np.column_stack([people + uncounted, people, people, people]))
        return cls(cells, decision, _truth(cells.column(label)[0], spec) if label else None, table_rows, counted)

    def discount_repeats(self, snapshot: Snapshot, identifier: Identifier, protected: Sequence[str]) -> Counts:
        """Shrink each group's effective size by its design effect, which leaves every rate as it is."""
        groups, group = Groups.of(self.cells, protected)
        effects = identifier.design_effects(snapshot, groups, np.asarray(np.bincount(group, self.cells.rows)))
        return replace(self, design_effect=effects[group])

    def meanings(self, outcome: Outcome) -> Codes:
        return outcome.of_codes(self.cells.column(outcome.column)[1])

    @property
    def amounts(self) -> Floats:
        """[cell] -> the rows that have a weight, their weight and their squared weight."""
        weighted = self.cells.sums.shape[1] > 1
        amounts = self.cells.sums[:, [WEIGHED_ROWS, WEIGHT, SQUARED_WEIGHT] if weighted else [ROWS] * 3]
        amounts[:, -1] *= self.design_effect
        return amounts

    def by(self, group: Codes, n_groups: int) -> Sums:
        """Add up the usable cells, given each cell's group."""
        decision = self.meanings(self.decision)
        label = self.meanings(self.label) if self.label else np.full(len(group), UNLABELLED)
        slot = (group * 3 + np.where(label < 0, UNLABELLED, label)) * 2 + decision
        sums = sum_by(slot[decision >= 0], self.amounts[decision >= 0], n_groups * 6)
        return Sums(*sums.T.reshape(3, n_groups, 3, 2))

    @property
    def total(self) -> Sums:
        return self.by(np.zeros(len(self.cells.keys), np.intp), 1)

    @property
    def rows_used(self) -> int:
        return int(self.total.rows.sum())

    @property
    def whole_weights(self) -> bool:
        return not (self.cells.sums % 1).any()

    def by_stage(self, group: Codes, stage_of_level: Codes) -> Floats:
        """Return [group, stage] -> `amounts`, given each cell's group."""
        level, n_stages = self.cells.column(self.decision.column)[1], len(stage_of_level)
        slot = group * n_stages + stage_of_level[level]
        return sum_by(slot[level >= 0], self.amounts[level >= 0], (group.max() + 1) * n_stages).reshape(-1, n_stages, 3)

    def exclusions(self, role: str) -> dict[str, int]:
        """Count the rows that no figure uses, by reason."""
        excluded = self.decision.exclusions(self.cells.column(self.decision.column)[1], self.cells.rows, role)
        if role in ("score", "amount"):
            missing, infinite = excluded.values()
            excluded = {f"missing {role}": missing, f"infinite {role}": infinite}
        decided = int(self.cells.rows[self.meanings(self.decision) >= 0].sum())
        return {**excluded, "missing count" if self.counted else "missing weight": decided - self.rows_used}

    def label_notes(self) -> list[str]:
        total = self.total
        unlabelled = total.rows[0, UNLABELLED]
        if self.label is None or not unlabelled.sum():
            return []
        decided = total.rows[0].sum(axis=0)
        notes = [
            f"Error rates use the labelled rows: {decided[1] - unlabelled[1]:,.0f} of {decided[1]:,.0f} favourable "
            f"decisions and {decided[0] - unlabelled[0]:,.0f} of {decided[0]:,.0f} unfavourable ones."
        ]
        if not total.well_labelled.all():
            notes.append(
                f"Error rates are judged only where {LEAST_COVERAGE:.0%} of each decision's rows have a label."
            )
        if neither := self.cells.rows[self.meanings(self.label) == NEITHER].sum():
            notes.append(f"{neither:,} labels are neither favourable nor unfavourable, and count as missing.")
        return notes


def _truth(levels: Levels, spec: Spec) -> Outcome:
    """Read a label that may not have arrived yet, or so far only with one outcome."""
    if not levels.values:
        return Outcome(levels, ())
    return Outcome.of_decision(levels, replace(spec, favorable_decision=(), unfavorable_decision=()))
