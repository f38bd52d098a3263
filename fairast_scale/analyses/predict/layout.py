"""The layout of a prediction's summary."""

from collections.abc import Mapping
from typing import Any

from fairast_scale.report.document import Document, Grid, Section, closing_sections


def lay_out(result: Mapping[str, Any]) -> Document:
    findings = [f"Wrote {result['rows']:,} decisions to {result['output']}; {result['favorable']:,} are favourable."]
    if unseen := result["stand_ins"].get("unseen group"):
        warning = f"{unseen:,} rows are of a group that the model has never seen, so they were NOT mitigated."
        findings.insert(0, f"{warning} Check that the protected columns are spelled as they were in training.")
    rows = [(cause, f"{count:,}") for cause, count in result["stand_ins"].items()]
    sections = [Section("Rows decided with a stand-in value", [Grid(("Cause", "Rows"), rows)])] if rows else []
    title = f"Decisions of {result['algorithm']} for {result['source']}"
    return Document(title, findings, [*sections, *closing_sections(result)])
