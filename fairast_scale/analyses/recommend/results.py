"""The results of the commands that train."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fairast_connectors.runtime.errors import RunError
from fairast_scale.analyses.profile.result import GroupProfile
from fairast_scale.analyses.result import Result
from fairast_scale.model.fitted import Model
from fairast_scale.records import plain, unlisted
from fairast_scale.training.candidates import Candidate, LeftOut


@dataclass(frozen=True, kw_only=True)
class Finalist(Candidate):
    """A model, or today's decisions, measured on the final test rows."""

    measures: Mapping[str, Any]
    intervals: Mapping[str, tuple[float, float]]
    """95% intervals of the measures, and of ``distance``."""
    within_tolerance: bool
    """The measured distance is."""
    verdict: str | None
    """What an audit with the tolerance as its limit would say of the gap. None for an individual measure."""
    groups: tuple[Mapping[str, Any], ...]
    strength: Mapping[str, float] = field(default_factory=dict)
    binary_split: bool = False
    """More than two groups were treated as just the privileged and the unprivileged."""
    model: Model = unlisted(default=None)
    tied_with_first: bool = False
    at_incumbent_rate: Finalist | None = None
    """The same algorithm, refitted to approve as many people as today's decisions do."""


@dataclass(frozen=True, kw_only=True)
class _Trained(Result):
    measure: str
    ranked_gap: str
    features: tuple[str, ...]
    protected_features: tuple[str, ...]
    """The features that hold a protected attribute, or all but copy one."""
    left_out: Mapping[str, str]
    skipped: tuple[LeftOut, ...]


@dataclass(frozen=True, kw_only=True)
class _Tested(_Trained):
    groups: tuple[GroupProfile, ...]
    training_rows: int
    test_rows: int
    baseline: Finalist
    incumbent: Finalist | None


@dataclass(frozen=True, kw_only=True)
class Recommendation(_Tested):
    kind: ClassVar[str] = "recommend"

    recommendations: tuple[Finalist, ...]
    best_blind: Finalist | None
    """The best candidate that neither reads a protected attribute nor decides at random."""
    failed: tuple[LeftOut, ...]
    race: tuple[Candidate, ...]
    frontier: tuple[Candidate, ...]

    @property
    def best(self) -> Finalist:
        if not self.recommendations:
            raise RunError("No candidate gave a usable model. The result's `failed` says why.")
        return self.recommendations[0]

    def records(self) -> list[dict[str, Any]]:
        return [_record(each) for each in (self.baseline, *self.recommendations)]


@dataclass(frozen=True, kw_only=True)
class Mitigation(_Tested):
    kind: ClassVar[str] = "mitigate"

    mitigated: Finalist

    @property
    def model(self) -> Model:
        return self.mitigated.model

    def records(self) -> list[dict[str, Any]]:
        return [_record(self.baseline), _record(self.mitigated)]


@dataclass(frozen=True, kw_only=True)
class Compared(Candidate):
    mean: Mapping[str, Any]
    std: Mapping[str, Any]
    """Both hold the measures, and ``distance`` and ``utility``."""
    binary_split: bool


@dataclass(frozen=True, kw_only=True)
class Comparison(_Trained):
    kind: ClassVar[str] = "compare"

    results: tuple[Compared, ...]
    """The baseline, and then the algorithms, best first."""
    failed: tuple[LeftOut, ...]

    def records(self) -> list[dict[str, Any]]:
        return [{"algorithm": each.algorithm, **_flat(each.mean), **_flat(each.std, "_std")} for each in self.results]


def _record(finalist: Finalist) -> dict[str, Any]:
    return {"algorithm": finalist.algorithm, "rank_score": finalist.rank_score, **_flat(finalist.measures)}


def _flat(measures: Mapping[str, Any], suffix: str = "") -> dict[str, Any]:
    values = plain(measures)
    worst = {f"worst_group_{name}": value for name, value in values.pop("worst_group").items()}
    return {name + suffix: value for name, value in {**values, **worst}.items()}
