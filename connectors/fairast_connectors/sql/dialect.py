"""What differs between engines, as data. The rows of this table are in `dialects`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from math import inf

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.engine.default import DefaultDialect

from fairast_connectors.sql.expressions import Expression, spelled

TEXT, INTEGER, SINGLE, DOUBLE, BOOLEAN = pa.string(), pa.int64(), pa.float32(), pa.float64(), pa.bool_()
DATE, TIME, TIMESTAMP, INSTANT = pa.date32(), pa.time64("us"), pa.timestamp("us"), pa.timestamp("us", "UTC")

HASHES = 2**28
"""A row's hash is below this, so that the sum over 30 billion rows fits 64 bits."""


@dataclass(frozen=True)
class Reading:
    """How the columns of one SQL type are read."""

    type: pa.DataType | None
    """None if they cannot be features."""
    select: str = "{0}"
    """Gives a form that the driver carries and Arrow can cast to ``type``."""
    stored: pa.DataType | None = None
    """Where ``select`` loses something: the type of a column that is only passed through. It travels as text."""


def standard_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def backslash_string(text: str) -> str:
    # BigQuery allows no line break in a literal.
    escapes = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"}
    return "'" + text.translate(str.maketrans(escapes)) + "'"


def double_quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def backticked_with_backslashes(name: str) -> str:
    return "`" + re.sub(r"[`\\]", r"\\\g<0>", name) + "`"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """One engine. The defaults are standard SQL. In a template, ``{0}`` stands for the operand."""

    name: str
    package: str | None = None
    """What to ``pip install`` if the driver is missing."""
    session: str = "fairast_connectors.sql.drivers.dbapi:DbApi"
    """The `Session` class for a connection that SQLAlchemy makes. By name, so that only one driver is imported."""
    native: str | None = None
    """The `Session` class that connects by itself, given a URL."""
    password_variable: str | None = None
    url_arguments: tuple[str, ...] = ()
    """The driver arguments that SQLAlchemy's dialect takes only as options of the URL."""
    sqlglot: str | None = None

    # Names and literals
    compiler: str | None = "default"
    """SQLAlchemy's dialect that lays out statements. With None it is the connection's own, which also quotes."""
    quote: Callable[[str], str] = double_quoted
    folds_to_upper: bool = False
    """Unquoted names are kept in upper case. They are shown and typed in lower case, as in SQLAlchemy."""
    plain_subqueries: bool = False
    """A subquery may have neither WITH nor a bare ORDER BY."""
    string: Callable[[str], str] = standard_string
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    date: str = "DATE '{0}'"
    timestamp: str = "TIMESTAMP '{0}'"
    instant: str = "TIMESTAMP WITH TIME ZONE '{0}+00:00'"
    """``{0}`` is a time in UTC, and ``{1}`` its seconds since 1970."""
    comparable_time: str = "{0}"

    # Values
    types: Mapping[str, Reading] = field(default_factory=dict)
    """By a pattern for the whole name of a type, without its length. Decimals need no entry."""
    as_double: str = "CAST({0} AS DOUBLE PRECISION)"
    as_text: str = "CAST({0} AS VARCHAR)"
    as_whole: str = "{0}"
    """A decimal of scale 0, in a form that Arrow can cast to an integer."""
    exact: str | None = "{0}"
    """Makes text compare character for character, whatever its collation. None if there is no known way."""
    from_exact: str = "{0}"
    exact_key: str | None = None
    longest_key: float = inf
    """A faster ``exact`` for grouping, and the characters to which it cuts a text."""
    finite: str | None = None
    """None if a float is always finite."""
    day: str = "CAST({0} AS DATE)"
    utc_day: str = "CAST({0} AT TIME ZONE 'UTC' AS DATE)"
    ln: str = "LN({0})"
    exp: str = "EXP({0})"
    count: str = "COUNT(*)"

    # Work that is pushed down
    hash: str | None = None
    """Hashes a list of values to an integer from 0 to below `HASHES`. Without it, nothing is pushed down."""
    hashed_number: str = "{0}"
    hashed_other: str = "{0}"
    """How a value enters that list."""
    draw: str | None = None
    """A number from 0 to below `HASHES` for each row, given a seed, that is cheaper than hashing its values."""
    can_draw: str | None = None
    """Selects whether ``draw`` works on a table. Here and below, see `Source.about` for the placeholders."""
    grouping_sets: bool = True
    fence: str | None = None
    """Ends a subquery, and keeps the planner from working out a subquery's expression anew for each use."""
    most_sums: int = 1_000
    """With more sums than this in a statement, the rows are read instead."""
    counts_distinct: bool = False
    """Whether COUNT(DISTINCT) of every column is quicker than handing over the rows."""
    limit_is_cheap: bool = True
    """Whether LIMIT spares the engine, and the bill, the rest of the table."""

    # Sessions
    begin: tuple[str, ...] = ()
    """Makes a session read-only, with ``{seconds}`` or ``{milliseconds}`` to wait for a lock."""
    end: tuple[str, ...] = ()
    """Undoes that, for a connection that goes back to the user's pool."""
    tuning: tuple[str, ...] = ()
    """Prepares a session for grouping."""
    holds_state: bool | str = False
    """Whether all statements after ``begin`` see one state, or a statement that selects the answer for a table."""
    moment: str | None = None
    as_of: str | None = None
    """Time travel: a statement that selects a whole number for the present, and the clause that goes back to it."""
    column_names: str | None = None
    """Selects the names of a table's columns, for an account that may read only some."""

    def reading(self, type_name: str) -> Reading:
        plain = re.sub(r"\(.*\)", "", type_name.lower()).strip()
        return next((each for pattern, each in self.types.items() if re.fullmatch(pattern, plain)), Reading(None))

    def column(self, name: str) -> Expression:
        """Refer to a column by exactly this name."""
        return spelled(self.quote(name)) if self.compiler else sa.column(name)

    def render(self, statement: sa.ClauseElement) -> str:
        layout = _compiler(self.compiler or "default")
        return str(statement.compile(dialect=layout, compile_kwargs={"literal_binds": True}))


@cache
def _compiler(name: str) -> sa.Dialect:
    """Under the `named` parameter style, SQLAlchemy leaves percent signs alone."""
    kind: Callable[..., sa.Dialect] = DefaultDialect if name == "default" else sa.make_url(f"{name}://").get_dialect()
    return kind(paramstyle="named")
