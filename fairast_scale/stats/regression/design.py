"""A design matrix that is never built, and the weighted sums that can be taken over it.

Its columns are a constant, the numbers, the levels of each control's factor, and last the groups. No level is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, reduce
from itertools import combinations, pairwise
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from fairast_scale.arrays import Codes, Flags, Floats

BLOCK_ROWS = 65_536
FEW_LEVELS = 8
"""Up to so many, a product with indicators is faster than `np.bincount`, and lets other threads run."""
DENSE_CELLS = 1_000_000
"""Two factors with more combinations than this are cross-tabulated sparsely."""


@dataclass(frozen=True)
class DesignShape:
    n_numbers: int
    """With the constant, which is the first."""
    factor_sizes: Sequence[int]
    slices: Codes
    """[group] -> the slice within which it is compared, in rising order."""

    @property
    def sizes(self) -> list[int]:
        return [*self.factor_sizes, len(self.slices)]

    @cached_property
    def spans(self) -> list[slice]:
        """Where each factor's coefficients lie, the groups' last."""
        return [slice(start, stop) for start, stop in pairwise(np.cumsum([self.n_numbers, *self.sizes]).tolist())]

    @property
    def groups(self) -> slice:
        return self.spans[-1]

    @property
    def n_slices(self) -> int:
        return int(self.slices[-1]) + 1

    def __len__(self) -> int:
        return int(self.groups.stop)


class Sum(Enum):
    """What to add up, for a row weight u and a design row z."""

    ALL = "Σ u"
    SLICES = "Σ u for each slice"
    LEVELS = "Σ u for each level"
    TOTALS = "Σ u·z"
    TOTALS_BY_SLICE = "Σ u·z for each slice, without the groups' terms"
    PRODUCTS = "Σ u·z·z'"


class Variables(Protocol):
    """What a row weight is built from, with ``+``, ``-`` and ``*``: arrays for rows, and terms for a database."""

    shape: DesignShape
    y: Any
    weight: Any
    """0 for a row that is not used, as are the next two."""
    squared_weight: Any
    people: Any

    def predictor(self, coefficients: Floats) -> Any:
        """Return z·coefficients."""

    def of_group(self, values: Floats) -> Any:
        """Return the value for each row's group."""

    def avoids(self, marked: Flags) -> Any:
        """Return 1 for a row that has none of the marked levels, and otherwise 0."""

    def logistic(self, logit: Any) -> Any: ...


Request = Callable[[Variables], Iterable[tuple[str, Sum, Any]]]
"""Names the sums that one pass must take, and gives the row weight of each."""


@dataclass(frozen=True)
class Gram:
    """Σ u·z·z' in blocks."""

    numbers: Floats
    """The upper triangle, row by row."""
    by_level: Sequence[Floats]
    """For each factor, [number, level]."""
    pairs: Sequence[Any]
    """For each pair of factors, [level, level], dense or sparse."""

    def __add__(self, other: Gram) -> Gram:
        by_level = [mine + theirs for mine, theirs in zip(self.by_level, other.by_level, strict=True)]
        pairs = [mine + theirs for mine, theirs in zip(self.pairs, other.pairs, strict=True)]
        return Gram(self.numbers + other.numbers, by_level, pairs)

    def matrix(self) -> Any:
        size = 1 + len(self.by_level)
        blocks: list[list[Any]] = [[None] * size for _ in range(size)]
        numbers, upper = np.empty((len(self.by_level[0]),) * 2), np.triu_indices(len(self.by_level[0]))
        numbers[upper] = numbers[upper[::-1]] = self.numbers
        blocks[0][0] = sparse.coo_array(numbers)
        above = [((0, at), sums) for at, sums in enumerate(self.by_level, 1)]
        for (row, column), block in [*above, *zip(combinations(range(1, size), 2), self.pairs, strict=True)]:
            blocks[row][column] = sparse.coo_array(block)
            blocks[column][row] = blocks[row][column].T
        for at, sums in enumerate(self.by_level, 1):
            blocks[at][at] = sparse.diags_array(sums[0])
        return sparse.block_array(blocks, format="csr")


