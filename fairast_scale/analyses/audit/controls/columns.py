"""How each control enters a regression: as a number, as categories, or as a number with levels beside it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.aggregation import GroupBy, Number, Totals, Value
from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Aggregation
from fairast_scale.aggregate.batch import Batch
from fairast_scale.aggregate.counts import number_in
from fairast_scale.aggregate.quantiles import Sketch
from fairast_scale.aggregate.sums import take_rows
from fairast_scale.analyses.audit.amounts import is_present
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.features import Feature
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.scores import check_codes
from fairast_scale.schema.sentinels import is_usual_code
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import as_stored, factorize, is_text, numbers_and_words, value_type

MAX_CATEGORIES = 100_000
MOST_WORDS = 20
"""Among the numbers of a control."""

_MOST_SPELLINGS = 2 * MAX_CATEGORIES
_CODE_NAME = re.compile(r"(?i:(^|[^a-z])(id|code|zip|zipcode|postcode|fips|tract|naics)\d?$)|[a-z](Id|ID|Code)$")


@dataclass(frozen=True)
class NumberControl:
    """Enters linearly or, given ``edges``, by its ranges. Missing cells and each word get a level of their own."""

    number: Number
    centre: float
    scale: float
    edges: tuple[float, ...]
    incomplete: bool
    words: Sequence[str]

    @property
    def column(self) -> str:
        return self.number.column

    @property
    def linear(self) -> bool:
        return not self.edges

    @property
    def n_levels(self) -> int:
        """0 if it needs no factor."""
        return len(self.edges) + 2 + len(self.words) if self.edges or self.incomplete else 0

    def read(self, rows: pa.Table) -> tuple[Floats, Codes | None]:
        """Return the numbers, with the centre where there is none, and the levels."""
        if not self.words:
            values, word = Batch(rows).evaluate(self.number), None
        else:
            values, word, spelled = numbers_and_words(rows, self.column, self.number.missing)
            word = np.array([*(self.words.index(each) for each in spelled), -1])[word]
        if not self.n_levels:
            return values, None
        absent = ~np.isfinite(values)
        codes = np.where(absent, len(self.edges) + 1, np.searchsorted(self.edges, values, side="right"))
        return np.where(absent, self.centre, values), codes if word is None else codes + word + 1

    def centred_on(self, sample: pa.Table) -> NumberControl:
        """Centre on the median. Once a logistic fit has explained a wild value, the rest must not look constant."""
        values = self.read(sample)[0]
        if not len(values := values[np.isfinite(values)]):
            return self
        low, median, high = np.quantile(values, [0.1, 0.5, 0.9]).tolist()
        return replace(self, centre=median, scale=(high - low) / 2 or self.scale)

    def describe(self) -> str:
        how = "linearly" if self.linear else f"in {len(self.edges) + 1} ranges"
        own = listing(map(repr, self.words)) if self.words else "missing cells"
        return f"{how}, with a level for {own}" if self.incomplete else how


@dataclass(frozen=True)
class CategoryControl:
    """Enters as fixed effects. Missing cells are one more category."""

    column: str
    stored: pa.Array
    """Every value that occurs, exactly as it is stored."""
    codes: Codes
    n_levels: int
    linear = False

    def read(self, rows: pa.Table) -> tuple[None, Codes]:
        indices, distinct = factorize(rows[self.column])
        found = pc.index_in(distinct.cast(self.stored.type), self.stored).fill_null(0).to_numpy()
        return None, self.codes[found].take(indices)

    def describe(self) -> str:
        return f"as {self.n_levels:,} categor{'y' if self.n_levels == 1 else 'ies'}"


Control = NumberControl | CategoryControl


@dataclass(frozen=True)
class _NumberSummary:
    words: frozenset[str]
    rows: float
    numbers: float
    total: float
    least: float
    greatest: float

    @classmethod
    def of(cls, rows: pa.Table, number: Number, copies: Floats | None = None) -> _NumberSummary:
        """``copies`` says how many rows each of these stands for."""
        if is_text(rows[number.column].type):
            values, _, words = numbers_and_words(rows, number.column, number.missing)
        else:
            values, words = Batch(rows).evaluate(number), []
        finite = np.isfinite(values)
        values = values if finite.all() else values[finite]
        counted = (len(rows), len(values), values.sum())
        if copies is not None:
            counted = (copies.sum(), copies[finite].sum(), copies[finite] @ values)
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(frozenset(words[: MOST_WORDS + 1]), *map(float, (*counted, *ends)))


@dataclass(frozen=True)
class _Summarise(Aggregation[_NumberSummary]):
    number: Number

    @property
    def columns(self) -> Sequence[str]:
        return [self.number.column]

    def chunk(self, batch: Batch) -> Any:
        return _NumberSummary.of(batch.rows, self.number)

    def combine(self, chunks: list[Any]) -> Any:
        added = np.sum([(each.rows, each.numbers, each.total) for each in chunks], axis=0)
        ends = min(each.least for each in chunks), max(each.greatest for each in chunks)
        return _NumberSummary(frozenset().union(*(each.words for each in chunks)), *map(float, (*added, *ends)))

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy]:
        return [GroupBy((), (is_present(self.number), self.number), (self.number,))]

    def receive(self, answers: Iterator[Totals]) -> Any:
        figures = [float(column[0].as_py() or 0) for column in next(answers).totals.columns]
        return _NumberSummary(frozenset(), *figures)


@dataclass(frozen=True)
class _Distinct(Aggregation[Any]):
    """A column's stored values and the rows of each, or None if they are too many."""

    column: str

    @property
    def columns(self) -> Sequence[str]:
        return [self.column]

    def chunk(self, batch: Batch) -> Any:
        return self._count(batch.rows.select(self.columns), None)

    def combine(self, chunks: list[Any]) -> Any:
        if any(each is None for each in chunks):
            return None
        return self._count(pa.concat_tables(rows for rows, _ in chunks), np.concatenate([n for _, n in chunks]))

    def _count(self, rows: pa.Table, copies: Floats | None) -> tuple[pa.Table, Floats] | None:
        codes, distinct = factorize(rows[self.column])
        counts = np.bincount(codes, copies, len(distinct)).astype(np.float64)
        if len(used := np.flatnonzero(counts)) > _MOST_SPELLINGS:
            return None
        return take_rows(pa.table({self.column: distinct}, metadata=rows.schema.metadata), used), counts[used]

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy]:
        return [GroupBy((Value(self.column),), limit=_MOST_SPELLINGS + 1)]

    def receive(self, answers: Iterator[Totals]) -> Any:
        answer = next(answers)
        return self._count(answer.keys, answer.totals.column(0).cast(pa.float64()).to_numpy())


