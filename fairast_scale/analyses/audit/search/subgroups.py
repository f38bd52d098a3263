"""Find where a protected group fares worst against others in the same circumstances, then check on fresh rows.

Comparing within the same conditions keeps the search from merely rediscovering that low incomes are refused.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from fairast_scale.analyses.audit.options import IMPACT_RATIO, UNFAVORABLE_RATIO
from fairast_scale.analyses.audit.result import Subgroup
from fairast_scale.analyses.audit.search.conditions import Coded, Conditions
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.inference import ALPHA, Proportions, compare_by_ratio
from fairast_scale.stats.verdicts import Range

MOST_GROUPS = 24
MOST_CONDITIONS = 3
MOST_REPORTED = 5
LEAST_ROWS = 20
"""On each side of a comparison, in the half that is searched."""
CONFIRMATION_ALPHA = 0.005
"""For each measure. It is strict, so that the search adds little to the audit's chance of a false alarm."""
CAUTION = 3.0
"""Gaps are ranked less this many standard errors, so that a small noisy one does not win."""
PROMISING = 2.5
"""The z that a condition needs to be built on. The best of hundreds that are noise is about as high."""
LEAST_GAIN = 1.15
"""How much wider a condition must make the gap to be worth a reader's attention."""


@dataclass(frozen=True)
class _Candidate:
    protected: int
    level: int
    conditions: tuple[int, ...]
    priority: float


@dataclass(frozen=True)
class _Splits:
    """What each condition would make of some rows."""

    z: Floats
    """For the gap where it holds being the wider; 0 if untestable."""
    priority: Floats

    @cached_property
    def significant(self) -> Flags:
        return np.asarray(self.z > -ndtri(ALPHA / MOST_GROUPS / max(1, int(np.count_nonzero(self.z)))))


