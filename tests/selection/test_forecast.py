"""The race's forecast of a gap, against the gap that large tests really show."""

import numpy as np
import pytest

from fairast_scale.algorithms.contract import Baseline
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.summary import GroupContrast
from fairast_scale.training.candidates import Candidate, Trial
from fairast_scale.training.forecast import forecast
from fairast_scale.training.pooling import GroupPooling
from fairast_scale.training.protocols import Standard

TOLERANCE = 0.02


def gaps(true_gap, table_rows, tuned_away=False):
    """Return the mean forecast and measured gap of samples from two groups, half of each favourable."""
    rng = np.random.default_rng(0)
    pooling = GroupPooling(np.arange(2), GroupContrast(np.arange(2), np.ones(2, bool)), False)

    def counts(rows, exact=False):
        each, rates = rows // 4, np.array([[0.2, 0.7], [0.2, 0.7 + true_gap * (not exact)]])
        selected = each * rates if exact else rng.binomial(each, rates)
        return np.concatenate([np.stack([each - selected, selected], axis=-1), np.zeros((1, 2, 2))])

    trials = [Trial(counts(2_000, tuned_away), counts(2_000)) for _ in range(200)]
    expected = [forecast(each, pooling, Measure.TPR, (0.7 * table_rows, 0.3 * table_rows)) for each in trials]
    measured = [pooling.distance(each.scoring, Measure.TPR) for each in trials]
    return np.mean([each["expected_distance"] for each in expected]), np.mean(measured)


def test_the_noise_of_a_sample_is_not_held_against_a_model_on_a_large_table():
    expected, measured = gaps(0.0, 10**7, tuned_away=True)
    assert expected < TOLERANCE / 4 and measured > TOLERANCE


def test_noise_counts_where_the_final_test_has_it_too():
    expected, measured = gaps(0.0, 6_000, tuned_away=True)
    assert expected == pytest.approx(measured, rel=0.2)


@pytest.mark.parametrize("table_rows", [6_000, 10**7])
def test_a_real_gap_does_not_shrink_with_the_noise(table_rows):
    assert gaps(0.15, table_rows)[0] == pytest.approx(0.15, abs=0.025)


@pytest.mark.parametrize(("final_error", "first"), [(0.05, 1), (0.002, 0)])
def test_utility_is_paid_only_for_a_gap_that_the_final_test_could_tell_apart(final_error, first):
    candidates = [
        Candidate.of(Baseline.card, distance=gap, utility=utility, degenerate=False, final_error=final_error)
        for gap, utility in ((0.04, 0.7), (0.045, 0.8), (0.1, 0.9))
    ]
    ranked = Standard().rank(Goal(Measure.TPR, TOLERANCE), candidates)
    assert ranked == [candidates[at] for at in (first, 1 - first, 2)]
