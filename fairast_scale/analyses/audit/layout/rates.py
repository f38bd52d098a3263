"""The sections on decisions: selection rates, error rates, scores and stages."""

from collections.abc import Sequence
from itertools import pairwise

from fairast_scale.analyses.audit.layout.common import (
    MOST_MARKS,
    Entry,
    TableView,
    mark_label,
    p_text,
    ratio,
    titles,
    verdict_on,
    with_interval,
)
from fairast_scale.analyses.audit.options import (
    COMPLEMENTS,
    EQUALIZED_ODDS,
    IMPACT_RATIO,
    STAGE_RATIO,
    UNFAVORABLE_RATIO,
)
from fairast_scale.report.document import Block, DotChart, HeatMap, Mark, number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.verdicts import DISPARITY

HEAT_MAP_SIDE = (60, 14)
"""The most rows and columns that fit a page."""

_ERROR_TITLES = ("True positive rate (TPR)", "False positive rate (FPR)", "Precision (PPV)")


def _verdict(group: Entry) -> str:
    return verdict_on(group, [IMPACT_RATIO], optional=[UNFAVORABLE_RATIO])


def outcomes(view: TableView, result: Entry) -> list[Block]:
    limits = result["limits"]
    rows = [
        (
            group,
            (
                f"{group['rows']:,}",
                percent(group["selection_rate"]),
                with_interval(group, IMPACT_RATIO, ratio(limits[IMPACT_RATIO])),
                ratio(limits.get(UNFAVORABLE_RATIO))(group[UNFAVORABLE_RATIO]),
                _verdict(group),
            ),
        )
        for group in view.groups
    ]
    header = ("Rows", "Rate", "Impact ratio", "Unfav. ratio", "Verdict")
    return [
        _chart(view, result),
        view.verdict_grid(header, rows),
        *view.cut_short(),
        *view.against_others(titles(limits)),
    ]


def tests(view: TableView, result: Entry) -> list[Block]:
    limit = result["limits"].get(UNFAVORABLE_RATIO)
    rows = [
        (
            group,
            (
                with_interval(group, "selection_rate"),
                with_interval(group, IMPACT_RATIO, ratio(result["limits"][IMPACT_RATIO])),
                with_interval(group, UNFAVORABLE_RATIO, ratio(limit)),
                p_text(group["p_value"]),
                p_text(group["adjusted_p_values"][IMPACT_RATIO]),
            ),
        )
        for group in view.groups
    ]
    return [view.grid(("Rate", "Impact ratio", "Unfav. ratio", "p", "Corrected p"), rows)]


def errors(view: TableView, result: Entry) -> list[Block]:
    partly = any(share not in (None, 1) for group in view.groups for share in group["label_coverage"].values())
    measures = (*COMPLEMENTS, EQUALIZED_ODDS)

    def figures(group: Entry) -> list[str]:
        past = [
            name.upper() if name in COMPLEMENTS else "EO" for name in measures if group["verdicts"][name] == DISPARITY
        ]
        coverage = [" / ".join(map(percent, group["label_coverage"].values()))] if partly else []
        verdict = f"disparity: {', '.join(past)}" if past else verdict_on(group, measures)
        return [*(percent(group[name]) for name in COMPLEMENTS), verdict, *coverage]

    header = [*_ERROR_TITLES, "Verdict", *(["Labelled, of favourable / unfavourable"] if partly else [])]
    return [view.grid(header, [(group, figures(group)) for group in view.groups])]


def error_intervals(view: TableView, result: Entry) -> list[Block]:
    rows = [(group, [with_interval(group, name) for name in COMPLEMENTS]) for group in view.groups]
    return [view.grid(_ERROR_TITLES, rows)]


