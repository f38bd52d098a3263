"""A sample that all candidates share, and the work that is done on it in a sandbox."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fairast_scale.algorithms.contract import Algorithm, Rule
from fairast_scale.algorithms.data import Layout, Rows
from fairast_scale.algorithms.learners import Learner
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats
from fairast_scale.model.encoding import Encoder
from fairast_scale.schema.features import Feature
from fairast_scale.schema.hashing import mix, uniform
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.training.people import People

if TYPE_CHECKING:
    from fairast_scale.neighbors.local import Neighbours
    from fairast_scale.training.treatment import GroupPooling

RACE_NEIGHBOUR_ROWS = 10_000


@dataclass(frozen=True)
class FitConfig:
    """What every fit of one study has in common."""

    features: Sequence[Feature]
    treatment: GroupPooling
    learner: Learner
    measure: Measure
    goal: Goal | None
    """None under the `thesis` protocol."""

    def rows(self, encoder: Encoder, people: People) -> Rows:
        group = self.treatment.of_group[people.group]
        x = encoder.encode(people.features)
        return Rows(x=x, group=group, y=people.y, n_groups=len(self.treatment), person=mix(people.key))

    def neighbours(self, layout: Layout, x: Floats) -> Neighbours:
        """Under `thesis`, similarity is AIF360's: every encoded column is a number, and a row is its own neighbour."""
        from fairast_scale.neighbors.local import Neighbours

        if self.goal is None:
            return Neighbours.find(x, np.zeros((len(x), 0), np.int64), include_self=True)
        return Neighbours.find(*layout.similarity_space(x))


@dataclass(frozen=True)
class Sample:
    recipe: FitConfig
    encoder: Encoder
    training: People
    scoring: People | None
    seed: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, recipe: FitConfig, training: People, scoring: People | None, seed: int) -> Sample:
        return cls(
            recipe, Encoder.fit(training.features, recipe.features, recipe.goal is None), training, scoring, seed
        )

    @property
    def nbytes(self) -> int:
        """The size once encoded."""
        return 8 * (len(self.training) + len(self.scoring or ())) * (len(self.encoder.layout.origin) + 4)

    # These are only ever computed in a sandbox, so the compact form is what travels.
    @cached_property
    def training_rows(self) -> Rows:
        return self.recipe.rows(self.encoder, self.training)

    @cached_property
    def scoring_rows(self) -> Rows:
        assert self.scoring is not None
        return self.recipe.rows(self.encoder, self.scoring)

    @cached_property
    def neighbours(self) -> Neighbours:
        return self.recipe.neighbours(self.encoder.layout, self.scoring_rows.x[:RACE_NEIGHBOUR_ROWS])


@dataclass(frozen=True)
class Trial:
    """One candidate on one sample. Counts are indexed [treated group, truth, decision]."""

    rule: Rule | None
    """Kept for the final fit only."""
    firmness: float
    """The spread of its chances over that of yes-or-no decisions. Its expected rates vary that much less by chance."""
    training: Floats
    scoring: Floats | None
    individual: float | None


@dataclass(frozen=True)
class Failure:
    reason: str
    out_of_time: bool = False
    """The race's budget ran out, which is no fault of the candidate."""


def fit_base(sample: Sample) -> Problem:
    recipe, yardstick = sample.recipe, sample.recipe.treatment.yardstick
    problem = Problem(
        layout=sample.encoder.layout,
        sides=yardstick.sides,
        judged=yardstick.judged,
        learner=replace(recipe.learner, seed=sample.seed),
        measure=recipe.measure,
        aim=recipe.measure,
        goal=recipe.goal,
        seed=sample.seed,
    )
    return problem.with_base(sample.training_rows)


def fit_candidate(sample: Sample, problem: Problem, algorithm: Algorithm, approval_rate: float | None) -> Trial:
    rows = sample.training_rows
    if approval_rate is not None and problem.goal is not None:
        problem = replace(problem, goal=replace(problem.goal, approval_rate=approval_rate))
    rule = algorithm.solve(rows, problem)
    chance = rule.chance(replace(rows, scores=problem.base.scores))
    training, widest = rows.counts(chance), chance.mean() * (1 - chance.mean())
    firmness = float(np.sqrt(chance.var() / widest)) if widest > 0 else 0.0
    if sample.scoring is None:
        return Trial(rule, firmness, training, None, None)
    chance, value = rule.chance(sample.scoring_rows), None
    if problem.measure.individual:
        decisions = draw(chance, sample.scoring.key, sample.seed)[:RACE_NEIGHBOUR_ROWS]
        value = individual_measure(sample.neighbours, decisions, problem.measure)
    return Trial(None, firmness, training, sample.scoring_rows.counts(chance), value)


def draw(chance: Floats, keys: Any, seed: int) -> Any:
    return uniform(keys, seed) < chance


def individual_measure(neighbours: Neighbours, decisions: Any, measure: Measure) -> float:
    return neighbours.consistency(decisions) if measure is Measure.C else neighbours.indfair(decisions)
