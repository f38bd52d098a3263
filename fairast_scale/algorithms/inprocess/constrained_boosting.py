"""One score and one cut-off for everyone: the base model plus trees that are boosted under the gap as a constraint."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairast_scale.algorithms.boosting import FoldBoosters, TreeSettings, average, boost_by_fold, held_out_of
from fairast_scale.algorithms.card import RATE_MEASURES, Card
from fairast_scale.algorithms.constrained.loss import CostSensitiveLoss, Scored
from fairast_scale.algorithms.constrained.multipliers import Multipliers
from fairast_scale.algorithms.constrained.strength import Assessor, Stage
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Fit, Inputs, Rows, State
from fairast_scale.algorithms.learners import add_trees, clearly_better, raw_score
from fairast_scale.algorithms.newton import logit, sigmoid
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.algorithms.trees import join_trees, tree_logits
from fairast_scale.arrays import Floats
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.rates import count_outcomes

_SQUEEZE = 0.01
_STAGE_ROUNDS = 10
_TREES = {"lambda_l2": 5, "min_data_in_leaf": 30, "max_delta_step": 2}
_FEW_ROWS, _SMOOTHER_TREES = 3_000, _TREES | {"num_leaves": 3, "extra_trees": True}
"""On few rows, full trees mostly fit the accident of who is in which group."""


@dataclass(kw_only=True, eq=False)
class ConstrainedBoosting(Scorer):
    """Groups enter only the gradients, so the model neither reads the group nor holds a model of it."""

    card = Card(
        code="CB",
        name="Constrained boosting",
        stage="in",
        optimises=RATE_MEASURES,
        continues_from_scores=True,
        in_thesis=False,
        citation="after Cotter et al. 2019 and Cruz et al. 2023",
        cost=5,
    )

    bound: float | None = None
    """The gap that may remain, where no tolerance is given. By default 0.05 for SP, else 0.02."""
    rounds: int = 60
    learning_rate: float = 0.2

    def train(self, rows: Rows, problem: Problem) -> State:
        goal = Goal(problem.aim, problem.aim.default_tolerance if self.bound is None else self.bound, "accuracy")
        state = self.tune(rows, TunedProblem(**{**vars(problem), "goal": goal}).with_base(rows)).state
        return {**state, "model": add_trees(state["model"], join_trees([], bias=-float(logit(state["cutoff"]))))}

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        model, by_fold = self._start(rows, problem)
        scores = sigmoid(held_out_of(by_fold, problem.base.fold).astype(np.float64))
        cutoff, tolerance = problem.cutoff(rows, scores), problem.goal.tolerance
        counts = rows.counts(scores > cutoff, problem.base.held_out)
        if not problem.goal.needs_mitigation(counts[np.flatnonzero(problem.judged)]):
            return Fit({"model": model, "cutoff": cutoff, "strength": {"tolerance": tolerance}}, counts)

        shape = _SMOOTHER_TREES if len(rows) < _FEW_ROWS else _TREES
        settings = _settings(rows, problem, learning_rate=self.learning_rate, **shape)
        boosters = FoldBoosters(rows.x, problem.base.fold, settings)
        stages = list(self._correct(boosters, replace(rows, scores=scores), problem))
        stage, options = Assessor(rows, problem, by_fold).search(stages)
        correction = average(boosters.trees(stage.rounds))

        def fit_of(option: int, aimed_at: float) -> Fit:
            counts = options.counts[option]
            # The cut-off is where the base model selects as many, so that the fewest scores must change.
            cutoff = float(np.quantile(scores, counts[..., 0].sum() / counts.sum()).clip(1e-6, 1 - 1e-6))
            trees = join_trees([correction], options.scale[option], float(logit(cutoff)) - options.cutoff[option])
            state = {"model": {**trees, "start": model}, "cutoff": cutoff, "squeeze": _SQUEEZE}
            return Fit({**state, "strength": {"tolerance": round(aimed_at, 3)}}, counts)

        chosen = options.safest(problem)
        others = options.frontier(problem, chosen, float(problem.shortfall(counts)))
        return replace(fit_of(chosen, tolerance), frontier=tuple(fit_of(*each) for each in others.items()))

    def _start(self, rows: Rows, problem: TunedProblem) -> tuple[State, Floats]:
        """Return the model to correct, and its log-odds by fold: the base, with any trees that clearly improve it."""
        base = problem.base
        if base.model["kind"] != "trees":
            logits = held_out_of(base.by_fold, base.fold)
            forests, sums = boost_by_fold(rows.x, rows.y, base.fold, logits, _settings(rows, problem))
            if clearly_better(logits + held_out_of(sums, base.fold), logits, rows.y, base.fold):
                return add_trees(base.model, average(forests)), base.by_fold + sums
        return base.model, base.by_fold

    def _correct(self, boosters: FoldBoosters, rows: Rows, problem: TunedProblem) -> Iterator[Stage]:
        """Grow the trees, and raise the multipliers each round by the violation on the held-out rows."""
        assert rows.scores is not None
        everyone = Scored(logit(rows.scores).astype(np.float32), rows.scores.astype(np.float32), 2 * rows.slot + rows.y)
        fitted = [Scored(*(each[own] for each in everyone)) for own in boosters.fitted]
        held_out = Scored(*(each[np.concatenate(boosters.held_out)] for each in everyone))
        slot, truth = held_out.cell // 2, held_out.cell % 2 == 1
        loss = CostSensitiveLoss(held_out, problem.false_positive_cost(rows), problem.approval_rate)
        sums, multipliers = boosters.held_out_sums(), None
        for done in range(1, self.rounds + 1):
            counts = count_outcomes(slot, truth, loss.select(sums), n_groups=rows.n_groups + 1)
            multipliers = multipliers or Multipliers(problem, counts)
            loss.prepare(multipliers.update(counts), sums)
            boosters.grow(lambda at, own_sums: loss.derivatives(fitted[at], own_sums))
            sums = boosters.held_out_sums()
            if done % _STAGE_ROUNDS == 0 or done == self.rounds:
                yield Stage(done, boosters.sums_by_fold(), loss.scale)

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        """Keep the base model's score, unless the correction changes the decision: then just pass the cut-off.

        The corrected log-odds would rank far worse, since they move people who are nowhere near the cut-off.
        """
        if "squeeze" not in state:
            return super().scores(state, inputs)
        base, cutoff = raw_score(state["model"]["start"], inputs.x), logit(state["cutoff"])
        margin = base + tree_logits(state["model"], inputs.x) - cutoff
        near = cutoff + state["squeeze"] * margin
        return sigmoid(np.where(margin > 0, np.maximum(base, near), np.minimum(base, near)))


def _settings(rows: Rows, problem: Problem, **overrides: object) -> TreeSettings:
    """Trees correct an existing score from the other columns: given the score too, they would learn to undo it."""
    if problem.layout.score is not None:
        usable = np.arange(rows.x.shape[1]) != problem.layout.score
        overrides["feature_contri"] = ",".join(map(str, usable.astype(int)))
    return replace(problem.learner.trees, overrides=overrides)
