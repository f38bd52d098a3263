"""Decide what is news. A problem is announced once for each group that has it, and so is its end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fairast_jobs.history.journal import AlertChanges
from fairast_jobs.history.records import Alert, ScanResult, Status

SCAN, DATA, RUN = "scan", "data", "run"
"""The subjects that are not limits."""

_TROUBLE = {Status.FAILED: ("failure", SCAN), Status.EMPTY: ("breach", DATA), Status.MISSING: ("missing", DATA)}
_RECOVERED = {SCAN: "The scan works again.", DATA: "There are rows again.", RUN: "A run has finished again."}


def run_failure(message: str) -> Alert:
    return Alert("failure", "", "", RUN, message)


def after_death(run: int, standing: Sequence[Alert]) -> AlertChanges:
    """A run that was killed could tell nobody, so the next one does."""
    if any(each.subject == RUN for each in standing):
        return AlertChanges()
    return AlertChanges([run_failure(f"Run {run} died without finishing. It may have run out of memory.")])


def after_scans(outcomes: Sequence[ScanResult], standing: Sequence[Alert]) -> AlertChanges:
    problems = {alert.key: alert for outcome in outcomes for alert in _problems(outcome)}
    by_place = {(each.scan, each.slice): each for each in outcomes if each.status is not Status.BASELINE}
    scanned = {"", *(each.scan for each in outcomes)}
    recoveries, closed = [], []
    for alert in standing:
        if problems.pop(alert.key, None):
            continue
        outcome = by_place.get((alert.scan, alert.slice)) or by_place.get((alert.scan, ""))
        check = next((each for each in outcome.checks if each.limit == alert.subject), None) if outcome else None
        if check:
            message = check.recovery(alert.group)
            if message is None:
                continue
        elif outcome and _hides(outcome, alert):
            continue
        else:
            message = _RECOVERED.get(alert.subject)
        closed.append(alert)
        still_watched = outcome.slice == alert.slice if outcome else not alert.slice and alert.scan in scanned
        # An alert on something that has left the job file just lapses: nothing recovered.
        if still_watched and message:
            recoveries.append(replace(alert, kind="recovery", message=message))
    return AlertChanges([*problems.values(), *recoveries], closed)


def _problems(outcome: ScanResult) -> Iterator[Alert]:
    if outcome.status in _TROUBLE:
        kind, subject = _TROUBLE[outcome.status]
        yield Alert(kind, outcome.scan, outcome.slice, subject, str(outcome.error))
    for check in outcome.checks:
        for group, message in check.failing.items():
            yield Alert("breach", outcome.scan, outcome.slice, check.limit, message, group)


def _hides(outcome: ScanResult, alert: Alert) -> bool:
    """Whether a scan ended too early to tell if the alert still holds."""
    if alert.subject == SCAN and alert.slice == outcome.slice:
        return False
    return outcome.status in _TROUBLE
