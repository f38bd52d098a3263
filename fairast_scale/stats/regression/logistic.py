"""Logistic regression by Newton's method, one pass for each step, with each group's mean prediction."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.regression.design import DesignShape, Sum, Variables
from fairast_scale.stats.regression.fit import DETERMINED_OUTCOME, NOT_CONVERGED, TOO_FEW_ROWS, Regression, Steps
from fairast_scale.stats.regression.solve import NormalEquations

MOST_PASSES = 100
LEAST_SETTLED_ROWS = 30
"""A level with fewer rows may have one outcome by chance. Predicting that outcome for every group would hide a gap."""

_LONGEST_STEP = 4.0
"""For a level's coefficient. Newton's step for a rare level can be hundreds of times too long."""
_SEPARATED = 1e-7
"""A mean absolute residual below this is on its way to 0."""
_CERTAIN = 1e30
"""The coefficient of a level whose rows all have one outcome, in place of infinity."""


@dataclass(frozen=True)
class _Iterate:
    shape: DesignShape
    coefficients: Floats
    settled: Flags
    doubtful: Flags
    """The settled levels of controls that are too small to predict from."""
    final: bool
    """Also take the sums for the errors and the mean predictions."""

    def residual(self, rows: Variables) -> Any:
        return (rows.y - rows.logistic(rows.predictor(self.coefficients))) * rows.avoids(self.settled)

    def __call__(self, rows: Variables) -> Iterator[tuple[str, Sum, Any]]:
        of_controls = self.coefficients.copy()
        of_controls[self.shape.groups] = 0
        controls, effects = rows.predictor(of_controls), self.coefficients[self.shape.groups]
        informative = rows.avoids(self.settled)
        weight, sign = rows.weight * informative, rows.y * 2.0 - 1.0
        # The chance of the outcome that did not happen keeps its precision as it nears 0.
        missed = rows.logistic(sign * (controls + rows.of_group(effects)) * -1.0)
        absolute = weight * missed
        yield "curvature", Sum.PRODUCTS, absolute * (1.0 - missed)
        yield "gradient", Sum.TOTALS, absolute * sign
        yield "absolute", Sum.ALL, absolute
        yield "weight", Sum.ALL, rows.weight
        if not self.final:
            return
        yield "meat", Sum.PRODUCTS, rows.squared_weight * informative * missed * missed
        yield "squared_weight", Sum.ALL, rows.squared_weight
        yield "people", Sum.ALL, rows.people * informative
        weight = rows.weight * rows.avoids(self.doubtful)
        yield "predicted_weight", Sum.SLICES, weight
        for place, group in enumerate(_nth_of_slice(self.shape.slices)):
            chance = rows.logistic(controls + rows.of_group(effects[group]))
            expected = weight * chance
            yield f"prediction {place}", Sum.SLICES, expected
            yield f"slope {place}", Sum.TOTALS_BY_SLICE, expected * (1.0 - chance)


def starting_point(shape: DesignShape) -> Steps[Floats]:
    """Fit a sample under a ridge of one row's weight, which keeps every coefficient finite."""
    coefficients, nothing = np.zeros(len(shape)), np.zeros(len(shape), bool)
    totals = yield _sample_size
    ridge = np.full(len(shape), np.nan_to_num(divide(totals["weight"], totals["people"])))
    ridge[0] /= 100
    for _ in range(12):
        sums = yield _Iterate(shape, coefficients, nothing, nothing, final=False)
        gradient = sums["gradient"] - ridge * coefficients
        step = _newton_step(sums["curvature"].matrix() + sparse.diags_array(ridge), gradient, shape)[1]
        coefficients = coefficients + step
        if gradient @ step <= 1e-5 * sums["weight"]:
            break
    return coefficients


