"""A limit on how far a measure moves from a baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from statistics import NormalDist

from fairast_jobs.limits.checks import (
    BREACHED,
    PASSED,
    UNDEFINED,
    UNMEASURED,
    LimitCheck,
    Measurement,
    figure,
    of_group,
    some,
)
from fairast_scale.stats.verdicts import Range


@dataclass(frozen=True)
class Drift:
    step: str
    measure: str
    baseline: str | date | int
    """``"previous"``, the date of a window, or the number of a run."""
    change: float
    significance: float

    @property
    def name(self) -> str:
        return f"{self.measure} drift"

    def check(self, measurements: Sequence[Measurement], earlier: Sequence[Measurement], since: str) -> LimitCheck:
        """Compare each group with itself in the baseline, which ``since`` describes."""
        own = [each for each in measurements if each.measure == self.measure]
        pairs = [(old, new) for old, new in paired(earlier, own) if None not in (old.value, new.value)]
        moves = {
            new.group: of_group(new.group, f"from {figure(old.value)} to {figure(new.value)}")
            for old, new in pairs
            if self._drifted(old, new, len(pairs))
        }
        undefined = {
            each.group: of_group(each.group, UNDEFINED) for each in own if each.value is None and each.large_enough
        }
        moved = f"Since {since}, {self.measure} has moved"

        def lacking(told: str) -> str:
            return f"{self.measure} is {told}, and so is its drift."

        failing = {group: f"{moved} {told}." for group, told in moves.items()}
        failing |= {group: lacking(told) for group, told in undefined.items()}
        if moves:
            status, message = BREACHED, f"{moved} {some([*moves.values()])}."
        elif undefined or not own:
            status, message = UNDEFINED, lacking(some([*undefined.values()]) or UNMEASURED)
        elif not pairs:
            status, message = UNDEFINED, f"The drift of {self.measure} is undefined: {since} has no value."
        else:
            status, message = PASSED, f"{self.measure} has not drifted since {since}."
        steady = (new.group for _, new in pairs if new.group not in moves)
        holding = {group: f"{of_group(group, self.measure)} has not drifted since {since}." for group in steady}
        failing = failing or ({} if status == PASSED else {"": message})
        return LimitCheck(self.name, self.measure, None, status, message, [*moves], failing, holding)

    def _drifted(self, old: Measurement, new: Measurement, comparisons: int) -> bool:
        significant = beyond_noise(old, new, self.significance / comparisons)
        large = Range(-self.change, self.change).excludes((new.value or 0) - (old.value or 0))
        return bool(large and (new.large_enough if significant is None else significant))


def paired(earlier: Sequence[Measurement], later: Sequence[Measurement]) -> list[tuple[Measurement, Measurement]]:
    """Match measurements of the same measure and group."""
    before = {(each.measure, each.group): each for each in earlier}
    return [(before[each.measure, each.group], each) for each in later if (each.measure, each.group) in before]


def beyond_noise(old: Measurement, new: Measurement, significance: float) -> bool | None:
    """Test the difference of two independent estimates, two-sided. None if their noise is not known."""
    if old.value is None or new.value is None or old.error is None or new.error is None:
        return None
    return abs(new.value - old.value) > -NormalDist().inv_cdf(significance / 2) * math.hypot(old.error, new.error)
