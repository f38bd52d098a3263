"""Give up on a cluster that has stopped working. Dask itself would wait for ever."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from typing import Any, TypeVar

from fairast_connectors.runtime.errors import RunError

T = TypeVar("T")

POLL_SECONDS = 0.5
WORKER_PATIENCE = 20.0
"""Seconds for which a cluster may have no workers."""
SCHEDULER_PATIENCE = 60.0
"""Seconds for which a scheduler may leave a question unanswered."""
PAUSE_PATIENCE = 60.0
"""Seconds for which a worker may be paused for memory while no task runs anywhere."""


class Watchdog:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._answer: Future[Any] | None = None
        self._asked = self._staffed = self._moving = time.monotonic()

    def check(self) -> None:
        """Raise if the cluster has been stuck for too long. It does not block, and is meant to be called often."""
        now, client = time.monotonic(), self._client
        if client.status != "running":
            raise ConnectionError
        if self._answer is not None:
            if self._answer.done():
                self._judge(self._answer.result()["workers"], now)
            elif now - self._asked <= SCHEDULER_PATIENCE:
                return
            else:
                raise RunError(
                    f"The Dask scheduler has not answered for {SCHEDULER_PATIENCE:.0f} s. "
                    "It is stopped, overloaded or cut off. Restart it and run again."
                )
        scheduler = client.scheduler
        self._answer, self._asked = in_background(lambda: client.sync(scheduler.identity)), now

    def _judge(self, workers: dict[str, Any], now: float) -> None:
        paused = [address for address, worker in workers.items() if worker["status"] == "paused"]
        counts = [worker["metrics"].get("task_counts", {}) for worker in workers.values()]
        if workers:
            self._staffed = now
        if not paused or any(each.get("executing") or each.get("long-running") for each in counts):
            self._moving = now
        if now - self._staffed > WORKER_PATIENCE:
            raise RunError(
                f"The cluster has had no workers for {WORKER_PATIENCE:.0f} s. Start some with `dask worker`."
            )
        if now - self._moving > PAUSE_PATIENCE:
            raise RunError(
                f"Worker {paused[0]} is paused for lack of memory, and no task has run for {PAUSE_PATIENCE:.0f} s. "
                "Restart it, with at least 2 GB a thread."
            )


def watched(client: Any, call: Callable[[], T]) -> T:
    """Make a call that waits for the cluster, and raise `RunError` should the cluster give way meanwhile."""
    answer, watchdog = in_background(call), Watchdog(client)
    with cluster_faults():
        while not wait([answer], POLL_SECONDS).done:
            watchdog.check()
        return answer.result()


def in_background(call: Callable[[], T]) -> Future[T]:
    """Start a call that may block. A pool's thread would keep the process from exiting if it never returned."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return answer


@contextmanager
def cluster_faults() -> Iterator[None]:
    """Turn the ways in which a cluster gives way into a `RunError`."""
    from distributed import KilledWorker
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError

    try:
        yield
    except KilledWorker as error:
        raise RunError(
            "Workers kept dying on the same task, most likely out of memory. Give each worker at least 2 GB a thread."
        ) from error
    except (CancelledError, CommClosedError, ClosedClientError, ConnectionError) as error:
        raise RunError("The connection to the Dask scheduler was lost. Check the cluster and run again.") from error
