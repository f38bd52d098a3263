"""Give a user's model each column under its own name, type and categories, whatever the source made of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Floats
from fairast_scale.schema.values import BLANKS, NUMBER_BLANKS, factorize, numbers, token

_PLACEHOLDER = re.compile(r"(Column_|f|x)\d+")


@dataclass(frozen=True)
class Binding:
    """What a model needs to know of the table that it will score."""

    origin: str
    columns: Sequence[str]
    named: Sequence[str] = ()
    """The model's inputs in order, as the user gave them."""
    missing_words: Callable[[str], Sequence[str]] = lambda column: ()
    peek: Callable[[Sequence[str]], pa.Table] | None = None
    """Reads some rows of the given columns."""
    trust: bool = False

    def match(self, inputs: Sequence[str] | None, count: int) -> list[str]:
        """Return the table's column for each of the model's inputs."""
        if self.named:
            if not count == len(self.named) == len(set(self.named)):
                raise InputError(
                    f"The model has {count} inputs, so --using-column must name {count} different columns."
                )
            inputs = self.named
        elif not inputs or all(_PLACEHOLDER.fullmatch(each) and each not in self.columns for each in inputs):
            raise InputError(
                f"The model {self.origin} does not know the names of its {count} inputs. "
                "Name each, in the order of training, with --using-column."
            )
        found = [self._find(name) for name in inputs]
        if lacking := [name for name, column in zip(inputs, found, strict=True) if column is None]:
            raise InputError(
                f"The model {self.origin} reads columns that the table lacks: {listing(map(repr, lacking))}. "
                "If they have other names here, list all its inputs in order with --using-column."
            )
        return [column for column in found if column is not None]

    def input(self, column: str, categories: Sequence[Any] | None = None) -> Input:
        return Input(column, categories, tuple(self.missing_words(column)))

    def _find(self, name: str) -> str | None:
        """LightGBM and ONNX converters put underscores for spaces and signs, and warehouses fold letter case."""
        if name in self.columns:
            return name
        alike = [column for column in self.columns if _folded(column) == _folded(name)]
        return alike[0] if len(alike) == 1 else None


def _folded(name: str) -> str:
    return re.sub(r"\W", "_", name).strip("_").casefold()


@dataclass(frozen=True)
class Input:
    column: str
    categories: Sequence[Any] | None = None
    """The values that it knows, in the order of their codes; None for a number."""
    missing: Sequence[str] = ()
    """Words that the user calls missing. Codes such as -1 reach the model, as they did in its training."""

    def read(self, rows: pa.Table) -> Floats:
        """Return numbers or codes, with NaN for what is missing or not among the categories."""
        if self.categories is None:
            return numbers(rows, self.column, self.missing)
        indices, values = self.distinct(rows)
        return np.array([self.code(value) for value in values], np.float64)[indices]

    def distinct(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        indices, values = factorize(rows[self.column])
        return indices, values.to_pylist()

    def code(self, value: Any) -> int | None:
        """Text matches text exactly, as in the model's library. Other types match by value: ``"10"`` is 10."""
        spelled, by_value, by_any = self._codes
        return spelled.get(value, by_value.get(token(value))) if isinstance(value, str) else by_any.get(token(value))

    def is_missing(self, value: Any) -> bool:
        """Blanks such as `NA` are missing, as pandas read them in training, unless they are categories."""
        blanks = BLANKS - {"?"} if self.categories is None else NUMBER_BLANKS - {"?", "-", "--", "."}
        return (token(value) is None or token(value) in (*blanks, *self.missing)) and self.code(value) is None

    def count_known(self, rows: pa.Table) -> tuple[int, int]:
        """Return how many cells are among the categories, and how many are not missing."""
        indices, values = self.distinct(rows)
        counts = np.bincount(indices, minlength=len(values))
        known, filled = [self.code(each) is not None for each in values], [not self.is_missing(each) for each in values]
        return int(counts[known].sum()), int(counts[filled].sum())

    def check_known(self, known: int, filled: int) -> None:
        """Libraries score an unknown category without a word, so a column in another spelling would go unnoticed."""
        if filled >= 10 and known < filled / 2:
            raise InputError(
                f"Of {filled:,} values in column {self.column!r}, the model knows only {known:,}. Spell them as in "
                f"its training: {listing(map(repr, self.categories or ()), most=8)}."
            )

    @cached_property
    def _codes(self) -> tuple[dict[Any, int], ...]:
        known = [(value, code) for code, value in enumerate(self.categories or ()) if token(value) is not None]
        return (
            {value: code for value, code in known if isinstance(value, str)},
            {token(value): code for value, code in known if not isinstance(value, str)},
            {token(value): code for value, code in known},
        )


def matrix(inputs: Sequence[Input], rows: pa.Table) -> Floats:
    x = np.empty((len(inputs), len(rows)))
    for at, each in enumerate(inputs):
        x[at] = each.read(rows)
    return x.T


def library(name: str, need: str, package: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"{need} needs the package {name}. Install it with: pip install '{package}'") from None
