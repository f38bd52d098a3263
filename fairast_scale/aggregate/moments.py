"""Weighted cross-products by keys: what means, variances and regressions are computed from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Product, Term
from fairast_scale.aggregate.batch import Batch, By
from fairast_scale.aggregate.sums import Grouped, SumBy
from fairast_scale.arrays import Codes, Floats

ONE = Product()
BLOCK_VALUES = 8_000_000
ROWS_FOR_A_MATRIX = 200
"""From so many rows in an average cell, one matrix product for each cell beats one pass for each pair of terms."""


@dataclass(frozen=True)
class CrossProducts:
    keys: pa.Table
    """As in `Grouped`."""
    rows: Floats
    products: Floats
    """[cell, i, j] -> Σ w·xᵢ·xⱼ, where x₀ is 1 and the variables follow. So [0, 0] is Σw, and [0, j] is Σ w·xⱼ."""


class Moments(SumBy):
    """The answer is `CrossProducts`. A row whose weight is NULL adds nothing.

    Give a variable a ``fill`` unless the weight is NULL wherever it is, and centre it, so that squares keep precision.
    """

    def __init__(self, keys: Sequence[By], variables: Sequence[Term], weight: Term = ONE) -> None:
        pairs = combinations_with_replacement([ONE, *variables], 2)
        super().__init__(keys, [Product(tuple(each for each in (weight, *pair) if each is not ONE)) for pair in pairs])
        self.variables, self.weight = variables, weight

    def _add_up(self, batch: Batch, cell: Codes, n_cells: int) -> Floats:
        if n_cells * ROWS_FOR_A_MATRIX >= len(batch):
            return super()._add_up(batch, cell, n_cells)
        step = max(1, BLOCK_VALUES // (1 + len(self.variables)))
        if len(batch) <= step:
            return self._multiply(batch, cell, n_cells)
        blocks = ((Batch(batch.rows.slice(at, step)), cell[at : at + step]) for at in range(0, len(batch), step))
        return np.sum([self._multiply(block, cells, n_cells) for block, cells in blocks], axis=0)

    def _multiply(self, batch: Batch, cell: Codes, n_cells: int) -> Floats:
        # NumPy sorts 16-bit integers by radix.
        order = np.argsort(cell.astype(np.min_scalar_type(n_cells)), kind="stable") if n_cells > 1 else slice(None)
        columns = np.empty((len(self.variables) + 2, len(batch)))
        for column, term in zip(columns, (self.weight, ONE, *self.variables), strict=True):
            column[:] = 1 if term is ONE else batch.evaluate(term)[order]
            column[np.isnan(column)] = 0
        weight, x = columns[0], columns[1:]
        upper = np.triu_indices(len(x))
        spans = pairwise([0, *np.bincount(cell, minlength=n_cells).cumsum()])
        return np.array([((x[:, a:b] * weight[a:b]) @ x[:, a:b].T)[upper] for a, b in spans])

    def finalize(self, combined: Grouped) -> CrossProducts:
        size = 1 + len(self.variables)
        products = np.empty((len(combined), size, size))
        row, column = np.triu_indices(size)
        products[:, row, column] = products[:, column, row] = combined.sums
        return CrossProducts(combined.keys, combined.rows, products)
