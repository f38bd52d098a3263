"""Real database servers on loopback, each in a temporary folder of its own. Their programs are found on the PATH."""

import os
import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from tests.support import free_port, need, wait_until

USER, DATABASE = "analyst", "warehouse"
PASSWORD = "s3cret/p@ss w0rd"
"""It needs escaping in a URL, as real passwords do."""


class Server(ABC):
    scheme: str
    stop_signal: int
    password = PASSWORD

    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"{self.scheme}://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{DATABASE}"
        # Neither server agrees to run as root.
        self.owner = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        if self.owner:
            shutil.chown(folder, "nobody")

    @abstractmethod
    def create(self):
        """Make the data folder, start the server and add the database."""

    @abstractmethod
    def command(self):
        """Return the command that runs the server in the foreground."""

    @abstractmethod
    def connect(self):
        """Return a DB-API connection that commits every statement."""

    @abstractmethod
    def load(self, name, rows):
        """Store an Arrow table under a name, replacing any table of that name."""

    def execute(self, *statements):
        """Run statements on one connection, and return the rows of the last."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def start(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, **self.owner)
        wait_until(self._ready, 300)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()

    def restart(self):
        """Drop every connection, and come back on the same port with the same data."""
        self.stop()
        self.start()

    def _ready(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(Exception):
            return self.execute("SELECT 1")

    def _run(self, *command, **options):
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, **self.owner, **options)
        assert done.returncode == 0, done.stdout + done.stderr


def _postgres_folder():
    """Debian keeps the server's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


def _mariadb_program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


class Postgres(Server):
    scheme, stop_signal = "postgresql", signal.SIGINT
    settings = ("wal_level=minimal", "max_wal_senders=0")

    def create(self):
        programs, data = _postgres_folder(), self.folder / "data"
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        login = ["-U", USER, "--pwfile", "password", "--auth", "scram-sha-256"]
        self._run(programs / "initdb", "-D", data, *login, "--no-sync", "--encoding", "UTF8", "--no-locale")
        self._run(programs / "postgres", "--single", "-F", "-D", data, "postgres", input=f"CREATE DATABASE {DATABASE}")
        self.start()

    def command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "full_page_writes=off"]
        settings += [*self.settings, f"port={self.port}"]
        return [_postgres_folder() / "postgres", "-D", self.folder / "data", *(f"--{each}" for each in settings)]

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def load(self, name, rows):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(self.url) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, rows, mode="replace")
            connection.commit()


class MariaDB(Server):
    scheme, stop_signal = "mysql", signal.SIGTERM
    _small = ("--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0")

    def create(self):
        install = _mariadb_program("mariadb-install-db")
        self._run(install, "--no-defaults", *self._folders(), "--skip-test-db", "--skip-name-resolve", *self._small)
        (self.folder / "init.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS {DATABASE} CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO '{USER}'@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
        )
        (self.folder / "init.sql").chmod(0o644)
        self.start()

    def _folders(self):
        return [f"--datadir={self.folder / 'data'}", f"--tmpdir={self.folder}"]

    def command(self):
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        setup = [f"--init-file={self.folder / 'init.sql'}", "--skip-name-resolve", "--debug-no-sync"]
        return [_mariadb_program("mariadbd"), "--no-defaults", *self._folders(), *place, *setup, *self._small]

    def connect(self):
        import pymysql

        login = {"user": USER, "password": PASSWORD, "database": DATABASE}
        return pymysql.connect(host="127.0.0.1", port=self.port, **login, autocommit=True, local_infile=True)

    def load(self, name, rows):
        def quoted(word):
            return "`" + word.replace("`", "``") + "`"

        columns = ", ".join(f"{quoted(field.name)} {_mariadb_type(field.type)}" for field in rows.schema)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file:
            for batch in rows.to_batches(100_000):
                file.writelines(pc.binary_join_element_wise(*map(_loadable, batch.columns), "\n", ",").to_pylist())
            file.flush()
            self.execute(
                "SET time_zone = '+00:00'",
                f"DROP TABLE IF EXISTS {quoted(name)}",
                f"CREATE TABLE {quoted(name)} ({columns})",
                f"LOAD DATA LOCAL INFILE '{file.name}' INTO TABLE {quoted(name)} CHARACTER SET utf8mb4 "
                """FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' ESCAPED BY '' LINES TERMINATED BY ',\\n'""",
            )


class MySQL(MariaDB):
    _small = ("--innodb-redo-log-capacity=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0")

    def create(self):
        (self.folder / "init.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS {DATABASE};\n"
            f"CREATE USER IF NOT EXISTS '{USER}'@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            f"GRANT ALL ON *.* TO '{USER}'@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        (self.folder / "init.sql").chmod(0o644)
        self._run(_mysql_program(), "--no-defaults", "--initialize-insecure", *self._folders(), *self._small)
        self.start()

    def command(self):
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        setup = [f"--init-file={self.folder / 'init.sql'}", "--skip-name-resolve", "--mysqlx=OFF", "--skip-log-bin"]
        return [_mysql_program(), "--no-defaults", *self._folders(), *place, *setup, "--local-infile", *self._small]


def _mysql_program():
    """MariaDB installs a link of the same name."""
    found = filter(None, (shutil.which("mysqld", path=folder) for folder in os.get_exec_path()))
    return next((each for each in found if Path(each).resolve().name == "mysqld"), None)


def _loadable(cells):
    """Write cells for LOAD DATA, which reads neither `true` nor a time zone."""
    kind = cells.type
    cells = cells.cast(pa.int8() if kind == pa.bool_() else pa.timestamp("us") if pa.types.is_timestamp(kind) else kind)
    escaped = pc.replace_substring(cells.cast(pa.string()), '"', '""')
    return pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")


def _mariadb_type(kind):
    if pa.types.is_decimal(kind):
        return f"DECIMAL({kind.precision}, {kind.scale})"
    names = {
        pa.types.is_boolean: "BOOLEAN",
        pa.types.is_integer: "BIGINT",
        pa.types.is_float32: "FLOAT",
        pa.types.is_floating: "DOUBLE",
        lambda kind: getattr(kind, "tz", None): "TIMESTAMP(6) NULL",
        pa.types.is_date: "DATE",
        pa.types.is_timestamp: "DATETIME(6)",
    }
    return next((name for matches, name in names.items() if matches(kind)), "VARCHAR(255)")


@contextmanager
def running(kind):
    with tempfile.TemporaryDirectory(prefix="test-server-") as folder:
        server = kind(Path(folder))
        try:
            server.create()
            yield server
        finally:
            server.stop()


def postgres():
    """Run PostgreSQL for the length of a ``with`` block."""
    need(_postgres_folder(), "PostgreSQL is not installed (Debian: postgresql)")
    return running(Postgres)


def mariadb():
    """Run MariaDB for the length of a ``with`` block."""
    need(_mariadb_program("mariadbd"), "MariaDB is not installed (Debian: mariadb-server)")
    return running(MariaDB)


def mysql():
    """Run MySQL for the length of a ``with`` block."""
    need(_mysql_program(), "MySQL is not on the PATH (conda-forge: mysql-server=8)")
    return running(MySQL)
