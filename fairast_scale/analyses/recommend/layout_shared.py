"""The pieces that the layouts of `recommend`, `mitigate` and `compare` share.

A history keeps results from earlier releases, which lack some keys. Those are read with ``get``.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fairast_scale.report.document import Bullets, DotChart, Grid, Mark, Point, Scatter, Section, number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.measures import Measure

Json = Mapping[str, Any]

_RATES = {
    Measure.EO: "in the share of wrong approvals and of wrong refusals, on average,",
    Measure.TPR: "in the share approved among people with the favourable outcome",
    Measure.FPR: "in the share approved among people with the unfavourable outcome",
    Measure.PPV: "in the share of approvals that turn out well",
}


def utility_name(result: Json) -> str:
    return str(result["settings"]["utility"]).replace("_", " ").replace("f1", "F1")


def utility_title(result: Json) -> str:
    name = utility_name(result)
    return name[0].upper() + name[1:]


def gap_definition(result: Json) -> str:
    """Say what "the gap" means, everywhere on the page."""
    measure, sides = Measure(result["measure"]), result["ranked_gap"] == "between sides"
    if measure.individual:
        return f"The gap is 1 less {measure.full_name}: 0 means that similar people are treated alike."
    if measure is not Measure.SP:
        pair = "the privileged and the unprivileged" if sides else "the two groups that are furthest apart"
        return f"The gap is the difference {_RATES[measure.gap]} between {pair}."
    if sides:
        return "The gap is how far the unprivileged approval rate is from the privileged one, as a share of it."
    return (
        "The gap is how far the lowest approval rate of any group falls short of the highest, as a share of it: "
        "the four-fifths rule allows 20%."
    )


def gap(result: Json, model: Json) -> str:
    return percent(model["distance"], limit=result["settings"]["tolerance"])


def tolerance(result: Json) -> str:
    return f"{100 * result['settings']['tolerance']:.6g}%"


def title_of(model: Json) -> str:
    is_code = model["algorithm"].isalpha() and model["algorithm"] not in ("baseline", "incumbent", "refit")
    return f"{model['name']} ({model['algorithm']})" if is_code else str(model.get("name", "Today's decisions"))


def is_near_miss(result: Json, model: Json) -> bool:
    """Whether the gap's interval reaches into the tolerance."""
    low = (model["intervals"].get("distance") or [None])[0]
    return low is not None and low <= result["settings"]["tolerance"]


def caveats(model: Json) -> list[str]:
    """List what a reviewer must know about how a model decides."""
    named = (
        ("reads_protected", "reads a protected attribute when it decides"),
        ("randomised", "decides some cases at random"),
        ("degenerate", "is of little use on the test rows: it keeps under half of the baseline's lead over guessing"),
        ("binary_split", "treats the groups as just two, privileged and unprivileged"),
    )
    return [words for key, words in named if model.get(key)]


def how_it_decides(result: Json, model: Json) -> str:
    found = caveats(model)
    if not (model["reads_protected"] or model["randomised"]):
        found.insert(0, "reads no protected attribute and decides nothing at random")
    features = result.get("protected_features") if model["reads_protected"] else None
    return f"It {', and '.join(found)}." + (f" Its features include {', '.join(features)}." if features else "")


def replaced_by(result: Json, model: Json) -> tuple[Json, str]:
    """Return what a model is held against, and its name in a sentence."""
    if (model.get("change") or {}).get("against") == "incumbent":
        return result["incumbent"], "today's decisions"
    return result["baseline"], "the score as it is" if result.get("base_model") == "score" else "an unmitigated model"


def effects(result: Json, model: Json) -> list[str]:
    """Say what a model does to the gap, for whom it changes decisions, and what that costs."""
    before, name = replaced_by(result, model)
    change, fixed = model.get("change") or {"intervals": {}, "groups": []}, result.get("approval_rate")
    at_rate = f", with {percent(model['measures']['selection_rate'])} approved" if fixed else ""
    verdict = "within" if model["within_tolerance"] else "outside"
    doubt = " With this few test rows, the miss may be chance." * (verdict == "outside" and is_near_miss(result, model))
    found = [
        f"Against {name}, the gap goes from {gap(result, before)} to {gap(result, model)}, {verdict} the "
        f"tolerance of {tolerance(result)}{at_rate}.{doubt} {gap_definition(result)}",
        *_who_moves(change["groups"]),
    ]
    if model.get("gap_with_small_groups"):
        found[1:1] = [
            "That leaves out groups too small to tune for. With them the gap is "
            f"{percent(model['gap_with_small_groups'])}, which is more than chance: see each group's rates below."
        ]
    if before["utility"] is None:
        return found + _cost(result, result["baseline"], model, "Beside an unmitigated model, ", None)
    return found + _cost(result, before, model, "", change["intervals"].get("utility"))


def _cost(result: Json, before: Json, model: Json, opening: str, interval: Any) -> list[str]:
    if None in (model["utility"], before["utility"]):
        return []
    moved, name = model["utility"] - before["utility"], utility_name(result) if opening else utility_title(result)
    cost = (
        f"{opening}{name} {'rises' if moved > 0 else 'falls'} by {abs(100 * moved):.1f} points, from "
        f"{percent(before['utility'])} to {percent(model['utility'])}"
    )
    if _known(interval):
        cost += f" (95% interval of the change: {_points(interval[0])} to {_points(interval[1])})"
    if _known(areas := [each["measures"].get("auc") for each in (before, model)]):
        cost += f". AUC goes from {number(areas[0])} to {number(areas[1])}"
    return [f"{cost}."]


