"""Bad input is named, writes fail, and passwords stay hidden."""

import sys

import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_scale.synthetic import lending_table
from tests.databases.conftest import NATIVE
from tests.support import fairast, fairast_json, free_port

ROLES = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]


def refusal(url, **options):
    with pytest.raises(fs.InputError) as caught:
        fs.read(url, **options).to_arrow()
    assert "s3cret" not in str(caught.value)
    return str(caught.value)


def test_mistakes_in_what_to_read(database):
    database.load("few", pa.table({"n": [1]}))
    assert "nowhere" in refusal(database.url, table="nowhere").lower()
    assert "nothing" in refusal(database.url, table="few", where="nothing > 1").lower()
    assert "refused the read" in refusal(database.url, query="SELECT n FROM few WHERE no_such_function(n)")
    assert "Say what to read" in refusal(database.url)
    assert "Say what to read" in refusal(database.url, table="few", query="SELECT 1")
    with pytest.raises(fs.InputError, match="Did you mean 'n'"):
        fs.read(database.url, table="few").to_arrow(["N"])


def test_repeated_column_names(postgres):
    assert "several columns named 'a'" in refusal(postgres.url, query="SELECT 1 AS a, 2 AS a")


@pytest.mark.parametrize("database", [*NATIVE, "trino", "clickhouse", "generic_postgres"], indirect=True)
def test_an_error_late_in_the_result_is_not_taken_for_its_end(database):
    database.load("many", pa.table({"n": range(5_000)}))
    overflow = "SELECT abs(-9223372036854770809 - n) AS m FROM many"
    if database.url.startswith("clickhouse"):  # Its integers wrap around.
        overflow = "SELECT intDiv(1, n - 4999) AS m FROM many"
    assert "refused the read" in refusal(database.url, query=overflow)


WRITERS = {
    "postgresql": "CREATE OR REPLACE FUNCTION wipe() RETURNS int AS 'DELETE FROM kept RETURNING n' LANGUAGE sql",
    "mysql": "CREATE FUNCTION IF NOT EXISTS wipe() RETURNS int MODIFIES SQL DATA BEGIN DELETE FROM kept; RETURN 1; END",
}


def test_a_query_cannot_write(database):
    database.load("kept", pa.table({"n": [1]}))
    for query in (
        "DELETE FROM kept",
        "DELETE FROM kept RETURNING n",
        "SELECT 1; DROP TABLE kept",
        "SELECT 1 AS n) AS a; COMMIT; DELETE FROM kept; COMMIT; SELECT * FROM (SELECT 1 AS n",
    ):
        assert "refused the read" in refusal(database.url, query=query)
    assert database.execute("SELECT n FROM kept") == [(1,)]


@pytest.mark.parametrize("generic", [False, True])
def test_a_function_in_a_query_cannot_write(server, generic):
    server.load("kept", pa.table({"n": [1]}))
    server.execute(WRITERS[server.scheme])
    url = server.url.replace("postgresql:", "otherpg:").replace("mysql:", "othermy:") if generic else server.url
    assert "read only" in refusal(url, query="SELECT wipe() AS n").lower().replace("-", " ")
    assert server.execute("SELECT n FROM kept") == [(1,)]


def test_a_wrong_password_or_port(server):
    wrong = fairast("profile", server.url.replace("s3cret", "s3cret-not"), "--table", "t", *ROLES, expect=2).stderr
    assert "password" in wrong
    assert "s3cret" not in wrong
    assert "refused" in refusal(server.url.replace(str(server.port), str(free_port())), table="t")


@pytest.mark.parametrize("variable", ["FAIRAST_DB_PASSWORD", "the engine's own"])
def test_the_password_may_come_from_the_environment(server, monkeypatch, variable):
    server.load("few", pa.table({"n": [1]}))
    own, alias = {"postgresql": ("PGPASSWORD", "postgres"), "mysql": ("MYSQL_PWD", "mariadb")}[server.scheme]
    monkeypatch.setenv(variable if variable.isupper() else own, server.password)
    assert len(fs.read(f"{alias}://analyst@127.0.0.1:{server.port}/warehouse", table="few").to_arrow()) == 1


def test_a_result_names_its_source_without_the_password(server):
    server.load("loans", lending_table(100))
    result = fairast_json("profile", server.url, "--table", "loans", *ROLES)
    assert result["source"] == f"{server.scheme}://analyst@127.0.0.1:{server.port}/warehouse (loans)"


def test_a_password_among_the_options_stays_hidden(postgres):
    url = f"postgresql://analyst@127.0.0.1:{postgres.port}/warehouse?password=s3cret%2Fp%40ss%20w0rd"
    assert "s3cret" not in fs.read(url, query="SELECT 1 AS n").name
    assert "***" in refusal(url, query=f"SELECT '{postgres.password}'::int")


@pytest.mark.parametrize("url", ["postgresql://me:a@s3cret@127.0.0.1:1/db", "mysql://me:s3cret@127.0.0.1:port/db"])
def test_an_unreadable_url_is_not_repeated(url):
    assert "%40" in refusal(url, table="t")


@pytest.mark.parametrize(
    ("scheme", "module", "package"),
    [
        ("snowflake", "snowflake.connector", "'snowflake-connector-python<5'"),
        ("trino", "trino.sqlalchemy.dialect", "'trino[sqlalchemy]'"),
        ("clickhouse", "clickhouse_connect.cc_sqlalchemy.dialect", "clickhouse-connect"),
        ("databricks", "databricks.sqlalchemy", "databricks-sqlalchemy"),
        ("mssql+pymssql", "pymssql", "pymssql"),
        ("oracle+oracledb", "oracledb", "oracledb"),
    ],
)
def test_a_missing_driver_comes_with_its_install_command(monkeypatch, scheme, module, package):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install {package}" in refusal(f"{scheme}://me:s3cret@127.0.0.1:1/db", table="t")


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_a_missing_file_is_not_created(engine, tmp_path):
    assert "no database file" in refusal(f"{engine}:///{tmp_path}/absent.db", table="t")
    assert not list(tmp_path.iterdir())
    (tmp_path / "junk.db").write_text("not a database\n" * 999)
    assert "database" in refusal(f"{engine}:///{tmp_path}/junk.db", table="t")
