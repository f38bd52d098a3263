"""For each group, a random choice among a few thresholds."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import RATE_MEASURES, Card
from fairast_scale.algorithms.contract import PostProcessor
from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.mixing import mix_by_group
from fairast_scale.algorithms.problem import Problem
from fairast_scale.algorithms.thresholds import SortedScores, quantile_thresholds
from fairast_scale.arrays import Codes, Floats

_THRESHOLDS_IN_ALL = 8_000


@dataclass(kw_only=True, eq=False)
class ThresholdOptimizer(PostProcessor):
    card = Card(
        code="TO",
        name="Threshold optimizer",
        stage="post",
        optimises=RATE_MEASURES,
        reads_protected_at_decision=True,
        randomised=True,
        citation="Hardt, Price and Srebro 2016",
    )

    def adjust(self, scores: Floats, rows: Rows, problem: Problem) -> State:
        ranked, most = SortedScores(rows, scores), int(np.clip(_THRESHOLDS_IN_ALL // rows.n_groups, 24, 400))
        grids = [quantile_thresholds(ranked.of_slot(group), most) for group in range(rows.n_groups)]
        options = [ranked.slot_counts(group, grid) for group, grid in enumerate(grids)]
        mixes = mix_by_group(options, rows, problem, problem.false_positive_cost(rows))

        used = [np.flatnonzero(mix > 1e-9) for mix in mixes]
        thresholds, weights = np.zeros((2, rows.n_groups + 1, max(map(len, used))))
        for group, kept in enumerate(used):
            if len(ranked.of_slot(group)):
                thresholds[group, : len(kept)], weights[group, : len(kept)] = grids[group][kept], mixes[group][kept]
        untreated = weights.sum(axis=1) == 0
        thresholds[untreated, 0], weights[untreated, 0] = problem.cutoff(rows, scores), 1
        return {"thresholds": thresholds, "weights": weights / weights.sum(axis=1, keepdims=True)}

    @classmethod
    def decide(cls, state: State, scores: Floats, group: Codes) -> Floats:
        chance = np.zeros(len(scores))
        for thresholds, weights in zip(state["thresholds"].T, state["weights"].T, strict=True):
            chance += weights[group] * (scores > thresholds[group])
        return chance.clip(0, 1)
