"""Summarise one column of one part."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_scale.aggregate.distinct import NO_KEYS, sorted_distinct
from fairast_scale.arrays import Floats, Keys
from fairast_scale.schema.hashing import hash_texts
from fairast_scale.schema.values import (
    BLANKS,
    NUMBER_BLANKS,
    among,
    factorize,
    is_number,
    is_text,
    numbers,
    parse_numbers,
    trimmed,
)


class ValueKeys(NamedTuple):
    """A part's values as 64-bit keys, in any order, for each of the ways in which distinct ones are counted."""

    numbers: Keys = NO_KEYS
    spelled: Keys = NO_KEYS
    folded: Keys = NO_KEYS
    """Texts regardless of letter case."""


@dataclass(frozen=True)
class Summary:
    """What adds up across parts. A text column is summarised both ways until every part has been seen."""

    missing: int
    numeric: bool = True
    number_blanks: int = 0
    """Further cells that are missing if the column turns out to be numeric."""
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    number_cells: int = 0
    """Cells of text that spell a number."""
    word: str | None = None
    """The first text, in sorted order, that spells none."""

    def __add__(self, other: Summary) -> Summary:
        return Summary(
            self.missing + other.missing,
            self.numeric and other.numeric,
            self.number_blanks + other.number_blanks,
            min(self.low, other.low),
            max(self.high, other.high),
            self.whole and other.whole,
            self.number_cells + other.number_cells,
            min(filter(None, (self.word, other.word)), default=None),
        )


def summarise(rows: pa.Table, column: str, missing: Collection[str]) -> tuple[Summary, ValueKeys]:
    cells = rows[column]
    if is_text(cells.type):
        return _summarise_text(cells, column, missing)
    if pa.types.is_integer(cells.type) or pa.types.is_timestamp(cells.type):
        # As integers, since floats would merge large neighbours.
        exact = cells.drop_null().cast(pa.int64(), safe=False).to_numpy()
        if pa.types.is_integer(cells.type) and missing:
            exact = exact[~np.isin(exact, [float(each) for each in missing if is_number(each)])]
        distinct = sorted_distinct(exact)
        ends = pa.table({column: pa.array(distinct[[0, -1]] if len(distinct) else distinct).cast(cells.type, False)})
        whole = pa.types.is_integer(cells.type)
        summary = Summary(len(cells) - len(exact), True, 0, *_range(numbers(ends, column)), whole)
        return summary, ValueKeys(distinct.view(np.uint64))
    values = numbers(rows, column, missing)
    present = values[~np.isnan(values)]
    distinct = sorted_distinct(present) + 0.0
    summary = Summary(len(values) - len(present), True, 0, *_range(distinct), _all_whole(distinct))
    return summary, ValueKeys(distinct.view(np.uint64))


def _summarise_text(cells: Any, column: str, missing: Collection[str]) -> tuple[Summary, ValueKeys]:
    codes, distinct = factorize(cells)
    counts = np.bincount(codes, minlength=len(distinct))
    texts = trimmed(distinct, column)
    folded = pc.utf8_lower(texts)
    kept = (counts > 0) & ~_flags(pc.or_(among(folded, {*BLANKS, *missing}), folded.is_null()))
    absent = int(counts[~kept].sum())
    texts, folded, counts = texts.filter(kept), folded.filter(kept), counts[kept]

    spelled = hash_texts(texts)
    words = ValueKeys(NO_KEYS, spelled, spelled if folded.equals(texts) else hash_texts(folded))

    blank = _flags(among(folded, NUMBER_BLANKS))
    answers = folded.filter(~blank)
    worded = np.isnan(values := parse_numbers(answers))
    number_cells = int(counts[~blank][~worded].sum())
    if worded.any():
        word = pc.min(answers.filter(worded)).as_py()[:60]
        return Summary(absent, False, number_cells=number_cells, word=word), words
    sentinel = np.isin(values, [float(each) for each in missing if is_number(each)])
    blanks = int(counts[blank].sum() + counts[~blank][sentinel].sum())
    values = sorted_distinct(values[~sentinel]) + 0.0
    summary = Summary(absent, True, blanks, *_range(values), _all_whole(values), number_cells)
    return summary, words._replace(numbers=values.view(np.uint64))


def _range(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))


def _all_whole(values: Floats) -> bool:
    return bool((np.floor(values) == values).all())


def _flags(booleans: pa.Array) -> Any:
    return booleans.to_numpy(zero_copy_only=False)
