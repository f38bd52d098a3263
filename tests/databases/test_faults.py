"""Connections, servers, workers and disks that give way, and Ctrl-C."""

import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from fairast_scale.synthetic import lending_table
from tests.databases.engines import in_order, kill, read_parts, sessions
from tests.support import FAIRAST, Cluster, fairast, wait_until

N = 4_000
ROWS = pa.table({"n": range(N), "padding": ["x" * 200] * N})
ROLES = ["--label", "repaid", "--favorable", "yes", "--protected", "sex"]


@contextmanager
def stalled(server):
    """Yield a query that sends most of the table, then waits for as long as the block lasts."""
    lock = {"postgresql": "pg_advisory_lock(7)::text", "mysql": "get_lock('gate', 600)"}[server.scheme]
    with server.connect() as holder, holder.cursor() as cursor:
        cursor.execute(f"SELECT {lock}")
        yield f"SELECT * FROM gated WHERE CASE WHEN n = {N - 10} THEN {lock} IS NOT NULL ELSE true END"


def waiting(server):
    """Wait for the session that the gate holds up."""
    if server.scheme == "postgresql":
        held = "SELECT pid FROM pg_locks WHERE NOT granted"
    else:
        held = "SELECT id FROM information_schema.processlist WHERE state = 'User lock'"
    return wait_until(lambda: server.execute(held))[0][0]


@pytest.mark.parametrize("through_python", [False, True])
def test_a_stream_whose_connection_is_killed_starts_over(server, through_python):
    server.load("gated", ROWS)
    generic = server.url.replace("postgresql:", "otherpg:") + "?read_timeout=600" * (server.scheme == "mysql")
    with ThreadPoolExecutor(1) as pool:
        with stalled(server) as query:
            reading = pool.submit(fs.read(generic if through_python else server.url, query=query).to_arrow)
            kill(server, waiting(server))
        assert in_order(reading.result()) == in_order(ROWS)


def test_a_range_whose_connection_is_killed_is_read_again_from_the_snapshot(postgres):
    postgres.load("large", pa.table({"n": range(60_000)}))
    with fs.read(postgres.url, table="large").open(["n"]) as snapshot, ThreadPoolExecutor(1) as pool:
        parts, [exporter] = snapshot.parts[:8], sessions(postgres)
        expected = [part(["n"]) for part in parts]
        postgres.execute("UPDATE large SET n = -1")
        reading, killed = pool.submit(lambda: [part(["n"]) for part in parts]), 0
        readers = f"FROM pg_stat_activity WHERE application_name = 'fairast' AND pid <> {exporter}"
        with postgres.connect() as killer:
            while killed < 4 and not reading.done():
                killed += len(
                    killer.execute(
                        f"SELECT pg_terminate_backend(pid, 999) {readers} AND backend_xmin IS NOT NULL"
                    ).fetchall()
                )
        assert killed
        assert reading.result() == expected


@pytest.mark.parametrize("fault", ["killed exporter", "restart"])
def test_a_lost_snapshot_restarts_the_whole_read(postgres, fault):
    postgres.load("gated", ROWS)
    attempts = []

    def read_with_a_fault(snapshot):
        attempts.append(snapshot.parts[0](["n"]))
        if len(attempts) == 1:
            [exporter] = sessions(postgres, "pg_export_snapshot")
            postgres.restart() if fault == "restart" else kill(postgres, exporter)
            postgres.execute("UPDATE gated SET n = -n")
        return in_order(pa.concat_tables(read_parts(snapshot)))

    assert sorted(fs.read(postgres.url, table="gated").scan(["n"], read_with_a_fault)) == [
        (n,) for n in range(1 - N, 1)
    ]
    assert len(attempts) == 2


def test_a_server_that_stays_down_ends_the_run(server):
    server.load("gated", ROWS)
    table = fs.read(server.url, table="gated")
    server.stop()
    try:
        with pytest.raises(fs.RunError, match=r"No connection to .* that the server is running"):
            table.to_arrow()
    finally:
        server.start()


def test_a_worker_killed_mid_read_changes_nothing(postgres):
    postgres.load("gated", ROWS)
    with Cluster(workers=3) as cluster, cluster.client() as client:
        for options, reads in (({"table": "gated"}, 1), ({"query": "TABLE gated"}, 2)):
            snapshots = []

            def read_and_kill(snapshot, snapshots=snapshots):
                snapshots.append(snapshot)
                compute(snapshot.map(len, ["n"]), "Counting")
                if len(snapshots) == 1:
                    cluster.workers.pop().kill()
                return [row for part in compute(snapshot.map(in_order, ["n"]), "Reading") for row in part]

            assert sorted(fs.read(postgres.url, **options).scan(["n"], read_and_kill)) == [(n,) for n in range(N)]
            # A range is read again from the snapshot; a stream has to start over.
            assert len(snapshots) == reads
        del snapshots
        wait_until(lambda: not any(client.has_what().values()))


@pytest.mark.parametrize("command", [["profile"], ["audit", "--decision", "approved"]], ids=["rows", "counts"])
def test_ctrl_c_leaves_no_session_process_or_file(server, command, tmp_path):
    rows = lending_table(N, decisions=True)
    server.load("gated", rows.append_column("n", ROWS["n"]))
    with stalled(server) as query:
        arguments = [*FAIRAST, *command, server.url, "--query", query, *ROLES]
        run = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env={"TMPDIR": str(tmp_path)})
        session = waiting(server)
        children = psutil.Process(run.pid).children()
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=30)[1].strip().startswith("Interrupted")
        assert run.returncode == 130
        wait_until(lambda: session not in sessions(server), 30)
    assert not [child for child in children if child.is_running()]
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_reported(server):
    server.load("loans", lending_table(N))

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = fairast("profile", server.url, "--table", "loans", *ROLES, expect=1, preexec_fn=little_room)
    assert "TMPDIR at a disk with more room" in done.stderr
