"""The pieces that SQLAlchemy lacks: SQL as it was typed, and a dialect's templates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

Expression = sa.ColumnElement[Any]
Select = sa.Select[Any]
Statement = Select | str
"""Text is run as it stands."""


class Verbatim(sa.TextClause):
    """SQL as it was typed, where `sa.text` would take ``:name`` for a parameter."""

    inherit_cache = False

    def __init__(self, sql: str) -> None:
        super().__init__("")
        self.sql = sql


@compiles(Verbatim)
def _render_verbatim(element: Verbatim, compiler: SQLCompiler, **_: Any) -> str:
    return str(compiler.post_process_text(element.sql))


class Filled(Expression):
    """A template such as ``isfinite({0})``, with its arguments. The template brings any brackets that it needs."""

    inherit_cache = False

    def __init__(self, template: str, *arguments: Expression | Verbatim) -> None:
        self.template, self.arguments = template, arguments


@compiles(Filled)
def _render_filled(element: Filled, compiler: SQLCompiler, **options: Any) -> str:
    options.pop("within_columns_clause", None)
    operands = (sa.Grouping(each) if hasattr(each, "operator") else each for each in element.arguments)
    return element.template.format(*(compiler.process(each, **options) for each in operands))


def spelled(sql: str) -> Expression:
    """Return an expression that is already written out, such as a literal or a quoted name."""
    return Filled("{0}", Verbatim(sql))


def double(number: float) -> Expression:
    """Write a number with an exponent, without which most engines would take it for a decimal."""
    digits = repr(float(number))
    digits += "" if "e" in digits else "e0"
    return spelled(f"({digits})" if digits.startswith("-") else digits)


def listed(values: Sequence[Expression], separator: str = ", ") -> Expression:
    return Filled(separator.join(f"{{{at}}}" for at in range(len(values))), *values)


def unterminated(sql: str) -> str:
    """Make the user's SQL fit for brackets: drop a last semicolon, and end a last comment."""
    return sql.rstrip("; \t\r\n") + "\n"


def selecting(rows: Select, values: Sequence[Expression], prefix: str = "c") -> Select:
    """Select values under labels that no driver finds awkward, and that hide no column of the user's."""
    return rows.with_only_columns(*(value.label(f"fs_{prefix}{at}") for at, value in enumerate(values)))


def over(inner: Select, name: str) -> tuple[Select, list[Expression]]:
    """Begin a statement on the result of another. Returns it, and the columns that it can use."""
    subquery = inner.subquery(name)
    return sa.select().select_from(subquery), [sa.column(each.name) for each in subquery.c]
