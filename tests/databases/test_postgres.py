"""Page ranges under one exported snapshot."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.aggregation import GroupBy
from fairast_connectors.runtime.tasks import compute
from fairast_connectors.sql.drivers import postgres as backend
from fairast_connectors.sql.spool import Spooled
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.databases.engines import in_order, read_parts, sessions
from tests.support import wait_until

N = 6_000
NUMBERS = f"SELECT n, CASE WHEN n % 9 = 0 THEN md5(n::text) END AS key FROM generate_series(1, {N}) AS n"


def numbers(url, **options):
    """Return the sorted numbers that were read, the parts' sizes, and whether the parts were ranges."""
    with fs.read(url, **options).open(["n"]) as snapshot:
        parts = read_parts(snapshot)
        ranged = not isinstance(snapshot.parts[0], Spooled)
    return sorted(pa.concat_tables(parts)["n"].to_pylist()), list(map(len, parts)), ranged


@pytest.fixture
def shapes(postgres):
    postgres.execute(
        'DROP SCHEMA IF EXISTS "Risk.EU" CASCADE',
        'CREATE SCHEMA "Risk.EU"',
        'SET search_path = "Risk.EU"',
        f"CREATE TABLE keyless AS {NUMBERS}",
        "CREATE VIEW viewed AS TABLE keyless",
        "CREATE MATERIALIZED VIEW stored AS TABLE keyless",
        "CREATE TABLE parent (LIKE keyless) PARTITION BY RANGE (n)",
        "CREATE TABLE small PARTITION OF parent FOR VALUES FROM (0) TO (900)",
        "CREATE TABLE rest PARTITION OF parent FOR VALUES FROM (900) TO (9000) PARTITION BY HASH (key)",
        *(f"CREATE TABLE rest{at} PARTITION OF rest FOR VALUES WITH (MODULUS 2, REMAINDER {at})" for at in (0, 1)),
        "INSERT INTO parent TABLE keyless",
    )
    return postgres.url


@pytest.mark.parametrize("name", ["keyless", "stored", "parent", "viewed"])
def test_any_relation_is_cut_into_parts(shapes, name):
    found, sizes, ranged = numbers(shapes, table=f'"Risk.EU".{name}')
    assert found == list(range(1, N + 1))
    assert max(sizes) < 1_200
    assert ranged == (name != "viewed")


@pytest.mark.parametrize(
    ("where", "rows", "in_ranges"),
    [
        ("n > 1000 AND (key IS NULL OR lower(key) LIKE '%')", N - 1000, True),
        ("n = 5", 1, False),
        ("n > 1000 AND now() IS NOT NULL", N - 1000, False),
        ("n > 1000 AND 'today'::date IS NOT NULL", N - 1000, False),
    ],
)
def test_only_a_broad_and_repeatable_condition_is_read_in_ranges(shapes, where, rows, in_ranges):
    found, _, ranged = numbers(shapes, table='"Risk.EU".keyless', where=where)
    assert (len(found), ranged) == (rows, in_ranges)


def test_a_partition_attached_during_the_read_stays_out(shapes, postgres):
    with fs.read(shapes, table='"Risk.EU".parent').open(["n"]) as snapshot:
        postgres.execute('CREATE TABLE "Risk.EU".late AS SELECT 9000 AS n, NULL::text AS key')
        before = read_parts(snapshot)
        postgres.execute(
            'ALTER TABLE "Risk.EU".parent ATTACH PARTITION "Risk.EU".late FOR VALUES FROM (9000) TO (9999)'
        )
        assert read_parts(snapshot) == before


