"""Judge one table: correct for all its tests, apply the limits, and give each group its record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.analyses.audit.result import GroupAudit, GroupTable, findings_of
from fairast_scale.analyses.audit.topic import Columns, Topic
from fairast_scale.stats.verdicts import DISPARITY, overall


def judge_table(grouping: Grouping, topics: Sequence[Topic], n_tables: int, limits: Mapping[str, float]) -> GroupTable:
    """The tables of an audit share its 5% chance of a false alarm equally, as do the tests within a table."""
    n_tests = sum(topic.count_tests(grouping.comparisons) for topic in topics)
    comparisons = replace(grouping.comparisons, correction=max(1, n_tests) * n_tables)
    figures = [topic.figures(comparisons, limits, grouping.named & comparisons.known) for topic in topics]
    assessments = {name: assessment for each in figures for name, assessment in each.assessments.items()}
    checks = {name: check for each in figures for name, check in each.checks.items()}
    rulings = {name: assessments[check.measure].judge(check.limit) for name, check in checks.items()}

    columns: Columns = {
        "rows": comparisons.rows,
        "reference": comparisons.is_reference,
        "known": comparisons.known,
        "large_enough": comparisons.large_enough,
        "verdicts": {name: ruling.verdict for name, ruling in rulings.items()},
        "reasons": {name: ruling.reason for name, ruling in rulings.items()},
    }
    for each in figures:
        for name, column in each.columns.items():
            columns[name] = {**columns[name], **column} if name in columns else column

    groups = []
    for group, entry in enumerate(_transpose(columns)):
        counted = (v for name, v in entry["verdicts"].items() if v == DISPARITY or checks[name].delays_pass)
        entry["reasons"] = {name: reason for name, reason in entry["reasons"].items() if reason}
        groups.append(GroupAudit(values=grouping.groups.values(group), verdict=overall(counted), **entry))
    disparities = [
        finding
        for name, ruling in rulings.items()
        if checks[name].listed
        for finding in findings_of(checks[name].measure, ruling, groups, np.flatnonzero(ruling.verdict == DISPARITY))
    ]
    return GroupTable(
        by=tuple(grouping.groups.columns),
        within=tuple(grouping.within),
        correction=comparisons.correction,
        groups=tuple(groups),
        disparities=tuple(disparities),
        assessments=assessments,
    )


def _transpose(column: Any) -> list[Any]:
    """Turn nested dictionaries and tuples of arrays into a list that has the same nesting in each entry."""
    if isinstance(column, dict):
        return [dict(zip(column, entry, strict=True)) for entry in _transpose(tuple(column.values()))]
    if isinstance(column, tuple):
        return list(zip(*map(_transpose, column), strict=True))
    return list(column.tolist())
