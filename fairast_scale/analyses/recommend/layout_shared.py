"""The pieces that the layouts of `recommend`, `mitigate` and `compare` share."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairast_scale.report.document import Block, DotChart, Grid, Mark, Point, Scatter, Section, number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.measures import Measure

Json = Mapping[str, Any]

_GAPS = {
    Measure.EO: "the groups' error rates differ by {} on average",
    Measure.TPR: "the shares of deserving people who are approved differ by {}",
    Measure.FPR: "the shares of undeserving people who are approved differ by {}",
    Measure.PPV: "the shares of approvals that turn out well differ by {}",
}


def utility_name(result: Json) -> str:
    return str(result["settings"]["utility"]).replace("_", " ").replace("f1", "F1")


def gap_in_words(result: Json, measured: Json) -> str:
    """Say what a model's ranked gap means."""
    measure, distance = Measure(result["measure"]), measured["distance"]
    if distance is None:
        return f"{measure.full_name} is undefined"
    if measure.individual:
        return f"{measure.full_name} is {number(1 - distance)}, where 1 means that similar people are treated alike"
    if measure is not Measure.SP:
        return _GAPS[measure.gap].format(f"{100 * distance:.1f} points")
    if result["ranked_gap"] == "between sides":
        return f"unprivileged people are approved at {percent(measured['measures']['SP'])} of the privileged rate"
    return f"the least approved group is approved at {percent(1 - distance)} of the most approved group's rate"


def trade_off(result: Json, model: Json) -> str:
    """Say what a model achieves, and what that costs."""
    baseline, name = result["baseline"], utility_name(result)
    if None in (model["utility"], baseline["utility"]):
        return f"{gap_in_words(result, model)}."
    change = 100 * (model["utility"] - baseline["utility"])
    return (
        f"{gap_in_words(result, model)}. {name[0].upper() + name[1:]} {'rises' if change > 0 else 'falls'} by "
        f"{abs(change):.1f} points, from {percent(baseline['utility'])} to {percent(model['utility'])}."
    )


def caveats(model: Json) -> list[str]:
    """List what a reviewer must know about how a model decides."""
    named = (
        ("reads_protected", "reads a protected attribute when it decides"),
        ("randomised", "decides some cases at random"),
        ("degenerate", "is of little use on the test rows: it keeps under half of the baseline's lift over chance"),
        ("binary_split", "treats the groups as just two, privileged and unprivileged"),
    )
    return [words for key, words in named if model.get(key)]


def bias_finding(result: Json) -> str:
    baseline, tolerance = result["baseline"], result["settings"]["tolerance"]
    verdict = "already meets" if baseline["within_tolerance"] else "does not meet"
    return f"Without mitigation, {gap_in_words(result, baseline)}. That {verdict} the tolerance of {tolerance:g}."


def tested_sections(result: Json, models: Sequence[Json]) -> list[Section]:
    """Return the final test of the baseline and the models, and today's decisions beside them."""
    rows = [(each["name"], each) for each in (result["baseline"], *models)]
    explanation = (
        f"Fitted on {result['training_rows']:,} rows and tested on {result['test_rows']:,} others. The gap is the "
        f"distance from perfect {Measure(result['measure']).full_name} ({result['ranked_gap']}); "
        "brackets hold 95% intervals."
    )
    marks = [
        Mark(name, each["distance"], each["intervals"].get("distance"), not each["within_tolerance"])
        for name, each in rows
    ]
    chart = DotChart("Gap on the test rows (lower is better)", marks, result["settings"]["tolerance"])
    sections = [Section("Final test", [chart, _grid(result, rows), explanation])]
    if result["incumbent"]:
        matched = [(name, each["at_incumbent_rate"]) for name, each in rows if each["at_incumbent_rate"]]
        grid = _grid(result, [("Today's decisions", result["incumbent"]), *matched])
        sections.append(
            Section("Today's decisions" + (", and the models at the same approval rate" if matched else ""), [grid])
        )
    by_group = [
        (
            group_name(entries[0]["values"]),
            f"{entries[0]['rows']:,}",
            *(percent(each["selection_rate"]) for each in entries),
        )
        for entries in zip(*(each["groups"] for _, each in rows), strict=True)
    ]
    header = ("Group", "Test rows", *(each["algorithm"] for _, each in rows))
    return [*sections, Section("Share approved in each group", [Grid(header, by_group)])]


def _grid(result: Json, rows: Sequence[tuple[str, Json]]) -> Grid:
    measure, utility = result["measure"], result["settings"]["utility"]
    body = [
        (
            name,
            _with_interval(each["distance"], each["intervals"].get("distance")),
            "yes" if each["within_tolerance"] else "no",
            number(each["measures"].get(measure)),
            _with_interval(each["utility"], each["intervals"][utility]),
            number(each["measures"]["f1"]),
            percent(each["measures"]["selection_rate"]),
        )
        for name, each in rows
    ]
    return Grid(("Model", "Gap", "Tolerated", measure, utility_name(result).capitalize(), "F1", "Approved"), body)


def _with_interval(value: float | None, interval: Sequence[float | None] | None) -> str:
    return number(value) + (
        f" [{number(interval[0])}, {number(interval[1])}]" if interval and None not in interval else ""
    )


def scatter(result: Json, title: str, points: Sequence[Point], line: Sequence[tuple[float, float]] = ()) -> Block:
    y_label = f"{utility_name(result).capitalize()} (higher is better)"
    return Scatter(title, "Gap (lower is better)", y_label, points, line, result["settings"]["tolerance"])


def left_out_sections(result: Json) -> list[Section]:
    titled = (("Skipped", result["skipped"]), ("Failed", result.get("failed", ())))
    return [
        Section(title, [Grid(("Algorithm", "Why"), [(each["name"], each["reason"]) for each in entries], labels=2)])
        for title, entries in titled
        if entries
    ]
