from itertools import combinations

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from fairast_scale.algorithms.data import Rows
from fairast_scale.stats.gaps import distance
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import count_outcomes
from fairast_scale.stats.summary import GroupContrast
from fairast_scale.stats.worst_pair import distance_interval
from tests.algorithms.planted import SIDES, dataset

TWO = GroupContrast(np.array([0, 1]), np.ones(2, bool))


def decisions(seed, n_groups, n=400):
    rng = np.random.default_rng(seed)
    group, truth = rng.integers(0, n_groups, n), rng.random(n) < 0.4
    return group, truth, rng.random(n) < rng.uniform(0.2, 0.8, (n_groups, 2))[group, truth * 1]


@given(seed=st.integers(0, 10**6), cut=st.integers(0, 400))
def test_measures_from_added_counts_match_aif360_and_scikit_learn(seed, cut):
    from aif360.metrics import ClassificationMetric

    group, truth, decision = decisions(seed, 2)
    counts = sum(
        count_outcomes(group[at], truth[at], decision[at], n_groups=2) for at in (slice(cut), slice(cut, None))
    )
    rows = Rows(x=np.zeros((400, 1)), group=group, y=truth, n_groups=2)
    peer = ClassificationMetric(dataset(rows), dataset(rows, decision * 1.0), **SIDES)
    gaps = {
        "TPR": peer.true_positive_rate,
        "FPR": peer.false_positive_rate,
        "TNR": peer.true_negative_rate,
        "FNR": peer.false_negative_rate,
        "PPV": peer.positive_predictive_value,
        "FDR": peer.false_discovery_rate,
    }
    expected = {name: abs(peer.difference(rate)) for name, rate in gaps.items()}
    expected |= {"SP": peer.disparate_impact(), "EO": peer.average_abs_odds_difference()}
    for name in ("f1", "precision", "recall", "accuracy", "balanced_accuracy"):
        expected[name] = getattr(metrics, f"{name}_score")(truth, decision)
    expected["balanced_accuracy_privileged"] = metrics.balanced_accuracy_score(truth[group == 1], decision[group == 1])
    found = TWO.measures(counts)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_worst_group_is_the_worst_of_all_pairs(seed):
    group, truth, decision = decisions(seed, 5)
    counts = count_outcomes(group, truth, decision, n_groups=5)
    worst = GroupContrast(np.array([0, 0, 0, 1, 1]), np.ones(5, bool)).measures(counts)["worst_group"]
    pairs = (np.isin(group, pair) for pair in combinations(range(5), 2))
    odds = [
        fairlearn.equalized_odds_difference(truth[at], decision[at], sensitive_features=group[at], agg="mean")
        for at in pairs
    ]
    assert worst["EO"] == pytest.approx(max(odds))
    assert worst["SP"] == pytest.approx(fairlearn.demographic_parity_ratio(truth, decision, sensitive_features=group))


def test_an_empty_denominator_is_undefined():
    """Cases 3 and 5."""
    group, truth = np.array([0, 0, 1, 1]), np.array([1, 0, 0, 0], bool)
    found = TWO.measures(count_outcomes(group, truth, np.array([1, 0, 1, 0], bool), n_groups=2))
    assert np.isnan([found["TPR"], found["EO"], found["worst_group"]["TPR"]]).all() and found["FPR"] == 0.5
    assert np.isnan(TWO.measures(count_outcomes(group, truth, np.zeros(4, bool), n_groups=2))["SP"])


@pytest.mark.parametrize("measure", [Measure.SP, Measure.EO, Measure.TPR])
@pytest.mark.parametrize("shift", [0.0, 0.08])
def test_intervals_cover_the_true_gap_even_when_it_is_zero(measure, shift):
    rng = np.random.default_rng(0)
    chances = np.array([[[0.5 - s, 0.1 + s], [0.15 - s, 0.25 + s]] for s in (0, 0, shift)]) / 3
    samples = rng.multinomial(3000, chances.ravel(), 400).reshape(-1, 3, 2, 2).astype(float)
    low, high = np.array([distance_interval(each, measure) for each in samples]).T
    truth = distance(chances, measure)
    assert ((low <= truth) & (truth <= high)).mean() >= 0.93
    assert (high - low).mean() < 0.35
