"""The result of `audit`. An undefined number is NaN here, and null in JSON."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf, nan
from typing import Any, ClassVar

import numpy as np

from fairast_scale.analyses.result import Result
from fairast_scale.records import Record, plain, unlisted
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.verdicts import DISPARITY, Assessment, Range, Ruling

_RATES = ("selection_rate", "impact_ratio", "tpr", "fpr", "fnr", "tnr", "ppv", "fdr", "z", "unfavorable_ratio")
_UNPREFIXED = ("raw_odds_ratio", "odds_ratio", "raw_gap", "unexplained", "cost_to_close")


@dataclass(frozen=True, kw_only=True)
class GroupAudit(Record):
    """One group against its reference. The favourable outcome is the positive class."""

    values: Mapping[str, Any]
    rows: int
    reference: bool
    known: bool
    """None of its protected values is unknown."""
    large_enough: bool
    selection_rate: float = nan
    impact_ratio: float = nan
    unfavorable_ratio: float = nan
    """The rate of unfavourable decisions, over the reference's."""
    tpr: float = nan
    fpr: float = nan
    fnr: float = nan
    tnr: float = nan
    ppv: float = nan
    fdr: float = nan
    gaps: Mapping[str, float] = field(default_factory=dict)
    """Each error rate minus the reference's, and ``equalized_odds``."""
    intervals: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    counts: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The numerator and denominator of each rate; effective sizes under weights or repeated identifiers."""
    z: float = nan
    p_value: float
    """For equal selection rates or mean amounts, before correction."""
    adjusted_p_values: Mapping[str, float]
    verdict: str
    """A disparity if any of ``verdicts`` is; within the limit if all are, the unfavourable ratios and stages aside."""
    verdicts: Mapping[str, str]
    reasons: Mapping[str, str]
    """For each measure that has not enough evidence, why."""
    label_coverage: Mapping[str, float] | None = None
    """The share of favourable and of unfavourable decisions that have a label."""
    score: Mapping[str, Any] | None = None
    """The mean and its standardised difference; with a label, the AUC and calibration."""
    amount: Mapping[str, Any] | None = None
    """The mean and quartiles, and their gaps: the group's less the reference's, in the amount's own units."""
    control: Mapping[str, Any] | None = None
    """The like-for-like ratios or gap, or why it is ``undefined``, and what each control ``explained``."""
    stages: tuple[Mapping[str, Any], ...] = ()
    """For each stage after the first: its pass rate, its own and the cumulative impact ratio, and the shortfall."""
    worst_stage: str | None = None
    """The stage with the greatest shortfall, in people."""
    drivers: Mapping[str, float] | None = None
    """Each column's part in the gap in mean raw score. They sum to it."""
    driver_details: Mapping[str, Any] | None = None
    """That ``gap``, each part's interval, and the rows that were explained."""
    excludable: bool | None = None
    """Under Local Law 144, whether the category is under 2% of the data."""

    def record(self) -> dict[str, Any]:
        """Return the figures as one flat row."""
        names = ("rows", "reference", *(() if self.amount else _RATES), "p_value", "verdict")
        record = _flat({**{name: getattr(self, name) for name in names}, "intervals": self.intervals})
        record |= {f"{name}_gap": gap for name, gap in self.gaps.items()}
        record |= _flat(self.amount or {}) | _flat(self.score or {}, "score_") | _flat(self.control or {}, "adjusted_")
        record |= {f"explained_by_{name}": part for name, part in (self.control or {}).get("explained", {}).items()}
        for stage in self.stages:
            record |= _flat({name: each for name, each in stage.items() if name != "stage"}, f"{stage['stage']}_")
        record |= {f"{name}_verdict": verdict for name, verdict in self.verdicts.items()}
        return record if self.excludable is None else {**record, "excludable": self.excludable}


