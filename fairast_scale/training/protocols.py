"""The two protocols. Each supplies its encoding, samples and ordering, so that no stage asks which one is running."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.card import Card, Requirement
from fairast_scale.algorithms.data import Layout
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Floats
from fairast_scale.model.encoding import Encoder, indicators_each
from fairast_scale.schema.features import Feature
from fairast_scale.stats.goal import Goal, is_constant, is_degenerate, lift
from fairast_scale.stats.measures import Measure
from fairast_scale.training.candidates import Candidate, Trial
from fairast_scale.training.forecast import forecast
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.splits import TRAINING_SHARE

if TYPE_CHECKING:
    from fairast_scale.neighbors.local import Neighbours

C = TypeVar("C", bound=Candidate)


class TrainingProtocol(ABC):
    drops_incomplete_rows: ClassVar[bool]
    compares_sides: ClassVar[bool]
    """The ranked gap is always between the privileged and the unprivileged, and not the worst pair's."""
    for_deployment: ClassVar[bool]
    """By default models are blind and deterministic, and approve as many people as today's decisions do."""
    runs_at_once: ClassVar[int]
    """After so many sample runs, the candidates that cannot win drop out."""
    least_finalists: ClassVar[int]
    favourites: ClassVar[Sequence[str]] = ()
    """The algorithms that win on most tables. They always get the final test."""

    @abstractmethod
    def base_model(self, wanted: Any) -> Any: ...

    @abstractmethod
    def requirements(self, card: Card) -> Sequence[Requirement]: ...

    @abstractmethod
    def enters(self, card: Card, measure: Measure) -> bool:
        """Whether an algorithm takes part without being named."""

    @abstractmethod
    def encoder(self, training: LabelledRows, features: Sequence[Feature]) -> Encoder: ...

    @abstractmethod
    def columns_a_category(self, features: Sequence[Feature]) -> int:
        """Return the most encoded columns that one category can take."""

    @abstractmethod
    def problem(self, goal: Goal, **fields: Any) -> Problem: ...

    @abstractmethod
    def neighbours(self, layout: Layout, x: Floats) -> Neighbours: ...

    @abstractmethod
    def is_degenerate(self, counts: Floats, baseline: Floats, met: bool) -> bool:
        """Whether a model is too useless to recommend, given whether it has ``met`` the tolerance."""

    @abstractmethod
    def rounds(self, pool: int, least: float, most: float) -> list[tuple[int, int]]:
        """Return each round's rows to train and to score on, given the least that tell and the most affordable."""

    @abstractmethod
    def ballots(self, runs: int) -> list[slice]:
        """Return the sets of sample runs that each give one ranking. A candidate's places in those are summed."""

    @abstractmethod
    def rank(self, goal: Goal, candidates: Sequence[C]) -> list[C]: ...

    def forecast(self, trial: Trial, pooling: GroupPooling, goal: Goal, test_rows: float) -> dict[str, float]:
        """Return whatever `rank` needs besides the measured distance."""
        return {}

    def contenders(self, goal: Goal, ranked: Sequence[C]) -> list[C]:
        """Return the leader, and those that further sample runs could put ahead of it."""
        return list(ranked)

    def held_back(self, card: Card, measure: Measure) -> bool:
        """Whether an algorithm is only tried if the others leave it something to gain."""
        return False

    @abstractmethod
    def last_word(self, on_samples: Candidate, on_training_rows: Candidate, on_test_rows: Candidate) -> Candidate:
        """Return the figures by which a finalist is ranked at the end."""


