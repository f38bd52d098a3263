"""Each algorithm against an independent implementation of it."""

import warnings
from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from fairast_scale import algorithms
from fairast_scale.algorithms.data import Inputs, Rows
from fairast_scale.algorithms.inprocess import adversarial_debiasing, gerry_fair, meta_fair, prejudice_remover
from fairast_scale.algorithms.newton import fit_logistic
from fairast_scale.algorithms.post import calibrated_equalized_odds, reject_option
from fairast_scale.algorithms.pre import disparate_impact_remover as repairer
from fairast_scale.algorithms.pre import fair_representations, optimized_preprocessing, reweighing
from fairast_scale.stats.measures import Measure
from tests.algorithms import peers
from tests.algorithms.planted import SIDES, dataset, planted, problem_for
from tests.support import need

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = planted(1200)
PROBLEM = problem_for(ROWS)
SCORES = PROBLEM.base.scores


def test_logistic_regression_is_liblinears():
    weights = np.random.default_rng(0).exponential(size=len(ROWS))
    theirs = LogisticRegression(solver="liblinear", tol=1e-10).fit(ROWS.x, ROWS.y, weights)
    assert_allclose(fit_logistic(ROWS.x, ROWS.y, weights), [*theirs.coef_[0], *theirs.intercept_], atol=1e-3)


def test_reweighing_gives_aif360s_weights():
    from aif360.algorithms.preprocessing import Reweighing

    assert_allclose(reweighing.row_weights(ROWS), Reweighing(**SIDES).fit_transform(dataset(ROWS)).instance_weights)


def test_correlation_remover_gives_fairlearns_features():
    from fairlearn.preprocessing import CorrelationRemover

    ours = algorithms.CorrelationRemover(alpha=0.7)
    theirs = CorrelationRemover(sensitive_feature_ids=[4], alpha=0.7).fit_transform(np.c_[ROWS.x, ROWS.group])
    assert_allclose(ours.decorrelate(ours.train(ROWS, PROBLEM), ROWS), theirs, atol=1e-9)


def test_repair_is_close_to_aif360s():
    from aif360.algorithms.preprocessing import DisparateImpactRemover

    ours = repairer.repair(repairer.fit_repair(ROWS, PROBLEM.layout, 1.0), ROWS)
    theirs = DisparateImpactRemover().fit_transform(dataset(ROWS)).features[:, :4]
    assert np.abs(ours - theirs).mean() < 0.02 < np.abs(ROWS.x - theirs).mean()


def test_repair_equalises_the_groups_and_keeps_their_order():
    """Case 20."""
    rows = Rows(x=np.array([[1.0], [2], [3], [4]]), group=np.array([0, 0, 1, 1]), y=np.arange(4) % 2 == 1, n_groups=2)
    a, b = repairer.repair(repairer.fit_repair(rows, problem_for(rows).layout, 1.0), rows).reshape(2, 2)
    assert_array_equal(a, b)
    assert a[0] < a[1]


def test_lfr_has_aif360s_loss_and_an_exact_gradient():
    objective = fair_representations.Objective(ROWS, 3, (0.3, 1.0, 5.0), smoothing=0)
    parameters = np.random.default_rng(0).uniform(0.1, 0.9, 3 + 3 * 4)
    loss, gradient = objective(parameters)
    assert_allclose(loss, peers.lfr_loss(ROWS, parameters, 3, (0.3, 1.0, 5.0)))
    assert_allclose(gradient, approx_fprime(parameters, lambda each: objective(each)[0], 1e-7), atol=1e-5)


@pytest.mark.parametrize(("epsilon", "max_change"), [(0.05, 0.3), (0.3, 0.1)])
def test_op_reaches_aif360s_optimum(epsilon, max_change):
    bins = np.column_stack([ROWS.group, np.digitize(ROWS.x[:, 2], [-0.5, 0.5]), ROWS.x[:, 1] > 0, ROWS.y])
    counts = np.zeros((2, 3, 2, 2))
    np.add.at(counts, tuple(bins.T), 1)
    variation, gap = peers.op_outcome(counts, *optimized_preprocessing.solve_mapping(counts, epsilon, max_change))
    assert gap <= epsilon + 1e-6
    assert_allclose(variation, peers.op_optimum(bins, epsilon, max_change), atol=1e-4)


def test_pr_has_the_papers_objective_and_an_exact_gradient():
    groups = [(ROWS.x[ROWS.group == each], ROWS.y[ROWS.group == each]) for each in (0, 1)]
    flat = np.random.default_rng(0).normal(0, 0.5, 10)
    loss, gradient, _ = prejudice_remover.evaluate(groups, 7.0, flat)
    assert_allclose(loss, peers.pr_loss(ROWS, flat, 7.0))
    numeric = approx_fprime(flat, lambda each: prejudice_remover.evaluate(groups, 7.0, each)[0], 1e-7)
    assert_allclose(gradient, numeric, atol=1e-3)


