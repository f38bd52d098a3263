"""The race's forecast of a gap, against the gap that large tests really show."""

import numpy as np
import pytest

from fairast_scale.algorithms.contract import Baseline
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.summary import GroupContrast
from fairast_scale.training.candidates import Candidate, Trial
from fairast_scale.training.forecast import SampleGoal, forecast
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.protocols import Standard

TOLERANCE = 0.02
POOLING = GroupPooling(np.arange(2), GroupContrast(np.arange(2), np.ones(2, bool)), False)
GOAL = Goal(Measure.TPR, TOLERANCE)


def gaps(true_gap, tuned_gap):
    """Return the mean forecast and measured gap of samples of 2,000 rows from a table of ten million."""
    rng, goal = np.random.default_rng(0), SampleGoal(Measure.TPR, TOLERANCE, scale=3_500)

    def counts(gap, drawn):
        rates = np.array([[0.2, 0.7], [0.2, 0.7 + gap]])
        selected = rng.binomial(500, rates) if drawn else 500 * rates
        return np.concatenate([np.stack([500 - selected, selected], axis=-1), np.zeros((1, 2, 2))])

    trials = [Trial(counts(tuned_gap, False), counts(true_gap, True)) for _ in range(200)]
    expected = [forecast(each, POOLING, goal, 3e6)["expected_distance"] for each in trials]
    return np.mean(expected), np.mean([POOLING.distance(each.scoring, Measure.TPR) for each in trials])


def test_the_noise_of_a_sample_is_not_held_against_a_model():
    expected, measured = gaps(0.0, 0.0)
    assert expected < TOLERANCE / 4 and measured > TOLERANCE


def test_a_gap_that_tuning_could_not_close_is_not_excused_as_noise():
    assert gaps(0.04, 0.04)[0] == pytest.approx(0.04, abs=0.005)


def test_tuning_is_not_trusted_where_new_rows_contradict_it():
    assert gaps(0.2, 0.0)[0] > 5 * TOLERANCE


def candidate(gap, utility, **errors):
    return Candidate.of(Baseline.card, distance=gap, utility=utility, degenerate=False, **errors)


@pytest.mark.parametrize(("final_error", "first"), [(0.05, 1), (0.002, 0)])
def test_utility_is_paid_only_for_a_gap_that_the_final_test_could_tell_apart(final_error, first):
    candidates = [candidate(*each, final_error=final_error) for each in ((0.04, 0.7), (0.045, 0.8), (0.1, 0.9))]
    assert Standard().rank(GOAL, candidates) == [candidates[at] for at in (first, 1 - first, 2)]


def test_only_a_candidate_that_could_still_win_gets_another_run():
    figures = [(0.01, 0.8), (0.01, 0.795), (0.01, 0.75), (0.2, 0.9)]
    ranked = [candidate(*each, utility_error=0.01, final_error=0.005) for each in figures]
    assert Standard().contenders(GOAL, ranked) == ranked[:2]
