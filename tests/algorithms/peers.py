"""The peers' own objectives and solvers, called as their documentation has it. Benchmarks use them too."""

import numpy as np
import pandas as pd

from fairast_scale.stats.measures import Measure
from tests.algorithms.planted import SIDES

ROC_METRICS = {
    Measure.SP: "Statistical parity difference",
    Measure.EO: "Average odds difference",
    Measure.TPR: "Equal opportunity difference",
}


def roc(aim):
    from aif360.algorithms.postprocessing import RejectOptionClassification

    return RejectOptionClassification(**SIDES, metric_name=ROC_METRICS[aim])


def lfr_loss(rows, parameters, k, weights):
    from aif360.algorithms.preprocessing.lfr_helpers.helpers import LFR_optim_objective

    LFR_optim_objective.steps = 0
    low, high, y = rows.group == 0, rows.group == 1, rows.y * 1.0
    return LFR_optim_objective(parameters, rows.x[low], rows.x[high], y[low], y[high], k, *weights, verbose=0)


def pr_loss(rows, flat, eta):
    """Equation 12 of Kamishima et al., row by row. Each group's coefficients end with its intercept."""
    coefs = flat.reshape(rows.n_groups, -1)[rows.group]
    p = 1 / (1 + np.exp(-(rows.x * coefs[:, :-1]).sum(axis=1) - coefs[:, -1]))
    q, r = pd.Series(p).groupby(rows.group).transform("mean").to_numpy(), p.mean()
    prejudice = (p * np.log(q / r) + (1 - p) * np.log((1 - q) / (1 - r))).sum()
    return -np.log(np.where(rows.y, p, 1 - p)).sum() + eta * prejudice + flat @ flat / 2


def fc_optimum(rows, share):
    import cvxpy as cp
    from sklearn.linear_model import LogisticRegression

    x, coef = np.c_[rows.x, np.ones(len(rows))], cp.Variable(rows.x.shape[1] + 1)
    members = np.eye(rows.n_groups)[rows.group]
    covariance, bounds = (members - members.mean(axis=0)).T @ x / len(x), 0
    if share:
        free = LogisticRegression(solver="liblinear", tol=1e-8, fit_intercept=False).fit(x, rows.y).coef_[0]
        bounds = share * np.abs(covariance @ free)
    loss = cp.sum(cp.logistic(cp.multiply(1 - 2 * rows.y, x @ coef))) + cp.sum_squares(coef) / 2
    limits = [cp.abs(covariance @ coef) <= bounds] if share else [covariance[1:] @ coef == 0]
    cp.Problem(cp.Minimize(loss), limits).solve()
    return coef.value


def op_optimum(bins, epsilon, max_change):
    """AIF360's least total variation, for rows of [group, *features, label] and one change of one step at most."""
    from aif360.algorithms.preprocessing.optim_preproc_helpers.opt_tools import OptTools

    names = ["g", *(f"x{at}" for at in range(bins.shape[1] - 2)), "y"]
    tools = OptTools(df=pd.DataFrame(bins, columns=names), features=names)
    tools.set_features(D=["g"], X=names[1:-1], Y=["y"])
    tools.set_distortion(lambda old, new: sum(abs(old[name] - new[name]) for name in old), clist=[0.99, 1.99])
    tools.optimize(epsilon=epsilon, dlist=[max_change, 0], verbose=False)
    return tools.optimum


def op_outcome(counts, source, target, moved):
    """Return the total variation and the gap in base rates that a mapping leaves."""
    after = counts.ravel() + np.bincount(target, moved, counts.size) - np.bincount(source, moved, counts.size)
    by_label = after.reshape(len(counts), -1, 2).sum(axis=1)
    variation = np.abs((after.reshape(counts.shape) - counts).sum(axis=0)).sum() / 2 / counts.sum()
    return variation, np.ptp(by_label[:, 1] / by_label.sum(axis=1))