def _flat(figures: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    def titled(name: str) -> str:
        return name if name in _UNPREFIXED else prefix + name

    flat = {titled(name): figure for name, figure in figures.items() if not isinstance(figure, Mapping)}
    for name, (low, high) in figures.get("intervals", {}).items():
        flat |= {f"{titled(name)}_low": low, f"{titled(name)}_high": high}
    return flat


@dataclass(frozen=True, kw_only=True)
class Finding(Record):
    """The verdict on one measure of one group, and the comparison that it rests on."""

    measure: str
    values: Mapping[str, Any]
    conditions: tuple[str, ...] = ()
    """What narrows the group to a subgroup."""
    rows: int
    known: bool = True
    large_enough: bool = True
    against: Mapping[str, Any] | None
    """The other group, which need not be the reference. None for a group's own level, or for all other people."""
    value: float
    interval: tuple[float, float]
    adjusted_p_value: float
    verdict: str
    reason: str | None = None
    """Why there is not enough evidence."""


def findings_of(measure: str, ruling: Ruling, groups: Sequence[GroupAudit], at: Iterable[int]) -> list[Finding]:
    basis = ruling.basis
    return [
        Finding(
            measure=measure,
            values=groups[group].values,
            rows=groups[group].rows,
            known=groups[group].known,
            large_enough=groups[group].large_enough,
            against=groups[basis.against[group]].values if basis.against[group] >= 0 else None,
            value=float(basis.value[group]),
            interval=(float(basis.low[group]), float(basis.high[group])),
            adjusted_p_value=float(basis.adjusted_p[group]),
            verdict=str(ruling.verdict[group]),
            reason=ruling.reason[group],
        )
        for group in at
    ]


@dataclass(frozen=True, kw_only=True)
class GroupTable(Record):
    """The groups that some columns form."""

    by: tuple[str, ...]
    within: tuple[str, ...]
    """The leading columns of ``by`` that are a breakdown. Each of their combinations has its own reference."""
    correction: int
    """What p-values were multiplied by, for the number of comparisons."""
    groups: tuple[GroupAudit, ...]
    disparities: tuple[Finding, ...]
    assessments: Mapping[str, Assessment] = unlisted()

    def judge(self, measure: str, least: float | None = None, most: float | None = None) -> list[Finding]:
        """Hold each group's measure to any limit, by the audit's own rules. `assessments` names the measures."""
        limit = Range(-inf if least is None else least, inf if most is None else most)
        ruling = self.assessments[measure].judge(limit)
        return findings_of(measure, ruling, self.groups, range(len(self.groups)))

    def estimates(self, measure: str) -> list[Finding]:
        """Return each group's measure against its reference, under no limit."""
        assessment = self.assessments[measure]
        ruling = assessment.judge(Range())
        value = np.where(assessment.sound, assessment.reference.value, nan)
        against_reference = replace(ruling, basis=replace(assessment.reference, value=value))
        return findings_of(measure, against_reference, self.groups, range(len(self.groups)))


@dataclass(frozen=True, kw_only=True)
class Proxy(Record):
    """A feature that can stand in for a protected column."""

    protected: str
    feature: str
    strength: float
    """From 0, where the feature says nothing of the protected column, to 1, where it gives it away."""


@dataclass(frozen=True, kw_only=True)
class Subgroup(Record):
    """Members of a protected group who meet some conditions, against the others who meet them.

    All figures come from rows that played no part in finding it.
    """

    values: Mapping[str, Any]
    conditions: tuple[str, ...]
    measure: str
    """``selection_rate``, or ``tpr`` for the same among those with a favourable label."""
    rows: int
    rate: float
    others_rows: int
    others_rate: float
    ratio: float
    interval: tuple[float, float]
    unfavorable_ratio: float
    adjusted_p_value: float

    @property
    def finding(self) -> Finding:
        return Finding(
            measure=f"subgroup_{self.measure}",
            values=self.values,
            conditions=self.conditions,
            rows=self.rows,
            against=None,
            value=self.ratio,
            interval=self.interval,
            adjusted_p_value=self.adjusted_p_value,
            verdict=DISPARITY,
        )


@dataclass(frozen=True, kw_only=True)
class Audit(Result):
    """The groups' figures and verdicts, with a table for each protected column and each intersection."""

    kind: ClassVar[str] = "audit"

    audited: Mapping[str, Any]
    """The ``role`` (decision, score, amount or label) and ``column``; for a score, how it was cut."""
    verdict: str
    limits: Mapping[str, float]
    tables: tuple[GroupTable, ...]
    repeated_ids: int | None = None
    """The rows whose identifier an earlier row has too; None if no identifier was named."""
    searched_rows: int = 0
    proxies: tuple[Proxy, ...] = ()
    """For each protected column, the strongest first."""
    subgroups: tuple[Subgroup, ...] = ()
    """For each measure, the worst treated first."""
    features: tuple[str, ...] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    drivers: Mapping[str, Any] | None = None
    """How the groups' drivers were found, and each column's part in the model's accuracy."""
    ll144: Mapping[str, Any] | None = None
    """The public summary under Local Law 144."""
    pay_gap: Mapping[str, Any] | None = None
    """The indicators of the EU's directive. A gap there is men's pay less women's, as a share of men's."""

    @property
    def disparities(self) -> list[Finding]:
        """All that stands behind a headline of disparity: those of every table, then the subgroups."""
        tabled = [finding for table in self.tables for finding in table.disparities]
        # A subgroup with no conditions is a whole group, which the tables speak for if they show anything.
        return tabled + [each.finding for each in self.subgroups if each.conditions or not tabled]

    def records(self) -> list[dict[str, Any]]:
        return [
            plain({"by": ", ".join(table.by), "group": group_name(group.values), **group.record()})
            for table in self.tables
            for group in table.groups
        ]