def first_look(column: str, schema: pa.Schema, spec: Spec) -> Aggregation[Any]:
    """Return what the first pass must learn of a control, for `resolve`."""
    kind = value_type(schema.field(column).type)
    if column not in spec.bins and (is_text(kind) or _named_as_codes(column, spec)):
        return _Distinct(column)
    return _Summarise(number_in(column, spec))


def _named_as_codes(column: str, spec: Spec) -> bool:
    return column not in spec.bins and (column in spec.categorical or bool(_CODE_NAME.search(column)))


def resolve(column: str, seen: Any, snapshot: Snapshot, spec: Spec) -> Control:
    number = number_in(column, spec)
    if isinstance(seen, tuple):
        stored, copies = seen
        summary = _NumberSummary.of(stored, number, copies)
        values = numbers_and_words(stored, column, number.missing)[0]
        n_numbers = len(np.unique(values[~np.isnan(values)]))
        mostly_words = n_numbers <= 2 * len(summary.words) or len(summary.words) > MOST_WORDS
        if _named_as_codes(column, spec) or mostly_words:
            return _categories(stored, spec, coded=not summary.words)
    else:
        summary = seen or _Summarise(number).run(snapshot, "Reading controls")
        if len(summary.words) > MOST_WORDS or (seen is None and _named_as_codes(column, spec)):
            raise _too_many(column)
    # Only a column that ends in something like 9999 or -1 is worth a closer look.
    if not summary.words and any(
        is_usual_code(end) or end in range(-9, 0) for end in (summary.least, summary.greatest)
    ):
        sketch = Sketch(number).run(snapshot, "Reading controls")
        check_codes(column, [sketch.least, sketch.greatest], spec)
    edges = tuple(as_stored(edge, snapshot.schema.field(column).type) for edge in spec.bins.get(column, ()))
    if summary.least < summary.greatest:
        centre, scale = summary.total / summary.numbers, (summary.greatest - summary.least) / 8
    else:
        centre, scale = summary.least if summary.numbers else 0.0, 1.0
    return NumberControl(number, centre, scale, edges, summary.numbers < summary.rows, sorted(summary.words))


def _categories(stored: pa.Table, spec: Spec, coded: bool) -> CategoryControl:
    [column] = stored.column_names
    indices, _, spellings = Feature(LevelReader.of(column, spec), numerical=False, coded=coded).categories(stored)
    levels, codes = np.unique(np.array([each or "" for each in spellings], object)[indices], return_inverse=True)
    if np.count_nonzero(levels != "") > MAX_CATEGORIES:
        raise _too_many(column)
    return CategoryControl(column, stored[column].combine_chunks(), codes.astype(np.intp), len(levels))


def _too_many(column: str) -> InputError:
    return InputError(
        f"As a control, {column!r} has more than {MAX_CATEGORIES:,} categories, or over {MOST_WORDS} different words "
        "among its numbers. Use a coarser column, or name what means 'missing' with --missing."
    )
