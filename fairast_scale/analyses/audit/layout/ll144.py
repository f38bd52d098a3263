"""The summary of results that Local Law 144 has employers publish.

It is public, so it names neither the source nor the settings, and shows no proxy or subgroup.
"""

from collections.abc import Iterator

from fairast_scale.analyses.audit.layout.tables import Entry, heading, value_name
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
from fairast_scale.schema.groups import group_name

_FACTS = {
    "audit_date": "Date of the bias audit",
    "distribution_date": "Distribution date of the tool",
    "auditor": "Independent auditor",
    "data_description": "Source and explanation of the data",
    "exclude_small": "Justification for excluding categories under 2%",
}


def lay_out(result: Entry) -> Document:
    settings, facts, audited = result["settings"], result["ll144"], result["audited"]
    rows = [
        (title, settings[name] or "not given")
        for name, title in _FACTS.items()
        if settings[name] or name != "exclude_small"
    ]
    rows += [
        ("Individuals assessed", f"{result['rows_used']:,}"),
        ("Of those, in an unknown category", f"{facts['unknown']:,}"),
    ]
    if "median" in audited:
        side = "below" if audited["lower_is_better"] else "above"
        rows.append(
            ("Scoring rate", f"The share {side} the median score of the full sample, {audited['median']:,.10g}")
        )
    rules = [
        f"An impact ratio is a category's {facts['rate']} over the highest one. The rule sets no pass mark.",
        "Individuals in an unknown category are counted, and are left out of the impact ratios.",
        "An independent auditor may exclude a category under 2% of the data from the impact ratios, with a "
        "justification. Its count and rate are still published.",
        "If test data was used, its explanation must say why historical data was not, and how it was obtained.",
    ]
    notes = closing_sections(result)[0]
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    return Document(
        "Summary of bias audit results under New York City Local Law 144",
        list(_findings(result)),
        [
            Section("The audit", [Grid(("Item", "Value"), rows, labels=2)]),
            *(_section(table, result) for table in result["tables"]),
            notes,
            Section("Method", [Bullets([*rules, f"Computed with {versions}."])], detail=True),
        ],
    )


def _known(table: Entry, group: Entry) -> bool:
    return all(group["values"][column] is not None for column in table["by"][len(table["within"]) :])


def _findings(result: Entry) -> Iterator[str]:
    facts = result["ll144"]
    rated = [group for table in result["tables"] for group in table["groups"] if group["impact_ratio"] is not None]
    if lowest := min(rated, key=lambda group: group["impact_ratio"], default=None):
        yield (
            f"The lowest impact ratio is {number(lowest['impact_ratio'], 2)}, for {group_name(lowest['values'])} "
            f"({lowest['rows']:,} individuals, with a {facts['rate']} of {percent(lowest['selection_rate'])})."
        )
    else:
        yield f"No impact ratio can be calculated, because no category has a {facts['rate']} above 0."
    yield "These tables are a bias audit under the law only if an independent auditor conducts it."
    if facts["lacking"]:
        yield f"Not ready to publish. The summary still needs {'; '.join(facts['lacking'])}."
    if facts["repeated_ids"]:
        yield (
            f"{facts['repeated_ids']:,} rows repeat an identifier. The rule counts individuals, and these tables "
            "count rows: keep one row for each person before publishing."
        )


def _section(table: Entry, result: Entry) -> Section:
    rate, excluding = result["ll144"]["rate"], result["settings"]["exclude_small"]
    known = [group for group in table["groups"] if _known(table, group)]
    unknown = sum(group["rows"] for group in table["groups"] if not _known(table, group))

    def row(group: Entry) -> tuple[str, ...]:
        excluded = group["excludable"] and excluding
        remarks = {
            "highest": group["reference"],
            "under 2%": excluded,
            "under 2%, excludable": group["excludable"] and not excluded,
        }
        return (
            *map(value_name, group["values"].values()),
            f"{group['rows']:,}",
            f"{round((group['selection_rate'] or 0) * group['rows']):,}",
            percent(group["selection_rate"]),
            "excluded" if excluded else number(group["impact_ratio"]),
            "; ".join(remark for remark, applies in remarks.items() if applies),
        )

    counted = "Selected" if rate == "selection rate" else "Beyond the median"
    header = (*table["by"], "Individuals", counted, rate.capitalize(), "Impact ratio", "Remark")
    marks = [Mark(group_name(g["values"]), g["selection_rate"], g["intervals"]["selection_rate"]) for g in known]
    blocks: list[Block] = [
        Grid(header, [row(group) for group in known], labels=len(table["by"])),
        f"Individuals not included because they fall within an unknown category: {unknown:,}.",
        DotChart(f"{rate.capitalize()}, with its 95% interval", marks, shares=True),
    ]
    return Section(f"Results {heading(table)}", blocks)
