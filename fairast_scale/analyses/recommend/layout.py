"""The layout of a recommendation. It leads with the decision."""

from fairast_scale.analyses.recommend.layout_shared import (
    Json,
    caveats,
    change_grid,
    effects,
    gap,
    gap_definition,
    how_it_decides,
    is_near_miss,
    left_out_sections,
    model_grid,
    point,
    replaced_by,
    scatter,
    starting_points,
    tested_sections,
    title_of,
    tolerance,
    utility_name,
    utility_title,
)
from fairast_scale.report.document import Document, Grid, Point, Section, closing_sections, percent
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.verdicts import WITHIN_LIMIT


def lay_out(result: Json) -> Document:
    models = _tested(result)
    sections = [
        *tested_sections(result, [*models, *filter(None, [result.get("reference")])]),
        *_differences(result, models),
        *_frontier(result),
        *_sample_runs(result),
        *left_out_sections(result),
        *closing_sections(result),
    ]
    subject = f"{Measure(result['measure']).full_name} in {result['source']}"
    title = f"Alternatives to {result['settings']['using']} for" if result["settings"].get("using") else "A fix for"
    return Document(f"{title} {subject}", [*_decision(result), *_context(result)], sections)


def _tested(result: Json) -> list[Json]:
    leaders = [] if result.get("keep_incumbent") else result["recommendations"]
    others = result.get("also_tested", [result["best_blind"]] if result["best_blind"] else [])
    return list({each["algorithm"]: each for each in (*leaders, *others)}.values())


def _decision(result: Json) -> list[str]:
    if result.get("keep_incumbent"):
        return _keep(result)
    if not result["recommendations"]:
        unmitigated = f"Without mitigation, the gap is {gap(result, result['baseline'])}. {gap_definition(result)}"
        return ["No candidate gave a usable model; the reasons are below.", unmitigated]
    best, baseline = result["recommendations"][0], result["baseline"]
    as_good = is_near_miss(result, baseline) and (baseline["distance"] or 0) <= (best["distance"] or 0)
    sound = not result["incumbent"] and not baseline.get("gap_with_small_groups")
    if sound and (baseline["within_tolerance"] or as_good):
        lead = "The test rows are too few to tell whether mitigation is needed"
        if baseline["within_tolerance"]:
            sure = baseline.get("verdict") in (None, WITHIN_LIMIT)
            doubt = "" if sure else ", though the test rows are too few to rule out one past the tolerance"
            lead = f"No mitigation is needed for the measured gap of {gap(result, baseline)}{doubt}"
        lead += f". If it is wanted: {title_of(best)}."
    elif best["within_tolerance"] or is_near_miss(result, best):
        lead = f"Recommended: {title_of(best)}."
    elif passing := [each for each in (*result["frontier"], *_tested(result)) if _passes(each)]:
        lead = (
            f"{title_of(best)} did best on the training rows, but misses the tolerance on the test rows. "
            f"{_label(max(passing, key=lambda each: each['utility']))} meets it there, and is shown below."
        )
        return [f"{lead} The former{how_it_decides(result, best)[2:]}{_saved(result)}", *effects(result, best)]
    else:
        lead = f"No {_field(result)} meets the tolerance. The closest is {title_of(best)}."
    return [f"{lead} {how_it_decides(result, best)}{_saved(result)}", *effects(result, best)]


def _field(result: Json) -> str:
    return "deployable model" if result.get("reference") and not any(map(caveats, _tested(result))) else "model"


def _passes(model: Json) -> bool:
    return bool(model.get("within_tolerance") and not model["degenerate"])


def _saved(result: Json) -> str:
    return f" It is saved as {result['settings']['save']}." if result["settings"].get("save") else ""


def _label(model: Json, name: str = "") -> str:
    """Name one of a model's strengths by the tolerance that gives it."""
    aim, name = model.get("strength", {}).get("tolerance"), name or model["name"]
    return name if aim is None else f"{name} at {100 * aim:.3g}%"


def _keep(result: Json) -> list[str]:
    today, best = result["incumbent"], result["also_tested"][0]
    if today["distance"] <= result["settings"]["tolerance"]:
        why = f"is within the tolerance of {tolerance(result)}, and no model was shown to be more useful"
    else:
        why = f"is outside the tolerance of {tolerance(result)}, but no model was shown to narrow it"
        why += "" if any(map(_passes, _tested(result))) else f". No {_field(result)} meets the tolerance"
    unsaved = " No model was saved." if result["settings"].get("save") else ""
    return [
        f"Keep today's model. Its gap of {gap(result, today)} {why}.{unsaved} {gap_definition(result)}",
        f"The best alternative, {title_of(best)}, has a gap of {gap(result, best)}, and {utility_name(result)} of "
        f"{percent(best['utility'])} against today's {percent(today['utility'])}.",
    ]


