"""Flip the base model's decisions at random, at rates that equalise the odds."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import PostProcessor
from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.mixing import mix_by_group
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Codes, Floats
from fairast_scale.stats.measures import Measure

# What refusing all, keeping, reversing and selecting all make of an unfavourable and a favourable decision.
_POLICIES = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


@dataclass(kw_only=True, eq=False)
class EqualizedOdds(PostProcessor):
    card = Card(
        code="EOP",
        name="Equalized odds postprocessing",
        stage="post",
        optimises=(Measure.EO,),
        reads_protected_at_decision=True,
        randomised=True,
        citation="Hardt, Price and Srebro 2016",
    )

    def adjust(self, scores: Floats, rows: Rows, problem: Problem) -> State:
        # AIF360 maximises TPR - FPR, which is balanced accuracy.
        return self._flip(scores, rows, problem, cost=float(rows.y.mean()))

    def adjust_to_goal(self, scores: Floats, rows: Rows, problem: TunedProblem) -> State:
        return self._flip(scores, rows, problem, problem.false_positive_cost(rows))

    def _flip(self, scores: Floats, rows: Rows, problem: Problem, cost: float) -> State:
        cutoff = problem.cutoff(rows, scores)
        counts = rows.counts(scores > cutoff)[:-1]
        selected = np.einsum("gyd,pd->gpy", counts, _POLICIES)
        options = np.stack([counts.sum(axis=-1)[:, None] - selected, selected], axis=-1)
        chances = (np.array(mix_by_group(list(options), rows, problem, cost)) @ _POLICIES).clip(0, 1)
        chances[counts.sum(axis=(1, 2)) == 0] = _POLICIES[1]
        return {"cutoff": cutoff, "chances": np.vstack([chances, _POLICIES[1]])}

    @classmethod
    def decide(cls, state: State, scores: Floats, group: Codes) -> Floats:
        return np.asarray(state["chances"][group, (scores > state["cutoff"]).astype(np.intp)])
