"""What an algorithm is asked to do, and the choices that all of them make in the same way."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairast_scale.algorithms.boosting import held_out_of, shared
from fairast_scale.algorithms.calibration import fit_curve
from fairast_scale.algorithms.data import NEVER_HELD_OUT, Fit, Layout, Rows, State
from fairast_scale.algorithms.learners import BUILT_IN, CrossFit, Learner, raw_score, score
from fairast_scale.algorithms.newton import sigmoid
from fairast_scale.algorithms.thresholds import SortedScores, quantile_thresholds, smooth, threshold_for_share
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.goal import Goal, is_degenerate, lift
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate

APPROVAL_SLACK = 0.005


@dataclass(frozen=True)
class Base:
    """The unmitigated model, fitted once for all candidates on the same rows."""

    model: State
    scores: Floats
    """Of the training rows."""
    cutoff: float


@dataclass(frozen=True)
class CrossFittedBase(Base):
    """The score of each row of a fold comes from a model that has not seen that fold."""

    fold: Codes
    by_fold: Floats
    """Log-odds, indexed [model fitted without that fold, row]."""
    without_first_fold: State
    overall: Floats
    """Its counts on the held-out rows, indexed [truth, decision]."""

    @property
    def held_out(self) -> Flags:
        return np.asarray(self.fold != NEVER_HELD_OUT)

    @property
    def lift(self) -> float:
        return float(lift(self.overall))


def deal_folds(rows: Rows, layout: Layout, learner: Learner) -> Codes:
    """Cross-validate where rows are scarce. Where our own fits are costly, hold out one share and fit once."""
    n_rows, n_features = len(rows), len(np.unique(layout.origin))
    if learner.model in BUILT_IN and (n_rows > 200_000 or (n_rows > 20_000 and n_rows * n_features > 5_000_000)):
        return np.where(rows.folds(4 if n_rows > 200_000 else 3) == 0, 0, NEVER_HELD_OUT).astype(np.int8)
    fold = np.unique(rows.folds(5 if n_rows < 10_000 and n_features < 100 else 3), return_inverse=True)[1]
    # So few people may all fall in one fold.
    return (fold if fold.any() else np.arange(n_rows) % 2).astype(np.int8)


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
    seed: int = 0
    base: Base = None  # type: ignore[assignment]  # Set by `with_base` before any algorithm sees the problem.

    def with_base(self, rows: Rows) -> Problem:
        given = self.layout.score
        model = self.learner.fit(rows.x, rows.y) if given is None else fit_curve(rows.x, rows.y, given)
        return replace(self, base=Base(model, score(model, rows.x), 0.5))

    def aimed_at(self, aim: Measure) -> Self:
        return replace(self, aim=aim)

    def fit(self, algorithm: Any, rows: Rows) -> Fit:
        """Call the algorithm's method for this kind of problem."""
        return Fit(algorithm.learn(rows, self))

    @property
    def approval_rate(self) -> float | None:
        return None

    @property
    def tolerance(self) -> float:
        """The gap in `aim` that may remain."""
        return 0.0

    def margins(self, counts: Floats) -> Floats:
        return np.zeros(counts.shape[:-2])

    def cutoff(self, rows: Rows, scores: Floats) -> float:
        return 0.5

    def false_positive_cost(self, rows: Rows) -> float:
        """Return c such that c·FP + (1 - c)·FN is least where the utility is greatest."""
        return 0.5


