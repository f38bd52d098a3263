"""Build Dask tasks and run them: on the active client if there is one, else on threads."""

import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import dask
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.system import CPU_COUNT
from dask.task_spec import List, Task, TaskRef

from fairast_connectors.runtime.watchdog import POLL_SECONDS, Watchdog, cluster_faults, watched

Progress = Callable[[str, int, int], None]
"""Receives a step's label, the tasks done and the tasks in all."""

_progress: ContextVar[Progress] = ContextVar("progress", default=lambda label, done, total: None)
_thread = threading.local()


def task(function: Callable[..., Any], /, *inputs: Any, priority: float | None = None, **settings: Any) -> Delayed:
    """Defer ``function(*inputs, **settings)``.

    Inputs may be tasks or lists of tasks. Settings are opaque to Dask, which neither walks nor
    hashes them, so nothing of theirs reaches the task's name. Of the tasks that are given a
    ``priority``, the highest starts first.
    """
    name = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"
    needed: list[Delayed] = []

    # `dask.delayed` would optimise the graph behind every input anew, and drop its priorities.
    def refer(value: Any) -> Any:
        if isinstance(value, Delayed):
            needed.append(value)
            return TaskRef(value.key)
        return List(list(map(refer, value))) if isinstance(value, list) else value

    call = Task(name, partial(function, **settings), *map(refer, inputs))
    layer = MaterializedLayer({name: call}, annotations=None if priority is None else {"priority": priority})
    return Delayed(name, HighLevelGraph.from_collections(name, layer, needed))


def reduce_tree(merge: Callable[[list[Any]], Any], tasks: Sequence[Delayed], fan_in: int = 8) -> Delayed:
    """Merge the tasks' results in order, a few at a time. ``merge`` must accept its own output."""
    level = list(tasks)
    while len(level) > fan_in:
        level = [task(merge, level[start : start + fan_in]) for start in range(0, len(level), fan_in)]
    return task(merge, level)


@contextmanager
def reporting(progress: Progress) -> Iterator[None]:
    """Send the progress of every computation in this block to ``progress``."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def active_client() -> Any:
    """Return the current ``distributed.Client``, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


def slots() -> int:
    """Return how many tasks can run at once."""
    client = active_client()
    if client is None:
        return int(dask.config.get("num_workers", None) or CPU_COUNT)
    return max(1, sum(watched(client, client.nthreads).values()))


def cancelled() -> bool:
    """Tell a long task that nobody waits for its result any more."""
    if stop := getattr(_thread, "stop", None):
        return bool(stop.is_set())
    if "distributed" not in sys.modules:
        return False
    try:
        worker = sys.modules["distributed"].get_worker()
        closing = worker.status.name in ("closing", "closed")
        return bool(closing or worker.state.tasks[worker.get_current_task()].state == "cancelled")
    except (ValueError, KeyError):
        return False


def compute(tasks: Sequence[Delayed], label: str) -> list[Any]:
    """Run the tasks and bring their results, which must be small, to the caller."""
    client = active_client()
    if client is None:
        return list(_on_threads(dask.compute, tasks, label))
    with cluster_faults():
        futures = client.compute(list(tasks), optimize_graph=False)
        try:
            _wait(client, futures, label)
            return list(watched(client, lambda: client.gather(futures)))
        finally:
            # A traceback would otherwise keep the results on the workers until it is collected.
            for future in futures:
                future.release()


def persist(tasks: Sequence[Delayed], label: str) -> list[Delayed]:
    """Run the tasks and keep their results on the workers, as inputs for later tasks."""
    client = active_client()
    if client is None:
        return [task(_held, value=value) for value in compute(tasks, label)]
    with cluster_faults():
        kept = client.persist(list(tasks), optimize_graph=False)
        _wait(client, client.futures_of(kept), label)
        return list(kept)


def _held(value: Any) -> Any:
    return value


def _on_threads(run: Callable[..., Any], tasks: Sequence[Delayed], label: str) -> Any:
    report, stop = _progress.get(), threading.Event()
    layers = {name: layer for each in tasks for name, layer in each.dask.layers.items()}
    priorities = {name: layer.annotations.get("priority", 0) for name, layer in layers.items() if layer.annotations}

    def after_task(key: Any, result: Any, graph: Any, state: dict[str, Any], worker: Any) -> None:
        if priorities:  # The threaded scheduler ignores annotations, and takes the last ready task next.
            state["ready"].sort(key=lambda name: priorities.get(name, float("inf")))
        done = len(state["finished"])
        report(label, done, done + sum(len(state[stage]) for stage in ("ready", "waiting", "running")))

    # Leaving the pool waits for running tasks, so none is still writing when the caller cleans up.
    with ThreadPoolExecutor(slots(), initializer=setattr, initargs=(_thread, "stop", stop)) as pool:
        try:
            callbacks = [(None, None, None, after_task, None)]
            return run(*tasks, scheduler=pool, callbacks=callbacks, optimize_graph=False, traverse=False)
        finally:
            stop.set()


def _wait(client: Any, futures: list[Any], label: str) -> None:
    from distributed import wait

    report, pending, watchdog = _progress.get(), futures, Watchdog(client)
    try:
        while pending:
            try:
                wait(pending, timeout=POLL_SECONDS)
            except TimeoutError:
                watchdog.check()
            for future in pending:
                if future.status == "error":
                    watched(client, future.result)
            pending = [future for future in pending if future.status != "finished"]
            report(label, len(futures) - len(pending), len(futures))
    except BaseException:
        for future in futures:
            future.release()
        raise
