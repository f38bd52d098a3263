"""Numbers as people write them: either decimal mark, grouped thousands, currency signs and percentages."""

import pyarrow as pa
import pyarrow.compute as pc

# Leading zeros mark a code, and more than 15 digits an account number. Neither is a number here.
_DIGITS = r"(?:0|[1-9]\d{0,14})"
_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_MINUS = r"[\x{2212}\x{2013}-]"
_CURRENCY = r"(?:(?:us|[acr])?\p{Sc}|usd|eur|gbp|chf)"

PLAIN_INTEGER = rf"-?{_DIGITS}"
PLAIN_NUMBER = rf"[+-]?(?:(?:{_DIGITS}(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)"


def styled(mark: str, whole: bool) -> str:
    """Return the pattern of a lower-case number with this decimal mark."""
    point, separator = (r"\.", ",") if mark == "." else (",", r"\.")
    indian = r"|[1-9]\d?(?:,\d\d){1,5},\d{3}" if mark == "." else ""
    digits = rf"(?:{_DIGITS}|[1-9]\d{{0,2}}(?:(?:{separator}|{_SPACE}|['\x{{2019}}])\d{{3}}){{1,4}}{indian})"
    number = digits if whole else rf"(?:{digits}(?:{point}\d+)?|{point}\d+)"
    before, after = rf"(?:{_CURRENCY}{_SPACE}*)?", rf"(?:{_SPACE}*{_CURRENCY})?"
    sign = rf"(?:\+|{_MINUS})?"
    forms = [
        f"{sign}{before}{number}{after}",
        f"{before}{sign}{number}",
        rf"{before}\({before}{number}{after}\){after}",
        f"{number}-",
    ]
    if not whole:
        forms += [rf"{sign}{number}(?:e[+-]?\d+|{_SPACE}?%)", "[+-]?inf(?:inity)?"]
    return "|".join(forms)


def parse_styled(folded: pa.Array, mark: str, kind: pa.DataType) -> pa.Array:
    """Convert texts that match `styled`. Brackets mean a negative amount, and 12% is 0.12."""
    negative = pc.match_substring_regex(folded, rf"^[^\d]*(?:{_MINUS}|\()|-$")
    bare = pc.replace_substring_regex(folded, rf"{_CURRENCY}|(e[+-]\d)|[^\d{mark}%a-z]", r"\1")
    sizes = pc.replace_substring(pc.replace_substring(bare, ",", "."), "%", "e-2").cast(kind)
    return pc.if_else(negative, pc.negate(sizes), sizes)
