"""From the sums of a comparison to its table of rates, intervals, tests and verdicts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.analyses.audit.comparison import Comparison
from fairast_scale.analyses.audit.options import COMPLEMENTS, EQUALIZED_ODDS, IMPACT_RATIO
from fairast_scale.analyses.audit.result import GroupAudit, GroupTable
from fairast_scale.arrays import Flags, Floats, divide
from fairast_scale.stats.inference import (
    Interval,
    Proportions,
    difference_interval,
    p_value,
    pooled_z,
    ratio_interval,
)
from fairast_scale.stats.verdicts import LEAST_TO_PASS, Evidence, judge_gaps, judge_ratio, overall

Columns = dict[str, Any]
"""Fields of `GroupAudit`, each an array with an entry for every group, or a dictionary of such."""


@dataclass(frozen=True)
class _Tests:
    """Tests the groups of one table against their references."""

    comparison: Comparison
    correction: int

    def references(self, rates: Proportions) -> Proportions:
        """Return each group's reference. An index of -1 finds the empty one that is appended here."""
        return Proportions(np.append(rates.hits, 0), np.append(rates.size, 0))[self.comparison.reference]

    def of_others(self, figures: Floats) -> Floats:
        return np.where(self.comparison.is_reference, np.nan, figures)

    def evidence(
        self,
        rates: Proportions,
        contrast: Callable[[Floats, Floats], Floats],
        interval: Callable[[Proportions, Proportions], Interval],
        sound: Flags,
    ) -> tuple[Evidence, Floats]:
        """Return the evidence on one rate, and its p-values before correction."""
        comparison, references = self.comparison, self.references(rates)
        value, p = contrast(rates.rate, references.rate), self.of_others(p_value(rates, references))
        low, high = (np.where(comparison.is_reference, value, end) for end in interval(rates, references))
        # A reference that nobody can be compared with has not passed anything.
        rivals = np.bincount(comparison.slice, comparison.compared & comparison.known & (rates.size > 0))
        ample = np.minimum(rates.size, references.size) >= LEAST_TO_PASS
        ample &= comparison.compared | (rivals[comparison.slice] > 0)
        return Evidence(value, (low, high), np.minimum(p * self.correction, 1), ample, sound), p


def build_table(
    comparison: Comparison, labelled: bool, n_tables: int, limits: Mapping[str, float], extras: Columns
) -> GroupTable:
    """The tables of an audit share its 5% chance of a false alarm equally, as do the tests within a table."""
    sums, groups = comparison.sums, comparison.groups
    tested = [sums.selection, *(sums.error_rate(name) for name in COMPLEMENTS if labelled)]
    n_tests = sum(comparison.count(rates.size > 0) for rates in tested)
    tests = _Tests(comparison, max(1, n_tests) * n_tables)
    columns = {**_selection_columns(tests, limits), **extras}
    if labelled:
        for name, column in _error_columns(tests, limits).items():
            columns[name] = {**columns[name], **column} if name in columns else column
    entries = [
        GroupAudit(values=groups.values(group), verdict=overall(entry["verdicts"].values()), **entry)
        for group, entry in enumerate(_transpose(columns))
    ]
    return GroupTable(
        by=tuple(groups.columns), within=tuple(comparison.within), correction=tests.correction, groups=tuple(entries)
    )


def _selection_columns(tests: _Tests, limits: Mapping[str, float]) -> Columns:
    comparison = tests.comparison
    rates = comparison.sums.selection
    references = tests.references(rates)
    ratio, p = tests.evidence(rates, divide, ratio_interval, np.ones(len(rates.size), bool))
    both_ways = comparison.named & comparison.known
    return {
        "rows": comparison.sums.group_rows,
        "reference": comparison.is_reference,
        "large_enough": comparison.large_enough,
        "selection_rate": rates.rate,
        IMPACT_RATIO: ratio.value,
        "unfavorable_ratio": divide(1 - rates.rate, 1 - references.rate),
        "z": tests.of_others(pooled_z(rates, references)),
        "p_value": p,
        "counts": {"selection_rate": _counts(rates)},
        "intervals": {"selection_rate": rates.interval, IMPACT_RATIO: ratio.interval},
        "adjusted_p_values": {IMPACT_RATIO: ratio.adjusted_p},
        "verdicts": {IMPACT_RATIO: judge_ratio(ratio, limits[IMPACT_RATIO], both_ways, references.rate == 0)},
    }


def _error_columns(tests: _Tests, limits: Mapping[str, float]) -> Columns:
    sums = tests.comparison.sums
    sound = sums.well_labelled & sums.well_labelled[tests.comparison.reference]
    columns: Columns = {name: {} for name in ("counts", "intervals", "gaps", "adjusted_p_values", "verdicts")}
    gaps = {}
    for tested, complement in COMPLEMENTS.items():
        gap = gaps[tested] = tests.evidence(sums.error_rate(tested), np.subtract, difference_interval, sound)[0]
        low, high = gap.interval
        for name, value, interval in (
            (tested, gap.value, (low, high)),
            (complement, 0 - gap.value, (0 - high, 0 - low)),
        ):
            rates = sums.error_rate(name)
            columns[name], columns["counts"][name], columns["gaps"][name] = rates.rate, _counts(rates), value
            columns["intervals"] |= {name: rates.interval, f"{name}_gap": interval}
            columns["adjusted_p_values"][name] = gap.adjusted_p
            columns["verdicts"][name] = judge_gaps([gap], limits[tested])
    columns["gaps"][EQUALIZED_ODDS] = (np.abs(gaps["tpr"].value) + np.abs(gaps["fpr"].value)) / 2
    columns["verdicts"][EQUALIZED_ODDS] = judge_gaps([gaps["tpr"], gaps["fpr"]], limits[EQUALIZED_ODDS])
    columns["label_coverage"] = {"favorable": sums.coverage[:, 1], "unfavorable": sums.coverage[:, 0]}
    return columns


def _counts(rates: Proportions) -> tuple[Any, Any]:
    whole = (rates.hits % 1 == 0).all() and (rates.size % 1 == 0).all()
    return (rates.hits.astype(np.int64), rates.size.astype(np.int64)) if whole else (rates.hits, rates.size)


def _transpose(column: Any) -> list[Any]:
    """Turn nested dictionaries and tuples of arrays into a list that has the same nesting in each entry."""
    if isinstance(column, dict):
        return [dict(zip(column, entry, strict=True)) for entry in _transpose(tuple(column.values()))]
    if isinstance(column, tuple):
        return list(zip(*map(_transpose, column), strict=True))
    return list(column.tolist())
