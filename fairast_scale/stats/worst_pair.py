"""The interval of a measure's gap between the two groups that are furthest apart, by the audit's own methods."""

import numpy as np

from fairast_scale.arrays import Floats
from fairast_scale.stats.gaps import rate_names
from fairast_scale.stats.inference import ALPHA, Proportions, difference_interval, ratio_interval
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import fraction


def distance_interval(counts: Floats, measure: Measure) -> tuple[float, float]:
    """Return a 95% interval for the worst pair's distance from the optimum, from counts [group, truth, decision].

    The distance is one less the ratio of selection rates for SP, and otherwise the absolute gap. The lower end is
    corrected for having picked the worst of many pairs. The upper end needs no correction, since it is the highest
    of all the pairs' (an intersection-union test). Both are NaN unless two groups have the rates.
    """
    first, second = np.triu_indices(len(counts), 1)
    low = _pair_intervals(
        counts[first], counts[second], measure, ALPHA / max(len(first), 1) / len(rate_names(measure))
    )[0]
    high = _pair_intervals(counts[first], counts[second], measure, ALPHA)[1]
    return float(np.fmax.reduce(low, initial=np.nan)), float(np.fmax.reduce(high, initial=np.nan))


def _pair_intervals(first: Floats, second: Floats, measure: Measure, alpha: float) -> tuple[Floats, Floats]:
    rates = [[Proportions(*fraction(side, name), alpha) for side in (first, second)] for name in rate_names(measure)]
    if measure is Measure.SP:
        [(one, other)] = rates
        (low, high), (low_back, high_back) = ratio_interval(one, other), ratio_interval(other, one)
        return 1 - np.minimum(np.fmin(high, high_back), 1), 1 - np.fmin(low, low_back)
    gaps = [difference_interval(*pair) for pair in rates]
    nearest = [np.maximum(np.maximum(low, -high), 0) for low, high in gaps]
    return np.mean(nearest, axis=0), np.mean([np.maximum(-low, high) for low, high in gaps], axis=0)
