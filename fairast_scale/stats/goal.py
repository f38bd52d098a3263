"""What a good model is: within the tolerance, and then as useful as can be."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairast_scale.arrays import Flags, Floats
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate


@dataclass(frozen=True)
class Goal:
    measure: Measure
    tolerance: float
    utility: str = "balanced_accuracy"
    approval_rate: float | None = None
    """The share of people to approve, where that is fixed."""

    def order(self, distance: Floats, utility: Floats, degenerate: Flags) -> list[int]:
        """List options best first: within the tolerance by utility, the rest by distance, degenerate ones last."""
        beyond = np.where(distance <= self.tolerance, 0.0, np.nan_to_num(distance, nan=np.inf))
        return list(np.lexsort((-np.nan_to_num(utility), beyond, degenerate)).tolist())


def lift(counts: Floats) -> Floats:
    """Return balanced accuracy above chance, from counts indexed [..., truth, decision]."""
    return rate(counts, "balanced_accuracy") - 0.5


def is_constant(counts: Floats) -> Flags:
    """Tell whether everyone gets the same decision."""
    return np.asarray(counts.sum(axis=-2).min(axis=-1) <= 1e-9 * counts.sum(axis=(-2, -1)))


def is_degenerate(counts: Floats, baseline_lift: float) -> Flags:
    """A model is degenerate if it is constant, or keeps under half of the baseline's lift over chance."""
    return np.asarray(is_constant(counts) | (lift(counts) < baseline_lift / 2))
