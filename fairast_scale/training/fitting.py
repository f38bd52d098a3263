"""One Dask task for each candidate on a sample."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from dask.delayed import Delayed

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.sandbox import FitFailed, isolated, warm_up
from fairast_connectors.runtime.tasks import active_client, slots, task
from fairast_scale.algorithms.contract import Algorithm, Baseline
from fairast_scale.algorithms.problem import Problem
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.options import DEFAULT_TIME_LIMIT
from fairast_scale.training.samples import Entrant, FitConfig, FitSample, fit_base, fit_candidate

_FEW_SLOTS = 4

Samples = Mapping[FitConfig, Delayed]


def start_sandboxes(algorithms: Sequence[Algorithm] = ()) -> None:
    if active_client() is None:
        for preload in {"", *(each.card.preload for each in algorithms)}:
            warm_up(_imports(preload))


def _imports(preload: str = "") -> tuple[str, ...]:
    return (fit_candidate.__module__, *filter(None, [preload]))


def encode(rows: Delayed, entrants: Sequence[Entrant], seed: int) -> Samples:
    """Defer a `FitSample` of some training and scoring rows for each of the entrants' configurations."""
    return {each.config: task(FitSample.of, rows, config=each.config, seed=seed) for each in entrants}


def fit_all(
    runs: Sequence[Samples], entrants: Sequence[Entrant], limit: float, deadline: float | None = None
) -> list[list[Delayed]]:
    """Defer every fit, indexed [run][entrant]. Each yields a `Trial`, or a `LeftOut` if it fails.

    Slow candidates start first, so that none is left running alone at the end. Against a deadline
    the quick ones do, so that something finishes.
    """
    fits: list[list[Delayed]] = []
    for samples in runs:
        problems = {config: task(_base, sample, limit) for config, sample in samples.items()}
        fits.append([])
        for at, entrant in enumerate(entrants):
            card, inputs = entrant.card, (samples[entrant.config], problems[entrant.config])
            # With few cores, importing a heavy library twice costs more than taking its fits in turn.
            after = fits[-2][at] if card.preload and len(fits) > 1 and slots() <= _FEW_SLOTS else None
            settings = {"entrant": entrant, "limit": limit, "deadline": deadline}
            urgency = card.cost if deadline is None else 1 / card.cost
            fits[-1].append(task(_candidate, *inputs, after, priority=urgency, **settings))
    return fits


def _baseline_limit(limit: float) -> float:
    """No result stands without the base model, which takes four fits, so a tight limit does not apply to it."""
    return 4 * max(limit, DEFAULT_TIME_LIMIT)


def _base(sample: FitSample, limit: float) -> Problem:
    try:
        problem: Problem = isolated(fit_base, sample, limit=_baseline_limit(limit), imports=_imports())
    except FitFailed as failure:
        raise RunError(f"The base model could not be fitted: {failure}") from None
    return problem


def _candidate(
    sample: FitSample, problem: Problem, after: Any, entrant: Entrant, limit: float, deadline: float | None
) -> Trial | LeftOut:
    card, left = entrant.card, limit if deadline is None else deadline - time.time()
    if left <= 0:
        return LeftOut.of(card, "the time budget ran out", out_of_time=True)
    allowed = _baseline_limit(limit) if card.code == Baseline.card.code else min(limit, left)
    try:
        trial: Trial = isolated(
            fit_candidate, sample, problem, entrant.algorithm, limit=allowed, imports=_imports(card.preload)
        )
    except FitFailed as failure:
        return LeftOut.of(card, str(failure), out_of_time=deadline is not None and time.time() >= deadline)
    return trial