class Standard(TrainingProtocol):
    """Tunes every algorithm to the goal, and ranks by utility within the tolerance. Test rows never reorder."""

    drops_incomplete_rows, compares_sides, for_deployment = False, False, True
    runs_at_once, least_finalists = 1, 1
    favourites = ("CB", "TO")

    ROUNDS = ((4_000, 30_000), (40_000, 100_000))
    SLACK = 1.25
    """Tuning moves in steps, so a gap up to this many tolerances counts as met."""
    TIE = 0.25
    """Gaps this many of the final test's standard errors apart are not worth paying utility to choose between."""
    WORTH_A_RUN = 0.002
    """The least gain in utility that another sample run is spent on."""
    SLOW = 5
    """The `Card.cost` above which an algorithm is held back."""

    def base_model(self, wanted: Any) -> Any:
        return wanted

    def requirements(self, card: Card) -> Sequence[Requirement]:
        return [each for each in card.requires if not each.thesis_only]

    def enters(self, card: Card, measure: Measure) -> bool:
        return True

    def encoder(self, training: LabelledRows, features: Sequence[Feature]) -> Encoder:
        return Encoder.standard(training.features, features, training.key, training.group)

    def columns_a_category(self, features: Sequence[Feature]) -> int:
        return indicators_each(features)

    def problem(self, goal: Goal, **fields: Any) -> Problem:
        return TunedProblem(goal=goal, **fields)

    def neighbours(self, layout: Layout, x: Floats) -> Neighbours:
        return _find_neighbours(*layout.similarity_space(x))

    def is_degenerate(self, counts: Floats, baseline: Floats, met: bool) -> bool:
        return bool(is_degenerate(counts.sum(axis=0), float(lift(baseline.sum(axis=0))), met))

    def rounds(self, pool: int, least: float, most: float) -> list[tuple[int, int]]:
        sizes = []
        for training, scoring in self.ROUNDS:
            training = int(min(max(min(training, most), least), 0.6 * pool))
            sizes.append((training, int(min(max(min(scoring, 3 * most), least), pool - training))))
        return sizes if sizes[1][0] >= 2 * sizes[0][0] else sizes[1:]

    def ballots(self, runs: int) -> list[slice]:
        # Gaps are too noisy to rank by one run at a time.
        return [slice(runs)]

    def forecast(self, trial: Trial, pooling: GroupPooling, goal: Goal, test_rows: float) -> dict[str, float]:
        return forecast(trial, pooling, goal, test_rows)

    def rank(self, goal: Goal, candidates: Sequence[C]) -> list[C]:
        figures = [(each.expected_distance, each.expected_utility, each.degenerate) for each in candidates]
        distance, utility, degenerate = np.array(figures).reshape(-1, 3).T
        accepted = replace(goal, tolerance=self._accepted(goal, candidates))
        return [candidates[at] for at in accepted.order(distance, utility, degenerate > 0)]

    def contenders(self, goal: Goal, ranked: Sequence[C]) -> list[C]:
        leader, accepted = ranked[0], self._accepted(goal, ranked)

        def could_win(each: Candidate) -> bool:
            at_best = each.expected_utility + 1.5 * each.utility_error
            near = each.expected_distance <= accepted + each.final_error
            return near and not each.degenerate and at_best > leader.expected_utility + self.WORTH_A_RUN

        return [leader, *filter(could_win, ranked[1:])]

    def last_word(self, on_samples: Candidate, on_training_rows: Candidate, on_test_rows: Candidate) -> Candidate:
        # The final fit knows best whether the tolerance is in reach. The samples compare utility on the same new rows.
        known = on_samples if np.isnan(on_training_rows.expected_distance) else on_training_rows
        return replace(on_samples, expected_distance=known.expected_distance, degenerate=on_training_rows.degenerate)

    def held_back(self, card: Card, measure: Measure) -> bool:
        return card.cost > self.SLOW and not card.corrects_scores and not measure.individual

    def _accepted(self, goal: Goal, candidates: Sequence[Candidate]) -> float:
        """Return the widest gap that counts as met: the tolerance, or else the least gap, and what ties with it."""
        sound = [each for each in candidates if not each.degenerate and not np.isnan(each.expected_distance)]
        least = min((each.expected_distance for each in sound), default=0)
        tie = self.TIE * float(np.median([each.final_error for each in sound])) if least > goal.tolerance else 0
        return max(self.SLACK * goal.tolerance, least + tie)


class Thesis(TrainingProtocol):
    """FairAST as published: each paper's defaults on logistic regression, ranked by the gap alone."""

    drops_incomplete_rows, compares_sides, for_deployment = True, True, False
    runs_at_once, least_finalists = 1_000_000, 3

    SAMPLE = 5_000

    def base_model(self, wanted: Any) -> Any:
        if wanted not in ("auto", "logistic"):
            raise InputError("The thesis protocol uses logistic regression. Drop --model, or use --protocol standard.")
        return "logistic"

    def requirements(self, card: Card) -> Sequence[Requirement]:
        return card.requires

    def enters(self, card: Card, measure: Measure) -> bool:
        return card.in_thesis or measure.individual

    def encoder(self, training: LabelledRows, features: Sequence[Feature]) -> Encoder:
        return Encoder.thesis(training.features, features, training.key, training.group)

    def columns_a_category(self, features: Sequence[Feature]) -> int:
        return 1

    def problem(self, goal: Goal, **fields: Any) -> Problem:
        return Problem(**fields)

    def neighbours(self, layout: Layout, x: Floats) -> Neighbours:
        # As in AIF360, every encoded column is a number, and a row is its own neighbour.
        return _find_neighbours(x, np.zeros((len(x), 0), np.int64), include_self=True)

    def is_degenerate(self, counts: Floats, baseline: Floats, met: bool) -> bool:
        return bool(is_constant(counts.sum(axis=0)))

    def rounds(self, pool: int, least: float, most: float) -> list[tuple[int, int]]:
        training = round(TRAINING_SHARE * min(pool, self.SAMPLE))
        return [(training, min(pool, self.SAMPLE) - training)]

    def ballots(self, runs: int) -> list[slice]:
        return [slice(run, run + 1) for run in range(runs)]

    def rank(self, goal: Goal, candidates: Sequence[C]) -> list[C]:
        return sorted(candidates, key=lambda each: (each.degenerate, np.nan_to_num(each.distance, nan=np.inf)))

    def last_word(self, on_samples: Candidate, on_training_rows: Candidate, on_test_rows: Candidate) -> Candidate:
        return replace(on_test_rows, degenerate=on_training_rows.degenerate)


def _find_neighbours(*space: Any, **options: Any) -> Neighbours:
    from fairast_scale.neighbors.local import Neighbours  # Loads numba.

    return Neighbours.find(*space, **options)


PROTOCOLS = {"standard": Standard(), "thesis": Thesis()}
