"""Which groups the algorithms see, and which gap is ranked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.data import NO_GROUP
from fairast_scale.arrays import Codes, Floats
from fairast_scale.model.encoding import FEW_PEOPLE
from fairast_scale.schema.groups import NO_SIDE, PRIVILEGED, UNPRIVILEGED
from fairast_scale.stats.gaps import between_sides, distance, rate_names
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import fraction
from fairast_scale.stats.summary import GroupContrast
from fairast_scale.stats.verdicts import LEAST_TO_PASS, Assessment, Estimate, Range
from fairast_scale.stats.worst_pair import distance_interval

MIN_POOLED_ROWS = 30
_SIDES = {UNPRIVILEGED: "unprivileged", PRIVILEGED: "privileged"}
_LABEL_NEEDED = {"tpr": 1, "fnr": 1, "fpr": 0, "tnr": 0}


@dataclass(frozen=True)
class GroupPooling:
    """Each group large enough to judge is treated alone. The small ones of a side are treated together."""

    of_group: Codes
    contrast: GroupContrast
    """Over the treated groups."""
    by_side: bool
    """Whether the ranked gap is between the two sides, not between the worst pair of groups."""

    @classmethod
    def plan(cls, summary: LabelSummary, measure: Measure, by_side: bool) -> tuple[GroupPooling, list[str]]:
        # Where the user names both sides, the algorithms see those alone.
        rows, named = summary.counts.sum(axis=1), bool(summary.spec.unprivileged) and not by_side
        alone = summary.judged & (summary.sides != NO_SIDE) & (not named)
        notes = []
        for label in {_LABEL_NEEDED[name] for name in rate_names(measure) if name in _LABEL_NEEDED}:
            _require_label(summary, measure, label)
            if (lacking := alone & (summary.counts[:, label] == 0)).any():
                names = summary.groups.names(lacking)
                notes.append(f"{measure} is undefined for these groups, which have only one label: {names}.")
                alone &= ~lacking

        of_group = np.where(alone, np.cumsum(alone) - 1, NO_GROUP)
        sides, judged = summary.sides[alone].tolist(), [True] * int(alone.sum())
        for side in _SIDES:
            small, large = (summary.sides == side) & ~alone, (summary.sides == side) & alone
            if large.any() and rows[small].sum() < MIN_POOLED_ROWS:
                of_group[small] = of_group[np.where(large, rows, -1).argmax()]
            else:
                of_group[small] = len(sides)
                sides.append(side)
                judged.append(not large.any())
        for levels, codes in zip(summary.groups.levels, summary.groups.keys.T, strict=True):
            # A model does not store a value that only a few people hold, so it cannot treat them as a group.
            of_group[np.append(levels.rows, FEW_PEOPLE)[codes] < FEW_PEOPLE] = NO_GROUP
        return cls(of_group, GroupContrast(np.array(sides), np.array(judged)), by_side or named), notes

    def __len__(self) -> int:
        return len(self.contrast.sides)

    def merge(self, counts: Floats) -> Floats:
        """Turn counts by the table's groups into counts by treated group, the untreated last."""
        merged = np.zeros((len(self) + 1, *counts.shape[1:]))
        np.add.at(merged, self.of_group, counts)
        return merged

    def compared(self, counts: Floats) -> Floats:
        """Return the counts of the groups whose gap is ranked."""
        return self.contrast.by_side(counts) if self.by_side else self.contrast.by_judged(counts)

    def distances(self, counts: Floats, measure: Measure) -> Floats:
        """Return a group measure's ranked gap, from counts indexed [..., treated group, truth, decision]."""
        if self.by_side:
            return np.abs(between_sides(self.compared(counts), measure) - measure.optimum)
        return distance(self.compared(counts), measure)

    def distance(self, counts: Floats, measure: Measure, figures: Mapping[str, float] | None = None) -> float:
        return (
            1 - (figures or {}).get(measure, np.nan) if measure.individual else float(self.distances(counts, measure))
        )

    def judge(self, counts: Floats, goal: Goal) -> tuple[tuple[float, float], str]:
        """Return the 95% interval of a group measure's distance, and the audit's verdict on it."""
        compared = self.compared(counts)
        low, high = distance_interval(compared, goal.measure)
        if self.by_side and goal.measure is Measure.SP:
            least, most = self.contrast.intervals(counts)["SP"]
            low, high = max(least - 1, 1 - most, 0), max(1 - least, most - 1)
        ample = min(fraction(compared, name)[1].min() for name in rate_names(goal.measure)) >= LEAST_TO_PASS
        # The interval is corrected for all pairs, so the gap is significant just where it leaves out 0.
        figures = (-1, self.distance(counts, goal.measure), low, high, 0.0 if low > 0 else 1.0, ample)
        gap = Assessment(Estimate(*(np.array([each]) for each in figures)), np.array([True]), higher_is_better=False)
        return (low, high), str(gap.judge(Range(most=goal.tolerance)).verdict[0])


def _require_label(summary: LabelSummary, measure: Measure, label: int) -> None:
    for side, name in _SIDES.items():
        members = summary.sides == side
        if not summary.counts[members, label].sum():
            names = summary.groups.names(members)
            raise InputError(
                f"{measure} cannot be measured: the {name} side, {names}, has no row with the label "
                f"{summary.label.spelled(label)!r}. Choose another measure, such as SP."
            )
