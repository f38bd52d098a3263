"""Draw a document's charts with Matplotlib. Users' names and values stay text: a `$` starts no formula."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_scale.report.charts import MOST_LABELS, defined, figure, shorten
from fairast_scale.report.document import Chart, Document, DotChart, HeatMap, Mark, Scatter, Trend, Waterfall

MOST_CHARTS = 12
INK, FLAG, PALE = "#1f4e79", "#b3261e", "#a9c4de"
WIDTH, ROW_HEIGHT, PLOT_HEIGHT = 9.0, 0.3, 4.0
"""In inches."""


def draw(document: Document, wanted: str | None = None) -> Figure:
    charts = [
        (f"{section.title}: {block.title}", block)
        for section in document.sections
        for block in section.blocks
        if isinstance(block, Chart)
    ]
    if not charts:
        raise InputError("This result has no chart. Its to_frame() gives the figures.")
    chosen = [each for each in charts if (wanted or "").casefold() in each[0].casefold()][:MOST_CHARTS]
    if not chosen:
        raise unknown_name("chart", str(wanted), [title for title, _ in charts])
    heights = [_height(chart) for _, chart in chosen]
    with plt.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        page, panels = plt.subplots(
            len(chosen), figsize=(WIDTH, sum(heights)), height_ratios=heights, layout="constrained", squeeze=False
        )
        for (title, chart), axes in zip(chosen, panels[:, 0], strict=True):
            axes.set_title(textwrap.fill(title, 70), loc="left", fontsize=11)
            _DRAW[type(chart)](chart, axes)
    return page


def _height(chart: Chart) -> float:
    if isinstance(chart, Scatter | Trend):
        return PLOT_HEIGHT
    rows = chart.marks if isinstance(chart, DotChart) else chart.values if isinstance(chart, HeatMap) else chart.bars()
    return 1.2 + ROW_HEIGHT * min(len(rows), MOST_LABELS)


def _value(value: float | None) -> float:
    return value if defined(value) else np.nan


def _style(flagged: bool) -> dict[str, Any]:
    """A flagged value differs in shape, not just in colour."""
    return {"marker": "D" if flagged else "o", "color": FLAG if flagged else INK, "linestyle": "none"}


def _label_rows(axes: Axes, marks: Sequence[Mark], shares: bool) -> None:
    axes.set_yticks(range(len(marks)), [shorten(mark.label, 45) for mark in marks])
    axes.set_ylim(len(marks) - 0.5, -0.5)
    if shares:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _dots(chart: DotChart, axes: Axes) -> None:
    marks = chart.marks[:MOST_LABELS]
    for row, mark in enumerate(marks):
        if mark.interval:
            axes.plot([_value(end) for end in mark.interval], [row, row], color=INK)
        axes.plot(_value(mark.value), row, **_style(mark.flagged))
    if defined(chart.limit):
        axes.axvline(chart.limit, color=FLAG, linestyle="--")
    axes.set_xlabel(textwrap.fill(chart.key, 90), fontsize=8)
    _label_rows(axes, marks, chart.shares)


def _waterfall(chart: Waterfall, axes: Axes) -> None:
    bars = chart.bars()
    for row, (mark, start, end) in enumerate(bars):
        whole = row in (0, len(bars) - 1)
        axes.barh(row, end - start, left=start, color=PALE if whole else "white", edgecolor=INK)
        if whole and mark.interval:
            axes.plot([_value(each) for each in mark.interval], [row, row], color=INK)
    _label_rows(axes, [mark for mark, _, _ in bars], chart.shares)


def _scatter(chart: Scatter, axes: Axes) -> None:
    if chart.line:
        axes.plot(*zip(*chart.line, strict=True), color=PALE)
    for point in chart.points:
        if defined(point.x) and defined(point.y):
            axes.plot(point.x, point.y, **_style(point.flagged))
            axes.annotate(shorten(point.label), (point.x, point.y), (5, 4), textcoords="offset points", fontsize=8)
    if chart.step:
        start, end = ((_value(each.x), _value(each.y)) for each in chart.step)
        axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "shrinkB": 6})
    if defined(chart.x_limit):
        axes.axvline(chart.x_limit, color=FLAG, linestyle="--")
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)


def _trend(chart: Trend, axes: Axes) -> None:
    axes.plot([_value(mark.value) for mark in chart.marks], color=PALE)
    for at, mark in enumerate(chart.marks):
        if mark.interval:
            axes.plot([at, at], [_value(end) for end in mark.interval], color=INK)
        axes.plot(at, _value(mark.value), **_style(mark.flagged))
    if defined(chart.limit):
        axes.axhline(chart.limit, color=FLAG, linestyle="--")
    axes.set_xticks(range(len(chart.marks)), [shorten(mark.label, 20) for mark in chart.marks], rotation=45, ha="right")


def _heat_map(chart: HeatMap, axes: Axes) -> None:
    values = np.array([[_value(value) for value in row] for row in chart.values[:MOST_LABELS]])
    axes.imshow(values, cmap="Blues", alpha=0.5, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        axes.text(column, row, figure(value, chart.shares) if defined(value) else "-", ha="center", va="center")
    axes.set_xticks(range(values.shape[1]), [shorten(label, 20) for label in chart.column_labels])
    axes.set_yticks(range(len(values)), [shorten(label, 45) for label in chart.row_labels[: len(values)]])


_DRAW: dict[type, Any] = {DotChart: _dots, Waterfall: _waterfall, Scatter: _scatter, Trend: _trend, HeatMap: _heat_map}
