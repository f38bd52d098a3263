"""Counts for many thresholds at the price of one sort."""

import numpy as np

from fairast_scale.algorithms.data import Rows
from fairast_scale.arrays import Floats

EVERYONE, NOBODY = -1e300, 1e300
"""Thresholds that every score passes, and that none does."""


class SortedScores:
    """The scores of each group and label, sorted."""

    def __init__(self, rows: Rows, scores: Floats) -> None:
        cell = 2 * rows.slot + rows.y
        n_cells = 2 * rows.n_groups + 2
        by_cell = scores[np.argsort(cell.astype(np.min_scalar_type(n_cells)), kind="stable")]
        self._sorted = [np.sort(each) for each in np.split(by_cell, np.bincount(cell, minlength=n_cells).cumsum()[:-1])]

    def of_slot(self, slot: int) -> Floats:
        return np.concatenate(self._sorted[2 * slot : 2 * slot + 2])

    def slot_counts(self, slot: int, thresholds: Floats) -> Floats:
        """Return counts indexed [threshold, truth, decision] for selecting one group's scores above each threshold."""
        labels = self._sorted[2 * slot : 2 * slot + 2]
        refused = np.stack([np.searchsorted(each, thresholds, side="right") for each in labels], axis=-1)
        return np.stack([refused, [len(each) for each in labels] - refused], axis=-1).astype(np.float64)

    def counts(self, thresholds: Floats) -> Floats:
        """Return counts indexed [option, slot, truth, decision], given thresholds indexed [option, slot]."""
        return np.stack([self.slot_counts(slot, column) for slot, column in enumerate(thresholds.T)], axis=1)


def quantile_thresholds(scores: Floats, most: int, apart: float = 1e-9) -> Floats:
    """Return about ``most`` rising thresholds that cut the scores evenly, from `EVERYONE` to `NOBODY`.

    Each lies midway between two scores that are more than rounding ``apart``, so that the last bit
    of a score, which may depend on its batch, never decides.
    """
    ordered = np.sort(scores)
    steps = np.flatnonzero(np.diff(ordered) > apart)
    if len(steps) > most:
        # Finer towards the top, where a rare favourable outcome is decided.
        shares = np.concatenate([np.linspace(0, 1, most), 1 - np.geomspace(1e-4, 0.05, most // 8)])
        steps = steps[np.unique(np.searchsorted(steps, shares * len(ordered)).clip(max=len(steps) - 1))]
    return np.concatenate([[EVERYONE], (ordered[steps] + ordered[steps + 1]) / 2, [NOBODY]])


def threshold_for_share(scores: Floats, share: float, apart: float = 1e-9) -> float:
    """Return the threshold that the nearest possible share of the scores is above. Equal scores stay together."""
    thresholds = quantile_thresholds(scores, len(scores), apart)
    below = np.searchsorted(np.sort(scores), thresholds)
    return float(thresholds[np.abs(below - (1 - share) * len(scores)).argmin()])


def smooth(by_threshold: Floats, width: int) -> Floats:
    """Return a triangular moving average over an odd ``width``, unless the thresholds are too few to be close."""
    if len(by_threshold) <= 100:
        return by_threshold
    window = np.bartlett(width + 2)[1:-1]
    return np.convolve(np.pad(by_threshold, width // 2, mode="edge"), window / window.sum(), mode="valid")