def merge_sums(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    return {name: first[name] + second[name] for name in first}


@dataclass(frozen=True)
class LevelCodes:
    """The level in each factor of some rows, or of some cells of rows."""

    shape: DesignShape
    codes: Sequence[Codes]

    def take(self, at: Codes) -> LevelCodes:
        return LevelCodes(self.shape, [codes.take(at) for codes in self.codes])

    def add_up(self, kind: Sum, weights: Floats) -> Any:
        """Take one of the sums that involve no number."""
        if kind is Sum.LEVELS:
            return self.totals(weights)
        return float(weights.sum()) if kind is Sum.ALL else self._by_slice(weights)

    @cached_property
    def _slices(self) -> Codes:
        return self.shape.slices.take(self.codes[-1])

    def _by_slice(self, weights: Floats) -> Floats:
        n_slices = self.shape.n_slices
        return np.asarray(np.bincount(self._slices, weights, n_slices) if n_slices > 1 else [weights.sum()], np.float64)

    def totals(self, weights: Floats, numbers: Any = 0.0) -> Floats:
        """Return Σ u·z, given Σ u·x."""
        totals = np.zeros(len(self.shape))
        totals[: self.shape.n_numbers] = numbers
        for factor, span in enumerate(self.shape.spans):
            totals[span] = self._by_level(factor, weights)
        return totals

    @cached_property
    def _indicators(self) -> dict[int, Floats]:
        few = ((factor, size) for factor, size in enumerate(self.shape.sizes) if size <= FEW_LEVELS)
        return {factor: (self.codes[factor] == np.arange(size)[:, None]).astype(np.float64) for factor, size in few}

    def _by_level(self, factor: int, weights: Floats) -> Floats:
        if factor in self._indicators:
            return self._indicators[factor] @ weights
        return np.asarray(np.bincount(self.codes[factor], weights, self.shape.sizes[factor]), np.float64)

    def totals_by_slice(self, weights: Floats, x: Floats) -> Floats:
        """Return [slice, term]. The numbers' sums are of ``weights * x``."""
        n_slices, totals = self.shape.n_slices, np.zeros((self.shape.n_slices, len(self.shape)))
        totals[:, : len(x)] = (
            np.transpose([self._by_slice(each * weights) for each in x]) if n_slices > 1 else x @ weights
        )
        for span, size, codes in zip(self.shape.spans, self.shape.factor_sizes, self.codes, strict=False):
            cells = self._slices * size + codes if n_slices > 1 else codes
            totals[:, span] = np.bincount(cells, weights * x[0], n_slices * size).reshape(n_slices, size)
        return totals

    def gram(self, weighted: Sequence[Floats], products: Floats) -> Gram:
        """Return Σ u·z·z', given u·x for each number, and the upper triangle of Σ u·x·x'."""
        factors = list(zip(self.codes, self.shape.sizes, strict=True))
        by_level = [np.array([self._by_level(factor, each) for each in weighted]) for factor in range(len(factors))]
        return Gram(products, by_level, [_cross(*pair, weighted[0]) for pair in combinations(factors, 2)])


def _cross(first: tuple[Codes, int], second: tuple[Codes, int], weights: Floats) -> Any:
    (rows, height), (columns, width) = first, second
    if height * width > DENSE_CELLS:
        return sparse.csr_array((weights, (rows, columns)), shape=(height, width))
    return np.bincount(rows * width + columns, weights, height * width).reshape(height, width).astype(float, copy=False)


@dataclass
class DesignRows:
    """`Variables` for rows in memory."""

    shape: DesignShape
    x: Floats
    """[number, row], the constant first."""
    levels: LevelCodes
    y: Any
    weight: Any
    squared_weight: Any
    people: Any

    def predictor(self, coefficients: Floats) -> Any:
        """With several columns of coefficients, the result has as many."""
        total = self.x.T @ coefficients[: len(self.x)]
        for span, codes in zip(self.shape.spans, self.levels.codes, strict=True):
            if coefficients[span].any():
                total += coefficients[span].take(codes, axis=0)
        return total

    def of_group(self, values: Floats) -> Any:
        return values[0] if (values == values[0]).all() else values.take(self.levels.codes[-1])

    def avoids(self, marked: Flags) -> Any:
        return self.predictor(marked.astype(np.float64)) == 0 if marked.any() else 1.0

    def logistic(self, logit: Any) -> Any:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-logit))

    def add_up(self, request: Request) -> dict[str, Any]:
        """Work in blocks that stay in the cache, unless the sums would then be larger than the block."""
        step = max(BLOCK_ROWS, *(height * width for height, width in combinations([1, *self.shape.sizes], 2)))
        blocks = (self._block(slice(start, start + step)) for start in range(0, max(len(self.y), 1), step))
        return reduce(merge_sums, ({name: block._sum(kind, u) for name, kind, u in request(block)} for block in blocks))

    def _block(self, at: slice) -> DesignRows:
        levels = LevelCodes(self.shape, [codes[at] for codes in self.levels.codes])
        weights = self.weight[at], self.squared_weight[at], self.people[at]
        return DesignRows(self.shape, self.x[:, at], levels, self.y[at], *weights)

    def _sum(self, kind: Sum, weights: Floats) -> Any:
        levels, x = self.levels, self.x
        if kind in (Sum.ALL, Sum.SLICES, Sum.LEVELS):
            return levels.add_up(kind, weights)
        if kind is Sum.TOTALS:
            return levels.totals(weights, x @ weights)
        if kind is Sum.TOTALS_BY_SLICE:
            return levels.totals_by_slice(weights, x)
        if np.count_nonzero(used := weights != 0) < 0.75 * len(weights):
            at = np.flatnonzero(used)
            levels, x, weights = levels.take(at), np.array([each.take(at) for each in x]), weights.take(at)
        weighted = [weights, *(each * weights for each in x[1:])]
        # For so few columns, these are three times as fast as one matrix product.
        return levels.gram(weighted, np.concatenate([x[at:] @ each for at, each in enumerate(weighted)]))
