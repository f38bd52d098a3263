"""A regression's pass as one ``GROUP BY`` over all its factors, for a database to answer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Bins, GroupBy, Key, Linear, Logistic, Lookup, Product, Term, Totals, Value
from fairast_scale.aggregate.batch import Batch
from fairast_scale.aggregate.sums import null_as_zero
from fairast_scale.analyses.audit.controls.columns import CategoryControl, Control
from fairast_scale.analyses.audit.controls.design import Design, TableDesign
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.schema.levels import Levels
from fairast_scale.schema.outcomes import FAVORABLE
from fairast_scale.schema.values import factorize
from fairast_scale.stats.regression.design import LevelCodes, Request, Sum

MOST_CELLS = 50_000
MOST_SUMS = 1_000
MOST_LEVELS = 1_000
"""Past any of these, reading the rows is cheaper than the statement."""


@dataclass(frozen=True)
class Formula:
    """Builds a term with Python's operators."""

    term: Term

    def __add__(self, other: Formula | float) -> Formula:
        if isinstance(other, Formula):
            return Formula(Linear((self.term, other.term), (1.0, 1.0)))
        return Formula(Linear((self.term,), (1.0,), float(other)))

    def __mul__(self, other: Formula | float) -> Formula:
        if isinstance(other, Formula):
            return Formula(Product((self.term, other.term)))
        return self if other == 1 else Formula(Linear((self.term,), (float(other),)))

    def __sub__(self, other: Formula | float) -> Formula:
        return self + other * -1.0

    def __rsub__(self, other: float) -> Formula:
        return Formula(Linear((self.term,), (-1.0,), float(other)))


def _key(levels: Levels, stored: pa.Table) -> Key:
    return levels.reader.key(stored[levels.column].type)


def _of_level(levels: Levels, stored: pa.Table, numbers: Floats) -> Formula:
    """Look up the number of each row's level. The last one is for unknown."""
    key, of_row = _key(levels, stored), numbers[levels.encode(stored)]
    if isinstance(key, Bins):
        batch, by_bin = Batch(stored), np.zeros(len(key.edges) + 2)
        by_bin[np.where(np.isnan(batch.evaluate(key.number)), -1, batch.bins(key))] = of_row
        return Formula(Lookup(key, tuple(by_bin[:-1].tolist()), otherwise=float(by_bin[-1])))
    assert isinstance(key, Value)
    codes, distinct = factorize(stored[levels.column])
    used, first = np.unique(codes, return_index=True)
    return Formula(Lookup(key, tuple(of_row[first].tolist()), distinct.take(used)))


def _control_key(control: Control) -> Value | Bins:
    return Value(control.column) if isinstance(control, CategoryControl) else Bins(control.number, control.edges)


def _of_control(control: Control, numbers: Floats) -> Formula:
    if isinstance(control, CategoryControl):
        return Formula(Lookup(_control_key(control), tuple(numbers[control.codes].tolist()), control.stored))
    return Formula(Lookup(_control_key(control), tuple(numbers[:-1].tolist()), otherwise=float(numbers[-1])))