def _who_moves(groups: Sequence[Json]) -> list[str]:
    """Name the groups whose approval rates rise and fall most, among those with enough test rows."""
    large = [each for each in groups if each["rows"] >= 30 and None not in each["values"].values()]
    large.sort(key=lambda each: (each["gained"] - each["lost"]) / each["rows"])
    if len(large) < 2 or not any(each["gained"] or each["lost"] for each in large):
        return []
    parts = [
        f"{each['gained']:,} of {each['rows']:,} people with {group_name(each['values'])} gain an approval and "
        f"{each['lost']:,} lose one"
        for each in (large[-1], large[0])
    ]
    return [f"In the test rows, {'; '.join(parts)}."]


def starting_points(result: Json) -> list[Json]:
    """Return today's decisions and the baseline, unless that is the very score behind them."""
    if result["incumbent"] and result.get("base_model") == "score" and not result["settings"]["decision"]:
        return [result["incumbent"]]
    return [*filter(None, [result["incumbent"]]), result["baseline"]]


def tested_sections(result: Json, models: Sequence[Json]) -> list[Section]:
    """Return the final test of the models, beside today's decisions and the baseline."""
    shown = [*starting_points(result), *models]
    rows = [(_row_name(result, each), each) for each in shown]
    marks = [
        Mark(name, each["distance"], each["intervals"].get("distance"), not each["within_tolerance"])
        for name, each in rows
    ]
    key = f"The dashed line is the tolerance of {tolerance(result)}, and a diamond is past it."
    chart = DotChart("Gap on the test rows (lower is better)", marks, result["settings"]["tolerance"], True, key)
    base = {"logistic": "logistic regression", "boosting": "boosted trees", "score": "the existing score"}
    explanation = (
        f"Models were fitted on {result['training_rows']:,} rows and tested on {result['test_rows']:,} others"
        + (f", with {base[result['base_model']]} as the base model" if result.get("base_model") in base else "")
        + ". Brackets hold 95% intervals. "
        + (
            "Balanced accuracy is the mean of the shares of right decisions among people with each outcome. "
            * ("balanced" in utility_name(result))
        )
        + "AUC is the chance that a person with the favourable outcome scores above one without."
    )
    sections = [Section("Final test", [chart, model_grid(result, rows), explanation])]
    return sections + [_by_group(result, each) for each in models[:1]]


def _row_name(result: Json, model: Json) -> str:
    return "Cut-off for each group" if model is result.get("reference") else str(model.get("name", "Today's decisions"))


def model_grid(result: Json, rows: Sequence[tuple[str, Json]]) -> Grid:
    body = [
        (
            name,
            gap(result, each) + _brackets(each["intervals"].get("distance"), percent),
            percent(each["utility"]),
            "" if each["measures"].get("auc") is None else number(each["measures"]["auc"]),
            percent(each["measures"]["selection_rate"]),
        )
        for name, each in rows
    ]
    return Grid(("Model", "Gap", utility_title(result), "AUC", "Approved"), body)


def _by_group(result: Json, model: Json) -> Section:
    before, name = replaced_by(result, model)
    moves = (model.get("change") or {}).get("groups") or [{}] * len(model["groups"])
    rows = [
        (
            group_name(new["values"]),
            f"{new['rows']:,}",
            percent(old["selection_rate"]),
            percent(new["selection_rate"]),
            *(f"{moved[key]:,}" if key in moved else "" for key in ("gained", "lost")),
        )
        for old, new, moved in zip(before["groups"], model["groups"], moves, strict=True)
        if new["rows"]
    ]
    grid = Grid(("Group", "Test rows", "Approved before", "Approved after", "Gain an approval", "Lose one"), rows)
    return Section("Who gains and who loses", [f"From {name} to {model['name'].lower()}.", grid])


def change_grid(result: Json, models: Sequence[Json]) -> Grid:
    """Tabulate each model's paired differences from what it would replace."""
    rows = [
        (
            each["name"],
            *(
                _points(each["change"][key]) + _brackets(each["change"]["intervals"].get(key), _points)
                for key in ("distance", "utility")
            ),
            " / ".join(f"{sum(group[key] for group in each['change']['groups']):,}" for key in ("gained", "lost")),
        )
        for each in models
    ]
    return Grid(("Model", "Change in gap", f"Change in {utility_name(result)}", "Gain / lose"), rows)


def _known(values: Sequence[float | None] | None) -> bool:
    return bool(values) and None not in (values or ())


def _points(value: float | None) -> str:
    return "undefined" if value is None else f"{100 * value:+.1f}"


def _brackets(interval: Sequence[float | None] | None, spell: Any) -> str:
    return f" [{', '.join(spell(end).rstrip('%') for end in interval)}]" if interval and _known(interval) else ""


def point(label: str, model: Json, flagged: bool = False) -> Point:
    """Place a model on a `scatter`, whose axes are in percent."""
    x, y = (None if model[key] is None else 100 * model[key] for key in ("distance", "utility"))
    return Point(label, x, y, flagged)


def scatter(result: Json, title: str, points: Sequence[Point], **details: Any) -> Scatter:
    labels = "Gap, % (lower is better)", f"{utility_title(result)}, % (higher is better)"
    return Scatter(title, *labels, points, x_limit=100 * result["settings"]["tolerance"], **details)


def left_out_sections(result: Json) -> list[Section]:
    sections = []
    for title, entries in (("Not tried", result["skipped"]), ("Failed", result.get("failed", ()))):
        by_reason = defaultdict(list)
        for each in entries:
            by_reason[each["reason"]].append(each["name"])
        lines = [
            f"{', '.join(names)}: {re.sub('^it ', 'each ', reason) if len(names) > 1 else reason}."
            for reason, names in by_reason.items()
        ]
        sections += [Section(title, [Bullets(lines)])] if lines else []
    return sections
