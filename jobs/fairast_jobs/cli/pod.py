"""Given to `dask scheduler` and `dask worker` with --preload. It ends a process that Kubernetes should start afresh."""

import os
import sys
import time
from pathlib import Path
from typing import Any

import dask
from distributed import Scheduler, Status
from tornado.ioloop import PeriodicCallback

CHECK_SECONDS = 2
PAUSED_SECONDS = 10
"""How long a worker with nothing running may stay paused. By then it has spilled and collected all that it can."""


def dask_setup(server: Any) -> None:
    watch = _Watch(server)
    server.periodic_callbacks["fairast"] = PeriodicCallback(watch.check, CHECK_SECONDS * 1000)


class _Watch:
    def __init__(self, server: Any) -> None:
        self._server, self._is_scheduler = server, isinstance(server, Scheduler)
        self._loaded = self._certificates()
        self._unstuck_at = time.monotonic()

    def check(self) -> None:
        server = self._server
        if self._is_scheduler or server.status != Status.paused or server.state.executing_count:
            self._unstuck_at = time.monotonic()
        elif time.monotonic() - self._unstuck_at > PAUSED_SECONDS:
            _leave("This worker is paused for lack of memory, and has none left to free.")
        # Dask reads its certificates once.
        if self._idle() and self._certificates() != self._loaded:
            _leave("The certificates have been renewed.")

    def _idle(self) -> bool:
        if self._is_scheduler:
            return not self._server.client_comms and not self._server.tasks
        return not self._server.state.tasks

    def _certificates(self) -> list[bytes]:
        role = "scheduler" if self._is_scheduler else "worker"
        paths = (dask.config.get(f"distributed.comm.tls.{key}", None) for key in ("ca-file", f"{role}.cert"))
        return [Path(path).read_bytes() for path in paths if path]


def _leave(reason: str) -> None:
    print(f"{reason} Exiting, to be restarted.", file=sys.stderr, flush=True)
    os._exit(1)
