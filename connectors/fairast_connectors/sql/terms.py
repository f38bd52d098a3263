"""Write the keys and terms of an aggregation in SQL."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.aggregation import (
    MAX_LOGIT,
    Bins,
    Key,
    Linear,
    LogBins,
    Logistic,
    Lookup,
    Number,
    Period,
    Product,
    Term,
    Value,
    Within,
    columns_of,
)
from fairast_connectors.sql.columns import Column, computed, is_number
from fairast_connectors.sql.conditions import OneOf
from fairast_connectors.sql.dialect import BOOLEAN, DOUBLE, SINGLE, TEXT, Dialect
from fairast_connectors.sql.expressions import Expression, Filled, Select, double, listed, spelled

MOST_BRANCHES = 200
MOST_EDGES = 5_000
_FAN_OUT = 4
_MOST_HASHED = 50

CELLS, NUMBERS, COMBINED, CURVED, LAST = range(5)
"""The subqueries, from the inside out. Each works out once what those around it use many times."""


class Declined(Exception):
    """The database cannot do this exactly, or it would be slower than handing over the rows."""


def hash_of(values: Sequence[tuple[Expression, pa.DataType]], dialect: Dialect) -> Expression:
    if len(values) > _MOST_HASHED:  # Functions take only so many arguments.
        values = [(hash_of(values[:_MOST_HASHED], dialect), DOUBLE), *values[_MOST_HASHED:]]
        return hash_of(values, dialect)
    each = [Filled(dialect.hashed_number if is_number(kind) else dialect.hashed_other, cell) for cell, kind in values]
    return Filled(str(dialect.hash), listed(each))


class Terms:
    """Collects what one statement needs of each row."""

    def __init__(self, columns: Mapping[str, Column], dialect: Dialect) -> None:
        self.columns, self.dialect = columns, dialect
        self._layers: list[list[Expression]] = [[] for _ in range(LAST)]
        self._costly: set[int] = set()
        self._names: dict[Hashable, Expression] = {}

    def over(self, rows: Select) -> Select:
        """Begin a statement on the rows, in which everything collected so far can be used."""
        inner = rows.with_only_columns(*self._layers[CELLS] or [sa.literal_column("1").label("fs_one")])
        last = max((depth for depth, layer in enumerate(self._layers) if layer), default=CELLS)
        for depth, layer in enumerate(self._layers):
            if layer and depth > CELLS:
                inner = sa.select(sa.literal_column("*"), *layer).select_from(inner.subquery(f"layer{depth}"))
            if self.dialect.fence and (depth == last or depth in self._costly):
                inner = inner.suffix_with(self.dialect.fence)
        return sa.select().select_from(inner.subquery("cells"))

    def _define(self, layer: int, subject: Hashable, build: Callable[[], Expression]) -> Expression:
        if subject not in self._names:
            value = build()
            name = f"fs_t{len(self._names)}"
            if self._is_costly(subject):
                self._costly.add(layer)
            self._layers[layer].append(value.label(name))
            self._names[subject] = sa.column(name)
        return self._names[subject]

    def _is_costly(self, subject: Hashable) -> bool:
        if isinstance(subject, str):
            column = self.columns[subject]
            return is_number(column.type) and column.stored is not None
        return isinstance(subject, Lookup | Linear | Logistic) or (isinstance(subject, Number) and subject.log)

    def cell(self, name: str) -> Expression:
        return self._define(CELLS, name, lambda: self.columns[name].value)

    def checksum(self, names: tuple[str, ...]) -> Expression:
        cells = [(self.cell(name), self.columns[name].type) for name in names]
        return self._define(NUMBERS, ("hash", names), lambda: hash_of(cells, self.dialect))

    def simplest(self, key: Key, beside: Sequence[Key]) -> Key:
        """Group by the values themselves where SQL cannot cut them. Finer cells always do."""
        if (whole := Value(*columns_of([key]))) in beside:
            return whole
        if isinstance(key, Period):
            is_time = pa.types.is_timestamp(self.columns[key.column].type)
            return Period(key.column, "day") if is_time else Value(key.column)
        if isinstance(key, Bins | LogBins) and not is_number(self.columns[key.number.column].type):
            return Value(key.number.column)
        return key

    def key(self, key: Key) -> list[Column]:
        """Return what to group by, as each column's ``reference``, and what to select, as its ``value``."""
        if isinstance(key, Value):
            return [self._value(key.column)]
        if isinstance(key, Period):
            column = self.columns[key.column]
            template = self.dialect.utc_day if column.type.tz else self.dialect.day  # type: ignore[union-attr]
            day = self._define(CELLS, key, lambda: Filled(template, column.reference))
            return [Column("", TEXT, day, Filled(self.dialect.as_text, day))]
        number = replace(key.number, fill=None)
        cell, usable = self._double(number.column), self._usable(number)
        found = self._bin(key, Filled(self.dialect.ln, cell) if number.log else cell)
        keys: dict[Hashable, Any]
        if usable is None:
            keys = {key: found}
        elif not (number.log or _codes(number.missing, DOUBLE)):
            keys = {key: sa.case((usable, found), else_=cell)}  # No bin is NaN or infinite.
        else:
            # Each kind of missing value is a cell of its own.
            keys = {key: sa.case((usable, found)), ("odd", number): sa.case((usable, sa.null()), else_=cell)}
        return [
            computed(self._define(COMBINED, subject, partial(keys.__getitem__, subject)), DOUBLE) for subject in keys
        ]

    def _value(self, name: str) -> Column:
        column = self.columns[name]
        if column.type != TEXT:
            return replace(column, reference=self.cell(name), value=self.cell(name))
        template = self.dialect.exact_key or str(self.dialect.exact)
        exact = self._define(CELLS, ("exact", name), lambda: Filled(template, column.value))
        return replace(column, reference=exact, value=Filled(self.dialect.from_exact, exact))

    def _bin(self, key: Bins | LogBins, number: Expression) -> Expression:
        if isinstance(key, Bins):
            return _search(number, key.edges, [spelled(str(at)) for at in range(len(key.edges) + 1)])
        distance = number - double(key.centre) if key.centre else number
        reach = Filled(self.dialect.ln, sa.func.abs(distance) + double(key.scale)) - double(math.log(key.scale))
        return sa.func.floor(reach * double(key.density) * sa.func.sign(distance))

    def within(self, where: Within) -> Expression:
        if len(where.spans) > MOST_BRANCHES:
            raise Declined
        number = self.term(where.number)
        return sa.or_(spelled("(1 = 0)"), *(number.between(double(low), double(high)) for low, high in where.spans))

    def term(self, term: Term, layer: int = LAST) -> Expression:
        """Return an expression that can be used in the given layer."""
        match term:
            case Number():
                return self._define(NUMBERS, term, lambda: self._number(term))
            case Lookup(key=Value()):
                return self._define(CELLS, term, lambda: self._by_value(term))
            case Lookup(key=Bins(number, edges)):
                found = _search(self.term(number), edges, list(map(self._constant, term.numbers)))
                return sa.func.coalesce(found, self._constant(term.otherwise))
            case Product(factors):
                return _joined([self.term(each, layer) for each in factors] or [self._constant(1)], " * ")
            case Linear() if layer > COMBINED:
                return self._define(COMBINED, term, lambda: self.term(term, COMBINED))
            case Linear(terms, coefficients, intercept):
                pairs = zip((self.term(each, layer) for each in terms), coefficients, strict=True)
                parts = (each if by == 1 else each * double(by) for each, by in pairs)
                return _joined([self._constant(intercept), *parts], " + ")
            case Logistic() if layer > CURVED:
                return self._define(CURVED, term, lambda: self.term(term, CURVED))
            case Logistic(logit):
                value, low, high = self.term(logit, layer), self._constant(-MAX_LOGIT), self._constant(MAX_LOGIT)
                held = sa.case((value < low, low), (value > high, high), else_=value)
                return Filled("(1e0 / (1e0 + {0}))", Filled(self.dialect.exp, Filled("(-{0})", held)))
        raise Declined

    def _constant(self, number: float) -> Expression:
        if not math.isfinite(number):
            return Filled(self.dialect.as_double, sa.null())
        return Filled(self.dialect.as_double, double(number))

    def _double(self, name: str) -> Expression:
        kind, cell = self.columns[name].type, self.cell(name)
        if kind == BOOLEAN:
            no, yes = map(spelled, self.dialect.booleans)
            return sa.case((cell == yes, self._constant(1)), (cell == no, self._constant(0)))
        if not is_number(kind):
            raise Declined  # Text follows the engine's rules for numbers, which SQL does not know.
        if kind == DOUBLE:
            return cell
        return self._define(
            CELLS, ("double", name), lambda: Filled(self.dialect.as_double, self.columns[name].reference)
        )

    def _usable(self, number: Number) -> Expression | None:
        """Return the test that a cell is not missing, or None if only NULL is."""
        kind, value = self.columns[number.column].type, self._double(number.column)
        tests: list[Expression] = []
        if self.dialect.finite and pa.types.is_floating(kind):
            tests.append(Filled(self.dialect.finite, value))
        tests += [value != double(code) for code in _codes(number.missing, kind)]
        tests += [value > double(0)] if number.log else []
        return _joined(tests, " AND ") if tests else None

    def _number(self, number: Number) -> Expression:
        value = self._double(number.column)
        value = Filled(self.dialect.ln, value) if number.log else value
        if (usable := self._usable(number)) is not None:
            value = sa.case((usable, value))
        return value if number.fill is None else sa.func.coalesce(value, self._constant(number.fill))

    def _by_value(self, lookup: Lookup) -> Expression:
        name = lookup.key.column  # type: ignore[union-attr]
        cells: dict[float, list[Any]] = {}
        for cell, number in zip(pa.array(lookup.values).to_pylist(), lookup.numbers, strict=True):
            if number != lookup.otherwise:
                cells.setdefault(number, []).append(cell)
        if sum(map(len, cells.values())) > MOST_BRANCHES:
            raise Declined
        column, otherwise = self.columns[name], self._constant(lookup.otherwise)
        branches = [(OneOf(name, each).sql(column, self.dialect), self._constant(n)) for n, each in cells.items()]
        return sa.case(*branches, else_=otherwise) if branches else otherwise


def _codes(missing: frozenset[str], kind: pa.DataType) -> list[float]:
    """Return the missing values that are numbers, in the column's own precision."""
    codes = []
    for spelling in sorted(missing):
        with suppress(ValueError), np.errstate(over="ignore"):
            code = float(spelling)
            is_single = kind == SINGLE and float(str(np.float32(code))) == code
            codes.append(float(np.float32(code)) if is_single else code)
    return list(filter(math.isfinite, codes))


def _joined(values: Sequence[Expression], operator: str) -> Expression:
    return Filled("({0})", listed(values, operator))


def _search(number: Expression, edges: Sequence[float], results: Sequence[Expression]) -> Expression:
    """Pick the result by how many edges are at or below the number. CASEs nest, so that few are compared."""
    if len(edges) > MOST_EDGES or not all(map(math.isfinite, edges)):
        raise Declined
    step = math.ceil(len(results) / _FAN_OUT)
    branches = []
    for start in range(0, len(results), step):
        inner, stop = results[start : start + step], start + step
        found = inner[0] if len(inner) == 1 else _search(number, edges[start : start + len(inner) - 1], inner)
        branches.append((number < double(edges[stop - 1]) if stop < len(results) else number.is_not(None), found))
    return sa.case(*branches)
