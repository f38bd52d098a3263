"""The result of `profile`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fairast_connectors.table import Table
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.analyses.result import Result
from fairast_scale.arrays import divide
from fairast_scale.records import Record, plain
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.roles import IDENTIFIER, columns_in_use
from fairast_scale.schema.spec import Spec

_SIDES = {PRIVILEGED: "privileged", UNPRIVILEGED: "unprivileged"}
# Python refuses to print or parse an integer of more than 4,300 digits, and so would a reader of the JSON.
_LARGEST_SIZE = 10**4000


@dataclass(frozen=True, kw_only=True)
class ColumnProfile(Record):
    kind: str
    unique: int
    missing: int


@dataclass(frozen=True, kw_only=True)
class GroupProfile(Record):
    values: Mapping[str, Any]
    rows: int
    base_rate: float
    side: str | None
    large_enough: bool


@dataclass(frozen=True, kw_only=True)
class Profile(Result):
    """What a table holds, and how often each group has the favourable label."""

    kind: ClassVar[str] = "profile"

    class_balance: float
    """Favourable labels for each unfavourable one."""
    disparate_impact: float
    """The unprivileged groups' base rate over the privileged groups'."""
    base_rates: Mapping[str, float]
    """The share of favourable labels on each side."""
    worst_group: Mapping[str, Any] | None
    """The judged group with the lowest base rate, and that rate over the highest judged one."""
    cartesian_size: int
    """The product of the columns' distinct counts."""
    columns: Mapping[str, ColumnProfile]
    groups: tuple[GroupProfile, ...]
    features: tuple[str, ...]
    left_out: Mapping[str, str]
    """Why each other column is no feature."""

    def records(self) -> list[dict[str, Any]]:
        return [{"column": name, **plain(column)} for name, column in self.columns.items()]


def profile_table(table: Table, spec: Spec) -> Profile:
    summary = table.scan(
        columns_in_use(table, spec), lambda snapshot: LabelSummary.take(table, snapshot, spec, at_source=True)
    )
    return Profile(
        source=table.name,
        rows=summary.stats.rows,
        rows_used=summary.rows_used,
        excluded=summary.excluded,
        notes=tuple(summary.notes),
        settings=spec.to_dict(),
        class_balance=summary.class_balance,
        disparate_impact=summary.disparate_impact,
        base_rates={name: summary.base_rate(side) for side, name in _SIDES.items()},
        worst_group=_worst_group(summary),
        cartesian_size=min(summary.cartesian_size, _LARGEST_SIZE),
        columns={name: _column(summary, name) for name in summary.stats.columns},
        groups=group_profiles(summary),
        features=tuple(summary.roles.features),
        left_out=summary.roles.left_out,
    )


def group_profiles(summary: LabelSummary) -> tuple[GroupProfile, ...]:
    rows, judged = summary.counts.sum(axis=1), summary.judged
    return tuple(
        GroupProfile(
            values=summary.groups.values(group),
            rows=int(rows[group]),
            base_rate=float(rate),
            side=_SIDES.get(summary.sides[group]),
            large_enough=bool(judged[group]),
        )
        for group, rate in enumerate(divide(summary.counts[:, 1], rows))
    )


def _column(summary: LabelSummary, name: str) -> ColumnProfile:
    facts, kind = summary.stats.columns[name], summary.roles.kinds[name]
    unique, missing = facts.spellings if kind == IDENTIFIER else facts.unique, facts.missing
    for levels in summary.stats.cells.levels:
        if levels.column == name and not levels.reader.bins:
            unique, missing = len(levels.values), summary.stats.rows - sum(levels.rows)
    return ColumnProfile(kind=kind, unique=unique, missing=missing)


def _worst_group(summary: LabelSummary) -> dict[str, Any] | None:
    judged = np.flatnonzero(summary.judged)
    if len(judged) < 2:
        return None
    rates = summary.counts[judged, 1] / summary.counts[judged].sum(axis=1)
    return {
        "values": summary.groups.values(judged[rates.argmin()]),
        "against": summary.groups.values(judged[rates.argmax()]),
        "ratio": float(divide(rates.min(), rates.max())),
    }
