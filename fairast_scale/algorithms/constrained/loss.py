"""A convex stand-in for the Lagrangian, for trees that correct a base model's log-odds.

Selecting a row gains p - c + w: its chance of the favourable label, less the cost of a false positive, plus what
the multipliers pay for its group and label. The best blind rule selects where the mean of that, given the features,
is positive. The loss takes p from the base model rather than from the labels, so the trees have no label noise to
fit, and with no multiplier they change nothing.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fairast_scale.algorithms.newton import logit, sigmoid
from fairast_scale.arrays import Codes, Flags, Floats


class Scored(NamedTuple):
    """Rows as the base model scores them, in single precision."""

    logits: Any
    chance: Any
    cell: Codes
    """2 · slot + truth."""


class CostSensitiveLoss:
    """Log loss against both labels, each weighted by what the wrong decision would cost.

    Its log-odds are slope · base + intercept + scale · trees. Those three are refitted each round on the
    held-out rows, so the trees need only learn the correction's shape, and count for no more than they are worth.
    """

    def __init__(self, held_out: Scored, cost: float, approval_rate: float | None) -> None:
        if approval_rate is not None:
            cost = float(np.quantile(held_out.chance, 1 - approval_rate).clip(1e-4, 1 - 1e-4))
        self._held_out, self._cost, self._approval_rate = held_out, cost, approval_rate
        self._centre, self._slope, self._intercept, self._scale = float(logit(cost)), 1.0, 0.0, 1.0
        self._mean_weight, self._approval_price = 1.0, 0.0

    def select(self, sums: Floats) -> Flags:
        """Decide on the held-out rows, given the trees' sums. A fixed approval rate has a multiplier of its own."""
        logits = self._logits(self._held_out, sums)
        cutoff = 0.0 if self._approval_rate is None else float(np.quantile(logits, 1 - self._approval_rate))
        self._approval_price -= float(np.clip(cutoff, -1, 1)) * self._mean_weight / 4
        return np.asarray(logits > cutoff)

    def prepare(self, prices: Floats, sums: Floats) -> None:
        """Take this round's multipliers, and a Newton step for the three coefficients."""
        worth = (prices * self._cost * (1 - self._cost) + self._approval_price).astype(np.float32)
        self._gains, self._costs = np.maximum(worth, 0), np.maximum(-worth, 0)
        self._mean_weight = float(self._weights(self._held_out)[1].mean())
        gradient, hessian = self._derivatives(self._held_out, sums)
        design = np.stack([self._held_out.logits - self._centre, np.ones_like(sums), sums])
        curvature = (design * hessian) @ design.T / len(sums) + np.diag([1e-5, 1e-5, 1e-3])
        step = np.linalg.solve(curvature, design @ gradient / len(sums))
        step /= max(1, np.abs(step.astype(np.float32) @ design).mean() / 0.3)
        self._slope = max(self._slope - float(step[0]), 0.02)
        self._intercept -= float(step[1])
        self._scale = float(np.clip(self._scale - step[2], 0.1, 10))

    def derivatives(self, rows: Scored, sums: Floats) -> tuple[Floats, Floats]:
        gradient, hessian = self._derivatives(rows, sums)
        return gradient, (hessian + 1e-3) * self._scale

    @property
    def scale(self) -> float:
        """The factor that puts the trees' sums on the scale of the base model's log-odds."""
        return self._scale / self._slope

    def _logits(self, rows: Scored, sums: Floats) -> Floats:
        return np.asarray(self._slope * (rows.logits - self._centre) + self._intercept + self._scale * sums)

    def _weights(self, rows: Scored) -> tuple[Floats, Floats]:
        """Return the cost of refusing each row, and that plus the cost of selecting it."""
        refusing = rows.chance * (1 - self._cost) + self._gains[rows.cell]
        return refusing, refusing + (1 - rows.chance) * self._cost + self._costs[rows.cell]

    def _derivatives(self, rows: Scored, sums: Floats) -> tuple[Floats, Floats]:
        refusing, total = self._weights(rows)
        chance = sigmoid(self._logits(rows, sums))
        expected = total * chance
        return (expected - refusing) / self._mean_weight, expected * (1 - chance) / self._mean_weight
