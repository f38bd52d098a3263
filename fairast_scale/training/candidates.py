"""What is known of a candidate: the counts of one fit, and the figures drawn from such counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Rule
from fairast_scale.arrays import Floats
from fairast_scale.records import Record, unlisted


@dataclass(frozen=True)
class Trial:
    """One fit. Counts are indexed [group, truth, decision]."""

    tuning: Floats
    """By treated group, on the training rows that the fit was tuned on."""
    scoring: Floats
    """On rows that played no part in the fit: by treated group in a sample run, by the table's in the final test."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """The individual measures, which counts cannot give."""

    # The rest is for the final test only.
    rule: Rule | None = None
    paired: Floats | None = None
    """[group, truth, decision that it would replace, decision]."""
    everyone: Floats | None = None
    """Likewise with the rows that have no label, if any were tested. Only selection rates may be read from it."""
    histogram: Floats | None = None
    """[truth, range of the score]."""
    frontier: Sequence[Trial] = ()
    """The same algorithm at other strengths."""


@dataclass(frozen=True, kw_only=True)
class LeftOut(Record):
    """An algorithm that was skipped or that failed."""

    algorithm: str
    name: str
    reason: str
    out_of_time: bool = unlisted(default=False)
    """The time budget ran out, which is no fault of the algorithm."""

    @classmethod
    def of(cls, card: Card, reason: str, out_of_time: bool = False) -> LeftOut:
        return cls(algorithm=card.code, name=card.name, reason=reason, out_of_time=out_of_time)


@dataclass(frozen=True, kw_only=True)
class Candidate(Record):
    """A model's gap and utility, on rows that it was not fitted to."""

    algorithm: str
    name: str
    stage: str
    reads_protected: bool
    randomised: bool
    distance: float
    """How far the ranked gap is from the measure's optimum."""
    utility: float
    degenerate: bool
    """It is constant, or keeps under half of the baseline's lift over chance."""
    round: int | None = None
    """The last round of sample runs that it took part in."""
    rank_score: float | None = None
    expected_distance: float = unlisted(default=float("nan"))
    expected_utility: float = unlisted(default=float("nan"))
    """What these two say of the final test, which is what candidates are ranked by."""
    final_error: float = unlisted(default=0.0)
    """How far chance moves the distance in the final test."""
    utility_error: float = unlisted(default=0.0)
    """How far chance moves its lead in utility over another model on the same sample."""

    @classmethod
    def of(cls, card: Card, **figures: Any) -> Self:
        facts = {"reads_protected": card.reads_protected_at_decision, "randomised": card.randomised}
        figures = {"expected_distance": figures["distance"], "expected_utility": figures["utility"], **facts, **figures}
        return cls(algorithm=card.code, name=card.name, stage=card.stage, **figures)
