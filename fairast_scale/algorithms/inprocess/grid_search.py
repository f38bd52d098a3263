"""The best of a grid of cost-sensitive classifiers, found by Fairlearn's grid search."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import RATE_MEASURES, Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Fit, Inputs, Rows, State, keep_columns
from fairast_scale.algorithms.inprocess.reduction import Reduction
from fairast_scale.algorithms.learners import score
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Floats
from fairast_scale.stats.measures import Measure

_ZOOMS = (1.0, 0.25, 0.06)


@dataclass(kw_only=True, eq=False)
class GridSearch(Scorer):
    """The grid gains a dimension or two with every group, so it is kept to the two sides."""

    card = Card(
        code="GSR",
        name="Grid search reduction",
        stage="in",
        optimises=RATE_MEASURES,
        max_groups=2,
        citation="Agarwal et al. 2018",
        cost=20,
    )

    grid_size: int = 10
    grid_limit: float = 2.0

    def train(self, rows: Rows, problem: Problem) -> State:
        columns = problem.layout.unprotected()
        reduction = Reduction(keep_columns(rows.x, columns), rows, problem)
        search = reduction.search("GridSearch", grid_size=self.grid_size, grid_limit=self.grid_limit)
        return {"columns": columns, "model": reduction.models(search)[search.best_idx_]}

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        columns = problem.layout.unprotected()
        training, tuning, problem = problem.hold_out(rows)
        reduction = Reduction(keep_columns(training.x, columns), training, problem)
        # One grid is too coarse for a tolerance, so finer ones follow around the best point so far.
        size, centre = 13 if problem.aim is Measure.EO and not problem.learner.flexible else 5, None
        scale = 4 * rows.y.mean() * (1 - rows.y.mean())
        for limit in _ZOOMS:
            search = reduction.search("GridSearch", grid_size=size, grid_limit=scale * limit, grid_offset=centre)
            models = reduction.models(search)
            scores = [score(model, keep_columns(tuning.x, columns)) for model in models]
            cutoffs = [0.5 if problem.approval_rate is None else problem.cutoff(tuning, each) for each in scores]
            best = problem.choose(np.array([tuning.counts(s > c) for s, c in zip(scores, cutoffs, strict=True)]))
            centre = search.lambda_vecs_.iloc[:, best]
        return Fit({"columns": columns, "model": models[best], "cutoff": cutoffs[best]})

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        return score(state["model"], keep_columns(inputs.x, state["columns"]))
