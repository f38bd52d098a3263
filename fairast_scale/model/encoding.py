"""Turn features into a matrix. An encoder is fitted on training rows only, and is plain data.

It is stored in model files, so it keeps no value that only a few people hold: no rare category, and no exact extreme.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.algorithms.data import Layout, State, blocks
from fairast_scale.algorithms.frames import OTHER
from fairast_scale.arrays import Codes, Floats, Keys
from fairast_scale.model.privacy import FEW_PEOPLE, Holders, rounded
from fairast_scale.model.user.base import RAW_SCORE
from fairast_scale.schema.features import Feature
from fairast_scale.schema.values import factorize, is_number

MAX_INDICATORS = 2_000
MAX_INDICATORS_EACH = 100
RARE_PEOPLE, RARE_SHARE = 10, 0.002
USUAL_TAIL = 0.005
"""The share of training values on each side of the usual range."""

_LARGEST = 1e150
_SUMMARY_ROWS = 50_000
_SUMMARY_CELLS = 2_000_000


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
    usual: Sequence[float] = ()
    """The range of all but the wildest training values. A column that lies mostly outside it has shifted."""

    @classmethod
    def standardised(cls, column: pa.ChunkedArray) -> NumberCode:
        values = column.to_numpy()
        code, finite = cls._unscaled(values)
        spread = float(finite.std()) if code.high > code.low else 0.0
        flags_missing = bool(np.isnan(values).any())
        return replace(code, centre=float(finite.mean()), scale=spread or 1.0, flags_missing=flags_missing)

    @classmethod
    def min_max(cls, column: pa.ChunkedArray) -> NumberCode:
        code, _ = cls._unscaled(column.to_numpy())
        return replace(code, centre=code.low, scale=code.high - code.low or 1.0)

    @classmethod
    def unchanged(cls) -> NumberCode:
        return cls(0.0, -_LARGEST, _LARGEST, 0.0, 1.0, False)

    @classmethod
    def _unscaled(cls, values: Floats) -> tuple[NumberCode, Floats]:
        finite = values[np.isfinite(values)]
        finite = np.clip(finite, -_LARGEST, _LARGEST) if len(finite) else np.zeros(1)
        some = finite[:: 1 + len(finite) // _SUMMARY_ROWS]
        low, high = float(finite.min()), float(finite.max())
        usual_low, first, median, third, usual_high = np.quantile(some, [USUAL_TAIL, 0.25, 0.5, 0.75, 1 - USUAL_TAIL])

        def blurred(value: float, span: float, way: Callable[[float], int] = round) -> float:
            return float(value if (finite == value).sum() >= FEW_PEOPLE else rounded(value, span or high - low, way))

        span = usual_high - usual_low
        ends = blurred(low, median - low, math.floor), blurred(high, high - median, math.ceil)
        usual = blurred(usual_low, median - usual_low, math.floor), blurred(usual_high, span, math.ceil)
        return cls(blurred(median, third - first), *ends, 0.0, 1.0, False, usual), finite

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def prepare(self, column: pa.ChunkedArray) -> Any:
        return column.to_numpy()

    def scaled(self, values: Floats) -> Floats:
        held = np.where(np.isnan(values), self.fill, values).clip(self.low, self.high)
        return np.asarray((held - self.centre) / self.scale)

    def write(self, values: Floats, out: Floats) -> None:
        out[:, 0] = self.scaled(values)
        if self.flags_missing:
            out[:, 1] = np.isnan(values)

    def typical(self) -> Floats:
        return np.array([self.fill])


@dataclass(frozen=True)
class CategoryCode:
    """One indicator for each common level and none for the rest; or an integer code."""

    levels: Sequence[str | None]
    """Among indicators, None stands for a missing value. Among integer codes, for a level whose name is withheld."""
    other: int
    """The code of any other level: -1 for no indicator, or the commonest level's."""
    one_hot: bool
    seen: Sequence[str]
    """Further levels that are known, though they have no code of their own."""
    rare_share: float = 0.0
    """The share of training rows with a rare level. Those are not named, so they cannot be told from new ones."""

    @classmethod
    def indicators(cls, column: pa.ChunkedArray, holders: Holders, most: int) -> CategoryCode:
        rows, people = holders.count(column)
        common = [level for level in rows if level is None or people[level] >= FEW_PEOPLE]
        if len(rows) == len(common) == 2:
            return cls(common[1:], -1, True, [level for level in common[:1] if level is not None])
        least = min(max(RARE_PEOPLE, RARE_SHARE * len(column)), len(column) / 20)
        kept = [level for level in common[:most] if rows[level] >= least]
        return cls(kept, -1, True, (), sum(rows[level] for level in rows.keys() - {None, *kept}) / len(column))

    @classmethod
    def integers(cls, column: pa.ChunkedArray, holders: Holders, by_size: bool) -> CategoryCode:
        rows, people = holders.count(column)
        ordered = sorted((level for level in rows if level is not None), key=float if by_size else str)
        commonest = next(iter(rows), None)
        levels = [level if people[level] >= FEW_PEOPLE else None for level in ordered]
        rare_share = sum(rows[level] for level in ordered if people[level] < FEW_PEOPLE) / len(column)
        return cls(levels, ordered.index(commonest) if commonest in ordered else 0, False, (), rare_share)

    @property
    def width(self) -> int:
        return len(self.levels) if self.one_hot else 1

    @cached_property
    def index(self) -> dict[str | None, int]:
        return {level: code for code, level in enumerate(self.levels) if self.one_hot or level is not None}

    def prepare(self, column: pa.ChunkedArray) -> Any:
        codes, distinct = factorize(column)
        return np.array([self.index.get(level, self.other) for level in distinct.to_pylist()], np.int32)[codes]

    def write(self, codes: Codes, out: Floats) -> None:
        if self.one_hot:
            marked = np.flatnonzero(codes >= 0)
            out[marked, codes[marked]] = 1
        else:
            out[:, 0] = codes

    def typical(self) -> Codes:
        """The commonest level's code. Of two levels, that one has no indicator."""
        return np.array([0 if self.one_hot and len(self.levels) > 1 else self.other])

    def count_unknown(self, column: pa.ChunkedArray) -> int:
        codes, distinct = factorize(column)
        known = {None, *self.levels, *self.seen}
        return int(np.array([level not in known for level in distinct.to_pylist()])[codes].sum())


