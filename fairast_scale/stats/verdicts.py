"""The rules behind every verdict: an audit's headline, a job's limits, and a model's tolerance.

A disparity needs both size and significance. A pass needs a narrow interval and enough rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from math import inf
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.inference import ALPHA

DISPARITY, WITHIN_LIMIT, NOT_ENOUGH_EVIDENCE = "disparity", "within_limit", "not_enough_evidence"

FEW_LABELS, UNDEFINED, ALONE = "few_labels", "undefined", "alone"
COULD_BE_CHANCE, FEW_ROWS, WIDE_INTERVAL = "could_be_chance", "few_rows", "wide_interval"
"""The reasons for `NOT_ENOUGH_EVIDENCE`."""

LEAST_TO_PASS = 30
"""The rows behind each of two figures, however narrow their interval."""

_SLACK = 1e-9
"""Keeps rounding from putting a value that is exactly at the limit past it."""


@dataclass(frozen=True)
class Range:
    """The values that are within a limit, ends included. An end is one number, or one for each group."""

    least: Any = -inf
    most: Any = inf

    def excludes(self, value: Any) -> Any:
        """Tell whether a value is past the limit. An undefined one is not."""
        return (value < self.least - _SLACK) | (value > self.most + _SLACK)

    def holds(self, low: Any, high: Any) -> Any:
        """Tell whether an interval is within the limit. An undefined end is, only where that side has no limit."""
        above = (low >= self.least - _SLACK) | (self.least == -inf)
        return above & ((high <= self.most + _SLACK) | (self.most == inf))


@dataclass(frozen=True)
class Estimate:
    """One measure for each group of a table, against one other group."""

    against: Codes
    """The other group, or -1."""
    value: Floats
    low: Floats
    high: Floats
    adjusted_p: Floats
    """For no difference between the two, corrected for all the comparisons that were made."""
    ample: Flags
    """Both sides have enough rows for a pass."""

    def __getitem__(self, at: Any) -> Estimate:
        return Estimate(*(getattr(self, each.name)[at] for each in fields(self)))

    @property
    def significant(self) -> Flags:
        return self.adjusted_p < ALPHA

    def passes(self, limit: Range) -> Flags:
        return np.asarray(limit.holds(self.low, self.high) & self.ample & ~np.isnan(self.value))

    def unless(self, condition: Flags, other: Estimate) -> Estimate:
        """Return the other estimate where the condition holds, and this one elsewhere."""
        names = [each.name for each in fields(self)]
        return Estimate(*(np.where(condition, getattr(other, name), getattr(self, name)) for name in names))


@dataclass(frozen=True)
class Ruling:
    """A verdict for each group of a table."""

    verdict: Any
    reason: Any
    """Why there is not enough evidence; None for the other verdicts."""
    basis: Estimate
    """The comparison that the verdict rests on."""


@dataclass(frozen=True)
class Assessment:
    """All that bears on one measure for each group of a table. It holds no limit, so any can be applied."""

    reference: Estimate
    rivalled: Flags
    """There is another group to compare with. A group alone has passed nothing."""
    best: Estimate | None = None
    """Against the best-off group that is large enough to judge. A pass must hold here too."""
    proven: Estimate | None = None
    """The widest of the group's significant shortfalls, which can raise a disparity but never delays a pass."""
    higher_is_better: bool = True
    sound: Any = True
    """Whether the labels are complete enough to judge by."""
    tested: bool = True
    """False for a group's own level, such as a rate. That is significantly past a limit if its interval is."""

    def judge(self, limit: Range) -> Ruling:
        shortfall = replace(limit, most=inf) if self.higher_is_better else replace(limit, least=-inf)
        basis = self.reference
        breach, within = self._breaches(basis, limit), basis.passes(limit) & self.rivalled
        if self.best:
            basis = basis.unless(within, self.best)
            within = within & self.best.passes(shortfall)
        if self.proven:
            proven = self._breaches(self.proven, shortfall)
            basis = basis.unless(proven & ~breach, self.proven)
            breach = breach | proven
        outcome = np.where(breach, 2, within) * self.sound
        verdict = np.array([NOT_ENOUGH_EVIDENCE, WITHIN_LIMIT, DISPARITY], object)[outcome]
        causes = {
            FEW_LABELS: ~(self.sound & np.ones(len(outcome), bool)),
            ALONE: ~self.rivalled,
            UNDEFINED: np.isnan(basis.value),
            COULD_BE_CHANCE: limit.excludes(basis.value),
            FEW_ROWS: ~basis.ample,
        }
        first = np.argmax([outcome > 0, *causes.values(), outcome == 0], axis=0)
        reason = np.array([None, *causes, WIDE_INTERVAL], object)[first]
        return Ruling(verdict, reason, basis)

    def _breaches(self, estimate: Estimate, limit: Range) -> Flags:
        if self.tested:
            return np.asarray(limit.excludes(estimate.value) & estimate.significant)
        return np.asarray((estimate.high < limit.least) | (estimate.low > limit.most))


def mean_of_gaps(gaps: Sequence[Assessment]) -> Assessment:
    """Assess one absolute gap, or the mean of several. Only the significant ones count towards a breach."""
    each = [gap.reference for gap in gaps]
    mean = Estimate(
        against=each[0].against,
        value=np.mean([np.abs(gap.value) for gap in each], axis=0),
        low=np.mean([np.maximum(gap.low, -gap.high) for gap in each], axis=0),
        high=np.mean([np.maximum(-gap.low, gap.high) for gap in each], axis=0),
        adjusted_p=np.full(len(each[0].value), np.nan),
        ample=np.all([gap.ample for gap in each], axis=0),
    )
    proven = replace(
        mean,
        value=np.mean([np.abs(gap.value) * gap.significant for gap in each], axis=0),
        adjusted_p=np.fmin.reduce([gap.adjusted_p for gap in each]),
    )
    rivalled = np.all([gap.rivalled for gap in gaps], axis=0)
    return Assessment(mean, rivalled, proven=proven, higher_is_better=False, sound=gaps[0].sound)


def overall(verdicts: Iterable[str]) -> str:
    """One disparity is a disparity, and only all passes are a pass."""
    seen = set(verdicts)
    return DISPARITY if DISPARITY in seen else WITHIN_LIMIT if seen == {WITHIN_LIMIT} else NOT_ENOUGH_EVIDENCE
