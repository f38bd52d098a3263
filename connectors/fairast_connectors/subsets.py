"""Narrow any source to a window of days or a slice, in such a way that the source does the filtering."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import sqlalchemy as sa

from fairast_connectors import read
from fairast_connectors.columns import is_text
from fairast_connectors.sql.columns import column_of
from fairast_connectors.sql.conditions import Condition, OneOf, Window
from fairast_connectors.sql.dialect import DATE, TEXT, Reading
from fairast_connectors.sql.dialects.databases import DUCKDB
from fairast_connectors.sql.expressions import Verbatim, unterminated
from fairast_connectors.sql.slices import Slice, Slices
from fairast_connectors.sql.table import DatabaseTable
from fairast_connectors.table import Table

__all__ = ["OneOf", "Slice", "Slices", "Subsets", "Window"]

_FILES = replace(DUCKDB, exact=None, date="'{0}'", timestamp="'{0}'", instant="'{0}+00:00'")
"""How ``--where`` is written for files and dataframes."""


class Subsets:
    """Takes what `read` takes."""

    def __init__(self, source: Any, *, where: str | None = None, **options: Any) -> None:
        self.whole = read(source, where=where, **options)
        self._source, self._where, self._options = source, where, options
        # In a CSV file, this takes a pass over the column.
        self._type_of = cache(lambda column: self.whole.types([column]).field(0).type)

    def select(self, *conditions: Condition) -> Table:
        if not conditions:
            return self.whole
        if not isinstance(self.whole, DatabaseTable):
            table = read(self._source, where=self._as_where(conditions, self._where), **self._options)
            table.name = self.whole.name
            return table
        table = self.whole.narrowed(*conditions)
        slices = [each for each in conditions if isinstance(each, OneOf)]
        # An unknown engine's collation may take 'a' for 'A', so its rows are looked at again.
        is_exact = self.whole.database.dialect.exact or not slices
        return table if is_exact else read(table, where=self._as_where(slices, None))

    def slices(self, column: str, slices: Sequence[Slice], *conditions: Condition) -> Slices | None:
        """Return a database's slices, which share their statements. Close them after use."""
        if not isinstance(self.whole, DatabaseTable) or not self.whole.database.dialect.exact:
            return None
        return Slices(self.whole.narrowed(*conditions), column, slices)

    def check(self, *conditions: Condition, for_each: str | None = None) -> None:
        """Raise what reading these rows would, slice by slice, without reading any from a database."""
        table = self.select(*conditions)
        if isinstance(table, DatabaseTable):
            table.check(for_each)
        else:
            table.scan([for_each or table.columns[0]], lambda snapshot: None)

    def _as_where(self, conditions: Sequence[Condition], own: str | None) -> str:
        built: list[Any] = [Verbatim(f"({unterminated(own)})")] if own else []
        for each in conditions:
            if isinstance(each, Window):
                kind = self._type_of(each.column)
                # Unlike SQL, --where reads text in any spelling of a date, and names a cell that is none.
                kind = DATE if is_text(kind) else kind
            else:
                each = OneOf(each.column, list(map(_composed, each.values)))
                kind = TEXT if any(isinstance(value, str) for value in each.values) else None
                kind = kind or self.whole.scan([each.column], lambda snapshot: snapshot.schema.field(0).type)
            built.append(each.sql(column_of(each.column, each.column, Reading(kind), _FILES), _FILES))
        return _FILES.render(sa.and_(*built))


def _composed(value: Any) -> Any:
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value
