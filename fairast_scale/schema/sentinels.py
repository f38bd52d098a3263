"""Notice codes for 'missing', such as an age of 9999, that the outer ranges of a binned column would swallow."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Codes, Floats

_CODES = [float(stem * length + last) for length in range(2, 9) for stem, last in ("99", "98", "97", "88", "77")]
_ORDINARY = 256
"""Numbers up to this size are not looked at."""
_GAP = 3
"""How many times larger than every other value a code must be."""


@dataclass(frozen=True)
class Large:
    """Stands in a tally for large values in one range, and spells as that range."""

    range: str
    value: float
    """One of the usual codes exactly; anything else rounded up to a power of two, to keep the tally small."""

    def __str__(self) -> str:
        return self.range


def tell_apart(values: Floats, codes: Codes, ranges: Sequence[Any]) -> tuple[Codes, list[Any]]:
    """Move the large values out of their ranges, to entries of their own."""
    at = np.flatnonzero(np.abs(values) > _ORDINARY)
    sizes = np.abs(values[at])
    marks = np.copysign(np.where(np.isin(sizes, _CODES), sizes, np.exp2(np.ceil(np.log2(sizes)))), values[at])
    distinct = np.unique(marks)
    pairs = np.searchsorted(distinct, marks) * len(ranges) + codes[at]
    occurs = np.bincount(pairs) > 0
    codes = codes.copy()
    codes[at] = len(ranges) + np.cumsum(occurs)[pairs] - 1
    used = (divmod(pair, len(ranges)) for pair in np.flatnonzero(occurs).tolist())
    large = [Large(ranges[code], float(distinct[mark])) for mark, code in used]
    return codes, [*ranges, *large]


def sentinel_notes(column: str, counts: Mapping[Any, int]) -> list[str]:
    large = sorted((each for each in counts if isinstance(each, Large)), key=lambda each: each.value)
    rest = max((abs(each.value) for each in large if abs(each.value) not in _CODES), default=_ORDINARY)
    return [
        f"In column {column!r}, {each.value:.0f} ({counts[each]:,} rows) lies far beyond the other values, and was "
        f"counted as {each.range!r}. If it means 'missing', pass --missing '{column}={each.value:.0f}'."
        for each in large
        if abs(each.value) > _GAP * rest
    ]
