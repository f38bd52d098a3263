"""A LightGBM or XGBoost model: scored by its own library, and explained and stored as a `Forest`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.algorithms.newton import sigmoid
from fairast_scale.arrays import Floats
from fairast_scale.model.forest import Forest
from fairast_scale.model.user.base import UserModel
from fairast_scale.model.user.inputs import Input, matrix

_NODE_VISITS = 2_000_000_000
_MOST_CELLS = 8_000_000
ZERO = 1e-35
"""LightGBM takes anything this small for zero."""


@dataclass(eq=False)
class Boosted(UserModel):
    inputs: Sequence[Input] = field()
    forest: Forest | None
    """None for linear boosters and trees with linear leaves, which are explained by sampling."""
    predict: Callable[[Floats], Any] | None
    """The library's own probabilities. None once the model has been stored in one of our files."""
    single: bool = False
    """Whether the trees compare in single precision."""
    zero_is_missing: Sequence[int] = ()
    """The inputs for which it is."""

    def __post_init__(self) -> None:
        if self.forest is not None:
            self.forest.check(len(self.inputs))
            self.method = "TreeSHAP"

    @property
    def columns(self) -> list[str]:
        return [each.column for each in self.inputs]

    def scores(self, rows: pa.Table) -> Any:
        return sigmoid(self.raw_scores(rows)) if self.predict is None else self.predict(matrix(self.inputs, rows))

    def raw_scores(self, rows: pa.Table) -> Floats:
        return super().raw_scores(rows) if self.forest is None else self.raw_of(matrix(self.inputs, rows))

    def raw_of(self, x: Floats) -> Floats:
        assert self.forest is not None
        return self.forest.raw_scores(self._as_compared(x))

    @property
    def affordable_rows(self) -> int:
        if self.forest is None:
            return super().affordable_rows
        return max(2_000, min(_NODE_VISITS // len(self.forest.feature), _MOST_CELLS // len(self.inputs)))

    def contributions(self, rows: pa.Table, seed: int, budget: int | None = None) -> Floats:
        return super().contributions(rows, seed, budget) if self.forest is None else self.own_contributions(rows)

    def own_contributions(self, rows: pa.Table) -> Floats:
        if self.forest is None:
            return super().own_contributions(rows)
        x = self._as_compared(matrix(self.inputs, rows))
        return self.forest.contributions(x, np.arange(len(self.inputs)), len(self.inputs))

    def to_state(self) -> dict[str, Any]:
        return {
            "kind": "boosted",
            "inputs": [asdict(each) for each in self.inputs],
            "forest": self.forest and asdict(self.forest),
            "predict": None if self.forest else self.predict,
            "single": self.single,
            "zero_is_missing": list(self.zero_is_missing),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Boosted:
        inputs, forest = [Input(**each) for each in state["inputs"]], state["forest"] and Forest(**state["forest"])
        return cls(inputs, forest, state["predict"], state["single"], state["zero_is_missing"])

    def _as_compared(self, x: Floats) -> Floats:
        if self.single:
            with np.errstate(over="ignore"):
                x = x.astype(np.float32).astype(np.float64)
        for column in self.zero_is_missing:
            x[np.abs(x[:, column]) <= ZERO, column] = np.nan
        return x
