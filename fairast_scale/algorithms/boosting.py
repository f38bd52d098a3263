"""Gradient boosting on LightGBM, with a booster for each fold, all grown in step."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fairast_scale.algorithms.data import State
from fairast_scale.algorithms.lightgbm_api import Booster, Dataset
from fairast_scale.algorithms.newton import log_loss, sigmoid
from fairast_scale.algorithms.trees import join_trees, read_trees
from fairast_scale.arrays import Codes, Flags, Floats

T = TypeVar("T")

MAX_ROUNDS, PATIENCE = 200, 8
_LEAST_GAIN = 5e-4
"""Boosting stops when `PATIENCE` rounds have not lowered the held-out loss by this share."""
_WIDE = 200

_shared: dict[int, dict[str, Any]] = {}


def shared(x: Floats, name: str, make: Callable[[], T]) -> T:
    """Make something once for all the fits on one matrix, and keep it for as long as that lives."""
    if id(x) not in _shared:
        weakref.finalize(x, _shared.pop, id(x), None)
    made = _shared.setdefault(id(x), {})
    if name not in made:
        made[name] = make()
    found: T = made[name]
    return found


@dataclass(frozen=True)
class TreeSettings:
    seed: int
    threads: int
    overrides: Mapping[str, Any]
    """LightGBM's parameters, by their main names."""
    checkpoint: Callable[[], None]

    def params(self, n_rows: int, width: int) -> dict[str, Any]:
        """Return smaller trees than LightGBM's for few rows, which those overfit, and quicker ones for wide tables."""
        size = int(np.searchsorted([5_000, 50_000, 200_000], n_rows))
        return {
            "num_leaves": (6, 16, 31, 63)[size],
            "learning_rate": (0.1, 0.15, 0.15, 0.2)[size],
            "lambda_l2": 2.0,
            "min_data_in_leaf": min(20, max(n_rows // 20, 1)),
            "feature_fraction": 1.0 if width <= _WIDE else max(_WIDE / width, 0.3),
            "seed": self.seed % 2**31,
            # Column-wise sums are the same on any number of threads.
            "force_col_wise": True,
            "deterministic": True,
            **self.overrides,
        }

    def binned(self, x: Floats) -> Dataset:
        params = {
            "max_bin": 255 if x.shape[1] <= _WIDE else 63,
            "bin_construct_sample_cnt": 50_000 if x.shape[1] <= _WIDE else 10_000,
            "use_missing": False,
            "feature_pre_filter": False,
            "num_threads": self.threads,
        }
        return shared(x, "binned", lambda: Dataset.of(x, params))


class FoldBoosters:
    """Each booster leaves out one fold. So every row of a fold has a sum from trees that were not fitted to it."""

    def __init__(self, x: Floats, fold: Codes, settings: TreeSettings) -> None:
        binned, params = settings.binned(x), settings.params(*x.shape)
        folds = range(fold.max() + 1)
        self.fitted = [np.flatnonzero(fold != each) for each in folds]
        self.held_out = [np.flatnonzero(fold == each) for each in folds]
        self._boosters = [
            Booster(binned.subset(own), binned.subset(others), params=params)
            for own, others in zip(self.fitted, self.held_out, strict=True)
        ]
        self._checkpoint, self._tree_counts = settings.checkpoint, [[0] * len(folds)]

    def grow(self, derivatives: Callable[[int, Floats], tuple[Floats, Floats]]) -> None:
        """Add a round. ``derivatives`` is given a booster's number, and its sums on its own rows."""
        self._checkpoint()
        for at, booster in enumerate(self._boosters):
            booster.grow(*derivatives(at, booster.sums(0)))
        self._tree_counts.append([booster.n_trees for booster in self._boosters])

    def held_out_sums(self) -> Floats:
        """Return the sums of the rows of `held_out`, one fold after another."""
        return np.concatenate([booster.sums(1) for booster in self._boosters])

    def sums_by_fold(self) -> Floats:
        """Return every booster's sum for every row."""
        sums: Any = np.empty((len(self._boosters), len(self.fitted[0]) + len(self.held_out[0])), np.float32)
        for own, booster, fitted, held_out in zip(sums, self._boosters, self.fitted, self.held_out, strict=True):
            own[fitted], own[held_out] = booster.sums(0), booster.sums(1)
        return np.asarray(sums)

    def trees(self, rounds: int) -> list[list[State]]:
        """Return each booster's trees after so many rounds."""
        counts = self._tree_counts[rounds]
        return [read_trees(booster.dump())[:n] for booster, n in zip(self._boosters, counts, strict=True)]


def held_out_of(by_fold: Floats, fold: Codes) -> Floats:
    """From values indexed [fold's model, row], pick for each row that of the model which left it out, if one did."""
    return by_fold[fold, np.arange(len(fold))]


def average(forests: Sequence[Sequence[State]], scale: float = 1.0, bias: float = 0.0) -> State:
    return join_trees([tree for forest in forests for tree in forest], scale / len(forests), bias)


def boost_by_fold(
    x: Floats, y: Flags, fold: Codes, start: Floats, settings: TreeSettings
) -> tuple[list[list[State]], Floats]:
    """Boost from the log-odds ``start`` until the held-out loss stops falling.

    Return each fold's trees, and their sums for all the rows.
    """
    boosters = FoldBoosters(x, fold, settings)
    held_out, start = np.concatenate(boosters.held_out), start.astype(np.float32)
    starts, labels = [start[own] for own in boosters.fitted], [y[own] for own in boosters.fitted]
    held_start, held_y = start[held_out], y[held_out]
    losses, best = [float(log_loss(held_start, held_y)[0].mean())], boosters.sums_by_fold()
    for _ in range(settings.overrides.get("num_iterations", MAX_ROUNDS)):
        boosters.grow(lambda at, sums: _log_loss_derivatives(starts[at] + sums, labels[at]))
        losses.append(float(log_loss(held_start + boosters.held_out_sums(), held_y)[0].mean()))
        if losses[-1] < min(losses[:-1]):
            best = boosters.sums_by_fold()
        if len(losses) > PATIENCE and min(losses) > (1 - _LEAST_GAIN) * min(losses[:-PATIENCE]):
            break
    return boosters.trees(int(np.argmin(losses))), best


def boost(x: Floats, y: Flags, weights: Floats | None, start: Floats, rounds: int, settings: TreeSettings) -> State:
    """Return the trees to add to the log-odds ``start``."""
    booster = Booster(settings.binned(x), params=settings.params(*x.shape))
    for _ in range(rounds):
        settings.checkpoint()
        gradient, hessian = _log_loss_derivatives(start + booster.sums(0), y)
        booster.grow(*((gradient, hessian) if weights is None else (weights * gradient, weights * hessian)))
    return join_trees(read_trees(booster.dump()))


def _log_loss_derivatives(logits: Floats, y: Flags) -> tuple[Floats, Floats]:
    chance = sigmoid(logits.clip(-15, 15))
    return chance - y, chance * (1 - chance)
