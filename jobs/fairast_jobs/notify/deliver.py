"""Deliver what is queued. A failure is recorded, and changes neither results nor the exit code."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_jobs.history.journal import Journal
from fairast_jobs.history.records import ScanResult
from fairast_jobs.jobfile.job import Job
from fairast_jobs.notify.alerts import run_failure


def deliver_alerts(job: Job, journal: Journal) -> int:
    """Send each webhook all that it has not accepted yet, in one message. Return how many alerts remain."""
    remaining = 0
    for channel, webhook in job.webhooks.items():
        if waiting := journal.undelivered(channel):
            from fairast_jobs.notify.webhook import post

            alerts = [{"run": each["run"], **alert} for each in waiting for alert in each["alerts"]]
            error = None
            try:
                post(webhook, job.name, alerts)
            except RunError as failure:
                error, remaining = job.describe(failure), remaining + len(alerts)
            journal.note_attempt([each["id"] for each in waiting], error)
    return remaining


def deliver_unrecorded(job: Job, message: str) -> None:
    """Announce a failure that the history cannot hold. Nothing remembers it, so each such run announces its own."""
    from fairast_jobs.notify.webhook import post

    for webhook in job.webhooks.values():
        with suppress(RunError):
            post(webhook, job.name, [{"run": None, **asdict(run_failure(message))}])


def deliver_metrics(job: Job, journal: Journal, run: int, outcomes: Sequence[ScanResult], undelivered: int) -> None:
    if not (job.metrics_file or job.pushgateway):
        return
    from fairast_jobs.notify import metrics

    registry = metrics.gather(journal, outcomes, undelivered)
    targets = {"metrics file": (job.metrics_file, metrics.write), "pushgateway": (job.pushgateway, metrics.push)}
    for channel, (location, publish) in targets.items():
        try:
            if location:
                publish(location, job.name, registry)
        except (InputError, RunError, OSError) as failure:
            journal.note_failure(run, channel, job.describe(failure))
