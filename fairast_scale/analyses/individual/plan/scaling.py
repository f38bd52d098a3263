"""Settle how each column is scaled, and draw the sample of rows that the blocks are cut by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.table import Part, Snapshot
from fairast_scale.aggregate.aggregation import Fold, aggregate
from fairast_scale.aggregate.columns import TableStats
from fairast_scale.aggregate.counts import number_in
from fairast_scale.aggregate.quantiles import QuantileSketch, Sketch, order_statistics
from fairast_scale.aggregate.sample import BottomK, Drawn, draw_by_content
from fairast_scale.analyses.individual.plan.outliers import tame_range
from fairast_scale.analyses.individual.plan.space import Scaling, read_column
from fairast_scale.arrays import Codes, Floats
from fairast_scale.neighbors.router import BLOCK_CELLS
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.roles import NUMERICAL, Roles
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import as_typed

SAMPLE_ROWS = 16_384

Scales = dict[str, dict[str, Any]]


def first_scales(stats: TableStats, roles: Roles, spec: Spec, kept: Scaling) -> Scales:
    """Scale each number by its whole range, unless an earlier result's scale is kept."""
    scales: Scales = {}
    for column in (*roles.features, *spec.protected):
        facts, scale = stats.columns[column], dict(kept.get(column, {}))
        if column in spec.categorical or column in spec.bins:
            scale = {"levels": scale["levels"]} if "levels" in scale else {}
        elif column not in kept and roles.kinds[column] == NUMERICAL:
            scale = {"low": facts.low, "high": facts.high}
        if "low" in scale:
            scale.setdefault("median", None)
        scales[column] = scale
    return scales


def sample_size(n_columns: int) -> int:
    return min(SAMPLE_ROWS, BLOCK_CELLS // n_columns)


def draw_sample(snapshot: Snapshot, spec: Spec, scales: Scales, outcome: Outcome) -> tuple[Drawn, Counter[str]]:
    """Draw distinct rows that have an outcome, and count the infinite cells of each number."""
    columns = sorted(scales)
    numbers = [column for column in columns if "low" in scales[column]]
    sampling = BottomK(
        [*columns, outcome.column],
        sample_size(len(columns)),
        partial(_draw, columns=columns),
        partial(_has_outcome, outcome=outcome),
    )
    counting = Fold(numbers, partial(_count_infinite, columns=numbers, spec=spec))
    parsed = snapshot.through(_ParsedPart, spec=spec, ranges=dict.fromkeys(set(numbers) - set(spec.protected)))
    drawn, infinite = aggregate(parsed, sampling, counting, label="Sampling")
    return drawn, +Counter(dict(zip(numbers, infinite.tolist(), strict=True)))


def narrow_scales(snapshot: Snapshot, spec: Spec, scales: Scales, sample: Drawn, kept: Scaling) -> dict[str, int]:
    """Leave wild values out of the ranges, and return their rows. Only columns that the sample points to are read."""
    suspects = []
    for column, scale in scales.items():
        if column not in kept and scale.get("low", 0) < scale.get("high", 0):
            cells = np.concatenate([read_column(sample.rows, column, spec), [scale["low"], scale["high"]]])
            values, rows = np.unique(cells[np.isfinite(cells)], return_counts=True)
            if tame_range(values, values, rows)[2]:
                suspects.append(column)
    wild = {}
    parsed = snapshot.through(_ParsedPart, spec=spec, ranges=dict.fromkeys(suspects))
    for column, sketch in _sketches(parsed, spec, suspects).items():
        scale = scales[column]
        scale["low"], scale["high"], wild[column] = tame_range(sketch.least, sketch.greatest, sketch.rows)
    return wild


def _sketches(parsed: Snapshot, spec: Spec, columns: Sequence[str]) -> dict[str, QuantileSketch]:
    sketches = [Sketch(number_in(column, spec)) for column in columns]
    return dict(zip(columns, aggregate(parsed, *sketches, label="Sketching") if columns else (), strict=True))


def add_quantiles(
    snapshot: Snapshot, stats: TableStats, spec: Spec, scales: Scales, quartered: Sequence[str]
) -> dict[str, list[float]]:
    """Fill in the medians that missing values need, and return the quartiles of the ``quartered`` columns."""
    present = {column: stats.rows - stats.columns[column].missing for column in scales}
    gaps = [each for each, scale in scales.items() if scale.get("median", 0) is None and stats.columns[each].missing]
    ranks = [(column, [(present[column] + 1) // 2, present[column] // 2 + 1]) for column in gaps]
    ranks += [(column, [present[column] * part // 4 + 1 for part in (1, 2, 3)]) for column in quartered]
    ranges = {column: _finite_range(stats, column) for column, _ in ranks}
    parsed = snapshot.through(_ParsedPart, spec=spec, ranges=ranges)
    sketches = _sketches(parsed, spec, list(ranges))
    values = [each.tolist() for each in order_statistics(parsed, [(sketches[column], at) for column, at in ranks])]
    for column, (lower, upper) in zip(gaps, values, strict=False):
        scales[column]["median"] = lower / 2 + upper / 2
    return {
        column: [as_typed(each, snapshot.schema.field(column).type) for each in quartiles]
        for column, quartiles in zip(quartered, values[len(gaps) :], strict=True)
    }


@dataclass(frozen=True)
class _ParsedPart:
    """Gives some columns as doubles, held within a range if they have one. A word among numbers is missing."""

    part: Part
    spec: Spec
    ranges: Mapping[str, tuple[float, float] | None]

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        rows = self.part(columns)
        cells = {name: self._parse(rows, name) if name in self.ranges else rows[name] for name in columns}
        return pa.table(cells, metadata=rows.schema.metadata)

    def _parse(self, rows: pa.Table, column: str) -> Floats:
        values, ends = read_column(rows, column, self.spec), self.ranges[column]
        return values if ends is None else np.clip(values, *ends)


def _finite_range(stats: TableStats, column: str) -> tuple[float, float]:
    facts = stats.columns[column]
    return (facts.low, facts.high) if facts.low <= facts.high else (0.0, 0.0)


def _draw(rows: pa.Table, columns: Sequence[str]) -> Floats:
    return draw_by_content(rows.select(columns), seed=0)


def _has_outcome(rows: pa.Table, outcome: Outcome) -> Codes:
    return np.minimum(outcome.encode(rows), 0)


def _count_infinite(rows: pa.Table, columns: Sequence[str], spec: Spec) -> Codes:
    return np.array([np.isinf(read_column(rows, column, spec)).sum() for column in columns], np.int64)
