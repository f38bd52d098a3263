import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.exc import DBAPIError

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_jobs.cli.main import fairast as cli
from fairast_jobs.history import migrations
from fairast_jobs.history.store import open_history
from fairast_jobs.history.tables import REVISION, VERSION_TABLE, metadata
from fairast_jobs.jobfile.locations import LocationTemplate
from tests.jobs.support import alerts, decisions, run, save, write_job
from tests.support import FAIRAST, fairast

FIXTURES = Path(__file__).parent / "histories"


@pytest.fixture
def history(capsys, tmp_path, monkeypatch):
    """Run `fairast history` in the test's folder, and return what it prints."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        cli(["history", *map(str, arguments)], standalone_mode=False)
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return command


def opened(place):
    return open_history(LocationTemplate(str(place), Path.cwd()), create=True)


def test_the_migrations_build_the_tables_that_the_code_uses(history_place):
    assert ScriptDirectory(Path(migrations.__file__).parent).get_current_head() == REVISION
    with opened(history_place) as store:
        context = MigrationContext.configure(store.connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize("format", range(1, int(REVISION) + 1))
def test_a_history_from_every_release_opens_and_carries_on(tmp_path, history, format):
    """Each fixture is a dump of a job that passed and then breached. None is ever edited."""
    with closing(sqlite3.connect(tmp_path / "fairast-history.db")) as database:
        database.executescript((FIXTURES / f"{format:04}.sql").read_text())
    before = (tmp_path / "fairast-history.db").read_bytes()
    assert [each["status"] for each in history("--json")] == ["breached", "passed"]
    assert "impact_ratio is 0.6 for sex=F" in history("show", 2, "--html", "run.html")
    assert "sex=F" in history("plot")
    assert (tmp_path / "fairast-history.db").read_bytes() == before
    first = history("show", 1, "--json")
    save(tmp_path, decisions())
    record = run(write_job(tmp_path, {"limits": {"impact_ratio": {"min": 0.8, "drift": 1}}}))
    assert (record["id"], record["status"], alerts(record)) == (3, "passed", [("recovery", "loans", "impact_ratio")])
    assert history("compare", "--json")["notes"] == []
    assert history("show", 1, "--json") == first


def test_a_history_from_a_newer_release_is_refused_untouched(tmp_path):
    file = tmp_path / "fairast-history.db"
    with opened(file) as store, store.connection.begin():
        store.connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '0099'")
    before = file.read_bytes()
    for command in (["run", write_job(tmp_path)], ["history"]):
        assert "newer release" in fairast(*command, expect=2, cwd=tmp_path).stderr
    assert file.read_bytes() == before


def test_what_is_no_history_is_refused(tmp_path, history):
    with pytest.raises(InputError, match="There is no history"):
        history()
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").write_text("not a database " * 20)
    with pytest.raises(InputError, match="not a readable history"):
        history("--history", "notes.txt")
    with pytest.raises(InputError, match=r"mysql://me:\*\*\*@127.0.0.1/x is neither"):
        history("--history", "mysql://me:secret@127.0.0.1/x")


def test_runs_are_listed_shown_compared_and_plotted(tmp_path, history, history_place):
    path = write_job(tmp_path, output={"history": history_place})
    for women in (50, 48, 20):
        save(tmp_path, decisions(women))
        run(path)
    job = ("--job", path)
    assert [(each["id"], each["status"]) for each in history(*job, "--last", 2, "--json")] == [
        (3, "breached"),
        (2, "passed"),
    ]

    latest = history("show", *job, "--json")
    assert (latest["id"], latest["scans"][0]["steps"][0]["rows_used"]) == (3, 200)
    assert latest["settings"]["scans"]["loans"]["audit"]["decision"] == "approved"
    assert "fairast-scale" in latest["versions"]
    assert "loans, audit" in history(*job, "show", 1)

    def moved(*runs):
        changes = history("compare", *runs, *job, "--json")["changes"]
        return {(each["measure"], each["group"]): round(each["change"], 2) for each in changes if each["beyond_noise"]}

    assert moved(1, 2) == {}
    assert moved() == {("selection_rate", "sex=F"): -0.28, ("impact_ratio", "sex=F"): -0.56}

    women, _ = history("plot", *job, "--measure", "impact_ratio", "--json")
    assert [(each["value"], each["breached"]) for each in women["points"]] == [(1, False), (0.96, False), (0.4, True)]
    assert women["limit"] == 0.8
    assert "██▁" in history("plot", *job, "--html", "trend.html")
    assert "<svg" in (tmp_path / "trend.html").read_text()
    with pytest.raises(InputError, match="Did you mean 'impact_ratio'"):
        history("plot", *job, "--measure", "impact")
    with pytest.raises(InputError, match="no run 9"):
        history("show", 9, *job)


def test_a_job_runs_once_at_a_time_but_does_not_hold_up_another(tmp_path, history_place, monkeypatch):
    monkeypatch.setattr("fairast_jobs.run.LOCK_SECONDS", 0)
    save(tmp_path, decisions())
    output = {"history": history_place}
    with opened(history_place) as store, store.holding("job", patience=0):
        with pytest.raises(RunError, match="already running"):
            run(write_job(tmp_path, output=output))
        assert run(write_job(tmp_path, name="other", output=output))["status"] == "passed"
    assert run(write_job(tmp_path, output=output))["status"] == "passed"


def test_a_run_that_loses_its_connection_does_not_write_on_without_its_lock(warehouse):
    with pytest.raises(RunError, match="lock"), opened(warehouse.url) as store, store.holding("job", patience=0):
        warehouse.execute("SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory'")
        with pytest.raises(DBAPIError):
            store.jobs()
        store.jobs()


def test_first_runs_that_start_together_create_the_tables_once(tmp_path, history_place):
    save(tmp_path, decisions())
    paths = [write_job(tmp_path, output={"history": history_place}).rename(tmp_path / f"{name}.toml") for name in "ab"]
    runs = [subprocess.Popen([*FAIRAST, "run", path], stdout=subprocess.DEVNULL) for path in paths]
    assert [each.wait(120) for each in runs] == [0, 0]
