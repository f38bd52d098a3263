"""Limits on a measure's level and on its drift. What cannot be measured never passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from statistics import NormalDist

from fairast_connectors.runtime.errors import listing
from fairast_jobs.limits.measures import Measurement

_SLACK = 1e-12
"""Keeps rounding from deciding a tie: 0.4 / 0.5 is not below four fifths."""
_MOST_NAMED = 5


@dataclass(frozen=True)
class Check:
    """A limit held against one scan's readings."""

    limit: str
    measure: str
    bound: float | None
    """Where a chart draws the limit."""
    status: str
    """``passed``, ``breached`` or ``undefined``."""
    message: str
    groups: Sequence[str] = ()
    """Those that breach it."""


@dataclass(frozen=True)
class Bounds:
    step: str
    measure: str
    least: float | None
    most: float | None

    @property
    def name(self) -> str:
        return self.measure

    def check(self, readings: Sequence[Measurement]) -> Check:
        ended = partial(Check, self.name, self.measure, self.most if self.least is None else self.least)
        ends = (("at least", self.least), ("at most", self.most))
        rule = " and ".join(f"{word} {_figure(bound)}" for word, bound in ends if bound is not None)
        own = [each for each in readings if each.measure == self.measure]
        excess = {each.group: self._excess(each.value) for each in own if each.value is not None}
        told = {each.group: _of(each, _figure(each.value)) for each in own}
        worst_first = sorted(excess, key=excess.__getitem__, reverse=True)
        if beyond := [group for group in worst_first if excess[group] > _SLACK]:
            found = _some([told[group] for group in beyond])
            return ended("breached", f"{self.measure} is {found}; it must be {rule}.", beyond)
        if undefined := _undefined(own):
            return ended("undefined", f"{self.measure} is {undefined}; it must be {rule}.")
        return ended(
            "passed", f"{self.measure} is {'at worst ' * (len(own) > 1)}{told[worst_first[0]]} (limit: {rule})."
        )

    def _excess(self, value: float) -> float:
        below = -math.inf if self.least is None else self.least - value
        return max(below, -math.inf if self.most is None else value - self.most)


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

    def check(self, readings: Sequence[Measurement], earlier: Sequence[Measurement], since: str) -> Check:
        """Compare each group with itself in the baseline, which ``since`` describes."""
        ended = partial(Check, self.name, self.measure, None)
        own = [each for each in readings if each.measure == self.measure]
        pairs = [(old, new) for old, new in paired(earlier, own) if None not in (old.value, new.value)]
        moved = {
            new.group: _of(new, f"from {_figure(old.value)} to {_figure(new.value)}")
            for old, new in pairs
            if self._drifted(old, new, len(pairs))
        }
        if moved:
            return ended("breached", f"Since {since}, {self.measure} has moved {_some([*moved.values()])}.", [*moved])
        if undefined := _undefined(own):
            return ended("undefined", f"{self.measure} is {undefined}, and so is its drift.")
        if not pairs:
            return ended("undefined", f"The drift of {self.measure} is undefined: {since} has no value.")
        return ended("passed", f"{self.measure} has not drifted since {since}.")

    def _drifted(self, old: Measurement, new: Measurement, comparisons: int) -> bool:
        large = abs((new.value or 0) - (old.value or 0)) > self.change + _SLACK
        return large and beyond_noise(old, new, self.significance / comparisons) is not False


Limit = Bounds | Drift


def paired(earlier: Sequence[Measurement], later: Sequence[Measurement]) -> list[tuple[Measurement, Measurement]]:
    """Match readings of the same measure and group."""
    before = {(each.measure, each.group): each for each in earlier}
    return [(before[each.measure, each.group], each) for each in later if (each.measure, each.group) in before]


def beyond_noise(old: Measurement, new: Measurement, significance: float) -> bool | None:
    """Test the difference of two independent estimates, two-sided. None if their noise is not known."""
    if old.value is None or new.value is None or old.error is None or new.error is None:
        return None
    return abs(new.value - old.value) > -NormalDist().inv_cdf(significance / 2) * math.hypot(old.error, new.error)


def _figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def _of(reading: Measurement, told: str) -> str:
    return f"{told} for {reading.group}" if reading.group else told


def _some(items: Sequence[str]) -> str:
    return listing(items, most=_MOST_NAMED)


def _undefined(readings: Sequence[Measurement]) -> str:
    if not readings:
        return "undefined (no group has the rows or the columns that it takes)"
    return _some([_of(each, "undefined") for each in readings if each.value is None])
