"""Fit on the training rows, and test on all the others where they lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.tasks import reduce_tree, task
from fairast_scale.algorithms.data import Inputs
from fairast_scale.arrays import Flags, Floats
from fairast_scale.model.encoding import Encoder
from fairast_scale.model.fitted import batches
from fairast_scale.schema.hashing import uniform
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import count_outcomes
from fairast_scale.training.candidates import LeftOut, Trial
from fairast_scale.training.fitting import encode, fit_all
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.samples import Entrant, FitConfig, individual_measure
from fairast_scale.training.splits import Split
from fairast_scale.training.study import Study

_Counts = list[Floats | LeftOut]


@dataclass(frozen=True)
class FinalTest:
    """The models of one split. The baseline comes first."""

    entrants: Sequence[Entrant]
    encoders: Mapping[FitConfig, Encoder]
    outcomes: Sequence[Trial | LeftOut]
    incumbent: Trial | None = None

    @property
    def baseline(self) -> Trial:
        if isinstance(self.outcomes[0], LeftOut):
            raise RunError(f"The base model could not be tested: {self.outcomes[0].reason}")
        return self.outcomes[0]

    def chances(self, config: FitConfig, inputs: Inputs) -> dict[int, Floats | LeftOut]:
        """Return the chances under each model of one configuration, by its position."""
        found: dict[int, Floats | LeftOut] = {}
        for at, (entrant, fit) in enumerate(zip(self.entrants, self.outcomes, strict=True)):
            if entrant.config is config and isinstance(fit, Trial) and fit.rule is not None:
                try:
                    found[at] = fit.rule.chance(inputs)
                except Exception as error:  # A user's algorithm may raise anything, and the others must go on.
                    found[at] = LeftOut.of(entrant.card, f"{type(error).__name__}: {error}")
        return found


def final_tests(study: Study, splits: Mapping[int, Delayed], entrants: Sequence[Entrant]) -> list[Delayed]:
    """Defer a `FinalTest` for each seed and its split."""
    runs = [encode(task(_whole_pool, split), entrants, seed) for seed, split in splits.items()]
    all_fits, tests = fit_all(runs, entrants, study.options.time_limit), []
    for (seed, split), samples, fits in zip(splits.items(), runs, all_fits, strict=True):
        encoders = [task(getattr, sample, "encoder") for sample in samples.values()]
        fitted = task(_gather, encoders, fits, entrants=entrants)
        parts = study.data.map_test_rows(_test_part, split, fitted, n_groups=len(study.summary.groups))
        tests.append(task(_conclude, fitted, reduce_tree(_add, parts), task(getattr, split, "neighbours"), seed=seed))
    return tests


def _whole_pool(split: Split) -> tuple[LabelledRows, None]:
    return split.pool, None


def _gather(encoders: Sequence[Encoder], fits: Sequence[Trial | LeftOut], entrants: Sequence[Entrant]) -> FinalTest:
    return FinalTest(entrants, dict(zip(dict.fromkeys(each.config for each in entrants), encoders, strict=True)), fits)


def _test_part(rows: LabelledRows, test: FinalTest, n_groups: int) -> _Counts:
    """Return the counts of each fit, and then of today's decisions."""
    totals: _Counts = [np.zeros((n_groups, 2, 2)) for _ in test.outcomes]
    for config, encoder in test.encoders.items():
        for batch, inputs in batches(encoder, rows.features, config.pooling.of_group[rows.group]):
            for at, chance in test.chances(config, inputs).items():
                if not isinstance(chance, LeftOut):
                    chance = count_outcomes(rows.group[batch], rows.y[batch], _exact(chance), n_groups=n_groups)
                [totals[at]] = _add([[totals[at]], [chance]])
    decided = rows.incumbent >= 0
    return [*totals, count_outcomes(rows.group[decided], rows.y[decided], rows.incumbent[decided], n_groups=n_groups)]


def _exact(chance: Floats) -> Floats:
    """Round to multiples of 2^-20, whose sums are exact, so that totals do not depend on the partitioning."""
    return np.round(chance * 2.0**20) / 2.0**20


def _add(many: Sequence[_Counts]) -> _Counts:
    columns: Any = zip(*many, strict=True)
    return [
        next((each for each in column if isinstance(each, LeftOut)), None) or np.sum(column, axis=0)
        for column in columns
    ]


def _conclude(test: FinalTest, totals: _Counts, some: LabelledRows, seed: int) -> FinalTest:
    """Add the individual measures, which are taken on ``some`` of the test rows."""
    inputs = {config: config.rows(encoder, some) for config, encoder in test.encoders.items()}
    chances = {at: each for config, rows in inputs.items() for at, each in test.chances(config, rows).items()}
    config = test.entrants[0].config
    neighbours = config.protocol.neighbours(test.encoders[config].layout, inputs[config].x) if len(some) > 1 else None
    wanted = [Measure.C, *([Measure.INDFAIR] if config.goal.measure.individual else [])]

    def individual(decisions: Flags | None) -> dict[str, float]:
        if neighbours is None or decisions is None:
            return dict.fromkeys(map(str, wanted), np.nan)
        return {str(each): individual_measure(neighbours, decisions, each) for each in wanted}

    def tested(fit: Any, counts: Any, chance: Any) -> Trial | LeftOut:
        failure = next((each for each in (fit, counts, chance) if isinstance(each, LeftOut)), None)
        return failure or replace(fit, scoring=counts, figures=individual(uniform(some.key, seed) < chance))

    outcomes = [tested(fit, totals[at], chances.get(at)) for at, fit in enumerate(test.outcomes)]
    today, figures = np.asarray(totals[-1]), individual(some.incumbent > 0 if (some.incumbent >= 0).all() else None)
    return replace(test, outcomes=outcomes, incumbent=Trial(today, today, figures=figures))
