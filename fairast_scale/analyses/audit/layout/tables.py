"""The sections for one table of an audit."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairast_scale.report.document import Block, DotChart, Grid, HeatMap, Mark, Section, number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.verdicts import overall

Entry = Mapping[str, Any]

MOST_ROWS = 1_000
MOST_MARKS = 40
"""Past this many groups, disparities are listed first and the chart stops."""
HEAT_MAP_SIDE = (60, 14)
"""The most rows and columns that fit a page."""

_TESTED_ERRORS = ("tpr", "fpr", "ppv")
_ERROR_TITLES = ("True positive rate (TPR)", "False positive rate (FPR)", "Precision (PPV)")


def with_interval(figures: Entry, name: str, digits: int | None = None) -> str:
    """Show a figure and its interval: as percentages, or as numbers if ``digits`` is given."""

    def show(value: float | None) -> str:
        return percent(value) if digits is None else number(value, digits)

    low, high = figures["intervals"][name]
    if figures[name] is None or low is None or low == high:
        return show(figures[name])
    ends = f"{show(low)} or more" if high is None else f"{show(low)}, {show(high)}"
    return f"{show(figures[name])} [{ends.replace('%', '')}]"


def reference_of(table: Entry) -> list[Entry | None]:
    def slice_of(group: Entry) -> tuple[Any, ...]:
        return tuple(group["values"][column] for column in table["within"])

    references = {slice_of(group): group for group in table["groups"] if group["reference"]}
    return [references.get(slice_of(group)) for group in table["groups"]]


def value_name(value: Any) -> str:
    return "unknown" if value is None else str(value)


def heading(table: Entry) -> str:
    columns = " and ".join(table["by"][len(table["within"]) :])
    return f"by {columns}" + (f", within each {' and '.join(table['within'])}" if table["within"] else "")


def _listed(table: Entry) -> list[Entry]:
    groups = list(table["groups"])
    if len(groups) > MOST_MARKS:
        groups.sort(key=lambda group: (group["verdict"] != "disparity", not group["reference"], -group["rows"]))
    return groups[:MOST_ROWS]


def rates_section(table: Entry, result: Entry) -> Section:
    groups = _listed(table)
    blocks: list[Block] = [_chart(table, groups, result), _selection_grid(table, groups)]
    if hidden := len(table["groups"]) - len(groups):
        blocks.append(f"{hidden:,} more groups are in --json and --csv.")
    return Section(f"Outcomes {heading(table)}", blocks)


def further_sections(result: Entry) -> list[Section]:
    """Return error rates, controls and scores. Those of intersections are left out of the terminal."""
    alike = f"Among people alike in {', '.join(result['settings']['control'])},"
    topics = [("label_coverage", "Error rates", _errors), ("control", alike, _controls), ("score", "Scores", _scores)]
    return [
        Section(f"{title} {heading(table)}", blocks(table, _listed(table), result), detail=len(table["by"]) > 1)
        for key, title, blocks in topics
        for table in result["tables"]
        if table["groups"][0][key]
    ]


def _grid(table: Entry, header: Sequence[str], rows: Sequence[tuple[Entry, Sequence[str]]]) -> Grid:
    cells = [(*map(value_name, group["values"].values()), *figures) for group, figures in rows]
    return Grid((*table["by"], *header), cells, labels=len(table["by"]))


def _verdict(group: Entry, *measures: str) -> str:
    verdict = overall(group["verdicts"][measure] for measure in measures)
    return "reference" if group["reference"] else verdict.replace("_", " ")


def _p(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def _selection_grid(table: Entry, groups: Sequence[Entry]) -> Grid:
    header = ("Rows", "Favourable", "Impact ratio", "Unfavourable ratio", "Corrected p", "Verdict")
    rows = [
        (
            group,
            (
                f"{group['rows']:,}",
                with_interval(group, "selection_rate"),
                with_interval(group, "impact_ratio", 2),
                number(group["unfavorable_ratio"], 2),
                _p(group["adjusted_p_values"]["impact_ratio"]),
                _verdict(group, "impact_ratio"),
            ),
        )
        for group in groups
    ]
    return _grid(table, header, rows)


def _errors(table: Entry, groups: Sequence[Entry], result: Entry) -> list[Block]:
    partly = any(share not in (None, 1) for group in groups for share in group["label_coverage"].values())

    def figures(group: Entry) -> list[str]:
        measures = (*_TESTED_ERRORS, "equalized_odds")
        past = [name for name in measures if group["verdicts"][name] == "disparity"]
        coverage = [" / ".join(map(percent, group["label_coverage"].values()))] if partly else []
        rates = [with_interval(group, name) for name in _TESTED_ERRORS]
        named = ", ".join(name.upper() if name in _TESTED_ERRORS else "EO" for name in past)
        return [*coverage, *rates, named, _verdict(group, *measures)]

    header = [*(["Labelled, of favourable / unfavourable"] if partly else []), *_ERROR_TITLES, "Gap in", "Verdict"]
    return [_grid(table, header, [(group, figures(group)) for group in groups])]


def _scores(table: Entry, groups: Sequence[Entry], result: Entry) -> list[Block]:
    names = {"mean": "Mean score", "standardized_mean_difference": "Standardised difference", "auc": "AUC"}
    names = {name: title for name, title in names.items() if name in groups[0]["score"]}
    if any(group["score"].get("calibration_error") is not None for group in groups):
        names["calibration_error"] = "Calibration error"
    rows = [(group, [number(group["score"][name]) for name in names]) for group in groups]
    blocks: list[Block] = [_grid(table, list(names.values()), rows)]
    if (bound := max(group["score"].get("auc_error_bound") or 0 for group in groups)) >= 0.0005:
        blocks.append(f"Scores were ranked in ranges, so an AUC may be off by up to {bound:.3f}.")
    if "auc" in names and len(table["by"]) == 1:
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


def _controls(table: Entry, groups: Sequence[Entry], result: Entry) -> list[Block]:
    rows = [
        (
            group,
            (
                with_interval(group["control"], "raw_odds_ratio", 2),
                with_interval(group["control"], "odds_ratio", 2),
                _p(group["control"]["p_value"]),
                f"{group['control']['matched_rows']:,}",
            ),
        )
        for group in groups
        if not group["reference"]
    ]
    return [_grid(table, ("Raw odds ratio", "Odds ratio among the alike", "Uncorrected p", "Rows with a match"), rows)]


def _chart(table: Entry, groups: Sequence[Entry], result: Entry) -> Block:
    if len(table["by"]) == 2 and (heat := _heat_map(table)):
        return heat
    references = [group["selection_rate"] for group in groups if group["reference"]]
    limit = references[0] * result["limits"]["impact_ratio"] if len(references) == 1 and not table["within"] else None
    marks = [
        Mark(
            group_name(group["values"]) + (" (reference)" if group["reference"] else ""),
            group["selection_rate"],
            group["intervals"]["selection_rate"],
            group["verdicts"]["impact_ratio"] == "disparity",
        )
        for group in groups[:MOST_MARKS]
    ]
    cut = f", for the first {len(marks)} groups below" if len(groups) > len(marks) else ""
    key = "◆ is a disparity." + ("" if limit is None else " The dashed line is the limit that the reference sets.")
    return DotChart(f"Share with a favourable {result['audited']['role']}{cut}", marks, limit, shares=True, key=key)


def _heat_map(table: Entry) -> HeatMap | None:
    cells = {tuple(group["values"].values()): group for group in table["groups"]}
    sides = [list(dict.fromkeys(key[at] for key in cells)) for at in (0, 1)]
    sides[1].sort(key=lambda value: value is None)
    # The longer side runs down the page, unless both are short.
    down = int(len(sides[1]) > max(len(sides[0]), 6))
    if len(sides[down]) > HEAT_MAP_SIDE[0] or len(sides[1 - down]) > HEAT_MAP_SIDE[1]:
        return None
    grid = [[cells.get((column, row) if down else (row, column)) for column in sides[1 - down]] for row in sides[down]]

    def caption(group: Entry | None) -> str:
        verdict = _verdict(group, "impact_ratio") if group else ""
        mark = {"disparity": "◆ disparity, ", "reference": "reference, "}.get(verdict, "")
        return f"{mark}n={group['rows']:,}" if group else ""

    labels = [[group_name({table["by"][at]: value}) for value in sides[at]] for at in (down, 1 - down)]
    values = [[group["selection_rate"] if group else None for group in row] for row in grid]
    captions = [[caption(group) for group in row] for row in grid]
    return HeatMap("Share with a favourable outcome", labels[0], labels[1], values, shares=True, captions=captions)
