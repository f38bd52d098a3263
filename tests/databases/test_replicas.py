"""PostgreSQL as it is deployed: a standby, a load balancer, and other engines that speak its protocol."""

import itertools
import os
import signal
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_scale.synthetic import lending_table
from tests import servers
from tests.databases.engines import in_order
from tests.support import wait_until

ROWS = pa.table({"n": range(4_000)})


class Primary(servers.Postgres):
    settings = ("max_standby_streaming_delay=0",)


@pytest.fixture(scope="module")
def pair(postgres):
    class Standby(Primary):
        stop_signal = signal.SIGQUIT

        def create(self):
            source = ["-h", "127.0.0.1", "-p", str(primary.port), "-U", servers.USER]
            environment = {**os.environ, "PGPASSWORD": self.password}
            copy = [self.command()[0].with_name("pg_basebackup"), "-D", self.folder / "data", "-R", "-N", "-c", "fast"]
            self._run(*copy, *source, env=environment)
            self.start()

    with servers.running(Primary) as primary:
        primary.load("copied", ROWS)
        with servers.running(Standby) as standby:
            yield primary, standby


@contextmanager
def balancing(ports):
    """Hand each connection to the next port, and yield the one to connect to."""
    turns = itertools.cycle(ports)

    def pass_on(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", next(turns))) as server:
                threading.Thread(target=pass_on, args=(self.request, server), daemon=True).start()
                pass_on(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as balancer:
        balancer.daemon_threads = True
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        yield balancer.server_address[1]
        balancer.shutdown()


def test_behind_a_load_balancer_the_table_is_streamed(pair):
    primary, standby = pair
    with balancing([primary.port, standby.port]) as port:
        table = fs.read(primary.url.replace(str(primary.port), str(port)), table="copied")
        assert in_order(table.to_arrow()) == in_order(ROWS)


def test_a_read_that_a_standby_cancels_is_tried_again(pair):
    primary, standby = pair
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'advisory'"
    table = fs.read(standby.url, query="SELECT n FROM copied WHERE pg_advisory_xact_lock(7)::text IS NOT NULL")
    with ThreadPoolExecutor(1) as pool:
        with standby.connect() as holder:
            holder.execute("SELECT pg_advisory_lock(7)")
            reading = pool.submit(table.to_arrow)
            wait_until(lambda: standby.execute(waiting))
            primary.execute("BEGIN", "LOCK TABLE copied", "INSERT INTO copied VALUES (-1)", "COMMIT")
            wait_until(lambda: "conflict with recovery" in (standby.folder / "log").read_text())
            wait_until(lambda: standby.execute("SELECT 1 FROM copied WHERE n = -1"))
        assert len(reading.result()) == len(ROWS) + 1
    primary.execute("DELETE FROM copied WHERE n = -1")


@pytest.mark.parametrize("engine", ["Redshift", "CockroachDB"])
def test_an_engine_without_binary_copy_is_recognised_and_read_by_cursor(postgres, engine):
    rows = lending_table(2_000)
    postgres.load("disguised", rows)
    postgres.execute(
        "CREATE SCHEMA IF NOT EXISTS disguise",
        f"CREATE OR REPLACE FUNCTION disguise.version() RETURNS text "
        f"AS $$SELECT 'PostgreSQL 8, {engine} 1'$$ LANGUAGE sql",
    )
    settings = {"options": "-c search_path=disguise,public,pg_catalog -c log_statement=all"}
    logged = len((postgres.folder / "log").read_text())
    assert in_order(fs.read(postgres.url, table="disguised", connect_args=settings).to_arrow()) == in_order(rows)
    log = (postgres.folder / "log").read_text()[logged:]
    assert "FETCH FORWARD" in log
    assert "COPY" not in log