def test_a_table_under_writes_is_read_at_one_moment(server):
    """Every transaction moves money, and replaces an account, so only a true state adds up."""
    server.load("accounts", pa.table({"n": range(N), "balance": [100] * N}))
    stop, commits = threading.Event(), []

    def write():
        while not stop.is_set():
            at = len(commits)
            server.execute(
                "BEGIN",
                f"UPDATE accounts SET balance = balance + 1 - 2 * (n % 2) WHERE n % 20 IN ({at % 19}, {at % 19 + 1})",
                f"INSERT INTO accounts SELECT n + {N}, balance FROM accounts WHERE n = {at}",
                f"DELETE FROM accounts WHERE n = {at}",
                "COMMIT",
            )
            commits.append(at)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            wait_until(lambda: commits)
            reads = [fs.read(server.url, table="accounts").to_arrow().to_pydict() for _ in range(3)]
        finally:
            stop.set()
        writing.result()
    for read in reads:
        assert sorted(read["n"]) == list(range(min(read["n"]), min(read["n"]) + N))
        assert sum(read["balance"]) == 100 * N
    assert min(reads[0]["n"]) < min(reads[-1]["n"])


def test_counts_and_ranges_share_the_snapshot(postgres):
    postgres.load("shared", pa.table({"n": [1] * N}))
    with fs.read(postgres.url, table="shared").open(["n"]) as snapshot:
        [first] = snapshot.aggregate([GroupBy(())])
        postgres.execute("DELETE FROM shared")
        assert snapshot.aggregate([GroupBy(())]) == [first]
        assert sum(map(len, read_parts(snapshot))) == first.totals[0][0].as_py() == N
    wait_until(lambda: not sessions(postgres))


def test_a_read_gives_way_to_a_migration_that_waits_for_it(postgres, monkeypatch):
    monkeypatch.setattr(backend, "RANGE_LOCK_SECONDS", 0.1)
    postgres.load("migrated", pa.table({"n": range(N)}))
    migrations = []

    def read_during_migration(snapshot):
        assert len(snapshot.parts) > 1
        if not migrations:
            migrations.append(pool.submit(postgres.execute, "ALTER TABLE migrated ADD extra int"))
            wait_until(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        return sum(map(len, read_parts(snapshot)))

    with ThreadPoolExecutor(1) as pool:
        assert fs.read(postgres.url, table="migrated").scan(["n"], read_during_migration) == N
        migrations[0].result()


def test_no_more_connections_read_than_allowed(postgres, monkeypatch):
    postgres.load("capped", pa.table({"n": range(N)}))
    fetch, reading, seen = backend.Adbc.fetch, set(), []

    def watched(*arguments):
        reading.add(threading.get_ident())
        seen.append(len(reading))
        try:
            return fetch(*arguments)
        finally:
            reading.remove(threading.get_ident())

    monkeypatch.setattr(backend.Adbc, "fetch", watched)
    with dask.config.set(num_workers=8):
        assert len(fs.read(postgres.url, table="capped", connections=2).to_arrow()) == N
    assert max(seen) == 2
    assert numbers(postgres.url, table="capped", connections=1)[2] is False


def test_workers_get_the_password_from_the_client_and_show_it_nowhere(postgres, cluster, monkeypatch):
    postgres.load("secret", pa.table({"n": range(N)}))
    monkeypatch.setenv("PGPASSWORD", postgres.password)
    table = fs.read(f"postgresql://analyst@127.0.0.1:{postgres.port}/warehouse", table="secret")
    with cluster.client() as client, table.open(["n"]) as snapshot:
        tasks = snapshot.map(in_order, ["n"])
        assert sum(map(len, compute(tasks, "Reading"))) == N
        shown = repr(
            [table, [dict(each.dask) for each in tasks], client.get_worker_logs(), client.get_scheduler_logs()]
        )
    assert "s3cret" not in shown


def test_recommend_runs_from_postgres_on_two_workers(postgres, cluster):
    rows = lending_table(3_000)
    postgres.load("applicants", rows)
    options = {"measure": "SP", "algorithm": ["Rew", "TO", "CR"]}
    with cluster.client():
        ranged = fs.recommend(fs.read(postgres.url, table="applicants"), LENDING_SPEC, **options).to_dict()
    local = fs.recommend(rows, LENDING_SPEC, **options).to_dict()
    assert ranged["rows_used"] == len(rows)
    assert [each["algorithm"] for each in ranged["recommendations"]] == [
        each["algorithm"] for each in local["recommendations"]
    ]
    assert ranged["recommendations"][0]["measures"]["SP"] == pytest.approx(
        local["recommendations"][0]["measures"]["SP"]
    )
