"""What a score shows beyond its cut-off: AUC, calibration and the standardised mean difference, by group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Bins, Linear, Product, Term, Value
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.batch import By, bin_of
from fairast_scale.aggregate.quantiles import QuantileSketch
from fairast_scale.aggregate.sums import Grouped, SumBy
from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.analyses.audit.topic import Topic, Untested
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.schema.cells import sum_by
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.outcomes import FAVORABLE, Outcome
from fairast_scale.schema.scores import check_score_direction
from fairast_scale.schema.values import as_stored, numbers
from fairast_scale.stats.means import Means

BANDS = 10


@dataclass(frozen=True)
class _Totals:
    moments: Floats
    """[group] -> the sums of w, wx and wx², for centred scores x."""
    histogram: Floats
    """[group, label, bin] -> weight."""
    bands: Floats
    """[group, band] -> labelled rows, their weight, the weight of the favourable, and the weighted sum of scores."""

    def regroup(self, group: Codes, n_groups: int) -> _Totals:
        def add(sums: Floats) -> Floats:
            merged = np.zeros((n_groups, *sums.shape[1:]))
            np.add.at(merged, group, sums)
            return merged

        return _Totals(add(self.moments), add(self.histogram), add(self.bands))


class _ScoreSums(SumBy):
    """The answer is `_Totals`."""

    def __init__(
        self, sketch: QuantileSketch, groups: Groups, label: Outcome | None, weighting: Weighting, kind: pa.DataType
    ) -> None:
        self.score, self.groups, self.label, self.weighting = sketch.number, groups, label, weighting
        weight = weighting.number
        self.probabilities = bool(sketch.least[0] >= 0 and sketch.greatest[-1] <= 1)
        self.bands = np.arange(1, BANDS + 1) / BANDS if self.probabilities else _band_tops(sketch)
        self.tops = np.array([as_stored(top, kind) for top in self.bands.tolist()])
        self.bins = sketch.key(len(groups))
        self.centre = float(sketch.approximate(0.5))
        """Subtracted before squaring, so that large scores keep their precision."""

        centred = Linear((self.score,), (1.0,), -self.centre)
        factors: tuple[Term, ...] = (weight,) if weight else ()
        keys: list[By] = [each.reader for each in groups.levels]
        # These also set apart the rows that lack a score, or a weight above 0.
        keys.append(Bins(self.score, tuple(np.nextafter(self.tops, np.inf).tolist()) if label else ()))
        keys += [Bins(weight, (np.finfo(float).tiny,))] if weight else []
        keys += [label.levels.reader, self.bins] if label else []
        sums = [*(Product((*factors, *each)) for each in ([centred], [centred, centred], [self.score])), *factors]
        super().__init__(keys, sums, most_cells=np.inf)

    def finalize(self, combined: Grouped) -> _Totals:
        scores, n_groups = numbers(combined.keys, self.score.column, self.score.missing), len(self.groups)
        weight = combined.sums[:, 3] if self.weighting.number else combined.rows
        usable = np.isfinite(scores) & (weight > 0)
        keys, scores, weight = combined.keys.filter(usable), scores[usable], weight[usable]
        group, (first, second, total) = self.groups.encode(keys).astype(np.intp), combined.sums[usable, :3].T
        moments = sum_by(group, np.column_stack([weight, first, second]), n_groups)
        if self.label is None:
            return _Totals(moments, np.zeros(n_groups), np.zeros(n_groups))

        truth = self.label.encode(keys)
        labelled, favorable = truth >= 0, truth == FAVORABLE
        bins, ranks = np.unique(
            scores if isinstance(self.bins, Value) else bin_of(scores, self.bins), return_inverse=True
        )
        histogram = np.bincount(
            (2 * group + favorable) * len(bins) + ranks, weight * labelled, 2 * n_groups * len(bins)
        )
        band = group * len(self.bands) + np.searchsorted(self.tops, scores)
        people = weight if self.weighting.counted else combined.rows[usable]
        amounts = np.column_stack([people, weight, weight * favorable, total])
        bands = sum_by(band[labelled], amounts[labelled], n_groups * len(self.bands))
        return _Totals(moments, histogram.reshape(n_groups, 2, -1).astype(float), bands.reshape(n_groups, -1, 4))

    @property
    def exact(self) -> bool:
        return isinstance(self.bins, Value)


def _band_tops(sketch: QuantileSketch) -> Floats:
    """Give each band as many of the distinct scores or, for a continuous score, of the rows."""
    if not sketch.complete:
        return np.unique(sketch.approximate(np.arange(1, BANDS + 1) / BANDS))
    return sketch.least[np.unique((np.arange(1, BANDS + 1) * len(sketch.least) // BANDS - 1).clip(0))]


class Scores:
    """Sums of a score for the finest groups of an audit, from one pass."""

    def __init__(
        self,
        snapshot: Snapshot,
        sketch: QuantileSketch,
        counts: Counts,
        finest: Groups,
        weighting: Weighting,
        lower_is_better: bool,
    ) -> None:
        self.plan = _ScoreSums(
            sketch, finest, counts.label, weighting, snapshot.schema.field(sketch.number.column).type
        )
        self._labelled, self._lower_is_better = counts.label is not None, lower_is_better
        self._totals: _Totals = self.plan.run(snapshot, "Scoring")
        if self._labelled:
            rarer = min(counts.total.error_rate(name).size.item() for name in ("tpr", "fpr"))
            auc, error = self._auc(self._totals.regroup(np.zeros(len(finest), np.intp), 1)).values()
            check_score_direction(sketch.number.column, auc.item(), rarer, lower_is_better, error.item())

    def of(self, grouping: Grouping) -> Topic:
        """Return the figures for each group of a table. Those that need the truth come with a label only."""
        totals = self._totals.regroup(grouping.coarser, len(grouping.groups))
        figures = self._means(totals, grouping)
        if self._labelled:
            figures |= self._auc(totals) | self._calibration(totals)
        return Untested({"score": figures})

    def _means(self, totals: _Totals, grouping: Grouping) -> dict[str, Any]:
        """The standardised difference is Cohen's d, over the pooled standard deviation."""
        weight, first, second = totals.moments.T
        mean, other = divide(first, weight), grouping.comparisons.reference
        means = Means(mean, np.maximum(divide(second, weight) - mean**2, 0), grouping.size)
        difference = divide(mean - mean[other], np.sqrt(means.pooled(np.arange(len(mean)), other)))
        return {
            "mean": mean + self.plan.centre,
            "standardized_mean_difference": np.where(other >= 0, difference, np.nan),
        }

    def _auc(self, totals: _Totals) -> dict[str, Any]:
        """Pairs in one bin count half, so the AUC is off by at most half their share."""
        bad, good = totals.histogram[:, 0], totals.histogram[:, 1]
        pairs, tied = bad.sum(axis=1) * good.sum(axis=1), (bad * good).sum(axis=1)
        auc = divide((good * bad.cumsum(axis=1)).sum(axis=1) - tied / 2, pairs)
        error = divide(tied * (not self.plan.exact), 2 * pairs)
        return {"auc": 1 - auc if self._lower_is_better else auc, "auc_error_bound": error}

    def _calibration(self, totals: _Totals) -> dict[str, Any]:
        rows, weight, favorable, scores = np.moveaxis(totals.bands, -1, 0)
        mean, observed = divide(scores, weight), divide(favorable, weight)
        error = np.nansum(weight * np.abs(observed - (1 - mean if self._lower_is_better else mean)), axis=1)
        return {
            "calibration": {"rows": rows.astype(np.int64), "mean_score": mean, "favorable_rate": observed},
            "calibration_error": divide(error, weight.sum(axis=1) * self.plan.probabilities),
        }
