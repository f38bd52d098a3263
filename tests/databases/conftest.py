import pytest

from fairast_connectors import table
from fairast_connectors.sql import waiting
from fairast_connectors.sql.session import Session
from tests import servers
from tests.databases import warehouses
from tests.databases.engines import DuckDB, Renamed, SQLite

NATIVE = ["postgres", "mariadb", "mysql", "sqlite", "duck"]
WAREHOUSES = ["trino", "clickhouse", "snowflake"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """With `--dist loadgroup`, only one worker starts each of the heavy engines."""
    for item in items if config.pluginmanager.has_plugin("xdist") else ():
        used = [*item.fixturenames, *map(str, getattr(getattr(item, "callspec", None), "params", {}).values())]
        for engine in set(used) & {"mysql", *WAREHOUSES}:
            item.add_marker(pytest.mark.xdist_group(engine))


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with servers.mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    with servers.mysql() as server:
        yield server


@pytest.fixture(scope="session")
def trino():
    with warehouses.trino() as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse():
    with warehouses.clickhouse() as engine:
        yield engine


@pytest.fixture(scope="session")
def snowflake():
    with warehouses.snowflake() as server:
        yield server


@pytest.fixture
def sqlite(tmp_path):
    return SQLite(tmp_path / "my #1 data.sqlite")


@pytest.fixture
def duck(tmp_path):
    return DuckDB(tmp_path / "o'brien data.duckdb")


@pytest.fixture
def generic_postgres(postgres):
    return Renamed(postgres, "otherpg")


@pytest.fixture
def generic_mariadb(mariadb):
    return Renamed(mariadb, "othermy")


@pytest.fixture(params=NATIVE)
def native(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=WAREHOUSES)
def warehouse(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[*NATIVE, *WAREHOUSES])
def known(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[*NATIVE, *WAREHOUSES, "generic_postgres", "generic_mariadb"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mariadb", "mysql", "duck", *WAREHOUSES])
def counting(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mariadb", "mysql", "trino", "clickhouse"])
def writable(request):
    """Nobody can write to a DuckDB file that is being read, and fakesnow ignores time travel."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mariadb", "mysql"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """A few thousand rows make several parts, and a retry comes at once."""
    monkeypatch.setattr(table, "PART_ROWS", 800)
    monkeypatch.setattr(waiting, "FIRST_WAIT", 0.02)


@pytest.fixture
def fetched(monkeypatch):
    """List the text and the number of rows of every statement that reads from the table."""
    statements, fetch, stream = [], Session.fetch, Session.stream

    def fetching(session, statement, columns):
        rows = fetch(session, statement, columns)
        statements.append((session.source.render(statement), len(rows)))
        return rows

    def streaming(session, statement, columns):
        batches = list(stream(session, statement, columns))
        statements.append((session.source.render(statement), sum(map(len, batches))))
        yield from batches

    monkeypatch.setattr(Session, "fetch", fetching)
    monkeypatch.setattr(Session, "stream", streaming)
    return statements
