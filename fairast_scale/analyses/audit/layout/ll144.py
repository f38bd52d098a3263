"""The summary of results that Local Law 144 has employers publish.

It is public, so it names neither the source nor the settings, and shows no proxy or subgroup.
"""

from collections.abc import Iterator

from fairast_scale.analyses.audit.layout.common import Entry, heading, plural, value_name
from fairast_scale.analyses.audit.presets import LEAST_PUBLISHED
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

FOUR_FIFTHS = 0.8
"""The rule sets no pass mark, but readers look for this one, so no ratio is rounded onto it."""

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
            *(_section(table, result) for table in facts["tables"]),
            notes,
            Section("Method", [Bullets([*rules, f"Computed with {versions}."])], detail=True),
        ],
    )


def _findings(result: Entry) -> Iterator[str]:
    facts = result["ll144"]
    rated = [each for table in facts["tables"] for each in table["categories"] if each["impact_ratio"] is not None]
    if lowest := min(rated, key=lambda each: each["impact_ratio"], default=None):
        yield (
            f"The lowest impact ratio is {number(lowest['impact_ratio'], 2, FOUR_FIFTHS)}, for "
            f"{group_name(lowest['values'])} "
            f"({lowest['individuals']:,} individuals, with a {facts['rate']} of {percent(lowest['rate'])})."
        )
    else:
        yield f"No impact ratio can be calculated, because no category that can be shown has a {facts['rate']} above 0."
    yield "These tables are a bias audit under the law only if an independent auditor conducts it."
    if facts["withheld"]:
        yield (
            f"The outcomes of {plural(facts['withheld'], 'individual')} in categories under {LEAST_PUBLISHED} people "
            "are "
            "held back. No rate counts them, so that none can be worked out from the other tables."
        )
    if facts["lacking"]:
        yield f"Not ready to publish. The summary still needs {'; '.join(facts['lacking'])}."


def _section(table: Entry, result: Entry) -> Section:
    rate, excluding = result["ll144"]["rate"], result["settings"]["exclude_small"]

    def row(category: Entry) -> tuple[str, ...]:
        excluded, shown = category["excludable"] and excluding, category["selected"] is not None
        remarks = {
            "highest": category["highest"],
            "under 2%": category["excludable"],
            f"{category['withheld']:,} held back": category["withheld"] and shown,
        }
        figures = [
            number(category["selected"], 0),
            percent(category["rate"]),
            "excluded" if excluded else number(category["impact_ratio"], limit=FOUR_FIFTHS),
        ]
        return (
            *map(value_name, category["values"].values()),
            f"{category['individuals']:,}",
            *(figures if shown or not category["withheld"] else ["held back"] * len(figures)),
            "; ".join(remark for remark, applies in remarks.items() if applies),
        )

    counted = "Selected" if rate == "selection rate" else "Beyond the median"
    header = (*table["by"], "Individuals", counted, rate.capitalize(), "Impact ratio", "Remark")
    marks = [Mark(group_name(each["values"]), each["rate"]) for each in table["categories"] if each["rate"] is not None]
    blocks: list[Block] = [
        Grid(header, [row(each) for each in table["categories"]], labels=len(table["by"])),
        f"Individuals not included because they fall within an unknown category: {table['unknown']:,}.",
        DotChart(rate.capitalize(), marks, shares=True),
    ]
    return Section(f"Results {heading(table)}", blocks)
