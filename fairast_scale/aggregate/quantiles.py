"""Exact quantiles in bounded memory: sketch a column, bin it by group, then read the few bins that matter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import GroupBy, LogBins, Number, Term, Totals, Value, Within
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Aggregation, Together, aggregate
from fairast_scale.aggregate.batch import Batch, By, bin_of
from fairast_scale.aggregate.sums import Grouped, SumBy
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.cells import combine
from fairast_scale.schema.groups import Groups

FEW_VALUES = 16_384
"""A column with no more distinct values than this is counted value by value."""
BINS = 4_096
HISTOGRAM_CELLS = 500_000


@dataclass(frozen=True)
class QuantileSketch:
    """The finite values of a column, as ranges in rising order."""

    number: Number
    least: Floats
    greatest: Floats
    rows: Floats
    complete: bool
    """Each range is one value."""

    def approximate(self, shares: Any) -> Floats:
        """Return quantiles, taking the rows of a range as evenly spread."""
        ends = np.cumsum(self.rows)
        ranks = np.asarray(shares) * ends[-1]
        at = np.searchsorted(ends, ranks).clip(max=len(ends) - 1)
        above = (ends[at] - ranks) / self.rows[at]
        return np.asarray(self.greatest[at] - above * (self.greatest[at] - self.least[at]))

    def key(self, n_groups: int) -> Value | LogBins:
        """Return the finest key that keeps a histogram of so many groups small."""
        most = max(16, HISTOGRAM_CELLS // n_groups)
        if self.complete and len(self.rows) <= most:
            return Value(self.number.column)
        # Most columns suit bins about their median; one that spans many magnitudes suits bins about 0.
        points = np.unique([self.least[0], *self.approximate(np.linspace(0, 1, BINS)), self.greatest[-1]])
        keys = [self._bins_about(centre, points, min(most, BINS)) for centre in (float(np.median(points)), 0.0)]
        return min(keys, key=lambda key: np.square(np.unique(bin_of(points, key), return_counts=True)[1]).sum())

    def _bins_about(self, centre: float, points: Floats, n_bins: int) -> LogBins:
        scale = float(np.quantile(np.abs(points[points != centre] - centre), 0.01))
        low, high = np.log(np.abs([self.least[0] - centre, self.greatest[-1] - centre]) + scale) - np.log(scale)
        reach = low + high if self.least[0] <= centre <= self.greatest[-1] else max(low, high)
        return LogBins(self.number, centre, scale, (n_bins - 2) / float(reach))


class Sketch(Together):
    """The answer is a `QuantileSketch`."""

    def __init__(self, number: Number) -> None:
        # Bins 1.6% wide, from the smallest magnitude up, need no knowledge of the column.
        super().__init__(_FewValues(number), SumBy([LogBins(number, 0.0, 1e-100, 64.0)], extremes=[number]))
        self.number = number

    def finalize(self, combined: Any) -> QuantileSketch:
        few, binned = combined
        if few is not None:
            return QuantileSketch(self.number, few[0], few[0], few[1], complete=True)
        finite = np.flatnonzero(~np.isnan(binned.least[:, 0]))
        order = finite[np.argsort(binned.least[finite, 0])]
        return QuantileSketch(self.number, binned.least[order, 0], binned.greatest[order, 0], binned.rows[order], False)


@dataclass(frozen=True)
class _FewValues(Aggregation[Any]):
    """The distinct finite values and their rows, or None if there are more than `FEW_VALUES`."""

    number: Number

    @property
    def columns(self) -> Sequence[str]:
        return [self.number.column]

    def chunk(self, batch: Batch) -> Any:
        values = batch.evaluate(self.number)
        if len(values) > 4 * FEW_VALUES and _few(values[: 2 * FEW_VALUES]) is None:
            return None
        return _few(values)

    def combine(self, chunks: list[Any]) -> Any:
        return None if None in chunks else _few(*map(np.concatenate, zip(*chunks, strict=True)))

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy]:
        # With room for NULL, NaN, the infinities and the missing codes.
        return [GroupBy((Value(self.number.column),), limit=FEW_VALUES + len(self.number.missing) + 5)]

    def receive(self, answers: Iterator[Totals]) -> Any:
        answer = next(answers)
        if len(answer.keys) > FEW_VALUES + len(self.number.missing) + 4:
            return None
        return _few(Batch(answer.keys).evaluate(self.number), answer.totals.column(0).cast(pa.float64()).to_numpy())


def _few(values: Floats, rows: Floats | None = None) -> tuple[Floats, Floats] | None:
    finite = ~np.isnan(values)
    if rows is None:
        distinct, counts = np.unique(values[finite], return_counts=True)
    else:
        distinct, index = np.unique(values[finite], return_inverse=True)
        counts = np.bincount(index, rows[finite], len(distinct))
    return (distinct + 0.0, counts.astype(np.float64)) if len(distinct) <= FEW_VALUES else None


@dataclass(frozen=True)
class Histogram:
    """A column's finite values by group: one entry for each group and bin that has weight, in that order."""

    plan: Binning
    group: Codes
    bin: Codes
    """Rises with the values."""
    weight: Floats
    least: Floats
    greatest: Floats

    def regroup(self, coarser: Codes) -> Histogram:
        """Merge groups, given the one that each joins. Those that join -1 are dropped."""
        return self.plan.merged(coarser[self.group], self.bin, self.weight, self.least, self.greatest)

    def locate(self, ranks: Floats) -> tuple[Codes, Floats]:
        """For ranks [group, k], return the entry that holds each, or -1, and the rank within that entry."""
        ends = np.concatenate([[0], np.cumsum(self.weight)])
        first, last = (np.searchsorted(self.group, np.arange(len(ranks)), side)[:, None] for side in ("left", "right"))
        wanted = ends[first] + np.nan_to_num(ranks)
        # Sums of weights are rounded, and differently in each source.
        entry = np.clip(np.searchsorted(ends, wanted * (1 - 1e-12)) - 1, first, last - 1)
        return np.where((last > first) & ~np.isnan(ranks), entry, -1), wanted - ends[entry]


