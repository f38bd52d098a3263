"""What an algorithm is asked to do, and the choices that all of them make in the same way."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairast_scale.algorithms.data import Layout, Rows, State
from fairast_scale.algorithms.learners import Learner, score
from fairast_scale.algorithms.thresholds import SortedScores, quantile_thresholds
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.stats.gaps import distance, noise
from fairast_scale.stats.goal import Goal, is_degenerate, lift
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate

FOLDS = 3
APPROVAL_SLACK = 0.005


@dataclass(frozen=True)
class Base:
    """The unmitigated model, fitted once for all candidates on the same rows."""

    model: State
    scores: Floats
    """Of the training rows. With a goal, each comes from a model that has not seen the row."""
    cutoff: float = 0.5
    lift: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Problem:
    """Asks for each algorithm as its paper has it, with nothing tuned."""

    layout: Layout
    sides: Codes
    """For each group, 1 if it is privileged and 0 if not."""
    judged: Flags
    """For each group, whether it is large enough for its gap to count."""
    learner: Learner
    measure: Measure
    """What the user asked for."""
    aim: Measure = Measure.SP
    """What this algorithm optimises: the same gap, or else a compatible one. Set by `aimed_at`."""
    goal: Goal | None = None
    seed: int = 0
    base: Base = None  # type: ignore[assignment]  # Set by `with_base` before any algorithm sees the problem.

    def with_base(self, rows: Rows) -> Problem:
        if self.goal is not None:
            return TunedProblem(**vars(self)).with_base(rows)
        model = self.learner.fit(rows.x, rows.y)
        return replace(self, base=Base(model, score(model, rows.x)))

    def aimed_at(self, aim: Measure) -> Self:
        return replace(self, aim=aim)

    def fit(self, algorithm: Any, rows: Rows) -> State:
        """Call the algorithm's method for this kind of problem."""
        return dict(algorithm.learn(rows, self))

    @property
    def approval_rate(self) -> float | None:
        return None

    @property
    def tolerance(self) -> float:
        """The gap in `aim` that may remain."""
        return 0.0

    def cutoff(self, rows: Rows, scores: Floats) -> float:
        return 0.5

    def false_positive_cost(self, rows: Rows) -> float:
        """Return c such that c·FP + (1 - c)·FN is least where the utility is greatest."""
        return 0.5


@dataclass(frozen=True, kw_only=True)
class TunedProblem(Problem):
    """Asks for the strength and cut-off that serve a goal best."""

    goal: Goal

    def with_base(self, rows: Rows) -> TunedProblem:
        model = self.learner.fit(rows.x, rows.y)
        scores, fold = np.empty(len(rows)), rows.folds(FOLDS)
        for unseen in (fold == each for each in np.unique(fold)):
            others = self.learner.fit(rows.x[~unseen], rows.y[~unseen], near=model)
            scores[unseen] = score(others, rows.x[unseen])
        cutoff = self.cutoff(rows, scores)
        return replace(self, base=Base(model, scores, cutoff, float(lift(rows.counts(scores > cutoff).sum(axis=0)))))

    def aimed_at(self, aim: Measure) -> Self:
        if not self.goal.measure.individual:
            return replace(self, aim=aim)
        # Strength is tuned on count tables, so for an individual measure the algorithm's own aim guides it.
        guide = Measure.SP if aim.individual else aim
        return replace(self, aim=aim, goal=replace(self.goal, measure=guide, tolerance=guide.default_tolerance))

    def fit(self, algorithm: Any, rows: Rows) -> State:
        return dict(algorithm.tune(rows, self))

    @property
    def approval_rate(self) -> float | None:
        return self.goal.approval_rate

    @property
    def tolerance(self) -> float:
        return self.goal.tolerance if self.goal.measure.gap is self.aim.gap else self.aim.default_tolerance

    def hold_out(self, rows: Rows) -> tuple[Rows, Rows]:
        """Return the rows to fit the learner on, and those to tune on, which a flexible learner must not have seen."""
        if not self.learner.flexible:
            return rows, rows
        held_out = rows.folds(FOLDS) == 0
        return rows.take(~held_out), rows.take(held_out)

    def cutoff(self, rows: Rows, scores: Floats) -> float:
        """Return the threshold that serves the goal's utility or approval rate."""
        thresholds = quantile_thresholds(scores, 200 if self.goal.approval_rate is None else 2000)
        counts = SortedScores(replace(rows, group=np.zeros(len(rows), np.int8)), scores).slot_counts(0, thresholds)
        if self.goal.approval_rate is not None:
            return float(thresholds[np.abs(rate(counts, "selection_rate") - self.goal.approval_rate).argmin()])
        utility = np.nan_to_num(rate(counts, self.goal.utility))
        if len(utility) > 100:
            # The optimum is flat, so its raw position is mostly noise.
            utility = np.convolve(np.pad(utility, 7, mode="edge"), np.bartlett(15), mode="valid")
        return float(thresholds[utility.argmax()])

    def false_positive_cost(self, rows: Rows) -> float:
        if self.goal.utility == "accuracy":
            return 0.5
        if self.goal.utility == "balanced_accuracy":
            return float(rows.y.mean())
        assert rows.scores is not None
        return max(float(rate(rows.counts(rows.scores > self.base.cutoff).sum(axis=0), "f1")) / 2, 1e-6)

    def distance(self, counts: Floats, measure: Measure) -> Floats:
        """Return the worst gap among the judged groups, from counts indexed [..., slot, truth, decision]."""
        return distance(counts[..., np.flatnonzero(self.judged), :, :], measure)

    def shortfall(self, counts: Floats) -> Floats:
        """Return the distance plus a margin for sampling noise, to hold against the goal's tolerance."""
        errors = noise(counts[..., np.flatnonzero(self.judged), :, :], self.goal.measure)
        return self.distance(counts, self.goal.measure) + np.minimum(2 * errors, 0.75 * self.goal.tolerance)

    def choose(self, counts: Floats) -> int:
        """Return the option that serves the goal best, from counts indexed [option, slot, truth, decision]."""
        overall = counts.sum(axis=1)
        unfit = is_degenerate(overall, self.base.lift)
        if self.goal.approval_rate is not None:
            miss = np.abs(rate(overall, "selection_rate") - self.goal.approval_rate)
            unfit = miss > max(APPROVAL_SLACK, miss.min())
        return self.goal.order(self.shortfall(counts), rate(overall, self.goal.utility), unfit)[0]
