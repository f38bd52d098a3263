"""The layout of a recommendation."""

from fairast_scale.analyses.recommend.layout_shared import (
    Json,
    bias_finding,
    caveats,
    gap_in_words,
    left_out_sections,
    scatter,
    tested_sections,
    trade_off,
    utility_name,
)
from fairast_scale.report.document import Document, Grid, Point, Section, closing_sections, number
from fairast_scale.stats.measures import Measure


def lay_out(result: Json) -> Document:
    models, blind = list(result["recommendations"]), result["best_blind"]
    if blind and blind["algorithm"] not in [each["algorithm"] for each in models]:
        models.append(blind)
    sections = [*tested_sections(result, models), *_race(result), *left_out_sections(result), *closing_sections(result)]
    title = f"Mitigations for {Measure(result['measure']).full_name} in {result['source']}"
    return Document(title, _findings(result), sections)


def _findings(result: Json) -> list[str]:
    findings, leaders = [bias_finding(result)], result["recommendations"]
    if result["incumbent"]:
        findings.append(f"In today's decisions, {gap_in_words(result, result['incumbent'])}.")
    if not leaders:
        return [*findings, "No candidate gave a usable model; the reasons are below."]
    best = leaders[0]
    lead = (
        "No mitigation is needed for this measure. If one is wanted"
        if result["baseline"]["within_tolerance"]
        else "Recommended"
    )
    findings.append(f"{lead}: {best['name']} ({best['algorithm']}). With it, {trade_off(result, best)}")
    if not best["within_tolerance"]:
        scope = "It does not meet" if any(each["within_tolerance"] for each in leaders) else "No finalist meets"
        low = (best["intervals"].get("distance") or [None])[0]
        close = low is not None and low <= result["settings"]["tolerance"]
        doubt = ", though with this few rows the miss may be chance" if close else ""
        findings.append(f"{scope} the tolerance on the test rows{doubt}.")
    if tied := [each["name"] for each in leaders if each["tied_with_first"]]:
        findings.append(f"Statistically tied with it: {', '.join(tied)}.")
    findings += [f"{each['name']} {' and '.join(caveats(each))}." for each in leaders if caveats(each)]
    if (blind := result["best_blind"]) and blind["algorithm"] != best["algorithm"]:
        findings.append(
            f"The best that neither reads a protected attribute nor decides at random is {blind['name']} "
            f"({blind['algorithm']}). With it, {trade_off(result, blind)}"
        )
    return findings


def _race(result: Json) -> list[Section]:
    if not result["race"]:
        return []
    leaders, frontier = ({each["algorithm"] for each in result[key]} for key in ("recommendations", "frontier"))
    points = [
        Point(each["algorithm"], each["distance"], each["utility"], each["algorithm"] in leaders)
        for each in result["race"]
    ]
    line = [(each["distance"], each["utility"]) for each in result["frontier"]]
    rows = [
        (
            f"{each['name']} ({each['algorithm']})",
            str(each["round"]),
            "" if each["algorithm"] == "baseline" else f"{each['rank_score']:g}",
            number(each["distance"]),
            number(each["utility"]),
            "degenerate" if each["degenerate"] else "yes" if each["algorithm"] in frontier else "",
        )
        for each in result["race"]
    ]
    grid = Grid(
        ("Eligible candidate", "Round", "Rank score", "Gap", utility_name(result).capitalize(), "Frontier"), rows
    )
    chart = scatter(result, "Fairness against utility in the sample runs; finalists are marked", points, line)
    return [Section("The race, on samples of the training rows", [chart, grid], detail=True)]
