"""Start jobs when they are due, each run in a process of its own so that none can take the scheduler down."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fairast_connectors.output.files import check_apart
from fairast_connectors.runtime.errors import InputError
from fairast_jobs.history.journal import Journal
from fairast_jobs.history.store import open_history
from fairast_jobs.jobfile.job import Job
from fairast_scale.report.terminal import escape_controls

TICK_SECONDS = 0.2
"""The clock is read again this often, so that a suspended machine or a corrected clock is noticed."""
STOP_SECONDS = 20
LATE = timedelta(minutes=1)
"""A time counts as missed if its run could not start within this."""


@dataclass(frozen=True)
class Launcher:
    """Starts `fairast run`, with the scheduler's own overrides."""

    arguments: Sequence[str]
    environment: Mapping[str, str]

    def start(self, job: Job, due: datetime) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "fairast_jobs", "run", str(job.path), *self.arguments]
        # In a session of its own, a run hears of Ctrl-C once, from us.
        return subprocess.Popen(
            [*command, f"--scheduled-for={due}"], env={**os.environ, **self.environment}, start_new_session=True
        )


class Timetable:
    """One job's next time, and its run if one is under way."""

    def __init__(self, job: Job, now: datetime) -> None:
        if job.schedule is None:
            raise InputError(f'{job.path}: The job has no schedule. Add cron = "0 6 * * *" under [schedule].')
        self.job, self.schedule = job, job.schedule
        self.process: subprocess.Popen[bytes] | None = None
        with open_history(job.history, create=True) as history:
            journal = Journal(history, job.name)
            begun, finished = (journal.last_scheduled(finished=each) for each in (False, True))
        # A new job waits for its first time. A run that was cut short is owed again.
        self.due = begun if begun and begun != finished else self.schedule.after(begun or now)

    def take(self, now: datetime) -> datetime | None:
        """Return the time to run for, if one has come. Several missed times make one run, for the latest."""
        if now < self.due:
            return None
        latest, self.due = self.schedule.latest(now), self.schedule.after(now)
        if self.schedule.catch_up or now - latest <= LATE:
            return latest
        self.log(f"skipped the missed run of {self.local(latest)}")
        return None

    def tick(self, now: datetime, launcher: Launcher) -> None:
        if self.process:
            if self.process.poll() is None:
                return
            self.log(f"exit code {self.process.returncode}; next run at {self.local(max(self.due, now))}")
            self.process = None
        if due := self.take(now):
            self.log(f"starting the run of {self.local(due)}")
            self.process = launcher.start(self.job, due)

    def local(self, moment: datetime) -> str:
        return moment.astimezone(self.job.zone).isoformat(timespec="seconds")

    def log(self, message: str) -> None:
        print(
            escape_controls(f"{self.local(datetime.now(UTC))} {self.job.name}: {message}"), file=sys.stderr, flush=True
        )


def keep_schedule(jobs: Sequence[Job], launcher: Launcher) -> None:
    """Run until interrupted."""
    for job in jobs:
        if sum(other.name == job.name for other in jobs) > 1:
            raise InputError(f"{job.path}: Another job is also named {job.name!r}. Give each its own 'name'.")
    check_apart({f"The metrics_file of {job.name}": job.metrics_file.reveal() for job in jobs if job.metrics_file})
    timetables: list[Timetable] = []
    try:
        timetables += [Timetable(job, datetime.now(UTC)) for job in jobs]
        for each in timetables:
            each.log(f"next run at {each.local(each.due)}")
        while True:
            for each in timetables:
                each.tick(datetime.now(UTC), launcher)
            time.sleep(TICK_SECONDS)
    except KeyboardInterrupt:
        return
    finally:
        _stop([each.process for each in timetables if each.process])


def _stop(processes: Sequence[subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + STOP_SECONDS
    for process in processes:
        process.terminate()
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        process.kill()
        process.wait()
