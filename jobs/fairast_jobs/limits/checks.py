"""What a scan measured, what came of holding a limit against it, and how its figures are worded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan

from fairast_scale.records import unlisted

PASSED, BREACHED, UNDEFINED = "passed", "breached", "undefined"
UNMEASURED = "undefined (no group has the rows or the columns that it takes)"

FEW_PEOPLE = 5
"""A figure of fewer people gives away their own, so it is neither stored nor sent."""

_MOST_NAMED = 5


@dataclass(frozen=True)
class Measurement:
    """One measure of one group, or of the whole table if ``group`` is empty."""

    measure: str
    group: str
    value: float | None
    error: float | None = None
    """The standard error, where it is known."""
    interval: Sequence[float] | None = None
    large_enough: bool = unlisted(default=True)
    """Whether the value is judged as it is, and not only where it is significant."""


@dataclass(frozen=True)
class LimitCheck:
    limit: str
    measure: str
    bound: float | None
    """Where a chart draws the limit."""
    status: str
    message: str
    groups: Sequence[str] = ()
    """Those that breach it."""
    failing: Mapping[str, str] = unlisted(default_factory=dict)
    """What to announce of each group that breaches it or is undefined. The whole table is the empty name."""
    holding: Mapping[str, str] = unlisted(default_factory=dict)
    """What to announce of each group that is within it, if that is news."""

    def recovery(self, group: str) -> str | None:
        """Return the news that a group's breach is over. One that has dwindled or gone has not recovered."""
        return self.holding.get(group, self.message if not group and self.status == PASSED else None)


def figure(value: float | None, *apart_from: float | None) -> str:
    """Round a number, but never onto another that it differs from, such as a limit that it is past."""
    if value is None or isnan(value):
        return UNDEFINED
    for extra in range(8):
        text = f"{value:.{4 + extra}g}" if abs(value) < 1000 else f"{value:,.{extra}f}"
        if float(text.replace(",", "")) not in apart_from:
            break
    return text


def of_group(group: str, told: str) -> str:
    return f"{told} for {group}" if group else told


def some(items: Sequence[str]) -> str:
    """Join with semicolons, since the name of an intersection holds a comma."""
    rest = [f"and {len(items) - _MOST_NAMED:,} more"] if len(items) > _MOST_NAMED else []
    return "; ".join([*items[:_MOST_NAMED], *rest])
