"""Logistic regression with a bound on the covariance between each group and the logit."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Inputs, Rows, State, keep_columns, sum_rows_by
from fairast_scale.algorithms.newton import fit_logistic, linear, logistic, minimise, sigmoid
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats
from fairast_scale.stats.measures import Measure


def covariances(x: Floats, rows: Rows) -> Floats:
    """Return the matrix that maps coefficients to each group's covariance with the logit."""
    sums, sizes = sum_rows_by(x, rows.slot, rows.n_groups + 1)[:-1], rows.sizes().sum(axis=1)[:-1]
    centred = (sums - np.outer(sizes, sums.sum(axis=0) / sizes.sum())) / sizes.sum()
    # Of two groups, one's covariance is minus the other's.
    return np.pad(centred[: 1 if rows.n_groups == 2 else None], ((0, 0), (0, 1)))


def _bounded_step(matrix: Floats, bounds: Floats, coef: Floats, gradient: Floats, inverse: Floats) -> Floats:
    """Take the Newton step that keeps |matrix · coef| within the bounds."""
    move, reach = -inverse @ gradient, inverse @ matrix.T
    metric = matrix @ reach
    metric += (1e-10 * np.trace(metric) + 1e-300) * np.eye(len(metric))
    free = matrix @ (coef + move)
    allowed = np.clip(free, -bounds, bounds)
    if len(bounds) > 1 and bounds.any() and (allowed != free).any():
        from scipy.optimize import lsq_linear

        root = np.linalg.inv(np.linalg.cholesky(metric))
        allowed = lsq_linear(root, root @ free, (-bounds - 1e-15, bounds + 1e-15), method="bvls").x
    return np.asarray(move - reach @ np.linalg.solve(metric, free - allowed))


@dataclass(kw_only=True, eq=False)
class FairnessConstraints(Scorer):
    card = Card(
        code="FC",
        name="Fairness constraints",
        stage="in",
        optimises=(Measure.SP,),
        max_groups=32,
        citation="Zafar et al. 2017",
        cost=2,
    )
    strength, ladder, uses_learner = "covariance_share", (1.0, 0.6, 0.3, 0.15, 0.0), False

    covariance_share: float = 0.0
    """The bound, as a share of the unconstrained model's covariance."""

    def train(self, rows: Rows, problem: Problem) -> State:
        columns = problem.layout.unprotected()
        x = keep_columns(rows.x, columns)
        matrix = covariances(x, rows)
        start, bounds = np.zeros(len(columns) + 1), np.zeros(len(matrix))
        if self.covariance_share:
            start = self.covariance_share * fit_logistic(x, rows.y, start=problem.base.model.get("coef"))
            bounds = np.abs(matrix @ start)
        coef = minimise(partial(logistic, x, rows.y, np.ones(len(x))), start, partial(_bounded_step, matrix, bounds))
        return {"columns": columns, "coef": coef}

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        return sigmoid(linear(keep_columns(inputs.x, state["columns"]), state["coef"]))
