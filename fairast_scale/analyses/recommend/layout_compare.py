"""The layout of a comparison."""

from fairast_scale.analyses.recommend.layout_shared import (
    Json,
    gap,
    gap_definition,
    left_out_sections,
    point,
    scatter,
    utility_name,
    utility_title,
)
from fairast_scale.report.document import Document, Grid, Section, closing_sections, number, percent
from fairast_scale.stats.measures import Measure


def lay_out(result: Json) -> Document:
    baseline, *others = result["results"]
    findings = [f"{best['name']} ranks first, with {_summary(result, best)}." for best in others[:1]]
    findings.append(f"An unmitigated model has {_summary(result, baseline)}. {gap_definition(result)}")
    if split := [each["algorithm"] for each in others if each["binary_split"]]:
        findings.append(f"These treated the groups as just two, privileged and unprivileged: {', '.join(split)}.")

    rows = [
        (each["name"] + " (degenerate)" * each["degenerate"], _decides(each), *_cells(each))
        for each in result["results"]
    ]
    grid = Grid(("Algorithm", "Decides by", "Gap", utility_title(result), "AUC"), rows, labels=2)
    points = [point(each["algorithm"], each["mean"], at == 1) for at, each in enumerate(result["results"])]
    title = f"Mean ± standard deviation over {result['settings']['runs']} splits"
    chart = scatter(result, f"{utility_title(result)} against the gap", points)
    sections = [Section(title, [chart, grid]), *left_out_sections(result), *closing_sections(result)]
    return Document(f"Algorithms for {Measure(result['measure']).full_name} in {result['source']}", findings, sections)


def _summary(result: Json, entry: Json) -> str:
    return f"a gap of {gap(result, entry['mean'])} at {utility_name(result)} of {percent(entry['mean']['utility'])}"


def _decides(entry: Json) -> str:
    return ", ".join(word for key, word in (("reads_protected", "group"), ("randomised", "lottery")) if entry.get(key))


def _cells(entry: Json) -> list[str]:
    mean, std = entry["mean"], entry["std"]
    cells = [
        percent(mean[key]) + ("" if std[key] is None else f" ±{100 * std[key]:.1f}") for key in ("distance", "utility")
    ]
    return [*cells, number(mean.get("auc"))]
