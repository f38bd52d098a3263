"""The rows that the user asked for, as the start of every statement."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.sql.dialect import Dialect
from fairast_connectors.sql.expressions import Expression, Select, Statement, Verbatim, unterminated

_NAME = r'"(?:[^"]|"")*"|[^.]+'
_UNSTEADY = re.compile(
    r"\b(limit|fetch|top|(table)?sample|distinct\s+on|current_(date|time|timestamp)|localtime(stamp)?|sysdate"
    r"|now|today|tomorrow|yesterday)\b"
    r"|\b(\w*rand\w*|\w*uuid\w*|newid|row_number|any_value|get(utc)?date|\w+_timestamp|cur(date|time))\s*\(",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Source:
    dialect: Dialect
    table: str | None
    query: str | None
    where: str | None
    conditions: tuple[Expression, ...] = ()
    """Our own, such as a window or a slice."""
    moment: int | None = None
    """The state to travel back to."""

    def __post_init__(self) -> None:
        if bool(self.table) == bool(self.query):
            raise InputError("Say what to read from the database with either --table NAME or --query 'SELECT ...'.")
        if self.table and not re.fullmatch(rf"(?:{_NAME})(?:\.(?:{_NAME}))*", self.table):
            raise InputError(f"--table takes NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME, not {self.table!r}.")

    @property
    def own_sql(self) -> list[str]:
        return [sql for sql in (self.query, self.where) if sql]

    @property
    def is_steady(self) -> bool:
        """Whether the user's SQL surely picks the same rows from the same state."""
        return not any(map(_UNSTEADY.search, self.own_sql))

    @property
    def has_several_statements(self) -> bool:
        """Some drivers run whatever follows a semicolon, a COMMIT included."""
        texts = [sql for sql in map(unterminated, self.own_sql) if ";" in sql]
        return any(token.token_type.name == "SEMICOLON" for sql in texts for token in self._tokens(sql))

    def _tokens(self, sql: str) -> list[Any]:
        import sqlglot

        try:
            return sqlglot.tokenize(sql, self.dialect.sqlglot)
        except sqlglot.errors.SqlglotError:
            raise InputError("--query or --where has a syntax error: a quote or a comment is never closed.") from None

    @cached_property
    def path(self) -> list[str]:
        """The table's catalog, schema and name, or the last of them, as the engine keeps them."""
        names = []
        for name in re.findall(_NAME, self.table or ""):
            if re.fullmatch(r'".*"', name, re.DOTALL):
                names.append(name[1:-1].replace('""', '"'))
            else:
                names.append(name.upper() if self.dialect.folds_to_upper and is_plain(name.swapcase()) else name)
        return names

    @property
    def quoted(self) -> str:
        return ".".join(map(self.dialect.quote, self.path))

    def about(self, template: str) -> str:
        """Fill in ``{table}``, and as literals its ``{path}``, its ``{name}`` and its ``{schema}`` or NULL."""
        string, (*schemas, name) = self.dialect.string, self.path
        schema = string(schemas[-1]) if schemas else "NULL"
        return template.format(table=self.quoted, path=string(self.quoted), name=string(name), schema=schema)

    def relation(self) -> Any:
        if self.query:
            return Verbatim(self._query_parts[1]).columns().subquery("source")
        if self.dialect.compiler is None:
            return sa.table(self.path[-1], schema=".".join(self.path[:-1]) or None)
        if self.moment is None:
            return Verbatim(self.quoted)
        return Verbatim(f"{self.quoted} {str(self.dialect.as_of).format(self.moment)}")

    def rows(self) -> Select:
        """Select every column of the wanted rows."""
        own = [Verbatim(f"({unterminated(self.where)})")] if self.where else []
        return sa.select(sa.literal_column("*")).select_from(self.relation()).where(*own, *self.conditions)

    def render(self, statement: Statement) -> str:
        return statement if isinstance(statement, str) else self._query_parts[0] + self.dialect.render(statement)

    @cached_property
    def _query_parts(self) -> tuple[str, str]:
        """Return what must come before the whole statement, and the query as a subquery may be."""
        query = unterminated(self.query or "")
        if not (self.query and self.dialect.plain_subqueries):
            return "", query
        outermost, depth = {}, 0
        for token in reversed(self._tokens(query)):
            depth += {"R_PAREN": 1, "L_PAREN": -1}.get(token.token_type.name, 0)
            if depth == 0:
                outermost[token.token_type.name] = token.start
        start = outermost.get("SELECT", 0) if "WITH" in outermost else 0
        bare_order = "ORDER_BY" in outermost and not outermost.keys() & {"TOP", "OFFSET"}
        return query[:start], query[start:] + ("OFFSET 0 ROWS" if bare_order else "")


def is_plain(name: str) -> bool:
    """Whether an engine that folds to upper case could have got this name without quotes."""
    return re.fullmatch(r"[A-Z_][A-Z0-9_$]*", name) is not None
