"""Read feature columns into one form, whatever the source: float64 numbers, and dictionaries of tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.values import BLANKS, NUMBER_BLANKS, numbers, token


@dataclass(frozen=True)
class Feature:
    reader: LevelReader
    numerical: bool
    coded: bool = False
    """Its categories are numbers, so `NA` is missing, and they sort by size."""

    @property
    def name(self) -> str:
        return self.reader.column

    def read(self, rows: pa.Table) -> pa.Array:
        """Missing numbers are NaN, and missing categories null."""
        if self.numerical:
            return pa.array(numbers(rows, self.name, self.reader.missing))
        indices, _, spellings = self.categories(rows)
        return pa.array(spellings, pa.string()).dictionary_encode().take(indices)

    def categories(self, rows: pa.Table) -> tuple[Codes, list[Any], list[str | None]]:
        """Return each row's index into the values as spelled, those values, and their tokens: None if missing."""
        indices, values = self.reader.split_any(rows)
        absent = {*self.reader.missing, *(NUMBER_BLANKS if self.coded else BLANKS)}
        return indices, values, [None if each in absent else each for each in map(token, values)]


def read_features(rows: pa.Table, features: Sequence[Feature]) -> pa.Table:
    return pa.table({feature.name: feature.read(rows) for feature in features})


def is_missing(column: pa.ChunkedArray) -> Flags:
    return np.asarray(column.is_null(nan_is_null=True).to_numpy())
