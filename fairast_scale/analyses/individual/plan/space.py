"""Turn rows into points of the three similarity spaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_scale.analyses.individual.options import ORIGINAL, TRANSFORMED
from fairast_scale.arrays import Floats, Keys
from fairast_scale.neighbors.metric import Metric
from fairast_scale.schema.hashing import hash_spellings, hash_values
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import BLANKS, among, factorize, read_numbers, tokens, trimmed

Scaling = Mapping[str, Mapping[str, Any]]
"""For a number ``low``, ``high`` and ``median``; for a protected column its ``levels`` in order; else nothing."""

_CACHED_CELLS = 32_768
"""Turning columns into rows is quickest in slices that fit the processor's cache."""
_FARTHEST = 1e100
"""Under an earlier table's scaling a value can lie anywhere, but its square must not overflow."""


@dataclass(frozen=True)
class ProfileReader:
    """Reads rows as profiles, from which the point in each space follows.

    A profile holds the scaled numbers, then the categories, and last the factor of eq. 2.
    """

    spec: Spec
    scaling: Scaling
    numeric: frozenset[str]
    """The columns whose cells are numbers, even if they serve as categories."""
    levels: Mapping[str, Levels]
    """Those of the protected columns, in this table."""

    @cached_property
    def columns(self) -> list[str]:
        return sorted(self.scaling, key=lambda column: ("low" not in self.scaling[column], column))

    def read(self, rows: pa.Table) -> Floats:
        """Return [row, column of the profile]."""
        profiles = np.empty((len(self.scaling) + 1, len(rows)))
        for at, column in enumerate(self.columns):
            profiles[at] = self._number(rows, column) if "low" in self.scaling[column] else self._category(rows, column)
        ranks = [self._rank(rows, column) for column in sorted(self.spec.protected)]
        profiles[-1] = 1 + sum(ranks) / max(len(ranks), 1)
        return profiles.T

    def metric(self, space: str) -> Metric:
        columns = self.columns_of(space)
        return Metric.of(sum("low" in self.scaling[column] for column in columns), len(columns))

    def columns_of(self, space: str) -> list[str]:
        return [column for column in self.columns if space == ORIGINAL or column not in self.spec.protected]

    def project(self, profiles: Floats, space: str) -> Floats:
        used = np.flatnonzero(np.isin(self.columns, self.columns_of(space)))
        points, step = np.empty((len(profiles), len(used))), max(64, _CACHED_CELLS // len(used))
        for start in range(0, len(points), step):
            points[start : start + step] = profiles[start : start + step, used]
        if space == TRANSFORMED:
            points[:, : self.metric(space).n_numbers] *= profiles[:, -1:]
        return points

    def _number(self, rows: pa.Table, column: str) -> Floats:
        scale = self.scaling[column]
        low, high = scale["low"], scale["high"]
        if low == high:
            return np.zeros(len(rows))
        values = read_column(rows, column, self.spec)
        if not np.isfinite(values).all():
            values = np.nan_to_num(values, nan=scale["median"] or 0.0, neginf=low, posinf=high)
        # Halved, so that a range wider than the largest float does not overflow.
        with np.errstate(over="ignore"):
            return np.asarray(np.clip((values / 2 - low / 2) / (high / 2 - low / 2), -_FARTHEST, _FARTHEST))

    def _category(self, rows: pa.Table, column: str) -> Any:
        """Return a number for each cell that is equal where the categories are. Missing is a category."""
        if column in self.levels:
            return self.levels[column].encode(rows)
        reader = LevelReader.of(column, self.spec)
        if reader.bins:
            return reader.split(rows)[0]
        codes, distinct = factorize(rows[column])
        values = pa.table({column: distinct}, metadata=rows.schema.metadata)
        if column in self.numeric:
            hash_cells = hash_spellings if column in self.spec.categorical else hash_values
            keys = np.where(np.isnan(read_column(values, column, self.spec)), np.uint64(0), hash_cells(values, column))
        else:
            keys = _hash_words(distinct, column, reader.missing)
        # A hash needs no list of the levels, however many they are. Its bits are read as an ordinary float.
        return ((keys >> np.uint64(3)) | np.uint64(1 << 61)).view(np.float64)[codes]

    def _rank(self, rows: pa.Table, column: str) -> Floats:
        """Code a protected column in sorted order from 0 to 1. An unknown or new value lies halfway."""
        scale = self.scaling[column]
        if not scale.get("levels") or column not in self.levels:
            return self._number(rows, column) if "low" in scale else np.full(len(rows), 0.5)
        order = Levels(self.levels[column].reader, scale["levels"], ())
        codes = order.encode(rows)
        return np.where(codes < 0, 0.5, codes / max(len(order.values) - 1, 1))


def read_column(rows: pa.Table, column: str, spec: Spec) -> Floats:
    """Read numbers. A word among them, such as "Exempt", is missing."""
    return read_numbers(rows, column, tokens(spec.missing_in(column)))[0]


def _hash_words(distinct: pa.Array, column: str, missing: Sequence[str]) -> Keys:
    """Hash as `spelling` compares: in any letter case, and with true and false as the 1 and 0 of a boolean column."""
    folded = pc.utf8_lower(trimmed(distinct, column))
    blank = pc.or_(among(folded, {*BLANKS, *missing}), folded.is_null()).to_numpy(zero_copy_only=False)
    for word, digit in (("true", "1"), ("false", "0")):
        folded = pc.if_else(pc.equal(folded, word), pa.scalar(digit, folded.type), folded)
    return np.where(blank, np.uint64(0), hash_spellings(pa.table({column: folded}), column))
