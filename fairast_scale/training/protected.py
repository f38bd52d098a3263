"""Recognise a column that holds a protected attribute, by its name or by its values, whether or not it was declared.

A wrong guess costs a feature, which the result names and ``--feature`` restores. A missed one gives a model that
decides by sex or race and is called blind. So doubt counts against the column.
"""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from fairast_scale.schema.values import factorize

SEX, RACE, AGE, MARITAL_STATUS = "sex", "race or ethnicity", "age", "marital status"

_NAMES = {
    SEX: r"gender|\b(sex[eo]?|genero|geschlecht|geslacht|(fe)?male|wom[ae]n|salutation|honorific)\b|(?<!es)sex\b",
    "sexual orientation": r"\bsexual(ity)?\b|lgbt",
    RACE: r"ethnic|hispanic|latin[oax]|ancestry|indigenous|\b(race|racial|raza|minority|caste|tribe|bame|urm|rac \d p"
    r"|hisp|skin (colou?r|tone))\b|^(is )?(non )?(black|white|asian|caucasian|african american)( flag| ind)?$",
    AGE: r"\b(dob|yob|bday|years old|age[dp]?|edad|leeftijd|senior citizen|elderly)\b|birth(?! (country|place))"
    r"(?!place)|\bborn\b",
    "religion": r"religio|\b(creed|muslim|jewish|christian|hindu|catholic)\b|^faith$",
    "disability": r"disabilit|handicap|wheelchair|^(is )?disabled( flag| status| ind)?$|^dis$",
    MARITAL_STATUS: r"marital|married|marriage|divorced|widow|\b(civil|family|personal) status\b|^mar$",
    "nationality": r"nationalit|citizen|nativity|immigra|birthplace|\b(native country|country of origin|origin country"
    r"|national origin|birth (country|place)|foreign (worker|born|national)|visa (status|type))\b|^(pobp|cit)$",
    "pregnancy": r"pregnan|maternity",
    "veteran status": r"veteran|\bmilitary (status|service)\b|^mil$",
}
"""Matched against a name's words. The short codes are the US Census's."""

_AGE_OF_A_THING = re.compile(
    r"\b(account|acct|loan|credit|trade|tradeline|line|card|file|vehicle|veh|car|property|home|house|housing|building"
    r"|roof|policy|claim|business|company|firm|device|email|domain|phone|address|product|asset|debt|invoice|ticket"
    r"|oldest|newest|history)s?\b"
)
_PERSON = re.compile(r"\b(applicant|borrower|customer|client|holder|owner|driver|employee|person|member|at)\b|birth")

_VALUES = {
    SEX: r"^((fe)?males?|wom[ae]n|m[ae]n|girl|boy|non-?binary|mrs?\.?|ms\.?|miss|mx|she/her|he/him|hombre|mujer"
    r"|homme|femme|männlich|weiblich|masculino|femenino)$|^(fe)?male\W",
    RACE: r"caucasian|african.american|hispanic|latin[oax]|\basian\b|pacific.islander|american.indian|native.american"
    r"|aboriginal|m[aā]ori\b|^(white|black) (british|african|caribbean|or )",
    MARITAL_STATUS: r"married|divorced|widow|^(husband|wife|spouse|civil partner(ship)?)$",
    "religion": r"^(christian|catholic|protestant|muslim|islam|jewish|judaism|hindu|buddhis[tm]|sikh|atheist)",
    "disability": r"disabilit",
    "nationality": r"citizen|^(permanent resident|foreign.born|immigrant|green card|h-?1b)$",
    "pregnancy": r"pregnant",
    "veteran status": r"veteran",
}
_SHARE_OF_VALUES = 0.3
"""Of the distinct values, so that a job title such as "veteran affairs clerk" decides nothing."""

_COLOUR = re.compile(r"colou?r|paint|list")
_FELONY_OR_MISDEMEANOUR = re.compile(r"charge|offen[cs]e|crime|felony|degree")
_AGE_BAND = re.compile(
    r"^(under|over|less than|greater than|[<>]=?)? ?(\d\d?)( ?(-|to) ?<?(\d\d\d?)|\+| (or|and) \w+)?$"
)
_SHARE = re.compile(r"ratio|pct|percent|ltv|dti|hours|score|term|months")


def protected_attribute(name: str, column: pa.ChunkedArray, *, dates: bool = False) -> str | None:
    """Return the attribute that a feature holds, if any. With ``dates``, its numbers are days since 1970."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)).lower()
    for attribute, pattern in _NAMES.items():
        if re.search(pattern, words) and not (attribute == AGE and _of_a_thing(words)):
            return attribute
    if not pa.types.is_dictionary(column.type):
        return AGE if dates and _are_birth_dates(column.to_numpy()) else None
    return _held_by_values(words, _common_values(column))


def _of_a_thing(words: str) -> bool:
    return bool(_AGE_OF_A_THING.search(words)) and not _PERSON.search(words)


def _common_values(column: pa.ChunkedArray) -> list[str]:
    codes, distinct = factorize(column)
    rows = +Counter(dict(zip(distinct.to_pylist(), np.bincount(codes, minlength=len(distinct)), strict=True)))
    del rows[None]
    return sorted(rows, key=lambda value: (-rows[value], value))[:12]


def _held_by_values(words: str, values: Collection[str]) -> str | None:
    for attribute, pattern in _VALUES.items():
        if sum(bool(re.search(pattern, value)) for value in values) >= max(1, _SHARE_OF_VALUES * len(values)):
            return attribute
    named = set(values) - {"other", "unknown", "u", "o", "x", "n", "mixed"}
    if named in ({"f", "m"}, {"w", "m"}) and not _FELONY_OR_MISDEMEANOUR.search(words):
        return SEX
    if {"white", "black"} <= named <= {"white", "black", "asian", "hispanic"} and not _COLOUR.search(words):
        return RACE
    return AGE if _are_age_bands(named) and not _SHARE.search(words) else None


def _are_age_bands(values: Collection[str]) -> bool:
    """Whether the values are ranges that start in youth and end around retirement, as "<25" to "65+" do."""
    bands = [match for value in values if not value.isdigit() and (match := _AGE_BAND.match(value))]
    starts = [int(band[2]) for band in bands if int(band[2]) > 0]
    return len(bands) >= max(3, len(values) - 1) and 15 <= min(starts, default=0) <= 30 and 45 <= max(starts) <= 85


def could_be_birth_dates(low: float, high: float) -> bool:
    """Whether a range of numbers, read as days since 1970, spans 20 years between 1850 and 2050."""
    return -44_000 < low < high - 7_300 and high < 30_000


def _are_birth_dates(days: np.ndarray) -> bool:
    """Whether the dates span generations and are mostly older than any ledger."""
    years = 1970 + days[np.isfinite(days)] / 365.25
    if not len(years):
        return False
    early, middle, late = np.percentile(years, [5, 50, 95])
    return bool(middle < 2000 and late - early > 20)
