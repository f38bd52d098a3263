"""Give each training row the label that most similar people have."""

from dataclasses import dataclass

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Rows, State
from fairast_scale.algorithms.problem import Problem
from fairast_scale.stats.measures import Measure


@dataclass(kw_only=True, eq=False)
class IndFair(Scorer):
    card = Card(
        code="IndFair",
        name="IndFair relabelling",
        stage="pre",
        optimises=(Measure.INDFAIR, Measure.C),
        in_thesis=False,
        citation="the IndFair paper, eq. 5",
        cost=8,
    )

    radius: float | None = None
    """By default, the median distance to the tenth nearest distinct row."""

    def train(self, rows: Rows, problem: Problem) -> State:
        from fairast_scale.neighbors.local import default_radius, relabel

        space = problem.layout.similarity_space(rows.x)
        labels = relabel(*space, rows.y, default_radius(*space) if self.radius is None else self.radius)
        return {"model": problem.learner.fit(rows.x, labels, near=problem.base.model)}
