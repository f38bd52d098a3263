"""The words, figures and grids that all of an audit's sections share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairast_scale.analyses.audit.options import IMPACT_RATIO, RELATIVE_GAP, STANDARDIZED_GAP, UNFAVORABLE_RATIO
from fairast_scale.report.document import Block, Bullets, Grid, number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats import verdicts
from fairast_scale.stats.verdicts import DISPARITY, NOT_ENOUGH_EVIDENCE

Entry = Mapping[str, Any]
Show = Callable[[float | None], str]

MOST_ROWS = 1_000
MOST_LINES = 8
TERMINAL_WIDTH = 80
MOST_MARKS = 40
"""Past this many groups, disparities are listed first and a chart stops."""

REASONS = {
    verdicts.COULD_BE_CHANCE: ("may be chance", "the figure is past the limit, but chance could explain it"),
    verdicts.WIDE_INTERVAL: ("wide interval", "the figure is inside the limit, but its 95% interval reaches past it"),
    verdicts.FEW_ROWS: ("few rows", f"under {verdicts.LEAST_TO_PASS} rows stand behind one of the two figures"),
    verdicts.FEW_LABELS: ("few labels", "under half of the favourable or of the unfavourable decisions have a label"),
    verdicts.UNDEFINED: ("undefined", "the figure cannot be calculated"),
    verdicts.ALONE: ("alone", "there is no other group to compare with"),
}
"""For each reason for not enough evidence, its words in a table, and what they mean."""


def ratio(limit: float | None = None) -> Show:
    return lambda value: number(value, 2, limit)


def signed(show: Show) -> Show:
    return lambda value: ("+" if value and value > 0 else "") + show(value)


def share(limit: float | None = None) -> Show:
    return signed(lambda value: percent(value, limit))


def units(result: Entry) -> Show:
    """Show an amount to a precision that suits the column's size and spread."""
    amounts = [group["amount"] for group in result["tables"][0]["groups"]]
    spread = max(each["standard_deviation"] or 0 for each in amounts) or max(abs(each["mean"] or 0) for each in amounts)
    digits = next((digits for digits in range(8) if spread * 10**digits >= 200), 8)
    return lambda value: number(value, digits)


def titles(limits: Entry, prefix: str = "") -> dict[str, tuple[str, Show]]:
    """Return how each measure that can be held against any group is named and shown."""
    return {
        prefix + IMPACT_RATIO: ("impact ratio", ratio(limits.get(IMPACT_RATIO))),
        prefix + UNFAVORABLE_RATIO: ("unfav. ratio", ratio(limits.get(UNFAVORABLE_RATIO))),
        prefix + RELATIVE_GAP: ("gap", share(limits.get(RELATIVE_GAP))),
        prefix + STANDARDIZED_GAP: ("gap in SDs", signed(ratio(limits.get(STANDARDIZED_GAP)))),
    }


def with_interval(figures: Entry, name: str, show: Show = percent) -> str:
    low, high = figures["intervals"].get(name, (None, None))
    if figures[name] is None or low is None or low == high:
        return show(figures[name])
    ends = f"{show(low)} or more" if high is None else f"{show(low)}, {show(high)}"
    return f"{show(figures[name])} [{ends.replace('%', '')}]"


def p_text(value: float | None) -> str:
    return "" if value is None else "<0.001" if value < 0.001 else number(value, 3, limit=0.05)


def value_name(value: Any) -> str:
    return "unknown" if value is None else str(value)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def and_list(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def heading(table: Entry) -> str:
    columns = and_list(table["by"][len(table["within"]) :])
    return f"by {columns}" + (f", within each {and_list(table['within'])}" if table["within"] else "")


def verdict_on(group: Entry, measures: Sequence[str], optional: Sequence[str] = ()) -> str:
    """Give the verdict on some measures, with the reason if it is unclear. The ``optional`` never delay a pass."""
    found, reference = group["verdicts"], group["reference"]
    if any(found.get(name) == DISPARITY for name in (*measures, *optional)):
        return "disparity" + ", reference" * reference
    unclear = [name for name in measures if found.get(name) == NOT_ENOUGH_EVIDENCE]
    if not unclear:
        return "reference" if reference else "within limit"
    reasons = [code for code in REASONS if code in map(group["reasons"].get, unclear)]
    return f"unclear: {REASONS[reasons[0]][0]}" if reasons and not reference else "unclear" + ", reference" * reference


@dataclass(frozen=True)
class TableView:
    """One table of a result, ready to be listed."""

    table: Entry

    @property
    def groups(self) -> list[Entry]:
        groups = list(self.table["groups"])
        if len(groups) > MOST_MARKS:
            groups.sort(key=lambda group: (group["verdict"] != DISPARITY, not group["reference"], -group["rows"]))
        return groups[:MOST_ROWS]

    @property
    def compared(self) -> list[Entry]:
        return [group for group in self.groups if not group["reference"] or group["verdict"] == DISPARITY]

    def pairs(self) -> Iterator[tuple[Entry, Entry]]:
        """Yield each group that is compared with a reference, and that reference."""

        def slice_of(group: Entry) -> tuple[Any, ...]:
            return tuple(group["values"][column] for column in self.table["within"])

        references = {slice_of(group): group for group in self.table["groups"] if group["reference"]}
        for group in self.table["groups"]:
            if not group["reference"] and slice_of(group) in references:
                yield group, references[slice_of(group)]

    def against_others(self, shown: Mapping[str, tuple[str, Show]]) -> list[Block]:
        """Explain the disparities that the figures against the reference do not show, given each measure's title."""
        references = {tuple(group["values"].values()) for group in self.table["groups"] if group["reference"]}
        lines = [
            f"{group_name(each['values'])}: {title} {show(each['value'])} against {group_name(each['against'])}."
            for each in self.table["disparities"]
            if each["measure"] in shown and tuple(each["against"].values()) not in references
            for title, show in [shown[each["measure"]]]
        ]
        more = [f"{len(lines) - MOST_LINES:,} more are in --json."] * (len(lines) > MOST_LINES)
        return (
            ["Disparities against a group that is not the reference:", Bullets(lines[:MOST_LINES] + more)]
            if lines
            else []
        )

    def grid(self, header: Sequence[str], rows: Sequence[tuple[Entry, Sequence[str]]]) -> Grid:
        cells = [(*map(value_name, group["values"].values()), *figures) for group, figures in rows]
        return Grid((*self.table["by"], *header), cells, labels=len(self.table["by"]))

    def verdict_grid(self, header: Sequence[str], rows: Sequence[tuple[Entry, Sequence[str]]]) -> Grid:
        """Where a terminal would part a verdict from its figures, leave the intervals to the section on tests."""
        grid = self.grid(header, rows)
        columns = zip(grid.header, *grid.rows[:MOST_MARKS], strict=True)
        if sum(2 + max(map(len, [*title.split(), *cells])) for title, *cells in columns) - 2 <= TERMINAL_WIDTH:
            return grid
        return self.grid(header, [(group, [cell.partition(" [")[0] for cell in figures]) for group, figures in rows])

    def cut_short(self) -> list[Block]:
        hidden = len(self.table["groups"]) - MOST_ROWS
        return [f"{hidden:,} more groups are in --json and --csv."] if hidden > 0 else []


def mark_label(group: Entry) -> str:
    return group_name(group["values"]) + (" (reference)" if group["reference"] else "")
