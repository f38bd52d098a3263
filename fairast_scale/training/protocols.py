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
    """Protected columns are no features, and models are tuned to today's approval rate."""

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
    def is_degenerate(self, counts: Floats, baseline: Floats) -> bool: ...

    @abstractmethod
    def rounds(self, pool: int, least: float, most: float) -> list[tuple[int, int]]:
        """Return each round's rows to train and to score on, given the least that tell and the most affordable."""

    @abstractmethod
    def ballots(self, runs: int) -> list[slice]:
        """Return the sets of sample runs that each give one ranking. A candidate's places in those are summed."""

    @abstractmethod
    def rank(self, goal: Goal, candidates: Sequence[C]) -> list[C]: ...

    def forecast(
        self, trial: Trial, pooling: GroupPooling, measure: Measure, final_rows: tuple[float, float]
    ) -> dict[str, float]:
        """Return whatever `rank` needs besides the measured distance."""
        return {}

    def after_test(self, goal: Goal, finalists: Sequence[C]) -> list[C]:
        """Return the finalists in their last order."""
        return list(finalists)


class Standard(TrainingProtocol):
    """Tunes every algorithm to the goal, and ranks by utility within the tolerance. Test rows never reorder."""

    drops_incomplete_rows, compares_sides, for_deployment = False, False, True

    ROUNDS = ((4_000, 30_000), (40_000, 100_000))
    TIE = 0.25
    """Gaps this many of the final test's standard errors apart are not worth paying utility to choose between."""

    def base_model(self, wanted: Any) -> Any:
        return wanted

    def requirements(self, card: Card) -> Sequence[Requirement]:
        return [each for each in card.requires if not each.thesis_only]

    def enters(self, card: Card, measure: Measure) -> bool:
        return True

    def encoder(self, training: LabelledRows, features: Sequence[Feature]) -> Encoder:
        return Encoder.fit(training.features, features, False)

    def columns_a_category(self, features: Sequence[Feature]) -> int:
        return indicators_each(features)

    def problem(self, goal: Goal, **fields: Any) -> Problem:
        return TunedProblem(goal=goal, **fields)

    def neighbours(self, layout: Layout, x: Floats) -> Neighbours:
        return _find_neighbours(*layout.similarity_space(x))

    def is_degenerate(self, counts: Floats, baseline: Floats) -> bool:
        return bool(is_degenerate(counts.sum(axis=0), float(lift(baseline.sum(axis=0)))))

    def rounds(self, pool: int, least: float, most: float) -> list[tuple[int, int]]:
        sizes = []
        for training, scoring in self.ROUNDS:
            training = int(min(max(min(training, most), least), 0.6 * pool))
            sizes.append((training, int(min(max(min(scoring, 3 * most), least), pool - training))))
        return sizes if sizes[1][0] >= 2 * sizes[0][0] else sizes[1:]

    def ballots(self, runs: int) -> list[slice]:
        # Gaps are too noisy to rank by one run at a time.
        return [slice(runs)]

    def forecast(
        self, trial: Trial, pooling: GroupPooling, measure: Measure, final_rows: tuple[float, float]
    ) -> dict[str, float]:
        return {} if measure.individual else forecast(trial, pooling, measure, final_rows)

    def rank(self, goal: Goal, candidates: Sequence[C]) -> list[C]:
        if not candidates:
            return []
        figures = [(each.expected_distance, each.utility, each.degenerate, each.final_error) for each in candidates]
        distance, utility, degenerate, final_error = np.array(figures).T
        least = np.fmin.reduce(distance[degenerate == 0], initial=np.nan)
        tolerance = float(np.fmax(goal.tolerance, least + self.TIE * np.median(final_error)))
        return [candidates[at] for at in replace(goal, tolerance=tolerance).order(distance, utility, degenerate > 0)]


class Thesis(TrainingProtocol):
    """FairAST as published: each paper's defaults on logistic regression, ranked by the gap alone."""

    drops_incomplete_rows, compares_sides, for_deployment = True, True, False

    SAMPLE = 5_000

    def base_model(self, wanted: Any) -> Any:
        if wanted != "logistic":
            raise InputError("The thesis protocol uses logistic regression. Drop --model, or use --protocol standard.")
        return wanted

    def requirements(self, card: Card) -> Sequence[Requirement]:
        return card.requires

    def enters(self, card: Card, measure: Measure) -> bool:
        return card.in_thesis or measure.individual

    def encoder(self, training: LabelledRows, features: Sequence[Feature]) -> Encoder:
        return Encoder.fit(training.features, features, True)

    def columns_a_category(self, features: Sequence[Feature]) -> int:
        return 1

    def problem(self, goal: Goal, **fields: Any) -> Problem:
        return Problem(**fields)

    def neighbours(self, layout: Layout, x: Floats) -> Neighbours:
        # As in AIF360, every encoded column is a number, and a row is its own neighbour.
        return _find_neighbours(x, np.zeros((len(x), 0), np.int64), include_self=True)

    def is_degenerate(self, counts: Floats, baseline: Floats) -> bool:
        return bool(is_constant(counts.sum(axis=0)))

    def rounds(self, pool: int, least: float, most: float) -> list[tuple[int, int]]:
        training = round(TRAINING_SHARE * min(pool, self.SAMPLE))
        return [(training, min(pool, self.SAMPLE) - training)]

    def ballots(self, runs: int) -> list[slice]:
        return [slice(run, run + 1) for run in range(runs)]

    def rank(self, goal: Goal, candidates: Sequence[C]) -> list[C]:
        return sorted(candidates, key=lambda each: (each.degenerate, np.nan_to_num(each.distance, nan=np.inf)))

    def after_test(self, goal: Goal, finalists: Sequence[C]) -> list[C]:
        return self.rank(goal, finalists)


def _find_neighbours(*space: Any, **options: Any) -> Neighbours:
    from fairast_scale.neighbors.local import Neighbours  # Loads numba.

    return Neighbours.find(*space, **options)


PROTOCOLS = {"standard": Standard(), "thesis": Thesis()}
