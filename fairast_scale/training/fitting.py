"""One Dask task for each candidate on a sample."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

from dask.delayed import Delayed

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.sandbox import FitFailed, isolated
from fairast_connectors.runtime.tasks import slots, task
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.problem import Problem
from fairast_scale.training.options import DEFAULT_TIME_LIMIT
from fairast_scale.training.samples import Failure, Sample, Trial, fit_base, fit_candidate

_FEW_SLOTS = 4


def fit_all(
    samples: Sequence[Delayed],
    algorithms: Sequence[Algorithm],
    limit: float,
    *,
    deadline: float | None = None,
    approval_rates: Sequence[float | None] | None = None,
) -> list[list[Delayed]]:
    """Defer every fit, indexed [sample][algorithm]. Each yields a `Trial` or a `Failure`.

    Slow candidates start first, so that none is left running alone at the end. Against a deadline
    the quick ones do, so that something finishes.
    """
    rates = approval_rates or [None] * len(algorithms)
    fits: list[list[Delayed]] = []
    for sample in samples:
        problem = task(_base, sample, limit)
        fits.append([])
        for at, (algorithm, rate) in enumerate(zip(algorithms, rates, strict=True)):
            card = algorithm.card
            # With few cores, importing a heavy library twice costs more than taking its fits in turn.
            after = fits[-2][at] if card.preload and len(fits) > 1 and slots() <= _FEW_SLOTS else None
            urgency = card.cost if deadline is None else 1 / card.cost
            settings = {"algorithm": algorithm, "limit": limit, "deadline": deadline, "approval_rate": rate}
            fits[-1].append(task(_candidate, sample, problem, after, priority=urgency, **settings))
    return fits


def _baseline_limit(limit: float) -> float:
    """No result stands without the base model, which takes four fits, so a tight limit does not apply to it."""
    return 4 * max(limit, DEFAULT_TIME_LIMIT)


def _base(sample: Sample, limit: float) -> Problem:
    try:
        problem: Problem = isolated(fit_base, sample, limit=_baseline_limit(limit))
    except FitFailed as failure:
        raise RunError(f"The base model could not be fitted: {failure}") from None
    return problem


def _candidate(
    sample: Sample,
    problem: Problem,
    after: Any,
    algorithm: Algorithm,
    limit: float,
    deadline: float | None,
    approval_rate: float | None,
) -> Trial | Failure:
    card, left = algorithm.card, limit if deadline is None else deadline - time.time()
    if left <= 0:
        return Failure("the time budget ran out", out_of_time=True)
    allowed = _baseline_limit(limit) if card.code == "baseline" else min(limit, left)
    try:
        trial: Trial = isolated(
            fit_candidate, sample, problem, algorithm, approval_rate, limit=allowed, preload=card.preload
        )
    except FitFailed as failure:
        return Failure(str(failure), out_of_time=deadline is not None and time.time() >= deadline)
    return trial
