"""The Lagrange multipliers that hold every pair of groups within a tolerance."""

import numpy as np

from fairast_scale.algorithms.problem import TunedProblem
from fairast_scale.arrays import Floats, divide
from fairast_scale.stats.gaps import views
from fairast_scale.stats.measures import Measure

GROWTH = 0.14
"""While the violation is as large as it was at first, the multipliers grow by this share each round."""
LEAD = 2.0
"""The trees lag behind the multipliers, so they are shown those of so many rounds ahead."""
_WEAKEST, _STRONGEST, _LEAST_VIOLATION = 0.3, 15.0, 0.03


class Multipliers:
    """One signed multiplier for each group and view of the gap, positive where the group's rate is too high.

    The constraint is that all the rates lie in one band, wherever that is. This covers the worst pair with a
    multiplier for each group rather than for each pair. How large they must be depends on how much the features
    say about the group, which varies a hundredfold between tables. So their steps are relative to their size.
    """

    def __init__(self, problem: TunedProblem, counts: Floats) -> None:
        """``counts`` are the uncorrected model's, indexed [slot, truth, decision]."""
        self._measure, self._tolerance = problem.aim.gap, min(problem.tolerance, 0.99)
        sizes = counts.sum(axis=-1)
        # A view is linear in the rows selected. These are its slopes, indexed [view, slot, truth].
        one_label = [views(np.stack([sizes * (1 - each), sizes * each], axis=-1), self._measure) for each in np.eye(2)]
        judged = np.append(problem.judged, False)
        self._slopes = np.nan_to_num(divide(np.stack(one_label, axis=-1), sizes)) * judged[:, None] * sizes.sum()
        # A multiplier moves a small group's rate further than a large one's, so each step is scaled by this.
        self._shares = np.nan_to_num(divide(sizes.sum(), (self._slopes**2 * sizes).sum(axis=-1)))
        margins = np.zeros(len(sizes))
        margins[judged] = problem.margins(counts[judged])
        width = -np.log1p(-self._tolerance) if self._measure is Measure.SP else self._tolerance
        self._half_widths = np.maximum(width / 2 - margins, 0)
        self._values, self._last_step = np.zeros((2, *self._shares.shape))
        self._gain = GROWTH / max(self._size(self._excess(self._rates(counts))), _LEAST_VIOLATION)

    @property
    def strength(self) -> float:
        return self._size(self._values)

    def update(self, counts: Floats) -> Floats:
        """Take a step of proximal ascent. Return what selecting a row is now worth, indexed [2 · slot + truth]."""
        rates, pace = self._rates(counts), self._gain * max(self.strength, _WEAKEST)
        values = pace * self._excess(rates + self._values / pace)
        values /= max(1, self._size(values) / _STRONGEST)
        step = values - self._values
        if (self._shares * step * self._last_step).sum() < 0 and self._size(step) > GROWTH / 8 * self.strength:
            self._gain *= 0.7  # They swing.
        self._values, self._last_step = values, step
        pull = self._shares * LEAD * pace * self._excess(rates + values / (LEAD * pace))
        if self._measure is Measure.SP:
            # The constraint is (1 - tolerance) · highest <= lowest.
            pull = np.where(pull > 0, 1 - self._tolerance, 1) * pull
        return np.asarray(-np.einsum("vs,vst->st", pull, self._slopes).ravel())

    def _rates(self, counts: Floats) -> Floats:
        rates = np.nan_to_num(views(counts, self._measure))
        if self._measure is not Measure.SP:
            return rates
        # A ratio is a difference of logarithms. The floor keeps a group with nobody selected finite.
        return np.log(np.maximum(rates, 0.05 * rates.max() + 1e-9))

    def _size(self, values: Floats) -> float:
        return float(np.sqrt((self._shares * values**2).sum()))

    def _excess(self, rates: Floats) -> Floats:
        """Return how far each rate is outside the band, which is placed by bisection where the excesses balance."""
        low, high = rates.min(axis=1, keepdims=True), rates.max(axis=1, keepdims=True)
        for _ in range(20):
            centre = (low + high) / 2
            excess = rates - centre - np.minimum(np.maximum(rates - centre, -self._half_widths), self._half_widths)
            above = (self._shares * excess).sum(axis=1, keepdims=True) > 0
            low, high = np.where(above, centre, low), np.where(above, high, centre)
        return np.asarray(excess * (self._shares > 0))
