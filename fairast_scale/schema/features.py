"""Read feature columns into one form, whatever the source: float64 numbers, and dictionaries of tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.values import BLANKS, NUMBER_BLANKS, as_values, is_text, read_numbers, spelling, token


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
        """Missing numbers, and words among them, are NaN. Missing categories are null."""
        if self.numerical:
            return pa.array(read_numbers(rows, self.name, self.reader.missing)[0])
        indices, _, spellings = self.categories(rows)
        return pa.array(spellings, pa.string()).dictionary_encode().take(indices)

    def categories(self, rows: pa.Table) -> tuple[Codes, list[Any], list[str | None]]:
        """Return each row's index into the values as spelled, those values, and their tokens: None if missing."""
        reader = self.reader
        indices, values = reader.split_any(rows)
        if self.coded and not (reader.bins or reader.categorical) and is_text(rows[self.name].type):
            distinct = pa.table({self.name: pa.array(values, pa.string())}, metadata=rows.schema.metadata)
            values = as_values(distinct, self.name, reader.missing)
        spellings = list(map(reader.spell if reader.merged else spelling, values))
        by_value = [token(each) for each in spellings]
        absent = {*reader.missing, *(NUMBER_BLANKS if self.coded else BLANKS)} - set(reader.not_missing)
        kept = zip(by_value, spellings if reader.categorical else by_value, strict=True)
        return indices, values, [None if value in absent else spelled for value, spelled in kept]


def read_features(rows: pa.Table, features: Sequence[Feature]) -> pa.Table:
    return pa.table({feature.name: feature.read(rows) for feature in features})


def is_missing(column: pa.ChunkedArray) -> Flags:
    return np.asarray(column.is_null(nan_is_null=True).to_numpy())