@dataclass(frozen=True)
class Encoder:
    features: Sequence[Feature]
    codes: Sequence[NumberCode | CategoryCode]
    means: Floats | None = None
    """The mean of each encoded column in training."""

    @classmethod
    def standard(cls, table: pa.Table, features: Sequence[Feature], person: Keys, group: Codes) -> Encoder:
        """Standardise numbers, flag missing ones, and give each common category an indicator."""
        holders, most = Holders.of(person, group), indicators_each(features)

        def code(feature: Feature) -> NumberCode | CategoryCode:
            if feature.name == RAW_SCORE:
                return NumberCode.unchanged()
            column = table[feature.name]
            return (
                NumberCode.standardised(column) if feature.numerical else CategoryCode.indicators(column, holders, most)
            )

        return cls(features, list(map(code, features)))._with_means(table)

    @classmethod
    def thesis(cls, table: pa.Table, features: Sequence[Feature], person: Keys, group: Codes) -> Encoder:
        """Scale numbers from 0 to 1, and number categories in sorted order."""
        holders = Holders.of(person, group)

        def code(feature: Feature) -> NumberCode | CategoryCode:
            column = table[feature.name]
            return (
                NumberCode.min_max(column)
                if feature.numerical
                else CategoryCode.integers(column, holders, feature.coded)
            )

        return cls(features, list(map(code, features)))._with_means(table)

    def _with_means(self, table: pa.Table) -> Encoder:
        step = 1 + len(table) // min(_SUMMARY_ROWS, _SUMMARY_CELLS // max(1, self.width))
        return replace(self, means=self.encode(table.take(np.arange(0, len(table), step))).mean(axis=0))

    @cached_property
    def edges(self) -> Codes:
        """Where each feature's encoded columns start, and where the last one's end."""
        return np.cumsum([0, *(code.width for code in self.codes)])

    @property
    def width(self) -> int:
        return int(self.edges[-1])

    @property
    def layout(self) -> Layout:
        origin = np.repeat(np.arange(len(self.codes)), np.diff(self.edges))
        leads = np.diff(origin, prepend=-1) > 0
        numerical, protected = np.array([(each.numerical, each.reader.protected) for each in self.features]).T
        has_integer_codes = any(isinstance(code, CategoryCode) and not code.one_hot for code in self.codes)
        columns = [] if has_integer_codes else list(map(_describe, self.features, self.codes, self.edges.tolist()))
        return Layout(origin, leads & numerical[origin], protected[origin], columns=columns)

    def encode(self, table: pa.Table) -> Floats:
        pairs = zip(self.features, self.codes, strict=True)
        return self._write([code.prepare(table[feature.name]) for feature, code in pairs], len(table))

    def typical(self) -> Floats:
        """Encode someone with the median of every number, and the commonest of every category."""
        return np.asarray(self._write([code.typical() for code in self.codes], 1)[0])

    def average(self) -> Floats:
        """Encode the average person in training. A file of format 1 knows only the typical one."""
        return self.typical() if self.means is None else self.means

    def _write(self, columns: Sequence[Any], n_rows: int) -> Floats:
        x = np.zeros((n_rows, self.width))
        for block in blocks(n_rows, min(self.width, 64)):
            for code, column, start, stop in zip(self.codes, columns, self.edges, self.edges[1:], strict=False):
                code.write(column[block], x[block, start:stop])
        return x


def _describe(feature: Feature, code: NumberCode | CategoryCode, at: int) -> State:
    """Say how a feature's encoded columns turn back into one, for a user's own `Pipeline`."""
    place = {"name": feature.name, "at": at}
    if isinstance(code, NumberCode):
        return {**place, "centre": code.centre, "scale": code.scale, "flags_missing": code.flags_missing}
    names = [*code.levels, code.seen[0] if code.seen else OTHER]
    if feature.coded and all(each is None or is_number(each) for each in names[: len(code.levels) + len(code.seen)]):
        *levels, other = (None if each in (None, OTHER) else float(str(each)) for each in names)
        return {**place, "levels": levels, "other": other}
    return {**place, "levels": names[:-1], "other": names[-1]}
