"""The ways in which the cells of a column can be read, other than as text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.files.delimited import dates, numbers

_TIME = pa.timestamp("us")


@dataclass(frozen=True)
class Reading:
    """One way to read trimmed, lower-case cells."""

    kind: pa.DataType
    pattern: str
    parse: Callable[..., pa.Array]
    convention: str | None = None
    """The decimal mark, or the order of day and month, that this reading assumes."""
    within: tuple[str, ...] = ()
    """Earlier readings whose cells all fit this one too."""

    @property
    def is_plain(self) -> bool:
        return self.parse is _cast

    def convert(self, folded: pa.Array) -> pa.Array:
        return self.parse(folded, kind=self.kind)

    def fits(self, folded: pa.Array) -> bool:
        # One match over the joined cells is several times faster than a match for each.
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(folded)], folded), "\0")
        if not pc.match_substring_regex(joined, rf"^(?:{self.pattern})(?:\x00(?:{self.pattern}))*$")[0].as_py():
            return False
        try:
            return not pa.types.is_temporal(self.kind) or self.convert(folded).null_count == 0
        except pa.ArrowInvalid:
            return False


def _cast(folded: pa.Array, kind: pa.DataType) -> pa.Array:
    return folded.cast(kind)


def _styled(mark: str, whole: bool, *within: str) -> Reading:
    kind = pa.int64() if whole else pa.float64()
    return Reading(kind, numbers.styled(mark, whole), partial(numbers.parse_styled, mark=mark), mark, within)


def _spelled(order: str, timed: bool, *within: str) -> Reading:
    kind, pattern = (_TIME, dates.SPELLED_TIME) if timed else (pa.date32(), dates.SPELLED_DAY)
    return Reading(kind, pattern, partial(dates.parse_spelled, order=order), order, within)


def _as_told(folded: pa.Array, kind: pa.DataType, date_format: str) -> pa.Array:
    return dates.parse_formats(folded, (date_format,)).cast(kind, safe=False)


_READINGS = {
    "integer": Reading(pa.int64(), numbers.PLAIN_INTEGER, _cast),
    "integer.": _styled(".", True, "integer"),
    "integer,": _styled(",", True, "integer"),
    "number": Reading(pa.float64(), numbers.PLAIN_NUMBER, _cast, ".", ("integer",)),
    "number.": _styled(".", False, "integer.", "number"),
    "number,": _styled(",", False, "integer,"),
    "truth": Reading(pa.bool_(), "true|false", _cast),
    "iso day": Reading(pa.date32(), dates.ISO_DAY, dates.parse_iso),
    "iso time": Reading(_TIME, dates.ISO_TIME, dates.parse_iso, None, ("iso day",)),
    "iso zoned": Reading(pa.timestamp("us", "UTC"), dates.ISO_ZONED, dates.parse_iso),
    "day first": _spelled(dates.DAY_FIRST, False, "iso day"),
    "month first": _spelled(dates.MONTH_FIRST, False, "iso day"),
    "day first, timed": _spelled(dates.DAY_FIRST, True, "day first"),
    "month first, timed": _spelled(dates.MONTH_FIRST, True, "month first"),
}
NUMBERS = frozenset(name for name in _READINGS if name.startswith(("integer", "number")))


def readings(date_format: str | None) -> dict[str, Reading]:
    """Return the readings by name, the preferred ones first."""
    if date_format is None:
        return _READINGS
    timed = any(code in date_format for code in ("%H", "%I"))
    told = Reading(_TIME if timed else pa.date32(), r"[^\x00]*\d[^\x00]*", partial(_as_told, date_format=date_format))
    return {"as told": told, **_READINGS}
