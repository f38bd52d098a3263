"""One job's part of a history: what its runs write, and what they need to know of earlier ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Select, func, insert, select, update

from fairast_jobs.history.records import Alert, ScanResult, Status
from fairast_jobs.history.store import History, Row
from fairast_jobs.history.tables import alerts, deliveries, results, runs, scans
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.limits.checks import Measurement
from fairast_scale.records import plain


@dataclass(frozen=True)
class AlertChanges:
    raised: Sequence[Alert] = ()
    """New problems and recoveries, all to be announced."""
    closed: Sequence[Alert] = ()
    """Those that are no longer open."""


@dataclass(frozen=True)
class DriftBaseline:
    description: str
    readings: Sequence[Measurement]


@dataclass(frozen=True)
class Journal:
    history: History
    job: str

    def begin(self, **details: Any) -> int:
        with self.history.connection.begin():
            return self._insert(runs, job=self.job, status=Status.RUNNING, **details)

    def add(self, run: int, outcome: ScanResult) -> None:
        with self.history.connection.begin():
            scan = self._insert(
                scans,
                run=run,
                scan=outcome.scan,
                slice=outcome.slice,
                window_start=outcome.span and outcome.span.start,
                window_end=outcome.span and outcome.span.end,
                status=outcome.status,
                error=outcome.error,
                checks=plain(outcome.checks),
                reports=list(outcome.reports),
            )
            for step in outcome.results:
                counts = {name: step.result[name] for name in ("rows", "rows_used")}
                figures = {"result": step.result, "readings": plain(step.readings)}
                self._insert(results, scan_id=scan, step=step.step, fingerprint=step.fingerprint, **counts, **figures)

    def update(self, run: int, status: Status, changes: AlertChanges, channels: Iterable[str]) -> None:
        """Set a run's status, change the alerts and queue their delivery at once, so that a crash loses none."""
        connection, ended = self.history.connection, None if status is Status.RUNNING else datetime.now(UTC)
        raised = [asdict(each) for each in changes.raised]
        with connection.begin():
            connection.execute(update(runs).where(runs.c.id == run).values(status=status, finished_at=ended))
            self._close({each.key for each in changes.closed})
            for alert in raised:
                groups = [] if alert["kind"] == "recovery" else [alert["group"]]
                self._insert(alerts, run=run, open=bool(groups), open_groups=groups, **alert)
            for channel in channels if raised else ():
                self._insert(deliveries, run=run, channel=channel, alerts=raised)

    def open_alerts(self) -> list[Alert]:
        return [
            Alert(row["kind"], row["scan"], row["slice"], row["subject"], row["message"], group)
            for row in self.history.fetch(self._open())
            for group in row["open_groups"]
        ]

    def _open(self) -> Select[Any]:
        return select(alerts).join(runs).where(runs.c.job == self.job, alerts.c.open).order_by(alerts.c.id)

    def _close(self, keys: set[tuple[str, str, str, str]]) -> None:
        connection = self.history.connection
        for row in connection.execute(self._open()).all() if keys else ():
            left = [group for group in row.open_groups if (row.scan, row.slice, row.subject, group) not in keys]
            if left != row.open_groups:
                connection.execute(
                    update(alerts).where(alerts.c.id == row.id).values(open=bool(left), open_groups=left)
                )

    def undelivered(self, channel: str) -> list[Row]:
        waiting = (runs.c.job == self.job, deliveries.c.channel == channel, deliveries.c.delivered_at.is_(None))
        return self.history.fetch(select(deliveries).join(runs).where(*waiting).order_by(deliveries.c.id))

    def note_attempt(self, numbers: Sequence[int], error: str | None) -> None:
        """Record how an attempt at queued deliveries went. A late success keeps the earlier error."""
        outcome = {"error": error} if error else {"delivered_at": datetime.now(UTC)}
        self.history.write(update(deliveries).where(deliveries.c.id.in_(numbers)).values(outcome))

    def note_failure(self, run: int, channel: str, error: str) -> None:
        self.history.write(insert(deliveries).values(run=run, channel=channel, alerts=[], error=error))

    def last_run(self, *statuses: Status) -> Row | None:
        """Return the latest run that was not a rerun of the past, and has one of the statuses if any are given."""
        query = select(runs).where(runs.c.job == self.job, ~runs.c.rerun).order_by(runs.c.id.desc())
        return self.history.first(query.where(runs.c.status.in_(statuses)) if statuses else query)

    def last_scheduled(self, *, finished: bool) -> datetime | None:
        """Return the latest scheduled time whose run began, or with ``finished`` ran to its end."""
        query = select(func.max(runs.c.scheduled_for).label("time")).where(runs.c.job == self.job)
        if finished:
            query = query.where(runs.c.status.not_in([Status.RUNNING, Status.INTERRUPTED]))
        time: datetime | None = self.history.fetch(query)[0]["time"]
        return time

    def known_slices(self, scan: str) -> set[str]:
        """Return the slices that have had rows in any run but a rerun."""
        seen = (runs.c.job == self.job, ~runs.c.rerun, scans.c.scan == scan, scans.c.status != Status.MISSING)
        return {row["slice"] for row in self.history.fetch(select(scans.c.slice).join(runs).where(*seen).distinct())}

    def first_result(self, scan: str, slice: str, fingerprint: str) -> Mapping[str, Any] | None:
        query = self._results(scan, slice, results.c.result).where(results.c.fingerprint == fingerprint)
        row = self.history.first(query.order_by(scans.c.id))
        return row and row["result"]

    def window_before(self, scan: str, slice: str, fingerprint: str, day: date) -> DriftBaseline | None:
        """Return the last window that was over when ``day`` began."""
        alike = (results.c.fingerprint == fingerprint, scans.c.window_end <= day)
        return self._baseline(scan, slice, alike, scans.c.window_end.desc(), scans.c.id.desc())

    def window(self, scan: str, slice: str, fingerprint: str, span: Span) -> DriftBaseline | None:
        """Return a window as it was first scanned, so that later changes to its rows do not move it."""
        alike = (results.c.fingerprint == fingerprint, scans.c.window_start == span.start)
        return self._baseline(scan, slice, (*alike, scans.c.window_end == span.end), scans.c.id)

    def step_of_run(self, scan: str, slice: str, step: str, run: int) -> DriftBaseline | None:
        wanted = (scans.c.run == run, results.c.step == step, scans.c.status != Status.BASELINE)
        return self._baseline(scan, slice, wanted, scans.c.id)

    def _baseline(self, scan: str, slice: str, conditions: Sequence[Any], *order: Any) -> DriftBaseline | None:
        query = self._results(scan, slice, scans.c.run, scans.c.window_start, scans.c.window_end, results.c.readings)
        row = self.history.first(query.where(*conditions).order_by(*order))
        if row is None:
            return None
        when = f"the window {Span(row['window_start'], row['window_end'])}" if row["window_end"] else None
        return DriftBaseline(when or f"run {row['run']}", [Measurement(**each) for each in row["readings"]])

    def _results(self, scan: str, slice: str, *columns: Any) -> Select[Any]:
        own = (runs.c.job == self.job, scans.c.scan == scan, scans.c.slice == slice)
        return select(*columns).select_from(results.join(scans).join(runs)).where(*own)

    def _insert(self, table: Any, /, **values: Any) -> int:
        key: Any = self.history.connection.execute(insert(table), values).inserted_primary_key
        return int(key[0])
