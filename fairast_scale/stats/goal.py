"""What a good model is: within the tolerance, and then as useful as can be."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairast_scale.arrays import Flags, Floats, divide
from fairast_scale.stats.gaps import spread, standard_errors, views
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate

_ALLOWANCE, _SAFETY_ERRORS, _MOST_SAFETY = 0.8, 1.5, 0.25
_LEAST_MARGIN = -0.5


@dataclass(frozen=True)
class Goal:
    measure: Measure
    tolerance: float
    utility: str = "balanced_accuracy"
    approval_rate: float | None = None
    """The share of people to approve, where that is fixed."""

    def margins(self, counts: Floats) -> Floats:
        """Return how far to widen each group's rate before it is compared, from counts [..., group, truth, decision].

        A large group's margin is positive, so that the tolerance is likely to hold on new rows too. A group whose
        rate is too uncertain to show the tolerance gets a negative one: closing a gap that chance explains
        would cost utility and buy nothing. For SP, margins are relative to the rate.
        """
        errors = np.nan_to_num(standard_errors(counts, self.measure))
        by_chance = _allowance(errors.shape[-1]) * errors
        safety = np.minimum(_SAFETY_ERRORS * errors, _MOST_SAFETY * self.tolerance / 2)
        return np.asarray(np.minimum(safety, self.tolerance / 2 - by_chance).clip(min=_LEAST_MARGIN))

    def shortfall(self, counts: Floats, margins: Floats | None = None) -> Floats:
        """Return the worst pair's distance from the optimum after `margins`, to hold against the tolerance."""
        values = views(counts, self.measure)
        margins = (self.margins(counts) if margins is None else margins)[..., None, :]
        ratio = self.measure is Measure.SP
        widths = margins * values if ratio else margins
        high, low = np.fmax.reduce(values + widths, axis=-1), np.fmin.reduce(values - widths, axis=-1)
        gap = (1 - divide(low, high) if ratio else high - low).max(axis=-1)
        return np.where(np.isnan(spread(values)), np.nan, gap.clip(min=0))

    def needs_mitigation(self, counts: Floats) -> bool:
        """Tell whether the gap misses the tolerance even if small groups are allowed one more standard error."""
        margins = self.margins(counts)
        errors = (self.tolerance / 2 - margins) / _allowance(margins.shape[-1])
        widened = np.where(margins < 0, margins - errors, margins).clip(min=_LEAST_MARGIN)
        return bool(self.shortfall(counts, widened) > self.tolerance)

    def order(self, distance: Floats, utility: Floats, degenerate: Flags) -> list[int]:
        """List options best first: within the tolerance by utility, the rest by distance, degenerate ones last."""
        beyond = np.where(distance <= self.tolerance, 0.0, np.nan_to_num(distance, nan=np.inf))
        return list(np.lexsort((-np.nan_to_num(utility), beyond, degenerate)).tolist())


def _allowance(n_groups: int) -> float:
    """Return the standard errors that a small group is allowed. The largest of k normal errors is near √(2 ln k)."""
    return float(_ALLOWANCE * np.sqrt(2 * np.log(max(n_groups, 2))))


def lift(counts: Floats) -> Floats:
    """Return balanced accuracy above chance, from counts indexed [..., truth, decision]."""
    return rate(counts, "balanced_accuracy") - 0.5


def is_constant(counts: Floats) -> Flags:
    """Tell whether everyone gets the same decision."""
    return np.asarray(counts.sum(axis=-2).min(axis=-1) <= 1e-9 * counts.sum(axis=(-2, -1)))


def is_degenerate(counts: Floats, baseline_lift: float, met: bool | Flags = False) -> Flags:
    """A model is degenerate if it is constant, or keeps under half of the baseline's lift over chance.

    One that has ``met`` the tolerance need keep only a fifth: that may be what the tolerance costs.
    """
    return np.asarray(is_constant(counts) | (lift(counts) < baseline_lift / np.where(met, 5, 2)))
