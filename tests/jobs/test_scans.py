import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

import fairast_scale as fs
from fairast_scale.synthetic import lending_table, write_lending_table
from tests.jobs.support import DAY, EXAMPLES, alerts, days_ago, decisions, run, save, statuses, write_job
from tests.servers import mariadb
from tests.support import fairast, free_port

WEEK = {"column": "day", "period": "last 7 days"}


@pytest.mark.parametrize(
    ("women", "code", "words"), [(40, 0, "passed"), (39, 3, "0.78 for sex=F; it must be at least")]
)
def test_exactly_four_fifths_passes_and_less_exits_3(tmp_path, women, code, words):
    save(tmp_path, decisions(women))
    assert words in fairast("run", write_job(tmp_path), expect=code).stdout


def test_a_failed_scan_exits_1_and_stops_no_other(tmp_path):
    save(tmp_path, decisions(20))
    path = write_job(
        tmp_path, {"name": "gone", "source": "gone.parquet"}, {"name": "typo", "audit": {"decision": "aproved"}}, {}
    )
    record = json.loads(fairast("run", path, "--json", expect=1).stdout)
    assert statuses(record) == {"gone": "failed", "typo": "failed", "loans": "breached"}
    assert "Did you mean 'approved'?" in record["scans"][1]["error"]


def test_a_step_gives_what_the_python_call_gives_and_reports_it(tmp_path):
    save(tmp_path, decisions(30))
    (scan,) = run(write_job(tmp_path, output={"reports": "out"}))["scans"]
    spec = fs.Spec(favorable="yes", protected="sex", privileged={"sex": "M"})
    expected = fs.audit(tmp_path / "log.parquet", spec, decision="approved", search=False)
    assert scan["steps"][0]["result"] == expected.to_dict()
    page, figures = (Path(each).read_text() for each in scan["reports"])
    assert (page, json.loads(figures)) == (expected.to_html(), expected.to_dict())


def test_reports_that_cannot_be_written_fail_the_scan_but_lose_no_result(tmp_path):
    save(tmp_path, decisions(30))
    record = run(write_job(tmp_path, output={"reports": "log.parquet/out"}))
    assert alerts(record) == [("failure", "loans", "scan"), ("breach", "loans", "impact_ratio")]
    assert record["scans"][0]["steps"][0]["rows"] == 200


def only_the_accepted_are_labelled():
    table = decisions()
    return table.append_column("repaid", pa.array((["yes"] * 40 + ["no"] * 10 + [None] * 50) * 2))


@pytest.mark.parametrize(
    ("table", "scan"),
    [
        (pa.concat_tables([decisions(0, 0), pa.table({"sex": [None], "approved": ["yes"]}, decisions().schema)]), {}),
        (decisions()[98:], {}),
        (decisions()[98:], {"limits": {"disparities": {"max": 0}}}),
        (decisions(), {"limits": {"tpr_gap": {"max": 0.05}}}),
        (only_the_accepted_are_labelled(), {"label": "repaid", "limits": {"tpr_gap": {"max": 0.05}}}),
    ],
    ids=["no known group is selected", "one group is tiny", "nothing to test", "no labels", "labels for one decision"],
)
def test_an_undefined_measure_is_never_a_pass(tmp_path, table, scan):
    save(tmp_path, table)
    record = run(write_job(tmp_path, scan))
    assert (record["status"], record["scans"][0]["checks"][0]["status"]) == ("breached", "undefined")


@pytest.mark.parametrize("more", [{}, {"for_each": {"column": "model"}}])
def test_an_empty_window_is_never_a_pass_even_without_limits(tmp_path, more):
    save(tmp_path, decisions(day=days_ago(50), model="a"))
    record = run(write_job(tmp_path, {"window": WEEK, "limits": None, **more}))
    assert (record["status"], statuses(record)) == ("breached", {"loans": "empty"})


