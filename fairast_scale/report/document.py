"""A result laid out for people, once, for both the terminal and HTML. All strings here are plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairast_connectors.runtime.errors import listing


@dataclass(frozen=True)
class Grid:
    """A table. Its first ``labels`` columns hold words, and the rest figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Mark:
    """One labelled value of a chart, with its interval if it has one."""

    label: str
    value: float | None
    interval: Sequence[float | None] | None = None
    flagged: bool = False


@dataclass(frozen=True)
class DotChart:
    """Values on one axis. Like every chart, it is left out of the terminal view."""

    title: str
    marks: Sequence[Mark]
    limit: float | None = None
    shares: bool = False
    """Show the values as percentages."""
    key: str = ""
    """What the limit and a flag mean here."""


@dataclass(frozen=True)
class Point:
    label: str
    x: float | None
    y: float | None
    flagged: bool = False


@dataclass(frozen=True)
class Scatter:
    title: str
    x_label: str
    y_label: str
    points: Sequence[Point]
    line: Sequence[tuple[float, float]] = ()
    x_limit: float | None = None
    key: str = "marks the best"
    """What a flag means here."""
    step: tuple[Point, Point] | None = None
    """An arrow from one point to another."""


@dataclass(frozen=True)
class Waterfall:
    """A total, the parts that are taken from it in turn, and the rest that they leave."""

    title: str
    total: Mark
    parts: Sequence[Mark]
    rest: Mark
    shares: bool = False
    key: str = ""

    def bars(self) -> list[tuple[Mark, float, float]]:
        """Return each mark with the values at which its bar starts and ends."""
        level = self.total.value or 0.0
        bars = [(self.total, 0.0, level)]
        for part in self.parts:
            bars.append((part, level, level := level - (part.value or 0.0)))
        return [*bars, (self.rest, 0.0, self.rest.value or 0.0)]


@dataclass(frozen=True)
class HeatMap:
    title: str
    row_labels: Sequence[str]
    column_labels: Sequence[str]
    values: Sequence[Sequence[float | None]]
    shares: bool = False
    captions: Sequence[Sequence[str]] = ()
    """A line of text under each value."""


@dataclass(frozen=True)
class Trend:
    """Values in order of time."""

    title: str
    marks: Sequence[Mark]
    limit: float | None = None


Chart = DotChart | Scatter | Waterfall | HeatMap | Trend
Block = str | Grid | Bullets | Chart


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    detail: bool = False
    """Shown in the HTML report only."""


@dataclass(frozen=True)
class Document:
    title: str
    findings: Sequence[str]
    """What was found, in plain words. It comes first."""
    sections: Sequence[Section]


def number(value: float | None, digits: int = 3, limit: float | None = None) -> str:
    """Show a figure, with more digits if it would otherwise be rounded onto a ``limit`` that it is not at."""
    return "undefined" if value is None else f"{value:,.{_digits_apart(value, digits, limit)}f}"


def percent(value: float | None, limit: float | None = None) -> str:
    return "undefined" if value is None else f"{value:.{_digits_apart(value, 3, limit) - 2}%}"


def _digits_apart(value: float, digits: int, limit: float | None) -> int:
    if limit is None or abs(abs(value) - abs(limit)) <= 1e-9:
        return digits
    while round(abs(value), digits) == round(abs(limit), digits):
        digits += 1
    return digits


def _setting(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={_setting(item)}" for name, item in value.items())
    return "; ".join(map(_setting, value)) if isinstance(value, list) else str(value)


def closing_sections(result: Mapping[str, Any]) -> list[Section]:
    """Return the notes, the row accounting and the method, with which every report ends."""
    excluded = "".join(f"; {count:,} excluded ({reason})" for reason, count in result["excluded"].items())
    notes = [f"{result['rows']:,} rows in the source; {result['rows_used']:,} used{excluded}."]
    if result.get("features"):
        notes.append(f"Features: {listing(result['features'])}.")
    if result.get("left_out"):
        notes.append(f"Left out: {listing(f'{name} ({why})' for name, why in result['left_out'].items())}.")
    settings = [(name, _setting(value)) for name, value in result["settings"].items() if value not in (None, [], {})]
    source = [(name, result[name]) for name in ("source", "source_version") if result.get(name)]
    method = Grid(("Item", "Value"), [*source, *settings, *result["versions"].items()], labels=2)
    return [Section("Notes", [Bullets([*notes, *result["notes"]])]), Section("Method", [method], detail=True)]
