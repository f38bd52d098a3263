"""Every algorithm and the baseline, over repeated 70/30 splits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairast_connectors.runtime.tasks import compute, slots
from fairast_connectors.table import Table
from fairast_scale.analyses.recommend.measure import figures
from fairast_scale.analyses.recommend.results import Compared, Comparison
from fairast_scale.schema.spec import Spec
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.eligibility import undeployable
from fairast_scale.training.final import FinalTest, final_tests
from fairast_scale.training.options import CompareOptions
from fairast_scale.training.preparation import run_study
from fairast_scale.training.samples import Entrant
from fairast_scale.training.splits import MAX_TRAINING_ROWS
from fairast_scale.training.study import Study


def compare_on(table: Table, spec: Spec, options: CompareOptions) -> Comparison:
    return run_study(table, spec, options, lambda study: _compare(study, options), exhaustive=True)


def _compare(study: Study, options: CompareOptions) -> Comparison:
    data, entrants = study.data, [study.baseline, *study.entrants]
    seeds = range(options.seed, options.seed + options.runs)
    splits = {seed: data.splitter.draw(data.snapshot, data.contexts, seed) for seed in seeds} | {seeds[0]: data.split}
    # Each run holds its training rows until its last fit ends, so only so many are under way at once.
    at_once = max(1, slots() * MAX_TRAINING_ROWS // 4 // study.inspection.rows)
    tests: list[FinalTest] = []
    for start in range(0, len(seeds), at_once):
        some = {seed: splits[seed] for seed in seeds[start : start + at_once]}
        tests += compute(final_tests(study, some, entrants), f"Comparing, from run {start + 1}")

    results, failed = {}, []
    for at, entrant in enumerate(entrants):
        outcomes = [test.outcomes[at] for test in tests]
        if fault := next((each for each in outcomes if isinstance(each, LeftOut)), None):
            failed.append(fault)
        else:
            runs = [each for each in outcomes if isinstance(each, Trial)]
            results[entrant] = _compared(study, entrant, runs, [test.baseline for test in tests])
    ordered = [results.pop(study.baseline)]
    for barred in (False, True):
        ordered += study.rank([each for by, each in results.items() if bool(undeployable(by.card, options)) == barred])
    return Comparison(**study.describe(), results=tuple(ordered), failed=tuple(failed))


def _compared(study: Study, entrant: Entrant, runs: Sequence[Trial], baselines: Sequence[Trial]) -> Compared:
    def by_treated_group(trials: Sequence[Trial]) -> list[Trial]:
        return [replace(each, scoring=study.config.pooling.merge(each.scoring)) for each in trials]

    values = [figures(study, run) for run in runs]
    return Compared(
        **vars(study.assess(entrant, by_treated_group(runs), by_treated_group(baselines), study.config.goal)),
        mean=_over_runs(np.mean, values),
        std=_over_runs(lambda each: np.std(each, ddof=1) if len(each) > 1 else np.nan, values),
        binary_split=any(run.rule and run.rule.binary_split for run in runs),
    )


def _over_runs(statistic: Callable[[Any], Any], runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Apply a statistic to each measure. One that is undefined in any run is undefined."""
    columns = {name: [run[name] for run in runs] for name in runs[0]}
    return {
        name: _over_runs(statistic, values) if isinstance(values[0], Mapping) else float(statistic(values))
        for name, values in columns.items()
    }
