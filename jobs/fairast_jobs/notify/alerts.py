"""Decide what is news. A problem is announced once, and so is its end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fairast_jobs.history.journal import AlertChanges
from fairast_jobs.history.records import Alert, ScanResult, Status

SCAN, DATA, RUN = "scan", "data", "run"
"""The subjects that are not limits."""

_TROUBLE = {Status.FAILED: ("failure", SCAN), Status.EMPTY: ("breach", DATA), Status.MISSING: ("missing", DATA)}
_RECOVERED = {SCAN: "The scan works again.", DATA: "There are rows again.", RUN: "A run has finished again."}


def after_death(run: int, standing: Mapping[int, Alert]) -> AlertChanges:
    """A run that was killed could tell nobody, so the next one does."""
    if any(each.subject == RUN for each in standing.values()):
        return AlertChanges()
    message = f"Run {run} died without finishing. It may have run out of memory."
    return AlertChanges([Alert("failure", "", "", RUN, message)])


def after_scans(outcomes: Sequence[ScanResult], standing: Mapping[int, Alert]) -> AlertChanges:
    problems = {_key(alert): alert for outcome in outcomes for alert in _problems(outcome)}
    by_place = {(each.scan, each.slice): each for each in outcomes if each.status is not Status.BASELINE}
    scanned = {"", *(each.scan for each in outcomes)}
    recoveries, closed = [], []
    for number, alert in standing.items():
        if problems.pop(_key(alert), None):
            continue
        outcome = by_place.get((alert.scan, alert.slice)) or by_place.get((alert.scan, ""))
        passed = [each.message for each in outcome.checks if each.limit == alert.subject] if outcome else []
        if not passed and outcome and _hides(outcome, alert):
            continue
        closed.append(number)
        still_watched = outcome.slice == alert.slice if outcome else not alert.slice and alert.scan in scanned
        # An alert on something that has left the job file just lapses: nothing recovered.
        if still_watched and (message := passed[0] if passed else _RECOVERED.get(alert.subject)):
            recoveries.append(replace(alert, kind="recovery", message=message))
    return AlertChanges([*problems.values(), *recoveries], closed)


def _key(alert: Alert) -> tuple[str, str, str]:
    return alert.scan, alert.slice, alert.subject


def _problems(outcome: ScanResult) -> Iterator[Alert]:
    if outcome.status in _TROUBLE:
        kind, subject = _TROUBLE[outcome.status]
        yield Alert(kind, outcome.scan, outcome.slice, subject, str(outcome.error))
    for check in outcome.checks:
        if check.status != "passed":
            yield Alert("breach", outcome.scan, outcome.slice, check.limit, check.message)


def _hides(outcome: ScanResult, alert: Alert) -> bool:
    """Whether a scan ended too early to tell if the alert still holds."""
    if alert.subject == SCAN and alert.slice == outcome.slice:
        return False
    return outcome.status in _TROUBLE
