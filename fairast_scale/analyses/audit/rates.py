"""Selection rates and error rates, with their intervals and tests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairast_scale.analyses.audit.counts import Sums
from fairast_scale.analyses.audit.options import COMPLEMENTS, EQUALIZED_ODDS, IMPACT_RATIO, UNFAVORABLE_RATIO
from fairast_scale.analyses.audit.topic import Check, Columns, Figures, finite, ratio_range
from fairast_scale.arrays import Flags
from fairast_scale.stats.comparisons import MultipleComparisons
from fairast_scale.stats.inference import Proportions, compare_by_difference, compare_by_ratio, p_value, pooled_z
from fairast_scale.stats.verdicts import Assessment, Range, mean_of_gaps


def assess_ratio(rates: Proportions, comparisons: MultipleComparisons, higher_is_better: bool = True) -> Assessment:
    return comparisons.with_all(partial(compare_by_ratio, rates), rates.rate, rates.size, higher_is_better)


def ratio_checks(limits: Mapping[str, float], both_ways: Flags, prefix: str = "") -> dict[str, Check]:
    impact, unfavorable = prefix + IMPACT_RATIO, prefix + UNFAVORABLE_RATIO
    return {
        impact: Check(impact, ratio_range(limits[IMPACT_RATIO], both_ways)),
        unfavorable: Check(unfavorable, Range(most=limits[UNFAVORABLE_RATIO]), delays_pass=False),
    }


@dataclass(frozen=True)
class SelectionRates:
    rates: Proportions

    def count_tests(self, comparisons: MultipleComparisons) -> int:
        """The impact ratio and the unfavourable ratio share one test, of equal rates."""
        return comparisons.count(self.rates.size, all_pairs=True)

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        rates, references = self.rates, self.rates[comparisons.reference]
        ratios = {
            IMPACT_RATIO: assess_ratio(rates, comparisons),
            UNFAVORABLE_RATIO: assess_ratio(rates.complement, comparisons, higher_is_better=False),
        }
        shown = {name: each.reference for name, each in ratios.items()}
        compared = (comparisons.reference >= 0) & ~comparisons.is_reference
        columns = {
            "selection_rate": rates.rate,
            **{name: finite(each.value) for name, each in shown.items()},
            "z": np.where(compared, pooled_z(rates, references), np.nan),
            "p_value": np.where(compared, p_value(rates, references), np.nan),
            "counts": {"selection_rate": counts_of(rates)},
            "intervals": {"selection_rate": rates.interval} | {name: (e.low, e.high) for name, e in shown.items()},
            "adjusted_p_values": {name: each.adjusted_p for name, each in shown.items()},
        }
        level = comparisons.alone(rates.rate, rates.interval, rates.size)
        return Figures(columns, {"selection_rate": level, **ratios}, ratio_checks(limits, both_ways))


@dataclass(frozen=True)
class ErrorRates:
    sums: Sums

    def count_tests(self, comparisons: MultipleComparisons) -> int:
        return sum(comparisons.count(self.sums.error_rate(name).size, all_pairs=False) for name in COMPLEMENTS)

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        sums = self.sums
        # With labels for the accepted alone, every TPR is 1 and every gap a false 0.
        sound = sums.well_labelled & sums.well_labelled[comparisons.reference]
        columns: Columns = {name: {} for name in ("counts", "intervals", "gaps", "adjusted_p_values")}
        gaps, assessments, checks = {}, {}, {}
        for tested, complement in COMPLEMENTS.items():
            rates = sums.error_rate(tested)
            gaps[tested] = comparisons.with_reference(partial(compare_by_difference, rates), rates.size, sound)
            gap = gaps[tested].reference
            mirrored = {tested: (gap.value, gap.low, gap.high), complement: (0 - gap.value, 0 - gap.high, 0 - gap.low)}
            for name, (value, low, high) in mirrored.items():
                rates = sums.error_rate(name)
                columns[name], columns["counts"][name], columns["gaps"][name] = rates.rate, counts_of(rates), value
                columns["intervals"] |= {name: rates.interval, f"{name}_gap": (low, high)}
                columns["adjusted_p_values"][name] = gap.adjusted_p
                assessments[name] = comparisons.alone(rates.rate, rates.interval, rates.size, sound)
                assessments[f"{name}_gap"] = mean_of_gaps([gaps[tested]])
                checks[name] = Check(f"{name}_gap", Range(most=limits[tested]), listed=name == tested)
        assessments[EQUALIZED_ODDS] = mean_of_gaps([gaps["tpr"], gaps["fpr"]])
        checks[EQUALIZED_ODDS] = Check(EQUALIZED_ODDS, Range(most=limits[EQUALIZED_ODDS]))
        columns["gaps"][EQUALIZED_ODDS] = assessments[EQUALIZED_ODDS].reference.value
        columns["label_coverage"] = {"favorable": sums.coverage[:, 1], "unfavorable": sums.coverage[:, 0]}
        return Figures(columns, assessments, checks)


def counts_of(rates: Proportions) -> tuple[Any, Any]:
    whole = (rates.hits % 1 == 0).all() and (rates.size % 1 == 0).all()
    return (rates.hits.astype(np.int64), rates.size.astype(np.int64)) if whole else (rates.hits, rates.size)
