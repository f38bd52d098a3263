"""What to add up, and by what. It says nothing of where: the engine runs it on Arrow parts, and a database as SQL."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa


@dataclass(frozen=True)
class Number:
    """A column as doubles. It is NULL where the cell is missing or not finite, and NULL spreads as in SQL."""

    column: str
    missing: frozenset[str] = frozenset()
    """Further cells that are missing. Those that spell a number match it in the column's own precision."""
    log: bool = False
    """Take the natural logarithm, which is NULL at and below 0."""
    fill: float | None = None
    """Stands in for NULL."""


@dataclass(frozen=True)
class Value:
    """A key: each value of a column, exactly as it is stored. No collation merges two, and NULL is one."""

    column: str


@dataclass(frozen=True)
class Bins:
    """A key: how many of the edges are at or below the number. A cut-off is one edge."""

    number: Number
    edges: tuple[float, ...]


@dataclass(frozen=True)
class LogBins:
    """A key: ``floor(density * sign(d) * (ln(|d| + scale) - ln(scale)))``, for ``d = number - centre``.

    The bins are even near the centre and widen away from it, so no outlier crowds the other values into a few.
    """

    number: Number
    centre: float
    scale: float
    density: float


@dataclass(frozen=True)
class Period:
    """A key: the day, week, month, quarter or year of a time, in UTC if it has a zone. Finer cells will do."""

    column: str
    unit: str


Key = Value | Bins | LogBins | Period


@dataclass(frozen=True, eq=False)
class Lookup:
    """The number that belongs to each row's key: an indicator, or the coefficient of a level."""

    key: Value | Bins
    numbers: tuple[float, ...]
    """One for each of the ``values``, or for each bin."""
    values: pa.Array | None = None
    """For a `Value` key, the cells exactly as they are stored. NULL may be one."""
    otherwise: float = 0.0
    """For any other value, or a number that is NULL."""


@dataclass(frozen=True)
class Linear:
    """``intercept + Σ coefficient · term``."""

    terms: tuple[Term, ...]
    coefficients: tuple[float, ...]
    intercept: float = 0.0


@dataclass(frozen=True)
class Product:
    """The product of the factors; 1 if there are none."""

    factors: tuple[Term, ...] = ()


@dataclass(frozen=True)
class Logistic:
    """``1 / (1 + exp(-logit))``, with the logit held within `MAX_LOGIT` of 0."""

    logit: Term


MAX_LOGIT = 100.0

Term = Number | Lookup | Linear | Product | Logistic
"""A double for each row. These five are what counts, moments and the steps of a regression need."""


@dataclass(frozen=True)
class Within:
    """A filter: the number lies in one of the spans, ends included."""

    number: Number
    spans: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class GroupBy:
    """One ``GROUP BY``. With no keys, the whole table is one cell."""

    keys: tuple[Key, ...]
    sums: tuple[Term, ...] = ()
    extremes: tuple[Term, ...] = ()
    """The terms whose least and greatest values are wanted."""
    where: Within | None = None
    limit: int | None = None
    """Any so many cells will do, with any totals: the caller then only learns that there are too many."""


@dataclass(frozen=True)
class Totals:
    """The answer to a `GroupBy`, with one row for each cell."""

    keys: pa.Table
    """Each key's column once, under its own name and type, with a value that a row of the cell holds, such as the
    least. The engine reads it as it would read that row. So where a key's number is NULL, each stored value (NULL,
    NaN, an infinity, a missing code) must be a cell of its own."""
    totals: pa.Table
    """The rows; each sum; then the least and the greatest of each of the extremes. NULL terms are skipped."""


def columns_of(declared: Iterable[Key | Term]) -> list[str]:
    """Return the columns that keys and terms read, each once."""
    columns: list[str] = []
    for each in declared:
        match each:
            case Number() | Value() | Period():
                columns.append(each.column)
            case Bins() | LogBins():
                columns.append(each.number.column)
            case Lookup():
                columns += columns_of([each.key])
            case Linear():
                columns += columns_of(each.terms)
            case Product():
                columns += columns_of(each.factors)
            case Logistic():
                columns += columns_of([each.logit])
    return list(dict.fromkeys(columns))