@dataclass(frozen=True)
class SubgroupSearch:
    conditions: Conditions
    """On the protected columns, which come first, and on the features."""
    n_protected: int
    weights: Floats | None
    first_half: Flags
    copies: Codes
    """The rows that each row's person has in the sample."""

    def run(self, rows: Flags, measure: str, limits: Mapping[str, float]) -> list[Subgroup]:
        """Search the given rows, for ``selection_rate`` or, among those with a favourable label, ``tpr``."""
        searched, fresh = rows & self.first_half, rows & ~self.first_half
        grown = [
            each for at, levels in self._largest_groups(searched).items() for each in self._grow(at, levels, searched)
        ]
        finalists = self._distinct(
            sorted((each for each in grown if each.priority > 0), key=lambda each: -each.priority)
        )
        checked = [self._check(each, fresh, measure, len(finalists)) for each in finalists]
        return [each for each in checked if each.adjusted_p_value < CONFIRMATION_ALPHA and _is_past(each, limits)]

    def _largest_groups(self, rows: Flags) -> dict[int, list[int]]:
        sized = [
            (-size, at, level)
            for at, column in enumerate(self.conditions.columns[: self.n_protected])
            for level, size in enumerate(np.bincount(column.codes.compress(rows))[: len(column.values)])
            if size >= LEAST_ROWS
        ]
        levels: dict[int, list[int]] = {}
        for _, at, level in sorted(sized)[:MOST_GROUPS]:
            levels.setdefault(at, []).append(level)
        return levels

    def _grow(self, protected: int, levels: Sequence[int], rows: Flags) -> list[_Candidate]:
        """Start from the best condition, and from its siblings: equal totals can hide a gap in every grade."""
        column: Coded = self.conditions.columns[protected]
        at = np.flatnonzero(rows & column.known)
        everyone, found = self._sums(at), []
        for level in levels:
            member = column.codes == level
            # Adding up the smaller side is enough, as the other is what it leaves.
            of_members = 2 * np.count_nonzero(member.take(at)) <= len(at)
            some = self._sums(at.compress(member.take(at) == of_members))
            sums = np.stack([everyone - some, some] if of_members else [some, everyone - some], axis=1)
            whole = _Candidate(protected, level, (), float(_priority(*_gaps(sums[-1:]))[0]))
            splits = self._splits(sums, protected)
            found += [self._extend(whole, splits, first, member, at) for first in self._starts(splits)] or [whole]
        return found

    def _starts(self, splits: _Splits) -> list[int]:
        starts = [int(splits.z.argmax())] if splits.z.max() > PROMISING else []
        free = splits.significant.copy()
        while starts and len(starts) < MOST_REPORTED:
            if not (free := free & self.conditions.excluded_by(starts[-1])).any():
                break
            starts.append(int(np.where(free, splits.z, 0).argmax()))
        return starts

    def _extend(self, best: _Candidate, splits: _Splits, condition: int, member: Flags, at: Codes) -> _Candidate:
        """Add conditions greedily, and keep them up to the last one that widened the gap significantly."""
        path: tuple[int, ...] = ()
        while splits.z[condition] > PROMISING:
            path = (*path, condition)
            if splits.significant[condition] and splits.priority[condition] > LEAST_GAIN * max(best.priority, 0):
                best = _Candidate(best.protected, best.level, path, float(splits.priority[condition]))
            if len(path) == MOST_CONDITIONS:
                break
            at = at.compress(self.conditions.meets(condition, at))
            sums = np.stack([self._sums(at.compress(member.take(at) == side)) for side in (False, True)], axis=1)
            splits = self._splits(sums, best.protected)
            condition = int(splits.z.argmax())
        return best

    def _sums(self, at: Codes) -> Floats:
        """Return [condition] -> the weight of the selected, the weight and its square. The last is of all the rows."""
        if self.weights is None:
            return self.conditions.add_up(at)[:, [0, 1, 1]]
        weights = self.weights.take(at)
        return np.column_stack([self.conditions.add_up(at, weights), self.conditions.add_up(at, weights**2)[:, 1]])

    def _splits(self, sums: Floats, protected: int) -> _Splits:
        """Hold the gap where each condition is met against the gap elsewhere, and against that in all these rows.

        Each z is the lesser of two scales', since one handicap looks larger on either wherever rates are high or low.
        """
        inside, variance, ample = _gaps(sums)
        outside, outside_variance, outside_ample = _gaps(np.maximum(sums[-1] - sums, 0))
        against_rest = ((inside - outside) / np.sqrt(variance + outside_variance)).min(axis=0)
        against_all = ((inside - inside[:, -1:]) / np.sqrt(variance + variance[:, -1:])).min(axis=0)
        z = np.maximum(np.where(outside_ample, against_rest, 0), against_all)[:-1]
        return _Splits(
            np.where(ample[:-1] & (self.conditions.column != protected), z, 0), _priority(inside, variance, ample)
        )

    def _context(self, candidate: _Candidate) -> Flags:
        met = self.conditions.columns[candidate.protected].known
        for condition in candidate.conditions:
            met = met & self.conditions.meets(condition, slice(None))
        return met

    def _member(self, candidate: _Candidate) -> Flags:
        return np.asarray(self.conditions.columns[candidate.protected].codes == candidate.level)

    def _distinct(self, candidates: Sequence[_Candidate]) -> list[_Candidate]:
        """Drop each candidate whose members are mostly those of better ones."""
        kept: list[_Candidate] = []
        covered = np.zeros(len(self.conditions.selected), bool)
        for candidate in candidates:
            members = self._member(candidate) & self._context(candidate)
            if len(kept) < MOST_REPORTED and 2 * np.count_nonzero(members & covered) < np.count_nonzero(members):
                kept.append(candidate)
                covered |= members
        return kept

    def _check(self, candidate: _Candidate, rows: Flags, measure: str, n_checked: int) -> Subgroup:
        at = np.flatnonzero(rows & self._context(candidate))
        member, protected = self._member(candidate)[at], self.conditions.columns[candidate.protected]
        weights = np.ones(len(at)) if self.weights is None else self.weights[at]
        amounts = (weights * self.conditions.selected[at], weights, weights**2 * self.copies[at])
        rates = Proportions.weighted(*(np.bincount(member, each, 2).astype(np.float64) for each in amounts))
        pair = np.array([1]), np.array([0])
        ratio, low, high, p = (each.item() for each in compare_by_ratio(rates, *pair))
        with np.errstate(divide="ignore", invalid="ignore"):
            unfavorable = rates.complement.rate[1] / rates.complement.rate[0]
        return Subgroup(
            values={protected.column: protected.values[candidate.level]},
            conditions=tuple(map(self.conditions.describe, candidate.conditions)),
            measure=measure,
            rows=int(member.sum()),
            rate=rates.rate[1].item(),
            others_rows=int((~member).sum()),
            others_rate=rates.rate[0].item(),
            ratio=ratio,
            interval=(low, high),
            unfavorable_ratio=float(unfavorable),
            adjusted_p_value=float(np.minimum(p * n_checked, 1)),
        )


def _is_past(subgroup: Subgroup, limits: Mapping[str, float]) -> bool:
    if subgroup.measure == "tpr":
        return bool(Range(most=limits["tpr"]).excludes(subgroup.others_rate - subgroup.rate))
    impact, unfavorable = Range(least=limits[IMPACT_RATIO]), Range(most=limits[UNFAVORABLE_RATIO])
    return bool(impact.excludes(subgroup.ratio) or unfavorable.excludes(subgroup.unfavorable_ratio))


def _gaps(sums: Floats) -> tuple[Floats, Floats, Flags]:
    """Return [scale, condition] -> the others' rate less the members', its variance, and whether both sides have rows.

    The scales are the plain one and the logarithmic one. Two added rows keep a rate off 0 and 1 (Agresti and Caffo).
    """
    selected, weight, squared = np.ascontiguousarray(sums.T)
    scale = weight / np.where(squared > 0, squared, 1)
    size = weight * scale
    rate = (selected * scale + 1).clip(max=size + 1) / (size + 2)
    variance, logs = rate * (1 - rate) / (size + 2), np.log(rate)
    variances = np.array([variance.sum(axis=0), (variance / rate**2).sum(axis=0)])
    return np.array([rate[0] - rate[1], logs[0] - logs[1]]), variances, size.min(axis=0) >= LEAST_ROWS


def _priority(gap: Floats, variance: Floats, ample: Flags) -> Floats:
    return np.where(ample, gap[0] - CAUTION * np.sqrt(variance[0]), -np.inf)