def test_dates_as_text_count_only_in_iso_form(tmp_path):
    save(tmp_path, decisions(day="2025-12-31T23:59:59"), decisions(day="2025/01/31"))
    record = run(write_job(tmp_path, {"window": WEEK}), as_of=date(2026, 1, 2))
    assert record["scans"][0]["steps"][0]["rows"] == 200


def test_a_gap_counts_in_either_direction(tmp_path):
    save(tmp_path, decisions(20).append_column("repaid", pa.array(["yes", "no"] * 100)))
    (check,) = run(write_job(tmp_path, {"label": "repaid", "limits": {"tpr_gap": {"max": 0.1}}}))["scans"][0]["checks"]
    assert check["message"] == "tpr_gap is 0.3 for sex=F; it must be at most 0.1."


AWKWARD = ["a", "A", "1.1", "1.10", "o'brien \\", "x' OR '1'='1", "../50% :b {c}", "é", "e", None]
COLUMN = 'the "model" `id`'


@pytest.fixture(scope="module")
def jobs_mariadb():
    with mariadb() as server:
        server.execute("SET GLOBAL time_zone = '+09:00'")
        yield server


@pytest.fixture(params=["parquet", "sqlite", "duckdb", "postgresql", "mariadb"])
def store(request, tmp_path):
    """Return a function that stores a table, and gives the keys of a scan that reads it."""

    def in_sqlite(rows):
        with closing(sqlite3.connect(tmp_path / "log.db")) as database:
            rows.to_pandas().to_sql(
                "log", database, index=False, dtype={COLUMN: "TEXT COLLATE NOCASE", "day": "TIMESTAMP"}
            )

    def in_duckdb(rows):
        with duckdb.connect(tmp_path / "log.db") as database:
            database.from_arrow(rows).create("log")

    def on_server(rows):
        server = request.getfixturevalue("warehouse" if request.param == "postgresql" else "jobs_mariadb")
        server.load("log", rows)
        if request.param == "mariadb" and pa.types.is_timestamp(rows["day"].type):
            server.execute("SET time_zone = '+00:00'", "ALTER TABLE log MODIFY day TIMESTAMP")
        return {"source": server.url, "table": "log"}

    if request.param == "parquet":
        return lambda rows: save(tmp_path, rows) or {}
    if write := {"sqlite": in_sqlite, "duckdb": in_duckdb}.get(request.param):
        return lambda rows: write(rows) or {"source": f"{request.param}:///log.db", "table": "log"}
    return on_server


def test_windows_and_slices_pick_exactly_their_rows_from_every_source(tmp_path, store):
    parts = [
        decisions(20, 20, 40 + at, day=DAY - timedelta(days=back), region=region, **{COLUMN: value})
        for at, value in enumerate(AWKWARD)
        for back, region in ((0, "n"), (1, "n"), (1, "w"), (7, "s"), (8, "s"))
    ]
    source = store(pa.concat_tables(parts, promote_options="default"))
    scan = {
        **source,
        "where": "region = 'n' OR region = 's' -- mainland",
        "window": WEEK,
        "for_each": {"column": COLUMN},
    }
    record = run(write_job(tmp_path, scan, output={"reports": "out", "formats": ["json"]}), as_of=DAY)
    found = {each["slice"]: each["error"] or each["steps"][0]["rows"] for each in record["scans"]}
    assert found == {f"{COLUMN}={value or 'null'}": 4 * (40 + at) for at, value in enumerate(AWKWARD)}
    assert len(list(tmp_path.glob("out/job/*/loans/*/audit.json"))) == len(AWKWARD)


def test_timestamps_with_a_zone_are_cut_at_the_jobs_midnight(tmp_path, store):
    # The clocks went forward in New York on March 8th, so that day had 23 hours.
    edges = [datetime(2026, 3, 8, 5, tzinfo=UTC), datetime(2026, 3, 9, 4, tzinfo=UTC)]
    times = [edge - timedelta(seconds=before) for edge in edges for before in (1, 0)]
    source = store(pa.concat_tables(decisions(size=100 << at, day=time) for at, time in enumerate(times)))
    scan = {**source, "window": {"column": "day", "period": "previous day", "lag": "1 day"}}
    record = run(write_job(tmp_path, scan, schedule={"timezone": "America/New_York"}), as_of=DAY)
    assert record["scans"][0]["steps"][0]["rows"] == 400 + 800


