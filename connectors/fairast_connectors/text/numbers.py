"""Numbers as people write them: either decimal mark, grouped thousands, currency signs and percentages."""

import string
import unicodedata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.text.notation import COMMA, DECIMAL_MARKS, POINT
from fairast_connectors.text.strings import matching, raw_bytes

LARGEST_EXACT = 1e15
"""More than 15 digits do not fit a float: such a cell is an account number, not an amount."""

_DIGITS = r"0*\d{1,15}"
_EXPONENT = r"e(?:[+-]\d{1,3}|\d\d?)"  # `12e34567` is a hexadecimal identifier.
_SPACES, _APOSTROPHES = " \xa0\u202f\u2009", "'\u2019"
_SIGNS = (
    "".join(each for each in map(chr, range(0x20D0)) if unicodedata.category(each) == "Sc") + "\uffe0\uffe1\uffe5\uffe6"
)
_AROUND = f"{_SIGNS}{_SPACES}{string.ascii_lowercase}()+-\u2212\u2013"
_SPACE = f"[{_SPACES}]"
_MINUS = r"[\x{2212}\x{2013}-]"
_CURRENCY = f"(?:(?:us|[acr])?[{_SIGNS}]|usd|eur|gbp|chf)"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_PROBE = 32

PLAIN = rf"[+-]?(?:(?:{_DIGITS}(?:\.\d*)?|\.\d+)(?:{_EXPONENT})?|inf|infinity)"


def cast_plain(texts: pa.Array) -> tuple[pa.Array, str | None] | None:
    """Read cells such as ``-12.5`` or ``-12,5`` without any pattern, which is ten times as fast.

    Returns the numbers and the decimal mark that they show, or None if the cells need `parse`.
    """
    content = raw_bytes(texts)
    only_digits = _only_digits(content)
    marks = [] if only_digits else [mark for mark in DECIMAL_MARKS if (content == ord(mark)).any()]
    if len(marks) == 2:
        return None
    try:
        # A cast goes on past its first failure, so a few cells are tried first.
        _cast(texts[:_PROBE], marks)
        values = texts.cast(pa.uint64()).cast(pa.float64(), safe=False) if only_digits else _cast(texts, marks)
    except pa.ArrowInvalid:
        return None
    if (np.abs(values.to_numpy(zero_copy_only=False)) >= LARGEST_EXACT).any():
        return None
    if not marks:
        return values, None
    return (values, marks[0]) if _shows_mark(texts[:_PROBE], marks[0]) or _shows_mark(texts, marks[0]) else None


def cast_counts(texts: pa.Array) -> pa.Array | None:
    """Read cells as integers if each is exactly how an integer of up to 15 digits is written, without a sign."""
    content = raw_bytes(texts)
    if not _only_digits(content):
        return None
    try:
        integers = texts.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    values = integers.drop_null().to_numpy()
    n_digits = len(values) + sum(np.count_nonzero(values >= 10**power) for power in range(1, len(str(values.max()))))
    return integers if n_digits == len(content) and values.max() < LARGEST_EXACT else None


def _only_digits(content: Any) -> bool:
    return bool(len(content) and content.min() >= ord("0") and content.max() <= ord("9"))


def _cast(texts: pa.Array, marks: list[str]) -> pa.Array:
    return (pc.replace_substring(texts, COMMA, POINT) if COMMA in marks else texts).cast(pa.float64())


def _shows_mark(texts: pa.Array, mark: str) -> bool:
    marked = texts.filter(pc.match_substring(texts, mark))
    return bool(pc.match_substring_regex(marked, _THOUSANDS).false_count)


def parse(folded: pa.Array) -> list[pa.Array]:
    """Read trimmed, lower-case cells with each of the `DECIMAL_MARKS`. A cell that is no number gives null."""
    truths = pc.index_in(folded, pa.array(["false", "true"], folded.type)).cast(pa.float64())
    plain = pc.coalesce(matching(folded, PLAIN).cast(pa.float64()), truths)
    pointless = pc.if_else(pc.match_substring(folded, POINT), None, plain)
    return [
        pc.coalesce(known, _parse_styled(pc.if_else(known.is_null(), folded, None), mark))
        for mark, known in ((POINT, plain), (COMMA, pointless))
    ]


def _pattern(mark: str) -> str:
    point, separator = (r"\.", ",") if mark == POINT else (",", r"\.")
    indian = r"|[1-9]\d?(?:,\d\d){1,5},\d{3}" if mark == POINT else ""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{separator}|{_SPACE}|[{_APOSTROPHES}])\d{{3}}){{1,4}}"
    number = rf"(?:(?:{_DIGITS}|{grouped}{indian})(?:{point}\d+)?|{point}\d+)"
    before, after = rf"(?:{_CURRENCY}{_SPACE}*)?", rf"(?:{_SPACE}*{_CURRENCY})?"
    sign = rf"(?:\+|{_MINUS})?"
    forms = [
        f"{sign}{before}{number}{after}",
        f"{before}{sign}{number}",
        rf"{before}\({before}{number}{after}\){after}",
        f"{number}-",
        f"{sign}{number}(?:{_EXPONENT}|{_SPACE}?%)",
    ]
    return "|".join(forms)


def _parse_styled(folded: pa.Array, mark: str) -> pa.Array:
    """Brackets mean a negative amount, and 12% is 0.12."""
    styled = matching(folded, _pattern(mark))
    if styled.null_count == len(styled):
        return pa.nulls(len(styled), pa.float64())
    negative = pc.match_substring_regex(styled, rf"^[^\d]*(?:{_MINUS}|\()|-$")
    # Plain replacements are several times faster than one by a pattern.
    bare = pc.utf8_trim(styled, _AROUND)
    content = raw_bytes(bare).tobytes()
    separators = dict.fromkeys(_SPACES + _APOSTROPHES + (COMMA if mark == POINT else POINT), "")
    for old, new in (*separators.items(), (COMMA, POINT), ("%", "e-2")):
        bare = pc.replace_substring(bare, old, new) if old.encode() in content else bare
    sizes = bare.cast(pa.float64())
    return pc.if_else(negative, pc.negate(sizes), sizes)
