"""All the measures of one model, and their intervals, from its counts indexed [group, truth, decision]."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.gaps import GROUP_MEASURES, between_sides, worst_pair
from fairast_scale.stats.inference import Proportions, Z, difference_interval, ratio_interval
from fairast_scale.stats.rates import fraction, rate
from fairast_scale.stats.worst_pair import distance_interval

_SCORE_RANGES, _WIDEST_LOGIT = 4096, 12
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

    def intervals(self, counts: Floats) -> dict[str, tuple[float, float]]:
        """Return the audit's 95% intervals, which cover the sampling of the test rows but not of the training rows."""
        sides, overall = self.by_side(counts), counts.sum(axis=0, keepdims=True)
        found = {name: _rate_interval(overall, formula) for name, formula in _PERFORMANCE.items()}
        selected = Proportions(*fraction(sides, "selection_rate"))
        found["SP"] = ratio_interval(selected[:1], selected[1:])
        intervals = {name: (float(low[0]), float(high[0])) for name, (low, high) in found.items()}
        return intervals | {str(each): distance_interval(sides, each) for each in GROUP_MEASURES[1:]}


def _rate_interval(counts: Floats, name: str) -> tuple[Floats, Floats]:
    if name == "balanced_accuracy":
        low, high = difference_interval(*(Proportions(*fraction(counts, each)) for each in ("tpr", "fpr")))
        return (1 + low) / 2, (1 + high) / 2
    hits, total = fraction(counts, name)
    if name == "f1":
        # F1 is 2J / (1 + J) of the Jaccard index, which is a proportion.
        low, high = Proportions(hits / 2, total - hits / 2).interval
        return 2 * low / (1 + low), 2 * high / (1 + high)
    return Proportions(hits, total).interval


def score_histogram(scores: Floats, truth: Flags) -> Floats:
    """Count scores from 0 to 1 by [truth, range]. Ranges are even in log-odds, and too narrow to move an AUC."""
    held = np.nan_to_num(scores).clip(1e-12, 1 - 1e-12)
    ranges = ((np.log(held / (1 - held)) / _WIDEST_LOGIT + 1) * _SCORE_RANGES / 2).clip(0, _SCORE_RANGES - 1)
    counts = np.bincount(truth * _SCORE_RANGES + ranges.astype(np.intp), minlength=2 * _SCORE_RANGES)
    return counts.reshape(2, -1).astype(np.float64)


def area_under_curve(histogram: Floats) -> tuple[float, tuple[float, float]]:
    """Return the AUC of a `score_histogram`, and DeLong's 95% interval."""
    sizes = histogram.sum(axis=1)
    bad, good = divide(histogram, sizes[:, None])
    beats, beaten = np.cumsum(bad) - bad / 2, 1 - np.cumsum(good) + good / 2
    area = float(good @ beats)
    margin = Z * np.sqrt(divide(np.array([bad @ (beaten - area) ** 2, good @ (beats - area) ** 2]), sizes).sum())
    return area, (float(np.maximum(area - margin, 0)), float(np.minimum(area + margin, 1)))


def paired_change(paired: Floats, measure: Callable[[Floats], Floats]) -> tuple[float, tuple[float, float]]:
    """Return how far a measure moves between two sets of decisions on the same rows, and the 95% interval.

    ``paired`` is indexed [group, truth, decision before, decision after], and ``measure`` takes counts indexed
    [..., group, truth, decision]. By the delta method, a row counts by how differently it sways the two figures,
    so rows that keep their decision add little. That is why the interval is narrower than two separate ones.
    """

    def sway(counts: Floats) -> Floats:
        step = 1e-3
        nudged = counts + step * np.eye(counts.size).reshape(-1, *counts.shape)
        return np.nan_to_num((measure(nudged) - measure(counts)) / step).reshape(counts.shape)

    before, after = paired.sum(axis=3), paired.sum(axis=2)
    change = float(measure(after) - measure(before))
    margin = float(Z * np.sqrt((paired * (sway(after)[:, :, None, :] - sway(before)[..., None]) ** 2).sum()))
    return change, (change - margin, change + margin)
