"""Move each group's numbers, rank by rank, to one common distribution."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import NUMERICAL, ONE_PROTECTED, Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Inputs, Layout, Rows, State
from fairast_scale.algorithms.learners import score
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats
from fairast_scale.stats.measures import Measure

MAX_KNOTS, MIN_ROWS_TO_ROUND, FEW_PEOPLE = 200, 30, 5


def fit_repair(rows: Rows, layout: Layout, level: float) -> State:
    """Return, for each numeric column and group, knots and how far a value at each knot moves."""
    columns = layout.unprotected()
    members = [np.flatnonzero(rows.group == group) for group in range(rows.n_groups)]
    present = [group for group, each in enumerate(members) if len(each)]
    n_knots = min(MAX_KNOTS, max(map(len, members)))
    ranks = (np.arange(n_knots) + 0.5) / n_knots
    repairs = []
    for at in np.flatnonzero(layout.numeric[columns]):
        values = np.ascontiguousarray(rows.x[:, columns[at]])
        quantiles = [np.sort(values[members[g]])[(ranks * len(members[g])).astype(int)] for g in present]
        if len(rows) >= MIN_ROWS_TO_ROUND:
            ordered = np.sort(values)
            quantiles = [_blurred(each, ordered) for each in quantiles]
        # The lower median, so that repaired values are ones that occur.
        target = np.sort(quantiles, axis=0)[(len(present) - 1) // 2]
        for group, own in zip(present, quantiles, strict=True):
            knots, first, ties = np.unique(own, return_index=True, return_counts=True)
            moves = level * (target[first + (ties - 1) // 2] - knots)
            repairs.append({"column": int(at), "group": group, "knots": knots, "moves": moves})
    return {"columns": columns, "repairs": repairs}


def _blurred(knots: Floats, ordered: Floats) -> Floats:
    """Round those knots that few people hold, since the model is stored."""
    holders = np.searchsorted(ordered, knots, "right") - np.searchsorted(ordered, knots, "left")
    step = np.ptp(np.quantile(ordered, [0.05, 0.95])) / 200 or np.ptp(ordered) / 200 or 1
    return np.sort(np.where(holders >= FEW_PEOPLE, knots, np.round(knots / step) * step))


def repair(state: State, inputs: Inputs) -> Floats:
    """Repair any rows, new ones too. Beyond the outer knots, values move as those do, which keeps their order."""
    x = inputs.x.take(np.asarray(state["columns"]), axis=1)
    members = {group: np.flatnonzero(inputs.group == group) for group in {each["group"] for each in state["repairs"]}}
    for each in state["repairs"]:
        cells = members[each["group"]], each["column"]
        values = x[cells]
        x[cells] = values + np.interp(values, each["knots"], each["moves"])
    return x


@dataclass(kw_only=True, eq=False)
class DisparateImpactRemover(Scorer):
    card = Card(
        code="DIR",
        name="Disparate impact remover",
        stage="pre",
        optimises=(Measure.SP,),
        requires=(ONE_PROTECTED, NUMERICAL),
        reads_protected_at_decision=True,
        max_groups=64,
        citation="Feldman et al. 2015",
        cost=2,
    )
    strength, ladder = "repair_level", (0.0, 0.5, 1.0)

    repair_level: float = 1.0

    def train(self, rows: Rows, problem: Problem) -> State:
        state = fit_repair(rows, problem.layout, self.repair_level)
        return {**state, "model": problem.learner.fit(repair(state, rows), rows.y, near=problem.base.model)}

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        return score(state["model"], repair(state, inputs))
