"""The layout of a comparison."""

from fairast_scale.analyses.recommend.layout_shared import Json, gap_in_words, left_out_sections, scatter, utility_name
from fairast_scale.report.document import Document, Grid, Point, Section, closing_sections, number
from fairast_scale.stats.measures import Measure


def lay_out(result: Json) -> Document:
    baseline, *others = result["results"]
    findings = [f"Splits averaged: {result['settings']['runs']}. Without mitigation, {_summary(result, baseline)}."]
    findings += [f"With {best['name']}, which ranks first, {_summary(result, best)}." for best in others[:1]]
    if split := [each["algorithm"] for each in others if each["binary_split"]]:
        findings.append(f"These treated the groups as just two, privileged and unprivileged: {', '.join(split)}.")

    columns = list(dict.fromkeys(["distance", result["settings"]["utility"], "f1", result["measure"], "SP", "EO"]))
    rows = [
        (each["name"] + (" (degenerate)" if each["degenerate"] else ""), *(_cell(each, name) for name in columns))
        for each in result["results"]
    ]
    titles = {"distance": "Gap", "f1": "F1", "balanced_accuracy": "Balanced accuracy", "accuracy": "Accuracy"}
    grid = Grid(("Algorithm", *(titles.get(name, name) for name in columns)), rows)
    points = [
        Point(each["algorithm"], each["mean"]["distance"], each["mean"]["utility"], at == 1)
        for at, each in enumerate(result["results"])
    ]
    blocks = [scatter(result, "Fairness against utility", points), grid]
    sections = [Section("Mean ± standard deviation", blocks), *left_out_sections(result), *closing_sections(result)]
    return Document(f"Algorithms for {Measure(result['measure']).full_name} in {result['source']}", findings, sections)


def _summary(result: Json, entry: Json) -> str:
    gap = gap_in_words(result, {"distance": entry["mean"]["distance"], "measures": entry["mean"]})
    return f"{gap}, at {utility_name(result)} {number(entry['mean']['utility'])}"


def _cell(entry: Json, name: str) -> str:
    spread = entry["std"][name]
    return number(entry["mean"][name]) + ("" if spread is None else f" ±{spread:.3f}")
