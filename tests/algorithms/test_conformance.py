"""What every algorithm must do. Joining the catalogue enrols it."""

import json
import pickle
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from fairlearn import metrics
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from fairast_scale.algorithms import CATALOGUE
from fairast_scale.algorithms.data import Inputs
from fairast_scale.stats.goal import Goal
from fairast_scale.stats.measures import Measure
from tests.algorithms.planted import planted, problem_for
from tests.support import need


@pytest.fixture(scope="module", params=CATALOGUE, ids=lambda each: each.card.code)
def algorithm(request):
    if needs := request.param.card.needs:
        need(find_spec(needs[0]), f"{needs[0]} is not installed")
    return request.param


@pytest.fixture(scope="module", params=[None, 0.02], ids=["paper", "tuned"])
def fitted(request, algorithm):
    rows = planted(1500, n_groups=3)
    return algorithm(tolerance=request.param).fit(rows.x, np.where(rows.y, "yes", "no"), rows.group)


def test_decisions_do_not_depend_on_order_or_batching(fitted):
    rows = planted(210, seed=1, n_groups=3)
    whole, order = fitted.predict(rows.x, rows.group), np.random.default_rng(0).permutation(210)
    batches = [fitted.predict(rows.x[at], rows.group[at]) for at in np.split(order, 30)]
    assert_array_equal(np.concatenate(batches), whole[order])
    assert set(whole) == {"yes", "no"}


def test_the_card_tells_the_truth(fitted):
    rows, card = planted(500, seed=2, n_groups=3), fitted.card
    chance = fitted.favorable_chance(rows.x, rows.group)
    if not card.randomised:
        assert set(chance) <= {0, 1}
    if not card.reads_protected_at_decision:
        assert_array_equal(chance, fitted.favorable_chance(rows.x, 2 - rows.group))
    assert fitted.rule_.binary_split == (card.max_groups < 3)


def test_predict_proba_is_a_score_that_ranks_well(fitted):
    rows = planted(500, seed=2, n_groups=3)
    scores = fitted.predict_proba(rows.x, rows.group)[:, 1]
    assert len(np.unique(scores)) > 20
    assert roc_auc_score(rows.y, scores) > 0.65


def test_an_unseen_group_is_decided_on_its_merits(fitted):
    """Case 18."""
    rows = planted(500, seed=3)
    decisions = fitted.predict(rows.x, ["new"] * 500) == "yes"
    assert (decisions == rows.y).mean() > 0.6


def test_state_is_plain_data_without_rows(fitted):
    def as_json(value):
        assert isinstance(value, np.ndarray | np.generic)
        assert 1500 not in np.shape(value)
        return value.tolist()

    json.dumps(fitted.rule_.state, default=as_json, allow_nan=False)
    rows = planted(50, n_groups=3)
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict(rows.x, rows.group), fitted.predict(rows.x, rows.group)
    )


def test_a_seed_fixes_the_fit_and_leaves_global_randomness_alone(algorithm):
    """With 100 rows, twice in one process: case 15."""
    rows, before = planted(100), np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = (algorithm().fit(rows.x, rows.y, rows.group).predict_proba(rows.x, rows.group) for _ in range(2))
    assert_array_equal(first, second)
    assert 0 < first[:, 1].mean() < 1
    assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_an_outlier_gives_finite_scores(algorithm):
    """Case 16. `Rule.chance` refuses anything outside [0, 1]."""
    rows = planted(600)
    rows.x[0] = 100
    chance = algorithm().fit(rows.x, rows.y, rows.group).predict_proba(rows.x, rows.group)
    assert np.isfinite(chance).all() and 0 < chance[:, 1].mean() < 1


# The other two aim at no gap between groups' decisions; test_oracles.py has their aims.
@pytest.mark.parametrize(
    "algorithm",
    [each for each in CATALOGUE if each.card.code not in ("CEOP", "IndFair")],
    indirect=True,
    ids=lambda each: each.card.code,
)
def test_it_narrows_the_gap_that_it_aims_at(algorithm):
    aim = algorithm.card.optimises[0]
    training, unseen = planted(6000), planted(20_000, seed=5)
    problem = problem_for(training, aim, Goal(aim, aim.default_tolerance))
    oracle = {
        Measure.SP: metrics.demographic_parity_difference,
        Measure.EO: metrics.equalized_odds_difference,
        Measure.FPR: metrics.false_positive_rate_difference,
    }[aim]
    inputs, draws = Inputs(x=unseen.x, group=unseen.group), np.random.default_rng(0).random(len(unseen))
    decisions = draws < algorithm().solve(training, problem).chance(inputs)
    plain = 1 / (1 + np.exp(-unseen.x @ problem.base.model["coef"][:-1] - problem.base.model["coef"][-1])) > 0.5
    before, after = (oracle(unseen.y, each, sensitive_features=unseen.group) for each in (plain, decisions))
    assert after < 0.6 * before
    assert (decisions == unseen.y).mean() > 0.62


def test_it_can_approve_a_given_share(algorithm):
    rows = planted(3000)
    problem = problem_for(rows, Measure.SP, Goal(Measure.SP, 0.05))
    rule = algorithm().solve(rows, replace(problem, goal=replace(problem.goal, approval_rate=0.35)))
    assert_allclose(rule.chance(rows).mean(), 0.35, atol=0.02)
