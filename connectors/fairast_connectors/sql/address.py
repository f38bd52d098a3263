"""Where a database is and how to log in, and the means to talk about it without showing a secret."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, make_url
from sqlalchemy.exc import ArgumentError

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import MASK, hide, is_secret_name, shown
from fairast_connectors.sql.dialect import Dialect

PASSWORD_VARIABLE = "FAIRAST_DB_PASSWORD"
_SECOND_AT_SIGN = re.compile(r"[^:]+://[^:/]*:[^@]*@(?![^@]*\?\w+=)[^@]*@")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True, repr=False)
class Address:
    url: URL
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """For the driver's ``connect``."""
    engine: Engine | None = None
    """The user's own, which then makes every connection."""
    secrets: tuple[str, ...] = ()

    @classmethod
    def of(cls, source: str | Engine, arguments: Mapping[str, Any]) -> Address:
        """Secrets are taken from this process's environment, which workers need not share."""
        if isinstance(source, Engine):
            if arguments:
                raise InputError("--connect-args does not apply to an Engine. Give them to create_engine.")
            url, engine = source.url, source
        else:
            url, engine = _parse(source), None
        secrets = [each for name, values in url.normalized_query.items() if is_secret_name(name) for each in values]
        filled = {name: _fill(name, value, secrets) for name, value in arguments.items()}
        return cls(url, filled, engine, tuple(secrets))

    def for_dialect(self, dialect: Dialect) -> Address:
        """Put into the URL what belongs there. Without a password, it takes the one in the environment."""
        if self.engine:
            return self
        arguments = dict(self.arguments)
        options = {name: str(arguments.pop(name)) for name in dialect.url_arguments if name in arguments}
        url = self.url.update_query_dict(options)
        password = arguments.pop("password", url.password)
        if password is None and "password" not in url.query and (url.username or url.host):
            password = os.environ.get(PASSWORD_VARIABLE) or os.environ.get(dialect.password_variable or "")
        return replace(self, url=url.set(password=password), arguments=arguments)

    @property
    def scheme(self) -> str:
        return self.url.get_backend_name()

    def file(self) -> Path:
        """Return the file of an embedded database, which the drivers would create if it were absent."""
        path = Path(self.url.database or "").expanduser()
        if self.url.host or not path.is_file():
            raise InputError(
                f"There is no database file at {self}. "
                f"Write {self.scheme}:///relative/path or {self.scheme}:////absolute/path."
            )
        return path.resolve()

    def scrub(self, error: BaseException | str) -> str:
        """Return a driver's message on one line, without the statement that it quotes or any secret."""
        match getattr(error, "args", ()):
            case (int(), str(words)):  # MySQL's code and message
                error = words
        message = re.split(r"\n+LINE \d|Query was:|In scope SELECT|, query_id=", str(error))[0]
        return " ".join(hide(message, [self.url.password, *self.secrets]).split()).rstrip(".")

    def __repr__(self) -> str:
        # Options are left out whole: drivers accept secrets there under many names.
        url = self.url
        plain = URL.create(url.drivername, url.username, None, url.host, url.port, url.database)
        return shown(plain.render_as_string())


def _parse(text: str) -> URL:
    try:
        # With a bare @ in the password, its tail would pass for the host and be shown.
        if not _SECOND_AT_SIGN.match(text) and shown(text) != MASK:
            return make_url(text)
    except (ArgumentError, ValueError):
        pass
    raise InputError(
        f"The database URL cannot be read. Write it as engine://user@host:port/database and set {PASSWORD_VARIABLE}. "
        "A password inside the URL needs any @ written as %40."
    )


def _fill(name: str, value: Any, secrets: list[str]) -> Any:
    """Put in the variables of a driver argument, and add whatever must stay hidden to ``secrets``."""

    def look_up(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise InputError(f"--connect-args {name} needs the environment variable {found[1]}, which is not set.")
        secrets.append(os.environ[found[1]])
        return os.environ[found[1]]

    if isinstance(value, Mapping):
        return {key: _fill(f"{name}.{key}", each, secrets) for key, each in value.items()}
    if not isinstance(value, str):
        return value
    value = _VARIABLE.sub(look_up, value)
    if is_secret_name(name):
        secrets.append(value)
    return value
