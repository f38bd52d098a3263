"""What a run produces, and what the history keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from fairast_jobs.jobfile.windows import Span
from fairast_jobs.limits.checks import LimitCheck, Measurement


class Status(StrEnum):
    PASSED = "passed"
    BREACHED = "breached"
    FAILED = "failed"

    RUNNING = "running"
    INTERRUPTED = "interrupted"

    EMPTY = "empty"
    """A scan that found no rows, or a slice in which everyone gets the same decision from a cut-off."""
    MISSING = "missing"
    """A slice that has stopped appearing."""
    BASELINE = "baseline"
    """An earlier window, scanned only to be compared with."""


@dataclass(frozen=True)
class StepResult:
    step: str
    fingerprint: str
    result: Mapping[str, Any]
    readings: Sequence[Measurement]


@dataclass(frozen=True)
class ScanResult:
    """How one scan, or one slice of it, ended."""

    scan: str
    slice: str
    span: Span | None
    status: Status
    error: str | None = None
    """Why it failed, or why there was nothing to scan."""
    results: Sequence[StepResult] = ()
    checks: Sequence[LimitCheck] = ()
    reports: Sequence[str] = ()


@dataclass(frozen=True)
class Alert:
    kind: str
    """``breach``, ``failure``, ``missing`` or ``recovery``."""
    scan: str
    slice: str
    subject: str
    """A limit's name, or ``scan``, ``data`` or ``run``."""
    message: str
    group: str = ""
    """The group that breaches the limit, or empty if the alert is about the whole scan."""

    @property
    def key(self) -> tuple[str, str, str, str]:
        """What is either in trouble or not."""
        return self.scan, self.slice, self.subject, self.group


def scan_title(scan: str, slice: str) -> str:
    return f"{scan} [{slice}]" if slice else scan


def overall(outcomes: Sequence[ScanResult]) -> Status:
    """A failure outranks a breach, since the failed scan may hide another."""
    found = {each.status for each in outcomes} - {Status.PASSED, Status.BASELINE}
    return Status.FAILED if Status.FAILED in found else Status.BREACHED if found else Status.PASSED
