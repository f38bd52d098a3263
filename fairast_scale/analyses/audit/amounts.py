"""Pay, prices and limits: each group's mean and quartiles, and their gaps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairast_connectors.aggregation import Bins, Linear, Lookup, Number, Product, Term
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import aggregate
from fairast_scale.aggregate.moments import Moments
from fairast_scale.aggregate.quantiles import Binning, Histogram, QuantileSketch, Ranks, values_at
from fairast_scale.analyses.audit.options import RELATIVE_GAP, STANDARDIZED_GAP
from fairast_scale.analyses.audit.topic import Check, Columns, Figures
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.schema.cells import sum_by
from fairast_scale.schema.groups import Groups
from fairast_scale.stats.comparisons import Contrast, MultipleComparisons
from fairast_scale.stats.means import Means, Quantile, quantile_bounds
from fairast_scale.stats.verdicts import Range

QUARTILES = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}


def is_present(number: Number) -> Term:
    """Return a term that is 1 where the number is finite, and otherwise 0."""
    return Lookup(Bins(number, ()), (1.0,))


@dataclass(frozen=True)
class Distribution:
    """A column's moments and histogram in the finest groups. A ``coarser`` array gives each one's group in a table."""

    centred: Number
    """The column, or its logarithm if that is wanted, with a typical value as its ``fill``."""
    deviation: float
    """The standard deviation of that, over the whole table."""
    centre: float
    moments: Floats
    """[group] -> the sums of w, wx and wx², for x the column less ``centre``."""
    histogram: Histogram

    @classmethod
    def take(
        cls, snapshot: Snapshot, sketch: QuantileSketch, groups: Groups, weight: Term, log: bool = False
    ) -> Distribution:
        number, centre = sketch.number, float(sketch.approximate(0.5))
        read = [replace(number, fill=centre), *([replace(number, log=True, fill=float(np.log(centre)))] if log else [])]
        variables = [Linear((each,), (1.0,), -(each.fill or 0.0)) for each in read]
        summed = Moments([each.reader for each in groups.levels], variables, Product((weight, is_present(number))))
        binned = Binning(sketch, groups, None if weight == Product() else weight)
        sums, histogram = aggregate(snapshot, summed, binned, label="Adding up amounts")
        moments = sum_by(groups.encode(sums.keys), sums.products[:, [0, 0, 1], [0, 1, 1]], len(groups))
        return cls(read[-1], _deviation(sums.products.sum(axis=0)[[0, 0, -1], [0, -1, -1]]), centre, moments, histogram)

    def weight(self, coarser: Codes) -> Floats:
        return np.asarray(np.bincount(coarser, self.moments[:, 0]))

    def mean(self, coarser: Codes) -> Floats:
        return self.centre + divide(np.bincount(coarser, self.moments[:, 1]), self.weight(coarser))

    def means(self, coarser: Codes, size: Floats) -> Means:
        weight, first, second = sum_by(coarser, self.moments, len(size)).T
        return Means(self.mean(coarser), np.maximum(divide(second, weight) - divide(first, weight) ** 2, 0), size)

    def quartiles(
        self, snapshot: Snapshot, tables: Sequence[tuple[Codes, Floats]], sampled: bool = False
    ) -> list[dict[str, Quantile]]:
        """Return the exact quartiles for each (coarser, effective size), in at most one pass.

        They are interpolated as in NumPy and Excel. Under ``sampled`` weights, each is the least value that reaches it.
        """
        shares, requests, fractions = np.array(list(QUARTILES.values())), [], []
        for coarser, size in tables:
            weight = self.weight(coarser)[:, None]
            rank = shares * weight if sampled else 1 + shares * (weight - 1)
            around = [rank, rank] if sampled else [np.floor(rank), np.ceil(rank)]
            bounds = [share * weight for share in quantile_bounds(shares, size[:, None])]
            requests.append(Ranks(self.histogram, np.hstack([*around, *bounds]), coarser))
            fractions.append(rank - around[0])
        found = []
        for values, fraction in zip(values_at(snapshot, requests), fractions, strict=True):
            below, above, low, high = np.split(values, 4, axis=1)
            value = below + fraction * (above - below)
            found.append({name: Quantile(value[:, at], low[:, at], high[:, at]) for at, name in enumerate(QUARTILES)})
        return found

    @property
    def raw_deviation(self) -> float:
        return _deviation(self.moments.sum(axis=0))


def _deviation(moments: Floats) -> float:
    weight, first, second = moments
    return float(np.sqrt(np.maximum(divide(second, weight) - divide(first, weight) ** 2, 0)))


def gap_checks(
    limits: Mapping[str, float], both_ways: Flags, lower_is_better: bool, prefix: str = ""
) -> dict[str, Check]:
    checks = {}
    for name in (RELATIVE_GAP, STANDARDIZED_GAP):
        ahead = np.where(both_ways, limits[name], np.inf)
        limit = Range(-ahead, limits[name]) if lower_is_better else Range(-limits[name], ahead)
        checks[prefix + name] = Check(prefix + name, limit)
    return checks


@dataclass(frozen=True)
class Amounts:
    means: Means
    quartiles: Mapping[str, Quantile]
    deviation: float
    lower_is_better: bool

    def withholding(self, hidden: Flags) -> Amounts:
        def hide(*figures: Floats) -> list[Floats]:
            return [np.where(hidden, np.nan, each) for each in figures]

        mean, deviation = hide(self.means.mean, self.means.deviation)
        quartiles = {name: Quantile(*hide(each.value, each.low, each.high)) for name, each in self.quartiles.items()}
        return replace(self, means=Means(mean, deviation, self.means.size), quartiles=quartiles)

    def count_tests(self, comparisons: MultipleComparisons) -> int:
        """Only means are held to a limit, and their two limits share one test."""
        return comparisons.count(self.means.size, all_pairs=True)

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        means, size, median = self.means, self.means.size, self.quartiles["median"]
        contrasts: dict[str, Contrast] = {
            "mean_gap": lambda group, other: means.difference(group, other).contrast(),
            RELATIVE_GAP: means.relative,
            STANDARDIZED_GAP: lambda group, other: means.difference(group, other).contrast(self.deviation),
        }
        higher = not self.lower_is_better
        gaps = {name: comparisons.with_all(each, means.mean, size, higher) for name, each in contrasts.items()}
        gaps |= {
            f"{name}_gap": comparisons.with_reference(each.difference, size) for name, each in self.quartiles.items()
        }
        levels = {"mean": (means.mean, *means.interval)}
        levels |= {name: (each.value, each.low, each.high) for name, each in self.quartiles.items()}
        shown = levels | {name: (e.reference.value, e.reference.low, e.reference.high) for name, e in gaps.items()}

        pairs = np.arange(len(size)), comparisons.reference
        tests = {"mean_gap": means.difference(*pairs).p_value}
        tests |= {f"{name}_gap": each.difference(*pairs)[-1] for name, each in self.quartiles.items()}
        tests = {name: np.where(comparisons.is_reference, np.nan, p) for name, p in tests.items()}
        amount: Columns = {
            **{name: value for name, (value, _, _) in shown.items()},
            "relative_median_gap": divide(shown["median_gap"][0], np.abs(median.value[comparisons.reference])),
            "standard_deviation": np.sqrt(means.variance * size),
            "intervals": {name: (low, high) for name, (_, low, high) in shown.items()},
            "p_values": tests,
        }
        checks = gap_checks(limits, both_ways, self.lower_is_better)
        corrected = {name: gaps[name].reference.adjusted_p for name in checks}
        own = {name: comparisons.alone(value, (low, high), size) for name, (value, low, high) in levels.items()}
        return Figures(
            {"amount": amount, "p_value": tests["mean_gap"], "adjusted_p_values": corrected}, own | gaps, checks
        )
