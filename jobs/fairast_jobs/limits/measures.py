"""The measures that limits, plots and metrics can name, and how each is read from a step's result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_jobs.limits.checks import Measurement
from fairast_scale.analyses.audit import options as audit
from fairast_scale.report.terminal import escape_controls
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.inference import Proportions, ratio_interval
from fairast_scale.stats.measures import UTILITIES, Measure
from fairast_scale.stats.verdicts import LEAST_TO_PASS

if TYPE_CHECKING:
    from fairast_scale.analyses.audit.result import Audit
    from fairast_scale.analyses.profile.result import GroupProfile, Profile

ROWS, DISPARITIES = "rows", "disparities"

_OF_MODELS = (*(measure.value for measure in Measure if measure is not Measure.INDFAIR), *UTILITIES, "auc")
_SHORT_NAMES = {"SP": audit.IMPACT_RATIO, "EO": audit.EQUALIZED_ODDS, "C": "consistency", "IndFair": "indfair"}
_WIDTH_IN_ERRORS = 2 * NormalDist().inv_cdf(0.975)

MEASURES = {
    "profile": ("base_rate", "disparate_impact", "class_balance"),
    "audit": (*chain(*audit.MEASURES.values()), DISPARITIES),
    "individual": ("indfair", "consistency"),
    "recommend": tuple(f"{model}_{name}" for model in ("baseline", "best") for name in _OF_MODELS),
}
"""By step. Every step also has ``rows``."""


def find_measure(name: str, steps: Mapping[str, Mapping[str, Any]]) -> tuple[str, str]:
    """Return the step that gives a measure, and the measure's own name. Each step comes with its options."""
    measure = _SHORT_NAMES.get(name, name)
    options = audit.AuditOptions.of(steps.get("audit", {}))
    step_of = {each: step for step, names in MEASURES.items() for each in names} | {ROWS: next(iter(steps))}
    step_of |= {audit.STAGE_RATIO + stage: "audit" for stage in options.stages[1:]}
    if measure not in step_of:
        raise unknown_name("measure", name, (each for each, step in step_of.items() if step in steps))
    if step_of[measure] not in steps:
        raise InputError(f"{name} comes from the step {step_of[measure]!r}. Add that to 'steps'.")
    needs = next((needs for needs, names in audit.MEASURES.items() if measure in names), "")
    if needs and (("amount" in needs) != bool(options.amount) or ("control" in needs and not options.control)):
        raise InputError(f"{name} is measured for {needs!r}, which this scan does not audit.")
    return step_of[measure], measure


def has_standard_error(step: str, measure: str) -> bool:
    return measure in ("base_rate", "disparate_impact") or (step == "audit" and measure not in (ROWS, DISPARITIES))


def measurements_of(step: str, result: Any) -> list[Measurement]:
    """Measure the whole table, and each known group of 30 rows or more."""
    read: Any = {"profile": _profile, "audit": _audit, "individual": _individual, "recommend": _recommend}.get(step)
    return [Measurement(ROWS, "", result.rows), *(read(result) if read else ())]


def label_of(values: Mapping[str, Any]) -> str:
    """Name a group for the history, which matches groups across runs by this name."""
    return escape_controls(group_name(values))


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _estimate(measure: str, group: str, value: float, interval: Any, large_enough: bool = True) -> Measurement:
    """Take the standard error from a 95% interval, which unlike Wald's does not vanish at a rate of 0 or 1."""
    low, high = map(float, np.ravel(interval))
    error = _finite((high - low) / _WIDTH_IN_ERRORS) if math.isfinite(value) else None
    return Measurement(measure, group, _finite(value), error, None if error is None else (low, high), large_enough)


def _profile(result: Profile) -> Iterator[Measurement]:
    def pooled(groups: Sequence[GroupProfile]) -> Proportions:
        hits = sum(round(each.rows * each.base_rate) for each in groups if each.rows)
        return Proportions(np.array([hits], float), np.array([sum(each.rows for each in groups)], float))

    for group in result.groups:
        if group.rows >= LEAST_TO_PASS and None not in group.values.values():
            interval = pooled([group]).interval
            yield _estimate("base_rate", label_of(group.values), group.base_rate, interval, group.large_enough)
    sides = (pooled([each for each in result.groups if each.side == side]) for side in ("unprivileged", "privileged"))
    yield _estimate("disparate_impact", "", result.disparate_impact, ratio_interval(*sides))
    yield Measurement("class_balance", "", _finite(result.class_balance))


def _audit(result: Audit) -> Iterator[Measurement]:
    comparable = False
    for table in result.tables:
        watched = [at for at, group in enumerate(table.groups) if group.known and group.rows >= LEAST_TO_PASS]
        comparable |= not table.within and len(watched) > 1
        for measure in table.assessments if len(watched) > 1 else ():
            estimates = table.estimates(measure)
            found = [
                _estimate(measure, label_of(each.values), each.value, each.interval, each.large_enough)
                for each in map(estimates.__getitem__, watched)
            ]
            # The reference's ratio of 1 looks exact, but chance may have picked it, and next time may pick another.
            least = min((each.error for each in found if each.error), default=None)
            yield from (replace(each, error=least) if each.error == 0 else each for each in found)
    groups = {label_of(each.values) for each in result.disparities}
    yield Measurement(DISPARITIES, "", len(groups) if groups or comparable else None)


def _individual(result: Any) -> Iterator[Measurement]:
    return (Measurement(measure, "", _finite(getattr(result, measure))) for measure in MEASURES["individual"])


def _recommend(result: Any) -> Iterator[Measurement]:
    for name, model in (("baseline", result.baseline), ("best", next(iter(result.recommendations), None))):
        figures = model.measures if model else {}
        yield from (Measurement(f"{name}_{each}", "", _finite(figures.get(each))) for each in _OF_MODELS)
