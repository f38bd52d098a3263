"""A database URL, and the means to talk about it without showing a secret."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import MASK, hide, is_secret_name, shown

PASSWORD_VARIABLE = "FAIRAST_DB_PASSWORD"
_OWN_VARIABLES = {"postgresql": "PGPASSWORD", "postgres": "PGPASSWORD", "mysql": "MYSQL_PWD", "mariadb": "MYSQL_PWD"}
_SECOND_AT_SIGN = re.compile(r"[^:]+://[^:/]*:[^@]*@(?![^@]*\?\w+=)[^@]*@")


@dataclass(frozen=True, repr=False)
class Address:
    url: URL

    @classmethod
    def parse(cls, text: str) -> Address:
        """Read a URL. One with no password takes it from this process's environment, which workers need not share."""
        try:
            # With a bare @ in the password, its tail would pass for the host and be shown.
            url = None if _SECOND_AT_SIGN.match(text) or shown(text) == MASK else make_url(text)
        except (ArgumentError, ValueError):
            url = None
        if url is None:
            raise InputError(
                "The database URL cannot be read. Write it as engine://user@host:port/database "
                f"and set {PASSWORD_VARIABLE}. A password inside the URL needs any @ written as %40."
            )
        if url.password is None and "password" not in url.query and (url.username or url.host):
            variables = (PASSWORD_VARIABLE, _OWN_VARIABLES.get(url.get_backend_name(), PASSWORD_VARIABLE))
            url = url.set(password=next(filter(None, map(os.environ.get, variables)), None))
        return cls(url)

    @property
    def engine(self) -> str:
        return self.url.get_backend_name()

    def file(self) -> Path:
        """Return the file of an embedded database, which the drivers would create if it were absent."""
        path = Path(self.url.database or "").expanduser()
        if self.url.host or not path.is_file():
            raise InputError(
                f"There is no database file at {self}. "
                f"Write {self.engine}:///relative/path or {self.engine}:////absolute/path."
            )
        return path.resolve()

    def scrub(self, error: BaseException | str) -> str:
        """Return a driver's message on one line, without the statement that it quotes or any secret."""
        match getattr(error, "args", ()):
            case (int(), str(words)):  # MySQL's code and message
                error = words
        message = re.split(r"\n+LINE \d|Query was:", str(error))[0]
        options = self.url.normalized_query
        secrets = [self.url.password, *(each for key in options if is_secret_name(key) for each in options[key])]
        return " ".join(hide(message, secrets).split()).rstrip(".")

    def __repr__(self) -> str:
        # Options are left out whole: drivers accept secrets there under many names.
        url = self.url
        plain = URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
        return shown(plain.render_as_string())