class Binning(SumBy):
    """The answer is a `Histogram`. With no ``groups``, all rows are group 0; with no ``weight``, each row weighs 1."""

    def __init__(self, sketch: QuantileSketch, groups: Groups | None = None, weight: Term | None = None) -> None:
        self.number, self.groups, self.weight = sketch.number, groups, weight
        self.readers: list[By] = [each.reader for each in groups.levels] if groups else []
        self.key = sketch.key(len(groups) if groups else 1)
        super().__init__([*self.readers, self.key], [weight] if weight else [], [sketch.number], np.inf)

    def group_of(self, rows: pa.Table) -> Codes:
        return self.groups.encode(rows).astype(np.intp) if self.groups else np.zeros(len(rows), np.intp)

    def finalize(self, combined: Grouped) -> Histogram:
        least, greatest = combined.least[:, 0], combined.greatest[:, 0]
        bins = bin_of(least, self.key) if isinstance(self.key, LogBins) else np.unique(least, return_inverse=True)[1]
        weight = combined.sums[:, 0] if self.weight else combined.rows
        return self.merged(self.group_of(combined.keys), bins, weight, least, greatest)

    def merged(self, group: Codes, bins: Codes, weight: Floats, least: Floats, greatest: Floats) -> Histogram:
        kept = (group >= 0) & (weight > 0) & ~np.isnan(least)
        group, bins, lowest = group[kept], bins[kept], bins.min(initial=0)
        entry, keys = combine([group, bins - lowest], [group.max(initial=0) + 1, bins.max(initial=0) - lowest + 1])
        low, high = np.full(len(keys), np.inf), np.full(len(keys), -np.inf)
        np.minimum.at(low, entry, least[kept])
        np.maximum.at(high, entry, greatest[kept])
        added = np.asarray(np.bincount(entry, weight[kept], len(keys)), np.float64)
        return Histogram(self, keys[:, 0], keys[:, 1] + lowest, added, low, high)


@dataclass(frozen=True)
class Ranks:
    """The order statistics that are wanted of one histogram, for one grouping."""

    histogram: Histogram
    ranks: Floats
    """[group, k] -> a cumulative weight. Without weights, 1 is the least value and n the greatest."""
    coarser: Codes | None = None
    """For each group of the histogram, its row in ``ranks``, or -1. By default, its own number."""

    def of(self, histogram: Histogram) -> Histogram:
        return histogram if self.coarser is None else histogram.regroup(self.coarser)


