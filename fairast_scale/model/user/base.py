"""What every model that can score a user's table provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.model.shapley import shapley_by_fixed_orders, shapley_by_order
from fairast_scale.model.user.inputs import Input

RAW_SCORE = "model_raw_score"
"""The column through which one of our models reads the raw score of the user's model that it corrects."""

EVALUATIONS = 600_000
"""How many rows a model that we cannot see into may be asked to score, for one explanation."""
_MOST_REPEATS = 8
_PROBE_ROWS = 100


class UserModel(ABC):
    """Its methods take rows as the source gives them, with at least the model's `columns`."""

    origin: str = ""
    """The file or class that it came from, fit to print."""
    classes: Sequence[Any] = (0, 1)
    log_odds: bool = True
    """Whether the raw score is the log-odds of the score. Otherwise it is the score itself."""
    inputs: Sequence[Input] = ()
    typical: Mapping[str, Any] | None = None
    """A common value of each column, which a single row's reasons are measured from."""
    method: str = "sampled Shapley values"

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The source columns that it reads."""

    @abstractmethod
    def scores(self, rows: pa.Table) -> Any:
        """Return the probability of the second class, in the precision that the model's library gives it."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """Return what a model file must hold in order to score without the original."""

    def raw_scores(self, rows: pa.Table) -> Floats:
        scores = np.asarray(self.scores(rows), np.float64)
        return logit(scores) if self.log_odds else scores

    def raw_from(self, scores: Any, rows: pa.Table) -> Floats:
        """Like `raw_scores`, given the scores. Only rows whose score has lost digits near 0 or 1 are scored again."""
        if not self.log_odds:
            return np.asarray(scores, np.float64)
        raw = logit(np.asarray(scores, np.float64))
        if (extreme := np.abs(raw) > 10).any():
            raw[extreme] = self.raw_scores(rows.filter(extreme))
        return raw

    @property
    def affordable_rows(self) -> int:
        """How many rows `contributions` explains in a few seconds."""
        n_columns = len(self.columns)
        return max(200, min(EVALUATIONS // (n_columns + 1), 100_000_000 // n_columns**2))

    def contributions(self, rows: pa.Table, seed: int, budget: int | None = None) -> Floats:
        """Split each row's raw score, less a level that is the same on average for all rows, among the columns.

        Where the values are sampled, they are averaged over as many rounds as a ``budget`` of rows allows.
        """
        random, shape = np.random.default_rng(seed), (len(rows), len(self.columns))
        if self._is_additive(rows, random):
            in_order = np.broadcast_to(np.arange(shape[1]), shape)
            return self._against(rows, np.zeros(len(rows), np.intp), in_order)
        repeats = int(np.clip((budget or self.affordable_rows) // len(rows), 1, _MOST_REPEATS))
        orders = (random.random(shape).argsort(axis=1) for _ in range(repeats))
        total = sum(self._against(rows, random.permutation(len(rows)), ranks) for ranks in orders)
        return np.asarray(total / repeats)

    def own_contributions(self, rows: pa.Table) -> Floats:
        """Like `contributions`, but measured from typical values, so that each row's depend on that row alone."""
        assert self.typical is not None
        texts = {name: as_text(rows[name]) for name in self.columns}
        pool = rows.select([])
        for name, cells in texts.items():
            pool = pool.append_column(name, cells)
        pool = pa.concat_tables([pool, pa.Table.from_pylist([self.typical], pool.schema)])

        def evaluate(at: Codes, own: Flags) -> Floats:
            return self._raw_of_mixed(pool, np.where(own, at[:, None], len(rows)))

        return shapley_by_fixed_orders(evaluate, len(rows), len(texts), len(texts), pairs=1)

    def require(self, columns: Collection[str]) -> None:
        if lacking := [column for column in self.columns if column not in columns]:
            raise InputError(f"The model was trained on columns that the table lacks: {listing(map(repr, lacking))}.")

    def _against(self, rows: pa.Table, stand_ins: Codes, ranks: Codes) -> Floats:
        def evaluate(at: Codes, own: Flags) -> Floats:
            return self._raw_of_mixed(rows, np.where(own, at[:, None], stand_ins[at, None]))

        return shapley_by_order(evaluate, ranks, len(self.columns))

    def _raw_of_mixed(self, rows: pa.Table, sources: Codes) -> Floats:
        """Score rows that take each column from the row that ``sources`` names for it."""
        cells = [rows[name].take(at) for name, at in zip(self.columns, sources.T, strict=True)]
        return self.raw_scores(pa.Table.from_arrays(cells, schema=rows.select(self.columns).schema))

    def _is_additive(self, rows: pa.Table, random: np.random.Generator) -> bool:
        """Test whether swapping columns between two rows keeps the sum of their scores. One order is then exact."""
        first, second = random.integers(len(rows), size=(2, 5 * _PROBE_ROWS, 1))
        swapped = random.random((len(first), len(self.columns))) < 0.5
        picks = (swapped, ~swapped, np.ones_like(swapped), np.zeros_like(swapped))
        a, b, c, d = (self._raw_of_mixed(rows, np.where(pick, first, second)) for pick in picks)
        return bool(np.abs(a + b - c - d).max() <= 1e-4 * c.std())


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(pa.large_string())


def logit(scores: Floats) -> Floats:
    held = np.clip(scores, 1e-15, 1 - 1e-15)
    return np.asarray(np.log(held) - np.log1p(-held))


def not_binary(origin: str, what: str) -> InputError:
    return InputError(
        f"The model {origin} is {what}, and --using needs a classifier with two classes. "
        "Write its predictions to a column, and name that with --score."
    )


def damaged(origin: str, kind: str, cause: object) -> InputError:
    reason = (str(cause).strip().splitlines() or [type(cause).__name__])[0][:200]
    return InputError(f"The {kind} file {origin} is truncated or damaged ({reason}). Save or copy it again.")
