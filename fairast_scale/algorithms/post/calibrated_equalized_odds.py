"""Replace some scores of the better-served groups by their base rate, until the costs of error are equal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import PostProcessor
from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.algorithms.thresholds import quantile_thresholds
from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate


def mix_rates(scores: Floats, rows: Rows, cost: str) -> tuple[Floats, Floats]:
    """Return each group's base rate, and the share of its scores to replace by it."""
    counts = rows.counts(scores)[:-1]
    base_rates = np.nan_to_num(divide(counts[:, 1].sum(axis=-1), counts.sum(axis=(1, 2))))
    weights: Any = {"fpr": (1, 0), "fnr": (0, 1), "weighted": (1 - base_rates, base_rates)}[cost]
    own = weights[0] * rate(counts, "fpr") + weights[1] * rate(counts, "fnr")
    trivial = weights[0] * base_rates + weights[1] * (1 - base_rates)
    shares = np.nan_to_num(divide(np.fmax.reduce(own) - own, trivial - own)).clip(0, 1)
    return np.append(base_rates, 0), np.append(shares, 0)


@dataclass(kw_only=True, eq=False)
class CalibratedEqualizedOdds(PostProcessor):
    card = Card(
        code="CEOP",
        name="Calibrated equalized odds postprocessing",
        stage="post",
        optimises=(Measure.FPR, Measure.FNR),
        calibrated=True,
        reads_protected_at_decision=True,
        randomised=True,
        citation="Pleiss et al. 2017",
    )

    cost: str = "weighted"
    """``"weighted"``, ``"fpr"`` or ``"fnr"``. Given a tolerance, the measure decides."""

    def adjust(self, scores: Floats, rows: Rows, problem: Problem) -> State:
        base_rates, shares = mix_rates(scores, rows, self.cost)
        return {"base_rates": base_rates, "shares": shares, "cutoff": 0.5}

    def adjust_to_goal(self, scores: Floats, rows: Rows, problem: TunedProblem) -> State:
        cost = {Measure.FPR: "fpr", Measure.TPR: "fnr"}.get(problem.measure.gap, "weighted")
        base_rates, shares = mix_rates(scores, rows, cost)
        cutoffs = [problem.base.cutoff] if problem.approval_rate is None else quantile_thresholds(scores, 200).tolist()
        states, counts = [], []
        for cutoff in cutoffs:
            kept, replaced = rows.counts(scores > cutoff), rows.counts((base_rates > cutoff)[rows.group])
            for strength in np.linspace(0, 1, 21):
                states.append({"base_rates": base_rates, "shares": strength * shares, "cutoff": cutoff})
                counts.append(kept + (strength * shares)[:, None, None] * (replaced - kept))
        return states[problem.choose(np.array(counts))]

    @classmethod
    def decide(cls, state: State, scores: Floats, group: Codes) -> Floats:
        share, cutoff = state["shares"][group], state["cutoff"]
        return np.asarray((1 - share) * (scores > cutoff) + share * (state["base_rates"] > cutoff)[group])