class _Terms:
    """`Variables` as terms."""

    def __init__(self, design: Design, table: TableDesign) -> None:
        self._design, self._coarser, self.shape = design, table.coarser, table.shape
        self.x = [
            (Formula(replace(each.number, fill=each.centre)) - each.centre) * (1 / each.scale)
            for each in design.numbers
        ]
        outcome, weighting = design.outcome, design.weighting
        meanings = outcome.of_codes(np.array([*range(len(outcome.meanings)), -1]))
        usable = _of_level(outcome.levels, design.stored, (meanings >= 0).astype(np.float64))
        if design.amount:
            self.y = Formula(design.amount) - (design.amount.fill or 0)
        else:
            self.y = _of_level(outcome.levels, design.stored, (meanings == FAVORABLE).astype(np.float64))
        self.weight = self.squared_weight = self.people = usable
        if weighting.number:
            self.weight = self.squared_weight = self.people = usable * Formula(replace(weighting.number, fill=0.0))
        if weighting.number and weighting.sampled:
            self.squared_weight = self.weight * self.weight
            self.people = usable * Formula(Lookup(Bins(weighting.number, (np.finfo(float).tiny,)), (0.0, 1.0)))

    def predictor(self, coefficients: Floats) -> Formula:
        factors = zip(self._design.factors, self.shape.spans, strict=False)
        effects = [_of_control(control, coefficients[span]) for control, span in factors]
        effects += [self.of_group(coefficients[self.shape.groups])] if coefficients[self.shape.groups].any() else []
        constant, *slopes = coefficients[: self.shape.n_numbers].tolist()
        return Formula(
            Linear(tuple(each.term for each in (*self.x, *effects)), (*slopes, *[1.0] * len(effects)), constant)
        )

    def of_group(self, values: Floats) -> Any:
        if (values == values[0]).all():
            return float(values[0])
        return self._of_combination(self._design.groups.levels, self._design.groups.keys, values[self._coarser])

    def _of_combination(self, levels: Sequence[Levels], keys: Codes, values: Floats) -> Formula:
        """A lookup reads one column, so for each value of the first there is a lookup in the others."""
        stored, places = self._design.stored, np.eye(len(levels[0].values) + 1)
        if len(levels) == 1:
            return _of_level(levels[0], stored, values @ places[keys[:, 0]])
        terms = []
        for code in np.unique(keys[:, 0]):
            has_it = keys[:, 0] == code
            rest = self._of_combination(levels[1:], keys[has_it, 1:], values[has_it])
            terms.append((_of_level(levels[0], stored, places[code]) * rest).term)
        return Formula(Linear(tuple(terms), (1.0,) * len(terms)))

    def avoids(self, marked: Flags) -> Any:
        allowed = (~marked).astype(np.float64)
        product = self.of_group(allowed[self.shape.groups])
        for control, span in zip(self._design.factors, self.shape.spans, strict=False):
            product = _of_control(control, allowed[span]) * product if marked[span].any() else product
        return product

    def logistic(self, logit: Formula) -> Formula:
        return Formula(Logistic(logit.term))


@dataclass(frozen=True)
class CellQuery:
    design: Design
    requests: Mapping[int, tuple[TableDesign, Request]]

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy] | None:
        design = self.design
        keys = [_key(each, design.stored) for each in (design.outcome.levels, *design.groups.levels)]
        sizes = [len(design.groups), *(each.n_levels for each in design.factors)]
        if prod(sizes) > MOST_CELLS or sum(sizes) > MOST_LEVELS or len(design.stored) > MOST_CELLS:
            return None
        if not all(isinstance(key, Value | Bins) for key in keys):
            return None
        sums = tuple(each.term for _, _, _, formulas in self._sums() for each in formulas)
        return [GroupBy((*map(_control_key, design.factors), *keys[1:]), sums)] if len(sums) <= MOST_SUMS else None

    def _sums(self) -> Iterator[tuple[int, str, Sum, list[Formula]]]:
        """Each sum is the row weight, then that times each number, then times each pair; or the start of that."""
        for at, (table, request) in self.requests.items():
            terms = _Terms(self.design, table)
            for name, kind, weight in request(terms):
                formulas = [weight]
                if kind in (Sum.TOTALS, Sum.TOTALS_BY_SLICE, Sum.PRODUCTS):
                    formulas += [weight * each for each in terms.x]
                if kind is Sum.PRODUCTS:
                    formulas += [weight * one * other for one, other in combinations_with_replacement(terms.x, 2)]
                yield at, name, kind, formulas

    def receive(self, answer: Totals) -> dict[int, dict[str, Any]]:
        design, size = self.design, 1 + len(self.design.numbers)
        codes = [*(each.read(answer.keys)[1] for each in design.factors), design.groups.encode(answer.keys)]
        cells = [np.asarray(each, np.intp) for each in codes]
        columns = (null_as_zero(each.cast(pa.float64()).to_numpy()) for each in answer.totals.columns[1:])
        found: dict[int, dict[str, Any]] = {at: {} for at in self.requests}
        for at, name, kind, formulas in self._sums():
            table, sums = self.requests[at][0], np.array([next(columns) for _ in formulas])
            levels = table.regroup(LevelCodes(table.shape, cells))
            if kind is Sum.PRODUCTS:
                found[at][name] = levels.gram(list(sums[:size]), sums.sum(axis=1))
            elif kind is Sum.TOTALS_BY_SLICE:
                found[at][name] = levels.totals_by_slice(np.ones(len(answer.keys)), sums)
            elif kind is Sum.TOTALS:
                found[at][name] = levels.totals(sums[0], sums.sum(axis=1))
            else:
                found[at][name] = levels.add_up(kind, sums[0])
        return found
