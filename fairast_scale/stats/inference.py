"""95% intervals and two-sided tests for arrays of proportions. Whatever has no data is NaN.

These stand on `scipy.special`, because importing `scipy.stats` takes longer than a small audit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaln, ndtr, ndtri

from fairast_scale.arrays import Codes, Flags, Floats, divide

ALPHA = 0.05
Z = float(ndtri(1 - ALPHA / 2))
SMALL_CELL = 10
"""Below this count the normal approximation gives way to exact methods."""

Interval = tuple[Floats, Floats]

_TAIL_TERMS = 64


@dataclass(frozen=True)
class Proportions:
    """``hits`` out of ``size``, elementwise. Under weights both are effective sizes, and need not be whole."""

    hits: Floats
    size: Floats
    alpha: float = ALPHA
    """One minus the confidence of the intervals."""

    @classmethod
    def weighted(cls, hit_weight: Floats, weight: Floats, squared_weight: Floats) -> Proportions:
        """Scale sums of sampling weights to Kish's effective size, (Σw)² / Σw²."""
        scale = np.nan_to_num(divide(weight, squared_weight))
        return cls(_snap(hit_weight * scale), _snap(weight * scale))

    def __getitem__(self, index: Any) -> Proportions:
        return Proportions(self.hits[index], self.size[index], self.alpha)

    @property
    def complement(self) -> Proportions:
        return Proportions(self.misses, self.size, self.alpha)

    @property
    def z(self) -> float:
        return float(ndtri(1 - self.alpha / 2))

    @cached_property
    def misses(self) -> Floats:
        return np.maximum(self.size - self.hits, 0)

    @cached_property
    def rate(self) -> Floats:
        return divide(self.hits, self.size)

    @property
    def small(self) -> Flags:
        return np.minimum(self.hits, self.misses) < SMALL_CELL

    @cached_property
    def interval(self) -> Interval:
        """Wilson's interval, or Clopper and Pearson's exact one where a cell is small."""
        z = self.z
        centre = divide(self.hits + z**2 / 2, self.size + z**2)
        spread = z * np.sqrt(self.rate * self.misses + z**2 / 4) / (self.size + z**2)
        low, high = centre - spread, centre + spread
        exact = self.small & (self.size > 0)
        hits, misses = self.hits[exact], self.misses[exact]
        low[exact] = np.where(hits > 0, betaincinv(hits, misses + 1, self.alpha / 2), 0)
        high[exact] = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - self.alpha / 2), 1)
        return low, high


def _snap(counts: Floats) -> Floats:
    """Undo rounding error, so that equal weights give the very counts that no weights do."""
    whole = np.rint(counts)
    return np.where(np.abs(counts - whole) <= 1e-11 * counts, whole, counts)


def difference_interval(first: Proportions, second: Proportions) -> Interval:
    """Return Newcombe's interval for the first rate minus the second."""
    (low_1, high_1), (low_2, high_2) = first.interval, second.interval
    gap = first.rate - second.rate
    below = np.hypot(first.rate - low_1, high_2 - second.rate)
    above = np.hypot(high_1 - first.rate, second.rate - low_2)
    return gap - below, gap + above


def ratio_interval(first: Proportions, second: Proportions) -> Interval:
    """Return Katz's log interval for the first rate over the second.

    Where a cell is small, the limits come from each rate's own interval instead (MOVER, Donner and Zou 2012).
    """
    ratio = divide(first.rate, second.rate)
    variance = sum(divide(each.misses, each.hits * each.size) for each in (first, second))
    small = first.small | second.small
    factor = np.exp(first.z * np.sqrt(np.where(small, 0, variance)))
    low, high = ratio / factor, ratio * factor
    if small.any():
        low = np.where(small, _least_ratio(first, second), low)
        high = np.where(small, divide(1, _least_ratio(second, first)), high)
    return np.where(np.isnan(ratio), np.nan, low), high