def scores(view: TableView, result: Entry) -> list[Block]:
    groups = view.groups
    names = {"mean": "Mean score", "standardized_mean_difference": "Standardised difference", "auc": "AUC"}
    names = {name: title for name, title in names.items() if name in groups[0]["score"]}
    if any(group["score"].get("calibration_error") is not None for group in groups):
        names["calibration_error"] = "Calibration error"
    rows = [(group, [number(group["score"][name]) for name in names]) for group in groups]
    blocks: list[Block] = [view.grid(list(names.values()), rows)]
    if (bound := max(group["score"].get("auc_error_bound") or 0 for group in groups)) >= 0.0005:
        blocks.append(f"Scores were ranked in ranges, so an AUC may be off by up to {bound:.3f}.")
    if "auc" in names and len(view.table["by"]) == 1:
        bands = [group["score"]["calibration"] for group in groups[:MOST_MARKS]]
        blocks.append(
            HeatMap(
                "Calibration: the share with a favourable label, by score",
                [group_name(group["values"]) for group in groups[:MOST_MARKS]],
                [f"≤ {top:,.6g}" for top in result["audited"]["calibration_bands"]],
                [each["favorable_rate"] for each in bands],
                shares=True,
                captions=[[f"n={rows:,}" for rows in each["rows"]] for each in bands],
            )
        )
    return blocks


def stages(view: TableView, result: Entry) -> list[Block]:
    show = ratio(result["limits"][IMPACT_RATIO])

    def figures(group: Entry, stage: Entry) -> tuple[str, ...]:
        ratios = map(show, (stage[IMPACT_RATIO], stage["cumulative_impact_ratio"]))
        verdict = verdict_on(group, [STAGE_RATIO + stage["stage"]])
        return percent(stage["pass_rate"]), *ratios, number(stage["shortfall"], 0), verdict

    blocks: list[Block] = []
    for at, (before, after) in enumerate(pairwise(result["settings"]["stages"])):
        rows = [(group, figures(group, group["stages"][at])) for group in view.groups]
        header = ("Pass rate", "Impact ratio", "Ratio so far", "People short", "Verdict")
        blocks += [f"From {before} to {after}:", view.grid(header, rows)]
        blocks += view.against_others({STAGE_RATIO + after: ("impact ratio", show)})
    groups = view.groups[:MOST_MARKS]
    heat = HeatMap(
        "The share of those at the stage before who reached each stage",
        [mark_label(group) for group in groups],
        [stage["stage"] for stage in groups[0]["stages"]],
        [[stage["pass_rate"] for stage in group["stages"]] for group in groups],
        shares=True,
        captions=[[f"{each['passed']:,} of {each['entered']:,}" for each in group["stages"]] for group in groups],
    )
    return [heat, *blocks]


def _chart(view: TableView, result: Entry) -> Block:
    groups = view.groups
    if len(view.table["by"]) == 2 and (heat := _heat_map(view.table)):
        return heat
    references = [group["selection_rate"] for group in groups if group["reference"]]
    limit = (
        references[0] * result["limits"][IMPACT_RATIO] if len(references) == 1 and not view.table["within"] else None
    )
    marks = [
        Mark(
            mark_label(group),
            group["selection_rate"],
            group["intervals"]["selection_rate"],
            DISPARITY in _verdict(group),
        )
        for group in groups[:MOST_MARKS]
    ]
    cut = f", for the first {len(marks)} groups below" if len(groups) > len(marks) else ""
    key = "◆ is a disparity." + (
        "" if limit is None else " The dashed line is the reference's limit on the impact ratio."
    )
    return DotChart(f"Share with a favourable {result['audited']['role']}{cut}", marks, limit, shares=True, key=key)


def _heat_map(table: Entry) -> HeatMap | None:
    cells = {tuple(group["values"].values()): group for group in table["groups"]}
    sides: Sequence[list[object]] = [list(dict.fromkeys(key[at] for key in cells)) for at in (0, 1)]
    sides[1].sort(key=lambda value: value is None)
    # The longer side runs down the page, unless both are short.
    down = int(len(sides[1]) > max(len(sides[0]), 6))
    if len(sides[down]) > HEAT_MAP_SIDE[0] or len(sides[1 - down]) > HEAT_MAP_SIDE[1]:
        return None
    grid = [[cells.get((column, row) if down else (row, column)) for column in sides[1 - down]] for row in sides[down]]

    def caption(group: Entry) -> str:
        mark = "reference, " * group["reference"]
        return f"{'◆ disparity, ' if DISPARITY in _verdict(group) else mark}n={group['rows']:,}"

    labels = [[group_name({table["by"][at]: value}) for value in sides[at]] for at in (down, 1 - down)]
    values = [[group["selection_rate"] if group else None for group in row] for row in grid]
    captions = [[caption(group) if group else "" for group in row] for row in grid]
    return HeatMap("Share with a favourable outcome", labels[0], labels[1], values, shares=True, captions=captions)
