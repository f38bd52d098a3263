"""The days that a scan covers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from fairast_connectors.runtime.errors import InputError

_UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "quarter": relativedelta(months=3),
    "year": relativedelta(years=1),
}
_UNIT = f"({'|'.join(_UNITS)})"


@dataclass(frozen=True)
class Span:
    """Whole days, from ``start`` up to but not including ``end``."""

    start: date
    end: date

    def __str__(self) -> str:
        return f"{self.start} to {self.end - timedelta(days=1)}"


@dataclass(frozen=True)
class WindowRule:
    column: str
    length: relativedelta
    calendar_unit: str | None
    lag: relativedelta

    @classmethod
    def parse(cls, column: str, period: str, lag: str = "0 days") -> WindowRule:
        words, delay = " ".join(period.lower().split()), _duration(lag)
        if delay is None:
            raise InputError(f"A window's lag is written like '14 days' or '3 months', not {lag!r}.")
        if calendar := re.fullmatch(f"previous {_UNIT}", words):
            return cls(column, _UNITS[calendar[1]], calendar[1], delay)
        if words.startswith("last ") and (length := _duration(words.removeprefix("last "))):
            return cls(column, length, None, delay)
        raise InputError(
            f"A window's period is written like 'last 30 days' or 'previous quarter', not {period!r}. "
            f"The units are {', '.join(_UNITS)}."
        )

    def as_of(self, day: date) -> Span:
        """Return the latest window that was over when ``day``, less the lag, began."""
        try:
            return self.ending(_start_of(self.calendar_unit, day - self.lag))
        except (OverflowError, ValueError):
            raise InputError(f"As of {day}, the window would start before the year 1. Shorten it.") from None

    def ending(self, end: date) -> Span:
        return Span(end - self.length, end)


def _duration(text: str) -> relativedelta | None:
    found = re.fullmatch(rf"(\d{{1,5}}) *{_UNIT}s?", text.strip().lower())
    return _UNITS[found[2]] * int(found[1]) if found else None


def _start_of(unit: str | None, day: date) -> date:
    if unit == "week":
        return day - timedelta(days=day.weekday())
    months = {"month": 1, "quarter": 3, "year": 12}.get(unit or "")
    return date(day.year, day.month - (day.month - 1) % months, 1) if months else day
