"""Choose how far to apply a correction, and the cut-off. Scaling its trees gives a frontier without another fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairast_scale.algorithms.boosting import held_out_of
from fairast_scale.algorithms.data import Rows
from fairast_scale.algorithms.problem import TunedProblem
from fairast_scale.algorithms.thresholds import SortedScores, quantile_thresholds, smooth, threshold_for_share
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.gaps import noise
from fairast_scale.stats.goal import is_degenerate
from fairast_scale.stats.rates import rate

_COARSE_SCALES = (0.7, 0.85, 1.0, 1.15, 1.4)
_SCALES = (0.0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.85, 0.9, 0.94, 0.97, 1.0, 1.03, 1.06, 1.1, 1.15, 1.2, 1.3, 1.5, 1.8)
_CUTOFFS, _CLEARLY = 120, 2.0
_RATE_SLACK = 0.015
"""People with the same features move together, so few options may come nearer to an approval rate."""
_APART = 4e-6
"""These log-odds are in single precision, so a cut-off must keep clear of them."""
_PRICE_OF_SAFETY = 0.003
"""The utility that may be spent on a wider margin."""
_SPARE_LIFT = 1.2
"""An option stays so far from degenerate, which it might turn out to be on new rows."""


class Stage(NamedTuple):
    """The correction after so many rounds."""

    rounds: int
    sums: Floats
    """Indexed [fold's model, row]."""
    scale: float


@dataclass(frozen=True)
class Strengths:
    """Corrected models, each array indexed by option."""

    scale: Floats
    cutoff: Floats
    """In log-odds."""
    counts: Floats
    shortfall: Floats
    utility: Floats

    @classmethod
    def join(cls, parts: Sequence[Strengths]) -> Strengths:
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def best(self, problem: TunedProblem, tolerance: float) -> int:
        """Give up over half of the lift to meet the tolerance only if the best that keeps half clearly misses it."""
        goal, overall = replace(problem.goal, tolerance=tolerance), self.counts.sum(axis=1)
        lift, off_rate = _SPARE_LIFT * problem.base.lift, problem.misses_approval_rate(overall, _RATE_SLACK)

        def first(met: bool | Flags) -> int:
            return goal.order(self.shortfall, self.utility, is_degenerate(overall, lift, met) | off_rate)[0]

        keeping, meeting = first(False), first(self.shortfall <= tolerance)
        return meeting if self.shortfall[keeping] > tolerance + _CLEARLY * self._error(problem, keeping) else keeping

    def safest(self, problem: TunedProblem) -> int:
        """Return the best option, or one further inside the tolerance if that is cheap, since new rows will vary."""
        tolerance = problem.goal.tolerance
        best = self.best(problem, tolerance)
        room = min(_CLEARLY * self._error(problem, best), tolerance / 2)
        for level in np.linspace(tolerance - room, tolerance, 4)[:-1]:
            safer = self.best(problem, level)
            if self.shortfall[safer] <= level and self.utility[safer] >= self.utility[best] - _PRICE_OF_SAFETY:
                return safer
        return best

    def frontier(self, problem: TunedProblem, chosen: int, base_gap: float) -> dict[int, float]:
        """Return other options and their tolerances: three on the way from the base model's gap, and a stricter one."""
        reached = max(self.shortfall[chosen], problem.goal.tolerance)
        stricter = min(self.shortfall[chosen], problem.goal.tolerance) / 2
        levels = [*np.linspace(max(base_gap, reached), reached, 5)[1:-1], stricter]
        found = {self.best(problem, level): float(level) for level in levels}
        return {option: level for option, level in found.items() if option != chosen}

    def _error(self, problem: TunedProblem, option: int) -> float:
        return float(noise(self.counts[option, np.flatnonzero(problem.judged)], problem.goal.measure))


class Assessor:
    """Counts what a corrected model would do to new rows. Log-odds are indexed [fold's model, row]."""

    def __init__(self, rows: Rows, problem: TunedProblem, start: Floats) -> None:
        self._problem, self._held_out = problem, problem.base.held_out
        self._rows = replace(rows, x=rows.x[:, :0]).take(self._held_out)
        self._fold: Codes = problem.base.fold[self._held_out]
        self._start = start[:, self._held_out]

    def search(self, stages: Sequence[Stage]) -> tuple[Stage, Strengths]:
        """Find the best stage by a rough look at each, and return it with a fine grid of its strengths."""
        rough = [self._scaled(each, each.scale * np.array(_COARSE_SCALES), averaged=False) for each in stages]
        joined = Strengths.join(rough)
        best = joined.best(self._problem, self._problem.goal.tolerance)
        stage = stages[np.repeat(np.arange(len(stages)), [len(each.scale) for each in rough])[best]]
        return stage, self._scaled(stage, joined.scale[best] * np.array(_SCALES), averaged=True)

    def _scaled(self, stage: Stage, scales: Floats, averaged: bool) -> Strengths:
        """With ``averaged``, assess the mean of the folds' models, which is what is kept. Without, save that time."""
        sums = stage.sums[:, self._held_out]
        return Strengths.join([self._at(self._start + scale * sums, scale, averaged) for scale in scales.tolist()])

    def _at(self, logits: Floats, scale: float, averaged: bool) -> Strengths:
        goal, unseen = self._problem.goal, held_out_of(logits, self._fold).astype(np.float64)
        averaged = averaged and len(logits) > 1
        kept = logits.mean(axis=0, dtype=np.float64) if averaged else unseen
        if goal.approval_rate is None:
            cutoffs = quantile_thresholds(kept, _CUTOFFS, apart=_APART)
        else:
            cutoffs = np.array([threshold_for_share(kept, goal.approval_rate, apart=_APART)])
        counts = self._counts(unseen, cutoffs)
        if averaged:
            # Where many rows share a score, the folds' models split them and their mean does not. So count the
            # mean's own decisions, less what the folds' models gain from having seen most of the rows.
            optimism = np.mean([self._counts(each, cutoffs) for each in logits], axis=0) - counts
            counts = (self._counts(kept, cutoffs) - optimism).clip(0, counts.sum(axis=-1, keepdims=True))
        shortfall = np.nan_to_num(self._problem.shortfall(counts), nan=1)
        utility = np.nan_to_num(rate(counts.sum(axis=1), goal.utility))
        # Among so many options, some look good by luck. A cut-off counts as no better than its neighbours.
        shortfall, utility = np.maximum(shortfall, smooth(shortfall, 5)), np.minimum(utility, smooth(utility, 9))
        return Strengths(np.full(len(cutoffs), scale), cutoffs, counts, shortfall, utility)

    def _counts(self, logits: Floats, cutoffs: Floats) -> Floats:
        by_slot = np.broadcast_to(cutoffs[:, None], (len(cutoffs), self._rows.n_groups + 1))
        return SortedScores(self._rows, logits).counts(by_slot)
