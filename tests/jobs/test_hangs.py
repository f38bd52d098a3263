"""Nothing that runs unattended waits for ever."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest

from fairast_connectors.runtime.errors import RunError
from fairast_jobs.jobfile.load import load_job
from fairast_jobs.notify import http
from tests.jobs.support import alerts, decisions, run, save, statuses, write_job
from tests.support import free_port, wait_until


@contextmanager
def locked(warehouse, table):
    with closing(warehouse.connect()) as connection, connection.transaction():
        connection.execute(f"LOCK TABLE {table}")
        yield


def test_every_scan_has_a_timeout(tmp_path):
    scans = load_job(write_job(tmp_path, {}, {"name": "b", "timeout": "5 Minutes"})).scans
    assert [each.timeout for each in scans] == [7200, 300]


def test_a_scan_of_a_locked_table_fails_alerts_and_stops_no_other(tmp_path, warehouse, hook):
    warehouse.load("log", decisions())
    save(tmp_path, decisions())
    stalled = {"name": "stalled", "source": warehouse.url, "table": "log", "timeout": "2 seconds"}
    with locked(warehouse, "log"):
        record = run(write_job(tmp_path, stalled, {}, notify={"webhooks": [hook.url]}))
        wait_until(lambda: not warehouse.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
    assert statuses(record) == {"stalled": "failed", "loans": "passed"}
    assert alerts(record) == [("failure", "stalled", "scan")]
    assert "time limit of 2 s" in hook.accepted[0]["text"]


STUCK = """
import signal, time
import fairast_jobs.scanning.deadline, fairast_jobs.scanning.scan
from fairast_jobs.cli.main import main

def deaf(*_):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
    time.sleep(600)

fairast_jobs.scanning.deadline.STUCK_SECONDS = 0.5
fairast_jobs.scanning.scan.measurements_of = deaf
main()
"""


def test_a_scan_that_cannot_be_interrupted_alerts_and_ends_the_run(tmp_path, hook):
    save(tmp_path, decisions())
    path = write_job(tmp_path, {"timeout": "4 seconds"}, notify={"webhooks": [hook.url]})
    done = subprocess.run([sys.executable, "-c", STUCK, "run", path], capture_output=True, timeout=120)
    assert done.returncode == 1
    assert "time limit of 4 s" in hook.accepted[0]["text"]


def test_a_locked_history_fails_the_run_and_alerts(tmp_path, warehouse, hook, monkeypatch):
    monkeypatch.setattr("fairast_jobs.history.database.BUSY_SECONDS", 0.2)
    save(tmp_path, decisions())
    path = write_job(tmp_path, output={"history": warehouse.url}, notify={"webhooks": [hook.url]})
    run(path)
    with locked(warehouse, "fairast_runs"), pytest.raises(RunError, match="lock timeout"):
        run(path)
    assert hook.accepted[0]["text"].splitlines()[1].startswith("FAILURE (not recorded): Cannot use the history")


def test_a_history_that_cannot_be_reached_alerts_without_its_password(tmp_path, hook):
    history = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x"
    with pytest.raises(RunError):
        run(write_job(tmp_path, output={"history": history}, notify={"webhooks": [hook.url]}))
    assert hook.kinds() == ["failure"]
    assert "hunter2" not in hook.requests[0].body


@contextmanager
def trickling(start):
    """A server that sends ``start``, and then a byte every so often without end."""
    stop = threading.Event()

    def answer(connection):
        with connection, suppress(OSError):
            connection.sendall(start)
            while not stop.is_set():
                connection.sendall(b"x")
                time.sleep(0.02)

    def serve():
        with suppress(OSError):
            while True:
                threading.Thread(target=answer, args=server.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        stop.set()


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n"])
def test_a_webhook_that_trickles_its_answer_is_given_up_on(tmp_path, monkeypatch, start):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(http, "ATTEMPTS", 2)
    save(tmp_path, decisions(30))
    with trickling(start) as url:
        record = run(write_job(tmp_path, notify={"webhooks": [url]}))
    assert record["status"] == "breached"
    assert "no complete answer within 0.3 s, on attempt 2" in record["deliveries"][0]["error"]
