import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint, proportions_ztest

from fairast_scale.stats.gaps import distance
from fairast_scale.stats.inference import Proportions, difference_interval, p_value, pooled_z, ratio_interval
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.worst_pair import distance_interval

LARGE = [(48, 80, 12, 40), (400, 1000, 500, 1000), (30_000, 10**6, 29_000, 10**6), (25, 60, 900, 1500)]


def rates(hits, size):
    hits, size = np.broadcast_arrays(np.atleast_1d(hits), size)
    return Proportions(hits.astype(float), size.astype(float))


@pytest.mark.parametrize(("hits", "size"), [(0, 5), (5, 5), (1, 1), (9, 300), (10, 300), (291, 300), (50, 100)])
def test_a_rate_has_wilsons_interval_or_the_exact_one(hits, size):
    method = "exact" if min(hits, size - hits) < 10 else "wilson"
    assert_allclose(np.ravel(rates(hits, size).interval), stats.binomtest(hits, size).proportion_ci(method=method))


def test_effective_sizes_need_not_be_whole():
    assert_allclose(np.ravel(rates(2.5, 17.25).interval), proportion_confint(2.5, 17.25, method="beta"))


@pytest.mark.parametrize("counts", LARGE)
def test_large_cells_match_statsmodels(counts):
    first, second = rates(*counts[:2]), rates(*counts[2:])
    assert_allclose(np.ravel(difference_interval(first, second)), confint_proportions_2indep(*counts, method="newcomb"))
    expected = confint_proportions_2indep(*counts, compare="ratio", method="log")
    assert_allclose(np.ravel(ratio_interval(first, second)), expected)
    assert_allclose(
        [pooled_z(first, second)[0], p_value(first, second)[0]], proportions_ztest(counts[::2], counts[1::2])
    )


def test_small_cells_get_fishers_exact_test():
    tables = [(a, n, b, m) for n, m in itertools.product((1, 4, 9), (4, 30)) for a in range(n + 1) for b in (0, 2, m)]
    tables += [(0, 12, 40_000_000, 10**8), (3, 10**6, 11, 10**6), (90, 100, 10, 10**5), (70, 3000, 2930, 10**6)]
    a, n, b, m = np.array(tables).T
    expected = [stats.fisher_exact([[a, n - a], [b, m - b]]).pvalue for a, n, b, m in tables]
    assert_allclose(p_value(rates(a, n), rates(b, m)), expected, rtol=1e-5)


def test_no_rows_give_no_figures():
    empty, some = rates(0, 0), rates(3, 7)
    figures = [*empty.interval, *difference_interval(empty, some), *ratio_interval(some, empty), p_value(empty, some)]
    assert np.isnan(figures).all()


@pytest.mark.parametrize("sizes", [(5, 5), (12, 400), (30, 30), (100, 100), (400, 25), (1000, 5000)])
@pytest.mark.parametrize("truth", [(0.02, 0.05), (0.1, 0.1), (0.3, 0.5), (0.9, 0.6), (0.97, 0.99)])
def test_intervals_cover_the_truth(sizes, truth):
    rng = np.random.default_rng(0)
    first, second = (rates(rng.binomial(size, rate, 5000), size) for size, rate in zip(sizes, truth, strict=True))
    for (low, high), value in [
        (first.interval, truth[0]),
        (difference_interval(first, second), truth[0] - truth[1]),
        (ratio_interval(first, second), truth[0] / truth[1]),
    ]:
        drawn = ~np.isnan(low)
        assert ((low <= value) & ~(high < value))[drawn].mean() >= 0.93


@pytest.mark.parametrize("measure", [Measure.SP, Measure.TPR, Measure.EO])
@pytest.mark.parametrize("lift", [[0, 0], [0, 0, 0, 0, 0], [0, 0.05, 0.2]])
def test_the_worst_pairs_interval_covers_the_true_distance(measure, lift):
    rng = np.random.default_rng(0)
    chances = np.array([[[0.4, 0.1], [0.3 - each, 0.2 + each]] for each in lift])
    truth = distance(chances, measure)
    tables = rng.multinomial(300, chances.reshape(-1, 4), size=(200, len(lift))).reshape(200, -1, 2, 2)
    intervals = [distance_interval(counts.astype(float), measure) for counts in tables]
    assert np.mean([low <= truth <= high for low, high in intervals]) >= 0.93
    assert np.mean([high - low for low, high in intervals]) < 0.5
