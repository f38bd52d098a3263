"""One Dask task for each candidate on a sample.

Our own quick algorithms run on the task's thread, where they share one binned data set and start at once. Any fit
that might hang, crash, hold the interpreter or fill the worker's memory runs in a sandbox, which can be killed.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.sandbox import FitFailed, isolated, warm_up
from fairast_connectors.runtime.tasks import active_client, cancelled, slots, task
from fairast_scale.algorithms.contract import Algorithm, Baseline
from fairast_scale.algorithms.learners import BUILT_IN, Learner
from fairast_scale.algorithms.problem import Problem
from fairast_scale.algorithms.registry import CATALOGUE
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.options import DEFAULT_TIME_LIMIT
from fairast_scale.training.samples import Entrant, FitConfig, FitSample, fit_base, fit_candidate

_FEW_SLOTS, _QUICK_COST, _MOST_BYTES_ON_THREAD = 4, 5, 300_000_000
_ROWS_WORTH_THREADS = 50_000

T = TypeVar("T")
Samples = Mapping[FitConfig, Delayed]


def start_sandboxes(algorithms: Sequence[Algorithm]) -> None:
    """Have heavy libraries imported while the table is read."""
    if active_client() is None:
        for preload in {each.card.preload for each in algorithms} - {""}:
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
    # Where a few large fits would leave cores idle, each may use several. Its trees are the same on any number.
    threads = 1 if active_client() else max(1, slots() // sum(map(len, runs)))
    for samples in runs:
        problems = {config: task(_base, sample, limit=limit, threads=threads) for config, sample in samples.items()}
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
    """No result stands without the base model, which takes several fits, so a tight limit does not apply to it."""
    return 4 * max(limit, DEFAULT_TIME_LIMIT)


def _base(sample: FitSample, limit: float, threads: int) -> Problem:
    learner = replace(sample.config.learner, threads=threads if len(sample.training) > _ROWS_WORTH_THREADS else 1)
    try:
        if _may_use_thread(sample):
            return _on_thread(fit_base, sample, learner, limit=_baseline_limit(limit))
        problem: Problem = isolated(fit_base, sample, learner, limit=_baseline_limit(limit), imports=_imports())
    except FitFailed as failure:
        raise RunError(f"The base model could not be fitted: {failure}") from None
    return problem


def _may_use_thread(sample: FitSample) -> bool:
    return sample.config.learner.model in BUILT_IN and sample.nbytes <= _MOST_BYTES_ON_THREAD


def _on_thread(fit: Callable[..., T], sample: FitSample, learner: Learner, *arguments: Any, limit: float) -> T:
    """Fit here. The learner stops at its next round of boosting if time is up."""
    try:
        with np.errstate(all="ignore"):
            return fit(sample, replace(learner, checkpoint=partial(_check_time, time.monotonic(), limit)), *arguments)
    except FitFailed:
        raise
    except Exception as error:
        raise FitFailed(f"{type(error).__name__}: {error}") from error


def _check_time(began: float, limit: float) -> None:
    if cancelled():
        raise FitFailed("the run was stopped")
    if time.monotonic() - began > limit:
        raise FitFailed(f"it passed its time limit of {limit:.3g} s")


def _candidate(
    sample: FitSample, problem: Problem, after: Any, entrant: Entrant, limit: float, deadline: float | None
) -> Trial | LeftOut:
    card, left = entrant.card, limit if deadline is None else deadline - time.time()
    if left <= 0:
        return LeftOut.of(card, "the time budget ran out", out_of_time=True)
    allowed = _baseline_limit(limit) if card.code == Baseline.card.code else min(limit, left)
    ours = isinstance(entrant.algorithm, Baseline) or type(entrant.algorithm) in CATALOGUE
    quick = ours and card.cost <= _QUICK_COST and not card.preload and allowed >= DEFAULT_TIME_LIMIT
    arguments = (replace(problem.learner, checkpoint=sample.config.learner.checkpoint), problem, entrant.algorithm)
    try:
        if quick and _may_use_thread(sample):
            return _on_thread(fit_candidate, sample, *arguments, limit=allowed)
        trial: Trial = isolated(fit_candidate, sample, *arguments, limit=allowed, imports=_imports(card.preload))
    except FitFailed as failure:
        return LeftOut.of(card, str(failure), out_of_time=deadline is not None and time.time() >= deadline)
    return trial
