"""Newton's method for the logistic losses. Coefficient vectors end with the intercept."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fairast_scale.algorithms.data import blocks
from fairast_scale.arrays import Flags, Floats

MAX_STEPS = 100

Evaluation = tuple[float, Floats, Callable[[], Floats]]
"""The loss, its gradient, and a function that gives its Hessian or a positive definite stand-in."""

Step = Callable[[Floats, Floats, Floats], Floats]


def sigmoid(z: Any) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-z)))


def logit(chance: Any) -> Floats:
    chance = np.clip(chance, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(chance / (1 - chance)))


def linear(x: Floats, coef: Floats) -> Floats:
    return x @ coef[:-1] + coef[-1]


def pull_back(x: Floats, by_row: Floats) -> Floats:
    """Turn a derivative by each row's logit into one by the coefficients."""
    return np.append(by_row @ x, by_row.sum())


def curvature(x: Floats, by_row: Floats) -> Floats:
    """Return the weighted Gram matrix of the rows with a column of ones, plus the identity."""
    width = x.shape[1] + 1
    gram, root = np.eye(width), np.sqrt(by_row)
    for block in blocks(len(x), min(width, 128)):
        scaled = np.empty((len(root[block]), width))
        np.multiply(x[block], root[block, None], out=scaled[:, :-1])
        scaled[:, -1] = root[block]
        gram += scaled.T @ scaled
    return gram


def log_loss(logits: Floats, y: Flags) -> tuple[Floats, Floats]:
    """Return each row's loss, and its chance of the favourable label."""
    tail = np.exp(-np.abs(logits))
    losses = np.log(1 + tail) + np.maximum(logits, 0) - y * logits
    return losses, 0.5 + np.copysign(1 / (1 + tail) - 0.5, logits)


def logistic(x: Floats, y: Flags, weights: Floats, coef: Floats) -> Evaluation:
    """The weighted log loss plus half the squared coefficients: liblinear's objective at C = 1."""
    loss, gradient, variance = float(coef @ coef) / 2, coef.copy(), np.empty(len(x))
    for block in blocks(len(x), max(x.shape[1], 16)):
        losses, chance = log_loss(linear(x[block], coef), y[block])
        loss += float(weights[block] @ losses)
        gradient += pull_back(x[block], weights[block] * (chance - y[block]))
        variance[block] = weights[block] * chance * (1 - chance)
    return loss, gradient, partial(curvature, x, variance)


def free_step(coef: Floats, gradient: Floats, inverse: Floats) -> Floats:
    return -inverse @ gradient


def minimise(evaluate: Callable[[Floats], Evaluation], start: Floats, step: Step = free_step) -> Floats:
    """Minimise from ``start``. ``step`` proposes a move, given the inverse Hessian, and may keep to constraints.

    A Hessian costs many gradients, so BFGS updates stand in for it while they make good progress.
    """
    coef, (loss, gradient, hessian) = start, evaluate(start)
    inverse, promised = np.asarray(np.linalg.inv(hessian()), np.float64), np.inf
    for _ in range(MAX_STEPS):
        move = step(coef, gradient, inverse)
        if -gradient @ move > 0.5 * promised:
            inverse = np.asarray(np.linalg.inv(hessian()), np.float64)
            move = step(coef, gradient, inverse)
        promised = -float(gradient @ move)
        if promised <= 1e-9 * (1 + abs(loss)):
            break
        for _ in range(40):
            trial = evaluate(coef + move)
            if trial[0] <= loss + 1e-4 * gradient @ move:
                break
            move = move / 2
        else:
            break
        change = trial[1] - gradient
        if (bend := float(change @ move)) > 0:
            pulled = inverse @ change
            half = np.outer(move, (bend + change @ pulled) / (2 * bend) * move - pulled) / bend
            inverse = inverse + half + half.T
        coef, (loss, gradient, hessian) = coef + move, trial
    return coef


def fit_logistic(x: Floats, y: Flags, weights: Floats | None = None, start: Floats | None = None) -> Floats:
    weights = np.ones(len(y)) if weights is None else weights
    if start is None or len(start) != x.shape[1] + 1:
        start = np.zeros(x.shape[1] + 1)
    if len(y) > 100_000:
        # Most of the way is found on a tenth of the rows.
        start = fit_logistic(np.ascontiguousarray(x[::10]), y[::10], weights[::10] * 10, start)
    return minimise(partial(logistic, x, y, weights), start)
