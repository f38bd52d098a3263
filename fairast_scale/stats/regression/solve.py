"""Solve normal equations that are singular by design, and may have 100,000 levels to a factor."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve

from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.stats.regression.design import DesignShape

DENSE_LEVELS = 400
"""The smallest factors, up to so many levels in all, are solved for directly. The others are absorbed."""
ALIASED = 1e-9
"""A term is aliased if the terms before it leave less than this share of its sum of squares."""
_MOST_COUPLINGS = 4_000_000
_EMPTY = 1e-35
_MOST_ITERATIONS = 20_000


class NotConverged(Exception):
    """The conjugate gradients did not reach their tolerance."""


class NormalEquations:
    """A generalised inverse of Σ u·z·z', which gives each aliased term a coefficient of 0.

    Large factors are partialled out (Frisch, Waugh and Lovell). The rest go through a Cholesky factorisation that
    skips aliased terms. The groups come last there, so that it is they who give way to a control that determines them.
    """

    def __init__(self, gram: Any, shape: DesignShape) -> None:
        self.shape = shape
        diagonal = gram.diagonal()
        self.empty: Flags = diagonal <= _EMPTY * diagonal[0]

        def terms(span: slice) -> Codes:
            # The largest level goes last: rounding would hide that a small one is what is left of the whole.
            order = span.start + np.argsort(diagonal[span], kind="stable")
            return np.asarray(order[~self.empty[order]])

        by_size = np.argsort(shape.factor_sizes, kind="stable")
        direct = np.cumsum(np.asarray(shape.factor_sizes)[by_size]) <= min(DENSE_LEVELS, _MOST_COUPLINGS / len(shape))
        self._effects = _FixedEffects(gram, [terms(shape.spans[at]) for at in by_size[~direct][::-1]])
        numbers = np.flatnonzero(~self.empty[: shape.n_numbers])
        factors = [terms(shape.spans[at]) for at in np.sort(by_size[direct])]
        direct_terms = np.concatenate([numbers[:1], *factors, numbers[1:], terms(shape.groups)])

        coupling = gram[self._effects.terms][:, direct_terms].toarray()
        partialled = self._effects.solve(coupling)
        rest = gram[direct_terms][:, direct_terms].toarray() - coupling.T @ partialled
        kept, self._cholesky = _cholesky_skipping(rest, ALIASED * diagonal[direct_terms])
        self._terms, self._partialled = direct_terms[kept], partialled[:, kept]
        self.aliased: Flags = np.ones(len(shape), bool)
        self.aliased[self._terms] = self.aliased[self._effects.terms] = False

        null = np.zeros((len(shape), np.count_nonzero(~kept)))
        null[self._terms] = self._solve_direct(rest[kept][:, ~kept])
        null[direct_terms[~kept], np.arange(null.shape[1])] = -1
        self._null = null[shape.groups]

    @property
    def rank(self) -> int:
        return len(self._terms) + len(self._effects.terms)

    def solve(self, totals: Floats) -> Floats:
        """Return coefficients for right-hand sides [term] or [term, side]."""
        sides = totals.reshape(len(totals), -1)
        absorbed, solution = sides[self._effects.terms], np.zeros(sides.shape)
        direct = self._solve_direct(sides[self._terms] - self._partialled.T @ absorbed)
        solution[self._terms] = direct
        solution[self._effects.terms] = self._effects.solve(absorbed) - self._partialled @ direct
        return solution.reshape(totals.shape)

    def comparable(self) -> Codes:
        """Label the groups so that a difference can be estimated just between those of one label; -1 for no data."""
        labels = np.unique(self._null.round(4) + 0.0, axis=0, return_inverse=True)[1].ravel()
        return np.where(self.empty[self.shape.groups], -1, labels)

    def _solve_direct(self, sides: Floats) -> Floats:
        return np.asarray(cho_solve((self._cholesky, True), sides, check_finite=False)) if sides.size else sides


def _cholesky_skipping(matrix: Floats, tolerances: Floats) -> tuple[Flags, Floats]:
    """Return the columns that add something to those before them, and the Cholesky factor of those."""
    lower = np.zeros_like(matrix)
    for at in range(len(matrix)):
        column = matrix[at:, at] - lower[at:, :at] @ lower[at, :at]
        if column[0] > tolerances[at]:
            lower[at:, at] = column / np.sqrt(column[0])
    kept = lower.diagonal() > 0
    return kept, lower[kept][:, kept]


def _without_aliased(gram: Any, levels: Codes, earlier: list[Codes]) -> Codes:
    """Drop one level from each set that rows connect with an earlier factor's, taking the factor that gives most."""
    if not (earlier and len(levels)):
        return levels
    from scipy.sparse.csgraph import connected_components  # It takes a tenth of a second to import.

    dropped = []
    for other in earlier:
        both = np.concatenate([levels[::-1], other])
        component = connected_components(sparse.csr_matrix(gram[both][:, both] > 0), directed=False)[1]
        dropped.append(both[np.unique(component[: len(levels)], return_index=True)[1]])
    return levels[~np.isin(levels, max(dropped, key=len))]


class _FixedEffects:
    """Solves the block of the absorbed factors: the first exactly, and any others by conjugate gradients."""

    def __init__(self, gram: Any, factors: list[Codes]) -> None:
        none = np.zeros(0, np.intp)
        factors = [_without_aliased(gram, levels, factors[:at]) for at, levels in enumerate(factors)]
        first, others = np.concatenate([none, *factors[:1]]), np.concatenate([none, *factors[1:]])
        self.terms = np.concatenate([first, others])
        self._diagonal = gram.diagonal()[first, None]
        self._cross, self._others = gram[first][:, others], gram[others][:, others]

    def solve(self, sides: Floats) -> Floats:
        first, others = np.split(sides, [len(self._diagonal)])
        if len(others):
            noise = 1e-13 * np.linalg.norm(sides, axis=0)
            others = self._conjugate_gradients(others - self._cross.T @ (first / self._diagonal), noise)
        return np.concatenate([(first - self._cross @ others) / self._diagonal, others])

    def _conjugate_gradients(self, sides: Floats, tolerances: Floats) -> Floats:
        """Solve the Schur complement, without forming it, for all sides at once. SciPy's takes one at a time."""
        solution, residual, scale = np.zeros_like(sides), sides.copy(), self._others.diagonal()[:, None]
        direction = residual / scale
        energy = (residual * direction).sum(axis=0)
        for _ in range(_MOST_ITERATIONS):
            if not (unsolved := np.linalg.norm(residual, axis=0) > tolerances).any():
                return solution
            image = self._others @ direction - self._cross.T @ (self._cross @ direction / self._diagonal)
            length = np.nan_to_num(divide(energy, (direction * image).sum(axis=0))) * unsolved
            solution += length * direction
            residual -= length * image
            energy, earlier = (residual**2 / scale).sum(axis=0), energy
            direction = residual / scale + np.nan_to_num(divide(energy, earlier)) * unsolved * direction
        raise NotConverged
