"""Which groups are compared with which, and the correction for making many comparisons."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.verdicts import LEAST_TO_PASS, Assessment, Estimate

LEAST_TO_COMPARE = 30
"""The rows that a group needs for others to be held against it."""

_MOST_PAIRS = 20_000
"""Past this many, a group is tested only against those that no other beats in both level and size."""
_SIZE_STEP = 1.05
"""Sizes that differ by less than this factor count as one there."""

Contrast = Callable[[Codes, Codes], tuple[Floats, Floats, Floats, Floats]]
"""For pairs of groups: the first's figure against the second, its interval's ends, and the p-value for no gap."""


@dataclass(frozen=True)
class MultipleComparisons:
    """The groups of one table. They are compared only within their slice of it."""

    slice: Codes
    reference: Codes
    """[group] -> its slice's reference, or -1 if the group is compared with none."""
    fixed: Flags
    """The reference was named, and not picked by the data."""
    known: Flags
    rows: Codes
    large_enough: Flags
    correction: int = 1
    """Bonferroni's factor."""

    @property
    def is_reference(self) -> Flags:
        return np.asarray(self.reference == np.arange(len(self.reference)))

    def count(self, size: Floats, *, all_pairs: bool) -> int:
        """Count the tests of one measure.

        Where the data picks the reference, any pair could have been the one tested. Correcting for only k-1 tests
        there flags 38% of unbiased audits of 50 groups.
        """
        k = np.bincount(self.slice, (size > 0) & (self.reference >= 0))[self.slice]
        each = np.where(self.fixed & (not all_pairs), k - 1, k * (k - 1) / 2)
        return int(np.maximum(each, 0)[self.is_reference].sum())

    def with_reference(self, contrast: Contrast, size: Floats, sound: Any = True) -> Assessment:
        """Compare each group with its reference. ``size`` is the effective number of rows behind each figure."""
        estimate = self._estimate(contrast, np.arange(len(size)), self.reference, size)
        return Assessment(estimate, self._rivalled(size), sound=sound)

    def with_all(self, contrast: Contrast, level: Floats, size: Floats, higher_is_better: bool = True) -> Assessment:
        """Also compare each group with every known one that is better off, as 29 CFR 1607.4(D) does.

        ``level`` is the figure that ``contrast`` compares, and is NaN for a group that has none.
        """
        standing = level if higher_is_better else -level
        usable = self.known & (self.reference >= 0) & ~np.isnan(level)
        trusted = usable & self.large_enough
        best = best_of_slice(self.slice, [trusted, np.nan_to_num(standing).round(12), self.is_reference])
        best = np.where(trusted[best] & (self.reference >= 0), best, self.reference)

        group, other = self._shortfalls(standing, size, usable & (self.rows >= LEAST_TO_COMPARE))
        # One call serves the references, the best, every shortfall, and last a comparison with nobody.
        everyone, n = np.arange(len(level)), len(level)
        found = self._estimate(
            contrast, np.r_[everyone, everyone, group, 0], np.r_[self.reference, best, other, -1], size
        )
        significant = np.flatnonzero(found.significant[2 * n : -1])
        group, other, proven = group[significant], other[significant], np.full(n, -1)
        proven[group] = 2 * n + significant[best_of_slice(group, [standing[other], size[other]])]
        return Assessment(found[:n], self._rivalled(size), found[n : 2 * n], found[proven], higher_is_better)

    def _rivalled(self, size: Floats) -> Flags:
        rivals = np.bincount(self.slice, (self.reference >= 0) & ~self.is_reference & self.known & (size > 0))
        return np.asarray(~self.is_reference | (rivals[self.slice] > 0))

    def alone(self, value: Floats, interval: tuple[Floats, Floats], size: Floats, sound: Any = True) -> Assessment:
        """Assess each group's own level, such as its rate."""
        nobody = np.full(len(value), -1)
        estimate = Estimate(nobody, value, *interval, np.full(len(value), np.nan), size >= LEAST_TO_PASS)
        return Assessment(estimate, np.ones(len(value), bool), sound=sound, tested=False)

    def _estimate(self, contrast: Contrast, group: Codes, other: Codes, size: Floats) -> Estimate:
        at = np.flatnonzero(other >= 0)
        figures = np.full((4, len(other)), np.nan)
        figures[:, at] = contrast(group[at], other[at])
        value, low, high, p = figures
        itself = group == other
        low[itself], high[itself], p[itself] = value[itself], value[itself], np.nan
        ample = (np.minimum(size[group], size[other]) >= LEAST_TO_PASS) & (other >= 0)
        return Estimate(other, value, low, high, np.minimum(p * self.correction, 1), ample)

    def _shortfalls(self, standing: Floats, size: Floats, eligible: Flags) -> tuple[Codes, Codes]:
        """Pair each group with the eligible ones of its slice that stand higher."""
        others = np.flatnonzero(eligible)
        others = others[np.lexsort([-standing[others], self.slice[others]])]
        if np.bincount(self.slice[others], minlength=len(size))[self.slice].sum() > _MOST_PAIRS:
            # Offsets restart the running maximum of size in each slice.
            steps = np.floor(np.log1p(size[others]) / np.log(_SIZE_STEP)) + 1e6 * self.slice[others]
            others = others[np.diff(np.maximum.accumulate(steps), prepend=-1) > 0]
        first, last = (np.searchsorted(self.slice[others], self.slice, side) for side in ("left", "right"))
        group = np.repeat(np.arange(len(size)), last - first)
        other = others[np.arange(len(group)) - np.repeat(np.cumsum(last - first) - last, last - first)]
        short = (standing[group] < standing[other]) & (self.reference[group] >= 0)
        return group[short], other[short]


def best_of_slice(slices: Codes, criteria: Sequence[Any]) -> Codes:
    """For each entry, find the one in its slice that is highest by the criteria in turn; the first, on a tie."""
    order = np.lexsort([*(-np.asarray(each, np.float64) for each in reversed(criteria)), slices])
    return np.asarray(order[np.searchsorted(slices[order], slices)])