def test_a_larger_eta_lowers_the_dependence_on_the_group():
    """Case 21."""
    chances = (algorithms.PrejudiceRemover(eta=eta).solve(ROWS, PROBLEM).chance(ROWS) for eta in (0, 100))
    free, penalised = (abs(np.corrcoef(chance, ROWS.group)[0, 1]) for chance in chances)
    assert penalised < free / 5


@pytest.mark.parametrize(("n_groups", "share"), [(2, 0.0), (2, 0.4), (3, 0.0), (3, 0.3)])
def test_fc_reaches_cvxpys_optimum(n_groups, share):
    rows = planted(500, n_groups=n_groups)
    coef = algorithms.FairnessConstraints(covariance_share=share).train(rows, problem_for(rows))["coef"]
    assert_allclose(coef, peers.fc_optimum(rows, share), atol=2e-3)


def test_mfc_posteriors_are_those_of_scipys_gaussians():
    cell = 2 * ROWS.group + ROWS.y
    means = np.array([ROWS.x[cell == each].mean(axis=0) for each in range(4)])
    covariance = np.cov((ROWS.x - means[cell]).T, bias=True)
    densities = np.array([multivariate_normal(means[c], covariance).pdf(ROWS.x) * (cell == c).mean() for c in range(4)])
    assert_allclose(
        meta_fair.posteriors(meta_fair.fit_densities(ROWS), ROWS.x), densities / densities.sum(0), atol=2e-3
    )


def test_mfc_meets_its_ratio():
    chance = algorithms.MetaFair(tau=0.9).solve(ROWS, PROBLEM).chance(ROWS)
    assert 0.9 <= chance[ROWS.group == 0].mean() / chance[ROWS.group == 1].mean() < 0.97


def test_gfcs_auditor_finds_the_worst_of_all_subgroups():
    rng = np.random.default_rng(0)
    sizes = rng.integers(5, 50, 6).astype(float)
    errors = sizes * rng.random(6)
    subsets = [np.array([bool(bits >> at & 1) for at in range(6)]) for bits in range(1, 64)]
    overall = errors.sum() / sizes.sum()
    worst = max(sizes[each].sum() / 400 * abs(errors[each].sum() / sizes[each].sum() - overall) for each in subsets)
    assert_allclose(gerry_fair.audit(errors, sizes, 400)[1], worst)


def test_gfc_satisfies_aif360s_auditor():
    from aif360.algorithms.inprocessing.gerryfair.auditor import Auditor

    chance = algorithms.GerryFair(gamma=0.002).solve(ROWS, PROBLEM).chance(ROWS)
    before, after = (Auditor(dataset(ROWS), "FP").audit(each)[1] for each in ((SCORES > 0.5) * 1.0, chance))
    assert after < 0.003 < before / 2


def test_ads_directions_are_those_of_automatic_differentiation():
    need(find_spec("tensorflow"), "tensorflow is not installed")
    import tensorflow as tf

    rng = np.random.default_rng(0)
    params = [tf.Variable(rng.normal(size=shape), dtype="float32") for shape in ((5, 6), (7, 1), (1, 1), (4, 2))]
    x, y = tf.constant(np.c_[ROWS.x[:32], np.ones(32)], "float32"), tf.constant(ROWS.y[:32, None] * 1.0, "float32")
    member, mask = tf.one_hot(ROWS.group[:32], 2), tf.constant((rng.random((32, 6)) < 0.8) / 0.8, "float32")
    with tf.GradientTape(persistent=True) as tape:
        logits = (tf.nn.relu(x @ params[0]) * mask) @ params[1][:-1] + params[1][-1]
        seen = tf.sigmoid((1 + tf.abs(params[2])) * logits)
        guess = tf.concat([seen, seen * y, seen * (1 - y)], 1) @ params[3][:3] + params[3][3]
        own = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(y, logits))
        adversary = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(member, guess))
    theirs = [np.ravel(each) for each in tape.gradient(adversary, params)]
    mine = [np.ravel(each) for each in tape.gradient(own, params[:2])]
    expected = [a - (a @ b / (b @ b) + 0.3) * b for a, b in zip(mine, theirs, strict=False)] + theirs[2:]
    for found, wanted in zip(adversarial_debiasing.directions(params, x, y, member, mask, 0.3), expected, strict=True):
        assert_allclose(np.ravel(found), wanted, atol=1e-5)


@pytest.mark.parametrize("name", ["ExponentiatedGradient", "GridSearch"])
def test_reductions_decide_as_fairlearn_does_with_liblinear(name):
    from fairlearn import reductions

    order = np.lexsort((ROWS.y, -ROWS.group))
    peer = getattr(reductions, name)(LogisticRegression(solver="liblinear", tol=1e-8), reductions.DemographicParity())
    peer.fit(ROWS.x[order], ROWS.y[order] * 1, sensitive_features=ROWS.group[order])
    chance = getattr(algorithms, name)().solve(ROWS, PROBLEM).chance(ROWS)
    expected = peer.predict(ROWS.x) if name == "GridSearch" else peer._pmf_predict(ROWS.x)[:, 1]
    assert np.abs(chance - expected).mean() < 0.01


