"""Run a fit in a child process of the Dask worker.

Dask cannot stop a running task, and a fit that crashes would take its worker along. A child can be
killed at its time limit and may die alone, embedded or on a shared cluster. It also has its own
GIL and one BLAS thread. Children are reused, and keep the samples that they were last sent.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import cloudpickle

from fairast_connectors.runtime.tasks import cancelled

IDLE_SECONDS = 60
KEPT_BYTES = 200_000_000

_ONE_THREAD = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD},
    "TF_NUM_INTRAOP_THREADS": "1",
    "TF_NUM_INTEROP_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    # Arrays of a few megabytes would otherwise be mapped afresh, page by page, at every step of a solver.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}

Imports = tuple[str, ...]
"""What a child loads before its first call: modules, or ``module:function`` to be called."""

_idle: dict[Imports, list[_Child]] = {}
_lock = threading.Lock()


class FitFailed(Exception):
    """The function raised, or its process died or overran. The message says which."""


class _Died(Exception):
    pass


def isolated(function: Callable[..., Any], sample: Any, *arguments: Any, limit: float, imports: Imports = ()) -> Any:
    """Return ``function(sample, *arguments)``. ``sample.token`` names the sample, so that it is sent once,
    and ``sample.nbytes`` is what keeping it costs.

    Calls with the same ``imports`` share children, so that a heavy library is imported in few of them.
    """
    if sample.nbytes > KEPT_BYTES / 2:
        # Idle children of other kinds hold memory that a fit of this size needs.
        with _lock:
            spare = [(child, kind) for kind, children in _idle.items() if kind != imports for child in children]
        for each in spare:
            _retire(*each)
    for last_try in (False, True):
        child = _borrow(imports)
        try:
            succeeded, value = child.call(function, sample, arguments, limit)
        except _Died as death:
            # Once may be bad luck, such as the kernel freeing memory.
            if last_try:
                raise FitFailed(f"its process died ({death})") from None
            continue
        _give_back(child, imports)
        break
    if not succeeded:
        raise FitFailed(value)
    return value


def warm_up(imports: Imports) -> None:
    """Start a child that does its imports while the caller is busy reading the table."""
    with _lock:
        if _idle.get(imports):
            return
    _give_back(_Child(imports), imports)


class _Child:
    def __init__(self, imports: Imports) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fairast_connectors.runtime.sandbox_child", *imports],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("FAIRAST_DEBUG") else subprocess.DEVNULL,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,
        )
        self.held: dict[str, int] = {}
        self.timer: threading.Timer | None = None

    def call(self, function: Any, sample: Any, arguments: Any, limit: float) -> tuple[bool, Any]:
        packed = None if sample.token in self.held else cloudpickle.dumps(sample)
        self.held[sample.token] = self.held.pop(sample.token, 0) or sample.nbytes
        while len(self.held) > 1 and sum(self.held.values()) > KEPT_BYTES:
            del self.held[next(iter(self.held))]
        request = (list(self.held), packed, cloudpickle.dumps((function, arguments)))
        began: list[float] = []
        with ThreadPoolExecutor(1) as talker:
            reply = talker.submit(self._exchange, request, began)
            try:
                while not wait([reply], timeout=min(0.1, limit)).done:
                    if cancelled():
                        raise FitFailed("the run was stopped")
                    if self.process.poll() is not None:
                        raise EOFError
                    if began and time.monotonic() - began[0] > limit:
                        raise FitFailed(f"it passed its time limit of {limit:.3g} s")
                return reply.result()
            except (EOFError, OSError, pickle.UnpicklingError):
                self.close()
                raise _Died(f"exit code {self.process.returncode}") from None
            except BaseException:
                self.close()
                raise

    def _exchange(self, request: Any, began: list[float]) -> tuple[bool, Any]:
        assert self.process.stdin and self.process.stdout
        pickle.dump(request, self.process.stdin, pickle.HIGHEST_PROTOCOL)
        self.process.stdin.flush()
        # The child says when it starts on the call, so that its own start-up counts against no candidate.
        pickle.load(self.process.stdout)
        began.append(time.monotonic())
        reply: tuple[bool, Any] = pickle.loads(pickle.load(self.process.stdout))
        return reply

    def close(self) -> None:
        # The whole session, since a process that the fit started would hold the pipes open.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            with suppress(OSError):
                pipe.close()


def _borrow(imports: Imports) -> _Child:
    with _lock:
        child = _idle[imports].pop() if _idle.get(imports) else None
    if child is None:
        return _Child(imports)
    assert child.timer is not None
    child.timer.cancel()
    return child


def _retire(child: _Child, imports: Imports) -> None:
    with _lock:
        if child not in _idle[imports]:
            return
        _idle[imports].remove(child)
    child.close()


def _give_back(child: _Child, imports: Imports) -> None:
    child.timer = threading.Timer(IDLE_SECONDS, _retire, (child, imports))
    child.timer.daemon = True
    with _lock:
        _idle.setdefault(imports, []).append(child)
        child.timer.start()
