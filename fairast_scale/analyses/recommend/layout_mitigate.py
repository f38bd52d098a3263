"""The layout of one fitted mitigation."""

from fairast_scale.analyses.recommend.layout_shared import Json, bias_finding, caveats, tested_sections, trade_off
from fairast_scale.report.document import Document, closing_sections


def lay_out(result: Json) -> Document:
    model = result["mitigated"]
    findings = [bias_finding(result), f"With {model['name']}, {trade_off(result, model)}"]
    if not model["within_tolerance"]:
        findings.append("That does not meet the tolerance on the test rows.")
    if caveats(model):
        findings.append(f"The model {' and '.join(caveats(model))}.")
    sections = [*tested_sections(result, [model]), *closing_sections(result)]
    return Document(f"{model['name']} on {result['source']}", findings, sections)
