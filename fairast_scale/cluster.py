"""Choose where the work runs: embedded, or on a Dask cluster that is checked first."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import hide, secrets_in, shown
from fairast_connectors.runtime.watchdog import in_background, watched
from fairast_scale.options import Options, option
from fairast_scale.version import __version__

CONNECT_SECONDS = 4
GREETING_SECONDS = 30
FIRST_WORKER_SECONDS = 15


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(Options):
    workers: int | None = option(None, "How many cores an embedded run uses. Default: all.", int, metavar="N", least=1)
    scheduler: str | None = option(None, "The address of a Dask scheduler to run on.", metavar="ADDRESS")


@contextmanager
def running_on(options: ClusterOptions) -> Iterator[None]:
    """Send every computation in the block to the chosen place. An embedded run opens no socket."""
    import dask

    if options.scheduler is None:
        with dask.config.set(num_workers=options.workers):
            yield
        return
    if options.workers is not None:
        raise InputError("--workers sizes an embedded run, and a cluster has its own. Pass it or --scheduler.")
    with dask.config.set({"distributed.comm.timeouts.connect": f"{CONNECT_SECONDS}s"}):
        client = _connect(options.scheduler)
        try:
            yield
        finally:
            _close(client)


def _connect(address: str) -> Any:
    from distributed import Client

    name = shown(address)
    # Dask's own limit covers the connection, and not the greeting that a stopped scheduler never sends.
    connecting = in_background(lambda: Client(address, timeout=CONNECT_SECONDS))
    try:
        client = connecting.result(GREETING_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        connecting.add_done_callback(lambda late: None if late.exception() else _close(late.result()))
        cause = hide(str(error.__cause__ or error) or "no answer", secrets_in(address))
        raise InputError(
            f"Cannot reach a Dask scheduler at {name} ({cause}). "
            "Check the address and any TLS certificates, or drop --scheduler to run embedded."
        ) from None
    try:
        watched(client, lambda: client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS))
    except BaseException as error:
        _close(client)
        if not isinstance(error, TimeoutError):
            raise
        raise InputError(
            f"The scheduler at {name} has no workers after {FIRST_WORKER_SECONDS} s, or all are paused for lack of "
            f"memory. Start some with `dask worker {name}`."
        ) from None
    return client


def _close(client: Any) -> None:
    with suppress(TimeoutError):  # A scheduler that has stopped does not say goodbye.
        client.close(timeout=CONNECT_SECONDS)


def check_cluster() -> None:
    """Refuse an active cluster on which any process lacks this version of the package."""
    from fairast_connectors.runtime.tasks import active_client

    if (client := active_client()) is None:
        return

    # Nested, so that it travels by value to processes that cannot import this module.
    def installed() -> str | None:
        try:
            from fairast_scale.version import __version__
        except ImportError:
            return None
        return __version__

    found = {"the scheduler": watched(client, lambda: client.run_on_scheduler(installed))}
    on_workers = watched(client, lambda: client.run(installed, on_error="ignore"))
    found |= {f"worker {address}": version for address, version in on_workers.items()}
    for place, version in found.items():
        if version != __version__:
            has = f"has fairast-scale {version}" if version else "lacks the package fairast-scale"
            raise InputError(f"On this cluster, {place} {has}. Install version {__version__} there.")
