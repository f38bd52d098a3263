"""The layout of a prediction's summary."""

from collections.abc import Mapping
from typing import Any

from fairast_scale.report.document import Document, Grid, Section, closing_sections

_WORTH_A_FINDING = 0.05
"""The share of rows beyond which values outside the training range are pointed out."""


def lay_out(result: Mapping[str, Any]) -> Document:
    findings = [f"Wrote {result['rows']:,} decisions to {result['output']}; {result['favorable']:,} are favourable."]
    if unseen := result["stand_ins"].get("unseen group"):
        warning = f"{unseen:,} rows are of a group that the model has never seen, so they were NOT mitigated."
        findings.insert(0, f"{warning} Check that the protected columns are spelled as they were in training.")
    for cause, count in result["stand_ins"].items():
        if cause.startswith("out-of-range ") and count > _WORTH_A_FINDING * result["rows"]:
            findings.append(f"In {count:,} rows, {cause.partition(' ')[2]} is outside the range seen in training.")
    tables = {
        "The first reason for each refusal": (("Column", "Refusals"), result.get("first_reasons", {})),
        "Rows decided with a stand-in value": (("Cause", "Rows"), result["stand_ins"]),
    }
    sections = [
        Section(title, [Grid(header, [(name, f"{count:,}") for name, count in counts.items()])])
        for title, (header, counts) in tables.items()
        if counts
    ]
    title = f"Decisions of {result['algorithm']} for {result['source']}"
    return Document(title, findings, [*sections, *closing_sections(result)])
