"""Build a SQL condition in a source's dialect. Names and values are quoted by sqlglot, never pasted."""

from datetime import date, datetime
from typing import Any

from sqlglot import Dialect, exp

from fairast_connectors.runtime.locations import protocol_of

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}
"""Where sqlglot's name differs from SQLAlchemy's."""


class Conditions:
    """Conditions that must all hold, for the table that is named ``location``."""

    def __init__(self, location: str) -> None:
        engine = protocol_of(location).partition("+")[0]
        engine = _DIALECTS.get(engine, engine)
        # DuckDB's dialect is that of files, and quotes as the standard does.
        self._dialect = engine if Dialect.get(engine) else "duckdb"
        self._all: list[Any] = []

    def between(self, name: str, start: date, end: date) -> None:
        """Take dates, or for a column that has a zone, times in UTC."""
        column: Any = exp.column(name, quoted=True)
        # A bare literal is read as the column's own type.
        ends: list[Any] = [exp.Literal.string(str(each)) for each in (start, end)]
        if isinstance(start, datetime) and isinstance(end, datetime):
            if self._dialect == "mysql":  # MariaDB ignores a literal's offset.
                ends = [_call("FROM_UNIXTIME", exp.convert(max(0, int(each.timestamp())))) for each in (start, end)]
            elif self._dialect == "sqlite":  # It would compare times as text.
                column, *ends = (_call("julianday", each) for each in (column, *ends))
        self._all += [column >= ends[0], column < ends[1]]

    def iso_date(self, name: str) -> None:
        """Text in any other form does not sort by time, and could fall between the ends by accident."""
        self._all.append(exp.column(name, quoted=True).like(exp.Literal.string("____-__-__%")))

    def equal(self, name: str, value: Any) -> None:
        column = exp.column(name, quoted=True)
        if value is None:
            self._all.append(column.is_(exp.null()))
            return
        self._all.append(column.eq(exp.convert(value if isinstance(value, int | float) else str(value))))
        # The comparison above can use an index, but its collation may take 'a' for 'A'.
        if isinstance(value, str) and self._dialect == "mysql":
            as_bytes = exp.cast(exp.cast(column, "CHAR CHARACTER SET utf8mb4", dialect="mysql"), "BINARY")
            self._all.append(as_bytes.eq(exp.HexString(this=value.encode().hex())))
        elif isinstance(value, str) and self._dialect == "sqlite":
            self._all.append(exp.paren(exp.Collate(this=column, expression=exp.var("BINARY"))).eq(exp.convert(value)))

    def sql(self, own: str | None) -> str:
        """Join the conditions to the user's ``own``, which stays as written. The line break ends a last comment."""
        built = exp.and_(*self._all).sql(self._dialect)
        return "({}\n) AND {}".format(own.rstrip("; \t\r\n"), built) if own else built


def _call(function: str, argument: Any) -> Any:
    return exp.Anonymous(this=function, expressions=[argument])
