"""Every backend behind the interface of the test servers: `url`, `load` and `execute`."""

import sqlite3
from contextlib import closing

import duckdb
import pyarrow as pa
from sqlalchemy.dialects import registry

# Under names that the connector does not know, two real servers stand in for other warehouses.
registry.register("otherpg", "sqlalchemy.dialects.postgresql.psycopg", "PGDialect_psycopg")
registry.register("othermy", "sqlalchemy.dialects.mysql.pymysql", "MySQLDialect_pymysql")


class Renamed:
    def __init__(self, server, scheme):
        self.url = scheme + server.url[server.url.index(":") :]
        self.load, self.execute = server.load, server.execute


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class SQLite:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def execute(self, *statements):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    def load(self, name, rows):
        """Declare types and spell times as pandas and SQLAlchemy do."""
        declared = {
            "bool": "BOOLEAN",
            "int": "BIGINT",
            "dou": "REAL",
            "float": "REAL",
            "dec": "NUMERIC",
            "date": "DATE",
        }
        declared |= {"timestamp": "TIMESTAMP", "": "TEXT"}
        types = [next(v for k, v in declared.items() if str(kind).startswith(k)) for kind in rows.schema.types]
        as_text = [pa.types.is_temporal(kind) or pa.types.is_decimal(kind) for kind in rows.schema.types]
        cells = [
            [str(value) if text and value is not None else value for value in column.to_pylist()]
            for column, text in zip(rows.columns, as_text, strict=True)
        ]
        columns = ", ".join(f"{quoted(column)} {kind}" for column, kind in zip(rows.column_names, types, strict=True))
        self.execute(f"DROP TABLE IF EXISTS {quoted(name)}", f"CREATE TABLE {quoted(name)} ({columns})")
        with closing(sqlite3.connect(self.path)) as connection, connection:
            marks = ", ".join("?" * len(types))
            connection.executemany(f"INSERT INTO {quoted(name)} VALUES ({marks})", zip(*cells, strict=True))


class DuckDB:
    def __init__(self, path):
        self.path, self.url = path, f"duckdb:///{path}"

    def execute(self, *statements):
        with duckdb.connect(self.path) as connection:
            return [connection.execute(statement).fetchall() for statement in statements][-1]

    def load(self, name, rows):
        with duckdb.connect(self.path) as connection:
            connection.register("incoming", rows)
            connection.execute(f"CREATE OR REPLACE TABLE {quoted(name)} AS FROM incoming")


def in_order(rows):
    """Return an Arrow table's rows as sorted tuples, to compare them whatever their order."""
    return sorted(zip(*(column.to_pylist() for column in rows.columns), strict=True), key=repr)


def read_parts(snapshot):
    return [part(snapshot.schema.names) for part in snapshot.parts]


def sessions(server, running=""):
    """Return the ids of the server's other sessions whose statement holds the given text."""
    if server.scheme == "postgresql":
        others = "SELECT pid, query FROM pg_stat_activity WHERE application_name = 'fairast'"
    else:
        others = "SELECT id, info FROM information_schema.processlist WHERE id <> connection_id()"
    return [session for session, statement in server.execute(others) if running in (statement or "")]


def kill(server, session):
    server.execute(f"SELECT pg_terminate_backend({session})" if server.scheme == "postgresql" else f"KILL {session}")


def change(database, name, rows):
    """Replace a table's rows, without the lock that replacing the table would need."""
    if database.url.startswith(("trino", "duckdb")):
        database.load(name, rows)
    else:
        database.load("replacement", rows)
        database.execute(f"DELETE FROM {name} WHERE 1 = 1", f"INSERT INTO {name} SELECT * FROM replacement")
