"""The contract that every algorithm meets. An algorithm is a dataclass whose fields are its parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.data import Fit, Inputs, Rows, State
from fairast_scale.algorithms.learners import score
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Codes, Floats


@dataclass(kw_only=True, eq=False)
class Algorithm:
    """Implement `learn` and `chance`; or derive from `Scorer` or `PostProcessor`, which do part of it."""

    card: ClassVar[Card]

    def learn(self, rows: Rows, problem: Problem) -> State:
        raise NotImplementedError

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        """Learn with the parameters that serve the problem's goal best."""
        return Fit(self.learn(rows, problem))

    @classmethod
    def chance(cls, state: State, inputs: Inputs) -> Floats:
        """Return each row's chance of the favourable decision: 0 or 1 unless the card says ``randomised``."""
        raise NotImplementedError

    @classmethod
    def evaluate(cls, state: State, inputs: Inputs) -> tuple[Floats, Floats]:
        """Return each row's score, from 0 to 1 for the most favoured, and its `chance`."""
        chance = cls.chance(state, inputs)
        return chance, chance

    def solve(self, rows: Rows, problem: Problem) -> Rule:
        """Learn a rule from rows on which ``problem.base`` was fitted."""
        card = self.card
        rows = replace(rows, scores=problem.base.scores)
        problem = problem.aimed_at(card.aim_for(problem.measure) or next(iter(card.optimises), problem.measure))
        merged = problem.sides if rows.n_groups > card.max_groups or card.max_groups == 2 else None
        if merged is not None:
            rows = replace(rows.regrouped(merged), n_groups=2)
            problem = replace(problem, sides=np.array([0, 1]), judged=np.ones(2, bool))
        return self._rule(problem.fit(self, rows), merged)

    def _rule(self, fit: Fit, merged: Codes | None) -> Rule:
        frontier = tuple(self._rule(each, merged) for each in fit.frontier)
        return Rule(type(self), fit.state, merged, fit.held_out if merged is None else None, frontier)


