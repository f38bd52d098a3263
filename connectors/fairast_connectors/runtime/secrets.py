"""Keep passwords and tokens out of every message, result and history."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
SHORTEST_SECRET = 4
"""Masking a shorter one wherever its letters occur would garble the message. It is masked in a URL or setting."""

_SECRET_WORD = r"pass|pwd|secret|token|key|sig|credential|auth(?!ent)|odbc_connect"
_SECRET_NAME = rf"[\w.-]*(?:{_SECRET_WORD})[\w.-]*"
_HOST = r"(?:[\w.%~-]*|\[[\w:.%]+\])(?::\d*)?"
_URL = re.compile(rf"[\w+]+://(?:[^:/?]*(?::(?P<password>.*))?@)?{_HOST}(?:,{_HOST})*(?:[/?;].*)?", re.DOTALL)
# A value runs to the next option, so that an unescaped & or ; in it does not show its tail.
_OPTION = re.compile(rf"[?&;]{_SECRET_NAME}=(\{{.*\}}|.+?)(?=[&;][\w.-]+=|$)", re.IGNORECASE | re.DOTALL)
_SETTING = rf"(?:password|passwd|pwd|[\s;?&,{{]['\"]?{_SECRET_NAME})['\"]?\s*[=:]"
_CONNECTION = re.compile(
    rf"""{_SETTING}                         # host=db password=x, and the like in ODBC, JDBC and JSON
    | :.*@ | :// | ^\W*jdbc:                # a URL with a slip in it, or with something around it
    | ^\w+/[^/]+@(?!.*\.(?:[ct]sv|parquet|pq|gz|json|html|xlsx|db)$)   # Oracle's user/password@host
    | ^[^:/]+:\d+:[^:]+:[^:]+:              # a line of .pgpass
    | ^(?:mysql|mariadb)\s.*\s-(?:p|-password)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_IN_MESSAGES = (
    re.compile(r"(:/+[^\s:/@]*:)\S+(?=@)"),
    re.compile(rf"([?&;]{_SECRET_NAME}=)[^\s&;'\"]+", re.IGNORECASE),
    re.compile(r"((?:password|passwd|pwd)\s*=\s*)(?:'[^']*'|\{[^}]*\}|[^\s;&'\"]+)", re.IGNORECASE),
)


def is_secret_name(name: str) -> bool:
    """Whether an option or a driver argument of this name holds a secret."""
    return bool(re.search(_SECRET_WORD, name, re.IGNORECASE))


def is_connection_string(text: str) -> bool:
    """Whether text that is no well-formed URL looks like an attempt at one, or at another way to name a database."""
    return bool(_CONNECTION.search(text))


def shown(location: str, placeholder: re.Pattern[str] | None = None) -> str:
    """Return a path, URL or connection string as it may be printed or stored.

    A well-formed URL loses its password and secret options. Nobody can tell where the secret lies in a misspelled
    one, so that is masked whole. A secret that ``placeholder`` matches only stands for one, and stays.
    """
    skeleton = placeholder.sub(lambda found: "0" * len(found[0]), location) if placeholder else location
    pieces, position = [], 0
    for start, stop in _secret_spans(skeleton):
        if not (placeholder and placeholder.fullmatch(location, start, stop)):
            pieces += [location[position:start], MASK]
            position = stop
    return "".join(pieces) + location[position:]


def secrets_in(location: str) -> set[str]:
    """Return what `shown` masks, for `hide` to look for in messages."""
    return {location[start:stop] for start, stop in _secret_spans(location)}


def hide(message: str, secrets: Iterable[str | None] = ()) -> str:
    """Mask these secrets in every spelling, and any other that a URL or a setting in the message gives away."""
    spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
    for spelling in sorted(spellings, key=len, reverse=True):
        if len(spelling) >= SHORTEST_SECRET:
            message = message.replace(spelling, MASK)
    for pattern in _IN_MESSAGES:
        message = pattern.sub(rf"\1{MASK}", message)
    return message


def _spellings(secret: str) -> Iterator[str]:
    for each in (secret, unquote(secret)):
        yield from (each, quote(each, safe=""), quote_plus(each), repr(each)[1:-1], " ".join(each.split()))


def _secret_spans(location: str) -> list[tuple[int, int]]:
    """Return where the secrets lie, in order."""
    whole = [(0, len(location))]
    url = _URL.fullmatch(location)
    if url is None:
        return whole if is_connection_string(location) else []
    spans = [url.span("password")] if url["password"] else []
    after_login = max(url.end("password"), location.index("://") + 3)
    spans += [found.span(1) for found in _OPTION.finditer(location, after_login)]
    # An @ inside an option's value passes for the end of a password, and leaves the rest of that value in sight.
    straddled = url["password"] and _OPTION.search(url["password"])
    rest = _OPTION.sub("", location[after_login:])
    return whole if straddled or re.search(rf"{_SETTING}|://[^/]*:.*@", rest, re.IGNORECASE) else spans
