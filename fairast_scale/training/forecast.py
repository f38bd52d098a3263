"""What a trial on a sample says about the final test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairast_scale.arrays import Floats, divide
from fairast_scale.stats.gaps import noise, standard_errors
from fairast_scale.stats.goal import Goal
from fairast_scale.training.candidates import Candidate, Trial
from fairast_scale.training.pooling import GroupPooling

HEAD_START = 0.003
"""The utility that a favourite gains on the others with each doubling of the training rows."""

_BEYOND_CHANCE = 1.5
_DISAGREEMENT = 0.1
"""The share of people on whom two good models typically differ."""


@dataclass(frozen=True)
class SampleGoal(Goal):
    """Holds a fit on a sample to the gap that the final fit must reach, not to the wider one that a sample excuses."""

    scale: float = 1.0
    """The training rows for each row of the sample."""

    def margins(self, counts: Floats) -> Floats:
        return super().margins(counts * self.scale)


def forecast(trial: Trial, pooling: GroupPooling, goal: Goal, test_rows: float) -> dict[str, float]:
    """Return a `Candidate`'s expected distance and its errors.

    A sample's gap is often noisier than the tolerance is wide, so ranking by it would pick the luckiest model.
    The gap that tuning reached is steady, so it is trusted, unless the scoring rows contradict it beyond chance.
    """
    found = {"utility_error": float(np.sqrt(_DISAGREEMENT * divide(1, trial.scoring.sum(axis=(0, 2))).sum()) / 2)}
    if goal.measure.individual:
        return found
    tuning, scoring = pooling.compared(trial.tuning), pooling.compared(trial.scoring)
    chance = np.nan_to_num(np.hypot(*(standard_errors(each, goal.measure) for each in (tuning, scoring))))
    allowance = (goal.margins(tuning).clip(max=0) - _BEYOND_CHANCE * chance).clip(min=-0.5)
    return found | {
        "expected_distance": float(np.fmax(goal.shortfall(tuning), goal.shortfall(scoring, allowance))),
        "final_error": float(noise(scoring, goal.measure) * np.sqrt(trial.scoring.sum() / test_rows)),
    }


def level_utilities(candidates: Sequence[Candidate], favourites: Sequence[str], scale: float) -> list[Candidate]:
    """Return the candidates, of which the first is the baseline, with the utility to expect at one and the same gap.

    On a sample, each lands a little wide or short of its aim, and a wider gap brings utility with it.
    What a favourite paid for its own step from the baseline gives the price of that.
    Favourites and post-processors stand on the base model, which gains most from the rows that a sample lacks.
    They have a head start, and give way only to a candidate that is clearly better.
    """
    baseline, favourite = candidates[0], next((each for each in candidates if each.algorithm in favourites), None)
    if favourite is None:
        return list(candidates)
    step, paid = baseline.distance - favourite.distance, baseline.utility - favourite.utility
    price = float(np.clip(paid / step, 0, 1)) if step > favourite.final_error > 0 else 0.0

    def expected(each: Candidate) -> float:
        gains = each.algorithm in favourites or each.stage == "post"
        head_start = HEAD_START * np.log2(scale) + each.utility_error if gains else 0
        return float(each.utility + head_start - price * np.nan_to_num(each.distance - favourite.distance))

    return [replace(each, expected_utility=expected(each)) for each in candidates]