@dataclass(frozen=True)
class Rule:
    """A fitted algorithm."""

    algorithm: type[Algorithm]
    state: State
    merged: Codes | None = None
    """Each group's side, if the algorithm was given the sides as its two groups."""
    held_out: Floats | None = None
    """Counts indexed [slot, truth, decision], on training rows that the scores were not fitted to."""
    frontier: tuple[Rule, ...] = ()
    """The same algorithm at other strengths, weakest first."""

    def decide(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Return each row's score, and its chance of the favourable decision."""
        scores, chance = self.algorithm.evaluate(
            self.state, inputs if self.merged is None else inputs.regrouped(self.merged)
        )
        chance = np.asarray(chance, np.float64)
        if chance.shape != (len(inputs),) or not ((chance >= 0) & (chance <= 1)).all():
            raise ValueError(f"{self.algorithm.card.code} must give each row a chance between 0 and 1")
        return np.asarray(scores, np.float64), chance

    def scores(self, inputs: Inputs) -> Floats:
        return self.decide(inputs)[0]

    def chance(self, inputs: Inputs) -> Floats:
        return self.decide(inputs)[1]

    @property
    def binary_split(self) -> bool:
        """Whether more than two groups were treated as two."""
        return self.merged is not None and len(self.merged) > 2


@dataclass(kw_only=True, eq=False)
class Scorer(Algorithm):
    """An algorithm that gives scores. Given a goal, its cut-off and its strength are tuned here."""

    strength: ClassVar[str | None] = None
    """The parameter that trades accuracy for parity."""
    ladder: ClassVar[tuple[float, ...]] = ()
    """Values to try for it, weakest first."""
    refinements: ClassVar[int] = 3
    """How many values between two rungs may be tried after those."""
    uses_learner: ClassVar[bool] = True

    def train(self, rows: Rows, problem: Problem) -> State:
        raise NotImplementedError

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        """Return scores for which one half is the natural cut-off."""
        return score(state["model"], inputs.x)

    @classmethod
    def evaluate(cls, state: State, inputs: Inputs) -> tuple[Floats, Floats]:
        scores = cls.scores(state, inputs)
        return scores, (scores > state["cutoff"]).astype(np.float64)

    def learn(self, rows: Rows, problem: Problem) -> State:
        return {**self.train(rows, problem), "cutoff": 0.5}

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        training, tuning, problem = problem.hold_out(rows) if self.uses_learner else (rows, rows, problem)
        states: list[State] = []
        counts: list[Floats] = []

        def excess_at(value: float | None) -> float:
            setting: dict[str, Any] = {self.strength: value} if self.strength else {}
            state = replace(self, **setting).train(training, problem)
            scores = self.scores(state, tuning)
            states.append({**state, "cutoff": problem.cutoff(tuning, scores), "strength": setting})
            counts.append(tuning.counts(scores > states[-1]["cutoff"]))
            return float(np.nan_to_num(problem.shortfall(counts[-1]), nan=1)) - problem.goal.tolerance

        if self.ladder:
            _climb(excess_at, self.ladder, self.refinements)
        else:
            excess_at(None)
        fits = [Fit(state, None if tuning is training else each) for state, each in zip(states, counts, strict=True)]
        return fits[problem.choose(np.array(counts))]


def _climb(excess_at: Callable[[float], float], ladder: Sequence[float], refinements: int) -> None:
    """Try strengths until one has no excess, then halve steps towards the weakest such, or else the closest."""
    tried: list[tuple[float, float]] = []
    for value in ladder:
        tried.append((value, excess_at(value)))
        if tried[-1][1] <= 0:
            break
    for _ in range(refinements):
        excesses = [max(excess, 0) for _, excess in tried]
        best = excesses.index(min(excesses))
        if best == 0 or (best == len(tried) - 1 and excesses[best] > excesses[best - 1] / 2 > 0):
            return
        # The gap falls and then rises again as strength overshoots, so its low point is towards the lower neighbour.
        upward = excesses[best] > 0 and best + 1 < len(tried) and excesses[best + 1] < excesses[best - 1]
        middle = (tried[best - 1 + upward][0] + tried[best + upward][0]) / 2
        tried.insert(best + upward, (middle, excess_at(middle)))


@dataclass(kw_only=True, eq=False)
class PostProcessor(Algorithm):
    """An algorithm that decides from the base model's score and the group."""

    def adjust(self, scores: Floats, rows: Rows, problem: Problem) -> State:
        raise NotImplementedError

    def adjust_to_goal(self, scores: Floats, rows: Rows, problem: TunedProblem) -> State:
        return self.adjust(scores, rows, problem)

    @classmethod
    def decide(cls, state: State, scores: Floats, group: Codes) -> Floats:
        raise NotImplementedError

    def learn(self, rows: Rows, problem: Problem) -> State:
        return {"model": problem.base.model, **self.adjust(problem.base.scores, rows, problem)}

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        base = problem.base
        state = {"model": base.model, **self.adjust_to_goal(base.scores, rows, problem)}
        return Fit(state, rows.counts(self.decide(state, base.scores, rows.group), base.held_out))

    @classmethod
    def evaluate(cls, state: State, inputs: Inputs) -> tuple[Floats, Floats]:
        scores = score(state["model"], inputs.x) if inputs.scores is None else inputs.scores
        return scores, cls.decide(state, scores, inputs.group)


@dataclass(kw_only=True, eq=False)
class Baseline(PostProcessor):
    """The base model, unmitigated."""

    card = Card(code="baseline", name="No mitigation", stage="post", optimises=())

    def adjust(self, scores: Floats, rows: Rows, problem: Problem) -> State:
        return {"cutoff": problem.cutoff(rows, scores)}

    @classmethod
    def decide(cls, state: State, scores: Floats, group: Codes) -> Floats:
        return (scores > state["cutoff"]).astype(np.float64)
