"""Open a history, and read it back."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Column, Connection, Executable, Select, Table, func, inspect, select, update
from sqlalchemy.exc import DBAPIError

from fairast_connectors.runtime.errors import InputError
from fairast_jobs.history.database import connected, history_file, migrate, revision
from fairast_jobs.history.locks import job_lock
from fairast_jobs.history.records import Status
from fairast_jobs.history.tables import REVISION, alerts, deliveries, results, runs, scans
from fairast_jobs.jobfile.locations import LocationTemplate

Row = dict[str, Any]


@contextmanager
def open_history(location: LocationTemplate, *, create: bool = False) -> Iterator[History]:
    absent = InputError(f"There is no history at {location}. Run a job first, or name it with --job or --history.")
    if (file := history_file(location)) and not file.exists():
        if not create:
            raise absent
        file.parent.mkdir(parents=True, exist_ok=True)
    with connected(location) as connection:
        found = revision(connection, location)
        if found is None and not create:
            raise absent
        # A reader may have no right to write, and must not lock out the older release that runs the jobs.
        if create and found != REVISION:
            migrate(connection)
        connection.commit()
        yield History(connection)


class History:
    """Each call is a transaction of its own."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def fetch(self, query: Select[Any]) -> list[Row]:
        with self.connection.begin():
            return [dict(row) for row in self.connection.execute(query).mappings()]

    def first(self, query: Select[Any]) -> Row | None:
        return next(iter(self.fetch(query.limit(1))), None)

    def write(self, statement: Executable) -> None:
        with self.connection.begin():
            self.connection.execute(statement)

    @contextmanager
    def holding(self, job: str, patience: float) -> Iterator[bool]:
        """Take a job's lock. Its holder knows that a run still marked as running has died."""
        with job_lock(self.connection, job, patience) as held:
            if held:
                stale = (runs.c.job == job) & (runs.c.status == Status.RUNNING)
                self.write(update(runs).where(stale).values(status=Status.INTERRUPTED))
            yield held

    def mark_dead_runs(self) -> None:
        for row in self.fetch(select(runs.c.job).where(runs.c.status == Status.RUNNING).distinct()):
            # Someone who may only read still gets to read.
            with suppress(DBAPIError, sqlite3.OperationalError), self.holding(row["job"], patience=0):
                pass

    def jobs(self) -> list[str]:
        return [row["job"] for row in self.fetch(select(runs.c.job).distinct().order_by(runs.c.job))]

    def runs(self, job: str | None, most: int) -> list[Row]:
        """Return the latest runs, newest first, with counts of their scans and of what was not delivered."""

        def count(table: Any, *conditions: Any) -> Any:
            return select(func.count()).where(table.c.run == runs.c.id, *conditions).scalar_subquery()

        query = select(
            *(column for column in runs.c if column.name not in ("settings", "versions")),
            count(scans, scans.c.status != Status.BASELINE).label("scans"),
            count(scans, scans.c.status == Status.PASSED).label("passed"),
            count(deliveries, deliveries.c.delivered_at.is_(None)).label("undelivered"),
        )
        return self.fetch(query.where(*_of_job(job)).order_by(runs.c.id.desc()).limit(most))

    def run(self, number: int) -> Row:
        """Return everything that is recorded of one run."""
        run = self.first(select(runs).where(runs.c.id == number))
        if run is None:
            raise InputError(f"The history has no run {number}. `fairast history` lists those that it has.")
        for name, table in (("scans", scans), ("alerts", alerts), ("deliveries", deliveries)):
            run[name] = self.fetch(select(*self._columns(table)).where(table.c.run == number).order_by(table.c.id))
        steps: Mapping[int, list[Row]] = {scan["id"]: scan.setdefault("steps", []) for scan in run["scans"]}
        for step in self.fetch(select(results).join(scans).where(scans.c.run == number).order_by(results.c.step)):
            # A run that is under way may have added a scan since they were read.
            steps.get(step.pop("scan_id"), []).append(step)
        return run

    def _columns(self, table: Table) -> list[Column[Any]]:
        """Return those that this history has. One of an earlier revision lacks some."""
        with self.connection.begin():
            present = {each["name"] for each in inspect(self.connection).get_columns(table.name)}
        return [column for column in table.c if column.name in present]

    def readings(self, job: str | None, most: int) -> list[Row]:
        """Return the readings of each step of the latest runs, in order of the date that they were as of."""
        latest = select(runs.c.id).where(*_of_job(job)).order_by(runs.c.id.desc()).limit(most)
        query = (
            select(runs.c.job, runs.c.as_of, scans.c.run, scans.c.scan, scans.c.slice, scans.c.checks)
            .add_columns(results.c.readings)
            .select_from(results.join(scans).join(runs))
            .where(scans.c.run.in_(latest.correlate(None)), scans.c.status != Status.BASELINE)
        )
        return self.fetch(query.order_by(runs.c.as_of, scans.c.id, results.c.step))


def _of_job(job: str | None) -> list[Any]:
    return [] if job is None else [runs.c.job == job]