def test_numbers_slice_a_csv_file_and_overrides_apply_to_their_slice_alone(tmp_path):
    rows = pa.concat_tables(decisions(30, model=number, day=days_ago(2)) for number in (1, 2, 3))
    csv.write_csv(rows, tmp_path / "log.csv")
    lenient = {"limits": {"impact_ratio": {"min": 0.5}}}
    each = {"column": "model", "ignore": [3], "overrides": {"2": lenient, "22": lenient}}
    record = run(write_job(tmp_path, {"source": "log.csv", "window": WEEK, "for_each": each}))
    assert statuses(record) == {"model=1": "breached", "model=2": "passed", "model=22": "missing"}


@pytest.mark.parametrize(("cells", "distributed"), [(10, False), (30_000, False), (30_000, True)])
def test_a_slice_gives_what_its_where_condition_gives_however_slices_are_batched(
    tmp_path, monkeypatch, request, cells, distributed
):
    monkeypatch.setattr("fairast_jobs.scanning.slices.BATCH_CELLS", cells)
    write_lending_table(tmp_path / "log", 5000, decisions=True)
    parquet.write_table(lending_table(50, decisions=True), tmp_path / "log" / "more.parquet")
    scan = {"source": "log", "label": "repaid", "steps": ["profile", "audit"], "for_each": {"column": "purpose"}}
    place = {"scheduler": request.getfixturevalue("cluster").address} if distributed else {}
    slices = run(write_job(tmp_path, scan, **place))["scans"]
    spec = fs.Spec(label="repaid", favorable="yes", protected="sex", privileged={"sex": "M"})
    assert len(slices) == 5
    for each in slices:
        rows = fs.read(tmp_path / "log", where="purpose = '{}'".format(each["slice"].removeprefix("purpose=")))
        expected = [fs.audit(rows, spec, decision="approved", search=False), fs.profile(rows, spec)]
        assert [step["result"] for step in each["steps"]] == [result.to_dict() for result in expected]


def test_both_ways_to_store_an_accent_are_one_slice(tmp_path, store):
    halves = (
        decisions(women, day=DAY, **{COLUMN: name}) for women, name in ((50, "Qu\u00e9bec"), (10, "Que\u0301bec"))
    )
    (scan,) = run(write_job(tmp_path, {**store(pa.concat_tables(halves)), "for_each": {"column": COLUMN}}))["scans"]
    assert (scan["slice"], scan["status"], scan["steps"][0]["rows"]) == (f"{COLUMN}=Qu\u00e9bec", "breached", 400)


def test_the_history_holds_no_identifier_of_a_person(tmp_path):
    rows = lending_table(600, decisions=True)
    save(tmp_path, rows.append_column("email", pa.array(f"person{at // 2}@example.com" for at in range(600))))
    pairs = {"label": "repaid", "id": "email", "individual": {"evidence": 5}}
    record = run(write_job(tmp_path, pairs, {"name": "b", "for_each": {"column": "email"}}, output={"reports": "out"}))
    assert "would name people" in record["scans"][1]["error"]
    assert b"@example.com" not in (tmp_path / "fairast-history.db").read_bytes()
    assert "@example.com" in next(tmp_path.glob("out/**/individual.json")).read_text()


