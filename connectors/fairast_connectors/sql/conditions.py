"""Windows and slices: conditions that we build, as opposed to the user's own `--where`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.blanks import BLANKS
from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.sql.columns import Column
from fairast_connectors.sql.dialect import SINGLE, Dialect
from fairast_connectors.sql.expressions import Expression, Filled, double, spelled


@dataclass(frozen=True)
class Window:
    """The days from ``start`` up to, and not including, ``end``."""

    column: str
    start: date
    end: date
    zone: tzinfo = UTC
    """A timestamp with a zone is cut at this zone's midnight, and anything else by the date that it shows."""

    def sql(self, column: Column, dialect: Dialect) -> Expression:
        kind: pa.DataType = column.type
        days = self.start, self.end
        ends: Sequence[Any]
        if pa.types.is_timestamp(kind):
            ends = [datetime.combine(day, time(), self.zone if kind.tz else None) for day in days]
        elif pa.types.is_date(kind):
            ends = days
        elif is_text(kind) or pa.types.is_null(kind):
            ends = list(map(str, days))
        else:
            raise InputError(
                f"A window needs dates, timestamps or ISO dates as text, but {self.column!r} holds {kind}."
            )
        cell = _comparable(column, dialect)
        return sa.and_(cell >= literal(ends[0], dialect), cell < literal(ends[1], dialect))


@dataclass(frozen=True)
class OneOf:
    """The rows that hold one of these values, exactly as spelled. None is a value."""

    column: str
    values: Sequence[Any]

    def sql(self, column: Column, dialect: Dialect) -> Expression:
        tests: list[Expression] = [column.value.is_(None)] if None in self.values else []
        present = [each for each in self.values if each is not None]
        if any(isinstance(each, float) and not math.isfinite(each) for each in present):
            tests += [column.value == literal(each, dialect) for each in present]
        elif present:
            literals = [literal(each, dialect) for each in present]
            if is_text(column.type) and dialect.exact:
                exact = Filled(dialect.exact, column.value).in_([Filled(dialect.exact, each) for each in literals])
                # The plain comparison can use an index and skip partitions, but its collation may take 'a' for 'A'.
                tests.append(sa.and_(column.value.in_(literals), exact) if all(map(str.isascii, present)) else exact)
            else:
                tests.append(_comparable(column, dialect).in_(literals))
        return sa.or_(*tests) if tests else spelled("(1 = 0)")


Condition = Window | OneOf


def is_odd_date(column: Column, dialect: Dialect) -> Expression:
    """Tell text that is neither blank nor begins like 2024-01-31. It does not sort by time."""
    is_iso = column.value.like(literal("____-__-__%", dialect))
    blanks = [literal(each, dialect) for each in sorted(BLANKS)]
    return sa.and_(sa.not_(is_iso), sa.func.ltrim(column.value).not_in(blanks))


def _comparable(column: Column, dialect: Dialect) -> Expression:
    if column.type == SINGLE:
        return Filled(dialect.as_double, column.reference)
    if pa.types.is_timestamp(column.type):
        return Filled(dialect.comparable_time, column.reference)
    return column.value if pa.types.is_floating(column.type) or is_text(column.type) else column.reference


def literal(value: Any, dialect: Dialect) -> Expression:
    """Write a cell as the dialect spells it."""
    if dialect.compiler is None:
        return sa.literal(value)
    match value:
        case bool():
            return spelled(dialect.booleans[value])
        case int():
            return spelled(f"({value})" if value < 0 else str(value))
        case float() if math.isfinite(value):
            return double(value)
        case float():
            word = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
            return Filled(dialect.as_double, literal(word, dialect))
        case datetime() if value.tzinfo:
            in_utc = value.astimezone(UTC).replace(tzinfo=None)
            return spelled(dialect.instant.format(in_utc, max(0.0, value.timestamp())))
        case datetime():
            return spelled(dialect.timestamp.format(value))
        case date():
            return spelled(dialect.date.format(value))
    return spelled(dialect.string(str(value)))
