"""Least squares, and the Oaxaca-Blinder decomposition of a gap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.regression.design import DesignShape, Sum, Variables
from fairast_scale.stats.regression.fit import DETERMINED_OUTCOME, TOO_FEW_ROWS, Regression, Steps
from fairast_scale.stats.regression.solve import NormalEquations

_EXACT = 1e-14
"""A fit that leaves less than this share of the variance has left only rounding."""


@dataclass(frozen=True)
class Decomposition:
    """A least-squares fit, and what each term explains of each group's gap from its reference."""

    equations: NormalEquations
    coefficients: Floats
    gaps: Floats
    """[group] -> its mean less its reference's."""
    explained: Any
    """Sparse [group, term] -> the difference in the term's mean, at the references' own coefficients."""

    def explained_by(self, terms: Codes) -> Floats:
        return np.asarray(self.explained[:, terms].sum(axis=1))


def decompose(shape: DesignShape, reference: Codes) -> Steps[Decomposition]:
    """One pass. A term that the references cannot price, such as a job that none holds, takes everyone's price."""
    sums = yield partial(_cross_products, is_reference=reference == np.arange(len(reference)))
    of_references = sums["references"].matrix()
    gram = of_references + sums["others"].matrix()
    equations = NormalEquations(gram, shape)
    coefficients = equations.solve(sums["y"])
    prices = coefficients + NormalEquations(of_references, shape).solve(
        sums["references_y"] - of_references @ coefficients
    )
    per_weight = divide(1, gram.diagonal()[shape.groups])
    means, outcomes = gram[shape.groups].multiply(per_weight[:, None]).tocsr(), sums["y"][shape.groups] * per_weight
    explained = (means - means[reference]).multiply(prices).tocsc()
    return Decomposition(equations, coefficients, outcomes - outcomes[reference], explained)


def least_squares(shape: DesignShape, reference: Codes) -> Steps[tuple[Decomposition, Regression | str]]:
    """Two passes. Instead of a regression that has nothing to say, the result has the reason."""
    decomposition = yield from decompose(shape, reference)
    coefficients = decomposition.coefficients
    total = yield partial(_squared_residuals, coefficients=coefficients)
    meat, effects = total["meat"].matrix(), coefficients[shape.groups]
    variance = total["residuals"] / total["weight"]
    fitted = Regression.of(
        decomposition.equations,
        meat,
        gradients=np.zeros((len(shape), 0)),
        dispersion=variance * total["squared_weight"] / total["weight"],
        rows=total["people"],
        coefficients=coefficients,
        estimates=effects,
        residual=partial(_residual, coefficients=coefficients),
        settled=np.zeros(len(shape), bool),
    )
    if fitted.rows <= fitted.rank:
        return decomposition, TOO_FEW_ROWS
    rounding = _EXACT * total["outcomes"] / total["weight"]
    gaps = (effects - effects[reference])[fitted.comparable == fitted.comparable[reference]]
    return decomposition, DETERMINED_OUTCOME if max(variance, np.square(gaps).max(initial=0)) <= rounding else fitted


def _cross_products(rows: Variables, is_reference: Flags) -> Iterator[tuple[str, Sum, Any]]:
    of_references = rows.weight * rows.of_group(is_reference.astype(np.float64))
    yield "references", Sum.PRODUCTS, of_references
    yield "others", Sum.PRODUCTS, rows.weight - of_references
    yield "references_y", Sum.TOTALS, of_references * rows.y
    yield "y", Sum.TOTALS, rows.weight * rows.y


def _residual(rows: Variables, coefficients: Floats) -> Any:
    return rows.y - rows.predictor(coefficients)


def _squared_residuals(rows: Variables, coefficients: Floats) -> Iterator[tuple[str, Sum, Any]]:
    residual = _residual(rows, coefficients)
    squared = residual * residual
    yield "meat", Sum.PRODUCTS, rows.squared_weight * squared
    yield "residuals", Sum.ALL, rows.weight * squared
    yield "outcomes", Sum.ALL, rows.weight * rows.y * rows.y
    yield "weight", Sum.ALL, rows.weight
    yield "squared_weight", Sum.ALL, rows.squared_weight
    yield "people", Sum.ALL, rows.people
