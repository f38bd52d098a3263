"""The fairness loss (eq. 4): how far the transformation moves people apart or together."""

import numpy as np

from fairast_scale.analyses.individual.options import ORIGINAL, TRANSFORMED
from fairast_scale.analyses.individual.plan.space import ProfileReader
from fairast_scale.arrays import divide
from fairast_scale.neighbors.points import Entries

MOST_CELLS = 40_000_000


def fairness_loss(reader: ProfileReader, profiles: Entries) -> tuple[float, int]:
    """Return the mean |d - d~| over pairs of the profiles' rows, and how many pairs that covers.

    Each profile is paired with those that follow it in hash order, as many as is cheap: all, in a small table.
    """
    n, weights = len(profiles), profiles.weights.astype(np.float64)
    shifts = min(n // 2, MOST_CELLS // profiles.points.size)
    # A wild value would outweigh all other pairs.
    bounded, n_numbers = profiles.points.copy(), reader.metric(ORIGINAL).n_numbers
    bounded[:, :n_numbers] = bounded[:, :n_numbers].clip(0, 1)
    spaces = [(reader.project(bounded, space), reader.metric(space)) for space in (ORIGINAL, TRANSFORMED)]
    # Twice over, so that a shifted view wraps around.
    spaces = [(np.asfortranarray(np.vstack([points, points])), metric) for points, metric in spaces]
    # Identical rows are pairs at no distance in either space. They get the same chance as the other pairs.
    total, pairs = 0.0, (weights * (weights - 1)).sum() / 2 * (1 if shifts == n // 2 else 2 * shifts / (n - 1))
    for shift in range(1, shifts + 1):
        before, after = (np.sqrt(metric.squared(each[:n] - each[shift : shift + n])) for each, metric in spaces)
        # Half a turn meets every pair from both ends.
        both = weights * np.roll(weights, -shift) / (2 if 2 * shift == n else 1)
        total, pairs = total + (both * np.abs(before - after)).sum(), pairs + both.sum()
    return float(divide(total, pairs)), int(pairs)
