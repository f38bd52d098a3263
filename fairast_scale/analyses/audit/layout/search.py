"""The sections on subgroups and proxies."""

from fairast_scale.analyses.audit.layout.common import Entry, ratio
from fairast_scale.analyses.audit.options import IMPACT_RATIO
from fairast_scale.report.document import Block, Grid, Section, percent
from fairast_scale.schema.groups import group_name

PROXIES_SHOWN = 3


def sections(result: Entry) -> list[Section]:
    if not result["searched_rows"]:
        return []
    tabled = any(table["disparities"] for table in result["tables"])
    subgroups = [
        (
            group_name(each["values"]),
            " and ".join(each["conditions"] + ["the label is favourable"] * (each["measure"] == "tpr")) or "everyone",
            f"{each['rows']:,}",
            percent(each["rate"]),
            percent(each["others_rate"]),
            ratio(result["limits"][IMPACT_RATIO])(each["ratio"]),
        )
        for each in result["subgroups"]
        if each["conditions"] or not tabled
    ]
    blocks: list[Block] = ["No subgroup was confirmed to fare worse than its group does as a whole."]
    if subgroups:
        blocks = [
            "Each is a disparity: found on half of the rows searched, and confirmed on the other half, shown here.",
            Grid(("Group", "Where", "Rows", "Favourable", "Others there", "Ratio"), subgroups, labels=2),
        ]
    found = [Section("Worst-treated subgroups", blocks)]
    ranked: dict[str, list[str]] = {}
    for proxy in result["proxies"]:
        ranked.setdefault(proxy["protected"], []).append(f"{proxy['feature']} ({proxy['strength']:.2f})")
    if ranked:
        rows = [(column, ", ".join(proxies[:PROXIES_SHOWN])) for column, proxies in ranked.items()]
        scale = "At strength 0 a feature says nothing of the protected column, and at 1 it gives it away."
        found.append(Section("Proxies", [scale, Grid(("Protected column", "Strongest stand-ins"), rows, labels=2)]))
    return found
