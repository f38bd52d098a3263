"""Fit on the training rows, and test on all the others where they lie."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.tasks import reduce_tree, task
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.arrays import Floats
from fairast_scale.model.encoding import Encoder
from fairast_scale.model.fitted import batches
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import count_outcomes
from fairast_scale.training.fitting import fit_all
from fairast_scale.training.samples import Failure, FitConfig, Sample, Trial, draw, individual_measure
from fairast_scale.training.splits import Split, Splitter, TestSide
from fairast_scale.training.study import Study

_Counts = list[Floats | Failure]


@dataclass(frozen=True)
class Tested:
    trial: Trial | None
    """None for today's decisions."""
    counts: Floats
    """[group, truth, decision] over every test row."""
    individual: Mapping[str, float]


@dataclass(frozen=True)
class FinalTest:
    encoder: Encoder
    outcomes: Sequence[Tested | Failure]
    incumbent: Tested


def final_tests(
    study: Study,
    splits: Sequence[tuple[Delayed, int]],
    algorithms: Sequence[Algorithm],
    approval_rates: Sequence[float | None] | None = None,
) -> list[Delayed]:
    """Defer a `FinalTest` of the algorithms for each split and its seed."""
    recipe, snapshot = study.recipe, study.snapshot
    samples = [task(_whole_pool, split, recipe=recipe, seed=seed) for split, seed in splits]
    all_fits = fit_all(samples, algorithms, study.options.time_limit, approval_rates=approval_rates)
    tests = []
    for (split, seed), sample, fits in zip(splits, samples, all_fits, strict=True):
        encoder = task(getattr, sample, "encoder")
        kit = task(_gather, task(getattr, split, "test"), encoder, fits)
        kits = [kit] * len(study.contexts)
        parts = snapshot.map(
            _test_part, snapshot.schema.names, study.contexts, kits, splitter=study.splitter, recipe=recipe
        )
        similar = task(_find_similar, task(getattr, split, "neighbours"), encoder, recipe=recipe)
        tests.append(task(_conclude, kit, reduce_tree(_add, parts), similar, measure=recipe.measure, seed=seed))
    return tests


def _whole_pool(split: Split, recipe: FitConfig, seed: int) -> Sample:
    return Sample.of(recipe, split.pool, None, seed)


_Kit = tuple[TestSide, Encoder, Sequence[Trial | Failure]]


def _gather(side: TestSide, encoder: Encoder, fits: Sequence[Trial | Failure]) -> _Kit:
    return side, encoder, fits


def _chance(fit: Trial | Failure, inputs: Any) -> Floats | Failure:
    if isinstance(fit, Failure):
        return fit
    assert fit.rule is not None
    try:
        return fit.rule.chance(inputs)
    except Exception as error:  # A user's algorithm may raise anything, and the others must go on.
        return Failure(f"{type(error).__name__}: {error}")


def _test_part(rows: pa.Table, context: Any, kit: _Kit, splitter: Splitter, recipe: FitConfig) -> _Counts:
    """Return the counts of each fit, and then of today's decisions."""
    (side, encoder, fits), reader = kit, splitter.reader
    strata, keys = reader.strata(rows), splitter.keys.of(rows, context)
    people, n_groups = reader.read(rows, strata, keys, side.holds(strata, keys)), len(reader.groups)
    totals: _Counts = [np.zeros((n_groups, 2, 2)) for _ in fits]
    for at, inputs in batches(encoder, people.features, recipe.treatment.of_group[people.group]):
        counts = [
            each
            if isinstance(each, Failure)
            else count_outcomes(people.group[at], people.y[at], _exact(each), n_groups=n_groups)
            for each in (_chance(fit, inputs) for fit in fits)
        ]
        totals = _add([totals, counts])
    decided = people.incumbent >= 0
    today = count_outcomes(people.group[decided], people.y[decided], people.incumbent[decided] > 0, n_groups=n_groups)
    return [*totals, today]


def _exact(chance: Floats) -> Floats:
    """Round to multiples of 2^-20, whose sums are exact, so that totals do not depend on the partitioning."""
    return np.round(chance * 2.0**20) / 2.0**20


def _add(many: Sequence[_Counts]) -> _Counts:
    columns: Any = zip(*many, strict=True)
    return [
        next((each for each in column if isinstance(each, Failure)), None) or np.sum(column, axis=0)
        for column in columns
    ]


def _find_similar(people: Any, encoder: Encoder, recipe: FitConfig) -> Any:
    rows = recipe.rows(encoder, people)
    return people, rows, recipe.neighbours(encoder.layout, rows.x) if len(rows) > 1 else None


def _conclude(kit: _Kit, totals: _Counts, similar: Any, measure: Measure, seed: int) -> FinalTest:
    (_, encoder, fits), (people, rows, neighbours) = kit, similar
    wanted = [Measure.C, *([Measure.INDFAIR] if measure.individual else [])]

    def individual(decisions: Any) -> dict[str, float]:
        usable = neighbours is not None and decisions is not None
        return {str(each): individual_measure(neighbours, decisions, each) if usable else np.nan for each in wanted}

    outcomes: list[Tested | Failure] = []
    for fit, counts in zip(fits, totals, strict=False):
        chance = _chance(fit, rows)
        if isinstance(fit, Failure) or isinstance(counts, Failure) or isinstance(chance, Failure):
            outcomes.append(next(each for each in (fit, counts, chance) if isinstance(each, Failure)))
        else:
            outcomes.append(Tested(fit, counts, individual(draw(chance, people.key, seed))))
    today = individual(people.incumbent > 0 if (people.incumbent >= 0).all() else None)
    return FinalTest(encoder, outcomes, Tested(None, np.asarray(totals[-1]), today))
