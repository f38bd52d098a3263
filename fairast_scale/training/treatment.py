"""Which groups the algorithms see, and which gap is ranked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.algorithms.data import NO_GROUP
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.groups import NO_SIDE, PRIVILEGED, UNPRIVILEGED
from fairast_scale.stats.gaps import between_sides, distance, rate_names
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.summary import GroupContrast

MIN_POOLED_ROWS = 30
_SIDES = {UNPRIVILEGED: "unprivileged", PRIVILEGED: "privileged"}
_LABEL_NEEDED = {"tpr": 1, "fnr": 1, "fpr": 0, "tnr": 0}


@dataclass(frozen=True)
class GroupPooling:
    """Each group large enough to judge is treated alone. The small ones of a side are treated together."""

    of_group: Codes
    yardstick: GroupContrast
    """Over the treated groups."""
    pooled: bool
    """Whether the ranked gap is between the two sides, not between the worst pair of groups."""

    @classmethod
    def plan(cls, survey: LabelSummary, measure: Measure, thesis: bool) -> tuple[GroupPooling, list[str]]:
        rows, by_side = survey.counts.sum(axis=1), bool(survey.spec.unprivileged) and not thesis
        alone = survey.judged & (survey.sides != NO_SIDE) & (not by_side)
        notes = []
        for label in {_LABEL_NEEDED[name] for name in rate_names(measure) if name in _LABEL_NEEDED}:
            _require_label(survey, measure, label)
            if (lacking := alone & (survey.counts[:, label] == 0)).any():
                names = survey.groups.names(lacking)
                notes.append(f"{measure} is undefined for these groups, which have only one label: {names}.")
                alone &= ~lacking

        of_group = np.where(alone, np.cumsum(alone) - 1, NO_GROUP)
        sides, judged = survey.sides[alone].tolist(), [True] * int(alone.sum())
        for side in _SIDES:
            small, large = (survey.sides == side) & ~alone, (survey.sides == side) & alone
            if large.any() and rows[small].sum() < MIN_POOLED_ROWS:
                of_group[small] = of_group[np.where(large, rows, -1).argmax()]
            else:
                of_group[small] = len(sides)
                sides.append(side)
                judged.append(not large.any())
        return cls(of_group, GroupContrast(np.array(sides), np.array(judged)), thesis or by_side), notes

    def __len__(self) -> int:
        return len(self.yardstick.sides)

    def merge(self, counts: Floats) -> Floats:
        """Turn counts by the table's groups into counts by treated group, the untreated last."""
        merged = np.zeros((len(self) + 1, 2, 2))
        np.add.at(merged, self.of_group, counts)
        return merged

    def compared(self, counts: Floats) -> Floats:
        """Return the counts of the groups whose gap is ranked."""
        return self.yardstick.by_side(counts) if self.pooled else self.yardstick.by_judged(counts)

    def distance(self, counts: Floats, measure: Measure) -> float:
        if self.pooled:
            return float(np.abs(between_sides(self.compared(counts), measure) - measure.optimum))
        return float(distance(self.compared(counts), measure))


def _require_label(survey: LabelSummary, measure: Measure, label: int) -> None:
    for side, name in _SIDES.items():
        members = survey.sides == side
        if not survey.counts[members, label].sum():
            names = survey.groups.names(members)
            raise InputError(
                f"{measure} cannot be measured: the {name} side, {names}, has no row with the label "
                f"{survey.label.spelled(label)!r}. Choose another measure, such as SP."
            )
