"""Exact quantiles of a table's columns, by narrowing histograms, so that no column is ever collected."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table import Snapshot
from fairast_scale.arrays import Floats

BINS = 1_024

_Span = tuple[str, float, float]
"""A column, and the least and greatest value that are still candidates."""


def values_at(
    snapshot: Snapshot,
    read: Callable[[pa.Table, str], Floats],
    ranges: Mapping[str, tuple[float, float]],
    ranks: Sequence[tuple[str, int]],
) -> dict[tuple[str, int], float]:
    """Find the value of each (column, rank from 0) among what ``read`` gives within the column's range."""
    spans = {(column, rank): (column, *ranges[column]) for column, rank in ranks}
    inside = {target: target[1] for target in spans}
    while unsettled := list(dict.fromkeys(span for span in spans.values() if span[1] < span[2])):
        counting = snapshot.map(_histograms, [column for column, _, _ in unsettled], read=read, spans=unsettled)
        [merged] = compute([reduce_tree(_merge, counting)], "Finding medians")
        histograms = dict(zip(unsettled, merged, strict=True))
        for target, span in spans.items():
            if span in histograms:
                counts, least, greatest = histograms[span]
                at = int(np.searchsorted(np.cumsum(counts), inside[target], side="right"))
                inside[target] -= int(counts[:at].sum())
                spans[target] = (span[0], float(least[at]), float(greatest[at]))
    return {target: span[1] for target, span in spans.items()}


def _histograms(rows: pa.Table, read: Callable[[pa.Table, str], Floats], spans: Sequence[_Span]) -> Floats:
    """Return [span, (count, least value, greatest value), bin]. The first bin holds the span's least value alone."""
    histograms, share = [], np.linspace(0, 1, BINS)
    for column, low, high in spans:
        values = read(rows, column)
        values = np.sort(values[(values >= low) & (values <= high)])
        edges = np.maximum.accumulate(np.clip(low * (1 - share) + high * share, low, high))
        stops = np.searchsorted(values, edges, side="right")
        counts, ends = np.diff(stops, prepend=0), np.append(values, np.nan)
        histograms.append([counts, *(np.where(counts, ends[at], np.nan) for at in (stops - counts, stops - 1))])
    return np.array(histograms)


def _merge(parts: Sequence[Floats]) -> Floats:
    counts, least, greatest = np.moveaxis(np.array(parts), 2, 0)
    return np.stack([counts.sum(axis=0), np.fmin.reduce(least), np.fmax.reduce(greatest)], axis=1)
