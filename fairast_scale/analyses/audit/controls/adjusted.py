"""From a table's regression to its adjusted gaps, with their intervals and tests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fairast_scale.analyses.audit.amounts import gap_checks
from fairast_scale.analyses.audit.controls.fits import TableFit
from fairast_scale.analyses.audit.options import IMPACT_RATIO, RELATIVE_GAP, STANDARDIZED_GAP, UNFAVORABLE_RATIO
from fairast_scale.analyses.audit.rates import ratio_checks
from fairast_scale.analyses.audit.topic import Columns, Figures, finite
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.comparisons import Contrast, MultipleComparisons, best_of_slice
from fairast_scale.stats.inference import Proportions, odds_ratio
from fairast_scale.stats.means import Difference
from fairast_scale.stats.regression.fit import DETERMINED_GROUP, DETERMINED_OUTCOME, ONE_OUTCOME, TOO_FEW_ROWS
from fairast_scale.stats.verdicts import Assessment

_UNBOUNDED = 100.0**2
"""A variance of log odds past which a coefficient is on its way to infinity."""

Figure = tuple[Floats, Floats, Floats, Floats]


@dataclass(frozen=True)
class _Adjusted:
    fit: TableFit
    size: Floats
    """Each group's effective rows."""

    def count_tests(self, comparisons: MultipleComparisons) -> int:
        return comparisons.count(self.size, all_pairs=True)

    @cached_property
    def estimates(self) -> Floats:
        regression = self.fit.regression
        return np.full(2 * len(self.size), np.nan) if isinstance(regression, str) else regression.estimates

    def obstacle(self, group: Codes, other: Codes) -> Floats:
        """Return why each pair has no adjusted gap, or None."""
        regression = self.fit.regression
        if isinstance(regression, str):
            return np.full(len(group), regression, object)
        labels, settled = regression.comparable, regression.settled[regression.shape.groups]
        unbounded = (_of_difference(regression.model_covariance, group, other) > _UNBOUNDED) & self._of_decisions
        causes = {
            TOO_FEW_ROWS: (self.size[group] == 0) | (self.size[other] == 0),
            DETERMINED_OUTCOME: settled[group] | settled[other] | unbounded | (labels[group] < 0) | (labels[other] < 0),
            DETERMINED_GROUP: labels[group] != labels[other],
        }
        found = np.select(list(causes.values()), list(causes), "").astype(object)
        return np.where(found == "", None, found)  # type: ignore[call-overload]

    @property
    def _of_decisions(self) -> bool:
        return len(self.estimates) > len(self.size)

    def difference(self, group: Codes, other: Codes) -> Difference:
        """Compare two groups' coefficients."""
        regression, size = self.fit.regression, np.minimum(self.size[group], self.size[other])
        if isinstance(regression, str):
            return Difference(size * np.nan, size * np.nan, size * np.nan, size)
        defined = np.where(self.obstacle(group, other).astype(bool), np.nan, 1.0)
        robust, pooled = (
            _of_difference(each, group, other) for each in (regression.covariance, regression.model_covariance)
        )
        # One row is fitted exactly, and so shows nothing of its own error.
        known = np.where(size > 1, defined, np.nan)
        return Difference(
            (self.estimates[group] - self.estimates[other]) * defined, robust * known, pooled * known, size
        )

    def assess(
        self, comparisons: MultipleComparisons, contrast: Contrast, sign: float, higher_is_better: bool
    ) -> Assessment:
        """Others are held only against groups that can be compared with their slice's largest."""
        groups = np.arange(len(self.size))
        usable = ~self.obstacle(groups, groups).astype(bool)
        largest = best_of_slice(comparisons.slice, [usable, self.size])
        level = sign * self.difference(groups, largest).value
        return comparisons.with_all(contrast, level, self.size, higher_is_better)

    def shared_columns(self, reference: Codes) -> Columns:
        groups = np.arange(len(reference))
        obstacle = self.obstacle(groups, reference)
        explained = {
            column: np.where(obstacle.astype(bool), np.nan, parts) for column, parts in self.fit.explained.items()
        }
        return {
            "p_value": np.where(reference == groups, np.nan, self.difference(groups, reference).p_value),
            "raw_gap": np.where(self.size * self.size[reference] > 0, self.fit.raw_gaps, np.nan),
            "explained": explained,
            "unexplained": self.fit.raw_gaps - sum(explained.values()),
            "undefined": obstacle,
        }


def _of_difference(covariance: Floats, first: Codes, second: Codes) -> Floats:
    return np.maximum(covariance[first, first] + covariance[second, second] - 2 * covariance[first, second], 0)


