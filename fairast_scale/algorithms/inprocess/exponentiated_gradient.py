"""A mixture of cost-sensitive classifiers, found by Fairlearn's exponentiated gradient."""

from dataclasses import dataclass

from fairast_scale.algorithms.card import RATE_MEASURES, Card
from fairast_scale.algorithms.data import Fit, Rows, State
from fairast_scale.algorithms.inprocess.reduction import Reduction
from fairast_scale.algorithms.mixing import Mixture, mix_models, mixture
from fairast_scale.algorithms.problem import Problem, TunedProblem


@dataclass(kw_only=True, eq=False)
class ExponentiatedGradient(Mixture):
    card = Card(
        code="EGR",
        name="Exponentiated gradient reduction",
        stage="in",
        optimises=RATE_MEASURES,
        randomised=True,
        max_groups=8,
        citation="Agarwal et al. 2018",
        cost=30,
    )

    bound: float = 0.01
    """How far a group's rate may be from the overall rate."""
    max_iter: int = 50

    def learn(self, rows: Rows, problem: Problem) -> State:
        reduction = Reduction(rows.x, rows, problem)
        search = reduction.search("ExponentiatedGradient", self.bound, max_iter=self.max_iter)
        return mixture(reduction.models(search), search.weights_.sort_index())

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        # Fairlearn bounds differences from the overall rate, so its models are weighed again for the goal itself.
        # They only have to surround the optimum, which takes few iterations.
        training, tuning, problem = problem.hold_out(rows)
        reduction = Reduction(training.x, training, problem)
        iterations = min(self.max_iter, 4 if problem.learner.flexible else 8)
        search = reduction.search("ExponentiatedGradient", problem.goal.tolerance / 8, eps=0.3, max_iter=iterations)
        return Fit(mix_models(reduction.models(search), tuning, problem))
