"""One run of a job: lock it, scan, record, and tell."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, date, datetime
from functools import partial

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_jobs.history.journal import AlertChanges, Journal
from fairast_jobs.history.records import ScanResult, Status, overall
from fairast_jobs.history.store import Row, open_history
from fairast_jobs.jobfile.job import Job
from fairast_jobs.notify.alerts import after_death, after_scans
from fairast_jobs.notify.deliver import deliver_alerts, deliver_metrics, deliver_unrecorded
from fairast_jobs.scanning.deadline import Deadline, watchdog
from fairast_jobs.scanning.reports import Reports
from fairast_jobs.scanning.scan import Context, run_scan
from fairast_scale.analyses.result import versions
from fairast_scale.cluster import running_on

LOCK_SECONDS = 1.0
"""Long enough to outwait `fairast history`, which takes the lock for a moment to see whether a run is alive."""
DELIVERY_SECONDS = 600
"""What a run may take beyond its scans."""


def run_job(job: Job, as_of: date | None = None, scheduled_for: datetime | None = None) -> Row | None:
    """Run a job and return the run's record, or None if another scheduler has done the run of ``scheduled_for``.

    A run with ``as_of`` is of the past, so it changes no alert and no metric.
    """
    # A scheduled run waits its turn, and so takes over if the other scheduler's run dies.
    longest_run = sum(scan.timeout for scan in job.scans) + DELIVERY_SECONDS
    patience = longest_run if scheduled_for else LOCK_SECONDS
    busy = RunError(f"The job {job.name!r} is already running on this history. Try again when it has ended.")
    stalled = partial(_abandon, job, as_of is not None, "The run stalled outside its scans, perhaps on its history.")
    try:
        with (
            watchdog(patience + longest_run, stalled),
            open_history(job.history, create=True) as history,
            history.holding(job.name, patience) as held,
        ):
            if not held:
                raise busy
            journal = Journal(history, job.name)
            if scheduled_for and (done := journal.last_scheduled(finished=True)) and done >= scheduled_for:
                return None
            return history.run(_run(job, journal, as_of, scheduled_for))
    except Exception as error:
        if as_of is None and (scheduled_for or error is not busy):
            deliver_unrecorded(job, job.describe(error))
        raise


def _run(job: Job, journal: Journal, as_of: date | None, scheduled_for: datetime | None) -> int:
    now, previous, rerun = datetime.now(UTC), journal.last_run(), as_of is not None
    day = as_of or (scheduled_for or now).astimezone(job.zone).date()
    run = journal.begin(
        as_of=day,
        rerun=rerun,
        scheduled_for=scheduled_for,
        started_at=now,
        settings=job.settings(),
        versions=versions(),
    )
    outcomes = []
    try:
        if not rerun and previous and previous["finished_at"] is None:
            journal.update(run, Status.RUNNING, after_death(previous["id"], journal.open_alerts()), job.webhooks)
            deliver_alerts(job, journal)
        for outcome in _outcomes(Context(job, journal, run, day, rerun, Reports(job, run, now))):
            journal.add(run, outcome)
            outcomes.append(outcome)
    except KeyboardInterrupt:
        journal.history.connection.rollback()
        journal.update(run, Status.INTERRUPTED, AlertChanges(), ())
        raise
    changes = AlertChanges() if rerun else after_scans(outcomes, journal.open_alerts())
    journal.update(run, overall(outcomes), changes, job.webhooks)
    if not rerun:
        deliver_metrics(job, journal, run, outcomes, undelivered=deliver_alerts(job, journal))
    return run


def _outcomes(context: Context) -> Iterator[ScanResult]:
    job = context.job
    with ExitStack() as stack:
        try:
            stack.enter_context(running_on(job.cluster))
        except (InputError, RunError, OSError) as error:
            yield from (ScanResult(scan.name, "", None, Status.FAILED, job.describe(error)) for scan in job.scans)
            return
        for scan in job.scans:
            yield from run_scan(scan, context, Deadline(scan, partial(_abandon, job, context.rerun)))


def _abandon(job: Job, rerun: bool, why: str) -> None:
    """Leave a process whose main thread cannot be interrupted. The history shows the run as interrupted."""
    message = f"{why} It could not be cancelled, so the run was ended."
    if not rerun:
        deliver_unrecorded(job, message)
    print(f"Error: {message}", file=sys.stderr, flush=True)
    os._exit(1)
