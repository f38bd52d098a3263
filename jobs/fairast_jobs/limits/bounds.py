"""A limit on a measure's level. What cannot be measured never passes.

A group of any size breaches it where the audit's rules find a disparity. One that is large enough to judge also
breaches it by its value alone, since a pass must not rest on a figure that is past the limit.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from typing import TYPE_CHECKING, Any

from fairast_jobs.limits.checks import (
    BREACHED,
    FEW_PEOPLE,
    PASSED,
    UNDEFINED,
    UNMEASURED,
    LimitCheck,
    Measurement,
    figure,
    of_group,
    some,
)
from fairast_jobs.limits.measures import DISPARITIES, ROWS, label_of
from fairast_scale.stats.verdicts import COULD_BE_CHANCE, DISPARITY, NOT_ENOUGH_EVIDENCE, Range

if TYPE_CHECKING:
    from fairast_scale.analyses.audit.result import Audit, Finding, GroupTable

_UNSETTLED = "unsettled"
"""A group that neither fails the limit nor is shown to be within it."""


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

    def check(self, result: Any, measurements: Sequence[Measurement]) -> LimitCheck:
        if self.step == "audit" and self.measure not in (ROWS, DISPARITIES):
            tables = (table for table in result.tables if self.measure in table.assessments)
            return self._summary([each for table in tables for each in self._in_table(table)])
        check = self._summary([self._measured(each) for each in measurements if each.measure == self.measure])
        return _by_disparity(check, result) if self.measure == DISPARITIES else check

    def _measured(self, measured: Measurement) -> _GroupStatus:
        value = nan if measured.value is None else measured.value
        if not measured.interval:
            # With no estimate of its noise, the value alone decides.
            status = UNDEFINED if isnan(value) else BREACHED if self.range.excludes(value) else PASSED
            return _GroupStatus(measured.group, status, value)
        low, high = measured.interval
        if high < self.range.least or low > self.range.most:
            return _GroupStatus(measured.group, BREACHED, value)
        return self._without_disparity(measured.group, value, measured.large_enough)

    def _without_disparity(self, group: str, value: float, large_enough: bool) -> _GroupStatus:
        if isnan(value):
            return _GroupStatus(group, UNDEFINED if large_enough else _UNSETTLED)
        if self.range.excludes(value):
            counts = large_enough and not self.only_significant
            return _GroupStatus(group, BREACHED if counts else _UNSETTLED, value, could_be_chance=True)
        return _GroupStatus(group, PASSED, value)

    def _in_table(self, table: GroupTable) -> Iterator[_GroupStatus]:
        findings = table.judge(self.measure, self.least, self.most)
        breakdowns = [tuple(each.values[column] for column in table.within) for each in findings]
        judged = Counter(breakdown for breakdown, each in zip(breakdowns, findings, strict=True) if _is_judged(each))
        rows = zip(table.groups, breakdowns, findings, table.estimates(self.measure), strict=True)
        for group, breakdown, finding, estimate in rows:
            name = label_of(group.values)
            # People of an unknown group count only where the audit reports them too.
            if finding.verdict == DISPARITY and (group.known or group.verdict == DISPARITY):
                other = finding.against if finding.against != estimate.against else None
                yield _GroupStatus(name, BREACHED, _shown(finding), label_of(other) if other else "")
            elif not group.known:
                yield _GroupStatus(name, PASSED)
            elif finding.reason == COULD_BE_CHANCE and not self.range.excludes(estimate.value):
                # It falls short only of a group that is not its reference.
                yield _GroupStatus(name, _UNSETTLED, estimate.value, could_be_chance=True)
            elif judged[breakdown] > 1:
                status = self._without_disparity(name, estimate.value, group.large_enough)
                yield replace(status, value=_shown(estimate))
        # Intersections may well be thin, but a whole protected column must not go unwatched in silence.
        if len(table.by) == 1:
            watched = judged[()] > 1 or any(each.known and each.verdict == DISPARITY for each in findings)
            column = f"{table.by[0]} (it has under two groups large enough to judge)"
            yield _GroupStatus(column, PASSED if watched else UNDEFINED)

    def _summary(self, groups: Sequence[_GroupStatus]) -> LimitCheck:
        by_status: dict[str, list[_GroupStatus]] = defaultdict(list)
        for each in sorted(groups, key=self._excess, reverse=True):
            by_status[each.status].append(each)
        breached, undefined = by_status[BREACHED], by_status[UNDEFINED]
        measured = [each for each in by_status[PASSED] if not isnan(each.value)]
        unproven = [each.group or "the table" for each in by_status[_UNSETTLED] if each.could_be_chance]

        failing = {each.group: self._failure([each]) for each in (*breached, *undefined)}
        if breached or undefined or not (measured or unproven):
            status, message = BREACHED if breached else UNDEFINED, self._failure(breached or undefined)
            failing = failing or {"": message}
        else:
            status, message = PASSED, self._success(measured)
            message += f" It is past the limit for {some(unproven)}, but that could be chance." if unproven else ""
        return LimitCheck(
            limit=self.name,
            measure=self.measure,
            bound=self.most if self.least is None else self.least,
            status=status,
            message=message,
            groups=[each.group for each in breached],
            failing=failing,
            holding={each.group: self._success([each]) for each in by_status[PASSED]},
        )

    def _failure(self, failed: Sequence[_GroupStatus]) -> str:
        chance = " That could be chance." if failed and all(each.could_be_chance for each in failed) else ""
        return f"{self.measure} is {some([*map(self._told, failed)]) or UNMEASURED}; it must be {self._rule}.{chance}"

    def _success(self, passed: Sequence[_GroupStatus]) -> str:
        """Word a pass by the first of the groups, which is the worst."""
        if not passed or isnan(passed[0].value):
            return f"{of_group(passed[0].group if passed else '', self.measure)} does not fail (limit: {self._rule})."
        return f"{self.measure} is {'at worst ' * (len(passed) > 1)}{self._told(passed[0])} (limit: {self._rule})."

    @property
    def _rule(self) -> str:
        ends = (("at least", self.least), ("at most", self.most))
        return " and ".join(f"{word} {bound:,.12g}" for word, bound in ends if bound is not None)

    def _told(self, each: _GroupStatus) -> str:
        bounds = (self.least, self.most) if self.range.excludes(each.value) else ()
        told = "past the limit" if each.status == BREACHED and isnan(each.value) else figure(each.value, *bounds)
        return of_group(each.group, told) + (f" against {each.against}" if each.against else "")

    def _excess(self, each: _GroupStatus) -> float:
        below = -inf if self.least is None else self.least - each.value
        above = -inf if self.most is None else each.value - self.most
        return -inf if isnan(each.value) else max(below, above)


def _shown(finding: Finding) -> float:
    return finding.value if finding.rows >= FEW_PEOPLE else nan


def _is_judged(finding: Finding) -> bool:
    return finding.known and (finding.large_enough or finding.verdict != NOT_ENOUGH_EVIDENCE)


def _by_disparity(check: LimitCheck, audit: Audit) -> LimitCheck:
    """Name the groups behind a count of disparities, so that each has an alert of its own."""
    if check.status == UNDEFINED:
        return check
    found: dict[str, list[str]] = {}
    for each in audit.disparities if check.status == BREACHED else ():
        where = f" where {' and '.join(each.conditions)}" if each.conditions else ""
        against = f" against {label_of(each.against)}" if each.against else ""
        told = figure(each.value) if each.rows >= FEW_PEOPLE else "past the limit"
        found.setdefault(label_of(each.values), []).append(f"{each.measure} is {told}{against}{where}")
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
