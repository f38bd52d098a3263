"""Fictitious play between a learner and an auditor who looks for the worst-treated subgroup."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import MANY_GROUPS, Card
from fairast_scale.algorithms.data import Fit, Rows, State, sum_rows_by
from fairast_scale.algorithms.mixing import Mixture, mix_models, mixture
from fairast_scale.algorithms.newton import curvature, linear
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Flags, Floats
from fairast_scale.stats.measures import Measure


def audit(errors: Floats, sizes: Floats, n_rows: int) -> tuple[Flags, float]:
    """Return the union of groups that errs most above the overall rate, and its size times its excess.

    ``errors`` and ``sizes`` count each group's rows with the audited label. Searching all unions is
    exact, and covers the linear thresholds on protected attributes to which the paper's auditor is limited.
    """
    excess = errors - sizes * errors.sum() / max(sizes.sum(), 1)
    return excess > 0, float(excess[excess > 0].sum() / n_rows)


@dataclass(kw_only=True, eq=False)
class GerryFair(Mixture):
    card = Card(
        code="GFC",
        name="Gerry fair classifier",
        stage="in",
        optimises=(Measure.FPR, Measure.FNR),
        requires=(MANY_GROUPS,),
        randomised=True,
        citation="Kearns et al. 2018",
        cost=6,
    )

    gamma: float = 0.001
    """The violation that the auditor lets pass: a subgroup's share of the rows times its excess rate."""
    penalty: float = 10.0
    max_iter: int = 100

    def learn(self, rows: Rows, problem: Problem) -> State:
        # The first turns swing widely, and an average without them is nearer the equilibrium.
        settled = self._play(rows, problem, self.gamma)[self.max_iter // 2 :]
        return mixture(settled, np.full(len(settled), 1 / len(settled)))

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        return Fit(mix_models(self._play(rows, problem, gamma=0.0), rows, problem))

    def _play(self, rows: Rows, problem: Problem, gamma: float) -> list[State]:
        # Costs are constant within a group and label, so the learner's least squares is a mix of these solutions.
        n_cells, cell, sizes = 2 * rows.n_groups + 2, 2 * rows.slot + rows.y, rows.sizes()
        sums = np.column_stack([sum_rows_by(rows.x, cell, n_cells), sizes.ravel()])
        responses = np.linalg.solve(curvature(rows.x, np.ones(len(rows))), sums.T)
        cost, label = problem.false_positive_cost(rows), int(problem.aim.gap is Measure.TPR)
        gains = np.tile([-2 * cost, 2 * (1 - cost)], (rows.n_groups + 1, 1))
        audited = sizes[:-1, label]

        coefs, errors, charges = [], np.zeros(rows.n_groups), np.zeros_like(gains)
        for turn in range(1, self.max_iter + 1):
            coefs.append(responses @ (gains - charges / turn).ravel())
            selected = np.bincount(cell, linear(rows.x, coefs[-1]) > 0, n_cells).reshape(-1, 2)[:-1, label]
            errors += audited - selected if label else selected
            members, violation = audit(errors / turn, audited, len(rows))
            if violation > gamma:
                share = audited[members].sum() / audited.sum()
                charges[:-1, label] += (-1 if label else 1) * self.penalty * (members - share)
        return [{"kind": "linear", "coef": coef} for coef in coefs]
