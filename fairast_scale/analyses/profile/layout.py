"""The layout of a profile."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairast_scale.report.document import Document, DotChart, Grid, Mark, Section, closing_sections, number, percent
from fairast_scale.schema.groups import group_name


def lay_out(result: Mapping[str, Any]) -> Document:
    rates, size = result["base_rates"], result["cartesian_size"]
    findings = [
        f"The label is favourable for {percent(rates['unprivileged'])} of people in the unprivileged groups and "
        f"{percent(rates['privileged'])} in the privileged ones. The first rate over the second, the disparate impact, "
        f"is {number(result['disparate_impact'])}; at 1 they would be equal."
    ]
    if (worst := result["worst_group"]) and len(result["groups"]) > 2:
        findings.append(
            f"Of the groups large enough to judge, {group_name(worst['values'])} fares worst, "
            f"at {number(worst['ratio'])} of the rate of {group_name(worst['against'])}."
        )
    columns = [(name, c["kind"], f"{c['unique']:,}", f"{c['missing']:,}") for name, c in result["columns"].items()]
    facts = (
        f"Class balance: {number(result['class_balance'])} favourable labels for each unfavourable one. "
        f"Cartesian size, the combinations of values that the columns allow: "
        f"{f'{size:,}' if size < 10**12 else f'over 10^{len(str(size)) - 1}'}."
    )
    sections = [
        groups_section(result["groups"]),
        Section("Columns", [Grid(("Column", "Kind", "Unique", "Missing"), columns, labels=2), facts]),
    ]
    return Document(f"Profile of {result['source']}", findings, [*sections, *closing_sections(result)])


def groups_section(groups: Sequence[Mapping[str, Any]]) -> Section:
    rows = [
        (
            group_name(group["values"]),
            (group["side"] or "neither") + ("" if group["large_enough"] else ", not judged"),
            f"{group['rows']:,}",
            percent(group["base_rate"]),
        )
        for group in groups
    ]
    marks = [Mark(group_name(group["values"]), group["base_rate"]) for group in groups]
    grid = Grid(("Group", "Side", "Rows", "Favourable"), rows, labels=2)
    return Section("Groups", [DotChart("Share with a favourable label", marks), grid])
