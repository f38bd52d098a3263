"""One gap between two groups, and the words for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log

from fairast_scale.analyses.audit.layout.common import Entry, units
from fairast_scale.analyses.audit.options import (
    COMPLEMENTS,
    IMPACT_RATIO,
    RELATIVE_GAP,
    STAGE_RATIO,
    STANDARDIZED_GAP,
    UNFAVORABLE_RATIO,
)
from fairast_scale.report.document import number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.inference import ALPHA

ADJUSTED = "adjusted_"
_TINY = 1e-12


@dataclass(frozen=True)
class Gap:
    result: Entry
    measure: str
    value: float
    group: Entry
    other: Entry

    @property
    def name(self) -> str:
        return group_name(self.group["values"])

    @property
    def other_name(self) -> str:
        return group_name(self.other["values"])

    @property
    def kind(self) -> str:
        """The measure whose limit applies."""
        if self.measure.startswith(STAGE_RATIO):
            return IMPACT_RATIO
        rate = self.measure.removesuffix("_gap")
        return rate if rate in COMPLEMENTS else self.measure.removeprefix(ADJUSTED)

    @property
    def limit(self) -> float:
        return float(self.result["limits"][self.kind])

    @property
    def familiar(self) -> bool:
        """Whether it is the figure that readers know best."""
        return self.kind in (IMPACT_RATIO, RELATIVE_GAP)

    @property
    def is_shortfall(self) -> bool:
        if self.kind in (RELATIVE_GAP, STANDARDIZED_GAP):
            return bool((self.value > 0) == self.result["audited"]["lower_is_better"])
        return self.kind != IMPACT_RATIO or self.value < 1

    @property
    def severity(self) -> float:
        """How many times its limit it is."""
        if self.kind not in (IMPACT_RATIO, UNFAVORABLE_RATIO):
            return abs(self.value) / max(self.limit, _TINY)
        return abs(log(max(self.value, _TINY))) / max(abs(log(max(self.limit, _TINY))), _TINY)

    @property
    def significant(self) -> bool:
        """For a gap from the reference."""
        p = self.group["adjusted_p_values"][self.measure]
        return p is not None and p < ALPHA

    def reversed(self) -> "Gap":
        """Return the other group's impact ratio, or relative gap, against this one."""
        value = 1 / self.value if self.kind == IMPACT_RATIO else -self.value / (abs(1 + self.value) or _TINY)
        return Gap(self.result, self.measure, value, self.other, self.group)

    def levels(self) -> str:
        audited = self.result["audited"]
        if audited["role"] == "amount":
            own, others = (units(self.result)(each["amount"]["mean"]) for each in (self.group, self.other))
            return f"For {self.name}, mean {audited['column']} is {own}, against {others} for {self.other_name}"
        rates, outcome = [each["selection_rate"] for each in (self.group, self.other)], "a favourable"
        if self.kind == UNFAVORABLE_RATIO:
            rates, outcome = [1 - rate for rate in rates], "an unfavourable"
        return (
            f"In the group {self.name}, {percent(rates[0])} had {outcome} {audited['role']}, "
            f"against {percent(rates[1])} for {self.other_name}"
        )

    def figure(self) -> str:
        size, side = abs(self.value), "higher" if self.value > 0 else "lower"
        if self.kind == RELATIVE_GAP:
            return f"the mean is {percent(size, self.limit)} {side}"
        shown = number(size, 2, self.limit) if size < inf else "infinitely many"
        if self.kind == STANDARDIZED_GAP:
            return f"the mean is {shown} standard deviations {side}"
        if self.kind == UNFAVORABLE_RATIO:
            return f"an unfavourable outcome is {shown} times as frequent"
        return f"the impact ratio is {shown if size < inf else 'unbounded'}"

    def past_limit(self) -> str:
        limit = 1 / self.limit if self.kind == IMPACT_RATIO and self.value > 1 else self.limit
        shown = f"{100 * limit:g}%" if self.kind == RELATIVE_GAP else f"{limit:.4g}"
        return f"{self.figure()}, past the limit of {shown}"


def disparities(result: Entry) -> list[Gap]:
    gaps = []
    for table in result["tables"]:
        groups = {tuple(group["values"].values()): group for group in table["groups"]}
        for each in table["disparities"]:
            group, other = (groups[tuple(each[side].values())] for side in ("values", "against"))
            gaps.append(Gap(result, each["measure"], inf if each["value"] is None else each["value"], group, other))
    return gaps


def leading(gaps: Sequence[Gap]) -> list[Gap]:
    """Return the worst among the broadest groups, and then the worst of all if it is another group's."""
    # Where a group stands far above a named reference, the reference's own shortfall says the same.
    gaps = [gap for gap in gaps if gap.is_shortfall] or gaps
    if not gaps:
        return []
    broadest = max(gaps, key=lambda gap: (gap.group["known"], -len(gap.group["values"]), gap.familiar, gap.severity))
    worst = max(gaps, key=lambda gap: (gap.familiar, gap.severity))
    return [broadest] if worst.group is broadest.group else [broadest, worst]
