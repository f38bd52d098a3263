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
    kind: ClassVar[str] = "profile"

    class_balance: float
    disparate_impact: float
    base_rates: Mapping[str, float]
    worst_group: Mapping[str, Any] | None
    """The judged group with the lowest base rate, and that rate over the highest judged one."""
    cartesian_size: int
    columns: Mapping[str, ColumnProfile]
    groups: tuple[GroupProfile, ...]
    features: tuple[str, ...]
    left_out: Mapping[str, str]

    def records(self) -> list[dict[str, Any]]:
        return [{"column": name, **plain(column)} for name, column in self.columns.items()]


def profile_table(table: Table, spec: Spec) -> Profile:
    survey = table.scan(columns_in_use(table, spec), lambda snapshot: LabelSummary.take(table, snapshot, spec))
    return Profile(
        source=table.name,
        rows=survey.census.rows,
        rows_used=survey.rows_used,
        excluded=survey.excluded,
        notes=tuple(survey.notes),
        settings=spec.to_dict(),
        class_balance=survey.class_balance,
        disparate_impact=survey.disparate_impact,
        base_rates={name: survey.base_rate(side) for side, name in _SIDES.items()},
        worst_group=_worst_group(survey),
        cartesian_size=min(survey.cartesian_size, _LARGEST_SIZE),
        columns={name: _column(survey, name) for name in survey.census.columns},
        groups=group_profiles(survey),
        features=tuple(survey.roles.features),
        left_out=survey.roles.left_out,
    )


def group_profiles(survey: LabelSummary) -> tuple[GroupProfile, ...]:
    rows, judged = survey.counts.sum(axis=1), survey.judged
    return tuple(
        GroupProfile(
            values=survey.groups.values(group),
            rows=int(rows[group]),
            base_rate=float(rate),
            side=_SIDES.get(survey.sides[group]),
            large_enough=bool(judged[group]),
        )
        for group, rate in enumerate(divide(survey.counts[:, 1], rows))
    )


def _column(survey: LabelSummary, name: str) -> ColumnProfile:
    facts, kind = survey.census.columns[name], survey.roles.kinds[name]
    unique, missing = facts.spellings if kind == IDENTIFIER else facts.unique, facts.missing
    for levels in survey.census.cells.levels:
        if levels.column == name and not levels.reader.bins:
            unique, missing = len(levels.values), survey.census.rows - sum(levels.rows)
    return ColumnProfile(kind=kind, unique=unique, missing=missing)


def _worst_group(survey: LabelSummary) -> dict[str, Any] | None:
    judged = np.flatnonzero(survey.judged)
    if len(judged) < 2:
        return None
    rates = survey.counts[judged, 1] / survey.counts[judged].sum(axis=1)
    return {
        "values": survey.groups.values(judged[rates.argmin()]),
        "against": survey.groups.values(judged[rates.argmax()]),
        "ratio": float(divide(rates.min(), rates.max())),
    }
