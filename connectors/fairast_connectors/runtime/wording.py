"""Messages are written with the command line's ``--flags``. In Python they name keywords instead."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_QUOTED_OR_FLAG = re.compile(
    r"""`[^`]*` | (?<!\w)'[^']*' | "[^"]*"
    | (?<![\w-]) --(?P<name>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)
      (?:\ (?: (?P<literal>'[^']*' | "[^"]*" | -?\d+(?:\.\d+)?(?![\w,=]\w) | [A-Z]+\b(?![=.]\w))
             | (?P<text>[^\s=]+=\S*[^\s.,;:)] | [\w*]+(?:[.,-]\w+)*(?=\.(?:\s|$)))))?""",
    re.VERBOSE,
)
_NOT_VALUES = {"instead", "too", "out", "again", "alone", "condition", "column", "columns", "twice", "does", "is"}

_naming_flags = False


@contextmanager
def naming_flags() -> Iterator[None]:
    """Leave messages as they were written, in every thread, until the block ends."""
    global _naming_flags
    before, _naming_flags = _naming_flags, True
    try:
        yield
    finally:
        _naming_flags = before


def for_caller(message: str) -> str:
    """Turn ``--bins age=25,40`` into ``bins='age=25,40'``, and ``--no-search`` into ``search=False``."""
    return message if _naming_flags else _QUOTED_OR_FLAG.sub(_keyword, message)


def _keyword(match: re.Match[str]) -> str:
    if match["name"] is None:
        return match[0]
    name, rest = match["name"].replace("-", "_"), match[0][len(match["name"]) + 2 :]
    if name.startswith("no_"):
        return f"`{name[3:]}=False`{rest}"
    if match["literal"]:
        return f"`{name}={match['literal']}`"
    if match["text"] and match["text"] not in _NOT_VALUES:
        return f"`{name}={match['text']!r}`"
    return f"`{name}`{rest}"