def values_at(snapshot: Snapshot, requests: Sequence[Ranks]) -> list[Floats]:
    """Return, for each rank, the least value whose cumulative weight reaches it; NaN for an empty group.

    All requests share one pass, and need none where every bin that matters holds one value.
    """
    readings: dict[int, _BinReading] = {}
    located = []
    for request in requests:
        merged = request.of(request.histogram)
        entry, rest = merged.locate(request.ranks)
        least, greatest = (np.append(ends, np.nan)[entry] for ends in (merged.least, merged.greatest))
        located.append((least, greatest, rest))
        if (wide := least < greatest).any():
            reading = readings.setdefault(id(request.histogram), _BinReading(request.histogram))
            reading.add(request.coarser, merged.group[entry[wide]], merged.bin[entry[wide]])
    answers = aggregate(snapshot, *readings.values(), label="Ranking") if readings else []
    exact = dict(zip(readings, answers, strict=True))

    for request, (least, greatest, rest) in zip(requests, located, strict=True):
        if (wide := least < greatest).any():
            values = request.of(exact[id(request.histogram)])
            bounds = np.searchsorted(values.group, np.arange(len(least) + 1))
            for group, k in np.argwhere(wide):
                inside = slice(bounds[group], bounds[group + 1])
                start = inside.start + np.searchsorted(values.least[inside], least[group, k])
                ends = np.cumsum(values.weight[start : inside.stop])
                at = min(int(np.searchsorted(ends, rest[group, k] - 1e-9 * ends[-1] / len(ends))), len(ends) - 1)
                least[group, k] = min(values.least[start + at], greatest[group, k])
    return [least for least, _, _ in located]


class _BinReading(SumBy):
    """Counts, value by value, the rows of some entries of a histogram. The answer is a `Histogram` of those."""

    def __init__(self, histogram: Histogram) -> None:
        plan = histogram.plan
        super().__init__([*plan.readers, Value(plan.number.column)], plan.sums, most_cells=np.inf)
        self.histogram, self.plan, self.lowest = histogram, plan, int(histogram.bin.min())
        n_groups = len(plan.groups) if plan.groups else 1
        self.wanted = np.zeros((n_groups + 1, histogram.bin.max() - self.lowest + 1), bool)
        """[group, bin]. The last group stands for -1, and is never wanted."""

    def add(self, coarser: Codes | None, groups: Codes, bins: Codes) -> None:
        coarser = np.arange(len(self.wanted) - 1) if coarser is None else coarser
        marked = np.zeros((coarser.max() + 2, self.wanted.shape[1]), bool)
        marked[groups, bins - self.lowest] = True
        self.wanted[:-1] |= marked[coarser]

    def chunk(self, batch: Batch) -> Any:
        assert isinstance(self.plan.key, LogBins)
        bins = (batch.bins(self.plan.key) - self.lowest).clip(0, self.wanted.shape[1] - 1)
        near = np.asarray(self.wanted.any(axis=0))[bins]
        rows = batch.rows.select(self.columns).filter(near)
        return super().chunk(Batch(rows.filter(self.wanted[self.plan.group_of(rows), bins[near]])))

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy]:
        entries = self.histogram
        wanted = np.where(self.wanted[entries.group, entries.bin - self.lowest], 0, -1)
        bins = self.plan.merged(wanted, entries.bin, entries.weight, entries.least, entries.greatest)
        spans = tuple(zip(bins.least.tolist(), bins.greatest.tolist(), strict=True))
        return [replace(self._query(schema), where=Within(self.plan.number, spans))]

    def finalize(self, combined: Grouped) -> Histogram:
        values = Batch(combined.keys).evaluate(self.plan.number)
        weight = combined.sums[:, 0] if self.sums else combined.rows
        order = np.unique(values, return_inverse=True)[1]
        return self.plan.merged(self.plan.group_of(combined.keys), order, weight, values, values)


def order_statistics(snapshot: Snapshot, wanted: Sequence[tuple[QuantileSketch, Sequence[float]]]) -> list[Floats]:
    """Return the values at some ranks, from 1, of each of several whole columns."""
    binned = [Binning(sketch) for sketch, _ in wanted if not sketch.complete]
    histograms = iter(aggregate(snapshot, *binned, label="Ranking") if binned else [])
    requests = [
        Ranks(_as_histogram(sketch) if sketch.complete else next(histograms), np.array([ranks], np.float64))
        for sketch, ranks in wanted
    ]
    return [values[0] for values in values_at(snapshot, requests)]


def _as_histogram(sketch: QuantileSketch) -> Histogram:
    bins = np.arange(len(sketch.rows))
    return Histogram(Binning(sketch), np.zeros_like(bins), bins, sketch.rows, sketch.least, sketch.greatest)
