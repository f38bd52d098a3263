"""The result of `individual`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from fairast_scale.analyses.result import Result
from fairast_scale.records import Record, plain

Values = Mapping[str, Any] | None
"""A group's protected values. None stands for the smallest groups, where there are too many to count apart."""


@dataclass(frozen=True, kw_only=True)
class Pairs(Record):
    """Similar pairs: unordered, and of two different rows."""

    both_favorable: int
    both_unfavorable: int
    mixed: int

    @property
    def total(self) -> int:
        return self.both_favorable + self.both_unfavorable + self.mixed

    @property
    def indfair(self) -> float:
        """Eq. 8. NaN with no pairs."""
        return (self.both_favorable + self.both_unfavorable) / self.total if self.total else float("nan")


@dataclass(frozen=True, kw_only=True)
class Share(Record):
    pairs: Pairs
    indfair: float


@dataclass(frozen=True, kw_only=True)
class GroupFairness(Share):
    """The pairs are those with at least one member of the group."""

    values: Values
    rows: int
    consistency: float
    favored: int
    """Mixed pairs with another group in which this group's member got the favourable outcome."""
    disfavored: int
    """Those in which the other did."""
    relabelled_favorable: int
    relabelled_unfavorable: int


@dataclass(frozen=True, kw_only=True)
class GroupPair(Share):
    """The pairs with one member in each of two groups, or both in one."""

    first: Values
    second: Values
    first_favored: int | None
    second_favored: int | None
    """The mixed pairs, by who got the favourable outcome. None within one group."""


@dataclass(frozen=True, kw_only=True)
class Person(Record):
    id: Any
    group: Mapping[str, Any]
    features: Mapping[str, Any] | None = None
    """With ``show_features``."""


@dataclass(frozen=True, kw_only=True)
class ClosePair(Record):
    distance: float
    favorable: Person
    unfavorable: Person


@dataclass(frozen=True, kw_only=True)
class IndividualFairness(Result):
    kind: ClassVar[str] = "individual"

    outcome: str
    """The column that was measured."""
    space: str
    radius: float
    exact: bool
    pairs: Pairs
    indfair: float
    consistency: float
    relabelled: int
    """The rows whose outcome eq. 5 changes, whether or not they were written."""
    losses: Mapping[str, float]
    """``fairness``, ``utility`` and ``total``."""
    intervals: Mapping[str, tuple[float, float]]
    """The 95% interval of each figure that is an estimate."""
    suggested_radius: float | None
    """The default radius, if the given one found no similar pair."""
    within_groups: Share
    across_groups: Share
    favored_side: Mapping[str, int] | None
    """Mixed pairs of a ``privileged`` and an ``unprivileged`` person, by who was favoured, if the sides were named."""
    groups: tuple[GroupFairness, ...]
    group_pairs: tuple[GroupPair, ...]
    """Those with the most mixed pairs first."""
    identifier: str | None
    """The column that names the rows in the evidence. Without one they are numbered from 1."""
    evidence: tuple[ClosePair, ...]
    features: tuple[str, ...]
    left_out: Mapping[str, str]
    scaling: Mapping[str, Mapping[str, Any]]

    def records(self) -> list[dict[str, Any]]:
        """One row for the whole table, and one for each group."""
        from fairast_scale.analyses.individual.layout import name_of

        whole = {"rows": self.rows_used, "indfair": self.indfair, "consistency": self.consistency}
        records = [{"group": "all", **plain(whole), **plain(self.pairs)}]
        for group in map(plain, self.groups):
            records.append({"group": name_of(group.pop("values")), **group.pop("pairs"), **group})
        return records
