"""From each sampled row's contributions to each group's drivers, with intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.schema.cells import sum_by
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE, Outcome
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import numbers, tokens

UNEXPLAINED = "(unexplained)"
Z = 1.959963984540054
LEAST_ROWS = 2


@dataclass(frozen=True)
class ExplainedRows:
    """The rows that an audit compares, and what it knows of each."""

    spec: Spec
    groups: Groups
    group_rows: Codes
    label: Outcome | None
    weight: str | None
    """The column of weights or counts."""

    def weights(self, rows: pa.Table) -> Floats:
        if self.weight is None:
            return np.ones(len(rows))
        return np.nan_to_num(numbers(rows, self.weight, tokens(self.spec.missing_in(self.weight))))

    def strata(self, rows: pa.Table) -> Codes:
        """Return each row's group, or -1 if it has no weight."""
        return np.where(self.weights(rows) > 0, self.groups.encode(rows), -1)


def rows_each(group_rows: Codes, budget: int) -> int:
    """Return the most rows that each group may give. What small groups cannot use goes to the large ones."""
    sizes = np.sort(group_rows)
    allowed = (budget - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)
    too_large = np.flatnonzero(sizes > allowed)
    return max(LEAST_ROWS, int(allowed[too_large[0]] if len(too_large) else sizes[-1]))


@dataclass(frozen=True)
class Explained:
    """A sample of rows, each with its raw score split among the columns."""

    columns: Sequence[str]
    parts: Floats
    """[row, column]. A row's parts sum to its raw score, less a level that is common to all groups."""
    group: Codes
    weight: Floats
    """How much of the table each row stands for."""
    unsampled: Floats
    """For each group, the share of it that is not in the sample."""
    label: Codes | None


@dataclass(frozen=True)
class _Means:
    """The moments of one group's parts, and of their sum, the total."""

    rows: int
    parts: Floats
    variance: Floats
    with_total: Floats
    """Each part's covariance with the total. These sum to the total's variance."""
    sampling: float
    """What turns a variance among rows into that of the sample's mean about the table's."""


@dataclass(frozen=True)
class Drivers:
    sample: Explained
    groups: Groups
    about: Mapping[str, Any]
    """The ``method``, the ``unit`` of the raw score, and a surrogate's ``fit``."""
    totals: Floats | None = None
    """[group, (weight, weighted raw score)] over the whole table."""

    def describe(self) -> dict[str, Any]:
        """Return what holds for all groups: the method, and each column's part in the model's accuracy."""
        sample = self.sample
        by_label = sample.label is not None and {FAVORABLE, UNFAVORABLE} <= set(np.unique(sample.label).tolist())
        if by_label:
            good, bad = (sample.weight * (sample.label == each) for each in (FAVORABLE, UNFAVORABLE))
            contrast = divide(good, good.sum()) - divide(bad, bad.sum())
        else:
            total = sample.parts.sum(axis=1)
            contrast = sample.weight * (total - np.average(total, weights=sample.weight))
        parts = contrast @ sample.parts
        return {
            **self.about,
            "rows": len(sample.parts),
            "sampled": bool((sample.unsampled > 1e-9).any()),
            "accuracy": dict(zip(sample.columns, divide(parts, parts.sum()).tolist(), strict=True)),
            "accuracy_basis": "label" if by_label else "variance",
        }

    def added_to(self, audited: Sequence[Any]) -> list[Any]:
        """Give their drivers to the groups of one of an audit's tables, each against the table's reference."""
        reference = next((each for each in audited if each.reference), None)

        def with_drivers(group: Any) -> Any:
            if reference is None or group is reference:
                return group
            sizes = [each.counts["selection_rate"][1] for each in (group, reference)]
            gap = group.score["mean"] - reference.score["mean"] if group.score and reference.score else None
            return replace(group, **self._between(group.values, reference.values, sizes, gap))

        return list(map(with_drivers, audited))

    def _between(
        self, values: Mapping[str, Any], reference: Mapping[str, Any], sizes: Sequence[float], gap: float | None
    ) -> dict[str, Any]:
        """Return a group's ``drivers`` and ``driver_details``, or nothing if the sample has too few of either side.

        ``sizes`` are the effective sizes of the group and the reference in the table. ``gap`` is their difference in
        mean raw score there, and is needed for a surrogate.
        """
        sides = [self._members(values), self._members(reference)]
        one, other = means = [self._means(each) for each in sides]
        if min(one.rows, other.rows) < LEAST_ROWS or not min(sizes) > 0:
            return {}
        if self.totals is not None:
            (weight, raw), (reference_weight, reference_raw) = (self.totals[each].sum(axis=0) for each in sides)
            gap = raw / weight - reference_raw / reference_weight
        if gap is None or not np.isfinite(gap):
            return {}

        # The regression estimator. The table's gap is known, so what the sample missed of it is shared out by how
        # each part moves with the total. The shares then sum to the gap exactly, and vary less.
        noise = [each.sampling for each in means] if one.sampling + other.sampling > 0 else [1.0, 1.0]
        covariance = noise[0] * one.with_total + noise[1] * other.with_total
        slopes = covariance / covariance.sum() if covariance.sum() > 0 else np.zeros(len(covariance))
        shares = one.parts - other.parts
        shares += slopes * (gap - shares.sum())
        variance = np.zeros(len(shares))
        for each, size in zip(means, sizes, strict=True):
            left = each.variance - 2 * slopes * each.with_total + slopes**2 * each.with_total.sum()
            variance += (each.variance / size + each.sampling * left) * each.rows / (each.rows - 1)
        margins = Z * np.sqrt(variance.clip(min=0))

        columns = self.sample.columns
        order = sorted(range(len(columns)), key=lambda at: (columns[at] == UNEXPLAINED, -abs(shares[at])))
        intervals = {columns[at]: (float(shares[at] - margins[at]), float(shares[at] + margins[at])) for at in order}
        return {
            "drivers": {columns[at]: float(shares[at]) for at in order},
            "driver_details": {
                "reference": dict(reference),
                "gap": float(gap),
                "intervals": intervals,
                "rows": one.rows,
            },
        }

    def _members(self, values: Mapping[str, Any]) -> Flags:
        members = np.ones(len(self.groups), bool)
        for column, value in values.items():
            at = self.groups.columns.index(column)
            code = -1 if value is None else list(self.groups.levels[at].values).index(value)
            members &= self.groups.keys[:, at] == code
        return members

    @cached_property
    def _sums(self) -> list[Floats]:
        sample, n_groups = self.sample, len(self.groups)
        centred = sample.parts - sample.parts.mean(axis=0)
        weighted = sample.weight[:, None] * centred
        counts = np.column_stack(
            [np.ones(len(centred)), sample.weight, sample.weight**2 * sample.unsampled[sample.group]]
        )
        amounts = (counts, weighted, weighted * centred, weighted * centred.sum(axis=1)[:, None])
        return [sum_by(sample.group, each, n_groups) for each in amounts]

    def _means(self, members: Flags) -> _Means:
        (rows, weight, squares), *moments = (each[members].sum(axis=0) for each in self._sums)
        mean, second, with_total = (divide(each, weight) for each in moments)
        sampling = float(divide(squares, weight**2))
        return _Means(int(rows), mean, second - mean**2, with_total - mean * mean.sum(), sampling)
