"""Change binned features and labels as little as possible, until base rates are alike."""

from dataclasses import dataclass

import numpy as np

from fairast_scale.algorithms.card import CATEGORICAL, FEW_VALUES, Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Inputs, Rows, State
from fairast_scale.algorithms.newton import fit_logistic, linear, sigmoid
from fairast_scale.algorithms.problem import Problem
from fairast_scale.algorithms.thresholds import quantile_thresholds
from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.stats.measures import Measure

BINS = (4, 4, 6)
"""For the two columns that matter most to the label, and for all the others together."""

_TIE_BREAK = 1e-4


def solve_mapping(counts: Floats, epsilon: float, max_change: float) -> tuple[Codes, Codes, Floats]:
    """Find how many rows to move from each cell of ``counts``, indexed [group, *bins, label], to each other.

    It minimises the total variation from the table's distribution of features and labels, such that
    base rates differ by at most ``epsilon``. The distortion allowed is one change, of the label or
    of one feature to the next bin, for at most ``max_change`` of the rows with the same values.
    Only those moves are variables, which keeps the program sparse. Returns flat sources, targets and rows.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    source, target = _moves(counts)
    n_groups, n_values, n_moves = len(counts), counts[0].size, len(source)
    group, each = source // n_values, np.arange(n_moves)
    pooled, sizes = counts.sum(axis=0).ravel(), counts.reshape(n_groups, -1, 2).sum(axis=1)

    def by(index: Codes, n_rows: int, values: Floats | None = None) -> sparse.csr_array:
        return sparse.csr_array((np.ones(n_moves) if values is None else values, (index, each)), (n_rows, n_moves))

    leaving, occupied = by(source % n_values, n_values), np.flatnonzero(sizes.sum(axis=1))
    gained = by(group, n_groups, (target % 2 - source % 2) / sizes.sum(axis=1)[group])[occupied]
    rates, ones = divide(sizes[:, 1], sizes.sum(axis=1))[occupied], np.ones((len(occupied), 1))
    # Variables: the moves, each value's surplus, and the lowest base rate.
    matrix = sparse.block_array(
        [
            [by(target % n_values, n_values) - leaving, -sparse.eye_array(n_values), None],
            [by(source, counts.size), None, None],
            [leaving, None, None],
            [gained, None, -ones],
            [-gained, None, ones],
        ]
    )
    limits = np.concatenate([np.zeros(n_values), counts.ravel(), max_change * pooled, epsilon - rates, rates])
    # Among equal optima, prefer few changes, and new labels that the features already make likely.
    likely = (pooled + 1) / np.repeat(pooled.reshape(-1, 2).sum(axis=1) + 2, 2)
    prices = _TIE_BREAK * (1 - np.where(source % 2 != target % 2, likely[target % n_values], 0))
    solution = linprog(np.concatenate([prices, np.ones(n_values), [0]]), matrix, limits)
    if not solution.success:
        raise ArithmeticError(f"no mapping keeps base rates within {epsilon:g}: {solution.message}")
    return source, target, solution.x[:n_moves].clip(min=0)


def _moves(counts: Floats) -> tuple[Codes, Codes]:
    cells = np.flatnonzero(counts)
    position = np.array(np.unravel_index(cells, counts.shape))
    sources, targets = [], []
    for axis in range(1, counts.ndim):
        for step in (-1, 1):
            inside = cells[(position[axis] + step >= 0) & (position[axis] + step < counts.shape[axis])]
            sources.append(inside)
            targets.append(inside + step * int(np.prod(counts.shape[axis + 1 :])))
    return np.concatenate(sources), np.concatenate(targets)


@dataclass(kw_only=True, eq=False)
class OptimizedPreprocessing(Scorer):
    """A new row's score is the average over the mapping of its features, so no label and no draw is needed."""

    card = Card(
        code="OP",
        name="Optimized preprocessing",
        stage="pre",
        optimises=(Measure.SP,),
        requires=(CATEGORICAL, FEW_VALUES),
        reads_protected_at_decision=True,
        max_groups=12,
        citation="Calmon et al. 2017",
        cost=5,
    )
    strength, ladder, uses_learner = "epsilon", (0.3, 0.15, 0.08, 0.04, 0.0), False

    epsilon: float = 0.05
    """The difference between base rates that may remain."""
    max_change: float = 1.0

    def train(self, rows: Rows, problem: Problem) -> State:
        state = _fit_bins(rows, problem)
        shape = tuple(len(edges) + 1 for edges in state["edges"])
        known, n_cells = rows.group >= 0, int(np.prod(shape))
        flat = (rows.group * n_cells + _cell(state, rows.x)) * 2 + rows.y
        counts = np.bincount(flat[known], minlength=rows.n_groups * n_cells * 2).astype(np.float64)
        source, target, moved = solve_mapping(counts.reshape(-1, *shape, 2), self.epsilon, self.max_change)
        after = counts + np.bincount(target, moved, len(counts)) - np.bincount(source, moved, len(counts))

        sizes = (rows.n_groups, *shape)
        codes = np.unravel_index(np.arange(len(counts) // 2), sizes)
        design = np.hstack([np.eye(size)[code] for size, code in zip(sizes, codes, strict=True)])
        coef = fit_logistic(design.repeat(2, axis=0), np.arange(len(counts)) % 2 == 1, after.clip(min=0))
        fitted, before = sigmoid(linear(design, coef)), counts.reshape(-1, 2).sum(axis=1)
        drift = np.bincount(source // 2, moved * (fitted[target // 2] - fitted[source // 2]), len(fitted))
        table = (fitted + drift / np.maximum(before, 1)).reshape(rows.n_groups, n_cells)
        pooled = np.average(table, axis=0, weights=rows.sizes()[:-1].sum(axis=1))
        return {**state, "table": np.vstack([table, pooled])}

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        return np.asarray(state["table"][inputs.group, _cell(state, inputs.x)])


def _fit_bins(rows: Rows, problem: Problem) -> State:
    """Order each column's values by their effect on the label, so that the next bin is a small change."""
    layout, base = problem.layout, problem.base.model
    coef = (base["coef"] if base["kind"] == "linear" else fit_logistic(rows.x, rows.y))[:-1] * ~layout.protected
    by_column = coef[:, None] * (layout.origin[:, None] == np.unique(layout.origin))
    strongest = np.argsort(-(rows.x[:20_000] @ by_column).std(axis=0), kind="stable")
    alone, rest = np.split(by_column[:, strongest], [len(BINS) - 1], axis=1)
    effects = np.column_stack([alone, rest.sum(axis=1)])
    edges = []
    for values, n_bins in zip((rows.x @ effects).T, BINS, strict=False):
        cuts = quantile_thresholds(values, 200)[1:-1]
        if len(cuts) >= n_bins:
            wanted = np.quantile(values, np.arange(1, n_bins) / n_bins)
            cuts = cuts[np.unique(np.searchsorted(cuts, wanted).clip(max=len(cuts) - 1))]
        edges.append(cuts)
    return {"effects": effects, "edges": edges}


def _cell(state: State, x: Floats) -> Codes:
    bins = [np.searchsorted(edges, each) for edges, each in zip(state["edges"], (x @ state["effects"]).T, strict=True)]
    return np.ravel_multi_index(tuple(bins), [len(edges) + 1 for edges in state["edges"]])
