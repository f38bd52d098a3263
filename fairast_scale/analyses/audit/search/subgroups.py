"""Find where a protected group fares worst against others in the same circumstances, then check on fresh rows.

Comparing within the same conditions keeps the search from merely rediscovering that low incomes are refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairast_scale.analyses.audit.result import Subgroup
from fairast_scale.analyses.audit.search.conditions import Coded
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.inference import ALPHA, Proportions, p_value, ratio_interval

MOST_GROUPS = 24
MOST_CONDITIONS = 3
MOST_REPORTED = 5
LEAST_ROWS = 20
"""On each side of a grouping, in the half that is searched."""
CONFIRMATION_ALPHA = 0.005
"""For each measure. It is strict, so that the search adds little to the audit's chance of a false alarm."""
CAUTION = 3.0
"""Gaps are ranked less this many standard errors, so that a small noisy one does not win."""
LEAST_GAIN = 1.15
"""How much wider a condition must make the gap to be worth a reader's attention."""


@dataclass(frozen=True)
class _Candidate:
    protected: Coded
    level: int
    conditions: tuple[tuple[Coded, int], ...]
    priority: float

    def context(self) -> Flags:
        met = np.ones(len(self.protected.codes), bool)
        for feature, condition in self.conditions:
            met &= feature.meets(condition)
        return met

    @property
    def member(self) -> Flags:
        return np.asarray(self.protected.codes == self.level)


@dataclass(frozen=True)
class SubgroupSearch:
    protected: Sequence[Coded]
    features: Sequence[Coded]
    selected: Flags
    weights: Floats
    first_half: Flags
    copies: Codes
    """The rows that each row's person has in the sample."""

    def run(self, rows: Flags, measure: str, limit: float) -> list[Subgroup]:
        """Search the given rows. ``limit`` bounds the ratio of selection rates, or the gap in another rate."""
        searched, fresh = rows & self.first_half, rows & ~self.first_half
        grown = [self._grow(feature, level, searched) for feature, level in self._largest_groups(searched)]
        finalists = _distinct(sorted((each for each in grown if each.priority > 0), key=lambda each: -each.priority))
        checked = [self._check(each, fresh, measure, len(finalists)) for each in finalists]
        return [
            each
            for each in checked
            if each.adjusted_p_value < CONFIRMATION_ALPHA
            and (each.ratio < limit if measure == "selection_rate" else each.others_rate - each.rate > limit)
        ]

    def _largest_groups(self, rows: Flags) -> list[tuple[Coded, int]]:
        sized = [
            (size, feature, level)
            for feature in self.protected
            for level, size in enumerate(np.bincount(feature.codes[rows])[: len(feature.values)])
            if size >= LEAST_ROWS
        ]
        return [(feature, level) for _, feature, level in sorted(sized, key=lambda each: -each[0])[:MOST_GROUPS]]

    def _grow(self, protected: Coded, level: int, rows: Flags) -> _Candidate:
        """Add conditions greedily, and keep them up to the last one that widened the gap significantly."""
        side = 2 * (protected.codes == level) + self.selected
        at = np.flatnonzero(rows & (protected.codes < len(protected.values)))
        others = [each for each in (*self.protected, *self.features) if each is not protected]
        path: tuple[tuple[Coded, int], ...] = ()
        best = _Candidate(protected, level, path, self._priority(side, at))
        while others and len(path) < MOST_CONDITIONS:
            conditions, z = _widening(others, at, side[at], self.weights[at])
            if z.max() <= 0:
                break
            feature, condition = others[conditions[z.argmax(), 0]], int(conditions[z.argmax(), 1])
            path, at = (*path, (feature, condition)), at[feature.meets(condition)[at]]
            significant = z.max() > -ndtri(ALPHA / MOST_GROUPS / np.count_nonzero(z))
            if significant and (priority := self._priority(side, at)) > LEAST_GAIN * max(best.priority, 0):
                best = _Candidate(protected, level, path, priority)
        return best

    def _priority(self, side: Codes, at: Codes) -> float:
        gap, variance, ample = _gaps(_totals(side[at], self.weights[at]))
        return float((gap - CAUTION * np.sqrt(variance))[0, 0]) if ample[0] else -np.inf

    def _check(self, candidate: _Candidate, rows: Flags, measure: str, n_checked: int) -> Subgroup:
        protected = candidate.protected
        at = np.flatnonzero(rows & candidate.context() & (protected.codes < len(protected.values)))
        member = candidate.member[at]
        side, weights = 2 * member + self.selected[at], self.weights[at]
        sums = _totals(side, weights)
        sums[..., 1] = np.bincount(side, weights**2 * self.copies[at], 4).reshape(2, 2)
        rates = _rates(sums)
        others, members = rates[:, 0], rates[:, 1]
        low, high = ratio_interval(members, others)
        return Subgroup(
            values={protected.column: protected.values[candidate.level]},
            conditions=tuple(feature.describe(condition) for feature, condition in candidate.conditions),
            measure=measure,
            rows=int(member.sum()),
            rate=members.rate.item(),
            others_rows=int((~member).sum()),
            others_rate=others.rate.item(),
            ratio=divide(members.rate, others.rate).item(),
            interval=(low.item(), high.item()),
            adjusted_p_value=np.minimum(p_value(members, others) * n_checked, 1).item(),
        )


