"""Time and weigh reads from real databases, against pandas, Dask and connectorx.

python -m benchmarks.databases load postgres 1000000      # also: mariadb
python -m benchmarks.databases audit postgres 10000000
python -m benchmarks.databases score trino 10000000       # also: postgres, clickhouse
python -m benchmarks.databases memory sqlite 20000000     # also: postgres, mariadb, duckdb

Each starts a server and fills it with synthetic rows. To use a filled one, pass its URL in place of the engine.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import connectorx
import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow.compute as pc
import sqlalchemy as sa
from adbc_driver_sqlite import dbapi as sqlite
from dask.system import CPU_COUNT

import fairast_scale as fs
from benchmarks.harness import FAIRAST, report, timed, watched
from fairast_connectors.columns import is_text
from fairast_connectors.sql.session import Session
from fairast_scale.synthetic import lending_table
from tests import servers
from tests.databases import warehouses
from tests.support import Cluster

ROLES = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]
PEERS = ["connectorx", "pandas", "dask"]


def fill(server: Any, rows: int) -> str:
    """Load 12 mixed columns, with the primary key that the partitioning peers need. Return the table's name."""
    name = f"loans_{rows}"
    server.load(name, lending_table(rows, seed=7))
    analyse = f"VACUUM ANALYZE {name}" if server.scheme == "postgresql" else f"ANALYZE TABLE {name}"
    server.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (applicant_id)", analyse)
    return name


def fill_file(engine: str, path: str, rows: int) -> None:
    name, table = f"loans_{rows}", lending_table(rows, seed=7)
    if engine == "duckdb":
        with duckdb.connect(path) as connection:
            connection.from_arrow(table).create(name)
    else:
        with sqlite.connect(path) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest(name, table)
            connection.commit()


@contextmanager
def filled(engine: str, rows: int) -> Iterator[str]:
    if "://" in engine:
        yield engine
    elif engine in ("sqlite", "duckdb"):
        with tempfile.TemporaryDirectory() as folder:
            fill_file(engine, f"{folder}/loans.db", rows)
            yield f"{engine}:///{folder}/loans.db"
    else:
        with getattr(servers, engine)() as server:
            fill(server, rows)
            yield server.url


def with_driver(url: str) -> str:
    return url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")


