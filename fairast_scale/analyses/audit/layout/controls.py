"""The sections on like-for-like gaps, and on where a raw gap comes from."""

from fairast_scale.analyses.audit.layout.common import (
    Entry,
    Show,
    TableView,
    p_text,
    ratio,
    share,
    signed,
    titles,
    units,
    verdict_on,
    with_interval,
)
from fairast_scale.analyses.audit.options import IMPACT_RATIO, RELATIVE_GAP, STANDARDIZED_GAP, UNFAVORABLE_RATIO
from fairast_scale.report.document import Block, Grid, Mark, Waterfall, number
from fairast_scale.schema.groups import group_name

MOST_WATERFALLS = 4

OBSTACLES = {
    "determined_group": "the controls determine who is in the group",
    "determined_outcome": "the controls determine the outcome",
    "one_outcome": "everyone in the group, or in the reference, has the same outcome",
    "not_converged": "the regression did not converge",
    "too_few_rows": "there are too few rows for these controls",
}


def like_for_like(view: TableView, result: Entry) -> list[Block]:
    if "matched_rows" in view.groups[0]["control"]:  # A history keeps results that matched on exact cells.
        matched = [(group, [with_interval(group["control"], "odds_ratio", ratio())]) for group in view.compared]
        return [view.grid(["Odds ratio"], matched)]
    header, figures = (_AMOUNT_HEADER, _of_amount) if result["audited"]["role"] == "amount" else (_HEADER, _of_decision)
    blocks: list[Block] = [view.verdict_grid(header, [(group, figures(group, result)) for group in view.groups])]
    undefined: dict[str, list[str]] = {}
    for group, _ in view.pairs():
        if why := group["control"]["undefined"]:
            undefined.setdefault(why, []).append(f"({group_name(group['values'])})")
    for why, names in undefined.items():
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        blocks.append(f"Undefined for {', '.join(names[:3])}{more}: {OBSTACLES[why]}.")
    return [*blocks, *view.against_others(titles(result["limits"], "adjusted_"))]


_HEADER = ("Impact ratio", "Unfav. ratio", "Odds ratio", "Verdict")
_AMOUNT_HEADER = ("Gap", "Gap in SDs", "Cost to close", "Verdict")


def _of_decision(group: Entry, result: Entry) -> list[str]:
    control, limits = group["control"], result["limits"]
    return [
        with_interval(control, IMPACT_RATIO, ratio(limits[IMPACT_RATIO])),
        ratio(limits[UNFAVORABLE_RATIO])(control[UNFAVORABLE_RATIO]),
        ratio()(control["odds_ratio"]),
        verdict_on(group, [f"adjusted_{IMPACT_RATIO}"], optional=[f"adjusted_{UNFAVORABLE_RATIO}"]),
    ]


def _of_amount(group: Entry, result: Entry) -> list[str]:
    control, limits = group["control"], result["limits"]
    return [
        with_interval(control, RELATIVE_GAP, share(limits[RELATIVE_GAP])),
        signed(ratio(limits[STANDARDIZED_GAP]))(control[STANDARDIZED_GAP]),
        units(result)(control["cost_to_close"]),
        verdict_on(group, [f"adjusted_{RELATIVE_GAP}", f"adjusted_{STANDARDIZED_GAP}"]),
    ]


def tests(view: TableView, result: Entry) -> list[Block]:
    groups, limits = [group for group, _ in view.pairs()][: len(view.groups)], result["limits"]
    if "matched_rows" in view.groups[0]["control"]:
        return []
    if result["audited"]["role"] == "amount":
        tested = f"adjusted_{RELATIVE_GAP}"
        columns = {RELATIVE_GAP: ("Gap", share(limits[RELATIVE_GAP])), "gap": ("Coefficient", _scale(result)[1])}
    else:
        tested = f"adjusted_{IMPACT_RATIO}"
        columns = {
            IMPACT_RATIO: ("Impact ratio", ratio(limits[IMPACT_RATIO])),
            "odds_ratio": ("Odds ratio", ratio()),
            "raw_odds_ratio": ("Odds ratio without controls", ratio()),
        }
    rows = [
        (
            group,
            (
                *(with_interval(group["control"], name, show) for name, (_, show) in columns.items()),
                p_text(group["control"]["p_value"]),
                p_text(group["adjusted_p_values"].get(tested)),
            ),
        )
        for group in groups
    ]
    return [view.grid((*(title for title, _ in columns.values()), "p", "Corrected p"), rows)]


def _scale(result: Entry) -> tuple[str, Show]:
    """Return what a gap is split in, and how to show it."""
    audited = result["audited"]
    if audited["role"] != "amount":
        return "percentage points", signed(lambda value: number(value and 100 * value, 1))
    return (
        ("logarithms: -0.05 is about 5% less", signed(number))
        if audited["log"]
        else (audited["column"], signed(units(result)))
    )


def sources(view: TableView, result: Entry) -> list[Block]:
    pairs = [
        (group, other)
        for group, other in view.pairs()
        if group["known"] and group["control"].get("unexplained") is not None
    ]
    pairs = sorted(pairs, key=lambda pair: (pair[0]["verdict"] != "disparity", -pair[0]["rows"]))[:MOST_WATERFALLS]
    if not pairs or len(view.table["by"]) > 1:
        return []
    unit, show = _scale(result)
    waterfalls = [
        Waterfall(
            f"From the raw gap to the unexplained rest: {group_name(group['values'])} against "
            f"{group_name(other['values'])}",
            Mark("Raw gap", control["raw_gap"]),
            [Mark(f"Explained by {column}", part) for column, part in control["explained"].items()],
            Mark("Unexplained", control["unexplained"]),
            shares=result["audited"]["role"] != "amount",
        )
        for group, other in pairs
        for control in [group["control"]]
    ]
    steps = zip(*([each.total, *each.parts, each.rest] for each in waterfalls), strict=True)
    rows = [(marks[0].label, *(show(mark.value) for mark in marks)) for marks in steps]
    grid = Grid(("", *(group_name(group["values"]) for group, _ in pairs)), rows)
    return [
        f"Each group's gap from the reference, in {unit}. Each control is valued as it is for the reference, so the "
        "rest can differ from the like-for-like gap, which values it alike for everyone.",
        grid,
        *waterfalls,
    ]
