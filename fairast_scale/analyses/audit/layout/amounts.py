"""The sections on pay, prices and limits."""

from fairast_scale.analyses.audit.layout.common import (
    MOST_MARKS,
    Entry,
    TableView,
    mark_label,
    p_text,
    ratio,
    share,
    signed,
    titles,
    units,
    verdict_on,
    with_interval,
)
from fairast_scale.analyses.audit.options import RELATIVE_GAP, STANDARDIZED_GAP
from fairast_scale.report.document import Block, DotChart, Mark
from fairast_scale.stats.verdicts import DISPARITY


def _verdict(group: Entry) -> str:
    return verdict_on(group, [RELATIVE_GAP, STANDARDIZED_GAP])


def means(view: TableView, result: Entry) -> list[Block]:
    show, limits = units(result), result["limits"]
    rows = [
        (
            group,
            (
                f"{group['rows']:,}",
                show(amount["mean"]),
                with_interval(amount, RELATIVE_GAP, share(limits[RELATIVE_GAP])),
                signed(ratio(limits[STANDARDIZED_GAP]))(amount[STANDARDIZED_GAP]),
                _verdict(group),
            ),
        )
        for group in view.groups
        for amount in [group["amount"]]
    ]
    marks = [
        Mark(
            mark_label(group),
            group["amount"]["mean"],
            group["amount"]["intervals"]["mean"],
            DISPARITY in _verdict(group),
        )
        for group in view.groups[:MOST_MARKS]
    ]
    chart = DotChart(f"Mean {result['audited']['column']}", marks, key="◆ is a disparity.")
    grid = view.verdict_grid(("Rows", "Mean", "Gap in means", "Gap in SDs", "Verdict"), rows)
    return [chart, grid, *view.cut_short(), *view.against_others(titles(limits))]


def quartiles(view: TableView, result: Entry) -> list[Block]:
    show = units(result)
    rows = [
        (
            group,
            (
                *(show(amount[name]) for name in ("lower_quartile", "median", "upper_quartile")),
                with_interval(amount, "median_gap", signed(show)),
                share()(amount["relative_median_gap"]),
            ),
        )
        for group in view.groups
        for amount in [group["amount"]]
    ]
    return [view.grid(("Lower quartile", "Median", "Upper quartile", "Gap in medians", "As a share"), rows)]


def tests(view: TableView, result: Entry) -> list[Block]:
    gaps, show = ("mean_gap", "lower_quartile_gap", "upper_quartile_gap"), signed(units(result))
    rows = [
        (
            group,
            (
                with_interval(group["amount"], RELATIVE_GAP, share(result["limits"][RELATIVE_GAP])),
                *(with_interval(group["amount"], name, show) for name in gaps),
                p_text(group["p_value"]),
                p_text(group["adjusted_p_values"][RELATIVE_GAP]),
            ),
        )
        for group, _ in view.pairs()
    ]
    header = (
        "Gap in means",
        "In units",
        "Gap in lower quartiles",
        "Gap in upper quartiles",
        "p, of means",
        "Corrected p",
    )
    return [view.grid(header, rows[: len(view.groups)])]
