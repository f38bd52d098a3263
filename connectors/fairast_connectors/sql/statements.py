"""Build the statements. Nothing here runs one."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from fairast_connectors.runtime.errors import InputError

Expression = sa.ColumnElement[Any]
Select = sa.Select[Any]

TEXT, INTEGER, REAL = pa.string(), pa.int64(), pa.float64()
TIMESTAMP, INSTANT = pa.timestamp("us"), pa.timestamp("us", "UTC")
SECONDS_A_DAY = sa.literal_column("86400e0", sa.Float)

_PRIME = 2**31 - 1
_STRIDE = round(_PRIME * (5**0.5 - 1) / 2)
"""Steps of the golden ratio spread evenly, so a sample falls in with no period that the rows may have."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    type: pa.DataType | None
    """None for a column that cannot be a feature."""
    value: Expression
    """Selects the column in a form that the driver carries and Arrow can cast to ``type``."""


def schema_of(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in columns])


def decimal_type(precision: int | None, scale: int | None) -> pa.DataType:
    """Choose how NUMERIC travels. Long whole numbers are often keys, which floats would merge."""
    if scale != 0 or precision is None:
        return REAL
    return INTEGER if precision <= 18 else TEXT


def named(name: str) -> Expression:
    """Refer to a column by exactly this name. SQLAlchemy does not know every engine's reserved words."""
    return sa.column(sa.quoted_name(name, quote=True))


def cast(value: Expression, type_name: str) -> Expression:
    """Cast to a type as the engine itself spells it. On MySQL, `sa.cast` skips the types that it does not know."""
    return sa.Function("CAST", value.op("AS")(sa.literal_column(type_name)))


@dataclass(frozen=True)
class Source:
    """The rows that the user asked for."""

    table: str | None
    query: str | None
    where: str | None

    def __post_init__(self) -> None:
        if bool(self.table) == bool(self.query):
            raise InputError("Say what to read from the database with either --table NAME or --query 'SELECT ...'.")

    @property
    def has_own_sql(self) -> bool:
        return bool(self.query or self.where)

    @property
    def path(self) -> tuple[str | None, str]:
        """The table's schema and name. Double quotes keep a dot inside either."""
        *schema, name = next(csv.reader([(self.table or "").replace("\n", " ")], delimiter="."))
        return ".".join(schema) or None, name

    def relation(self, quote: bool | None = True) -> sa.FromClause:
        if self.query:
            return Verbatim(unterminated(self.query)).columns().subquery("source")
        schema, name = self.path
        return sa.table(sa.quoted_name(name, quote), schema=schema and sa.quoted_name(schema, quote))

    def everything(self, quote: bool | None = True) -> Select:
        """Select every column of the wanted rows. With ``quote=None``, SQLAlchemy decides which names to quote."""
        rows: Select = sa.select(sa.literal_column("*")).select_from(self.relation(quote))
        return rows.where(Verbatim(f"({unterminated(self.where)})")) if self.where else rows


class Verbatim(sa.TextClause):
    """SQL as it was typed, where `sa.text` would take ``:name`` for a parameter."""

    inherit_cache = False

    def __init__(self, sql: str) -> None:
        super().__init__("")
        self.sql = sql


@compiles(Verbatim)
def _render_verbatim(element: Verbatim, compiler: SQLCompiler, **_: Any) -> str:
    return str(compiler.post_process_text(element.sql))


def unterminated(sql: str) -> str:
    """Make the user's SQL fit for brackets: drop a last semicolon, and end a last comment."""
    return sql.rstrip("; \t\r\n") + "\n"


def selecting(rows: Select, values: Sequence[Expression]) -> Select:
    """Select values under plain labels, so that no driver meets an awkward name in a result."""
    return rows.with_only_columns(*(value.label(f"c{at}") for at, value in enumerate(values)))


def sample_by_place(rows: Select, share: float, seed: int) -> Select:
    """Select about a share of the rows by their place in the scan. Few engines can seed their own sampling."""
    *columns, place = rows.add_columns(sa.func.row_number().over().label("place")).subquery().c
    draw = (place * _STRIDE + Random(seed).randrange(_PRIME)) % _PRIME
    return sa.select(*columns).where(draw < round(share * _PRIME))


def count_distinct(rows: Select, keys: Sequence[Expression], among: int) -> Select:
    """Count the combinations of keys among the first rows."""
    first = selecting(rows, keys).limit(among).subquery()
    return sa.select(sa.func.count()).select_from(sa.select(first).distinct().subquery())


def count_groups(rows: Select, keys: Sequence[Expression], weight: Expression | None) -> tuple[Select, pa.Schema]:
    """Select the keys followed by the totals of `GroupedCounts`, whose schema is returned too."""
    cells = list(selecting(rows, keys if weight is None else [*keys, weight]).subquery().c)
    groups, amount = cells[: len(keys)], cells[-1]
    totals: dict[str, tuple[Expression, pa.DataType]] = {"rows": (sa.func.count(), INTEGER)}
    if weight is not None:
        totals |= {
            "weight": (sa.func.coalesce(sa.func.sum(amount), 0.0), REAL),
            "weight_squared": (sa.func.coalesce(sa.func.sum(amount * amount), 0.0), REAL),
            "least_weight": (sa.func.min(amount), REAL),
            "weighted_rows": (sa.func.count(amount), INTEGER),
        }
    statement = sa.select(*groups, *(total for total, _ in totals.values())).group_by(*groups)
    return statement, pa.schema([(name, kind) for name, (_, kind) in totals.items()])
