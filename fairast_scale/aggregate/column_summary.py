"""Summarise one column of one part."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.text.numbers import cast_plain
from fairast_connectors.text.parse import MOST_WORDS
from fairast_scale.aggregate.distinct import NO_KEYS, sorted_distinct
from fairast_scale.arrays import Floats, Keys
from fairast_scale.schema.hashing import hash_spellings, hash_texts
from fairast_scale.schema.values import BLANKS, among, factorize, is_number, is_text, numbers, read_numbers, trimmed


class ValueKeys(NamedTuple):
    """A part's values as 64-bit keys, in any order, for each of the ways in which distinct ones are counted."""

    numbers: Keys = NO_KEYS
    spelled: Keys = NO_KEYS
    """The texts that spell no number."""
    folded: Keys = NO_KEYS
    """The same, regardless of letter case."""


class DistinctCounts(NamedTuple):
    """How many distinct `ValueKeys` of each kind a whole column has."""

    numbers: int
    spelled: int
    folded: int


@dataclass(frozen=True)
class ColumnSummary:
    """What adds up across parts. Whether text holds numbers is decided once every part has been seen."""

    missing: int
    number_cells: int
    low: float
    high: float
    whole: bool
    word_cells: int = 0
    """Cells that spell neither a number nor, as `NA` does, a missing one."""
    words: frozenset[str] = frozenset()
    """The first few of those, in sorted order."""

    @classmethod
    def of(cls, missing: int, number_cells: int, values: Floats) -> ColumnSummary:
        return cls(missing, number_cells, *_range(values), _all_whole(values))

    def __add__(self, other: ColumnSummary) -> ColumnSummary:
        return ColumnSummary(
            self.missing + other.missing,
            self.number_cells + other.number_cells,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
            self.word_cells + other.word_cells,
            frozenset(sorted(self.words | other.words)[: MOST_WORDS + 1]),
        )


def summarise(
    rows: pa.Table, column: str, missing: Collection[str], by_spelling: bool = False
) -> tuple[ColumnSummary, ValueKeys]:
    """With ``by_spelling``, as for an identifier, 1.1 and 1.10 are two values."""
    cells = rows[column]
    if is_text(cells.type):
        return summarise_text(*_distinct_rows(rows.select([column]), column), column, missing, by_spelling)
    if pa.types.is_integer(cells.type) or pa.types.is_timestamp(cells.type):
        # As integers, since floats would merge large neighbours.
        exact = cells.drop_null().cast(pa.int64(), safe=False).to_numpy()
        if pa.types.is_integer(cells.type) and missing:
            exact = exact[~np.isin(exact, [float(each) for each in missing if is_number(each)])]
        distinct = sorted_distinct(exact)
        ends = pa.table({column: pa.array(distinct[[0, -1]] if len(distinct) else distinct).cast(cells.type, False)})
        low, high = _range(numbers(ends, column))
        summary = ColumnSummary(len(cells) - len(exact), len(exact), low, high, pa.types.is_integer(cells.type))
        return summary, ValueKeys(distinct.view(np.uint64))
    values = numbers(rows, column, missing)
    present = values[~np.isnan(values)]
    distinct = sorted_distinct(present) + 0.0
    keys = distinct.view(np.uint64)
    if by_spelling and pa.types.is_decimal(cells.type):
        keys = hash_spellings(rows.filter(~np.isnan(values)), column)
    return ColumnSummary.of(len(values) - len(present), len(present), distinct), ValueKeys(keys)


def summarise_text(
    rows: pa.Table, counts: Any, column: str, missing: Collection[str], by_spelling: bool
) -> tuple[ColumnSummary, ValueKeys]:
    """Each of the rows stands for as many as ``counts`` says."""
    values, is_word = read_numbers(rows, column, missing)
    is_value = ~np.isnan(values)
    distinct = sorted_distinct(values if is_value.all() else values[is_value]) + 0.0
    keys = distinct.view(np.uint64)
    if by_spelling:
        keys = hash_spellings(rows if is_value.all() else rows.filter(is_value), column)
    summary = ColumnSummary.of(0, int(counts.sum(where=is_value)), distinct)
    if is_value.all():
        return summary, ValueKeys(keys)

    texts, counts, is_word = rows[column].filter(~is_value).combine_chunks(), counts[~is_value], is_word[~is_value]
    texts = trimmed(texts, column)
    folded = pc.utf8_lower(texts)
    absent = _flags(pc.or_(among(folded, {*BLANKS, *missing}), folded.is_null()))
    words = folded.filter(is_word)
    words = words.unique() if is_value.any() else words
    first = words.take(pc.bottom_k_unstable(words, 4 * MOST_WORDS)).unique().to_pylist() if len(words) else []
    summary = replace(
        summary,
        missing=int(counts[absent].sum()),
        word_cells=int(counts[is_word].sum()),
        words=frozenset(each[:60] for each in first),
    )
    texts, folded = texts.filter(~absent), folded.filter(~absent)
    spelled = hash_texts(texts)
    return summary, ValueKeys(keys, spelled, spelled if folded.equals(texts) else hash_texts(folded))


def _distinct_rows(rows: pa.Table, column: str) -> tuple[pa.Table, Any]:
    """Return each spelling once, with its rows. Plain numbers stay as they are: they sort faster than they hash."""
    cells = rows[column]
    if not pa.types.is_dictionary(cells.type) and cast_plain(cells[:32].cast(pa.string()).combine_chunks()):
        return rows, np.ones(len(rows), np.int8)
    codes, distinct = factorize(cells)
    # For a handful of values, a comparison for each is several times faster.
    few = [np.count_nonzero(codes == code) for code in range(len(distinct))] if len(distinct) <= 12 else None
    counts = np.bincount(codes, minlength=len(distinct)) if few is None else np.array(few)
    return pa.table({column: distinct.filter(counts > 0)}, metadata=rows.schema.metadata), counts[counts > 0]


def _range(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))


def _all_whole(values: Floats) -> bool:
    return bool((np.floor(values) == values).all())


def _flags(booleans: pa.Array) -> Any:
    return booleans.to_numpy(zero_copy_only=False)
