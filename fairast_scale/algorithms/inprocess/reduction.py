"""What the two Fairlearn reductions share: their constraints, and our learner as their oracle."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.learners import constant, score
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats
from fairast_scale.stats.measures import Measure


class Oracle:
    """A classifier whose input is row numbers, so that Fairlearn never copies or checks the features."""

    def __init__(self, train: Callable[[Any, Any], State], decide: Callable[[State], Any]) -> None:
        self.train, self.decide = train, decide

    def fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        self.model = self.train(np.asarray(y, bool), np.asarray(sample_weight, np.float64))
        return self

    def predict(self, X: Any) -> Any:
        return self.decide(self.model)


class Reduction:
    """Rows in the form that a Fairlearn reduction takes."""

    def __init__(self, x: Floats, rows: Rows, problem: Problem) -> None:
        # Fairlearn's grid follows the order in which groups and labels first appear, so fix that order.
        order = np.lexsort((rows.y, -rows.group))[: np.count_nonzero(rows.group >= 0)]
        self._width, self._problem = x.shape[1], problem
        self._cost = problem.false_positive_cost(rows)
        self._data = order[:, None], rows.y[order].astype(int), rows.group[order]
        unknown, latest = rows.group < 0, [problem.base.model]

        def train(y: Any, weights: Any) -> State:
            # Rows of no known group count towards accuracy only.
            labels, all_weights = rows.y.copy(), np.where(rows.y, 1 - self._cost, self._cost) * 2 * unknown
            # Fairlearn's weights are 0 / 0 where the multipliers cancel every row's cost.
            labels[order], all_weights[order] = y, np.nan_to_num(weights, nan=1)
            if x is rows.x and problem.learner.flexible:
                return problem.learner.refit(problem.base.model, x, labels, all_weights)
            latest[0] = problem.learner.fit(x, labels, all_weights, near=latest[0])
            return latest[0]

        self._oracle = Oracle(train, lambda model: (score(model, x) > 0.5)[order].astype(np.float64))

    def search(self, name: str, bound: float | None = None, **settings: Any) -> Any:
        """Fit the Fairlearn reduction of that name."""
        from fairlearn import reductions

        moment = {
            Measure.SP: reductions.DemographicParity,
            Measure.EO: reductions.EqualizedOdds,
            Measure.TPR: reductions.TruePositiveRateParity,
            Measure.FPR: reductions.FalsePositiveRateParity,
        }[self._problem.aim.gap](difference_bound=bound)
        # `GridSearch` takes no objective of its own, and both reductions fall back on this.
        costs = {"fp": 2 * self._cost, "fn": 2 * (1 - self._cost)}
        moment.default_objective = lambda: reductions.ErrorRate(costs=costs)
        search, (positions, y, group) = getattr(reductions, name)(self._oracle, moment, **settings), self._data
        search.fit(positions, y, sensitive_features=group)
        return search

    def models(self, search: Any) -> list[State]:
        # Where all the labels agree, Fairlearn fits a constant instead of calling the oracle.
        return [
            each.model if isinstance(each, Oracle) else constant(bool(each.constant), self._width)
            for each in search.predictors_
        ]
