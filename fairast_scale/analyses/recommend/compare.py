"""Every algorithm and the baseline, over repeated 70/30 splits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fairast_connectors.runtime.tasks import compute, slots
from fairast_connectors.table import Table
from fairast_scale.algorithms.contract import Baseline
from fairast_scale.analyses.recommend.results import Compared, Comparison
from fairast_scale.analyses.recommend.verdicts import baseline_of, degenerate, figures
from fairast_scale.schema.spec import Spec
from fairast_scale.training.eligibility import LeftOut
from fairast_scale.training.final import FinalTest, Tested, final_tests
from fairast_scale.training.merit import CandidateScore, rank
from fairast_scale.training.options import CompareOptions
from fairast_scale.training.samples import Failure
from fairast_scale.training.study import MAX_TRAINING_ROWS, Study, run_study


def compare_on(table: Table, spec: Spec, options: CompareOptions) -> Comparison:
    return run_study(table, spec, options, lambda study: _compare(study, options), any_aim=True)


def _compare(study: Study, options: CompareOptions) -> Comparison:
    entrants = [Baseline(), *study.eligible]
    seeds = range(options.seed, options.seed + options.runs)
    splits = [(study.split, seeds[0])]
    splits += [(study.splitter.draw(study.snapshot, study.contexts, seed), seed) for seed in seeds[1:]]
    # Each run holds its training rows until its last fit ends, so only so many are under way at once.
    at_once = max(1, slots() * MAX_TRAINING_ROWS // 4 // study.inspection.rows)
    tests: list[FinalTest] = []
    for start in range(0, len(splits), at_once):
        tests += compute(
            final_tests(study, splits[start : start + at_once], entrants), f"Comparing, from run {start + 1}"
        )

    results, failed = [], []
    for at, algorithm in enumerate(entrants):
        outcomes = [test.outcomes[at] for test in tests]
        if fault := next((each for each in outcomes if isinstance(each, Failure)), None):
            failed.append(LeftOut.of(algorithm.card, fault.reason))
            continue
        runs = [each for each in outcomes if isinstance(each, Tested)]
        values = [figures(study, run) for run in runs]
        useless = [degenerate(study, run, baseline_of(test)) for run, test in zip(runs, tests, strict=True)]
        results.append(
            Compared(
                algorithm=algorithm.card.code,
                name=algorithm.card.name,
                mean=_over_runs(np.mean, values),
                std=_over_runs(lambda each: np.std(each, ddof=1) if len(each) > 1 else np.nan, values),
                degenerate=bool(np.mean(useless) > 0.5),
                binary_split=any(run.trial and run.trial.rule and run.trial.rule.binary_split for run in runs),
            )
        )
    baseline, *others = results
    merits = [CandidateScore(each.mean["distance"], each.mean["utility"], each.degenerate) for each in others]
    ordered = (baseline, *(others[at] for at in rank(study, merits)))
    return Comparison(**study.describe(), notes=tuple(study.notes), results=ordered, failed=tuple(failed))


def _over_runs(statistic: Callable[[Any], Any], runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Apply a statistic to each measure. One that is undefined in any run is undefined."""
    columns = {name: [run[name] for run in runs] for name in runs[0]}
    return {
        name: _over_runs(statistic, values) if isinstance(values[0], Mapping) else float(statistic(values))
        for name, values in columns.items()
    }
