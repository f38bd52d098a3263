"""All the measures of one model, and their intervals, from its counts indexed [group, truth, decision]."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.gaps import GROUP_MEASURES, between_sides, distance, spread, views, worst_pair
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate

RESAMPLES = 400
_PERFORMANCE = {
    "f1": "f1",
    "precision": "ppv",
    "recall": "tpr",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "selection_rate": "selection_rate",
}


@dataclass(frozen=True)
class GroupContrast:
    """Which groups are compared with which."""

    sides: Codes
    """For each group: 1 privileged, 0 unprivileged, or -1."""
    judged: Flags

    def by_side(self, counts: Floats) -> Floats:
        return np.stack([counts[..., np.flatnonzero(self.sides == side), :, :].sum(axis=-3) for side in (0, 1)], -3)

    def by_judged(self, counts: Floats) -> Floats:
        """Return the counts of the groups that are large enough to judge, or of the sides if fewer than two are."""
        return counts[..., np.flatnonzero(self.judged), :, :] if self.judged.sum() >= 2 else self.by_side(counts)

    def measures(self, counts: Floats) -> dict[str, Any]:
        overall, sides, judged = counts.sum(axis=0), self.by_side(counts), self.by_judged(counts)
        unprivileged, privileged = rate(sides, "balanced_accuracy").tolist()
        return {
            **{str(measure): float(between_sides(sides, measure)) for measure in GROUP_MEASURES},
            **{name: float(rate(overall, formula)) for name, formula in _PERFORMANCE.items()},
            "balanced_accuracy_privileged": privileged,
            "balanced_accuracy_unprivileged": unprivileged,
            "worst_group": {str(measure): float(worst_pair(judged, measure)) for measure in GROUP_MEASURES},
        }

    def intervals(self, counts: Floats, seed: int) -> dict[str, tuple[float, float]]:
        """Return 95% bootstrap intervals, which cover the sampling of the test rows but not of the training rows."""
        sides = self.by_side(counts)
        pooled = np.concatenate([sides, (counts.sum(axis=0) - sides.sum(axis=0)).clip(min=0)[None]])
        resampled = _resample(pooled, seed)
        found = {name: _percentiles(rate(resampled.sum(axis=1), formula)) for name, formula in _PERFORMANCE.items()}
        found["SP"] = _percentiles(between_sides(resampled[:, :2], Measure.SP))
        return found | {str(each): distance_interval(sides, each, seed) for each in GROUP_MEASURES[1:]}


def distance_interval(counts: Floats, measure: Measure, seed: int) -> tuple[float, float]:
    """Return a 95% interval for the worst pair's distance from the optimum.

    Percentiles of an absolute gap could never include 0. But a spread moves by no more than the
    spread of its errors, so that is what is resampled.
    """
    resampled, observed = views(_resample(counts, seed), measure), views(counts, measure)
    if measure is Measure.SP:
        resampled, observed = np.log(resampled + 1e-9), np.log(observed + 1e-9)
    margin = _percentiles(spread(resampled - observed), (0, 95))[1]
    ends = np.maximum(spread(observed) + np.array([-margin, margin]), 0)
    low, high = 1 - np.exp(-ends) if measure is Measure.SP else np.minimum(ends, 1)
    return (float(low), float(high)) if not np.isnan(distance(counts, measure)) else (np.nan, np.nan)


def _resample(counts: Floats, seed: int) -> Floats:
    return np.random.default_rng(seed).gamma(counts.clip(min=0), size=(RESAMPLES, *counts.shape))


def _percentiles(values: Floats, at: tuple[float, float] = (2.5, 97.5)) -> tuple[float, float]:
    defined = values[~np.isnan(values)]
    low, high = np.percentile(defined, at) if len(defined) else (np.nan, np.nan)
    return float(low), float(high)