def _sums(codes: Codes, n_codes: int, side: Codes, weights: Floats) -> Floats:
    """Return [code, member, selected] -> the sums of w and w²."""
    slot = 4 * codes + side
    sums = [np.bincount(slot, each, 4 * n_codes) for each in (weights, weights**2)]
    return np.stack(sums, axis=-1).reshape(n_codes, 2, 2, 2).astype(np.float64)


def _totals(side: Codes, weights: Floats) -> Floats:
    return _sums(np.zeros(len(side), np.intp), 1, side, weights)


def _rates(sums: Floats) -> Proportions:
    return Proportions.weighted(sums[..., 1, 0], sums[..., 0].sum(axis=-1), sums[..., 1].sum(axis=-1))


def _gaps(sums: Floats) -> tuple[Floats, Floats, Flags]:
    """Return [scale, code] -> the others' rate less the members', its variance, and whether both sides have rows.

    The scales are the plain one and the logarithmic one. Two added rows keep a rate off 0 and 1 (Agresti and Caffo).
    """
    rates = _rates(sums)
    rate = (rates.hits + 1) / (rates.size + 2)
    variance = rate * (1 - rate) / (rates.size + 2)
    scaled, variances = np.stack([rate, np.log(rate)]), np.stack([variance, variance / rate**2])
    return scaled[..., 0] - scaled[..., 1], variances.sum(axis=-1), np.asarray(rates.size.min(axis=1) >= LEAST_ROWS)


def _widening(features: Sequence[Coded], at: Codes, side: Codes, weights: Floats) -> tuple[Codes, Floats]:
    """List each (feature, condition), and the z of the gap where it holds against the gap elsewhere; 0 if untestable.

    That is the lesser of the two scales', since one handicap looks larger on either wherever rates are high or low.
    """
    pieces = [each.sums(_sums(each.codes[at], len(each.values) + 1, side, weights)) for each in features]
    sums, sizes = np.concatenate(pieces), [len(piece) for piece in pieces]
    conditions = np.column_stack([np.repeat(np.arange(len(sizes)), sizes), np.concatenate([*map(np.arange, sizes)])])
    inside, inside_variance, inside_ample = _gaps(sums)
    outside, outside_variance, outside_ample = _gaps(np.maximum(_totals(side, weights) - sums, 0))
    z = (inside - outside) / np.sqrt(inside_variance + outside_variance)
    return conditions, np.where(inside_ample & outside_ample, z.min(axis=0), 0)


def _distinct(candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Drop each candidate whose members are mostly those of better ones."""
    kept: list[_Candidate] = []
    covered: Flags | bool = False
    for candidate in candidates:
        members = candidate.member & candidate.context()
        if len(kept) < MOST_REPORTED and 2 * (members & covered).sum() < members.sum():
            kept.append(candidate)
            covered = members | covered
    return kept
