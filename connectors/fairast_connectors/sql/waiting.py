"""How a call to a database is tried again, and is cut short."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fairast_connectors.runtime.tasks import cancelled
from fairast_connectors.sql.faults import Dropped

T = TypeVar("T")

CONNECT_SECONDS = 5
ATTEMPTS = 6
FIRST_WAIT = 0.25
"""Seconds. It doubles, so the attempts span 8 s."""
CANCEL_SECONDS = 5


class Silent(Exception):
    """A call showed no progress for too long."""


@dataclass
class _Call:
    abandoned: bool = False
    last_progress: float = field(default_factory=time.monotonic)
    stoppers: list[Callable[[], Any]] = field(default_factory=list)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.call = _Call()


_thread = _Thread()


def retrying(work: Callable[[], T]) -> T:
    """Repeat ``work`` while its connection drops. It must begin afresh each time."""
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    return Retrying(
        retry=retry_if_exception_type(Dropped),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_WAIT),
        sleep=pause,
        reraise=True,
    )(work)


def pause(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        progress()
        time.sleep(0.05)


def progress() -> None:
    """Say that the current call is getting on, and abandon it if nobody waits for it any more."""
    if _thread.call.abandoned:
        raise CancelledError
    _thread.call.last_progress = time.monotonic()


def interruptible(work: Callable[[], T], patience: float) -> T:
    """Run ``work`` so that Ctrl-C, a cancelled task or ``patience`` seconds without `progress` end it at once.

    A thread that is inside a driver would notice none of them.
    """
    outcome: Future[T] = Future()
    call = _Call()

    def run() -> None:
        _thread.call = call
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while not wait([outcome], 0.1).done:
            if cancelled():
                raise CancelledError
            if time.monotonic() - call.last_progress > patience:
                raise Silent
        return outcome.result()
    finally:
        call.abandoned = True
        if not outcome.done():
            _stop(call, thread)


def _stop(call: _Call, working: threading.Thread) -> None:
    """A request to cancel may itself hang, or may come just before the statement that it is meant for."""

    def cancel() -> None:
        for stop in call.stoppers.copy():
            with suppress(Exception):
                stop()

    deadline = time.monotonic() + CANCEL_SECONDS
    while working.is_alive() and time.monotonic() < deadline:
        cancelling = threading.Thread(target=cancel, daemon=True)
        cancelling.start()
        cancelling.join(deadline - time.monotonic())
        working.join(0.5)


@contextmanager
def on_interrupt(stop: Callable[[], Any]) -> Iterator[None]:
    """Say how another thread can end the statement that this block waits for."""
    stoppers = _thread.call.stoppers
    stoppers.append(stop)
    try:
        progress()
        yield
    finally:
        stoppers.remove(stop)