def load(url: str, rows: int, peers: list[str]) -> None:
    name = f"loans_{rows}"
    query = f"SELECT * FROM {name}"
    split = {"partition_on": "applicant_id", "partition_num": CPU_COUNT} if url.startswith("postgresql") else {}
    # From its default five rows, Dask takes a nullable column for plain integers, and fails.
    by_dask = {"npartitions": max(CPU_COUNT, rows // 500_000), "head_rows": 1_000}
    reads = {
        "connectorx": lambda: connectorx.read_sql(url, query, return_type="arrow", **split),
        "pandas": lambda: pd.read_sql(query, sa.create_engine(with_driver(url))),
        "dask": lambda: dd.read_sql_table(name, with_driver(url), "applicant_id", **by_dask).compute(),
    }
    ours, answer = timed(lambda: fs.read(url, table=name).to_arrow(), 3)
    expected = len(answer), pc.sum(answer["credit_score"]).as_py()
    for peer in peers:
        del answer
        seconds, answer = timed(reads[peer], 3 if peer == "connectorx" else 1)
        assert (len(answer), answer["credit_score"].to_numpy().sum()) == expected
        report(f"Load {rows:,} rows", ours, peer, seconds)


def audit(url: str, rows: int) -> None:
    name = f"loans_{rows}"
    spec = fs.Spec(label="homeowner", favorable=True, favorable_decision="yes", protected=["sex", "ethnicity"])

    def by_pandas() -> pd.Series:
        frame = pd.read_sql(f"SELECT sex, ethnicity, homeowner, repaid FROM {name}", sa.create_engine(with_driver(url)))
        return frame.groupby(list(frame.columns)).size()

    ours, result = timed(lambda: fs.audit(fs.read(url, table=name), spec, decision="repaid").to_dict(), 3)
    peer, counts = timed(by_pandas)
    [by_sex] = (each for each in result["tables"] if each["by"] == ["sex"])
    for group in by_sex["groups"]:
        own = counts[group["values"]["sex"]]
        assert abs(group["selection_rate"] - own[:, :, "yes"].sum() / own.sum()) < 1e-12
    report(f"Audit {rows:,} rows", ours, "read_sql and groupby", peer)
    roles = ["--label", "homeowner", "--favorable", "true", "--decision", "repaid", "--favorable-decision", "yes"]
    command = [*FAIRAST, "audit", url, "--table", name, *roles, "--protected", "sex", "--protected", "ethnicity"]
    print(f"The command, with its start-up: {watched(command)[0]:.3g} s")


class LargeTrino(warehouses.Trino):
    java, memory = ("-Xmx10G", "-XX:+UseG1GC"), "4GB"


SEED_ROWS = 20_000
COPIES = {
    "postgres": ("generate_series(0, {0} - 1) AS copies (copy)", "random()", ""),
    "trino": ("UNNEST(sequence(0, {0} - 1)) AS copies (copy)", "random()", ""),
    "clickhouse": (
        "(SELECT number AS copy FROM numbers({0})) AS copies",
        "randCanonical()",
        "ENGINE = MergeTree ORDER BY ()",
    ),
}
"""For each engine: a table of numbers, a random number, and how the table is stored."""


def multiply(database: Any, engine: str, rows: int) -> None:
    """Fill `scored` with copies of a few rows, each with a fresh identifier and a score that no other row has."""
    seed = lending_table(SEED_ROWS, seed=7, decisions=True)
    database.load("seed", seed)
    copies, random, storage = COPIES[engine]
    fresh = {"applicant_id": f"applicant_id + {SEED_ROWS} * copy", "score": f"0.99 * score + 0.01 * {random}"}
    if engine == "clickhouse":
        # Its usual types: a column is nullable only if it has NULLs, and categories are dictionaries.
        for name in seed.column_names:
            value = fresh.get(name, name) if seed[name].null_count else f"assumeNotNull({fresh.get(name, name)})"
            fresh[name] = f"toLowCardinality({value})" if is_text(seed[name].type) else value
    columns = ", ".join(f"{fresh.get(name, name)} AS {name}" for name in seed.column_names)
    source = f"seed CROSS JOIN {copies.format(rows // SEED_ROWS)}"
    database.execute(f"CREATE TABLE scored {storage} AS SELECT {columns} FROM {source}")
    if engine == "postgres":
        database.execute("VACUUM ANALYZE scored", "CHECKPOINT")


def score(engine: str, rows: int) -> None:
    """Time the default audit of a continuous score with a cut-off, which has AUC, calibration and subgroups too."""
    starters = {"postgres": servers.postgres, "clickhouse": warehouses.clickhouse}
    with starters[engine]() if engine in starters else warehouses.trino(LargeTrino) as database:
        multiply(database, engine, rows)
        moved: list[int] = []

        def counting(session: Session, *arguments: Any, read: Any = Session._read) -> Iterator[Any]:
            for batch in read(session, *arguments):
                moved.append(len(batch))
                yield batch

        def by_pandas() -> pd.Series:
            connection = sa.create_engine(with_driver(database.url))
            frame = pd.read_sql("SELECT sex, ethnicity, repaid, score FROM scored", connection)
            return frame.groupby(["sex", "ethnicity", "repaid", frame["score"] >= 0.5]).size()

        def ours() -> dict[str, Any]:
            moved.clear()
            spec = fs.Spec(label="repaid", favorable="yes", protected=["sex", "ethnicity"])
            return fs.audit(fs.read(database.url, table="scored"), spec, score="score", cutoff=0.5).to_dict()

        with mock.patch.object(Session, "_read", counting):
            seconds, result = timed(ours, 2)
        print(f"{engine}: {seconds:.3g} s, {sum(moved):,} rows moved, {sum(moved) / rows:.2%} of the table", flush=True)
        peer, counts = timed(by_pandas)
    [by_sex] = (each for each in result["tables"] if each["by"] == ["sex"])
    for group in by_sex["groups"]:
        own = counts[group["values"]["sex"]]
        assert abs(group["selection_rate"] - own[:, :, True].sum() / own.sum()) < 1e-12
    report(f"Audit a score of {rows:,} rows", seconds, "read_sql and groupby", peer)


def memory(url: str, rows: int, on_cluster: bool) -> None:
    command, others = [*FAIRAST, "profile", url, "--table", f"loans_{rows}", *ROLES, "--json"], []
    with Cluster() if on_cluster else nullcontext() as cluster:
        if cluster:
            command += ["--scheduler", cluster.address]
            others = [process.pid for process in (cluster.scheduler, *cluster.workers)]
        seconds, peaks, output = watched(command, others)
    assert json.loads(output)["rows"] == rows
    print(f"Profile {rows:,} rows: {seconds:.3g} s, peak {sum(peaks):.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["load", "audit", "score", "memory"])
    parser.add_argument("engine")
    parser.add_argument("rows", type=int)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--cluster", action="store_true", help="weigh a scheduler and two workers too")
    given = parser.parse_args()
    if given.job == "score":
        score(given.engine, given.rows)
        return
    with filled(given.engine, given.rows) as url:
        if given.job == "load":
            load(url, given.rows, given.peers)
        elif given.job == "audit":
            audit(url, given.rows)
        else:
            memory(url, given.rows, given.cluster)


if __name__ == "__main__":
    main()
