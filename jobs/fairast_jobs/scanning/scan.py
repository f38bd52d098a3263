"""Run one scan, slice by slice. Whatever goes wrong becomes an outcome, so that the others go on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Table
from fairast_jobs.history.journal import DriftBaseline, Journal
from fairast_jobs.history.records import ScanResult, Status, StepResult
from fairast_jobs.jobfile.job import Job, Scan
from fairast_jobs.jobfile.steps import STEPS
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.limits.measures import readings_of
from fairast_jobs.limits.rules import Bounds, Check, Drift
from fairast_jobs.scanning.reports import Reports
from fairast_jobs.scanning.rows import ScanSource, Slice, has_rows
from fairast_scale.analyses.result import Result
from fairast_scale.report.terminal import escape_controls
from fairast_scale.schema.values import token

_KEPT = {"individual": ("radius", "scaling")}
"""What a step works out from the rows. Later runs reuse the first answer, or their figures would not compare."""


@dataclass(frozen=True)
class Context:
    """What the scans of one run share."""

    job: Job
    journal: Journal
    run: int
    as_of: date
    rerun: bool
    reports: Reports


def run_scan(scan: Scan, context: Context) -> Iterator[ScanResult]:
    rows = ScanSource(scan, context.job.zone)
    whole = _Attempt(scan, rows, None, context)
    if scan.slice_column is None:
        yield whole.run()
        return
    try:
        values = rows.values(scan.slice_column, whole.span)
    except Exception as error:
        yield whole.ended(Status.FAILED, context.job.describe(error))
        return
    values = [value for value in values if not any(_names(typed, value) for typed in scan.ignored)]
    if not values:
        yield whole.empty()
        return
    for value in values:
        own = next((other for typed, other in scan.overrides.items() if _names(typed, value)), scan)
        yield _Attempt(own, rows.of(own), (scan.slice_column, value), context).run()
    for name in [] if context.rerun else _missing(scan, values, context.journal):
        why = f"{name} has no rows. If it is gone for good, list it under for_each.ignore."
        yield replace(whole.ended(Status.MISSING, why), slice=name)


def _spelled(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _slice_name(column: str, value: Any) -> str:
    return escape_controls(f"{column}={_spelled(value)}")


def _names(typed: Any, value: Any) -> bool:
    """Whether a value in the job file stands for one in the table. Text must match exactly."""
    return _spelled(typed) == _spelled(value) or (not isinstance(value, str) and token(typed) == token(value))


def _missing(scan: Scan, values: list[Any], journal: Journal) -> list[str]:
    """Name the slices that earlier runs saw, or that have overrides, and that have no rows now."""
    column = str(scan.slice_column)
    unused = [typed for typed in scan.overrides if not any(_names(typed, value) for value in values)]
    expected = {name for name in journal.known_slices(scan.name) if name.startswith(_slice_name(column, ""))}
    expected |= {_slice_name(column, typed) for typed in unused}
    return sorted(expected - {_slice_name(column, value) for value in (*values, *scan.ignored)})


@dataclass
class _Attempt:
    """The work on one scan, or on one slice of it."""

    scan: Scan
    rows: ScanSource
    slice: Slice | None
    context: Context
    results: dict[str, StepResult] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)

    @property
    def span(self) -> Span | None:
        return self.scan.window.as_of(self.context.as_of) if self.scan.window else None

    @property
    def place(self) -> tuple[str, str]:
        return self.scan.name, _slice_name(*self.slice) if self.slice else ""

    def run(self) -> ScanResult:
        try:
            table = self.rows.select(self.span, self.slice)
        except Exception as error:
            return self.ended(Status.FAILED, self.context.job.describe(error))
        errors: dict[str, str] = {}
        for step in self.scan.steps:
            try:
                if not self._take(step, table):
                    return self.empty()
            except Exception as error:
                errors.setdefault(self.context.job.describe(error), step)
        if errors:
            return self.ended(Status.FAILED, " ".join(f"{step}: {why}" for why, step in errors.items()))
        return self.ended(Status.PASSED if all(each.status == "passed" for each in self.checks) else Status.BREACHED)

    def empty(self) -> ScanResult:
        return self.ended(Status.EMPTY, f"There are no rows from {self.span}." if self.span else "There are no rows.")

    def ended(self, status: Status, error: str | None = None) -> ScanResult:
        return ScanResult(*self.place, self.span, status, error, [*self.results.values()], self.checks, self.reports)

    def _take(self, step: str, table: Table) -> bool:
        """Run a step, check its limits and write its reports. Return whether there were rows."""
        result = self._measure(step, table)
        if result is None:
            return False
        self.results[step] = record = self._record(step, result)
        for limit in (each for each in self.scan.limits if each.step == step):
            if isinstance(limit, Bounds):
                self.checks.append(limit.check(record.readings))
            else:
                baseline = self._baseline(limit)
                self.checks.append(limit.check(record.readings, baseline.readings, baseline.description))
        self.reports += self.context.reports.write(*self.place, step, result)
        return True

    def _measure(self, step: str, table: Table) -> Result | None:
        try:
            result: Result = STEPS[step].run(table, self.scan.spec, **{**self._kept(step), **self.scan.steps[step]})
        except InputError:
            if has_rows(table, self.scan.spec.protected[0]):
                raise
            return None
        return result

    def _kept(self, step: str) -> Mapping[str, Any]:
        if step not in _KEPT:
            return {}
        first = self.context.journal.first_result(*self.place, self.scan.fingerprint(step))
        if first is None and step in self.results:
            first = self.results[step].result
        return {name: first[name] for name in _KEPT[step]} if first else {}

    def _record(self, step: str, result: Result) -> StepResult:
        figures = result.to_dict()
        return StepResult(step, self.scan.fingerprint(step), figures, readings_of(step, figures))

    def _baseline(self, limit: Drift) -> DriftBaseline:
        journal, window, span = self.context.journal, self.scan.window, self.span
        if isinstance(limit.baseline, int):
            found = journal.step_of_run(*self.place, limit.step, limit.baseline)
            return found or DriftBaseline(f"run {limit.baseline}", [])
        assert window and span
        alike = (*self.place, self.scan.fingerprint(limit.step))
        if isinstance(limit.baseline, date):
            earlier = window.as_of(limit.baseline)
            return journal.window(*alike, earlier) or self._scan_baseline(limit.step, earlier)
        return journal.window_before(*alike, span.start) or self._scan_baseline(limit.step, window.ending(span.start))

    def _scan_baseline(self, step: str, span: Span) -> DriftBaseline:
        """Scan a window that the history lacks, so that drift is watched from the first run on."""
        result = self._measure(step, self.rows.select(span, self.slice))
        if result is None:
            return DriftBaseline(f"the window {span}", [])
        record = self._record(step, result)
        self.context.journal.add(self.context.run, ScanResult(*self.place, span, Status.BASELINE, results=[record]))
        return DriftBaseline(f"the window {span}", record.readings)
