"""Turn features into a matrix. An encoder is fitted on training rows only, and is plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.algorithms.data import Layout, blocks
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.features import Feature
from fairast_scale.schema.values import factorize

MAX_INDICATORS = 2_000
MAX_INDICATORS_EACH = 100
RARE_ROWS, RARE_SHARE = 10, 0.002


def indicators_each(features: Sequence[Feature]) -> int:
    """Return how many levels of one category may have an indicator."""
    return int(np.clip(MAX_INDICATORS // max(1, sum(not each.numerical for each in features)), 2, MAX_INDICATORS_EACH))


@dataclass(frozen=True)
class NumberCode:
    """Fills gaps with the median, holds values to the training range, then shifts and scales."""

    fill: float
    low: float
    high: float
    centre: float
    scale: float
    flags_missing: bool

    @classmethod
    def fit(cls, column: pa.ChunkedArray, thesis: bool) -> NumberCode:
        values = column.to_numpy()
        finite = values[np.isfinite(values)]
        finite = np.clip(finite, -1e150, 1e150) if len(finite) else np.zeros(1)
        low, high = float(finite.min()), float(finite.max())
        centre, scale = (low, high - low) if thesis else (float(finite.mean()), float(finite.std()))
        flags_missing = not thesis and bool(np.isnan(values).any())
        return cls(float(np.median(finite)), low, high, centre, scale if high > low and scale else 1.0, flags_missing)

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def prepare(self, column: pa.ChunkedArray) -> Any:
        return column.to_numpy()

    def write(self, values: Floats, out: Floats) -> None:
        gaps = np.isnan(values)
        out[:, 0] = (np.where(gaps, self.fill, values).clip(self.low, self.high) - self.centre) / self.scale
        if self.flags_missing:
            out[:, 1] = gaps


@dataclass(frozen=True)
class CategoryCode:
    """One indicator for each common level and none for the rest; or, for the thesis, an integer code."""

    levels: Sequence[str | None]
    other: int
    """The code of any other level: -1 for no indicator, or the commonest level's."""
    one_hot: bool
    seen: Sequence[str]
    """Further levels that training saw, so that new ones can be counted. Those of one row alone are not kept."""

    @classmethod
    def fit(cls, column: pa.ChunkedArray, thesis: bool, coded: bool, most: int) -> CategoryCode:
        codes, distinct = factorize(column)
        rows = np.bincount(codes, minlength=len(distinct)).tolist()
        counts = +Counter(dict(zip(distinct.to_pylist(), rows, strict=True)))
        commonest = sorted(counts, key=lambda level: (-counts[level], level or ""))
        if thesis:
            levels = sorted((level for level in counts if level is not None), key=float if coded else str)
            return cls(levels, levels.index(commonest[0]) if commonest[0] in levels else 0, False, ())
        least = min(max(RARE_ROWS, RARE_SHARE * len(column)), len(column) / 20)
        kept = commonest[1:] if len(counts) == 2 else [level for level in commonest[:most] if counts[level] >= least]
        rest = set(commonest[: 100 * most]) - {None, *kept}
        return cls(kept, -1, True, sorted(level for level in rest if counts[level] > 1))

    @property
    def width(self) -> int:
        return len(self.levels) if self.one_hot else 1

    def prepare(self, column: pa.ChunkedArray) -> Any:
        codes, distinct = factorize(column)
        index = {level: code for code, level in enumerate(self.levels)}
        return np.array([index.get(level, self.other) for level in distinct.to_pylist()], np.int32)[codes]

    def write(self, codes: Codes, out: Floats) -> None:
        if self.one_hot:
            marked = np.flatnonzero(codes >= 0)
            out[marked, codes[marked]] = 1
        else:
            out[:, 0] = codes

    def count_unseen(self, column: pa.ChunkedArray) -> int:
        codes, distinct = factorize(column)
        known = {None, *self.levels, *self.seen}
        return int(np.array([level not in known for level in distinct.to_pylist()])[codes].sum())


@dataclass(frozen=True)
class Encoder:
    features: Sequence[Feature]
    codes: Sequence[NumberCode | CategoryCode]

    @classmethod
    def fit(cls, table: pa.Table, features: Sequence[Feature], thesis: bool) -> Encoder:
        most = indicators_each(features)
        codes = [
            NumberCode.fit(table[each.name], thesis)
            if each.numerical
            else CategoryCode.fit(table[each.name], thesis, each.coded, most)
            for each in features
        ]
        return cls(features, codes)

    @property
    def layout(self) -> Layout:
        origin = np.repeat(np.arange(len(self.codes)), [code.width for code in self.codes])
        leads = np.diff(origin, prepend=-1) > 0
        numerical, protected = np.array([(each.numerical, each.reader.protected) for each in self.features]).T
        return Layout(origin, leads & numerical[origin], protected[origin])

    def encode(self, table: pa.Table) -> Floats:
        edges = np.cumsum([0, *(code.width for code in self.codes)])
        columns = [code.prepare(table[each.name]) for each, code in zip(self.features, self.codes, strict=True)]
        x = np.zeros((len(table), edges[-1]))
        for block in blocks(len(table), min(edges[-1], 64)):
            for code, column, start, stop in zip(self.codes, columns, edges, edges[1:], strict=False):
                code.write(column[block], x[block, start:stop])
        return x