@pytest.mark.parametrize("cells", [10, 1_000_000])
def test_the_slices_of_a_csv_file_keep_their_spelling(tmp_path, monkeypatch, cells):
    monkeypatch.setattr("fairast_jobs.scanning.slices.BATCH_CELLS", cells)
    models = {"1.1": 60, "1.10": 30, "07": 50, "7": 50, "NA": 50}
    rows = pa.concat_tables(decisions(women, model=model) for model, women in models.items())
    csv.write_csv(rows, tmp_path / "log.csv", csv.WriteOptions(quoting_style="none"))
    record = run(write_job(tmp_path, {"source": "log.csv", "for_each": {"column": "model", "ignore": [1.10, 7]}}))
    found = {each["slice"]: each["error"] or (each["status"], each["steps"][0]["rows"]) for each in record["scans"]}
    assert found == {
        f"model={name}": ("breached" if name == "1.10" else "passed", 200) for name in models.keys() - {"7"}
    }


def test_a_slice_whose_scores_all_miss_the_cutoff_neither_fails_the_job_nor_passes(tmp_path):
    scores = {"a": [0.2, 0.8], "b": [0.1, 0.3]}
    save(tmp_path, *(decisions(model=name).append_column("score", pa.array(own * 100)) for name, own in scores.items()))
    record = run(write_job(tmp_path, {"audit": {"score": "score", "cutoff": 0.5}, "for_each": {"column": "model"}}))
    assert (record["status"], statuses(record)) == ("breached", {"model=a": "passed", "model=b": "empty"})


def test_too_many_slices_are_refused(tmp_path):
    save(tmp_path, decisions(size=2000).append_column("person", pa.array(range(4000))))
    assert "at most 1,000 values" in run(write_job(tmp_path, {"for_each": {"column": "person"}}))["scans"][0]["error"]


def test_a_scan_keeps_its_first_radius_and_scaling_until_its_settings_change(tmp_path):
    def measure(seed, **changes):
        save(tmp_path, lending_table(400, seed))
        scan = {"label": "repaid", "steps": ["individual"], "limits": None, **changes}
        result = run(write_job(tmp_path, scan))["scans"][0]["steps"][0]["result"]
        return result["radius"], result["scaling"], result["pairs"]

    first, second, changed = measure(1), measure(2), measure(2, exclude=["age"])
    assert first[:2] == second[:2]
    assert first[2] != second[2]
    assert changed[0] != first[0]


def test_the_models_example(tmp_path, monkeypatch, warehouse, hook):
    rows, rng = lending_table(40_000, bias=0, decisions=True), np.random.default_rng(0)
    rows = rows.append_column("model", pa.array(rng.choice(["auto", "home"], len(rows))))
    warehouse.load(
        "decisions", rows.append_column("decided_on", pa.array(map(days_ago, rng.integers(0, 220, len(rows)).tolist())))
    )
    for name, value in {
        "WAREHOUSE_URL": warehouse.url,
        "HISTORY_URL": warehouse.url,
        "SLACK_WEBHOOK": hook.url,
    }.items():
        monkeypatch.setenv(name, value)
    record = run(shutil.copy(EXAMPLES / "models.toml", tmp_path))
    assert statuses(record) == {"model=auto": "passed", "model=home": "passed", "errors": "passed"}
    assert [each["steps"][0]["result"]["audited"]["cutoff"] for each in record["scans"]] == [0.6, 0.6, 0.5, 0.5, 0.5]


def test_check_tries_every_connection_and_writes_nothing(tmp_path, hook):
    save(tmp_path, decisions(day=DAY))
    good = {"output": {"reports": "out"}, "notify": {"webhooks": [hook.url], "metrics_file": "job.prom"}}
    fairast("run", write_job(tmp_path, {"window": WEEK}, **good), "--check")
    scans = [{"audit": {"decision": "aproved"}}, {"name": "b", "source": "gone.csv"}]
    closed = f"127.0.0.1:{free_port()}"
    bad = {"output": {"history": f"postgresql://me@{closed}/x"}, "notify": {"webhooks": [f"http://{closed}/x"]}}
    complaint = fairast("run", write_job(tmp_path, *scans, **bad), "--check", expect=2).stderr
    assert all(words in complaint for words in ("mean 'approved'?", "scan b:", "webhook 1:", "Cannot use the history"))
    assert (sorted(os.listdir(tmp_path)), hook.requests) == (["job.toml", "log.parquet"], [])
