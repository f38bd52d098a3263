"""Evaluate keys and terms on Arrow rows, as a database would in SQL."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.aggregation import (
    MAX_LOGIT,
    Bins,
    Linear,
    LogBins,
    Logistic,
    Lookup,
    Number,
    Product,
    Term,
    Value,
)
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.values import factorize, numbers

By = Value | Bins | LogBins | LevelReader
"""What rows can be grouped by. A reader also refuses a column with too many values."""


class Batch:
    """Some rows. What one aggregation has worked out about them is kept for the others of the pass."""

    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows
        self._known: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def _once(self, subject: Any, work: Callable[[], Any]) -> Any:
        if subject not in self._known:
            self._known[subject] = work()
        return self._known[subject]

    def evaluate(self, term: Term) -> Floats:
        """Return a term for each row, with NaN for NULL. The array must not be changed."""
        if isinstance(term, Lookup):
            return np.array([*term.numbers, term.otherwise])[self._position(term)]
        if isinstance(term, Product):
            product = self.evaluate(term.factors[0]) if term.factors else np.ones(len(self))
            for factor in term.factors[1:]:
                product = product * self.evaluate(factor)
            return product
        return self._once(term, lambda: self._compute(term))

    def _compute(self, term: Number | Linear | Logistic) -> Floats:
        if isinstance(term, Logistic):
            return 1 / (1 + np.exp(-self.evaluate(term.logit).clip(-MAX_LOGIT, MAX_LOGIT)))
        if isinstance(term, Linear):
            total = np.full(len(self), float(term.intercept))
            for each, coefficient in zip(term.terms, term.coefficients, strict=True):
                total += coefficient * self.evaluate(each)
            return total
        values = numbers(self.rows, term.column, term.missing)
        if term.log:
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.log(values)
        finite = np.isfinite(values)
        return values if finite.all() else np.where(finite, values, np.nan if term.fill is None else term.fill)

    def _position(self, lookup: Lookup) -> Codes:
        """Return each row's place among a lookup's numbers, or -1."""
        if isinstance(lookup.key, Bins):
            return np.where(np.isnan(self.evaluate(lookup.key.number)), -1, self.bins(lookup.key))
        codes, distinct = self._factorized(lookup.key.column)
        found = pc.index_in(distinct, pa.array(lookup.values).cast(distinct.type)).fill_null(-1)
        return np.asarray(found.to_numpy()[codes])

    def _factorized(self, column: str) -> tuple[Codes, pa.Array]:
        return self._once(Value(column), lambda: factorize(self.rows[column]))

    def bins(self, key: Bins | LogBins) -> Codes:
        """Return each row's bin. It means nothing where the number is NULL."""
        return self._once(key, lambda: bin_of(self.evaluate(key.number), key))

    def codes(self, key: By) -> tuple[Codes, int]:
        """Number each row's cell from 0, and return how many numbers there may be."""
        if isinstance(key, Value):
            codes, distinct = self._factorized(key.column)
            return codes, len(distinct)
        if isinstance(key, LevelReader):
            codes, values = self._once(id(key), lambda: key.split_to_tally(self.rows))
            return codes, len(values)
        codes, null = self.bins(key), np.isnan(self.evaluate(key.number))
        codes = codes - codes.min(initial=codes[0] if len(codes) else 0)
        if null.any():
            codes[null] = codes.max() + 1 + factorize(self.rows[key.number.column].filter(null))[0]
        return codes, int(codes.max(initial=0)) + 1


def bin_of(values: Floats, key: Bins | LogBins) -> Codes:
    if isinstance(key, Bins):
        return np.searchsorted(key.edges, values, side="right")
    distance = values - key.centre
    distance[np.isnan(distance)] = 0
    position = np.abs(distance)
    position += key.scale
    np.log(position, out=position)
    position -= np.log(key.scale)
    position *= key.density
    return np.floor(np.copysign(position, distance, out=position), out=position).astype(np.intp)