@dataclass(frozen=True, kw_only=True)
class TunedProblem(Problem):
    """Asks for the strength and cut-off that serve a goal best."""

    goal: Goal
    base: CrossFittedBase = None  # type: ignore[assignment]

    def with_base(self, rows: Rows) -> TunedProblem:
        fold, learner = deal_folds(rows, self.layout, self.learner), self.learner.for_table(self.layout.columns)
        if self.layout.score is None:
            learner, fit = learner.cross_fit(rows.x, rows.y, fold)
        else:
            curve = fit_curve(rows.x, rows.y, self.layout.score)
            fit = CrossFit(curve, np.tile(raw_score(curve, rows.x), (fold.max() + 1, 1)), curve)
        scores = sigmoid(held_out_of(fit.by_fold, fold).astype(np.float64))
        cutoff = self.cutoff(rows, scores)
        overall = rows.counts(scores > cutoff, fold != NEVER_HELD_OUT).sum(axis=0)
        base = CrossFittedBase(fit.model, scores, cutoff, fold, fit.by_fold, fit.without_first_fold, overall)
        return replace(self, learner=learner, base=base)

    def aimed_at(self, aim: Measure) -> Self:
        if not self.goal.measure.individual:
            return replace(self, aim=aim)
        # Strength is tuned on count tables, so for an individual measure the algorithm's own aim guides it.
        guide = Measure.SP if aim.individual else aim
        return replace(self, aim=aim, goal=replace(self.goal, measure=guide, tolerance=guide.default_tolerance))

    def fit(self, algorithm: Any, rows: Rows) -> Fit:
        fit: Fit = algorithm.tune(rows, self)
        return fit

    @property
    def approval_rate(self) -> float | None:
        return self.goal.approval_rate

    @property
    def tolerance(self) -> float:
        return self.goal.tolerance if self.goal.measure.gap is self.aim.gap else self.aim.default_tolerance

    def hold_out(self, rows: Rows) -> tuple[Rows, Rows, TunedProblem]:
        """Return the rows to fit the learner on, those to tune on, and the problem for the former.

        A flexible learner must not have seen the rows to tune on, nor the base model that it continues from.
        """
        if not self.learner.flexible:
            return rows, rows, self

        def part(name: str, which: Flags) -> Rows:
            x = shared(rows.x, f"{name} {hash(which.tobytes())}", lambda: rows.x[which])
            return replace(replace(rows, x=rows.x[:, :0]).take(which), x=x)

        base, first = replace(self.base, model=self.base.without_first_fold), self.base.fold == 0
        return part("training", ~first), part("tuning", first), replace(self, base=base)

    def cutoff(self, rows: Rows, scores: Floats) -> float:
        """Return the threshold that serves the goal's utility or approval rate."""
        if self.goal.approval_rate is not None:
            return threshold_for_share(scores, self.goal.approval_rate)
        thresholds = quantile_thresholds(scores, 200)
        counts = SortedScores(replace(rows, group=np.zeros(len(rows), np.int8)), scores).slot_counts(0, thresholds)
        utility = np.nan_to_num(rate(counts, self.goal.utility))
        # The optimum is flat, so its raw position is mostly noise.
        return float(thresholds[smooth(utility, 15).argmax()])

    def false_positive_cost(self, rows: Rows) -> float:
        if self.goal.utility == "accuracy":
            return 0.5
        if self.goal.utility == "balanced_accuracy":
            return float(rows.y.mean())
        assert rows.scores is not None
        return max(float(rate(rows.counts(rows.scores > self.base.cutoff).sum(axis=0), "f1")) / 2, 1e-6)

    def margins(self, counts: Floats) -> Floats:
        """Return `Goal.margins` for groups of these sizes, at the base model's rates so that options share them."""
        overall = self.base.overall
        typical = counts.sum(axis=-1, keepdims=True) * divide(overall, overall.sum(axis=1, keepdims=True))
        return replace(self.goal, measure=self.aim, tolerance=self.tolerance).margins(np.nan_to_num(typical))

    def shortfall(self, counts: Floats) -> Floats:
        """Return `Goal.shortfall` for the judged groups, from counts indexed [..., slot, truth, decision]."""
        judged = counts[..., np.flatnonzero(self.judged), :, :]
        return self.goal.shortfall(judged, replace(self, aim=self.goal.measure).margins(judged))

    def choose(self, counts: Floats) -> int:
        """Return the option that serves the goal best, from counts indexed [option, slot, truth, decision]."""
        overall, shortfall = counts.sum(axis=1), self.shortfall(counts)
        unfit = is_degenerate(overall, self.base.lift, met=shortfall <= self.goal.tolerance)
        if self.goal.approval_rate is not None:
            unfit = self.misses_approval_rate(overall, APPROVAL_SLACK)
        return self.goal.order(shortfall, rate(overall, self.goal.utility), unfit)[0]

    def misses_approval_rate(self, overall: Floats, slack: float) -> Flags:
        """Mark the options, indexed [option, truth, decision], that are off by over ``slack`` and not the nearest."""
        if self.goal.approval_rate is None:
            return np.zeros(len(overall), bool)
        miss = np.abs(rate(overall, "selection_rate") - self.goal.approval_rate)
        return np.asarray(miss > max(slack, miss.min()))