def _context(result: Json) -> list[str]:
    """Say what else was found that bears on the decision."""
    leaders, found = result["recommendations"], []

    def beside(model: Json) -> str:
        return f"a gap of {gap(result, model)} at {utility_name(result)} of {percent(model['utility'])}"

    today = result["incumbent"]
    unmentioned = leaders and replaced_by(result, leaders[0])[0] is not today and not result.get("keep_incumbent")
    if today and today["distance"] is not None and unmentioned:
        found.append(f"Today's decisions have a gap of {gap(result, today)}.")
    if today and today.get("reads_protected"):
        found.append("Today's model reads a protected attribute, or a near-copy of one.")
    if reference := result.get("reference"):
        found.append(
            f"For reference, a cut-off for each group (--no-blind --random) would reach {beside(reference)}. "
            "That decides by the group, which the law often forbids."
        )
    blind = result["best_blind"]
    if blind and leaders and caveats(leaders[0]) and blind["algorithm"] != leaders[0]["algorithm"]:
        found.append(
            f"The best model that neither reads a protected attribute nor decides at random is {title_of(blind)}, "
            f"with {beside(blind)}."
        )
    if tied := [each["name"] for each in leaders if each["tied_with_first"]]:
        found.append(f"Statistically tied with the first: {', '.join(tied)}.")
    found += [f"{each['name']} {' and '.join(caveats(each))}." for each in leaders[1:] if caveats(each)]
    if result.get("drivers"):
        found.append(f"The columns that drive today's gap most are {', '.join(result['drivers'][:3])}.")
    if result["settings"].get("using"):
        found.append(
            "If today's model was trained on these rows, its figures flatter it, and so do those of a model that "
            "continues from it. The refits have not seen the test rows."
        )
    return found


def _differences(result: Json, models: list[Json]) -> list[Section]:
    if not models or not models[0].get("change"):
        return []
    explanation = (
        f"Each model against {replaced_by(result, models[0])[1]}, on the same test rows, in points, with paired 95% "
        "intervals. The last column counts the people who gain and who lose an approval."
    )
    searched = bool(result["settings"].get("using"))
    title = "Every alternative that was tested" if searched else "Differences"
    return [Section(title, [explanation, change_grid(result, models)], detail=len(models) < 2)]


def _frontier(result: Json) -> list[Section]:
    models = [each for each in result["frontier"] if "measures" in each]
    if len(models) < 2 or not result["recommendations"]:
        return []
    best = result["recommendations"][0]
    start = replaced_by(result, best)[0]

    def is_best(model: Json) -> bool:
        return all(model[key] == best[key] for key in ("algorithm", "distance", "utility"))

    def place(model: Json) -> Point:
        code: str = model["algorithm"]
        name = {"incumbent": "today", "baseline": "no mitigation"}.get(code, code)
        name = "cut-off for each group" if model is result.get("reference") else name
        return point(name if is_best(model) else _label(model, name), model, is_best(model))

    besides = [*starting_points(result), *filter(None, [result.get("reference")])]
    points = list(dict.fromkeys(map(place, (*models, *besides))))
    chart = scatter(
        result,
        f"{utility_title(result)} against the gap, on the test rows",
        points,
        line=[(100 * each["distance"], 100 * each["utility"]) for each in models],
        key="marks the recommendation",
        step=None if result.get("keep_incumbent") else (place(start), place(best)),
    )
    rows = [(f"{each['name']} *" if is_best(each) else _label(each), each) for each in models]
    explanation = "* marks the recommendation. 'At 8%' names the tolerance that gives a model: --tolerance 0.08."
    return [Section("What each step in fairness costs", [chart, model_grid(result, rows), explanation])]


def _sample_runs(result: Json) -> list[Section]:
    rows = [
        (
            title_of(each) + " (degenerate)" * each["degenerate"],
            str(each["round"]),
            "" if each["algorithm"] == "baseline" else f"{each['rank_score']:g}",
            gap(result, each),
            percent(each["utility"]),
        )
        for each in result["race"]
    ]
    grid = Grid(("Candidate", "Last round", "Rank score", "Gap", utility_title(result)), rows)
    explanation = "Means over samples of the training rows. Gaps are noisier here than in the final test."
    return [Section("Sample runs", [explanation, grid], detail=True)] if rows else []
