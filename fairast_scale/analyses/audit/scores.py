"""What a score shows beyond its cut-off: AUC, calibration and the standardised mean difference, by group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_scale.aggregate.passes import ROWS, WEIGHT, Passes
from fairast_scale.aggregate.quantiles import NumberColumn, QuantileSketch
from fairast_scale.analyses.audit.comparison import Comparison
from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.schema.cells import sum_by
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.outcomes import FAVORABLE, Outcome
from fairast_scale.schema.values import numbers

BANDS = 10
HISTOGRAM_CELLS = 1_000_000
REVERSED_AUC = 0.4
"""A score that is merely useless stays above this."""


@dataclass(frozen=True)
class _Scale:
    """How scores are read and cut."""

    column: str
    missing: frozenset[str]
    ladder: QuantileSketch
    bands: Floats
    """The top of each calibration band."""
    centre: float
    """Subtracted before squaring, so that large scores keep their precision."""


@dataclass(frozen=True)
class _Totals:
    moments: Floats
    """[group] -> the sums of w, wx and wx², for centred scores x."""
    histogram: Floats
    """[group, label, rung] -> weight."""
    bands: Floats
    """[group, band] -> labelled rows, their weight, the weight of the favourable, and the weighted sum of scores."""

    @classmethod
    def merge(cls, totals: Sequence[_Totals]) -> _Totals:
        fields = zip(*((each.moments, each.histogram, each.bands) for each in totals), strict=True)
        return cls(*(reduce(np.add, arrays) for arrays in fields))

    def regroup(self, group: Codes, n_groups: int) -> _Totals:
        def add(sums: Floats) -> Floats:
            merged = np.zeros((n_groups, *sums.shape[1:]))
            np.add.at(merged, group, sums)
            return merged

        return _Totals(add(self.moments), add(self.histogram), add(self.bands))


class Scores:
    """Sums of a score for the finest groups of an audit, from one pass."""

    def __init__(
        self, passes: Passes, values: NumberColumn, counts: Counts, finest: Comparison, lower_is_better: bool
    ) -> None:
        rungs = values.ladder.rungs
        self.probabilities = bool(rungs[0] >= 0 and rungs[-1] <= 1)
        bands = np.linspace(0, 1, BANDS + 1)[1:] if self.probabilities else values.ladder.thinned(BANDS).rungs
        ladder = values.ladder.thinned(HISTOGRAM_CELLS // (2 * len(finest.groups)))
        self.scale = _Scale(values.column, values.missing, ladder, bands, float(rungs[len(rungs) // 2]))
        self._finest, self._labelled, self._lower_is_better = finest, counts.label is not None, lower_is_better
        columns = [*finest.groups.columns, values.column, *([counts.label.column] if counts.label else [])]
        count = partial(_add_up, scale=self.scale, groups=finest.groups, label=counts.label)
        self._totals = passes.fold(columns, count, _Totals.merge, "Scoring")

    def of(self, comparison: Comparison) -> dict[str, Any]:
        """Return the figures for each group of a table. Those that need the truth come with a label only."""
        group = np.zeros(len(self._finest.groups), np.intp)
        group[self._finest.cell_group] = comparison.cell_group
        totals = self._totals.regroup(group, len(comparison.groups))
        figures = self._means(totals, comparison)
        return {**figures, **self._auc(totals), **self._calibration(totals)} if self._labelled else figures

    def check_direction(self, counts: Counts) -> None:
        """Refuse a score that the labels show to run the other way, since its audit would blame the wrong groups."""
        total = counts.total
        rarer = min(total.error_rate(name).size.item() for name in ("tpr", "fpr"))
        if not rarer:
            return
        figures = self._auc(self._totals.regroup(np.zeros(len(self._finest.groups), np.intp), 1))
        auc, error = figures["auc"].item(), figures["auc_error_bound"].item()
        # An AUC's standard error is at most 0.5 / √(the rarer class). Three of them rule out chance.
        if auc + error < min(REVERSED_AUC, 0.5 - 1.5 / np.sqrt(rarer)):
            side, remedy = ("lower", "Drop") if self._lower_is_better else ("higher", "Pass")
            raise InputError(
                f"Score {self.scale.column!r} runs the wrong way: {side} scores count as favourable, but go with "
                f"unfavourable labels (AUC {auc:.2f}). {remedy} --lower-is-better, or check --favorable. "
                "If the score really was used this way, audit it without --label."
            )

    def _means(self, totals: _Totals, comparison: Comparison) -> dict[str, Any]:
        """The standardised difference is Cohen's d, over the pooled standard deviation."""
        weight, first, second = totals.moments.T
        mean, size, other = divide(first, weight), comparison.sums.selection.size, comparison.reference
        squares = np.maximum(divide(second, weight) - mean**2, 0) * size
        pooled = np.sqrt(divide(squares + squares[other], np.maximum(size + size[other] - 2, 0)))
        difference = np.where(other >= 0, divide(mean - mean[other], pooled), np.nan)
        return {"mean": mean + self.scale.centre, "standardized_mean_difference": difference}

    def _auc(self, totals: _Totals) -> dict[str, Any]:
        """Pairs on one rung count half, so the AUC is off by at most half their share."""
        bad, good = totals.histogram[:, 0], totals.histogram[:, 1]
        pairs, tied = bad.sum(axis=1) * good.sum(axis=1), (bad * good).sum(axis=1)
        auc = divide((good * bad.cumsum(axis=1)).sum(axis=1) - tied / 2, pairs)
        error = divide(tied * (not self.scale.ladder.complete), 2 * pairs)
        return {"auc": 1 - auc if self._lower_is_better else auc, "auc_error_bound": error}

    def _calibration(self, totals: _Totals) -> dict[str, Any]:
        rows, weight, favorable, scores = np.moveaxis(totals.bands, -1, 0)
        mean, observed = divide(scores, weight), divide(favorable, weight)
        error = np.nansum(weight * np.abs(observed - (1 - mean if self._lower_is_better else mean)), axis=1)
        return {
            "calibration": {"rows": rows.astype(np.int64), "mean_score": mean, "favorable_rate": observed},
            "calibration_error": divide(error, weight.sum(axis=1) * self.probabilities),
        }


