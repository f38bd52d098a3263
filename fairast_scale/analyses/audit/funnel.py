"""A process of several stages: where along it each group falls behind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.analyses.audit.options import IMPACT_RATIO, STAGE_RATIO
from fairast_scale.analyses.audit.rates import assess_ratio
from fairast_scale.analyses.audit.topic import Check, Figures, finite, ratio_range
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.schema.groups import large_enough
from fairast_scale.schema.levels import Levels
from fairast_scale.stats.comparisons import MultipleComparisons
from fairast_scale.stats.inference import Proportions


def stage_of_level(levels: Levels, stages: Sequence[str]) -> Codes:
    """Return each level's place among the stages. They must be the same set."""
    codes = [levels.find(stage, "Name in --stages only those that it has.") for stage in stages]
    if len(set(codes)) < len(codes):
        raise InputError(f"--stages names a stage twice: {listing(stages)}.")
    if unnamed := [value for code, value in enumerate(levels.values) if code not in codes]:
        raise InputError(
            f"Column {levels.column!r} also holds {listing(map(repr, unnamed))}, which no stage names. Add that to "
            f"--stages in its place, or leave such rows out with --missing '{levels.column}={unnamed[0]}'."
        )
    return np.argsort(codes)


@dataclass(frozen=True)
class Funnel:
    stages: Sequence[str]
    ended: Floats
    """[group, stage] -> the rows that got no further, their weight and their squared weight."""

    @property
    def _reached(self) -> Floats:
        return np.asarray(self.ended[:, ::-1].cumsum(axis=1)[:, ::-1])

    def _pass_rates(self, stage: int) -> Proportions:
        before = self._reached[:, stage - 1]
        return Proportions.weighted(self._reached[:, stage, 1], before[:, 1], before[:, 2])

    def count_tests(self, comparisons: MultipleComparisons) -> int:
        sizes = (self._pass_rates(stage).size for stage in range(1, len(self.stages)))
        return sum(comparisons.count(size, all_pairs=True) for size in sizes)

    def figures(self, comparisons: MultipleComparisons, limits: Mapping[str, float], both_ways: Flags) -> Figures:
        reached, reference = self._reached, comparisons.reference
        entries, assessments = [], {}
        for at, stage in enumerate(self.stages[1:], 1):
            rates, entered = self._pass_rates(at), reached[:, at - 1, 0].astype(np.int64)
            in_slice: Any = np.bincount(comparisons.slice, entered)[comparisons.slice]
            large = large_enough(entered, in_slice)
            assessment = assess_ratio(rates, replace(comparisons, rows=entered, large_enough=large))
            assessments[STAGE_RATIO + stage], ratio = assessment, assessment.reference
            so_far = divide(reached[:, at, 1], reached[:, 0, 1])
            entries.append(
                {
                    "stage": np.full(len(entered), stage, object),
                    "entered": entered,
                    "passed": reached[:, at, 0].astype(np.int64),
                    "pass_rate": rates.rate,
                    IMPACT_RATIO: finite(ratio.value),
                    "cumulative_impact_ratio": divide(so_far, so_far[reference]),
                    "shortfall": np.maximum(rates.rate[reference] - rates.rate, 0) * entered,
                    "intervals": {"pass_rate": rates.interval, IMPACT_RATIO: (ratio.low, ratio.high)},
                }
            )
        shortfalls = np.nan_to_num([entry["shortfall"] for entry in entries])
        worst = np.array([*self.stages[1:], None], object)[
            np.where(shortfalls.any(axis=0), shortfalls.argmax(axis=0), -1)
        ]
        limit = ratio_range(limits[IMPACT_RATIO], both_ways)
        columns = {
            "stages": tuple(entries),
            "worst_stage": worst,
            "adjusted_p_values": {name: each.reference.adjusted_p for name, each in assessments.items()},
        }
        return Figures(columns, assessments, {name: Check(name, limit, delays_pass=False) for name in assessments})
