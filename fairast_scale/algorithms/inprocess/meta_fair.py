"""Shift the Bayes classifier's threshold by how likely each side is, given the features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import ONE_PROTECTED, TWO_GROUPS, Card
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.data import Fit, Inputs, Rows, State, sum_rows_by
from fairast_scale.algorithms.newton import linear
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Floats, divide
from fairast_scale.stats.goal import is_constant
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate

_SEARCH_POINTS = 41


def fit_densities(rows: Rows) -> Floats:
    """Fit a Gaussian to each side and label, with one covariance. Return the coefficients of their log densities."""
    cell = 2 * rows.slot + rows.y
    sizes = np.bincount(cell, minlength=6)
    means = sum_rows_by(rows.x, cell, 6) / np.maximum(sizes, 1)[:, None]
    covariance = (rows.x.T @ rows.x - (means.T * sizes) @ means) / len(rows)
    covariance += np.diag(1e-3 * np.diag(covariance).clip(min=0) + 1e-4)
    slopes = np.linalg.solve(covariance, means[:4].T)
    priors = np.log(np.maximum(sizes[:4], 1e-9) / sizes[:4].sum())
    return np.vstack([slopes, priors - np.einsum("ij,ji->i", means[:4], slopes) / 2])


def posteriors(densities: Floats, x: Floats) -> Floats:
    """Return P(side, label | x), indexed [2 · side + label, row]. Densities stay logarithms until they are compared."""
    logs = np.ascontiguousarray(linear(x, densities).T)
    chances = np.exp(logs - logs.max(axis=0))
    return np.asarray(chances / chances.sum(axis=0))


@dataclass(kw_only=True, eq=False)
class MetaFair(Algorithm):
    """The paper's optimal classifier is linear in the posteriors, with one multiplier, which is searched for."""

    card = Card(
        code="MFC",
        name="Meta fair classifier",
        stage="in",
        optimises=(Measure.SP, Measure.FDR),
        requires=(ONE_PROTECTED, TWO_GROUPS),
        max_groups=2,
        citation="Celis et al. 2019",
        cost=3,
    )

    tau: float = 0.8
    """The least ratio between the sides' selection rates, or false discovery rates."""

    def learn(self, rows: Rows, problem: Problem) -> State:
        return self._search(rows, problem, lambda counts: self._meet_tau(counts, problem))

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        return Fit(self._search(rows, problem, problem.choose))

    def _search(self, rows: Rows, problem: Problem, choose: Callable[[Floats], int]) -> State:
        densities = fit_densities(rows)
        chances = posteriors(densities, rows.x)
        favorable, shares = np.array([0.0, 1, 0, 1]), rows.sizes()[:2].sum(axis=1) / len(rows)
        direction = np.repeat([1, -1] / shares, 2) * shares.prod()
        cutoff = problem.cutoff(rows, favorable @ chances)
        if problem.aim is Measure.FDR:
            overall = np.nan_to_num(rate(rows.counts(favorable @ chances > cutoff).sum(axis=0), "fdr"))
            direction *= 4 * (1 - favorable - overall)

        centre, reach = 0.0, 2.0
        for _ in range(2):
            multipliers = centre + np.linspace(-reach, reach, _SEARCH_POINTS)
            cutoffs, counts = [], []
            for multiplier in multipliers:
                scores = (favorable + multiplier * direction) @ chances
                cutoffs.append(cutoff if problem.approval_rate is None else problem.cutoff(rows, scores))
                counts.append(rows.counts(scores > cutoffs[-1]))
            best = choose(np.array(counts))
            centre, reach = multipliers[best], 2 * reach / (_SEARCH_POINTS - 1)
        return {"densities": densities, "weights": favorable + centre * direction, "cutoff": cutoffs[best]}

    def _meet_tau(self, counts: Floats, problem: Problem) -> int:
        rates, overall = rate(counts[:, :2], "fdr" if problem.aim is Measure.FDR else "selection_rate"), counts.sum(1)
        short = np.maximum(self.tau - np.nan_to_num(divide(rates.min(axis=1), rates.max(axis=1))), 0)
        return int(np.lexsort((-rate(overall, "accuracy"), short, is_constant(overall)))[0])

    @classmethod
    def evaluate(cls, state: State, inputs: Inputs) -> tuple[Floats, Floats]:
        weights = state["weights"]
        sums = weights @ posteriors(state["densities"], inputs.x)
        scores = (0.5 + (sums - state["cutoff"]) / np.ptp(weights) / 2).clip(0, 1)
        return scores, np.asarray(sums > state["cutoff"], np.float64)
