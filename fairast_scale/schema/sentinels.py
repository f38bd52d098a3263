"""Notice the codes that stand for 'missing' among numbers, such as an age of 9999 or a decile of -1."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Floats

_REPEATED = [float(digit * length) for length in range(4, 11) for digit in "123456"]
_CODES = [float(stem * length + last) for length in range(1, 10) for stem, last in ("99", "98", "97", "88", "77")]
_ORDINARY = 256
"""Numbers up to this size are not looked at in a binned column."""
_FACTOR = 3
"""How many times larger than every other value a code must be, where their spacing is unknown."""


def is_usual_code(number: float) -> bool:
    """Whether a number, with either sign, is one of 99, 998, 8888, 1111 and their like."""
    return abs(number) in _CODES or abs(number) in _REPEATED


def is_negative_code(number: float) -> bool:
    return number < 0 and (number in range(-9, 0) or is_usual_code(number))


def codes_among(values: Any) -> list[float]:
    """Return the usual codes that stand apart from the other values. A sample will do, with both extremes."""
    distinct = np.unique(np.asarray(values, np.float64))
    high = _high_codes(distinct)
    rest = distinct[: len(distinct) - len(high)]
    return [*(negative_codes(rest) or [-each for each in _high_codes(-rest[::-1])]), *high]


def _high_codes(distinct: Floats) -> list[float]:
    start = len(distinct)
    while start > 1 and distinct[start - 1] > 0 and is_usual_code(distinct[start - 1]):
        start -= 1
    for at in range(start, len(distinct)):
        if _stands_apart(distinct[at], distinct[:at]):
            return list(distinct[at:].tolist())
    return []


def _stands_apart(code: float, below: Floats) -> bool:
    if code > _FACTOR * np.abs(below).max():
        return True
    # 99 is as likely a real score, age or percentage.
    gap, widest = code - below[-1], np.diff(below).max(initial=0)
    return bool(code > 100 and widest and gap > 2 * widest and gap > 0.1 * (below[-1] - below[0]))


def negative_codes(distinct: Floats) -> list[float]:
    """-1 to -9 are codes where nothing else is negative, unless they belong to a scale such as -2, -1, 0, 1, 2."""
    negative, rest = distinct[distinct < 0], distinct[distinct >= 0]
    if len(rest) < 2 or not all(map(is_negative_code, negative)):
        return []
    symmetric = np.array_equal(distinct, -distinct[::-1])
    consecutive = len(negative) > 1 and rest[0] == 0 and negative[0] == -len(negative)
    return [] if symmetric or consecutive else list(negative.tolist())


def far_beyond(values: Collection[float], least_rest: float = 0) -> list[float]:
    """Return the usual codes that are several times the size of every other value."""
    rest = max([least_rest, *(abs(each) for each in values if not is_usual_code(each))])
    return sorted(each for each in values if abs(each) > _FACTOR * rest > 0)


@dataclass(frozen=True)
class Large:
    """Stands in a tally for large or negative values in one range of a binned column, and spells as that range."""

    range: str
    value: float
    """One of the usual codes exactly; anything else rounded up to a power of two, to keep the tally small."""

    def __str__(self) -> str:
        return self.range


def tell_apart(values: Floats, codes: Codes, ranges: Sequence[Any]) -> tuple[Codes, list[Any]]:
    """Move the large and the negative values out of their ranges, to entries of their own."""
    at = np.flatnonzero((values > _ORDINARY) | (values < 0))
    sizes = np.abs(values[at])
    exact = np.isin(sizes, [*range(1, 10), *_CODES, *_REPEATED])
    marks = np.copysign(np.where(exact, sizes, np.exp2(np.ceil(np.log2(np.maximum(sizes, 16))))), values[at])
    distinct = np.unique(marks)
    pairs = np.searchsorted(distinct, marks) * len(ranges) + codes[at]
    occurs = np.bincount(pairs) > 0
    codes = codes.copy()
    codes[at] = len(ranges) + np.cumsum(occurs)[pairs] - 1
    used = (divmod(pair, len(ranges)) for pair in np.flatnonzero(occurs).tolist())
    large = [Large(ranges[code], float(distinct[mark])) for mark, code in used]
    return codes, [*ranges, *large]


def codes_among_large(tallied: Collection[Any]) -> list[float]:
    values = {each.value for each in tallied if isinstance(each, Large)}
    negative = [each for each in values if each < 0]
    return [*far_beyond(values, _ORDINARY), *(negative if all(map(is_negative_code, negative)) else ())]
