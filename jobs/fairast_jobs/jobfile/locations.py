"""Paths and URLs in a job file, and the secrets that go into them."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import is_connection_string, secrets_in, shown

DEFAULT_HISTORY = "fairast-history.db"

_PLACEHOLDER = re.compile(r"\$\{(file:)?([^}]*)\}")
_LOGIN = re.compile(r"(?<=://)[^/?#]*(?=@)")
_DATABASE_FILE = re.compile(r"((?:sqlite|duckdb)[^:]*:///)(.+)")


@dataclass(frozen=True)
class LocationTemplate:
    """A path or URL as it was written. ``${NAME}`` is an environment variable and ``${file:PATH}`` a file's content."""

    written: str = field(repr=False)
    folder: Path
    """What a relative path is relative to."""

    def __str__(self) -> str:
        """Return the location fit to print or store: with its placeholders, and without a password."""
        return shown(self.written, _PLACEHOLDER)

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
        # Taken for a path, a misspelled address would put its password into the name of a file.
        return text if is_connection_string(text) else str(self.folder / os.path.expanduser(text))

    def secrets(self) -> set[str]:
        """Return what must not be shown."""
        return {*map(self._look_up, _PLACEHOLDER.finditer(self.written)), *secrets_in(self.filled())}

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
