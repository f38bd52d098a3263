"""The one count table from which every rate of an audit comes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairast_connectors.aggregation import Number
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.counts import ROWS, SQUARED_WEIGHT, WEIGHED_ROWS, WEIGHT, CountBy
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.analyses.audit.readers import CutoffReader
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.schema.cells import Cells, sum_by
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader, Levels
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
    design_effect: Floats | float = 1.0
    """[cell] -> how many times over its rows repeat their people."""

    @staticmethod
    def plan(spec: Spec, decision: LevelReader, others: Sequence[LevelReader], weight: Number | None) -> CountBy:
        """Count by the protected columns, the ``others``, the decision and any label."""
        readers = [*(LevelReader.of(column, spec) for column in spec.protected), *others, decision]
        readers += [LevelReader.of(spec.label, spec)] if spec.label and spec.label != decision.column else []
        return CountBy(readers, weight)

    @classmethod
    def of(cls, cells: Cells, spec: Spec, decision: LevelReader) -> Counts:
        label = spec.label if spec.label != decision.column else None
        levels = cells.column(decision.column)[0]
        if not levels.values:
            raise InputError(f"Column {decision.column!r} holds only missing values, so there is nothing to audit.")
        scored, blanks = isinstance(decision, CutoffReader), sum(levels.rows) < cells.rows.sum()
        outcome = CutoffReader.outcome(levels) if scored else Outcome.of_decision(levels, spec, blanks)
        return cls(cells, outcome, _truth(cells.column(label)[0], spec) if label else None)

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

    def exclusions(self, role: str) -> dict[str, int]:
        """Count the rows that no rate uses, by reason."""
        excluded = self.decision.exclusions(self.cells.column(self.decision.column)[1], self.cells.rows, role)
        if role == "score":
            missing, infinite = excluded.values()
            excluded = {"missing score": missing, "infinite score": infinite}
        decided = int(self.cells.rows[self.meanings(self.decision) >= 0].sum())
        return {**excluded, "missing weight": decided - int(self.total.rows.sum())}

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
