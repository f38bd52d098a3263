"""A job's state as Prometheus metrics."""

from collections.abc import Callable, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, generate_latest, push_to_gateway

from fairast_connectors.output.files import write_bytes
from fairast_jobs.history.journal import Journal
from fairast_jobs.history.records import ScanResult, Status
from fairast_jobs.jobfile.locations import LocationTemplate
from fairast_jobs.notify.http import send

_JOB = "fairast_job"
"""Prometheus itself sets the label `job`."""
_HELP = {
    "last_run_timestamp_seconds": "When the last run ended.",
    "last_success_timestamp_seconds": "When the last run ended in which no scan failed; 0 if none has.",
    "last_run_duration_seconds": "How long the last run took.",
    "undelivered_alerts": "Alerts that a webhook has yet to accept.",
    "scan_status": "1 for the status with which a scan ended.",
    "limit_breached": "1 if a limit is breached or its measure is undefined.",
    "group_breached": "1 for each group that breaches a limit, or whose measure is undefined.",
    "measure": "The value of a measure; NaN if it is undefined.",
}


def gather(journal: Journal, outcomes: Sequence[ScanResult], undelivered: int) -> CollectorRegistry:
    """Describe the run that has just ended."""
    registry = CollectorRegistry()
    gauges: dict[str, Gauge] = {}

    def put(name: str, value: float | None, **labels: str) -> None:
        if name not in gauges:
            gauges[name] = Gauge(f"fairast_{name}", _HELP[name], [_JOB, *labels], registry=registry)
        gauges[name].labels(journal.job, *labels.values()).set(float("nan") if value is None else value)

    run, success = journal.last_run(), journal.last_run(Status.PASSED, Status.BREACHED)
    assert run is not None
    put("last_run_timestamp_seconds", run["finished_at"].timestamp())
    put("last_success_timestamp_seconds", success["finished_at"].timestamp() if success else 0)
    put("last_run_duration_seconds", (run["finished_at"] - run["started_at"]).total_seconds())
    put("undelivered_alerts", undelivered)
    for outcome in (each for each in outcomes if each.status is not Status.BASELINE):
        place = {"scan": outcome.scan, "slice": outcome.slice}
        put("scan_status", 1, **place, status=outcome.status)
        for check in outcome.checks:
            put("limit_breached", check.status != "passed", **place, limit=check.limit)
            for group in filter(None, check.failing):
                put("group_breached", 1, **place, limit=check.limit, group=group)
        for reading in (reading for step in outcome.results for reading in step.readings):
            put("measure", reading.value, **place, measure=reading.measure, group=reading.group)
    return registry


def write(file: LocationTemplate, job: str, registry: CollectorRegistry) -> None:
    write_bytes(file.reveal(), generate_latest(registry))


def push(gateway: LocationTemplate, job: str, registry: CollectorRegistry) -> None:
    """Replace all of the job's metrics, so that those of a removed scan go too."""

    def handler(url: str, method: str, headers: Any, data: bytes, **_: Any) -> Callable[[], None]:
        return lambda: send(url, method, data, dict(headers))

    push_to_gateway(gateway.filled(), "fairast", registry, {_JOB: job}, handler=handler)