def _add_up(rows: pa.Table, amounts: Floats | None, scale: _Scale, groups: Groups, label: Outcome | None) -> _Totals:
    """Rows that must not count get no weight, which is cheaper than removing them."""
    if amounts is None:
        amounts = np.ones((len(rows), 1))
    scores, group = numbers(rows, scale.column, scale.missing), groups.encode(rows).astype(np.intp)
    weights = amounts[:, WEIGHT if amounts.shape[1] > 1 else ROWS] * np.isfinite(scores)
    scores = np.where(weights > 0, scores, scale.centre)
    centred = scores - scale.centre
    moments = _sum(group, [weights, weights * centred, weights * centred**2], len(groups))
    if label is None:
        return _Totals(moments, np.zeros(len(groups)), np.zeros(len(groups)))

    truth = label.encode(rows)
    weights, favorable = weights * (truth >= 0), truth == FAVORABLE
    n_rungs, n_bands = len(scale.ladder.rungs), len(scale.bands)
    slot = (2 * group + favorable) * n_rungs + scale.ladder.rung_of(scores)
    histogram = _sum(slot, [weights], 2 * len(groups) * n_rungs)
    band = group * n_bands + np.searchsorted(scale.bands, scores)
    labelled = amounts[:, ROWS] * (weights > 0)
    bands = _sum(band, [labelled, weights, weights * favorable, weights * scores], len(groups) * n_bands)
    return _Totals(moments, histogram.reshape(len(groups), 2, n_rungs), bands.reshape(len(groups), n_bands, 4))


def _sum(cell: Codes, amounts: Sequence[Floats], n_cells: int) -> Floats:
    return sum_by(cell, np.stack(amounts).T, n_cells)
