"""End a scan that takes too long, whatever it waits for."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fairast_connectors.runtime.errors import RunError
from fairast_jobs.jobfile.job import Scan

REPEAT_SECONDS = 5.0
"""Cleaning up may wait for the very task that hangs, so the interrupt comes again."""
STUCK_SECONDS = 60.0
"""How long past the limit a call may ignore the interrupts, as one into a dead network file system does."""


class _Expired(KeyboardInterrupt):
    """Whatever cancels a statement or a task on Ctrl-C does so for this too."""


class Deadline:
    """The time that is left for one scan and all its slices."""

    def __init__(self, scan: Scan, on_stuck: Callable[[str], None]) -> None:
        self._end, self._on_stuck = time.monotonic() + scan.timeout, on_stuck
        self._message = (
            f"The scan {scan.name} did not finish within its time limit of {scan.timeout:,} s. "
            "Look for a locked table or a stalled server, or raise `timeout`."
        )

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Interrupt the block, which runs in the main thread, and raise `RunError` when the time is up."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise RunError(self._message)
        previous = signal.signal(signal.SIGALRM, _expire)
        try:
            with watchdog(left + STUCK_SECONDS, partial(self._on_stuck, self._message)):
                try:
                    signal.setitimer(signal.ITIMER_REAL, left, REPEAT_SECONDS)
                    yield
                finally:
                    signal.setitimer(signal.ITIMER_REAL, 0)
        except _Expired:
            raise RunError(self._message) from None
        finally:
            # Again, since the interrupt may have come just before the call above.
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


@contextmanager
def watchdog(seconds: float, act: Callable[[], None]) -> Iterator[None]:
    """Call ``act`` from another thread if the block is still running after so long."""
    timer = threading.Timer(seconds, act)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _expire(*_: Any) -> None:
    raise _Expired
