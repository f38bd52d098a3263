"""Map each row softly to prototypes that both sides use equally, and predict from those."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.algorithms.card import BALANCED, FEW_VALUES, ONE_GROUP_A_SIDE, ONE_PROTECTED, Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Inputs, Rows, State, blocks
from fairast_scale.algorithms.problem import Problem
from fairast_scale.arrays import Floats
from fairast_scale.stats.measures import Measure

STAGES = ((0.1, 0.6), (1e-4, 0.4))
"""Each stage's s and share of the iterations. |d| is optimised as sqrt(d² + s²), since L-BFGS stalls on a kink."""


def memberships(x: Floats, norms: Floats, prototypes: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the softmax of minus the distances, the distances, and the dot products, all [prototype, row]."""
    dots = prototypes @ x.T
    distances = np.sqrt(np.maximum(norms - 2 * dots + (prototypes**2).sum(axis=1)[:, None], 1e-12))
    shares = np.exp(distances.min(axis=0) - distances)
    shares /= shares.sum(axis=0)
    return shares, distances, dots


class Objective:
    """The loss of AIF360's LFR, with its exact gradient. The parameters are k label chances, then k prototypes."""

    def __init__(self, rows: Rows, k: int, weights: tuple[float, float, float], smoothing: float) -> None:
        sided = rows if (rows.group >= 0).all() else rows.take(rows.group >= 0)
        self.x, self.y, self.k, self.weights, self.smoothing = sided.x, sided.y, k, weights, smoothing
        self.norms = np.einsum("ij,ij->i", self.x, self.x)
        self.share = 1 / np.bincount(sided.group)[sided.group]
        self.signed_share = self.share * (2 * sided.group - 1)

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        (n, width), k, (a_x, a_y, a_z) = self.x.shape, self.k, self.weights
        chances, prototypes = parameters[:k], parameters[k:].reshape(k, width)
        gram = prototypes @ prototypes.T
        runs = list(blocks(n, 16 * k))
        forward = [memberships(self.x[run], self.norms[run], prototypes) for run in runs]
        imbalance = sum(shares @ self.signed_share[run] for run, (shares, _, _) in zip(runs, forward, strict=True))
        size = np.sqrt(imbalance**2 + self.smoothing**2)
        loss, by_chance, by_prototype = a_z * float(size.mean()), np.zeros(k), np.zeros((k, width))
        by_imbalance = a_z / k * imbalance / np.maximum(size, 1e-300)

        for run, (shares, distances, dots) in zip(runs, forward, strict=True):
            y, fit_weight = self.y[run], a_x / width * self.share[run]
            # The reconstruction is never formed: all its products follow from the k x k Gram matrix.
            excess = gram @ shares - dots
            loss += float(fit_weight @ (np.einsum("ij,ij->j", shares, excess - dots) + self.norms[run]))
            predicted = np.clip(chances @ shares, 1e-12, 1 - 1e-12)
            loss -= a_y / n * float(np.log(np.where(y, predicted, 1 - predicted)).sum())
            by_predicted = a_y / n * (predicted - y) / (predicted * (1 - predicted))
            by_chance += shares @ by_predicted

            by_share = 2 * fit_weight * excess
            by_share += np.column_stack([chances, by_imbalance]) @ np.stack([by_predicted, self.signed_share[run]])
            pull = shares * (np.einsum("ij,ij->j", shares, by_share) - by_share) / distances
            weighted = 2 * fit_weight * shares
            by_prototype += pull.sum(axis=1)[:, None] * prototypes + (weighted @ shares.T) @ prototypes
            by_prototype -= (pull + weighted) @ self.x[run]
        return loss, np.concatenate([by_chance, by_prototype.ravel()])


@dataclass(kw_only=True, eq=False)
class FairRepresentations(Scorer):
    card = Card(
        code="LFR",
        name="Learning fair representations",
        stage="pre",
        optimises=(Measure.SP,),
        requires=(ONE_PROTECTED, ONE_GROUP_A_SIDE, BALANCED, FEW_VALUES),
        max_groups=2,
        citation="Zemel et al. 2013",
        cost=15,
    )
    strength, ladder, refinements, uses_learner = "parity_weight", (0.5, 2.0, 8.0), 0, False

    n_prototypes: int = 5
    reconstruction_weight: float = 0.01
    label_weight: float = 1.0
    parity_weight: float = 50.0
    max_iter: int = 65

    def train(self, rows: Rows, problem: Problem) -> State:
        from scipy.optimize import minimize

        k, weights = self.n_prototypes, (self.reconstruction_weight, self.label_weight, self.parity_weight)
        bounds: list[Any] = [(1e-3, 1 - 1e-3)] * k + [(None, None)] * (k * rows.x.shape[1])
        found = self._start(rows, problem)
        for smoothing, share in STAGES:
            limits = {"maxiter": round(share * self.max_iter), "maxfun": round(2 * share * self.max_iter)}
            found = minimize(Objective(rows, k, weights, smoothing), found, jac=True, bounds=bounds, options=limits).x
        return {"chances": found[:k], "prototypes": found[k:].reshape(k, -1)}

    def _start(self, rows: Rows, problem: Problem) -> Floats:
        """Spread the prototypes from the unfavourable rows to the favourable ones, across the gap between sides.

        From a random start, the parity term flattens everything before the label term can take hold.
        """
        x = rows.x
        towards_label = (rows.y / rows.y.sum() - ~rows.y / (~rows.y).sum()) @ x
        towards_side = ((rows.group == 1) / (rows.group == 1).sum() - (rows.group == 0) / (rows.group == 0).sum()) @ x
        towards_label -= towards_side * (towards_label @ towards_side) / max(towards_side @ towards_side, 1e-12)
        steps = np.linspace(-1, 1, self.n_prototypes)
        jitter = np.random.default_rng(problem.seed).normal(0, 0.01, (self.n_prototypes, x.shape[1]))
        prototypes = x.mean(axis=0) + np.outer(steps, towards_label) + jitter
        return np.concatenate([np.clip(rows.y.mean() + 0.45 * steps, 0.01, 0.99), prototypes.ravel()])

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        shares, _, _ = memberships(inputs.x, np.einsum("ij,ij->i", inputs.x, inputs.x), state["prototypes"])
        return np.asarray(state["chances"] @ shares)
