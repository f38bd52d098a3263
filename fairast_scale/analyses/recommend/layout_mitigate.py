"""The layout of one fitted mitigation."""

from fairast_scale.analyses.recommend.layout_shared import Json, effects, how_it_decides, tested_sections, title_of
from fairast_scale.report.document import Document, closing_sections


def lay_out(result: Json) -> Document:
    model, path = result["mitigated"], result["settings"].get("save")
    saved = f" It is saved as {path}." if path else ""
    findings = [
        f"Fitted and tested: {title_of(model)}. {how_it_decides(result, model)}{saved}",
        *effects(result, model),
    ]
    sections = [*tested_sections(result, [model]), *closing_sections(result)]
    return Document(f"{model['name']} on {result['source']}", findings, sections)
