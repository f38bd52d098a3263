import signal
import subprocess
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise

import psutil
import pytest

from fairast_connectors.runtime.errors import InputError
from fairast_jobs.jobfile.load import load_job
from fairast_jobs.scheduler import Timetable
from tests.jobs.support import decisions, run, save, write_job
from tests.support import FAIRAST, fairast_json, wait_until

MONDAY = datetime(2026, 3, 9, 6, tzinfo=UTC)


@contextmanager
def started(*arguments):
    with subprocess.Popen([*FAIRAST, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def warehouse_job(folder, warehouse, **keys):
    scan = {"source": warehouse.url, "table": "log"}
    return write_job(folder, scan, output={"history": warehouse.url}, schedule={"cron": "* * * * * *"}, **keys)


def recorded(warehouse, columns="status"):
    if warehouse.execute("SELECT to_regclass('fairast_runs')") == [(None,)]:
        return []
    return warehouse.execute(f"SELECT {columns} FROM fairast_runs ORDER BY id")


@contextmanager
def stalling_reads(warehouse):
    with closing(warehouse.connect()) as connection, connection.transaction():
        connection.execute("LOCK TABLE log")
        yield lambda: warehouse.execute("SELECT 1 FROM pg_locks WHERE NOT granted")


def test_two_schedulers_watch_a_table_turn_biased_and_recover(tmp_path, warehouse, hook):
    warehouse.load("log", decisions(size=100))
    path = warehouse_job(tmp_path, warehouse, notify={"webhooks": [hook.url]})
    with started("schedule", path) as first, started("schedule", path) as second:
        assert wait_until(lambda: {*recorded(warehouse)} - {("running",)}) == {("passed",)}
        warehouse.execute("UPDATE log SET approved = 'no' WHERE sex = 'F'")
        wait_until(lambda: recorded(warehouse).count(("breached",)) >= 2)
        warehouse.execute(
            "UPDATE log SET approved = 'yes' WHERE ctid IN (SELECT ctid FROM log WHERE sex = 'F' LIMIT 50)"
        )
        wait_until(lambda: len(hook.accepted) >= 2)
    assert (first.returncode, second.returncode) == (0, 0)
    assert hook.kinds() == ["breach", "recovery"]
    runs = recorded(warehouse, "status, scheduled_for, started_at, finished_at")
    assert [status for status, _ in groupby(each[0] for each in runs if each[0] != "interrupted")] == [
        "passed",
        "breached",
        "passed",
    ]
    for earlier, later in pairwise(each for each in runs if each[0] != "interrupted"):
        assert earlier[1] < later[1]
        assert earlier[3] <= later[2]


def test_sigterm_stops_a_run_that_is_under_way_and_leaves_no_process(tmp_path, warehouse):
    warehouse.load("log", decisions())
    path = warehouse_job(tmp_path, warehouse)
    with stalling_reads(warehouse) as stalled, started("schedule", path) as scheduler:
        wait_until(stalled)
        (child,) = psutil.Process(scheduler.pid).children()
        scheduler.send_signal(signal.SIGTERM)
        assert scheduler.wait(60) == 0
        assert not child.is_running()
        assert recorded(warehouse, "status, finished_at IS NOT NULL") == [("interrupted", True)]


def test_a_killed_run_is_told_from_a_live_one_on_postgresql(tmp_path, warehouse):
    warehouse.load("log", decisions())
    path = warehouse_job(tmp_path, warehouse)
    with stalling_reads(warehouse) as stalled, started("run", path) as process:
        wait_until(stalled)
        assert fairast_json("history", "--job", path)[0]["status"] == "running"
        process.kill()
    wait_until(lambda: not warehouse.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"))
    assert fairast_json("history", "--job", path)[0]["status"] == "interrupted"
    assert run(path)["status"] == "passed"


def daily_job(folder, **schedule):
    save(folder, decisions())
    return write_job(folder, schedule={"cron": "0 6 * * *", **schedule})


def test_a_scheduled_time_is_run_once_and_as_of_its_own_day(tmp_path):
    path = daily_job(tmp_path, timezone="Pacific/Honolulu")
    assert str(run(path, scheduled_for=MONDAY)["as_of"]) == "2026-03-08"
    assert run(path, scheduled_for=MONDAY) is None


@pytest.mark.parametrize(("missed", "owed"), [("run_once", MONDAY + timedelta(days=3)), ("skip", None)])
def test_missed_times_make_one_run_or_none(tmp_path, missed, owed):
    path, now = daily_job(tmp_path, missed=missed), MONDAY + timedelta(days=3, hours=2)
    assert Timetable(load_job(path), now).take(now) is None
    run(path, scheduled_for=MONDAY)
    timetable = Timetable(load_job(path), now)
    assert [timetable.take(now), timetable.take(now)] == [owed, None]
    assert timetable.take(MONDAY + timedelta(days=4, seconds=1)) == MONDAY + timedelta(days=4)


def test_a_run_that_was_cut_short_is_owed_again(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    path, now = daily_job(tmp_path), MONDAY + timedelta(hours=1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("fairast_jobs.run.run_scan", interrupt)
        run(path, scheduled_for=MONDAY)
    assert Timetable(load_job(path), now).take(now) == MONDAY
    assert run(path, scheduled_for=MONDAY)["alerts"] == []
    assert Timetable(load_job(path), now).take(now) is None


def test_a_job_without_a_cron_cannot_be_scheduled(tmp_path):
    with pytest.raises(InputError, match="no schedule"):
        Timetable(load_job(write_job(tmp_path)), MONDAY)
