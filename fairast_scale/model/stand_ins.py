"""Count the cells that a model cannot take as they are, and notice a column that is mostly such."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Floats
from fairast_scale.model.encoding import CategoryCode, Encoder, NumberCode
from fairast_scale.schema.values import read_numbers

LEAST_SHIFTED = 10
"""So few odd cells never stop a run, however small the table."""


@dataclass
class StandIns:
    counts: Counter[str] = field(default_factory=Counter)
    """Rows by cause, such as ``missing income``."""
    filled: Counter[str] = field(default_factory=Counter)
    """For each feature, the cells that are not empty."""
    unfamiliar: Counter[str] = field(default_factory=Counter)
    """For each feature, those of its cells that are unlike training's."""
    grouped: int = 0
    """The rows whose group was read."""

    @classmethod
    def total(cls, parts: Iterable[StandIns]) -> StandIns:
        total = cls()
        for part in parts:
            total.counts += part.counts
            total.grouped += part.grouped
            total.filled += part.filled
            total.unfamiliar += part.unfamiliar
        return total

    def read_features(self, rows: pa.Table, encoder: Encoder) -> pa.Table:
        """Read the features, counting as it goes. A word among numbers is missing."""
        columns = {}
        for feature, code in zip(encoder.features, encoder.codes, strict=True):
            name = feature.name
            if feature.numerical or feature.reader.bins:
                values, unreadable = read_numbers(rows, name, feature.reader.missing)
                self._count_words(name, int(unreadable.sum()))
            if isinstance(code, NumberCode):
                columns[name] = pa.array(values)
                self._count_numbers(name, code, values)
                continue
            source = pa.table({name: values}) if feature.reader.bins and unreadable.any() else rows
            columns[name] = pa.chunked_array([feature.read(source)])
            self._count_categories(name, code, columns[name])
        return pa.table(columns)

    def count_groups(self, found: Codes, treated_as: Codes) -> None:
        self.grouped += len(found)
        self.counts["unseen group"] += int((found < 0).sum())
        self.counts["group on neither side"] += int(((found >= 0) & (treated_as < 0)).sum())

    def check(self, encoder: Encoder, protected: Sequence[str], allowed: Collection[str]) -> None:
        """Refuse a column that is mostly unlike training's: its units or its spelling have probably changed."""
        unseen = self.counts["unseen group"]
        if _is_most(unseen, self.grouped) and not set(protected) & set(allowed):
            raise InputError(
                f"Of {self.grouped:,} rows, {unseen:,} are of a group that training never saw, so they would not be "
                f"mitigated. Check the spelling in {listing(map(repr, protected))}. "
                f"If it is right, pass --allow-shift {protected[0]}."
            )
        for feature, code in zip(encoder.features, encoder.codes, strict=True):
            name, odd = feature.name, self.unfamiliar[feature.name]
            if not _is_most(odd, self.filled[name]) or name in allowed:
                continue
            if 2 * self.counts[f"unreadable {name}"] > odd:
                fault = "are not numbers, as they were in training. Check how they are written"
            elif isinstance(code, NumberCode):
                low, high = code.usual or (code.low, code.high)
                fault = f"lie outside the range that is usual in training, {low:,.6g} to {high:,.6g}. Check the units"
            else:
                fault = "are categories that training never saw. Check their spelling"
            raise InputError(
                f"Of {self.filled[name]:,} values in column {name!r}, {odd:,} {fault}. "
                f"If the column is right, pass --allow-shift {name}."
            )

    def _count_words(self, name: str, cells: int) -> None:
        self.counts[f"unreadable {name}"] += cells
        self.filled[name] += cells
        self.unfamiliar[name] += cells

    def _count_numbers(self, name: str, code: NumberCode, values: Floats) -> None:
        def outside(low: float, high: float) -> int:
            return int(np.count_nonzero(values < low) + np.count_nonzero(values > high))

        missing, infinite = int(np.isnan(values).sum()), int(np.isinf(values).sum())
        self.counts[f"missing {name}"] += missing
        self.counts[f"infinite {name}"] += infinite
        self.counts[f"out-of-range {name}"] += outside(code.low, code.high) - infinite
        self.filled[name] += len(values) - missing
        self.unfamiliar[name] += outside(*(code.usual or (code.low, code.high)))

    def _count_categories(self, name: str, code: CategoryCode, column: pa.ChunkedArray) -> None:
        unknown, filled = code.count_unknown(column), len(column) - column.null_count
        self.counts[f"{'rare or unseen' if code.rare_share else 'unseen'} category in {name}"] += unknown
        self.counts[f"missing {name}"] += column.null_count
        self.filled[name] += filled
        # Where most of training's rows had a rare level, as with postcodes, unknown ones are no surprise.
        self.unfamiliar[name] += unknown if code.rare_share < 0.25 else 0


def _is_most(odd: int, cells: int) -> bool:
    return odd >= LEAST_SHIFTED and 2 * odd > cells
