"""Locks, time limits, grants and logins: each ends the read, and gives its own cause."""

import signal
import sqlite3
import threading
from contextlib import closing, contextmanager

import duckdb
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors import sql
from fairast_scale.synthetic import lending_table
from tests.databases.engines import sessions
from tests.jobs.support import run, write_job
from tests.support import fairast, wait_until

LOANS = lending_table(2_000, decisions=True)
SPEC = fs.Spec(label="repaid", favorable="yes", protected="sex")
ROLES = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]


@contextmanager
def locked(database):
    if database.url.startswith("sqlite"):
        connection, commands = sqlite3.connect(database.path), ["BEGIN EXCLUSIVE"]
    elif database.url.startswith("postgresql"):
        connection, commands = database.connect(), ["BEGIN", "LOCK TABLE guarded"]
    else:
        connection, commands = database.connect(), ["LOCK TABLES guarded WRITE"]
    with closing(connection):
        for command in commands:
            connection.cursor().execute(command)
        yield


@pytest.mark.parametrize("database", ["postgres", "mariadb", "mysql", "sqlite"], indirect=True)
def test_a_locked_table_ends_the_read(database):
    database.load("guarded", LOANS)
    table = fs.read(database.url, table="guarded", lock_timeout=0.1)
    with locked(database):
        for read in (
            table.to_arrow,
            lambda: fs.audit(table, SPEC, decision="approved"),
            lambda: fs.read(database.url, table="guarded", lock_timeout=0.1),
        ):
            with pytest.raises(fs.RunError, match=r"Table 'guarded' in .* is locked by another session.*lock_timeout"):
                read()


def test_a_job_on_a_locked_table_fails_without_being_told_how_long_to_wait(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(sql, "LOCK_SECONDS", 0.1)
    postgres.load("guarded", LOANS)
    with locked(postgres):
        [scan] = run(write_job(tmp_path, {"source": postgres.url, "table": "guarded"}))["scans"]
    assert scan["status"] == "failed"
    assert "is locked by another session" in scan["error"]


def test_a_duckdb_file_that_is_being_written_is_locked(duck):
    duck.load("guarded", LOANS)
    with duckdb.connect(duck.path):
        done = fairast("profile", duck.url, "--table", "guarded", "--lock-timeout", "0.1", *ROLES, expect=1)
    assert "is locked by another session" in done.stderr


_JOIN = "SELECT count(*) AS n FROM guarded a, guarded b, guarded c, guarded endless "
_JOIN += "WHERE a.age + b.age + c.age > endless.age"
SLOW = {
    "postgresql": "SELECT 1 AS n FROM pg_sleep(600) AS endless",
    "mysql": _JOIN,
    "trino": _JOIN,
}


def slow_query(database):
    """Return a query that takes for ever to give its rows, but not to give none."""
    database.load("guarded", LOANS)
    if database.url.startswith("clickhouse"):  # It works out a scalar subquery just to name the columns.
        return "SELECT 'F' AS sex, toString(sum(sipHash64(number))) AS repaid FROM numbers(1e12) AS endless"
    slow = SLOW[database.url.partition(":")[0]]
    return f"SELECT sex, repaid FROM guarded WHERE age + ({slow}) > 0"


def running(database):
    if database.url.startswith("trino"):
        statements = database.execute("SELECT query FROM system.runtime.queries WHERE state = 'RUNNING'")
    elif database.url.startswith("clickhouse"):
        statements = database.execute("SELECT query FROM system.processes")
    else:
        return sessions(database, "endless")
    return [each for [each] in statements if "endless" in each and "LIMIT 0" not in each]


@pytest.mark.parametrize("database", ["postgres", "mariadb", "mysql", "trino", "clickhouse"], indirect=True)
def test_a_database_that_sends_nothing_is_given_up_on(database):
    table = fs.read(database.url, query=slow_query(database), query_timeout=3)
    with pytest.raises(fs.RunError, match=r"sent nothing for 3 s.*query_timeout"):
        table.to_arrow()
    wait_until(lambda: not running(database))


@pytest.mark.parametrize("database", ["postgres", "mariadb", "mysql", "trino", "clickhouse"], indirect=True)
def test_ctrl_c_cancels_the_statement_on_the_server(database):
    table = fs.read(database.url, query=slow_query(database))

    def press_ctrl_c():
        wait_until(lambda: running(database))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        fs.audit(table, SPEC)
    wait_until(lambda: not running(database))


@pytest.mark.parametrize(
    ("database", "arguments"),
    [
        ("postgres", {"options": "-c statement_timeout=1000"}),
        ("mariadb", {"init_command": "SET max_statement_time = 1"}),
        ("mysql", {"init_command": "SET max_execution_time = 1000"}),
        ("trino", {"session_properties": '{"query_max_execution_time": "3s"}'}),
    ],
    indirect=["database"],
)
def test_the_servers_own_time_limit_is_not_blamed_on_the_query(database, arguments):
    table = fs.read(database.url, query=slow_query(database), connect_args=arguments)
    with pytest.raises(fs.RunError, match="ended the statement at its own time limit"):
        fs.audit(table, SPEC)


@pytest.fixture(params=["postgres", "mariadb", "mysql", "trino"])
def intern(request):
    """The URL of an account that may read every column of a table but `ssn`."""
    database = request.getfixturevalue(request.param)
    database.load("granted", LOANS.append_column("ssn", pa.array(range(len(LOANS)))))
    if request.param != "trino":
        user, login = ("intern", "PASSWORD") if request.param == "postgres" else ("intern@'127.0.0.1'", "IDENTIFIED BY")
        database.execute(
            f"DROP USER IF EXISTS {user}",
            f"CREATE USER {user} {login} '{database.password}'",
            f"GRANT SELECT ({', '.join(LOANS.column_names)}) ON granted TO {user}",
        )
    return database.url.replace("analyst", "intern")


def test_an_account_with_column_grants_reads_the_columns_that_it_may(intern):
    table = fs.read(intern, table="granted")
    assert len(table.to_arrow()) == len(LOANS)
    for exclude in ((), "ssn"):
        spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude=exclude)
        assert fs.audit(table, spec, decision="approved", search_rows=500).to_dict()["rows"] == len(LOANS)
    with pytest.raises(fs.InputError, match="The account may not read a column 'ssn'"):
        fs.audit(table, SPEC, decision="ssn")
    with pytest.raises(fs.InputError, match="The account may not read this"):
        fs.read(intern, query="SELECT ssn FROM granted")


def test_a_failed_login_is_not_blamed_on_the_server(server):
    with pytest.raises(fs.InputError, match="did not accept the login"):
        fs.read(server.url.replace("s3cret", "wrong"), table="t")
