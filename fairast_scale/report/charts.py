"""The geometry of the charts. It yields numbers and plain text; the template writes the markup."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeGuard

from fairast_scale.report.document import DotChart, HeatMap, Mark, Scatter, Trend, Waterfall, number, percent

WIDTH, HEIGHT = 760, 360
LEFT, RIGHT, TOP, BOTTOM = 64, 740, 16, 308
"""The plotting area of a scatter or trend, in the units of its view box."""

LETTER_WIDTH, LINE_HEIGHT = 6.6, 15
LONGEST_LABEL = 34
MOST_MARKS, MOST_LABELS = 500, 60
TREND_LABELS = 5

Box = tuple[float, float, float, float]


def defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def figure(value: float | None, shares: bool = False, limit: float | None = None) -> str:
    if not defined(value):
        return number(None)
    return percent(value, limit) if shares else number(value, 3 if abs(value) < 1000 else 0, limit)


def shorten(label: str, most: int = LONGEST_LABEL) -> str:
    return label if len(label) <= most else label[: most - 1] + "…"


@dataclass(frozen=True)
class Axis:
    """Maps values to positions from ``start`` to ``end``, between round ticks."""

    first: int
    last: int
    step: float
    start: float
    end: float

    @classmethod
    def covering(cls, values: Iterable[float | None], start: float, end: float) -> Axis:
        finite = [value for value in values if defined(value)] or [0.0, 1.0]
        low, high = min(finite), max(finite)
        if high - low <= 1e-9 * max(abs(low), 1e-9):
            low, high = (low - abs(low) / 10, high + abs(high) / 10) if abs(low) > 1e-9 else (0.0, 1.0)
        power = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(power * each for each in (1, 2, 5, 10) if power * each * 6.001 >= high - low)
        return cls(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9), step, start, end)

    def __call__(self, value: float) -> float:
        share = min(max((value / self.step - self.first) / (self.last - self.first), 0), 1)
        return round(self.start + share * (self.end - self.start), 2)

    def span(self, mark: Mark) -> tuple[float, float] | None:
        """Place a mark's interval. An open end runs to the edge."""
        if not mark.interval or not any(map(defined, mark.interval)):
            return None
        low, high = mark.interval
        return self(low) if defined(low) else self.start, self(high) if defined(high) else self.end

    def ticks(self, shares: bool = False) -> list[tuple[float, str]]:
        digits = max(0, -math.floor(math.log10(self.step * (100 if shares else 1)) + 1e-9))
        values = [each * self.step for each in range(self.first, self.last + 1)]
        return [(self(value), f"{value:,.{digits}{'%' if shares else 'f'}}") for value in values]


def _extent(chart: DotChart | Trend) -> list[float | None]:
    return [chart.limit, *(value for mark in chart.marks for value in (mark.value, *(mark.interval or ())))]


def dot_axis(chart: DotChart) -> Axis:
    """Positions are percentages of the row's width, so that labels can wrap beside them at any size."""
    return Axis.covering([0, *_extent(chart)], 4, 96)


def waterfall_axis(chart: Waterfall) -> Axis:
    ends = [end for _, *span in chart.bars() for end in span]
    return Axis.covering([*ends, *(chart.total.interval or ()), *(chart.rest.interval or ())], 4, 96)


def trend_axis(chart: Trend) -> Axis:
    return Axis.covering(_extent(chart), BOTTOM - 8, TOP + 8)


def trend_steps(chart: Trend) -> list[tuple[Mark, float, bool]]:
    """Return each mark, its position, and whether there is room for its label. The latest always has one."""
    n = len(chart.marks)
    every, left, right = math.ceil(n / TREND_LABELS), LEFT + 50, RIGHT - 50
    return [
        (mark, round(left + (right - left) * (at / (n - 1) if n > 1 else 0.5), 2), (n - 1 - at) % every == 0)
        for at, mark in enumerate(chart.marks)
    ]


def shades(chart: HeatMap) -> list[list[float | None]]:
    """Return each cell's depth of shade, from 0 for the lowest value to 1 for the highest."""
    finite = [value for row in chart.values for value in row if defined(value)]
    low, high = min(finite, default=0), max(finite, default=0)
    # A floor under the range keeps noise among near-equal rates from looking like a pattern.
    spread = max(high - low, abs(high) / 4) or 1
    return [[(value - low) / spread if defined(value) else None for value in row] for row in chart.values]


@dataclass(frozen=True)
class Placed:
    """A point of a scatter. ``box`` is where its label goes, if there is room for one."""

    label: str
    x: float
    y: float
    flagged: bool
    box: Box | None

    @property
    def anchor(self) -> tuple[float, float]:
        """The spot on the label's box that is nearest to the point."""
        left, top, right, bottom = self.box or (self.x, self.y) * 2
        return min(max(self.x, left), right), min(max(self.y, top), bottom)


def scatter_axes(chart: Scatter) -> tuple[Axis, Axis]:
    pairs = [*((each.x, each.y) for each in chart.points if defined(each.x) and defined(each.y)), *chart.line]
    return (
        Axis.covering([chart.x_limit, *(x for x, _ in pairs)], LEFT + 12, RIGHT - 12),
        Axis.covering([y for _, y in pairs], BOTTOM - 12, TOP + 12),
    )


def place(chart: Scatter, across: Axis, up: Axis) -> list[Placed]:
    """Give each label the nearest free spot, flagged points first."""
    spots = [(each, across(each.x), up(each.y)) for each in chart.points if defined(each.x) and defined(each.y)]
    spots.sort(key=lambda spot: not spot[0].flagged)
    taken: list[Box] = [(x - 6, y - 6, x + 6, y + 6) for _, x, y in spots[:MOST_LABELS]]
    placed = []
    for at, (point, x, y) in enumerate(spots):
        box = _free_box(x, y, len(shorten(point.label)), taken) if point.label and at < MOST_LABELS else None
        taken += [box] if box else []
        placed.append(Placed(point.label, x, y, point.flagged, box))
    return placed[::-1]


def _free_box(x: float, y: float, letters: int, taken: Sequence[Box]) -> Box | None:
    width = letters * LETTER_WIDTH + 4
    offsets = [(dx, dy * LINE_HEIGHT) for dx in (11, 30, 70, 130, 240) for dy in range(-18, 19)]
    for dx, dy in sorted(offsets, key=lambda offset: math.hypot(*offset)):
        for left in (x + dx, x - dx - width):
            top = y + dy - LINE_HEIGHT / 2
            box = left, top, left + width, top + LINE_HEIGHT - 0.5
            inside = left >= LEFT and box[2] <= WIDTH and top >= 0 and box[3] <= BOTTOM
            if inside and not any(_overlap(box, other) for other in taken):
                return box
    return None


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