def _columns(assessments: Mapping[str, Assessment]) -> Columns:
    shown = {name: each.reference for name, each in assessments.items()}
    intervals = {name: (finite(each.low), finite(each.high)) for name, each in shown.items()}
    return {**{name: finite(each.value) for name, each in shown.items()}, "intervals": intervals}


@dataclass(frozen=True)
class AdjustedRates(_Adjusted):
    rates: Proportions

    def obstacle(self, group: Codes, other: Codes) -> Floats:
        uniform = (self.rates.hits * self.rates.misses == 0) & (self.size > 0)
        return np.where(uniform[group] | uniform[other], ONE_OUTCOME, super().obstacle(group, other))

    def _odds(self, group: Codes, other: Codes) -> Figure:
        value, low, high, p = self.difference(group, other).contrast()
        with np.errstate(over="ignore"):
            return np.exp(value), np.exp(low), np.exp(high), p

    def _ratio(self, unfavorable: bool, group: Codes, other: Codes) -> Figure:
        """Compare mean predictions. The interval is the delta method's, on the logarithm."""
        difference, regression = self.difference(group, other), self.fit.regression
        if isinstance(regression, str):
            return difference.contrast()
        at = len(self.size) + np.array([group, other])
        first, second = 1 - self.estimates[at] if unfavorable else self.estimates[at]
        of_first, of_second, shared = (regression.covariance[at[i], at[j]] for i, j in ((0, 0), (1, 1), (0, 1)))
        variance = divide(of_first, first**2) + divide(of_second, second**2) - 2 * divide(shared, first * second)
        ratio = np.where(np.isnan(difference.value), np.nan, divide(first, second))
        with np.errstate(over="ignore"):
            factor = np.exp(difference.margin(np.where(np.isnan(difference.variance), np.nan, variance)))
        return ratio, ratio / factor, ratio * factor, difference.cautious_p_value

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        ratios = {
            IMPACT_RATIO: self.assess(comparisons, partial(self._ratio, False), 1, higher_is_better=True),
            UNFAVORABLE_RATIO: self.assess(comparisons, partial(self._ratio, True), -1, higher_is_better=False),
        }
        odds = self.assess(comparisons, self._odds, 1, higher_is_better=True)
        control = {**_columns({"odds_ratio": odds, **ratios}), **self.shared_columns(comparisons.reference)}
        raw, interval = odds_ratio(self.rates, self.rates[comparisons.reference])
        control["raw_odds_ratio"] = raw
        control["intervals"]["raw_odds_ratio"] = tuple(np.where(comparisons.is_reference, raw, end) for end in interval)
        groups = np.arange(len(self.size))
        predicted = self.estimates[len(self.size) :]
        control["selection_rate"] = np.where(self.obstacle(groups, groups).astype(bool), np.nan, predicted)
        assessments = {f"adjusted_{name}": each for name, each in ratios.items()}
        columns = {"control": control, "adjusted_p_values": {n: e.reference.adjusted_p for n, e in assessments.items()}}
        return Figures(columns, {**assessments, "odds_ratio": odds}, ratio_checks(limits, both_ways, "adjusted_"))


@dataclass(frozen=True)
class AdjustedAmounts(_Adjusted):
    means: Floats
    weight: Floats
    deviation: float
    """The standard deviation of what the regression predicts."""
    log: bool
    lower_is_better: bool

    def _gap(self, scale: float, group: Codes, other: Codes) -> Figure:
        return self.difference(group, other).contrast(scale)

    def _relative(self, group: Codes, other: Codes) -> Figure:
        if not self.log:
            return self.difference(group, other).contrast(np.abs(self.means[other]))
        value, low, high, p = self.difference(group, other).contrast()
        with np.errstate(over="ignore"):
            return np.expm1(value), np.expm1(low), np.expm1(high), p

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        contrasts: dict[str, Contrast] = {
            "gap": partial(self._gap, 1.0),
            RELATIVE_GAP: self._relative,
            STANDARDIZED_GAP: partial(self._gap, self.deviation),
        }
        gaps = {name: self.assess(comparisons, each, 1, not self.lower_is_better) for name, each in contrasts.items()}
        control = {**_columns(gaps), **self.shared_columns(comparisons.reference)}
        control["standard_error"] = np.sqrt(self.difference(np.arange(len(self.size)), comparisons.reference).variance)
        change = self.means * np.expm1(-control["unexplained"]) if self.log else -control["unexplained"]
        control["cost_to_close"] = np.maximum(-change if self.lower_is_better else change, 0) * self.weight
        assessments = {f"adjusted_{name}": each for name, each in gaps.items()}
        checks = gap_checks(limits, both_ways, self.lower_is_better, "adjusted_")
        columns = {
            "control": control,
            "adjusted_p_values": {name: assessments[name].reference.adjusted_p for name in checks},
        }
        return Figures(columns, assessments, checks)
