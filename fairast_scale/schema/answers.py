"""The words in which people answer, or decline to answer, a question about who they are."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from fairast_scale.schema.sentinels import far_beyond, is_usual_code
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

_SYNONYMS = [{"f", "female", "woman", "women"}, {"m", "male", "man", "men"}, {"y", "yes"}, {"n", "no"}]
_SEXES = {*_SYNONYMS[0], *_SYNONYMS[1], "non binary", "nonbinary", "x"}
_YES_NO = {*_SYNONYMS[2], *_SYNONYMS[3]}


def is_non_answer(spelling: str) -> bool:
    if spelling in _MARKS or not spelling.strip("-?.*_ \u2013\u2014"):
        return True
    words = spelling.replace("_", " ").replace("\u2019", "'").strip("()[]<>*. ")
    return _NON_ANSWER.search(words) is not None


def na_is_unknown(answers: Iterable[str | None]) -> bool:
    """`NA` may be Native American, but not among sexes, among yes and no, or among bands of age."""
    others = {_loose(each) for each in answers if each is not None and each not in ("other", *NUMBER_BLANKS)}
    return bool(others) and (others <= _SEXES or others <= _YES_NO or all(re.search(r"\d", each) for each in others))


def numeric_codes(answers: Collection[str]) -> list[str]:
    """Return the answers that are codes for none: 8888 among bands or names, or 99 among 1, 2 and 3."""
    numbers = {float(each): each for each in answers if is_number(each)}
    suspects = [each for each in numbers if is_usual_code(each)]
    if len(answers) - len(suspects) < 2:
        return []
    return [numbers[each] for each in (suspects if len(suspects) == len(numbers) else far_beyond(numbers))]


def same_answers(answers: Collection[str]) -> list[list[str]]:
    """Group the spellings of one answer: `F`, `Female` and `Female.`; `African American` and `African-American`."""
    loose = {each: _loose(each) for each in answers}
    # Among other answers, `M` may be "married" or "mixed", and `N` "Native".
    if set(loose.values()) - {"other"} <= _SEXES or set(loose.values()) <= _YES_NO:
        loose = {each: next((min(same) for same in _SYNONYMS if key in same), key) for each, key in loose.items()}
    grouped = defaultdict(list)
    for each, key in loose.items():
        grouped[key].append(each)
    return [same for same in grouped.values() if len(same) > 1]


def _loose(spelling: str) -> str:
    """Drop the punctuation between and after words. That in `<25`, `A-` or `1.1` carries meaning."""
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W\d_])", " ", re.sub(r"(?<=[^\W\d_])[.,;]+$", "", spelling))
