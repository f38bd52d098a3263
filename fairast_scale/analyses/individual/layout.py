"""The layout of an individual fairness result."""

from collections.abc import Callable, Mapping
from typing import Any

from fairast_scale.report.document import (
    Block,
    Bullets,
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

FEWEST_PAIRS = 30
MOST_FEATURES = 25
_SPACES = {
    "features": "measured on the features alone",
    "original": "measured on the features and the protected columns",
    "transformed": "measured on the features, with numbers weighted by the protected values",
}


def name_of(values: Mapping[str, Any] | None) -> str:
    return "the smallest groups" if values is None else group_name(values)


def lay_out(result: Mapping[str, Any]) -> Document:
    sections = [
        *_groups(result),
        *_evidence(result),
        _measures(result),
        *_group_pairs(result),
        *closing_sections(result),
    ]
    return Document(f"Individual fairness of {result['outcome']} in {result['source']}", _findings(result), sections)


def _findings(result: Mapping[str, Any]) -> list[str]:
    total = sum(result["pairs"].values())
    if total:
        about = "about " if "indfair" in result["intervals"] else ""
        overall = (
            f"Of {about}{total:,} pairs of similar people in all, {percent(result['indfair'], 1)} got the same outcome."
        )
        findings = [*_who_is_favored(result), overall]
    else:
        suggested = result["suggested_radius"]
        advice = "" if suggested is None else f" Try --radius {suggested:.3g}, or leave it out."
        findings = [f"No two people are within a distance of {result['radius']:.4g}, so IndFair is undefined.{advice}"]
    if written := result["settings"]["relabel"]:
        findings.append(f"Relabelling changed {result['relabelled']:,} outcomes. The table is in {written}.")
    return findings


def _who_is_favored(result: Mapping[str, Any]) -> list[str]:
    findings = []
    judged = [
        group
        for group in result["groups"]
        if group["values"] and None not in group["values"].values()
        if large_enough(group["rows"], result["rows_used"]) and _mixed(group) >= FEWEST_PAIRS
    ]
    sides = result["favored_side"]
    if sides and (mixed := sum(sides.values())) >= FEWEST_PAIRS:
        findings.append(
            "Where a privileged and an unprivileged person were similar but got different outcomes, the privileged "
            f"one got the better outcome {percent(sides['privileged'] / mixed, 0.5)} of the time ({mixed:,} pairs; "
            "50% would be even)."
        )
    if len(judged) > (2 if findings else 0):
        worst = min(judged, key=lambda group: _favored_share(group) or 0)
        among = (
            "is favoured least of the groups large enough to judge"
            if len(judged) > 1
            else "alone is large enough to judge"
        )
        findings.append(
            f"Among similar people, {name_of(worst['values'])} {among}: where a member and a similar person of another "
            f"group got different outcomes, the member got the better one {percent(_favored_share(worst), 0.5)} of "
            f"the time ({_mixed(worst):,} pairs; 50% would be even)."
        )
    if findings or len(result["groups"]) < 2:
        return findings
    across = result["across_groups"]["pairs"]
    if not sum(across.values()):
        return ["Nobody is similar to a person of another group, so this cannot show who is favoured."]
    return [
        f"Of {sum(across.values()):,} pairs of similar people from different groups, {across['mixed']:,} got "
        "different outcomes. No group has enough of those to show who is favoured."
    ]


def _mixed(group: Mapping[str, Any]) -> int:
    return int(group["favored"] + group["disfavored"])


def _favored_share(group: Mapping[str, Any]) -> float | None:
    return group["favored"] / _mixed(group) if _mixed(group) else None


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
    terms = [
        f"Two people are similar within a distance of {result['radius']:.4g}, {_SPACES[result['space']]}. The whole "
        "range of a number, or a different category, is a distance of 1. A mixed pair got different outcomes.",
        "IndFair is the share of similar pairs that got the same outcome. Consistency is how far a person's outcome "
        "agrees with those of the five nearest people.",
        "Relabelling gives each person the outcome of most similar people, and the utility loss is the share that it "
        "changes. The fairness loss is how far distances move when numbers are weighted by the protected values.",
    ]
    title = f"Measures of the whole table, {'exact' if result['exact'] else 'estimated'}"
    return Section(title, [Grid(("Measure", "Value", "95% interval")[:width], rows), Bullets(terms)])


def _groups(result: Mapping[str, Any]) -> list[Section]:
    if not (groups := result["groups"]):
        return []
    rows = [
        (
            name_of(group["values"]),
            f"{group['rows']:,}",
            f"{group['favored']:,}",
            f"{group['disfavored']:,}",
            percent(_favored_share(group), 0.5),
            number(group["indfair"]),
            number(group["consistency"]),
        )
        for group in groups
    ]
    marks = [Mark(name_of(group["values"]), _favored_share(group)) for group in groups]
    title = "How often each group was favoured over a similar person of another"
    by_group: list[Block] = [
        DotChart(title, marks, limit=0.5, shares=True, key="At the dashed line, a group is favoured as often as not."),
        Grid(("Group", "Rows", "Favoured", "Passed over", "Share favoured", "IndFair", "Consistency"), rows),
        "Favoured and passed over count the pairs in which a member got a better, or a worse, outcome than a similar "
        "person of another group. One person is in many pairs, so these figures describe the table and test nothing: "
        "an audit with controls tests whether a gap could be chance.",
    ]
    return [Section("Who is favoured among similar people", by_group)]


def _group_pairs(result: Mapping[str, Any]) -> list[Section]:
    if not result["groups"]:
        return []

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
    return [Section("Pairs within and across groups", grids if rows else grids[:1], detail=len(rows) > 15)]


def _evidence(result: Mapping[str, Any]) -> list[Section]:
    title = "Closest pairs treated differently"
    if not result["evidence"]:
        asked = result["settings"].get("evidence") or result["settings"].get("show_features")
        none = asked and not result["across_groups"]["pairs"]["mixed"]
        return [Section(title, ["No similar people of different groups got different outcomes."])] if none else []

    def person(each: Mapping[str, Any]) -> str:
        group = f" ({group_name(each['group'])})" if each["group"] else ""
        return f"{result['identifier'] or 'row'} {each['id']}{group}"

    rows = [(person(e["favorable"]), person(e["unfavorable"]), f"{e['distance']:.3g}") for e in result["evidence"]]
    blocks: list[Block] = [Grid(("Favourable", "Unfavourable", "Distance"), rows, 2)]
    for pair, (one, other, _) in zip(result["evidence"], rows, strict=True):
        if pair["favorable"].get("features"):
            blocks.append(f"What makes {one} and {other} alike:")
            blocks += _features(pair["favorable"]["features"], pair["unfavorable"]["features"])
    return [Section(title, blocks)]


def _features(ones: Mapping[str, Any], others: Mapping[str, Any]) -> list[Block]:
    """Set two people side by side, with the features in which they differ first."""
    names = sorted(ones, key=lambda name: ones[name] == others[name])
    rows = [
        (name, *("missing" if each[name] is None else str(each[name]) for each in (ones, others)))
        for name in names[:MOST_FEATURES]
    ]
    rest = [f"The JSON result has the other {len(names) - MOST_FEATURES:,} features."] * (len(names) > MOST_FEATURES)
    return [Grid(("Feature", "Favourable", "Unfavourable"), rows), *rest]
