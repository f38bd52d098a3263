"""The best random mixture of classifiers whose gaps stay within a tolerance: a small linear program."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.data import Inputs, Rows, State
from fairast_scale.algorithms.learners import constant, score
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats
from fairast_scale.stats.gaps import views
from fairast_scale.stats.measures import Measure

_SMALL_GROUP_PRICE = 4.0


def mix_by_group(options: Sequence[Floats], rows: Rows, problem: Problem, cost: float) -> list[Floats]:
    """Weigh each group's own options, given as counts indexed [option, truth, decision].

    Each group's options must include selecting nobody and everyone, so that a solution exists.
    """
    sizes = [len(each) for each in options]
    group, counts = np.repeat(np.arange(len(options)), sizes), np.concatenate(options)
    weights = _solve(counts, np.arange(len(counts)), group, group, rows, problem, cost)
    return np.split(weights, np.cumsum(sizes)[:-1])


def mix_models(models: Sequence[State], rows: Rows, problem: Problem) -> State:
    """Weigh whole classifiers, which then need not read the group."""
    members = [(constant(favorable, rows.x.shape[1]), 0.5) for favorable in (False, True)]
    counts = [rows.counts(np.full(len(rows), favorable)) for favorable in (False, True)]
    for model in models:
        scores = score(model, rows.x)
        for cutoff in [0.5] if problem.approval_rate is None else [0.5, problem.cutoff(rows, scores)]:
            members.append((model, cutoff))
            counts.append(rows.counts(scores > cutoff))
    option, slot = np.divmod(np.arange(len(counts) * (rows.n_groups + 1)), rows.n_groups + 1)
    cost = problem.false_positive_cost(rows)
    weights = _solve(np.concatenate(counts), option, slot, np.zeros(len(counts), int), rows, problem, cost)
    return mixture([model for model, _ in members], weights, [cutoff for _, cutoff in members])


def mixture(models: Sequence[State], weights: Any, cutoffs: Sequence[float] | None = None) -> State:
    members = zip(models, weights, cutoffs or [0.5] * len(models), strict=True)
    return {"members": [{"model": m, "weight": float(w), "cutoff": float(c)} for m, w, c in members if w > 1e-9]}


class Mixture(Algorithm):
    """An algorithm whose state is a `mixture`. Its score is the mean of its members'."""

    @classmethod
    def evaluate(cls, state: State, inputs: Inputs) -> tuple[Floats, Floats]:
        chance, scores = np.zeros((2, len(inputs)))
        for member in state["members"]:
            own = score(member["model"], inputs.x)
            chance += member["weight"] * (own > member["cutoff"])
            scores += member["weight"] * own
        return scores.clip(0, 1), chance.clip(0, 1)


def _solve(counts: Floats, option: Any, slot: Any, pool: Any, rows: Rows, problem: Problem, cost: float) -> Floats:
    """``counts[i]`` is what ``option[i]`` does to ``slot[i]``. The weights of each ``pool`` of options sum to one.

    The variables are the weights, a floor and a ceiling for each view, and a slack for each group.
    Every group's value, widened by its margin, lies between floor and ceiling.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    n_options, n_groups = len(pool), rows.n_groups
    measure, tolerance = problem.aim.gap, problem.tolerance
    ratio = measure is Measure.SP
    margin = problem.margins(rows.counts(rows.y)[:n_groups])

    values = views(counts, measure)
    n_views, own = len(values), sparse.eye_array(n_groups, format="csr")
    upper, limits = [], []
    for view, value in enumerate(values):
        used = (slot < n_groups) & ~np.isnan(value)
        rates = sparse.csr_array((value[used], (slot[used], option[used])), shape=(n_groups, n_options))
        defined = np.unique(slot[used])
        floor, ceiling = np.eye(2 * n_views)[2 * view : 2 * view + 2]
        for sign, edge in ((1, ceiling), (-1, floor)):
            scaled = sparse.diags_array(sign + (margin if ratio else 0 * margin)) @ rates
            upper.append(sparse.hstack([scaled, np.tile(-sign * edge, (n_groups, 1)), -own], format="csr")[defined])
            limits.append(np.zeros(len(defined)) if ratio else -margin[defined])
        width = (1 - tolerance) * ceiling - floor if ratio else ceiling - floor
        upper.append(sparse.csr_array([np.concatenate([np.zeros(n_options), width, np.zeros(n_groups)])]))
        limits.append(np.array([0.0 if ratio else tolerance]))

    n_others = 2 * n_views + n_groups
    equal = sparse.csr_array((np.ones(n_options), (pool, np.arange(n_options))), (pool.max() + 1, n_options + n_others))
    totals = np.ones(pool.max() + 1)
    if problem.approval_rate is not None:
        selected = np.bincount(option, counts[:, :, 1].sum(axis=1), n_options + n_others) / _rows_covered(counts, slot)
        equal, totals = sparse.vstack([equal, selected[None]]), np.append(totals, problem.approval_rate)

    errors = np.bincount(option, cost * counts[:, 0, 1] + (1 - cost) * counts[:, 1, 0], n_options)
    # A group too small to judge is drawn into the band, but cannot drag the others out of their way. A few whole
    # classifiers may meet the band only by deciding the same for everyone; a near miss is worth more than that.
    prices = np.where(problem.judged, len(rows), _SMALL_GROUP_PRICE * rows.sizes()[:n_groups].sum(axis=1))
    slack = [(0, 0 if judged and pool.any() else None) for judged in problem.judged]
    solution = linprog(
        np.concatenate([errors, np.zeros(2 * n_views), prices]),
        sparse.vstack(upper),
        np.concatenate(limits) + 1e-9,
        equal,
        totals,
        bounds=[(0, None)] * n_options + [(None, None)] * (2 * n_views) + slack,
    )
    if not solution.success:
        raise ArithmeticError(f"no mixture meets the constraints: {solution.message}")
    return np.asarray(solution.x[:n_options].clip(0, 1))


def _rows_covered(counts: Floats, slot: Any) -> float:
    """Return the rows of all the slots that appear."""
    return float(counts[np.unique(slot, return_index=True)[1]].sum())
