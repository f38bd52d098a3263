"""A sample that candidates share, and the fitting that is done on it."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.data import Layout, Rows, State
from fairast_scale.algorithms.learners import Learner, score
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Flags
from fairast_scale.model.encoding import Encoder
from fairast_scale.schema.features import Feature
from fairast_scale.schema.hashing import mix, uniform
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.training.candidates import Trial
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.protocols import TrainingProtocol

if TYPE_CHECKING:
    from fairast_scale.neighbors.local import Neighbours

SAMPLE_NEIGHBOUR_ROWS = 10_000
_LABEL_DRAW = 4


@dataclass(frozen=True)
class FitConfig:
    """What fits have in common if they share a base model."""

    protocol: TrainingProtocol = field(compare=False)
    features: Sequence[Feature] = field(compare=False)
    pooling: GroupPooling = field(compare=False)
    learner: Learner = field(compare=False)
    goal: Goal = field(compare=False)
    score: str | None = field(default=None, compare=False)
    """The feature that is an existing score. It then is the base model."""
    token: uuid.UUID = field(init=False, default_factory=uuid.uuid4)
    """Tells configurations apart, even after they have travelled to a worker and back."""

    def layout(self, encoder: Encoder) -> Layout:
        if self.score is None:
            return encoder.layout
        position = [each.name for each in self.features].index(self.score)
        return replace(encoder.layout, score=int(np.argmax(encoder.layout.origin == position)))


@dataclass(frozen=True, eq=False)
class Entrant:
    """An algorithm, and what it is fitted with."""

    algorithm: Algorithm
    config: FitConfig
    card: Card
    named: bool = False
    """The user asked for it, so it is neither held back nor dropped early."""
    always_tested: bool = False
    """It belongs in the record of a search, so it gets the final test however it fares on samples."""

    @property
    def favourite(self) -> bool:
        return self.algorithm.card.code in self.config.protocol.favourites


@dataclass(frozen=True)
class FitSample:
    config: FitConfig
    encoder: Encoder
    training: LabelledRows
    scoring: LabelledRows | None
    seed: int
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, rows: tuple[LabelledRows, LabelledRows | None], config: FitConfig, seed: int) -> FitSample:
        return cls(config, config.protocol.encoder(rows[0], config.features), *rows, seed)

    @property
    def nbytes(self) -> int:
        """The size once encoded."""
        return 8 * (len(self.training) + len(self.scoring or ())) * (len(self.encoder.layout.origin) + 4)

    # These are only computed where the fits run, so the compact form is what travels.
    @cached_property
    def training_rows(self) -> Rows:
        return self._rows(self.training)

    @cached_property
    def scoring_rows(self) -> Rows:
        assert self.scoring is not None
        return self._rows(self.scoring)

    def _rows(self, labelled: LabelledRows) -> Rows:
        """Encode some rows, and draw the labels that they lack."""
        x, y, pooling = self.encoder.encode(labelled.features), labelled.y, self.config.pooling
        if not labelled.known.all():
            y = np.where(labelled.known, y, uniform(labelled.key, self.seed, _LABEL_DRAW) < score(self._label_model, x))
        return Rows(x=x, group=pooling.of_group[labelled.group], y=y, n_groups=len(pooling), person=mix(labelled.key))

    @cached_property
    def _label_model(self) -> State:
        # Logistic regression, since trees cannot reach beyond the kind of people who have a label.
        known = self.training.take(np.flatnonzero(self.training.known))
        return Learner("logistic").fit(self.encoder.encode(known.features), known.y)

    @cached_property
    def neighbours(self) -> Neighbours:
        return self.config.protocol.neighbours(self.encoder.layout, self.scoring_rows.x[:SAMPLE_NEIGHBOUR_ROWS])


def fit_base(sample: FitSample, learner: Learner) -> Problem:
    config = sample.config
    problem = config.protocol.problem(
        config.goal,
        layout=config.layout(sample.encoder),
        sides=config.pooling.contrast.sides,
        judged=config.pooling.contrast.judged,
        learner=replace(learner, seed=sample.seed),
        measure=config.goal.measure,
        seed=sample.seed,
    )
    return problem.with_base(sample.training_rows)


def fit_candidate(sample: FitSample, learner: Learner, problem: Problem, algorithm: Algorithm) -> Trial:
    rows, measure = sample.training_rows, problem.measure
    rule = algorithm.solve(rows, replace(problem, learner=learner))
    tuning = rule.held_out
    if tuning is None:
        tuning = rows.counts(rule.chance(replace(rows, scores=problem.base.scores)))
    if sample.scoring is None:
        return Trial(tuning, tuning, rule=rule)
    chance, figures = rule.chance(sample.scoring_rows), {}
    if measure.individual:
        decisions = (uniform(sample.scoring.key, sample.seed) < chance)[:SAMPLE_NEIGHBOUR_ROWS]
        figures[str(measure)] = individual_measure(sample.neighbours, decisions, measure)
    return Trial(tuning, sample.scoring_rows.counts(chance), figures)


def individual_measure(neighbours: Neighbours, decisions: Flags, measure: Measure) -> float:
    return neighbours.consistency(decisions) if measure is Measure.C else neighbours.indfair(decisions)
