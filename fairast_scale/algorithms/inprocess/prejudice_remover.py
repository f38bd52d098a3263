"""One logistic regression for each group, penalised by the mutual information of group and prediction."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import ONE_PROTECTED, Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Inputs, Rows, State, keep_columns
from fairast_scale.algorithms.newton import (
    Evaluation,
    curvature,
    fit_logistic,
    linear,
    log_loss,
    minimise,
    pull_back,
    sigmoid,
)
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Flags, Floats
from fairast_scale.stats.measures import Measure


def evaluate(groups: list[tuple[Floats, Flags]], eta: float, flat: Floats) -> Evaluation:
    """The log loss, plus eta · Σ n_g KL(q_g || r), plus half the squared coefficients.

    q_g is a group's mean prediction and r is everyone's.
    """
    coefs, sizes = flat.reshape(len(groups), -1), np.array([len(y) for _, y in groups])
    fits = [log_loss(linear(x, coef), y) for (x, y), coef in zip(groups, coefs, strict=True)]
    variances = [chance * (1 - chance) for _, chance in fits]
    q = np.array([chance.mean() for _, chance in fits]).clip(1e-12, 1 - 1e-12)
    r = sizes @ q / sizes.sum()
    prejudice = sizes @ (q * np.log(q / r) + (1 - q) * np.log((1 - q) / (1 - r)))
    slopes = np.array([pull_back(x, variance) for (x, _), variance in zip(groups, variances, strict=True)])
    gradient = np.array([pull_back(x, chance - y) for (x, y), (_, chance) in zip(groups, fits, strict=True)])
    gradient += eta * (np.log(q / (1 - q)) - np.log(r / (1 - r)))[:, None] * slopes + coefs

    def hessian() -> Floats:
        # Gauss-Newton for the penalty, with its curvature taken at parity, where it is positive.
        bend = (np.diag(1 / sizes) - 1 / sizes.sum()) / (r * (1 - r))
        matrix = eta * np.einsum("gh,gi,hj->gihj", bend, slopes, slopes)
        for group, ((x, _), variance) in enumerate(zip(groups, variances, strict=True)):
            matrix[group, :, group, :] += curvature(x, variance)
        return np.asarray(matrix.reshape(len(flat), len(flat)))

    loss = sum(losses.sum() for losses, _ in fits) + eta * prejudice + flat @ flat / 2
    return float(loss), gradient.ravel(), hessian


@dataclass(kw_only=True, eq=False)
class PrejudiceRemover(Scorer):
    card = Card(
        code="PR",
        name="Prejudice remover",
        stage="in",
        optimises=(Measure.SP,),
        requires=(ONE_PROTECTED,),
        reads_protected_at_decision=True,
        max_groups=8,
        citation="Kamishima et al. 2012",
        cost=3,
    )
    strength, ladder, uses_learner = "eta", (0.3, 1.0, 3.0, 10.0, 100.0), False

    eta: float = 1.0

    def train(self, rows: Rows, problem: Problem) -> State:
        columns = problem.layout.unprotected()
        x = keep_columns(rows.x, columns)
        pooled = fit_logistic(x, rows.y, start=problem.base.model.get("coef"))
        present = np.unique(rows.group[rows.group >= 0])
        groups = [(x[rows.group == group], rows.y[rows.group == group]) for group in present]
        coefs = np.tile(pooled, (rows.n_groups + 1, 1))
        found = minimise(lambda flat: evaluate(groups, self.eta, flat), coefs[present].ravel())
        coefs[present] = found.reshape(len(present), -1)
        return {"columns": columns, "coefs": coefs}

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        logits = linear(keep_columns(inputs.x, state["columns"]), state["coefs"].T)
        return sigmoid(logits[np.arange(len(inputs)), inputs.group])
