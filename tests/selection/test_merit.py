"""The race's forecast of a gap, against the gap that large tests really show."""

from types import SimpleNamespace

import numpy as np
import pytest

from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.summary import GroupContrast
from fairast_scale.training.merit import CandidateScore, assess, rank
from fairast_scale.training.samples import Trial
from fairast_scale.training.treatment import GroupPooling

TOLERANCE = 0.02


def forecast(true_gap, table_rows, tuned_away=False):
    """Average over samples in which a quarter of the rows are favourable in each of two groups."""
    rng = np.random.default_rng(0)
    study = SimpleNamespace(
        goal=Goal(Measure.TPR, TOLERANCE),
        options=SimpleNamespace(thesis=False),
        recipe=SimpleNamespace(
            treatment=GroupPooling(np.arange(2), GroupContrast(np.arange(2), np.ones(2, bool)), False)
        ),
        inspection=SimpleNamespace(rows=0.7 * table_rows),
        survey=SimpleNamespace(rows_used=table_rows),
    )

    def counts(rows, exact=False):
        each, rates = rows // 4, np.array([[0.2, 0.7], [0.2, 0.7 + true_gap * (not exact)]])
        selected = each * rates if exact else rng.binomial(each, rates)
        return np.concatenate([np.stack([each - selected, selected], axis=-1), np.zeros((1, 2, 2))])

    trials = [Trial(None, 1.0, counts(2_000, tuned_away), counts(2_000), None) for _ in range(200)]
    return CandidateScore.mean([assess(study, trial, trial) for trial in trials])


def test_the_noise_of_a_sample_is_not_held_against_a_model_on_a_large_table():
    merit = forecast(0.0, 10**7, tuned_away=True)
    assert merit.distance < TOLERANCE / 4 and merit.measured > TOLERANCE


def test_noise_counts_where_the_final_test_has_it_too():
    merit = forecast(0.0, 6_000, tuned_away=True)
    assert merit.distance == pytest.approx(merit.measured, rel=0.2)


@pytest.mark.parametrize("table_rows", [6_000, 10**7])
def test_a_real_gap_does_not_shrink_with_the_noise(table_rows):
    assert forecast(0.15, table_rows).distance == pytest.approx(0.15, abs=0.025)


@pytest.mark.parametrize(("final_error", "first"), [(0.05, 1), (0.002, 0)])
def test_utility_is_paid_only_for_a_gap_that_the_final_test_could_tell_apart(final_error, first):
    study = SimpleNamespace(goal=Goal(Measure.TPR, TOLERANCE), options=SimpleNamespace(thesis=False))
    merits = [
        CandidateScore(gap, utility, 0, final_error=final_error)
        for gap, utility in ((0.04, 0.7), (0.045, 0.8), (0.1, 0.9))
    ]
    assert rank(study, merits) == [first, 1 - first, 2]
