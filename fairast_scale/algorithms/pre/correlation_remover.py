"""Take out of each feature what a linear model of the group explains."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Inputs, Rows, State, keep_columns, sum_rows_by
from fairast_scale.algorithms.learners import score
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats, divide
from fairast_scale.stats.measures import Measure


@dataclass(kw_only=True, eq=False)
class CorrelationRemover(Scorer):
    card = Card(
        code="CR",
        name="Correlation remover",
        stage="pre",
        optimises=(Measure.SP,),
        reads_protected_at_decision=True,
        citation="Bird et al. 2020",
    )
    strength, ladder = "alpha", (0.0, 0.5, 1.0, 1.5, 2.0)

    alpha: float = 1.0
    """The share of the correlation to remove. Above 1 it over-corrects, which a threshold's gap may need."""

    def train(self, rows: Rows, problem: Problem) -> State:
        # Least squares on group indicators leaves each row minus its group's mean.
        columns, sizes = problem.layout.unprotected(), rows.sizes().sum(axis=1)[:-1, None]
        sums = sum_rows_by(rows.x, rows.slot, rows.n_groups + 1)[:-1, columns]
        shifts = np.nan_to_num(divide(sums, sizes) - sums.sum(axis=0) / sizes.sum())
        state = {"columns": columns, "shifts": self.alpha * np.vstack([shifts, np.zeros(len(columns))])}
        return {**state, "model": problem.learner.fit(self.decorrelate(state, rows), rows.y, near=problem.base.model)}

    @staticmethod
    def decorrelate(state: State, inputs: Inputs) -> Floats:
        shifts = state["shifts"][inputs.group]
        return np.subtract(keep_columns(inputs.x, state["columns"]), shifts, out=shifts)

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        return score(state["model"], cls.decorrelate(state, inputs))
