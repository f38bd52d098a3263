"""An Engine from Python, arguments for the driver, names of tables, and dialects that others add."""

import sys
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

import fairast_scale as fs
from fairast_connectors.sql.dialects import BUILT_IN
from fairast_scale.synthetic import lending_table
from tests.audit.frames import assert_close
from tests.databases.engines import in_order
from tests.jobs.support import receiver, run, write_job
from tests.support import fairast

LOANS = lending_table(2_000, decisions=True)
SPEC = fs.Spec(label="repaid", favorable="yes", protected="sex")
DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}


def tables(source):
    return fs.audit(source, SPEC, decision="approved", search=False).to_dict()["tables"]


@pytest.mark.parametrize("database", ["postgres", "mariadb", "mysql", "sqlite", "trino", "clickhouse"], indirect=True)
def test_an_engine_makes_the_connections(database, fetched):
    database.load("engined", LOANS)
    url = sa.make_url(database.url.replace("#", "%23"))
    url = url.set(drivername=DRIVERS.get(url.drivername, url.drivername))
    table = fs.read(sa.create_engine(url), table="engined", where="purpose NOT LIKE '%:x%'")
    assert_close(tables(table), tables(LOANS))
    assert url.drivername == "sqlite" or fetched[-1][1] < 50
    assert in_order(table.to_arrow(["applicant_id", "sex"])) == in_order(LOANS.select(["applicant_id", "sex"]))
    assert "s3cret" not in table.name


@pytest.mark.parametrize("isolation", ["AUTOCOMMIT", "READ COMMITTED"])
def test_an_engines_connections_are_read_only_while_we_have_them_and_no_longer(server, isolation):
    server.load("engined", pa.table({"n": [1]}))
    url = sa.make_url(server.url).set(drivername=DRIVERS[server.scheme])
    engine = sa.create_engine(url, pool_size=1, max_overflow=0, isolation_level=isolation)
    assert len(fs.read(engine, table="engined").to_arrow()) == 1
    with pytest.raises(fs.InputError, match=r"(?i)read.only"):
        fs.read(engine, query="SELECT n FROM engined FOR UPDATE").to_arrow()
    with engine.begin() as connection:
        connection.exec_driver_sql("INSERT INTO engined VALUES (2)")
    assert len(server.execute("SELECT * FROM engined")) == 2
    engine.dispose()


def test_an_engine_may_be_of_a_database_in_memory():
    engine = sa.create_engine("sqlite://")
    LOANS.to_pandas().to_sql("loans", engine, index=False)
    assert_close(tables(fs.read(engine, table="loans")), tables(LOANS))
    assert len(pd.read_sql("loans", engine)) == len(LOANS)


def test_an_engine_is_read_on_a_cluster(postgres, cluster):
    postgres.load("engined", LOANS)
    engine = sa.create_engine(sa.make_url(postgres.url).set(drivername="postgresql+psycopg"), poolclass=sa.NullPool)
    with cluster.client():
        assert len(fs.read(engine, table="engined").to_arrow()) == len(LOANS)


def test_a_drivers_secret_comes_from_the_environment_and_shows_nowhere(server, tmp_path, monkeypatch):
    server.load("engined", LOANS)
    monkeypatch.setenv("VAULT", server.password)
    url = f"{server.scheme}://analyst@127.0.0.1:{server.port}/warehouse"
    roles = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]
    arguments = ["--connect-args", "password=${VAULT}", "--connect-args", "connect_timeout=9"]
    shown = fairast("audit", url, "--table", "engined", *arguments, *roles, "--json").stdout
    scan = {"source": url, "table": "engined", "connect_args": {"password": "${VAULT}"}, "privileged": None}
    [record] = run(write_job(tmp_path, scan))["scans"]
    assert record["steps"][0]["rows"] == len(LOANS)
    name = {"postgresql": '"{}"', "mysql": "`{}`"}[server.scheme].format(server.password)
    with pytest.raises(fs.InputError, match=r"\*\*\*") as caught:
        fs.read(url, query=f"SELECT {name}", connect_args={"password": "${VAULT}"})
    stored = b"".join(each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert "s3cret" not in shown + str(caught.value) + stored.decode(errors="replace")
    with pytest.raises(fs.InputError, match="the environment variable ABSENT"):
        fs.read(url, table="engined", connect_args={"password": "${ABSENT}"})


def test_a_token_reaches_trino_and_its_refusal_is_a_failed_login(monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret.token")
    with receiver() as coordinator:
        coordinator.replies += [(401, {})] * 9
        url = f"trino://analyst@127.0.0.1:{sa.make_url(coordinator.url).port}/lake"
        with pytest.raises(fs.InputError, match="did not accept the login"):
            fs.read(url, table="t", connect_args=["access_token=${TOKEN}", "allow_insecure_auth=true"])
    assert coordinator.requests[0].headers["Authorization"] == "Bearer s3cret.token"


@pytest.mark.filterwarnings("ignore:Passing a key that is not a jwt")
def test_a_key_pair_reaches_snowflakes_connector(snowflake, tmp_path, monkeypatch):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    formats = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048).private_bytes(*formats, serialization.BestAvailableEncryption(b"12345"))
    (tmp_path / "key.p8").write_bytes(key)
    snowflake.load("engined", LOANS)
    url = sa.make_url(snowflake.url)._replace(password=None).render_as_string()
    arguments = [f"private_key_file={tmp_path / 'key.p8'}", "private_key_file_pwd=${PHRASE}"]
    monkeypatch.setenv("PHRASE", "12345")
    assert len(fs.read(url, table="engined", connect_args=arguments).to_arrow()) == len(LOANS)
    monkeypatch.setenv("PHRASE", "54321")
    with pytest.raises(fs.InputError, match="did not accept the login"):
        fs.read(url, table="engined", connect_args=arguments)


@pytest.mark.parametrize(
    ("database", "name"),
    [
        ("trino", "memory.default.engined"),
        ("postgres", "warehouse.public.engined"),
        ("snowflake", "warehouse.PUBLIC.engined"),
    ],
    indirect=["database"],
)
def test_a_table_may_be_named_with_its_catalog(database, name):
    database.load("engined", LOANS)
    assert_close(tables(fs.read(database.url, table=name)), tables(LOANS))


@pytest.mark.parametrize(
    "spelling",
    [
        " {url}",
        "'{url}'",
        "jdbc:postgresql://127.0.0.1:1/db?password=s3cret",
        "host=127.0.0.1 port=1 password=s3cret",
        "postgresql://host=127.0.0.1 port=1 password=s3cret",
    ],
)
def test_a_misspelled_source_does_not_show_its_password(spelling):
    with pytest.raises(fs.InputError) as caught:
        fs.read(spelling.format(url="postgresql://me:s3cret@127.0.0.1:1/db"), table="t")
    assert "s3cret" not in str(caught.value)


PLUGGED_IN = replace(BUILT_IN["postgresql"], name="Other", native=None)


def test_a_package_can_add_a_dialect(generic_postgres, fetched, tmp_path, monkeypatch):
    (tmp_path / "other-1.dist-info").mkdir()
    (tmp_path / "other-1.dist-info/METADATA").write_text("Name: other\nVersion: 1\n")
    (tmp_path / "other-1.dist-info/entry_points.txt").write_text(
        f"[fairast.dialects]\notherpg = {__name__}:PLUGGED_IN\n"
    )
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    generic_postgres.load("engined", LOANS)
    assert_close(tables(fs.read(generic_postgres.url, table="engined")), tables(LOANS))
    assert fetched[-1][1] < 50
