"""The measures that limits, plots and metrics can name, and where each is in a step's result."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_scale.analyses.audit.options import COMPLEMENTS, EQUALIZED_ODDS, IMPACT_RATIO
from fairast_scale.stats.measures import UTILITIES, Measure

Figures = Mapping[str, Any]

_ERROR_RATES = (*COMPLEMENTS, *COMPLEMENTS.values())
_GAPS = {f"{rate}_gap": rate for rate in _ERROR_RATES} | {EQUALIZED_ODDS: EQUALIZED_ODDS}
_OF_MODELS = (*(measure.value for measure in Measure if measure is not Measure.INDFAIR), *UTILITIES)
_SHORT_NAMES = {"SP": IMPACT_RATIO, "EO": EQUALIZED_ODDS, "C": "consistency", "IndFair": "indfair"}
_WIDTH_IN_ERRORS = 2 * NormalDist().inv_cdf(0.975)

MEASURES = {
    "profile": ("base_rate", "disparate_impact", "class_balance"),
    "audit": ("selection_rate", IMPACT_RATIO, *_ERROR_RATES, *_GAPS, "disparities"),
    "individual": ("indfair", "consistency"),
    "recommend": tuple(f"{model}_{name}" for model in ("baseline", "best") for name in _OF_MODELS),
}
"""By step. Every step also has ``rows``."""

WITH_NOISE = {"base_rate", "disparate_impact", *MEASURES["audit"]} - {EQUALIZED_ODDS, "disparities"}
"""The measures that come with a standard error."""


@dataclass(frozen=True)
class Measurement:
    """One measure of one group, or of the whole table if ``group`` is empty."""

    measure: str
    group: str
    value: float | None
    error: float | None = None
    """The standard error, where it is known."""
    interval: Sequence[float | None] | None = None


def find_measure(name: str, steps: Sequence[str]) -> tuple[str, str]:
    """Return the step that gives a measure, and the measure's own name."""
    measure = _SHORT_NAMES.get(name, name)
    step_of = {each: step for step, names in MEASURES.items() for each in names} | {"rows": steps[0]}
    if measure not in step_of:
        raise unknown_name("measure", name, (each for each, step in step_of.items() if step in steps))
    if step_of[measure] not in steps:
        raise InputError(f"{name} comes from the step {step_of[measure]!r}. Add that to 'steps'.")
    return step_of[measure], measure


def readings_of(step: str, result: Figures) -> list[Measurement]:
    """Read a result's `to_dict()`. Only known groups that are large enough to judge have readings."""
    read = {"profile": _profile, "audit": _audit, "individual": _individual, "recommend": _recommend}.get(step)
    return [Measurement("rows", "", result["rows"]), *(read(result) if read else ())]


def _estimate(measure: str, group: str, value: float | None, interval: Sequence[Any] | None) -> Measurement:
    """Take the standard error from a 95% interval, which unlike Wald's does not vanish at a rate of 0 or 1."""
    if value is None or interval is None or None in interval:
        return Measurement(measure, group, value)
    return Measurement(measure, group, value, (interval[1] - interval[0]) / _WIDTH_IN_ERRORS, interval)


def _name(values: Figures) -> str:
    from fairast_scale.report.terminal import escape_controls
    from fairast_scale.schema.groups import group_name

    return escape_controls(group_name(values))


def _profile(result: Figures) -> Iterator[Measurement]:
    import numpy as np

    from fairast_scale.records import plain
    from fairast_scale.stats.inference import Proportions, ratio_interval

    def pooled(groups: Sequence[Figures]) -> Proportions:
        hits = sum(round(each["rows"] * (each["base_rate"] or 0)) for each in groups)
        return Proportions(np.array([hits], float), np.array([sum(each["rows"] for each in groups)], float))

    for group in result["groups"]:
        if group["large_enough"]:
            interval = plain(np.ravel(pooled([group]).interval))
            yield _estimate("base_rate", _name(group["values"]), group["base_rate"], interval)
    sides = (
        pooled([each for each in result["groups"] if each["side"] == side]) for side in ("unprivileged", "privileged")
    )
    yield _estimate("disparate_impact", "", result["disparate_impact"], plain(np.ravel(ratio_interval(*sides))))
    yield Measurement("class_balance", "", result["class_balance"])


def _audit(result: Figures) -> Iterator[Measurement]:
    comparable = False
    for table in result["tables"]:
        # Groups are compared within each combination of the `by` columns.
        rivals: dict[tuple[Any, ...], list[Figures]] = defaultdict(list)
        for group in table["groups"]:
            values = [group["values"][column] for column in table["by"]]
            if group["large_enough"] and None not in values[len(table["within"]) :]:
                rivals[tuple(values[: len(table["within"])])].append(group)
        for groups in rivals.values():
            yield from _compared(groups) if len(groups) > 1 else ()
        if any(len(groups) > 1 for groups in rivals.values()):
            comparable = True
        elif len(table["by"]) == 1:
            # Intersections may well be thin, but a whole protected column must not go unwatched in silence.
            alone = f"{table['by'][0]} (it has under two groups large enough to judge)"
            yield from (
                Measurement(measure, alone, None) for measure in ("selection_rate", IMPACT_RATIO, *_ERROR_RATES, *_GAPS)
            )
    found = sum(group["verdict"] == "disparity" for table in result["tables"] for group in table["groups"])
    yield Measurement("disparities", "", found if found or comparable else None)


def _compared(groups: Sequence[Figures]) -> Iterator[Measurement]:
    from fairast_scale.analyses.audit.counts import LEAST_COVERAGE

    def covered(group: Figures) -> bool:
        return all(share is None or share >= LEAST_COVERAGE for share in group["label_coverage"].values())

    def reading(measure: str, group: Figures) -> Measurement:
        value, interval = group.get(measure), group["intervals"].get(measure)
        if measure in _GAPS:
            value = group["gaps"][_GAPS[measure]]
            if value is not None and value < 0:
                value, interval = -value, interval and [-interval[1], -interval[0]]
        if measure not in ("selection_rate", IMPACT_RATIO):
            # With labels for the accepted alone, every TPR is 1 and every gap a false 0.
            sound = all(covered(each) for each in groups if each is group or each["reference"])
            value = value if sound else None
        return _estimate(measure, _name(group["values"]), value, interval)

    labelled = groups[0]["label_coverage"] is not None
    for measure in ("selection_rate", IMPACT_RATIO, *((*_ERROR_RATES, *_GAPS) if labelled else ())):
        readings = [reading(measure, group) for group in groups]
        # The reference's ratio of 1 looks exact, but chance may have picked it, and next time may pick another.
        least = min((each.error for each in readings if each.error), default=None)
        yield from (replace(each, error=least) if each.error == 0 else each for each in readings)


def _individual(result: Figures) -> Iterator[Measurement]:
    return (Measurement(measure, "", result[measure]) for measure in MEASURES["individual"])


def _recommend(result: Figures) -> Iterator[Measurement]:
    best: Figures = next(iter(result["recommendations"]), {})
    for model, figures in (("baseline", result["baseline"]), ("best", best)):
        yield from (Measurement(f"{model}_{name}", "", figures.get("measures", {}).get(name)) for name in _OF_MODELS)
