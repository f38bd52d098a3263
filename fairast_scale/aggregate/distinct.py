"""Summarise one column of one part, and count distinct values bucket by bucket."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_scale.arrays import Floats, Keys
from fairast_scale.schema.hashing import GOLDEN, hash_texts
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

Pieces = list[tuple[Keys | None, pa.Array | None]]
"""For each bucket, the distinct numbers and the distinct texts that belong to it."""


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


def summarise(rows: pa.Table, column: str, missing: Collection[str], n_buckets: int) -> tuple[Summary, Pieces]:
    cells = rows[column]
    if is_text(cells.type):
        return _summarise_text(cells, column, missing, n_buckets)
    if pa.types.is_integer(cells.type) or pa.types.is_timestamp(cells.type):
        # As integers, since floats would merge large neighbours.
        exact = cells.drop_null().cast(pa.int64(), safe=False).to_numpy()
        if pa.types.is_integer(cells.type) and missing:
            exact = exact[~np.isin(exact, [float(each) for each in missing if is_number(each)])]
        distinct = _distinct(exact)
        ends = pa.table({column: pa.array(distinct[[0, -1]] if len(distinct) else distinct).cast(cells.type, False)})
        whole = pa.types.is_integer(cells.type)
        summary = Summary(len(cells) - len(exact), True, 0, *_range(numbers(ends, column)), whole)
        return summary, [(piece, None) for piece in _deal(distinct, n_buckets)]
    values = numbers(rows, column, missing)
    present = values[~np.isnan(values)]
    distinct = _distinct(present) + 0.0
    summary = Summary(len(values) - len(present), True, 0, *_range(distinct), _all_whole(distinct))
    return summary, [(piece, None) for piece in _deal(distinct, n_buckets)]


def _summarise_text(cells: Any, column: str, missing: Collection[str], n_buckets: int) -> tuple[Summary, Pieces]:
    codes, distinct = factorize(cells)
    counts = np.bincount(codes, minlength=len(distinct))
    texts = trimmed(distinct, column)
    folded = pc.utf8_lower(texts)
    kept = (counts > 0) & ~_flags(pc.or_(among(folded, {*BLANKS, *missing}), folded.is_null()))
    absent = int(counts[~kept].sum())
    texts, folded, counts = texts.filter(kept), folded.filter(kept), counts[kept]

    if n_buckets == 1:
        text_pieces = [texts]
    else:
        bucket = (hash_texts(folded) % np.uint64(n_buckets)).astype(np.uint16)
        order = np.argsort(bucket, kind="stable")
        cuts = np.searchsorted(bucket[order], np.arange(n_buckets + 1))
        text_pieces = [texts.take(order[start:stop]) for start, stop in pairwise(cuts)]

    blank = _flags(among(folded, NUMBER_BLANKS))
    answers = folded.filter(~blank)
    worded = np.isnan(values := parse_numbers(answers))
    number_cells = int(counts[~blank][~worded].sum())
    if worded.any():
        word = pc.min(answers.filter(worded)).as_py()[:60]
        return Summary(absent, False, number_cells=number_cells, word=word), [(None, piece) for piece in text_pieces]
    sentinel = np.isin(values, [float(each) for each in missing if is_number(each)])
    blanks = int(counts[blank].sum() + counts[~blank][sentinel].sum())
    values = _distinct(values[~sentinel]) + 0.0
    summary = Summary(absent, True, blanks, *_range(values), _all_whole(values), number_cells)
    return summary, list(zip(_deal(values, n_buckets), text_pieces, strict=True))


def count_distinct(pieces: Sequence[tuple[Keys | None, pa.Array | None]]) -> tuple[int, int, int]:
    """Count one bucket's distinct numbers, texts, and texts regardless of letter case."""
    keys = [each for each, _ in pieces if each is not None]
    n_numbers = len(_distinct(np.concatenate(keys))) if keys else 0
    if not (texts := [each for _, each in pieces if each is not None]):
        return n_numbers, 0, 0
    spelled = pc.unique(pa.chunked_array(texts))
    folded = pc.utf8_lower(spelled)
    return n_numbers, len(spelled), len(spelled if folded.equals(spelled) else pc.unique(folded))


def _distinct(values: Any) -> Any:
    """Return the sorted distinct values. A vectorised sort is several times faster than `np.unique`'s hash table."""
    ordered = np.sort(values)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


def _deal(distinct: Any, n_buckets: int) -> list[Keys]:
    """Split 8-byte values among the buckets. An odd multiplier is one to one, so the counts stay exact."""
    keys = distinct.view(np.uint64)
    if n_buckets == 1:
        return [keys]
    keys = np.sort((keys ^ (keys >> np.uint64(32))) * GOLDEN)
    edges = np.array([(bucket << 64) // n_buckets for bucket in range(1, n_buckets)], np.uint64)
    return np.split(keys, np.searchsorted(keys, edges))


def _range(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))


def _all_whole(values: Floats) -> bool:
    return bool((np.floor(values) == values).all())


def _flags(booleans: pa.Array) -> Any:
    return booleans.to_numpy(zero_copy_only=False)
