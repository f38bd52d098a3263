"""Intervals and tests for differences of means, of regression coefficients, and of quantiles."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.stats.inference import ALPHA, Z

FEW_ROWS = 30
"""Under this, a group's own spread is too uncertain for a large-sample interval."""


@dataclass(frozen=True)
class Difference:
    """One figure less another, elementwise."""

    value: Floats
    variance: Floats
    """From each side's own spread."""
    pooled_variance: Floats
    """If both sides have one spread."""
    size: Floats
    """The effective rows of the smaller side."""
    freedom: Floats | float = np.inf
    """The degrees of freedom of ``variance``."""

    @property
    def cautious_p_value(self) -> Floats:
        """Test with the larger variance and the smaller side's degrees of freedom.

        A small group of skewed amounts that happens to be low also happens to look tight, so by its own spread alone
        it is called a disparity far more often than the test's level.
        """
        return _p_value(self.value, np.maximum(self.variance, self.pooled_variance), self.size - 1)

    @property
    def p_value(self) -> Floats:
        return _p_value(self.value, *self._spread(self.variance))

    def margin(self, variance: Floats | None = None) -> Floats:
        """Return half the width of the 95% interval, or of that of another figure whose variance is given."""
        variance, freedom = self._spread(self.variance if variance is None else variance)
        return np.asarray(stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(np.maximum(variance, 0)))

    def contrast(self, scale: Floats | float = 1.0) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the difference in units of a known scale, its interval, and the p-value for a verdict."""
        value, margin = divide(self.value, scale), divide(self.margin(), scale)
        return value, value - margin, value + margin, self.cautious_p_value

    def _spread(self, variance: Floats) -> tuple[Floats, Floats]:
        few = self.size < FEW_ROWS
        widening = np.where(few, np.fmax(divide(self.pooled_variance, self.variance), 1), 1)
        widened = np.where(few & (self.variance <= 0), self.pooled_variance, variance * widening)
        return widened, np.where(few, self.size - 1, self.freedom)


def _p_value(value: Floats, variance: Floats, freedom: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(value == 0, 0, np.abs(value) / np.sqrt(np.maximum(variance, 0)))
    return np.asarray(2 * stdtr(freedom, -statistic))


@dataclass(frozen=True)
class Means:
    """Each group's mean, with its mean squared deviation and its effective number of rows."""

    mean: Floats
    deviation: Floats
    size: Floats

    @property
    def variance(self) -> Floats:
        """Of each mean."""
        return divide(self.deviation, np.maximum(self.size - 1, 0))

    @property
    def interval(self) -> tuple[Floats, Floats]:
        margin = stdtrit(self.size - 1, 1 - ALPHA / 2) * np.sqrt(self.variance)
        return self.mean - margin, self.mean + margin

    def pooled(self, group: Codes, other: Codes) -> Floats:
        """Return the variance of one row, if both groups have the same."""
        squares = self.deviation * self.size
        return divide(squares[group] + squares[other], np.maximum(self.size[group] + self.size[other] - 2, 0))

    def difference(self, group: Codes, other: Codes) -> Difference:
        """Compare by Welch's t."""
        first, second, sizes = self.variance[group], self.variance[other], self.size[[group, other]]
        spread = divide(first**2, sizes[0] - 1) + divide(second**2, sizes[1] - 1)
        freedom = np.fmax(divide((first + second) ** 2, spread), 1)
        pooled = self.pooled(group, other) * divide(1, sizes).sum(axis=0)
        return Difference(self.mean[group] - self.mean[other], first + second, pooled, sizes.min(axis=0), freedom)

    def relative(self, group: Codes, other: Codes) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the difference as a share of the other's mean, with the delta method's interval."""
        difference, base = self.difference(group, other), np.abs(self.mean[other])
        variance = self.variance[group] + divide(self.mean[group], base) ** 2 * self.variance[other]
        value, margin = divide(difference.value, base), divide(difference.margin(variance), base)
        return value, value - margin, value + margin, difference.cautious_p_value


def quantile_bounds(share: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Return the shares whose quantiles bound a 95% interval, whatever the distribution; NaN if rows are too few."""
    margin = Z * np.sqrt(divide(share * (1 - share), size)) + divide(0.5, size)
    return np.where(share > margin, share - margin, np.nan), np.where(share + margin < 1, share + margin, np.nan)


@dataclass(frozen=True)
class Quantile:
    """One quantile of each group, with its interval."""

    value: Floats
    low: Floats
    high: Floats

    def difference(self, group: Codes, other: Codes) -> tuple[Floats, Floats, Floats, Floats]:
        """The interval is from the two groups' own (MOVER), and the test takes its standard error from that."""
        below, above = self.value - self.low, self.high - self.value
        gap = self.value[group] - self.value[other]
        down, up = np.hypot(below[group], above[other]), np.hypot(above[group], below[other])
        towards_zero = np.where(gap > 0, down, up)
        return gap, gap - down, gap + up, _p_value(gap, (towards_zero / Z) ** 2, np.full(len(gap), np.inf))
