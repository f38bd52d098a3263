import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from fairast_scale.neighbors import local
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.metric import Metric, limit_of
from fairast_scale.neighbors.pairs import count_pairs
from fairast_scale.neighbors.points import Entries
from tests.individual import oracle

RADII = st.sampled_from([0, 0.1, 0.2, 0.3, 0.5, 1, 1.1, 2**0.5, 3])


@st.composite
def tables(draw):
    """Numbers on coarse grids, so that duplicates and ties at the radius abound, and on fine ones."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([1, 2, 5, 6, 64, 65, 300, 700]))
    steps = np.array(draw(st.lists(st.sampled_from([1, 3, 10, 1000]), max_size=4)), int)
    levels = np.array(draw(st.lists(st.sampled_from([1, 2, 5, 400]), max_size=3)), int)
    numbers = rng.integers(0, steps + 1, (n, len(steps))) / steps
    return numbers, rng.integers(0, levels, (n, len(levels))), rng.random(n) < draw(st.sampled_from([0, 0.3, 0.5]))


@given(tables(), RADII)
def test_counts_for_each_row_and_relabelling_equal_brute_force(table, radius):
    numbers, categories, outcomes = table
    square = oracle.squares(numbers, categories)
    assert_array_equal(local.relabel(*table, radius), oracle.relabel(square, outcomes, radius))

    entries, entry = Entries.of(np.hstack([numbers, categories, np.zeros((len(outcomes), 1))]), outcomes)
    block, position = TreeBlock.of(entries, Metric.of(numbers.shape[1], entries.points.shape[1]))
    counts = count_pairs(block, None, limit_of(radius), n_kinds=2)
    near = oracle.similar(square, radius)
    assert_array_equal(counts.left[:, position[entry]], [(near & ~outcomes).sum(1), (near & outcomes).sum(1)])


@given(tables(), st.booleans())
def test_neighbours_equal_brute_force(table, include_self):
    numbers, categories, outcomes = table
    square = oracle.squares(numbers, categories)
    found = pickle.loads(pickle.dumps(local.Neighbours.find(numbers, categories, include_self=include_self)))
    assert found.radius == local.default_radius(numbers, categories) == pytest.approx(oracle.default_radius(square))
    expected = oracle.consistency(square, outcomes, include_self)
    assert found.consistency(outcomes) == pytest.approx(expected, abs=1e-12, nan_ok=True)
    assert found.indfair(outcomes) == pytest.approx(oracle.indfair(square, outcomes, found.radius), nan_ok=True)


def test_consistency_with_self_is_that_of_aif360():
    from aif360.sklearn.metrics import consistency_score

    rng = np.random.default_rng(0)
    numbers, outcomes = rng.random((2000, 30)), rng.random(2000) < 0.4
    found = local.Neighbours.find(numbers, np.zeros((2000, 0), int), include_self=True)
    assert found.consistency(outcomes) == pytest.approx(consistency_score(numbers, outcomes.astype(int)))


def test_neighbours_stay_small_when_everyone_ties():
    categories = np.arange(5000)[:, None]
    found = local.Neighbours.find(np.zeros((5000, 0)), categories)
    assert len(pickle.dumps(found)) < 200 * 5000
    assert found.consistency(categories[:, 0] < 2500) == pytest.approx(1 - 2500 / 4999)
