"""How a database call fails, is tried again, and is cut short."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.tasks import cancelled

T = TypeVar("T")

CONNECT_SECONDS = 5
ATTEMPTS = 6
FIRST_WAIT = 0.25
"""Seconds. It doubles, so the attempts span 8 s."""

_thread = threading.local()


class Dropped(RunError):
    """The connection could not be made or broke, so another attempt may succeed."""


class Refused(RunError):
    """The database rejected a statement, and would do so again."""


def retrying(work: Callable[[], T]) -> T:
    """Repeat ``work`` while its connection drops. It must begin afresh each time."""
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    return Retrying(
        retry=retry_if_exception_type(Dropped),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_WAIT),
        sleep=_sleep,
        reraise=True,
    )(work)


def _sleep(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        check_wanted()
        time.sleep(0.05)


def check_wanted() -> None:
    """Abandon the current call if nobody waits for it any more."""
    if cancelled() or (hasattr(_thread, "interrupted") and _thread.interrupted.is_set()):
        raise CancelledError


def interruptible(work: Callable[[], T]) -> T:
    """Run ``work`` so that Ctrl-C ends it at once. A thread that is inside a driver would not see the signal."""
    outcome: Future[T] = Future()
    interrupted = threading.Event()
    stoppers: list[Callable[[], Any]] = []

    def run() -> None:
        _thread.interrupted, _thread.stoppers = interrupted, stoppers
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        return outcome.result()
    finally:
        interrupted.set()
        for stop in stoppers.copy():
            with suppress(Exception):
                stop()
        thread.join(2)


@contextmanager
def on_interrupt(stop: Callable[[], Any]) -> Iterator[None]:
    """Say how another thread can end the statement that this block waits for."""
    stoppers = getattr(_thread, "stoppers", [])
    stoppers.append(stop)
    try:
        check_wanted()
        yield
    finally:
        stoppers.remove(stop)
