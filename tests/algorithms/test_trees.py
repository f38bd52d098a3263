"""The boosted base model: against LightGBM's own package, and where its libraries are hard to load."""

import os
import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from fairast_scale.algorithms.boosting import held_out_of
from fairast_scale.algorithms.calibration import fit_curve
from fairast_scale.algorithms.learners import Learner, raw_score, score
from fairast_scale.algorithms.trees import check_trees, join_trees, read_trees, tree_logits
from tests.algorithms.planted import planted

ROWS = planted(3000)


def curved(rows):
    return replace(rows, y=rows.y ^ (np.abs(rows.x[:, 3]) > 0.7))


@pytest.mark.parametrize("n_rows", [0, 1, 300, 30_001])
def test_stored_trees_score_as_lightgbm_does(n_rows):
    params = {"objective": "binary", "verbosity": -1, "use_missing": False, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(ROWS.x.round(1), ROWS.y), 40)
    trees, unseen = join_trees(read_trees(booster.model_to_string())), planted(30_001, seed=4).x
    # Values right on a threshold, but for the one beside zero: LightGBM reads such a value as zero.
    splits = np.flatnonzero((trees["feature"] >= 0) & (np.abs(trees["value"]) > 1e-30))[:300]
    unseen[np.arange(300), trees["feature"][splits]] = trees["value"][splits]
    assert_allclose(tree_logits(trees, unseen[:n_rows]), booster.predict(unseen, raw_score=True)[:n_rows], atol=1e-12)
    assert_array_equal(trees["cover"][trees["roots"]], len(ROWS))


def test_a_score_is_the_same_to_the_last_bit_in_any_batch():
    trees, unseen = Learner("boosting").fit(ROWS.x, ROWS.y), planted(30_000, seed=4).x
    assert_array_equal(tree_logits(trees, unseen)[:20], [tree_logits(trees, row[None])[0] for row in unseen[:20]])


def test_boosting_is_lightgbms_with_the_same_parameters():
    learner, weights = Learner("boosting"), np.random.default_rng(0).exponential(size=len(ROWS))
    params = {**learner.trees.params(*ROWS.x.shape), "objective": "binary", "verbosity": -1, "num_threads": 1}
    ours = learner.fit(ROWS.x, ROWS.y, weights)
    theirs = lightgbm.train(params, lightgbm.Dataset(ROWS.x, ROWS.y, weight=weights), len(ours["roots"]))
    assert np.abs(score(ours, ROWS.x) - theirs.predict(ROWS.x)).mean() < 1e-3


def test_the_trees_do_not_depend_on_the_number_of_threads():
    one, two = (Learner("boosting", threads=threads).fit(ROWS.x.copy(), ROWS.y) for threads in (1, 2))
    assert_array_equal(one["value"], two["value"])


def test_features_that_never_vary_give_the_base_rate():
    x = np.ones((len(ROWS), 2))
    assert_allclose(score(Learner("boosting").fit(x, ROWS.y), x), ROWS.y.mean())
    assert_allclose(score(Learner("boosting").cross_fit(x, ROWS.y, ROWS.folds(3))[1].model, x), ROWS.y.mean(), 1e-3)


@pytest.mark.parametrize(("rows", "expected"), [(ROWS, "logistic"), (curved(ROWS), "boosting")])
def test_auto_picks_trees_only_where_they_predict_better(rows, expected):
    assert Learner("auto").cross_fit(rows.x, rows.y, rows.folds(3))[0].model == expected


def test_cross_fitted_scores_are_as_good_as_those_of_new_rows_and_no_better():
    rows, unseen = curved(ROWS), curved(planted(20_000, seed=1))
    _, fit = Learner("boosting", settings={"num_leaves": 31}).cross_fit(rows.x, rows.y, rows.folds(3))
    held_out, new = (
        log_loss(rows.y, expit(held_out_of(fit.by_fold, rows.folds(3)))),
        log_loss(unseen.y, score(fit.model, unseen.x)),
    )
    assert abs(held_out - new) < 0.04 < 0.1 < new - log_loss(rows.y, score(fit.model, rows.x))


def test_a_checkpoint_stops_boosting():
    calls = iter(range(5))
    with pytest.raises(StopIteration):
        Learner("boosting", checkpoint=lambda: next(calls)).fit(ROWS.x, ROWS.y)


@pytest.mark.parametrize("damage", ["loop", "outside the row", "into another tree"])
def test_malformed_trees_are_refused(damage):
    trees = Learner("boosting").fit(ROWS.x, ROWS.y)
    check_trees(trees, 4)
    trees |= {
        "loop": {"children": trees["children"] * 0},
        "outside the row": {"feature": np.where(trees["feature"] < 0, -1, 9)},
        "into another tree": {"children": np.full_like(trees["children"], len(trees["feature"]) - 1)},
    }[damage]
    with pytest.raises(ValueError, match="malformed"):
        score(trees, planted(30_000).x)


@pytest.mark.parametrize("spell", [lambda z: z, lambda z: -np.exp(z), lambda z: (600 + 20 * z).round(-1)])
def test_an_existing_score_is_calibrated_without_changing_its_order(spell):
    rng = np.random.default_rng(0)
    truth = rng.normal(-1, 2, 20_000)
    x, y = spell(truth)[:, None], truth + rng.logistic(size=len(truth)) > 0
    curve = fit_curve(x, y, 0)
    given = roc_auc_score(y, x[:, 0])
    assert_allclose(roc_auc_score(y, raw_score(curve, x)), max(given, 1 - given))
    assert np.abs(score(curve, x) - 1 / (1 + np.exp(-truth))).mean() < 0.025


FIT = """
import sys, numpy as np
from fairast_scale.algorithms.learners import Learner, score
x = np.random.default_rng(0).normal(size=({rows}, 3))
assert ((score(Learner("boosting").fit(x, x[:, 0] > 0), x) > 0.5) == (x[:, 0] > 0)).mean() > 0.99
"""


def run(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_a_small_fit_imports_no_heavy_library():
    done = run(FIT.format(rows=1000) + "print({'sklearn', 'pandas', 'scipy', 'numba', 'dask'} & set(sys.modules))")
    assert done.stdout == "set()\n", done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="libgomp is Linux's")
def test_trees_are_fitted_where_the_systems_openmp_library_cannot_be_loaded(tmp_path):
    (tmp_path / "libgomp.so.1").touch()
    assert "libgomp" in run("import lightgbm", LD_LIBRARY_PATH=str(tmp_path)).stderr
    done = run(FIT.format(rows=1000) + "import lightgbm", LD_LIBRARY_PATH=str(tmp_path))
    assert done.returncode == 0, done.stderr
