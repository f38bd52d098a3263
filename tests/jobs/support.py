"""Small job files and tables, and a real HTTP server to receive what they send."""

import json
import threading
from contextlib import contextmanager
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pyarrow as pa
import tomlkit
from pyarrow import parquet

from fairast_jobs.jobfile.load import load_job
from fairast_jobs.run import run_job
from tests.support import ROOT

EXAMPLES = ROOT / "jobs" / "examples"
SCAN = {
    "name": "loans",
    "source": "log.parquet",
    "favorable": "yes",
    "protected": ["sex"],
    "privileged": {"sex": "M"},
    "audit": {"decision": "approved", "search": False},
    "limits": {"impact_ratio": {"min": 0.8}},
}
DAY = date(2026, 3, 10)


def decisions(women=50, men=50, size=100, **constants):
    """``size`` people of each sex, of whom the given numbers are approved."""
    approved = ["yes" if at < chosen else "no" for chosen in (women, men) for at in range(size)]
    fixed = {name: [value] * 2 * size for name, value in constants.items()}
    return pa.table({"sex": ["F"] * size + ["M"] * size, "approved": approved, **fixed})


def days_ago(days):
    return date.today() - timedelta(days=days)


def save(folder, *tables, name="log.parquet"):
    parquet.write_table(pa.concat_tables(tables, promote_options="default"), folder / name)


def write_job(folder, *scans, **keys):
    """Write job.toml. Each scan holds its changes to `SCAN`, in which None drops a key."""
    merged = [{key: value for key, value in {**SCAN, **own}.items() if value is not None} for own in scans or [{}]]
    path = folder / "job.toml"
    path.write_text(tomlkit.dumps({**keys, "scan": merged}), encoding="utf-8")
    return path


def run(path, **options):
    return run_job(load_job(path), **options)


def statuses(record):
    return {(each["slice"] or each["scan"]): each["status"] for each in record["scans"] if each["status"] != "baseline"}


def alerts(record):
    return [(each["kind"], each["slice"] or each["scan"], each["subject"]) for each in record["alerts"]]


@contextmanager
def receiver():
    """Listen on loopback. ``replies`` holds the next answers as (status, headers[, body]); then each is 200."""
    state = SimpleNamespace(requests=[], replies=[], accepted=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            state.requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
            status, headers, *reply = state.replies.pop(0) if state.replies else (200, {})
            if status == 200 and not reply and self.command == "POST":
                state.accepted.append(json.loads(body))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write("".join(reply).encode())

        do_PUT = do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}"
        state.kinds = lambda: [alert["kind"] for message in state.accepted for alert in message["alerts"]]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
