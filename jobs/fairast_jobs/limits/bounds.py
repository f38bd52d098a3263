"""A limit on a measure's level. What cannot be measured never passes.

A group of any size breaches it where the audit's rules find a disparity. One that is large enough to judge also
breaches it by its value alone, since a pass must not rest on a figure that is past the limit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from typing import TYPE_CHECKING, Any

from fairast_jobs.limits.checks import (
    BREACHED,
    PASSED,
    UNDEFINED,
    UNMEASURED,
    Check,
    Measurement,
    figure,
    of_group,
    some,
)
from fairast_jobs.limits.measures import DISPARITIES, ROWS, label_of
from fairast_scale.stats.verdicts import COULD_BE_CHANCE, DISPARITY, NOT_ENOUGH_EVIDENCE, Range

if TYPE_CHECKING:
    from fairast_scale.analyses.audit.result import Audit, Finding, GroupTable

_DOUBTFUL = "doubtful"
"""The value is past the limit, but that could be chance and does not count."""


@dataclass(frozen=True)
class _GroupStatus:
    group: str
    status: str
    value: float = nan
    against: str = ""
    """The group that the value is against, if that is not the reference."""
    could_be_chance: bool = False


@dataclass(frozen=True)
class Bounds:
    step: str
    measure: str
    least: float | None
    most: float | None
    only_significant: bool = False

    @property
    def name(self) -> str:
        return self.measure

    @property
    def range(self) -> Range:
        return Range(-inf if self.least is None else self.least, inf if self.most is None else self.most)

    def check(self, result: Any, measurements: Sequence[Measurement]) -> Check:
        if self.step == "audit" and self.measure not in (ROWS, DISPARITIES):
            tables = (table for table in result.tables if self.measure in table.assessments)
            return self._summary([each for table in tables for each in self._in_table(table)])
        check = self._summary([self._measured(each) for each in measurements if each.measure == self.measure])
        return _by_disparity(check, result) if self.measure == DISPARITIES else check

    def _measured(self, measured: Measurement) -> _GroupStatus:
        value = nan if measured.value is None else measured.value
        significant = all(map(self.range.excludes, measured.interval or ()))
        return self._status(measured.group, value, measured.large_enough, significant and self.range.excludes(value))

    def _status(self, group: str, value: float, large_enough: bool, disparity: bool) -> _GroupStatus:
        if disparity:
            return _GroupStatus(group, BREACHED, value)
        if isnan(value):
            return _GroupStatus(group, UNDEFINED if large_enough else _DOUBTFUL)
        if self.range.excludes(value):
            counts = large_enough and not self.only_significant
            return _GroupStatus(group, BREACHED if counts else _DOUBTFUL, value, could_be_chance=True)
        return _GroupStatus(group, PASSED, value)

    def _in_table(self, table: GroupTable) -> Iterator[_GroupStatus]:
        findings, estimates = table.judge(self.measure, self.least, self.most), table.estimates(self.measure)

        def breakdown(finding: Finding) -> tuple[Any, ...]:
            return tuple(finding.values[column] for column in table.within)

        judged = Counter(
            breakdown(each)
            for each in findings
            if each.known and (each.large_enough or each.verdict != NOT_ENOUGH_EVIDENCE)
        )
        for group, finding, estimate in zip(table.groups, findings, estimates, strict=True):
            name, disparity = label_of(group.values), finding.verdict == DISPARITY
            # People of an unknown group count only where the audit reports them too.
            if disparity and (group.known or group.verdict == DISPARITY):
                other = finding.against if finding.against != estimate.against else None
                yield _GroupStatus(name, BREACHED, finding.value, label_of(other) if other else "")
            elif group.known and judged[breakdown(finding)] > 1:
                status = self._status(name, estimate.value, group.large_enough, disparity=False)
                doubtful = status.status == PASSED and finding.reason == COULD_BE_CHANCE
                yield replace(status, status=_DOUBTFUL, could_be_chance=True) if doubtful else status
            elif not group.known:
                yield _GroupStatus(name, PASSED)
        # Intersections may well be thin, but a whole protected column must not go unwatched in silence.
        if len(table.by) == 1:
            watched = judged[()] > 1 or any(each.known and each.verdict == DISPARITY for each in findings)
            yield _GroupStatus(
                f"{table.by[0]} (it has under two groups large enough to judge)", PASSED if watched else UNDEFINED
            )

    def _summary(self, groups: Sequence[_GroupStatus]) -> Check:
        ends = (("at least", self.least), ("at most", self.most))
        rule = " and ".join(f"{word} {bound:,.12g}" for word, bound in ends if bound is not None)
        worst_first = sorted(groups, key=self._excess, reverse=True)
        breached, undefined, passed, doubtful = (
            [each for each in worst_first if each.status == status]
            for status in (BREACHED, UNDEFINED, PASSED, _DOUBTFUL)
        )
        measured = [each for each in passed if not isnan(each.value)]

        def failure(failed: Sequence[_GroupStatus]) -> str:
            chance = " That could be chance." if failed and all(each.could_be_chance for each in failed) else ""
            return f"{self.measure} is {some([*map(self._told, failed)]) or UNMEASURED}; it must be {rule}.{chance}"

        failing = {each.group: failure([each]) for each in (*breached, *undefined)}
        unproven = [each.group or "the table" for each in doubtful if each.could_be_chance]
        if breached or undefined or not (measured or unproven):
            status, message = BREACHED if breached else UNDEFINED, failure(breached or undefined)
            failing = failing or {"": message}
        else:
            worst = (
                f"{'at worst ' * (len(measured) > 1)}{self._told(measured[0])}" if measured else "not proven past it"
            )
            status, message = PASSED, f"{self.measure} is {worst} (limit: {rule})."
            message += f" It is past the limit for {some(unproven)}, but that could be chance." if unproven else ""
        holding = {
            each.group: f"{self.measure} is {self._told(each)} (limit: {rule})."
            if not isnan(each.value)
            else f"{self.measure} no longer fails for {each.group}."
            for each in passed
        }
        bound = self.most if self.least is None else self.least
        return Check(
            self.name, self.measure, bound, status, message, [each.group for each in breached], failing, holding
        )

    def _told(self, each: _GroupStatus) -> str:
        bounds = (self.least, self.most) if self.range.excludes(each.value) else ()
        return of_group(each.group, figure(each.value, *bounds)) + (f" against {each.against}" if each.against else "")

    def _excess(self, each: _GroupStatus) -> float:
        below = -inf if self.least is None else self.least - each.value
        above = -inf if self.most is None else each.value - self.most
        return -inf if isnan(each.value) else max(below, above)


def _by_disparity(check: Check, audit: Audit) -> Check:
    """Name the groups behind a count of disparities, so that each has an alert of its own."""
    if check.status == UNDEFINED:
        return check
    found: dict[str, list[str]] = {}
    for each in audit.disparities if check.status == BREACHED else ():
        where = f" where {' and '.join(each.conditions)}" if each.conditions else ""
        against = f" against {label_of(each.against)}" if each.against else ""
        found.setdefault(label_of(each.values), []).append(f"{each.measure} is {figure(each.value)}{against}{where}")
    if check.status == BREACHED and not found:
        return check
    everyone = (label_of(group.values) for table in audit.tables for group in table.groups)
    return replace(
        check,
        message=f"{check.message} They are for {some([*found])}." if found else check.message,
        groups=[*found],
        failing={group: f"There is a disparity for {group}: {some(told)}." for group, told in found.items()},
        holding={
            group: f"{group} no longer breaches the limit on disparities." for group in everyone if group not in found
        },
    )
