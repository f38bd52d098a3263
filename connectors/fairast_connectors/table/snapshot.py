"""One state of a table, in Arrow parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.aggregation import GroupBy, Totals
from fairast_connectors.columns import with_plain_text
from fairast_connectors.runtime.tasks import task
from fairast_connectors.text.notation import Notation

Part = Callable[[Sequence[str]], pa.Table]
"""Reads the named columns of one partition. It can be pickled, and gives the same rows every time."""


@dataclass(frozen=True)
class ColumnTotals:
    """Over the cells of a column that are not NULL."""

    count: int
    distinct: int
    ends: pa.Array
    """The least and the greatest, in the column's own type. One of them is NaN if any cell is."""


@dataclass(frozen=True)
class Held:
    """A part whose rows are already in memory."""

    rows: pa.Table

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        return self.rows.select(columns)


class Snapshot:
    """One state of a table. Every pass over it sees the same rows in the same parts.

    A text column may arrive as string, large string or dictionary, and that may differ between parts.
    """

    def __init__(self, schema: pa.Schema, parts: Sequence[Part | Delayed]) -> None:
        self.schema = schema
        self._parts = parts
        self.part_rows: Sequence[int] = ()
        """The size of each part, once a pass has read them."""

    @property
    def parts(self) -> Sequence[Part | Delayed]:
        """At least one part, or tasks that yield them. Any part may be empty."""
        return self._parts

    def map(
        self, function: Callable[..., Any], columns: Sequence[str], *each: Sequence[Any], **settings: Any
    ) -> list[Delayed]:
        """Defer ``function(rows, *extras, **settings)`` for every part, reading inside the same task.

        Each of ``each`` holds one extra argument for every part, which may be a task.
        """
        call = _PartCall(function, tuple(dict.fromkeys(columns)), settings)
        return [
            task(call, part, *extras) if isinstance(part, Delayed) else task(call, None, *extras, reader=part)
            for part, *extras in zip(self.parts, *each, strict=True)
        ]

    def take(self, positions: Sequence[Any]) -> list[Delayed]:
        """Defer reading the rows at some positions in each part, with text of one type. It needs `part_rows`."""
        call = partial(_take_plain, self.schema.names)
        return [
            task(call, part, at, size) if isinstance(part, Delayed) else task(partial(call, part), at, size)
            for part, at, size in zip(self.parts, positions, self.part_rows, strict=True)
        ]

    def through(self, wrap: Callable[..., Part], **settings: Any) -> Snapshot:
        """Return the same state, with each part read through ``wrap(part, **settings)``. Nothing is pushed down."""
        parts = [
            task(wrap, each, **settings) if isinstance(each, Delayed) else wrap(each, **settings) for each in self.parts
        ]
        return Snapshot(self.schema, parts)

    def aggregate(self, queries: Sequence[GroupBy]) -> Sequence[Totals] | None:
        """Answer all the queries where the data lives, or return None to have the parts read instead."""
        return None

    def describe(self, columns: Sequence[str]) -> Sequence[ColumnTotals] | None:
        """Total some columns that are not text where the data lives, or return None if reading them is quicker."""
        return None

    def sample(self, share: float, seed: int) -> pa.Table | None:
        """Draw about this share of the rows where the data lives, or return None if that spares nothing.

        The same table and seed give the same rows, in any order. They may be of a later state than the parts.
        """
        return None


@dataclass(frozen=True)
class AnnotatedPart:
    part: Part
    notation: Notation

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        return self.notation.attach(self.part(columns))

    def take(self, columns: Sequence[str], positions: Any, n_rows: int) -> pa.Table:
        return self.notation.attach(take_from(self.part, columns, positions, n_rows))


def take_from(part: Part, columns: Sequence[str], positions: Any, n_rows: int) -> pa.Table:
    """Read some of a part's ``n_rows`` rows. A part that can skip the others has a method ``take``."""
    take = getattr(part, "take", None)
    return take(columns, positions, n_rows) if take else part(columns).take(positions)


def _take_plain(columns: Sequence[str], part: Part, positions: Any, n_rows: int) -> pa.Table:
    return with_plain_text(take_from(part, columns, positions, n_rows))


class _PartCall:
    def __init__(self, function: Callable[..., Any], columns: tuple[str, ...], settings: dict[str, Any]) -> None:
        self.__name__ = function.__name__
        self.function, self.columns, self.settings = function, columns, settings

    def __call__(self, part: Part, *extras: Any, reader: Part | None = None) -> Any:
        return self.function((reader or part)(self.columns), *extras, **self.settings)