def logistic(shape: DesignShape, start: Floats, tolerance: float) -> Steps[Regression | str]:
    """Stop once the Newton decrement for a unit of weight is within the tolerance, or return why there is no fit."""
    coefficients, step, slope = start.copy(), np.zeros(len(shape)), np.inf
    settled, doubtful, final = np.zeros(len(shape), bool), np.zeros(len(shape), bool), False
    certain, counting = _CERTAIN, True
    for _ in range(MOST_PASSES):
        iterate = _Iterate(shape, coefficients, settled, doubtful, final)
        sums = yield partial(_with_outcomes, iterate=iterate) if counting else iterate
        if counting and (fate := _fates(sums)).any():
            # A level that is settled later holds only the rows that earlier ones left, so those must outweigh it.
            coefficients, certain = np.where(fate, fate * certain, coefficients), certain / 16
            settled = settled | (fate != 0)
            doubtful = doubtful | ((fate != 0) & (sums["rows"] < LEAST_SETTLED_ROWS))
            doubtful[shape.groups] = False
            continue
        counting = False
        if sums["absolute"] <= _SEPARATED * sums["weight"]:
            return DETERMINED_OUTCOME
        if sums["gradient"] @ step < -slope:  # The step overshot.
            step, slope = step / 2, slope / 2
            coefficients = coefficients - step
            continue
        equations, step = _newton_step(sums["curvature"].matrix(), sums["gradient"], shape)
        slope = float(sums["gradient"] @ step)
        if final and slope <= tolerance * sums["weight"]:
            fitted = _finish(iterate, sums, equations, step)
            return fitted if fitted.rows > fitted.rank else TOO_FEW_ROWS
        # Convergence is quadratic, so this tells whether the next pass will be the last.
        coefficients, final = coefficients + step, (slope / sums["weight"]) ** 2 <= tolerance
    return NOT_CONVERGED


def _sample_size(rows: Variables) -> Iterator[tuple[str, Sum, Any]]:
    yield "weight", Sum.ALL, rows.weight
    yield "people", Sum.ALL, rows.people


def _with_outcomes(rows: Variables, iterate: _Iterate) -> Iterator[tuple[str, Sum, Any]]:
    yield from iterate(rows)
    people = rows.people * rows.avoids(iterate.settled)
    yield "rows", Sum.LEVELS, people
    yield "favorable", Sum.LEVELS, people * rows.y


def _fates(sums: dict[str, Any]) -> Floats:
    """Return 1 for each level whose rows are all favourable, -1 where none is, and otherwise 0."""
    return np.asarray((sums["favorable"] == sums["rows"]).astype(np.float64) - (sums["favorable"] == 0))


def _newton_step(hessian: Any, gradient: Floats, shape: DesignShape) -> tuple[NormalEquations, Floats]:
    """Where a level's step is too long, damp the levels in proportion to their gradients (Levenberg and Marquardt)."""
    equations = NormalEquations(hessian, shape)
    step = equations.solve(gradient)
    if np.abs(step[shape.n_numbers :]).max() > _LONGEST_STEP:
        damping = np.abs(gradient) / _LONGEST_STEP
        damping[: shape.n_numbers] = 0
        step = NormalEquations(hessian + sparse.diags_array(damping), shape).solve(gradient)
    return equations, step


def _nth_of_slice(slices: Codes) -> list[Codes]:
    """For each place in a slice, give every group the one at that place in its own slice, or the last there."""
    first, stop = np.searchsorted(slices, slices, "left"), np.searchsorted(slices, slices, "right")
    return [np.minimum(first + place, stop - 1) for place in range((stop - first).max())]


def _finish(iterate: _Iterate, sums: dict[str, Any], equations: NormalEquations, step: Floats) -> Regression:
    """A group's mean prediction is over all the rows of its slice, with each set to that group."""
    shape, slices = iterate.shape, iterate.shape.slices
    per_weight = np.nan_to_num(divide(1, sums["predicted_weight"]))
    means, gradients = np.zeros(len(slices)), np.zeros((len(slices), len(shape)))
    for group, place in enumerate(np.arange(len(slices)) - np.searchsorted(slices, slices)):
        own = slices[group]
        means[group] = sums[f"prediction {place}"][own] * per_weight[own]
        gradients[group] = sums[f"slope {place}"][own] * per_weight[own]
    gradients[:, shape.groups] = np.diag(gradients[:, 0])
    coefficients = iterate.coefficients + step
    return Regression.of(
        equations,
        sums["meat"].matrix(),
        gradients.T,
        dispersion=sums["squared_weight"] / sums["weight"],
        rows=sums["people"],
        coefficients=coefficients,
        estimates=np.concatenate([coefficients[shape.groups], means + gradients @ step]),
        residual=iterate.residual,
        settled=iterate.settled,
    )
