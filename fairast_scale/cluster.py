"""Choose where the work runs: embedded, or on a Dask cluster that is checked first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.options import Options, option
from fairast_scale.version import __version__

CONNECT_SECONDS = 4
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
            client.close(timeout=CONNECT_SECONDS)


def _connect(address: str) -> Any:
    from distributed import Client

    shown = re.sub(r"[^/]*@", "", address)
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error.__cause__ or error).replace(address, shown)
        raise InputError(
            f"Cannot reach a Dask scheduler at {shown} ({cause}). "
            "Check the address and any TLS certificates, or drop --scheduler to run embedded."
        ) from None
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(
            f"The scheduler at {shown} has no workers after {FIRST_WORKER_SECONDS} s. "
            f"Start some with `dask worker {shown}`."
        ) from None
    return client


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

    found = {"the scheduler": client.run_on_scheduler(installed)}
    found |= {f"worker {address}": version for address, version in client.run(installed, on_error="ignore").items()}
    for place, version in found.items():
        if version != __version__:
            has = f"has fairast-scale {version}" if version else "lacks the package fairast-scale"
            raise InputError(f"On this cluster, {place} {has}. Install version {__version__} there.")