def _least_ratio(top: Proportions, bottom: Proportions) -> Floats:
    low, high = top.interval[0], bottom.interval[1]
    product, reach = top.rate * bottom.rate, low * (2 * top.rate - low)
    root = np.sqrt(np.maximum(product**2 - reach * high * (2 * bottom.rate - high), 0))
    return np.where(reach == 0, 0, divide(reach, product + root))


def pooled_z(first: Proportions, second: Proportions) -> Floats:
    """Return the two-proportion z statistic, which is negative where the first rate is the lower."""
    pooled = divide(first.hits + second.hits, first.size + second.size)
    variance = pooled * np.maximum(1 - pooled, 0) * (divide(1, first.size) + divide(1, second.size))
    return divide(first.rate - second.rate, np.sqrt(variance))


def p_value(first: Proportions, second: Proportions) -> Floats:
    """Test for equal rates: by the pooled z, or by Fisher's exact test where an expected count is small."""
    total = first.size + second.size
    rarer = np.minimum(first.hits + second.hits, first.misses + second.misses)
    exact = (np.minimum(first.size, second.size) * rarer < SMALL_CELL * total) & (first.size * second.size > 0)
    p = np.asarray(2 * ndtr(-np.abs(pooled_z(first, second))))
    if exact.any():
        cells = [[first.hits, first.misses], [second.hits, second.misses]]
        p[exact] = _fisher(np.rint(np.round(np.array(cells)[..., exact], 6)))
    return p


def _fisher(tables: Floats) -> Floats:
    """Test tables indexed [row, column, table], following the cell that has the smallest expected count."""
    rows, columns, each = tables.sum(axis=1), tables.sum(axis=0), np.arange(tables.shape[2])
    seen = tables[rows.argmin(axis=0), columns.argmin(axis=0), each]
    drawn, marked, total = rows.min(axis=0), columns.min(axis=0), rows.sum(axis=0)

    def log_chance(count: Floats) -> Floats:
        """Up to a constant. An impossible count meets a pole of the gamma function, and gets minus infinity."""
        cells = (count, drawn - count, marked - count, total - drawn - marked + count)
        return np.asarray(-sum(gammaln(cell + 1) for cell in cells))

    # That cell's mean is small, so only the counts near 0 and just past the observed one carry any chance.
    steps = np.arange(_TAIL_TERMS, dtype=np.float64)[:, None]
    logs = np.concatenate([log_chance(steps), log_chance(np.maximum(seen, _TAIL_TERMS) + steps)])
    chances = np.exp(logs - logs.max(axis=0))
    return np.asarray((chances * (logs <= log_chance(seen) + 1e-6)).sum(axis=0) / chances.sum(axis=0))


def compare_by_ratio(rates: Proportions, group: Codes, other: Codes) -> tuple[Floats, Floats, Floats, Floats]:
    """Return one rate over another, its interval and the p-value. Over a rate of 0, any other is infinite."""
    first, second = rates[group], rates[other]
    unbounded = (second.rate == 0) & (first.rate > 0)
    low, high = ratio_interval(first, second)
    low = np.where(unbounded, _least_ratio(first, second), low) if unbounded.any() else low
    return np.where(unbounded, np.inf, divide(first.rate, second.rate)), low, high, p_value(first, second)


def compare_by_difference(rates: Proportions, group: Codes, other: Codes) -> tuple[Floats, Floats, Floats, Floats]:
    """Return one rate less another, its interval and the p-value."""
    first, second = rates[group], rates[other]
    return first.rate - second.rate, *difference_interval(first, second), p_value(first, second)


def odds_ratio(first: Proportions, second: Proportions) -> tuple[Floats, Interval]:
    """Return the first's odds over the second's, with Woolf's interval."""
    ratio = divide(first.hits * second.misses, first.misses * second.hits)
    variance = sum(divide(1, cell) for cell in (first.hits, first.misses, second.hits, second.misses))
    with np.errstate(over="ignore"):
        factor = np.exp(first.z * np.sqrt(variance))
    return ratio, (ratio / factor, ratio * factor)
