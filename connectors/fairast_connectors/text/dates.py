"""Dates and times in their usual spellings. A time with a zone is read as that instant in UTC."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.text.notation import DAY_FIRST
from fairast_connectors.text.strings import matching

TIME, ZONED_TIME = pa.timestamp("us"), pa.timestamp("us", "UTC")
FIRST_YEAR = 1969
"""Where POSIX starts the years of two digits."""

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: at + 1 for at, name in enumerate(_MONTHS) for length in (3, 4, None)}
_MONTH = r"[a-z]{3,9}\.?"
_SHORT_YEAR = rf"\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d|\d\d?[ -]{_MONTH}[ -]\d\d"
_DAY = (
    rf"\d{{4}}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{{4}}|\d\d?[ -]{_MONTH}[ -]\d{{4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}}|{_SHORT_YEAR}"
)
_CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d{1,6})?)\d{0,3})? ?(?P<half>[ap]m)?"
_ZONE = r"z|utc|(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?"
_DAY_AND_TIME = rf"^(?P<day>{_DAY})(?:(?:t|,? +){_CLOCK} ?(?:{_ZONE})?)?$"
_FIELDS = r"^(?P<first>[a-z\d]+)(?P<gap>[ ,./-]+)(?P<second>[a-z\d]+)[ ,./-]+(?P<third>\d+)$"

HAS_ZONE = r":\d\d(?:\.\d+)? ?(?:[ap]m ?)?(?:z|utc|[+-]\d)"


def cast_iso(texts: pa.Array) -> pa.Array | None:
    """Read cells that are all ISO 8601 without any pattern, or return None if they need `parse`."""
    for kind in (pa.date32(), TIME, ZONED_TIME):
        try:
            texts[:32].cast(kind)
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def parse(folded: pa.Array) -> list[pa.Array]:
    """Read trimmed, lower-case cells in each of the `DATE_ORDERS`. A cell that is no date gives null."""
    pieces = pc.extract_regex(folded, _DAY_AND_TIME)
    days = pc.struct_field(pieces, "day").dictionary_encode()
    clocks = pa.array(_clocks(pieces))
    return [pc.add(each.take(days.indices), clocks) for each in _days(days.dictionary)]


def _days(days: pa.Array) -> list[pa.Array]:
    fields = pc.extract_regex(days, _FIELDS)
    first, gap, second, third = fields.flatten()
    one, two, three = map(_day_field, (first, second, third))
    year_first, short_year = _length(first) * ~_is_name(first) == 4, _length(third) == 2
    year = np.where(year_first, one, np.where(short_year, FIRST_YEAR + (three - FIRST_YEAR) % 100, three))
    # Nobody who writes 01.02.2024 puts the month first.
    month_second = _is_name(second) | pc.equal(gap, ".").to_numpy(zero_copy_only=False)
    readings = []
    for swapped in (_is_name(first), _is_name(first) | ~month_second):
        month = np.where(swapped & ~year_first, one, two)
        day = np.where(year_first, three, np.where(swapped, two, one))
        start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        date = start.astype("M8[D]") + (day - 1)
        exists = (year > 0) & (month >= 1) & (month <= 12) & (date.astype("M8[M]") == start)
        readings.append(pa.array(date.astype("M8[us]"), TIME, mask=~exists))
    return readings


def _day_field(texts: pa.Array) -> Any:
    """Read digits, or the name of a month. Another word gives 0, which no date holds."""
    coded = texts.dictionary_encode()
    numbers = [int(each) if each.isdigit() else _MONTH_NUMBERS.get(each, 0) for each in coded.dictionary.to_pylist()]
    return np.array(numbers, int)[coded.indices.to_numpy()]


def _length(texts: pa.Array) -> Any:
    return pc.binary_length(texts).to_numpy()


def _is_name(texts: pa.Array) -> Any:
    return pc.ascii_is_alpha(texts).to_numpy(zero_copy_only=False)


def _clocks(pieces: pa.Array) -> Any:
    """Return the time since midnight in UTC, or NaT for a time that no clock shows."""

    def number(name: str) -> Any:
        return matching(pc.struct_field(pieces, name), ".+").cast(pa.float64()).fill_null(0).to_numpy()

    def reads(name: str, text: str) -> Any:
        return pc.equal(pc.struct_field(pieces, name), text).fill_null(False).to_numpy(zero_copy_only=False)

    hour, minute, second = map(number, ("hour", "minute", "second"))
    exists = (hour < 24) & (minute < 60) & (second < 61)
    hour = np.where(reads("half", ""), hour, hour % 12 + 12 * reads("half", "pm"))
    offset = (number("zone_hours") * 60 + number("zone_minutes")) * np.where(reads("sign", "-"), -1, 1)
    micros = np.round(((hour * 60 + minute - offset) * 60 + second) * 1e6).astype("m8[us]")
    return np.where(exists, micros, np.timedelta64("NaT", "us"))


def parse_as_told(texts: pa.Array, date_format: str) -> pa.Array:
    """Read cells by strftime codes. Arrow's own parser would take 30 February for 1 March."""
    import pandas as pd

    times = pd.to_datetime(texts.to_pandas(), format=date_format, errors="coerce", utc=True)
    return pa.array(times).cast(TIME, safe=False)


def check_format(date_format: str) -> None:
    try:
        parse_as_told(pa.array(["2024"]), date_format)
        usable = "%y" in date_format.lower()
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"--date-format takes strftime codes with a year, such as {DAY_FIRST}, not {date_format!r}.")


def has_short_year(folded: pa.Array) -> pa.Array:
    return pc.match_substring_regex(folded, rf"^(?:{_SHORT_YEAR})(?:$|[^\d])")


def into_century(times: pa.Array, first_year: int) -> pa.Array:
    """Move each time by whole centuries, into the hundred years from ``first_year``."""
    instants = times.fill_null(0).to_numpy()
    months = instants.astype("M8[M]")
    centuries = (first_year + 99 - pc.year(times).fill_null(0).to_numpy()) // 100
    moved = (months + 1200 * centuries).astype("M8[us]") + (instants - months)
    return pa.array(moved, TIME, mask=times.is_null().to_numpy(zero_copy_only=False))