def test_grid_search_does_not_depend_on_which_group_comes_first():
    first, second = (ROWS.take(np.argsort(sign * ROWS.group, kind="stable")) for sign in (1, -1))
    chances = [algorithms.GridSearch().solve(each, problem_for(each)).chance(ROWS) for each in (first, second)]
    assert_array_equal(*chances)


def test_eop_has_aif360s_rates():
    from aif360.algorithms.postprocessing import EqOddsPostprocessing

    keep_1, raise_1, keep_0, raise_0 = (
        EqOddsPostprocessing(**SIDES).fit(dataset(ROWS), dataset(ROWS, SCORES)).model_params.x
    )
    ours = algorithms.EqualizedOdds().solve(ROWS, PROBLEM).state["chances"]
    assert_allclose(ours[:2], [[raise_0, keep_0], [raise_1, keep_1]], atol=1e-5)


@pytest.mark.parametrize("cost", ["weighted", "fpr", "fnr"])
def test_ceop_has_aif360s_rates(cost):
    from aif360.algorithms.postprocessing import CalibratedEqOddsPostprocessing

    theirs = CalibratedEqOddsPostprocessing(**SIDES, cost_constraint=cost).fit(dataset(ROWS), dataset(ROWS, SCORES))
    base_rates, shares = calibrated_equalized_odds.mix_rates(SCORES, ROWS, cost)
    assert_allclose(base_rates[:2], [theirs.base_rate_unpriv, theirs.base_rate_priv])
    assert_allclose(shares[:2], np.clip([theirs.unpriv_mix_rate, theirs.priv_mix_rate], 0, 1))


def test_ceop_equalises_the_generalised_false_negative_rate():
    base_rates, shares = calibrated_equalized_odds.mix_rates(SCORES, ROWS, "fnr")
    expected = SCORES + shares[ROWS.group] * (base_rates[ROWS.group] - SCORES)
    before, after = (np.ptp([each[ROWS.y & (ROWS.group == g)].mean() for g in (0, 1)]) for each in (SCORES, expected))
    assert after < 1e-9 < 0.05 < before


@pytest.mark.parametrize("aim", peers.ROC_METRICS)
def test_roc_picks_aif360s_point(aim):
    rows = ROWS.take(slice(300))
    with warnings.catch_warnings(action="error", category=UserWarning):  # It warns if no point meets the bound.
        theirs = peers.roc(aim).fit(dataset(rows), dataset(rows, SCORES[:300]))
    ours = reject_option.search_grid(SCORES[:300], rows, aim, 0.05)
    assert_allclose(ours, (theirs.classification_threshold, theirs.ROC_margin), atol=1e-12)


def test_roc_takes_the_closest_point_when_none_meets_the_bound():
    rows = Rows(x=np.zeros((6, 1)), group=np.array([0, 0, 0, 1, 1, 1]), y=np.arange(6) % 3 == 0, n_groups=2)
    scores = np.array([1.0, 0, 0, 1, 1, 0.6])
    threshold, margin = reject_option.search_grid(scores, rows, Measure.SP, 0.01)
    assert 0.6 <= threshold + margin < 1


@pytest.mark.parametrize(("aim", "constraint"), [(Measure.SP, "demographic_parity"), (Measure.EO, "equalized_odds")])
@pytest.mark.parametrize("n_groups", [2, 3])
def test_to_is_as_accurate_as_fairlearns_at_parity(aim, constraint, n_groups):
    from fairlearn.postprocessing import ThresholdOptimizer

    rows = planted(900, n_groups=n_groups)
    peer = ThresholdOptimizer(estimator=LogisticRegression(solver="liblinear"), constraints=constraint)
    theirs = peer.fit(rows.x, rows.y * 1, sensitive_features=rows.group)._pmf_predict(
        rows.x, sensitive_features=rows.group
    )
    ours = algorithms.ThresholdOptimizer().solve(rows, problem_for(rows, aim)).chance(rows)
    assert_allclose(np.abs(ours - rows.y).mean(), np.abs(theirs[:, 1] - rows.y).mean(), atol=2e-3)
    for among in [rows.y, ~rows.y] if aim is Measure.EO else [rows.group >= 0]:
        assert np.ptp([ours[among & (rows.group == each)].mean() for each in range(n_groups)]) < 1e-6


def test_indfair_trains_on_labels_relabelled_by_brute_force():
    rows = planted(300)
    scaled = (rows.x - rows.x.min(axis=0)) / np.ptp(rows.x, axis=0)
    near = np.linalg.norm(scaled[:, None] - scaled, axis=-1) <= 0.25
    relabelled = near @ rows.y.astype(float) >= near.sum(axis=1) / 2
    expected = LogisticRegression(solver="liblinear", tol=1e-8).fit(rows.x, relabelled).predict(rows.x)
    assert (relabelled != rows.y).any()
    rule = algorithms.IndFair(radius=0.25).solve(rows, problem_for(rows))
    assert_array_equal(rule.chance(Inputs(x=rows.x, group=rows.group)), expected)
