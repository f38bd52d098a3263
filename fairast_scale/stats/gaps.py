"""The group measures, from counts indexed [..., group, truth, decision]."""

import numpy as np

from fairast_scale.arrays import Floats, divide
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import fraction, rate

GROUP_MEASURES = tuple(measure for measure in Measure if not measure.individual)


def rate_names(measure: Measure) -> tuple[str, ...]:
    """Return the rates that a measure compares."""
    return {Measure.SP: ("selection_rate",), Measure.EO: ("tpr", "fpr")}.get(measure, (measure.lower(),))


def views(counts: Floats, measure: Measure) -> Floats:
    """Return values indexed [..., view, group], whose widest spread over the groups is the measure's gap.

    EO, which is (|ΔTPR| + |ΔFPR|) / 2, equals the larger of |ΔTPR + ΔFPR| / 2 and |ΔTPR - ΔFPR| / 2.
    """
    rates = [rate(counts, name) for name in rate_names(measure)]
    if measure is Measure.EO:
        rates = [(rates[0] + rates[1]) / 2, (rates[0] - rates[1]) / 2]
    return np.stack(rates, axis=-2)


def spread(values: Floats) -> Floats:
    """Return the widest range among `views`, NaN unless two groups have a value."""
    widest = (np.fmax.reduce(values, axis=-1) - np.fmin.reduce(values, axis=-1)).max(axis=-1)
    return np.where((~np.isnan(values[..., 0, :])).sum(axis=-1) >= 2, widest, np.nan)


def between_sides(counts: Floats, measure: Measure) -> Floats:
    """Compare two groups, the unprivileged one first: SP is their ratio, the others are absolute gaps."""
    values = views(counts, measure)
    return divide(values[..., 0, 0], values[..., 0, 1]) if measure is Measure.SP else spread(values)


def worst_pair(counts: Floats, measure: Measure) -> Floats:
    """Compare the two groups that are furthest apart: SP is the lowest selection rate over the highest."""
    values = views(counts, measure)
    if measure is Measure.SP:
        return 1 - divide(spread(values), np.fmax.reduce(values[..., 0, :], axis=-1))
    return spread(values)


def distance(counts: Floats, measure: Measure) -> Floats:
    """Return how far the worst pair of groups is from the measure's optimum."""
    return np.abs(worst_pair(counts, measure) - measure.optimum)


def standard_errors(counts: Floats, measure: Measure) -> Floats:
    """Return each group's sampling error in the measure's own units; for SP, relative to the overall rate."""
    variance = np.zeros(counts.shape[:-2])
    for name in rate_names(measure):
        hits, total = fraction(counts, name)
        # The overall rate stands in for each group's, which may be 0 or 1 by chance.
        overall = divide(hits.sum(axis=-1, keepdims=True), total.sum(axis=-1, keepdims=True))
        variance += divide(overall * (1 - overall), total * (overall**2 if measure is Measure.SP else 1))
    return np.sqrt(variance) / len(rate_names(measure))


def noise(counts: Floats, measure: Measure) -> Floats:
    """Return the standard error of the gap between the two least certain groups."""
    errors = np.sort(np.nan_to_num(standard_errors(counts, measure)), axis=-1)
    return np.sqrt((errors[..., -2:] ** 2).sum(axis=-1))
