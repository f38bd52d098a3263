"""The results of the commands that train."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fairast_connectors.runtime.errors import RunError
from fairast_scale.analyses.profile.result import GroupProfile
from fairast_scale.analyses.result import Result
from fairast_scale.model.fitted import Model
from fairast_scale.records import Record, plain, unlisted
from fairast_scale.training.candidates import Candidate, LeftOut


@dataclass(frozen=True, kw_only=True)
class Change(Record):
    """A model less the decisions that it would replace, on the same test rows."""

    against: str
    """``"incumbent"`` for today's decisions, else ``"baseline"``."""
    distance: float
    utility: float
    intervals: Mapping[str, tuple[float, float]]
    """Paired 95% intervals of those two."""
    groups: tuple[Mapping[str, Any], ...]
    """How many of each group's test ``rows`` have ``gained`` an approval, and how many have ``lost`` one."""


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
    gap_with_small_groups: float | None = None
    """The gap if groups too small to tune for are counted, where those alone are shown to be past the tolerance."""
    strength: Mapping[str, float] = field(default_factory=dict)
    binary_split: bool = False
    """More than two groups were treated as just the privileged and the unprivileged."""
    change: Change | None = None
    """None for today's decisions."""
    tied_with_first: bool = False
    at_incumbent_rate: Finalist | None = None
    """These same figures, if the model approves as many people as today's decisions do."""
    fitted: Model | None = unlisted(default=None)

    @property
    def model(self) -> Model:
        """The very model that was tested."""
        if self.fitted is None:
            raise RunError("Today's decisions are no model of ours. The result's `also_tested` holds the alternatives.")
        return self.fitted


@dataclass(frozen=True, kw_only=True)
class _Trained(Result):
    measure: str
    ranked_gap: str
    """``"worst group"`` or ``"between sides"``."""
    approval_rate: float | None
    """The share that every model was tuned to approve, if that was fixed."""
    features: tuple[str, ...]
    protected_features: tuple[str, ...]
    """The features that hold a protected attribute, or all but copy one."""
    left_out: Mapping[str, str]
    """Why each other column is no feature."""
    skipped: tuple[LeftOut, ...]
    """The algorithms that were not tried."""


@dataclass(frozen=True, kw_only=True)
class _Tested(_Trained):
    groups: tuple[GroupProfile, ...]
    training_rows: int
    test_rows: int
    base_model: str
    """``"logistic"``, ``"boosting"``, ``"score"`` for an existing one, or ``"custom"``."""
    baseline: Finalist
    """The base model, unmitigated."""
    incumbent: Finalist | None
    """Today's decisions, if they were given."""


@dataclass(frozen=True, kw_only=True)
class Recommendation(_Tested):
    """What `recommend` advises, and the evidence."""

    kind: ClassVar[str] = "recommend"

    keep_incumbent: bool
    """No model was shown to improve on today's decisions."""
    recommendations: tuple[Finalist, ...]
    """Best first. With `keep_incumbent`, today's decisions alone."""
    also_tested: tuple[Finalist, ...]
    """The other models of the final test."""
    best_blind: Finalist | None
    """The best candidate that neither reads a protected attribute nor decides at random."""
    reference: Finalist | None
    """A cut-off for each group, which shows what blindness costs. It is not recommended."""
    frontier: tuple[Finalist, ...]
    """The first recommendation, and the models and strengths that no other beats on both gap and utility."""
    drivers: tuple[str, ...]
    """With ``using``, the columns that widen its gap, the largest part first."""
    failed: tuple[LeftOut, ...]
    race: tuple[Candidate, ...]
    """Each candidate's means over the sample runs of its last round."""

    @property
    def best(self) -> Finalist:
        """The first recommendation."""
        if not self.recommendations:
            raise RunError("No candidate gave a usable model. The result's `failed` says why.")
        return self.recommendations[0]

    @property
    def model(self) -> Model:
        """The recommended model, as it was tested."""
        return self.best.model

    def records(self) -> list[dict[str, Any]]:
        return [_record(each) for each in (self.baseline, *self.recommendations)]


@dataclass(frozen=True, kw_only=True)
class Mitigation(_Tested):
    """One algorithm, fitted and tested."""

    kind: ClassVar[str] = "mitigate"

    mitigated: Finalist

    @property
    def model(self) -> Model:
        return self.mitigated.model

    def records(self) -> list[dict[str, Any]]:
        return [_record(self.baseline), _record(self.mitigated)]


@dataclass(frozen=True, kw_only=True)
class Compared(Candidate):
    """One algorithm, over repeated splits."""

    mean: Mapping[str, Any]
    std: Mapping[str, Any]
    """Both hold the measures, and ``distance`` and ``utility``."""
    binary_split: bool


@dataclass(frozen=True, kw_only=True)
class Comparison(_Trained):
    """Every algorithm, over repeated splits."""

    kind: ClassVar[str] = "compare"

    results: tuple[Compared, ...]
    """The baseline, then the algorithms that may be deployed, then the others. Each set is best first."""
    failed: tuple[LeftOut, ...]

    def records(self) -> list[dict[str, Any]]:
        return [{"algorithm": each.algorithm, **_flat(each.mean), **_flat(each.std, "_std")} for each in self.results]


def _record(finalist: Finalist) -> dict[str, Any]:
    return {"algorithm": finalist.algorithm, "rank_score": finalist.rank_score, **_flat(finalist.measures)}


def _flat(measures: Mapping[str, Any], suffix: str = "") -> dict[str, Any]:
    values = plain(measures)
    worst = {f"worst_group_{name}": value for name, value in values.pop("worst_group").items()}
    return {name + suffix: value for name, value in {**values, **worst}.items()}
