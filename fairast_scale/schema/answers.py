"""The words in which people answer, or decline to answer, a question about who they are."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from fairast_scale.schema.sentinels import far_beyond, is_negative_code, is_usual_code, negative_codes
from fairast_scale.schema.values import NUMBER_BLANKS, is_number

_UNKNOWN = r"""unknown|unkown|unk|undisclosed|unspecified|undeclared|unreported|unstated|unrecorded|unavailable
    |undetermined|unidentified|unanswered|undefined|unobtainable|refused|refusal|withheld|redacted"""
_QUESTION = r"""race|racial|ethnicity|ethnic|origin|sex|sexual|orientation|gender|identity|age|religion|nationality
    |marital|veteran|disability|status|group|category|value|code|data|information|info|answer|response|entry
    |patient|client|applicant|employee|participant|respondent|other|or|and|is|n/a|missing|invalid"""
"""Words that leave "unknown" a non-answer. "Asian, unspecified" and "missing limb" are answers."""
_NON_ANSWER = re.compile(
    rf"""^(n/a|n\.a|null|nil|nan|nat|blank|empty|not\ set|no\ value|tbd|opt(ed)?[\ -]out|no\ co-?applicant)$
    |^(({_QUESTION})\W+)*(({_UNKNOWN})\b|(missing|invalid)(\W+({_QUESTION}))*$)
    |\bno\ (answer|response|reply|data|information|info|record|entry|selection)\b|\bnon-?\ ?response\b
    |(\bnot|n't)\ (self[\ -]?)?identif(y|ied)$
    |\bdid(\ not|n'?t)\ (answer|respond|say|disclose|provide|specify|report|state|indicate)\b
    |\b(not|none)\ (available|applicable|provided|specified|stated|disclosed|reported|known|recorded|collected|given
        |answered|indicated|asked|obtained|documented|entered|determined|ascertained|captured|selected|declared|sure)\b
    |\b(unable\ to|cannot|can't|could\ not)\ (be\ )?(obtain|determine|answer|collect|provide|respond|ascertain|specif)
    |\bdeclined?s?\b|\brefuses?\ to\b|\b(prefers?|preferred|chooses?|chose|rather)\ not\b
    |\b(not|dont)\ (wish|want|know)\b|n't\ (wish|want|know)\b""",
    re.VERBOSE,
)
_MARKS = {*NUMBER_BLANKS - {"na", "none"}, "<na>", "#na"}

_SEXES = ({"f", "female", "woman", "women"}, {"m", "male", "man", "men"})
_YES_NO = ({"y", "yes"}, {"n", "no"})


def is_non_answer(spelling: str) -> bool:
    if spelling in _MARKS or not spelling.strip("-?.*_ \u2013\u2014"):
        return True
    words = spelling.replace("_", " ").replace("\u2019", "'").strip("()[]<>*. ")
    return _NON_ANSWER.search(words) is not None


def short_non_answers(answers: Iterable[str | None]) -> set[str]:
    """`NA` may be Native American, but not among sexes, yes and no, or bands. `U` is unknown among the first two."""
    loose = {_loose(each) for each in answers if each is not None and each not in ("other", *NUMBER_BLANKS)}
    if _question(loose) or any(loose and loose <= side for side in (*_SEXES, *_YES_NO)):
        return {"na", "u"}
    return {"na"} if loose and all(re.search(r"\d", each) for each in loose) else set()


def _question(answers: Collection[str]) -> tuple[set[str], ...]:
    """Return the synonyms of the question whose two answers are both there. `M` alone may be "married" or "mixed"."""
    return next((sides for sides in (_SEXES, _YES_NO) if all(side & set(answers) for side in sides)), ())


def numeric_codes(answers: Collection[str]) -> list[str]:
    """Return the answers that are codes for none: 8888 or -1 among bands or names, or 99 or -9 among 1, 2 and 3."""
    numbers = {float(each): each for each in answers if is_number(each)}
    suspects = [each for each in numbers if is_usual_code(each) or is_negative_code(each)]
    if len(answers) - len(suspects) < 2:
        return []
    if len(suspects) < len(numbers):
        suspects = [*far_beyond(numbers), *negative_codes(np.unique(list(numbers)))]
    return [numbers[each] for each in suspects]


def same_answers(answers: Collection[str]) -> list[list[str]]:
    """Group the spellings of one answer: `F`, `Female` and `Female.`; `African American` and `African-American`."""
    synonyms = {word: min(side) for side in _question(list(map(_loose, answers))) for word in side}
    grouped = defaultdict(list)
    for each in answers:
        grouped[synonyms.get(_loose(each), _loose(each))].append(each)
    return [same for same in grouped.values() if len(same) > 1]


def _loose(spelling: str) -> str:
    """Drop the punctuation between and after words. That in `<25`, `A-` or `1.1` carries meaning."""
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", " ", re.sub(r"(?<=[^\W\d_])[.,;]+$", "", spelling))
