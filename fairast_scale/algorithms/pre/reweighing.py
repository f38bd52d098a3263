"""Weigh the rows so that group and label are independent."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats, divide
from fairast_scale.stats.measures import Measure


def row_weights(rows: Rows) -> Floats:
    """Return P(group) P(label) / P(group, label) for each row, and 1 where the group is unknown."""
    sizes = rows.sizes()[:-1]
    table = divide(np.outer(sizes.sum(axis=1), sizes.sum(axis=0)), sizes * sizes.sum())
    return np.vstack([table, [1.0, 1.0]])[rows.group, rows.y.astype(np.intp)]


@dataclass(kw_only=True, eq=False)
class Reweighing(Scorer):
    card = Card(
        code="Rew", name="Reweighing", stage="pre", optimises=(Measure.SP,), citation="Kamiran and Calders 2012"
    )
    strength, ladder = "power", (0.0, 1.0, 2.0, 3.0, 5.0)

    power: float = 1.0
    """The weights are raised to it: 0 changes nothing, and above 1 over-corrects."""

    def train(self, rows: Rows, problem: Problem) -> State:
        weights = row_weights(rows) ** self.power
        return {"model": problem.learner.refit(problem.base.model, rows.x, rows.y, weights / weights.mean())}
