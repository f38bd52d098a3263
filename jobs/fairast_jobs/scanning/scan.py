"""Run one scan, slice by slice. Whatever goes wrong becomes an outcome, so that the others go on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Table
from fairast_jobs.history.journal import DriftBaseline, Journal
from fairast_jobs.history.records import ScanResult, Status, StepResult
from fairast_jobs.jobfile.job import Job, Scan
from fairast_jobs.jobfile.steps import STEPS, WRITTEN
from fairast_jobs.jobfile.windows import Span
from fairast_jobs.limits.bounds import Bounds
from fairast_jobs.limits.checks import LimitCheck
from fairast_jobs.limits.drift import Drift
from fairast_jobs.limits.measures import measurements_of
from fairast_jobs.scanning.deadline import Deadline
from fairast_jobs.scanning.reports import Reports
from fairast_jobs.scanning.rows import ColumnValue, ScanSource, has_rows
from fairast_jobs.scanning.slices import composed
from fairast_scale.analyses.result import Result
from fairast_scale.report.terminal import escape_controls
from fairast_scale.schema.scores import OneSidedScores
from fairast_scale.schema.values import spelling, token

_KEPT = {"individual": ("radius", "scaling")}
"""What a step works out from the rows. Later runs reuse the first answer, or their figures would not compare."""
_PERSONAL = ("evidence",)
"""The parts of a result that name people. They go into its reports, but not into the history."""


@dataclass(frozen=True)
class Context:
    """What the scans of one run share."""

    job: Job
    journal: Journal
    run: int
    as_of: date
    rerun: bool
    reports: Reports


def run_scan(scan: Scan, context: Context, deadline: Deadline) -> Iterator[ScanResult]:
    with closing(ScanSource(scan, context.job.zone)) as rows:
        yield from _run_slices(scan, rows, context, deadline)


def _run_slices(scan: Scan, rows: ScanSource, context: Context, deadline: Deadline) -> Iterator[ScanResult]:
    whole = _Attempt(scan, rows, None, context, deadline)
    if scan.slice_column is None:
        yield whole.run()
        return
    try:
        with deadline.enforced():
            found = rows.values(scan.slice_column, whole.span)
    except Exception as error:
        yield whole.ended(Status.FAILED, context.job.describe(error))
        return
    found = [each for each in found if not any(_names(typed, each.value) for typed in scan.ignored)]
    if not found:
        yield whole.empty()
        return
    for each in found:
        own = next((other for typed, other in scan.overrides.items() if _names(typed, each.value)), scan)
        yield _Attempt(own, rows.of(own), (scan.slice_column, each), context, deadline).run()
    for name in [] if context.rerun else _missing(scan, [each.value for each in found], context.journal):
        why = f"{name} has no rows. If it is gone for good, list it under for_each.ignore."
        yield replace(whole.ended(Status.MISSING, why), slice=name)


def _spelled(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else composed(str(value))


def _slice_name(column: str, value: Any) -> str:
    return escape_controls(f"{column}={_spelled(value)}")


def _names(typed: Any, value: Any) -> bool:
    """Whether a value in the job file stands for one in the table. Text must match exactly."""
    if isinstance(value, str):
        # TOML has already turned an unquoted 1.10 into 1.1, which may be another slice.
        unquoted = isinstance(typed, int) and spelling(typed) == spelling(value)
        return not isinstance(typed, float) and (unquoted or _spelled(typed) == value)
    return _spelled(typed) == _spelled(value) or token(typed) == token(value)


def _missing(scan: Scan, values: list[Any], journal: Journal) -> list[str]:
    """Name the slices that earlier runs saw, or that have overrides, and that have no rows now."""
    column = str(scan.slice_column)
    unused = [typed for typed in scan.overrides if not any(_names(typed, value) for value in values)]
    expected = {composed(name) for name in journal.known_slices(scan.name) if name.startswith(_slice_name(column, ""))}
    expected |= {_slice_name(column, typed) for typed in unused}
    return sorted(expected - {_slice_name(column, value) for value in (*values, *scan.ignored)})


@dataclass
class _Attempt:
    """The work on one scan, or on one slice of it."""

    scan: Scan
    rows: ScanSource
    slice: ColumnValue | None
    context: Context
    deadline: Deadline
    results: dict[str, StepResult] = field(default_factory=dict)
    checks: list[LimitCheck] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)

    @property
    def span(self) -> Span | None:
        return self.scan.span(self.context.as_of)

    @property
    def place(self) -> tuple[str, str]:
        return self.scan.name, _slice_name(self.slice[0], self.slice[1].value) if self.slice else ""

    def run(self) -> ScanResult:
        try:
            with self.deadline.enforced():
                table = self.rows.select(self.span, self.slice)
        except Exception as error:
            return self.ended(Status.FAILED, self.context.job.describe(error))
        errors: dict[str, str] = {}
        for step in self.scan.steps:
            try:
                with self.deadline.enforced():
                    if not self._take(step, table):
                        return self.empty()
            except Exception as error:
                if self.slice and isinstance(error, OneSidedScores):
                    return self.ended(Status.EMPTY, "All its scores lie on one side of the cut-off.")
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
        result = self._measure(step, table, self.scan.steps[step])
        if result is None:
            return False
        self.results[step] = record = self._record(step, result)
        for limit in (each for each in self.scan.limits if each.step == step):
            if isinstance(limit, Bounds):
                self.checks.append(limit.check(result, record.readings))
            else:
                baseline = self._baseline(limit)
                self.checks.append(limit.check(record.readings, baseline.readings, baseline.description))
        self.reports += self.context.reports.write(*self.place, step, result)
        return True

    def _measure(self, step: str, table: Table, options: Mapping[str, Any]) -> Result | None:
        try:
            result: Result = STEPS[step].run(table, self.scan.spec, **{**self._kept(step), **options})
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
        figures |= {name: [] for name in _PERSONAL if name in figures}
        return StepResult(step, self.scan.fingerprint(step), figures, measurements_of(step, result))

    def _baseline(self, limit: Drift) -> DriftBaseline:
        journal, window, span = self.context.journal, self.scan.window, self.span
        if isinstance(limit.baseline, int):
            found = journal.step_of_run(*self.place, limit.step, limit.baseline)
            return found or DriftBaseline(f"run {limit.baseline}", [])
        assert window and span
        alike = (*self.place, self.scan.fingerprint(limit.step))
        if isinstance(limit.baseline, date):
            earlier = window.as_of(limit.baseline)
            found = journal.window(*alike, earlier)
        else:
            earlier = window.ending(span.start)
            found = journal.window_before(*alike, span.start)
        # An earlier release may not have had the measure.
        if found and any(each.measure == limit.measure for each in found.readings):
            return found
        return self._scan_baseline(limit.step, earlier)

    def _scan_baseline(self, step: str, span: Span) -> DriftBaseline:
        """Scan a window that the history lacks, so that drift is watched from the first run on."""
        options = {key: value for key, value in self.scan.steps[step].items() if key not in STEPS[step].paths(WRITTEN)}
        try:
            result = self._measure(step, self.rows.select(span, self.slice), options)
        except OneSidedScores:
            result = None
        if result is None:
            return DriftBaseline(f"the window {span}", [])
        record = self._record(step, result)
        self.context.journal.add(self.context.run, ScanResult(*self.place, span, Status.BASELINE, results=[record]))
        return DriftBaseline(f"the window {span}", record.readings)
