"""Windows and slices: conditions that we build, as opposed to the user's own `--where`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.sql.statements import Expression, cast, named


@dataclass(frozen=True)
class Window:
    """The days from ``start`` up to, and not including, ``end``."""

    column: str
    start: date
    end: date
    zone: tzinfo = UTC
    """A timestamp with a zone is cut at this zone's midnight, and anything else by the date that it shows."""

    def sql(self, kind: pa.DataType, engine: str) -> Expression:
        column, days = named(self.column), (self.start, self.end)
        if not (pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_null(kind) or is_text(kind)):
            raise InputError(
                f"A window needs dates, timestamps or ISO dates as text, but {self.column!r} holds {kind}."
            )
        ends: list[Any] = list(map(str, days))
        if getattr(kind, "tz", None):
            instants = [datetime.combine(day, time(), self.zone).astimezone(UTC) for day in days]
            ends = list(map(str, instants))
            if engine == "mysql":
                ends = [sa.func.from_unixtime(max(0, int(each.timestamp()))) for each in instants]
            elif engine == "sqlite":
                column, *ends = map(sa.func.julianday, (column, *ends))
        inside = sa.and_(column >= ends[0], column < ends[1])
        # Text in any other form does not sort by time, and could fall between the ends by accident.
        return sa.and_(inside, column.like("____-__-__%")) if is_text(kind) else inside


@dataclass(frozen=True)
class OneOf:
    """The rows that hold one of these values, exactly as spelled. None is a value."""

    column: str
    values: Sequence[Any]

    def sql(self, kind: pa.DataType, engine: str) -> Expression:
        column, tests = named(self.column), []
        for value in self.values:
            test = column == (value if isinstance(value, int | float | None) else str(value))
            if isinstance(value, str) and engine == "mysql":
                test &= cast(cast(column, "CHAR CHARACTER SET utf8mb4"), "BINARY") == value
            elif isinstance(value, str) and engine == "sqlite":
                test &= column.collate("BINARY") == value
            tests.append(test)
        return sa.or_(*tests)
