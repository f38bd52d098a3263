"""Narrow any source to a window of days or a slice, in such a way that the source does the filtering."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from fairast_connectors import read
from fairast_connectors.sql.conditions import OneOf, Window
from fairast_connectors.sql.statements import Verbatim, unterminated
from fairast_connectors.table import Table

__all__ = ["OneOf", "Subsets", "Window"]

_FILES = PGDialect(paramstyle="named")
_FILES._backslash_escapes = False


class Subsets:
    """Takes what `read` takes."""

    def __init__(self, source: Any, *, where: str | None = None, **options: Any) -> None:
        self.whole = read(source, where=where, **options)
        self._source, self._where, self._options = source, where, options

    def select(self, *conditions: Window | OneOf) -> Table:
        if not conditions:
            return self.whole
        schema = self.whole.scan([each.column for each in conditions], lambda snapshot: snapshot.schema)
        dialect = getattr(getattr(self.whole, "backend", None), "dialect", _FILES)
        own = [Verbatim(f"({unterminated(self._where)})")] if self._where else []
        built = sa.and_(*own, *(each.sql(schema.field(each.column).type, dialect.name) for each in conditions))
        where = str(built.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
        table = read(self._source, where=where, **self._options)
        table.name = self.whole.name
        return table
