"""Time every command through the command line, Python and a job file, from each kind of source.

Usage: python -m benchmarks.interfaces [start-up] [predict=ROWS] [ROWS:SOURCE[,SOURCE...][:COMMAND,...]]...
Sources: parquet, csv, sqlite, duckdb, postgresql, mariadb. The rows are synthetic.
"""

import subprocess
import sys
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pandas as pd
import tomlkit
from pyarrow import csv, parquet

import fairast_scale as fs
from benchmarks.harness import FAIRAST, SCRATCH, lending_folder, report, timed
from fairast_jobs.jobfile.steps import STEPS
from fairast_scale.options import flag
from fairast_scale.synthetic import lending_table
from tests import servers

SETTINGS = {"label": "repaid", "favorable": "yes", "protected": "sex", "privileged": "sex=M", "exclude": "score"}
TODAY = {"decision": "approved"}
OPTIONS = {"profile": {}, "audit": TODAY, "individual": TODAY, "recommend": {"measure": "SP", **TODAY}}


def flags(options):
    return [word for name, value in options.items() for word in (flag(name), value)]


ROLES = flags(SETTINGS)


def run(*command):
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def saved_model():
    path = SCRATCH / "model.json"
    fs.mitigate(
        lending_table(50_000), fs.Spec(**{**SETTINGS, "exclude": ()}), measure="SP", algorithm="Rew"
    ).model.save(path)
    return path


@contextmanager
def source_of(kind, rows):
    """Yield a location, and the options that it needs."""
    folder, path = lending_folder(rows), SCRATCH / f"lending-{rows}.{kind}"
    if kind in ("postgresql", "mariadb"):
        with servers.postgres() if kind == "postgresql" else servers.mariadb() as server:
            server.load("loans", parquet.read_table(folder))
            yield server.url, {"table": "loans"}
        return
    if kind == "csv" and not path.exists():
        csv.write_csv(parquet.read_table(folder), path)
    if kind == "duckdb" and not path.exists():
        with duckdb.connect(path) as connection:
            connection.read_parquet(f"{folder}/*.parquet").create("loans")
    if kind == "sqlite" and not path.exists():
        import sqlite3

        with closing(sqlite3.connect(path)) as connection:
            pd.read_parquet(folder).to_sql("loans", connection, index=False, chunksize=100_000)
    yield {"parquet": (folder, {}), "csv": (path, {})}.get(kind, (f"{kind}:///{path}", {"table": "loans"}))


def through_each_interface(command, location, located):
    """Return the seconds of a cold command line, a call in this process, and a cold job."""
    if command == "predict":
        model, output = saved_model(), SCRATCH / "decisions.parquet"
        cli = timed(lambda: run(*FAIRAST, command, model, location, *flags(located), "--output", output))
        return cli[0], timed(lambda: fs.predict(fs.load_model(model), fs.read(location, **located), output))[0]
    options, job = OPTIONS[command], SCRATCH / "job.toml"
    scan = {"name": "timed", "source": str(location), **located, **SETTINGS, "steps": [command]}
    job.write_text(tomlkit.dumps({"scan": [scan | ({command: options} if options else {})]}))
    ways = (
        lambda: run(*FAIRAST, command, location, *ROLES, *flags(located | options)),
        lambda: STEPS[command].run(fs.read(location, **located), fs.Spec(**SETTINGS), **options),
        lambda: run(*FAIRAST, "run", job),
    )
    return [timed(way)[0] for way in ways]


def matrix(rows, kinds, commands="profile,audit,individual,recommend,predict"):
    for kind in kinds.split(","):
        with source_of(kind, int(rows)) as source:
            cells = [
                " / ".join(f"{each:.2g}" for each in through_each_interface(name, *source))
                for name in commands.split(",")
            ]
        print(f"| {int(rows):,} | {kind} | {' | '.join(cells)} |", flush=True)


def start_up():
    small = lending_folder(1000)
    for arguments, module in (
        (["--help"], "pandas"),
        (["algorithms"], "pandas"),
        (["profile", small, *ROLES], "dask.dataframe"),
        (["audit", small, *ROLES, *flags(TODAY)], "dask.dataframe"),
    ):
        ours, _ = timed(lambda arguments=arguments: run(*FAIRAST, *arguments), repeats=5)
        peer, _ = timed(lambda module=module: run(sys.executable, "-c", f"import {module}"), repeats=5)
        report(f"fairast {arguments[0]}", ours, f"import {module}", peer)


def predict(rows):
    """The peer is a pipeline of the same shape, fitted to give the same decisions."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    model, source, training = fs.load_model(saved_model()), lending_folder(rows), lending_table(50_000).to_pandas()
    numbers, words = (
        [each.name for each in model.encoder.features if each.numerical is kind] for kind in (True, False)
    )
    filled = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    peer = make_pipeline(
        make_column_transformer((filled, numbers), (OneHotEncoder(), words)), LogisticRegression(C=100)
    )
    peer.fit(training, model.predict(training))

    def stock():
        frame = pd.read_parquet(source, columns=["applicant_id", *numbers, *words])
        frame[["applicant_id"]].assign(decision=peer.predict(frame)).to_parquet(SCRATCH / "theirs.parquet")

    repeats = 20 if rows < 10**6 else 1
    ours, theirs = timed(lambda: fs.predict(model, source, SCRATCH / "ours.parquet"), repeats), timed(stock, repeats)
    assert (
        np.mean(np.equal(*(pd.read_parquet(SCRATCH / f"{side}.parquet").decision for side in ("ours", "theirs"))))
        > 0.99
    )
    report(f"predict, {rows:,} rows", ours[0], "pandas and scikit-learn", theirs[0])


if __name__ == "__main__":
    for wanted in sys.argv[1:] or ["start-up", "predict=1000000", "1000:parquet,csv"]:
        if wanted == "start-up":
            start_up()
        elif wanted.startswith("predict="):
            predict(int(wanted.partition("=")[2]))
        else:
            matrix(*wanted.split(":"))
