"""What a job asks of a database or a table format."""

import hashlib
import json
import os

import pyarrow as pa
import pytest

from fairast_connectors.runtime.errors import InputError
from fairast_jobs.cli.main import fairast as cli
from fairast_jobs.history.views import run_document
from fairast_scale.report.terminal import as_text
from tests.jobs.support import days_ago, decisions, run, save, statuses, write_job
from tests.support import wait_until

WEEK = {"column": "day", "period": "last 7 days"}
BY_MODEL = {"window": WEEK, "for_each": {"column": "model"}}


def rows_read(warehouse):
    """Return how many rows PostgreSQL has read from the table, once the run's sessions have reported them."""
    others = "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    wait_until(lambda: not warehouse.execute(others))
    return warehouse.execute("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'log'")[0][0]


def models(count):
    parts = (decisions(30 + at, day=days_ago(back), model=f"m{at}") for at in range(count) for back in (2, 9))
    return pa.concat_tables(parts)


@pytest.mark.parametrize("search", [False, True])
def test_slices_and_their_baselines_share_their_scans_of_the_table(tmp_path, warehouse, search):
    warehouse.load("log", rows := models(20))
    before = rows_read(warehouse)
    audit, limits = {"decision": "approved", "search": search}, {"selection_rate": {"drift": "previous"}}
    record = run(
        write_job(tmp_path, {"source": warehouse.url, "table": "log", **BY_MODEL, "audit": audit, "limits": limits})
    )
    assert statuses(record) == {f"model=m{at}": "passed" for at in range(20)}
    # Each of the two windows is probed and scanned for its slices, again for their counts, and once for their rows.
    assert 0 < (rows_read(warehouse) - before) / len(rows) <= 10


def test_a_dry_run_prints_statements_that_work_and_reads_no_row(tmp_path, warehouse, capsys):
    warehouse.load("log", models(2))
    save(tmp_path, decisions())
    path = write_job(tmp_path, {"source": warehouse.url, "table": "log", **BY_MODEL}, {"name": "file"})
    audit = ["audit", warehouse.url, "--table", "log", "--decision", "approved", "--favorable", "yes"]
    before = rows_read(warehouse)
    for command in (["run", str(path)], [*audit, "--protected", "sex"]):
        assert not cli([*command, "--dry-run", "--json"], standalone_mode=False)
    assert (rows_read(warehouse), sorted(os.listdir(tmp_path))) == (before, ["job.toml", "log.parquet"])

    of_job, of_audit = map(json.loads, capsys.readouterr().out.replace("]\n[", "]\0[").split("\0"))
    assert (of_job[0], of_job[-1]) == ("-- Scan loans.", "-- Scan file reads no database.")
    assert all(str(days_ago(7)) in each and "model" in each for each in of_job[1:-1])
    for statements, cells in ((of_job[1:-1], 2 * 2 * 2), (of_audit, 2 * 2)):
        assert cells in [len(warehouse.execute(each)) for each in statements]


def test_a_dry_run_of_a_file_is_refused(tmp_path):
    save(tmp_path, decisions())
    with pytest.raises(InputError, match="is none"):
        cli(["audit", str(tmp_path / "log.parquet"), "--protected", "sex", "--dry-run"], standalone_mode=False)


@pytest.mark.parametrize(
    "scan",
    [
        {"window": {**WEEK, "column": "size"}},
        {"window": WEEK, "where": "day > 5"},
        {"for_each": {"column": "model"}},
    ],
)
def test_check_fails_where_the_run_would(tmp_path, warehouse, scan):
    warehouse.load("log", decisions(day=days_ago(2), size=100).append_column("size", pa.array([1.5] * 200)))
    path = write_job(tmp_path, {"source": warehouse.url, "table": "log", **scan})
    with pytest.raises(InputError, match="cannot run as it is"):
        cli(["run", str(path), "--check"], standalone_mode=False)
    assert run(path)["status"] == "failed"


def test_driver_arguments_reach_the_driver_and_their_secrets_nothing_else(tmp_path, warehouse, monkeypatch):
    warehouse.load("log", decisions())
    monkeypatch.setenv("WHO", "from-the-environment")
    (tmp_path / "suffix").write_text("-from-a-file\n")
    arguments = {"application_name": "${WHO}${file:suffix}", "sslpassword": "written-in"}
    query = "SELECT * FROM log WHERE md5(current_setting('application_name')) = '{}'"
    query = query.format(hashlib.md5(b"from-the-environment-from-a-file").hexdigest())
    good = {"source": warehouse.url, "query": query, "connect_args": arguments}
    bad = {**good, "name": "bad", "connect_args": {**arguments, "sslmode": "${WHO}"}}
    assert statuses(run(write_job(tmp_path, good, bad))) == {"loans": "passed", "bad": "failed"}
    stored = (tmp_path / "fairast-history.db").read_text("latin-1")
    assert not [word for word in ("from-the-environment", "from-a-file", "written-in") if word in stored]


def test_the_history_records_the_version_of_a_delta_table_and_a_scan_can_name_one(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    for women in (50, 20):
        deltalake.write_deltalake(tmp_path / "log", decisions(women, day=days_ago(2), model="a"), mode="overwrite")
    latest = {"source": "log", "window": WEEK, "for_each": {"column": "model"}}
    record = run(write_job(tmp_path, latest, {**latest, "name": "first", "source_version": 0}))
    found = [(each["status"], each["steps"][0]["result"]["source_version"]) for each in record["scans"]]
    assert found == [("breached", "1"), ("passed", "0")]
    assert "Table version" in as_text(run_document(record))
