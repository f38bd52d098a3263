"""Turn an existing score, on any scale and in either direction, into log-odds that keep its order."""

import numpy as np

from fairast_scale.algorithms.data import State
from fairast_scale.algorithms.newton import fit_logistic, linear, logit
from fairast_scale.arrays import Flags, Floats

_MAX_KNOTS, _LEAST_STEP = 100, 1e-3
_TAILS = (0.001, 0.003, 0.997, 0.999)


def fit_curve(x: Floats, y: Flags, column: int) -> State:
    """Return a strictly monotone, piecewise linear map, fitted by logistic regression on the score and its rank."""
    values = x[:, column]
    reach = max(np.ptp(values), 1e-9)
    quantiles = np.quantile(values, [*np.linspace(0, 1, _MAX_KNOTS + 1)[1:-1], *_TAILS], method="midpoint")
    knots = np.unique([values.min() - reach, *quantiles, values.max() + reach])
    ordered = np.sort(values)
    below = (np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")) / 2
    ranks = (below + 0.5) / (len(values) + 1)
    clipped = knots.clip(*np.quantile(values, [0.01, 0.99]))
    basis = np.column_stack([logit(ranks), 4 * ranks, (clipped - clipped.mean()) / (clipped.std() or 1)])
    features = np.column_stack([np.interp(values, knots, each) for each in basis.T])
    sign = 1 if features[:, 1] @ (y - y.mean()) >= 0 else -1
    fitted = linear(basis, fit_logistic(features, y))
    rising = np.maximum.accumulate(sign * fitted) + _LEAST_STEP * np.arange(len(knots))
    return {"kind": "curve", "column": column, "knots": knots, "logits": sign * rising}
