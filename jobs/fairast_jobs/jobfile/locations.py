"""Paths and URLs in a job file, and the secrets that go into them."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from fairast_connectors.runtime.errors import InputError

DEFAULT_HISTORY = "fairast-history.db"

_PLACEHOLDER = re.compile(r"\$\{(file:)?([^}]*)\}")
_LOGIN = re.compile(r"(?<=://)[^/?#]*(?=@)")
_CREDENTIAL = re.compile(
    r"://[^/:@]*:(.+)@|[?&;][^=&;]*(?:pass|pwd|token|secret|key|sig|credential|odbc_connect)[^=&;]*=([^&;]+)",
    re.IGNORECASE,
)
_DATABASE_FILE = re.compile(r"((?:sqlite|duckdb)[^:]*:///)(.+)")
_SHORTEST_SECRET = 4
"""Hiding a shorter value would garble every message in which its letters occur."""


@dataclass(frozen=True)
class LocationTemplate:
    """A path or URL as it was written. ``${NAME}`` is an environment variable and ``${file:PATH}`` a file's content."""

    written: str = field(repr=False)
    folder: Path
    """What a relative path is relative to."""

    def __str__(self) -> str:
        """Return the location fit to print or store: with its placeholders, and without a password."""
        return _CREDENTIAL.sub(_masked, self.written)

    def filled(self) -> str:
        """Fill in the placeholders. One that stands for a URL's user or password is escaped."""
        login = _LOGIN.search(_PLACEHOLDER.sub(lambda found: "_" * len(found[0]), self.written))

        def fill(found: re.Match[str]) -> str:
            value = self._look_up(found)
            return quote(value, safe="") if login and login.start() <= found.start() < login.end() else value

        return _PLACEHOLDER.sub(fill, self.written)

    def reveal(self) -> str:
        """Return the location to open: filled in, and absolute if it is a path."""
        text = self.filled()
        if database := _DATABASE_FILE.fullmatch(text):
            return database[1] + str(self.folder / database[2])
        return text if "://" in text else str(self.folder / os.path.expanduser(text))

    def secrets(self) -> set[str]:
        """Return every spelling of what must not be shown."""
        values = {*map(self._look_up, _PLACEHOLDER.finditer(self.written)), *_credentials(self.filled())}
        return {spelling for each in values for spelling in (each, quote(each, safe=""), unquote(each))}

    def _look_up(self, placeholder: re.Match[str]) -> str:
        is_file, name = placeholder.groups()
        try:
            value = (self.folder / name).read_text(encoding="utf-8").rstrip("\r\n") if is_file else os.getenv(name)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "not text")
            raise InputError(f"Cannot read the secret file {name!r} ({cause}).") from None
        if not value:
            what = f"The secret file {name!r} is empty" if is_file else f"The environment variable {name} is not set"
            raise InputError(f"{what}, but {placeholder[0]} needs a value.")
        return value


def hide(text: str, secrets: Iterable[str]) -> str:
    """Blank out the secrets in a message."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def _credentials(url: str) -> list[str]:
    return [found[1] or found[2] for found in _CREDENTIAL.finditer(url)]


def _masked(found: re.Match[str]) -> str:
    part = 1 if found[1] else 2
    start, end = (at - found.start() for at in found.span(part))
    return found[0] if _PLACEHOLDER.fullmatch(found[part]) else f"{found[0][:start]}***{found[0][end:]}"
