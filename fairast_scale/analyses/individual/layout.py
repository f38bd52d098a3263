"""The layout of an individual fairness result."""

from collections.abc import Callable, Mapping
from typing import Any

from fairast_scale.report.document import (
    Block,
    Document,
    DotChart,
    Grid,
    Mark,
    Section,
    closing_sections,
    number,
    percent,
)
from fairast_scale.schema.groups import group_name, large_enough


def name_of(values: Mapping[str, Any] | None) -> str:
    return "the smallest groups" if values is None else group_name(values)


def lay_out(result: Mapping[str, Any]) -> Document:
    sections = [_measures(result), *_groups(result), *_evidence(result), *closing_sections(result)]
    return Document(f"Individual fairness of {result['outcome']} in {result['source']}", _findings(result), sections)


def _findings(result: Mapping[str, Any]) -> list[str]:
    total, radius = sum(result["pairs"].values()), f"{result['radius']:.4g}"
    if total:
        about = "about " if "indfair" in result["intervals"] else ""
        findings = [
            f"Of {about}{total:,} pairs of similar people (within a distance of {radius}), "
            f"{percent(result['indfair'])} got the same outcome."
        ]
    else:
        suggested = result["suggested_radius"]
        advice = "" if suggested is None else f" Try --radius {suggested:.3g}, or leave it out."
        findings = [f"No two people are within a distance of {radius}, so IndFair is undefined.{advice}"]
    if (sides := result["favored_side"]) and (mixed := sum(sides.values())):
        findings.append(
            f"Where a privileged and an unprivileged person were similar but treated differently ({mixed:,} pairs), "
            f"the privileged one got the favourable outcome {percent(sides['privileged'] / mixed)} of the time."
        )
    judged = [
        group
        for group in result["groups"]
        if group["values"] and None not in group["values"].values()
        if large_enough(group["rows"], result["rows_used"]) and _favored_share(group) is not None
    ]
    if len(judged) > (2 if sides else 1):
        worst = min(judged, key=lambda group: _favored_share(group) or 0)
        findings.append(
            f"Of the groups large enough to judge, {name_of(worst['values'])} fares worst: when treated differently "
            f"from a similar person of another group, its members were favoured {percent(_favored_share(worst))} "
            "of the time, where 50% is even."
        )
    if written := result["settings"]["relabel"]:
        findings.append(f"Relabelling changed {result['relabelled']:,} outcomes. The table is in {written}.")
    return findings


def _favored_share(group: Mapping[str, Any]) -> float | None:
    mixed = group["favored"] + group["disfavored"]
    return group["favored"] / mixed if mixed else None


def _measures(result: Mapping[str, Any]) -> Section:
    pairs, losses = result["pairs"], result["losses"]

    def whole(value: float | None) -> str:
        return number(value, 0)

    figures: list[tuple[str, str, Any, Callable[[Any], str]]] = [
        ("IndFair (best at 1)", "indfair", result["indfair"], number),
        ("Consistency (best at 1)", "consistency", result["consistency"], number),
        ("Similar pairs, both favourable", "both_favorable", pairs["both_favorable"], whole),
        ("Similar pairs, both unfavourable", "both_unfavorable", pairs["both_unfavorable"], whole),
        ("Similar pairs, mixed", "mixed", pairs["mixed"], whole),
        ("Outcomes that relabelling changes", "relabelled", result["relabelled"], whole),
        ("Fairness loss (best at 0)", "fairness_loss", losses["fairness"], number),
        ("Utility loss (best at 0)", "utility_loss", losses["utility"], number),
        ("Total loss (best at 0)", "total_loss", losses["total"], number),
    ]
    width = 2 if result["exact"] else 3
    rows = [
        (label, show(value), " to ".join(map(show, result["intervals"].get(key, ()))))[:width]
        for label, key, value, show in figures
    ]
    title = f"Measures in the {result['space']} space, {'exact' if result['exact'] else 'estimated'}"
    return Section(title, [Grid(("Measure", "Value", "95% interval")[:width], rows)])


def _groups(result: Mapping[str, Any]) -> list[Section]:
    if not (groups := result["groups"]):
        return []
    rows = [
        (
            name_of(group["values"]),
            f"{group['rows']:,}",
            number(group["indfair"]),
            number(group["consistency"]),
            f"{group['favored']:,}",
            f"{group['disfavored']:,}",
            percent(_favored_share(group)),
        )
        for group in groups
    ]
    marks = [Mark(name_of(group["values"]), _favored_share(group)) for group in groups]
    title = "Share of mixed pairs with another group in which the group was favoured"
    by_group: list[Block] = [
        DotChart(title, marks, limit=0.5, shares=True, key="At the dashed line, a group is favoured as often as not."),
        Grid(("Group", "Rows", "IndFair", "Consistency", "Favoured", "Passed over", "Share favoured"), rows),
        "Favoured and passed over count the mixed pairs with a member of another group.",
    ]
    return [Section("Groups", by_group), _group_pairs(result)]


def _group_pairs(result: Mapping[str, Any]) -> Section:
    def counts(share: Mapping[str, Any]) -> tuple[str, ...]:
        return f"{sum(share['pairs'].values()):,}", f"{share['pairs']['mixed']:,}", number(share["indfair"])

    totals = [("Within a group", *counts(result["within_groups"])), ("Across groups", *counts(result["across_groups"]))]
    rows = []
    for each in result["group_pairs"]:
        first, mixed = each["first_favored"], each["pairs"]["mixed"]
        favored = "" if first is None else percent(first / mixed if mixed else None)
        rows.append((name_of(each["first"]), name_of(each["second"]), *counts(each), favored))
    header = ("Similar pairs", "Mixed", "IndFair")
    grids = [Grid(("Pairs", *header), totals), Grid(("First", "Second", *header, "First favoured"), rows, labels=2)]
    return Section("Pairs within and across groups", grids if rows else grids[:1])


def _evidence(result: Mapping[str, Any]) -> list[Section]:
    if not result["evidence"]:
        return []

    def person(each: Mapping[str, Any]) -> str:
        group = f" ({group_name(each['group'])})" if each["group"] else ""
        return f"{result['identifier'] or 'row'} {each['id']}{group}"

    rows = [(person(e["favorable"]), person(e["unfavorable"]), f"{e['distance']:.3g}") for e in result["evidence"]]
    return [Section("Closest pairs treated differently", [Grid(("Favourable", "Unfavourable", "Distance"), rows, 2)])]
