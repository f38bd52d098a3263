"""What each subject of an audit, such as error rates or pay, adds to one of its tables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from fairast_scale.arrays import Flags, Floats
from fairast_scale.stats.comparisons import MultipleComparisons
from fairast_scale.stats.verdicts import Assessment, Range

Columns = dict[str, Any]
"""Fields of `GroupAudit`, each an array with an entry for every group, or a dictionary or tuple of such."""


@dataclass(frozen=True)
class Check:
    """An assessment that the audit itself holds to a limit."""

    measure: str
    limit: Range
    delays_pass: bool = True
    """Otherwise it can raise a disparity, but a pass does not wait for its interval."""
    listed: bool = True
    """False where it only mirrors another check."""


@dataclass(frozen=True)
class Figures:
    columns: Columns
    assessments: Mapping[str, Assessment] = field(default_factory=dict)
    checks: Mapping[str, Check] = field(default_factory=dict)
    """By their names in `GroupAudit.verdicts`."""


class Topic(Protocol):
    def count_tests(self, comparisons: MultipleComparisons) -> int:
        """Count the tests that the table's correction must allow for."""

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        """``both_ways`` marks the groups that a limit also keeps from standing far above a named reference."""


@dataclass(frozen=True)
class Untested:
    """A topic that only describes."""

    columns: Columns

    def count_tests(self, comparisons: MultipleComparisons) -> int:
        return 0

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        return Figures(self.columns)


def finite(values: Floats) -> Floats:
    """A result shows an unbounded figure as undefined."""
    return np.where(np.isinf(values), np.nan, values)


def ratio_range(least: float, both_ways: Flags) -> Range:
    return Range(least, np.where(both_ways & (least > 0), 1 / (least or 1), np.inf))
