"""The part of an audit's report that says what drives its gaps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from fairast_scale.analyses.drivers.shares import UNEXPLAINED
from fairast_scale.report.document import Block, DotChart, Grid, Mark, Point, Scatter, Section, number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.verdicts import DISPARITY

MOST_GROUPS, MOST_COLUMNS, MOST_POINTS = 4, 8, 15
GOOD_FIT = 0.7
"""Below this share of variance, a surrogate names no driver in the findings."""
_LEAST_PART = 0.1
"""A column with less of the gap than this is not worth dropping."""

Entry = Mapping[str, Any]


def driver_findings(result: Entry) -> list[str]:
    """Name the leading driver of the widest gap that is a disparity."""
    about = result.get("drivers")
    disparities = [group for group in _widest(result) if group["verdict"] == DISPARITY]
    if not about or not disparities or not _fits(about) or not _has_shares(disparities[0]):
        return []
    group = disparities[0]
    column, share = next(iter(_shares(group).items()), (UNEXPLAINED, 0))
    if column == UNEXPLAINED or not _is_clear(group, column):
        return []
    return [f"The largest part of the score gap for {group_name(group['values'])} comes from {column}: {share:.0%}."]


def driver_sections(result: Entry) -> list[Section]:
    about, groups = result.get("drivers"), _widest(result)
    if not about or not groups:
        return []
    first, *others = (_blocks(group, about) for group in groups)
    sections = [Section("What drives the gap", [*first, _method(about, result)])]
    if others:
        sections.append(Section("What drives the other gaps", [each for some in others for each in some], detail=True))
    return sections


def _fits(about: Entry) -> bool:
    return bool((about.get("fit", 1) or 0) >= GOOD_FIT)


def _widest(result: Entry) -> list[Entry]:
    """Return the known groups with the widest gaps, disparities first."""
    groups = [
        group
        for table in result["tables"]
        for group in table["groups"]
        if group.get("drivers") and None not in group["values"].values() and group["driver_details"]["gap"]
    ]

    def rank(group: Entry) -> tuple[bool, bool, int, float]:
        gap = abs(group["driver_details"]["gap"])
        return group["verdict"] != DISPARITY, not group["large_enough"], len(group["values"]), -gap

    return sorted(groups, key=rank)[:MOST_GROUPS]


def _shares(group: Entry) -> dict[str, float]:
    """Each column's share of the gap, the largest first. A negative one narrows the gap."""
    gap = group["driver_details"]["gap"]
    return dict(sorted(((name, part / gap) for name, part in group["drivers"].items()), key=lambda pair: -pair[1]))


def _is_clear(group: Entry, column: str) -> bool:
    low, high = group["driver_details"]["intervals"][column]
    return bool(low * high > 0)


def _blocks(group: Entry, about: Entry) -> list[Block]:
    parts, details, name = group["drivers"], group["driver_details"], group_name(group["values"])
    gap, largest = details["gap"], sorted(parts, key=lambda column: -abs(parts[column]))
    shown = [column for column in _shares(group) if column in largest[:MOST_COLUMNS]]
    digits = min(6, max(0, 2 - math.floor(math.log10(max(abs(gap), *map(abs, parts.values()))))))
    unit, side = "" if about["unit"] == "score" else f" in {about['unit']}", "below" if gap < 0 else "above"
    reference = group_name(details["reference"])
    summary = f"The mean score{unit} of {name} is {number(abs(gap), digits)} {side} that of {reference}."
    if to_drop := _to_drop(group, about):
        summary += (
            f" {to_drop} makes {_shares(group)[to_drop]:.0%} of that gap but {about['accuracy'][to_drop] or 0:.0%} of "
            f"the {_merit(about)}, so it is the first column to try without."
        )
    marks = [Mark(column, parts[column], details["intervals"][column]) for column in shown]
    blocks: list[Block] = [
        summary,
        _grid(group, about, shown, digits),
        DotChart(f"Each column's part in the gap of {name}", marks),
    ]
    return [*blocks, _scatter(group, about, largest[:MOST_POINTS], to_drop)] if _has_shares(group) else blocks


