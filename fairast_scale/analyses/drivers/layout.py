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
    if not about or not disparities or (about.get("fit", 1) or 0) < GOOD_FIT:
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
    parts, details, accuracy = group["drivers"], group["driver_details"], about["accuracy"]
    name, gap, shares = group_name(group["values"]), details["gap"], _shares(group)
    digits = min(6, max(0, 2 - math.floor(math.log10(max(abs(gap), *map(abs, parts.values()))))))
    largest = sorted(parts, key=lambda column: -abs(parts[column]))
    shown = [column for column in shares if column in largest[:MOST_COLUMNS]]

    def row(column: str) -> Sequence[str]:
        interval = " to ".join(number(round(each, digits) + 0.0, digits) for each in details["intervals"][column])
        part = number(round(parts[column], digits) + 0.0, digits)
        return column, part, interval, *(percent(round(each[column] or 0, 3) + 0.0) for each in (shares, accuracy))

    rows = list(map(row, shown))
    if rest := largest[MOST_COLUMNS:]:
        sums = [sum(each[column] or 0 for column in rest) for each in (parts, shares, accuracy)]
        rows.append((f"{len(rest)} more", number(sums[0], digits), "", percent(sums[1]), percent(sums[2])))
    merit = "accuracy" if about["accuracy_basis"] == "label" else "variance"
    unit = "" if about["unit"] == "score" else f" in {about['unit']}"
    side = "below" if gap < 0 else "above"
    reference = group_name(details["reference"])
    summary = f"The mean score{unit} of {name} is {number(abs(gap), digits)} {side} that of {reference}."

    columns = [column for column in largest[:MOST_POINTS] if column != UNEXPLAINED]
    excess = {column: shares[column] - (accuracy[column] or 0) for column in columns if _is_clear(group, column)}
    to_drop = max(excess, key=lambda column: excess[column], default=None)
    if to_drop is not None and min(excess[to_drop], shares[to_drop]) >= _LEAST_PART:
        summary += (
            f" {to_drop} makes {shares[to_drop]:.0%} of that gap but {accuracy[to_drop] or 0:.0%} of the {merit}, "
            "so it is the first column to try without."
        )
    else:
        to_drop = None
    points = [Point(each, 100 * (accuracy[each] or 0), 100 * shares[each], each == to_drop) for each in columns]
    reach = max((max(point.x or 0, point.y or 0) for point in points), default=0)
    return [
        summary,
        Grid(("Column", "Part of the gap", "95% interval", "Share of the gap", f"Share of the {merit}"), rows),
        DotChart(
            f"Each column's part in the gap of {name}",
            [Mark(column, parts[column], details["intervals"][column]) for column in shown],
        ),
        Scatter(
            f"Gap against {merit}, for {name}: columns above the line cost more than they give",
            f"Share of the {merit} (%)",
            "Share of the gap (%)",
            points,
            line=[(0, 0), (reach, reach)],
            key="marks the first column to try without",
        ),
    ]


def _method(about: Entry, result: Entry) -> str:
    rows = f"a sample of {about['rows']:,} rows" if about["sampled"] else "every row"
    if "fit" in about:
        fit = max(about["fit"] or 0, 0)
        doubt = ", so treat its parts as hints only" if fit < GOOD_FIT else ""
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
