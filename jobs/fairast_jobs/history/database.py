"""Connect to a history, and bring its tables up to this release."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, column, create_engine, event, func, inspect, make_url, select, table
from sqlalchemy.exc import ArgumentError, DatabaseError, DBAPIError

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.secrets import hide, is_connection_string
from fairast_jobs.history.locks import exclude_other_migrations
from fairast_jobs.history.tables import REVISION, VERSION_TABLE
from fairast_jobs.jobfile.locations import LocationTemplate

CONNECT_SECONDS = 10
BUSY_SECONDS = 60
"""How long a statement waits for a lock on the history's own tables."""
KEEPALIVE_SECONDS = 60


def history_url(location: LocationTemplate) -> URL:
    text = location.reveal()
    if not is_connection_string(text):
        return URL.create("sqlite", database=text)
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return URL.create("sqlite", database=url.database)
    raise InputError(f"A history is a SQLite file or a postgresql:// URL, and {location} is neither.")


def history_file(location: LocationTemplate) -> Path | None:
    """Return the file of a SQLite history."""
    url = history_url(location)
    return Path(str(url.database)) if url.drivername == "sqlite" else None


@contextmanager
def connected(location: LocationTemplate) -> Iterator[Connection]:
    """Hold one connection. It also holds a job's lock, so a run that loses the lock can write no more."""
    url = history_url(location)
    settings = {"connect_timeout": CONNECT_SECONDS, "keepalives_idle": KEEPALIVE_SECONDS}
    engine = create_engine(
        url, poolclass=NullPool, connect_args={"timeout": BUSY_SECONDS} if url.drivername == "sqlite" else settings
    )
    try:
        with engine.connect() as connection:
            event.listen(engine, "do_connect", _refuse_to_reconnect)
            if url.drivername != "sqlite":
                # Else the server keeps the lock of a machine that vanished for two hours.
                connection.execute(select(func.set_config("tcp_keepalives_idle", str(KEEPALIVE_SECONDS), False)))
                connection.execute(select(func.set_config("lock_timeout", f"{BUSY_SECONDS}s", False)))
                connection.commit()
            yield connection
    except DBAPIError as error:
        cause = hide(" ".join(str(error.orig).split()), location.secrets())
        if type(error) is DatabaseError:
            raise InputError(f"{location} is not a readable history ({cause}). Choose another.") from None
        raise RunError(f"Cannot use the history at {location}: {cause}") from None


def _refuse_to_reconnect(*_: object) -> None:
    raise RunError("The connection to the history was lost, and with it the job's lock. Run again.")


def revision(connection: Connection, location: LocationTemplate) -> str | None:
    """Return the version of the tables, or None if there are none yet. One from the future is refused."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    found: str | None = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    if found is not None and found > REVISION:
        raise InputError(
            f"The history at {location} is from a newer release (format {found}; this one reads up to {REVISION}). "
            "It was left untouched. Upgrade fairast-scale."
        )
    return found


def migrate(connection: Connection) -> None:
    """Upgrade the tables in one transaction, so that a crash leaves the old ones."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "fairast_jobs.history:migrations")
    exclude_other_migrations(connection)
    command.upgrade(config, REVISION)
    connection.commit()