def _merit(about: Entry) -> str:
    return "accuracy" if about["accuracy_basis"] == "label" else "variance"


def _has_shares(group: Entry) -> bool:
    """Where the parts all but cancel, shares of what is left would run to thousands of percent."""
    return bool(abs(group["driver_details"]["gap"]) >= _LEAST_PART * sum(map(abs, group["drivers"].values())))


def _to_drop(group: Entry, about: Entry) -> str | None:
    """Return the column whose share of a disparity most exceeds its share of the accuracy."""
    if group["verdict"] != DISPARITY or not _has_shares(group) or not _fits(about):
        return None
    excess = {
        column: share - max(about["accuracy"][column] or 0, 0)
        for column, share in _shares(group).items()
        if column != UNEXPLAINED and _is_clear(group, column)
    }
    return max((column for column in excess if excess[column] >= _LEAST_PART), key=excess.__getitem__, default=None)


def _grid(group: Entry, about: Entry, shown: Sequence[str], digits: int) -> Grid:
    parts, shares = group["drivers"], _shares(group)

    def figure(value: float) -> str:
        return number(round(value, digits) + 0.0, digits)  # Adding zero turns -0.0 into 0.0.

    def row(label: str, columns: Sequence[str], interval: Sequence[float]) -> Sequence[str]:
        part, *fractions = (sum(each[column] or 0 for column in columns) for each in (parts, shares, about["accuracy"]))
        of_gap, of_merit = (percent(round(each, 3) + 0.0) for each in fractions)
        return label, figure(part), " to ".join(map(figure, interval)), of_gap if _has_shares(group) else "", of_merit

    rows = [row(column, [column], group["driver_details"]["intervals"][column]) for column in shown]
    if rest := [column for column in parts if column not in shown]:
        rows.append(row(f"{len(rest)} more", rest, ()))
    return Grid(
        ("Column", "Part of the gap", "95% interval", "Share of the gap", f"Share of the {_merit(about)}"), rows
    )


def _scatter(group: Entry, about: Entry, columns: Sequence[str], to_drop: str | None) -> Scatter:
    shares, merit = _shares(group), _merit(about)
    points = [
        Point(column, 100 * (about["accuracy"][column] or 0), 100 * shares[column], column == to_drop)
        for column in columns
        if column != UNEXPLAINED
    ]
    reach = max((max(point.x or 0, point.y or 0) for point in points), default=0)
    return Scatter(
        f"Gap against {merit}, for {group_name(group['values'])}: columns above the line cost more than they give",
        f"Share of the {merit} (%)",
        "Share of the gap (%)",
        points,
        line=[(0, 0), (reach, reach)],
        key="marks the first column to try without",
    )


def _method(about: Entry, result: Entry) -> str:
    rows = f"a sample of {about['rows']:,} rows" if about["sampled"] else "every row"
    if "fit" in about:
        fit = max(about["fit"] or 0, 0)
        doubt = "" if _fits(about) else ", so treat its parts as hints only"
        how = (
            f"The model behind the score is not known, so these parts are those of a surrogate: a simple model of the "
            f"score, from {rows}. It explains {percent(fit)} of the score's variance on held-out rows{doubt}. "
            "--using explains the model itself."
        )
    else:
        how = f"Each person's score is split into what each column adds to it (by {about['method']}, on {rows})."
        if about["unit"] == "log-odds":
            how += " A gap of 0.7 in log-odds means half or twice the odds."
    if about["accuracy_basis"] == "label":
        label = result["settings"]["label"]
        return f"{how} A share of the accuracy is a column's part in how far scores differ between outcomes of {label}."
    return f"{how} With --label, the shares of the score's variance become shares of its accuracy."
