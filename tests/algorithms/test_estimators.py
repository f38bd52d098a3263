"""The algorithms as scikit-learn classifiers."""

import pickle
import subprocess
import sys
from importlib.util import find_spec
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fairast_scale import InputError
from fairast_scale.algorithms import CATALOGUE, ConstrainedBoosting, Reweighing, Scorer, ThresholdOptimizer
from fairast_scale.algorithms.pre.reweighing import row_weights
from tests.algorithms.planted import planted
from tests.support import need

ROWS = planted(1200)
FRAME = pd.DataFrame(ROWS.x, columns=list("abcd")).assign(sex=np.where(ROWS.group, "M", "F"))

EXPECTED_FAILURES = {
    ("check_classifiers_train", "it decides by group or by lot, so not always for the class with the higher score"): (
        "GFC EGR CEOP EOP ROC TO"
    ),
    ("check_sample_weight_equivalence_on_dense_data", "batches and folds follow the order of the rows"): "AD CB",
    ("check_non_transformer_estimators_n_iter", "it keeps no count of its iterations"): "LFR GFC EGR",
}
QUICK = {
    "AD": {"hidden_units": 8, "max_steps": 64, "learning_rate": 0.05},
    "LFR": {"max_iter": 10},
    "EGR": {"max_iter": 2},
    "GSR": {"grid_size": 3},
    "CB": {"rounds": 10},
}


def by_coin(X):
    """The checks' tables hold no groups, so each row's values toss a coin."""
    return [crc32(row.tobytes()) % 2 for row in np.asarray(X, np.float64).astype(np.float32)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("algorithm", CATALOGUE, ids=lambda each: each.card.code)
def test_it_passes_scikit_learns_checks(algorithm):
    code = algorithm.card.code
    if needs := algorithm.card.needs:
        need(find_spec(needs[0]), f"{needs[0]} is not installed")
    expected = {check: reason for (check, reason), codes in EXPECTED_FAILURES.items() if code in codes.split()}
    estimator = algorithm(protected=by_coin, **QUICK.get(code, {}))
    results = check_estimator(estimator, expected_failed_checks=expected, on_fail=None)
    assert isinstance(estimator, BaseEstimator) and len(results) > 50
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize("algorithm", [Reweighing, ThresholdOptimizer, ConstrainedBoosting])
def test_protected_columns_work_in_a_pipeline_and_a_grid_search(algorithm):
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline(scaler, algorithm(protected="sex"))
    grid = {f"{algorithm.__name__.lower()}__tolerance": [None, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise")
    assert is_classifier(pipeline)
    assert search.fit(FRAME.assign(sex=ROWS.group), ROWS.y).best_score_ > 0.8


def test_groups_and_weights_are_routed_as_metadata():
    weights, groups = np.arange(len(ROWS)) % 3, {"sensitive_features": ROWS.group}
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        last = ThresholdOptimizer().set_fit_request(sample_weight=True)
        pipeline = make_pipeline(scaler, last).fit(ROWS.x, ROWS.y, sample_weight=weights, **groups)
        routed = pipeline.predict(ROWS.x, **groups)
        assert cross_val_score(ThresholdOptimizer(), ROWS.x, ROWS.y, params=groups, error_score="raise").mean() > 0.7
    x = StandardScaler().fit_transform(ROWS.x)
    assert_array_equal(routed, ThresholdOptimizer().fit(x, ROWS.y, ROWS.group, weights).predict(x, ROWS.group))


def test_fractional_weights_give_the_weighted_model():
    weights = np.where(ROWS.y, 0.3, 1.7) * np.random.default_rng(0).uniform(0.5, 1.5, len(ROWS))
    ours = Reweighing(power=0).fit(ROWS.x, ROWS.y, ROWS.group, weights).predict_proba(ROWS.x)
    assert np.abs(ours - LogisticRegression(C=8).fit(ROWS.x, ROWS.y, weights).predict_proba(ROWS.x)).mean() < 0.01


@pytest.mark.parametrize("as_array", [False, True])
def test_a_blind_estimator_predicts_without_the_protected_column(as_array):
    whole, rest = FRAME.assign(sex=ROWS.group), FRAME.drop(columns="sex")
    whole, rest, protected = (whole.to_numpy(), rest.to_numpy(), 4) if as_array else (whole, rest, "sex")
    blind = Reweighing(protected=protected).fit(whole, ROWS.y)
    assert_array_equal(blind.predict_proba(rest), blind.predict_proba(whole))
    with pytest.raises(InputError, match="reads the group"):
        ThresholdOptimizer(protected=protected).fit(whole, ROWS.y).predict(rest)


def test_columns_in_another_order_are_refused():
    fitted = Reweighing(protected="sex").fit(FRAME, ROWS.y)
    for columns in (["b", "a", "c", "d", "sex"], ["b", "a", "c", "d"]):
        with pytest.raises(ValueError, match=r"feature names|no column"):
            fitted.predict(FRAME[columns])


def test_a_users_pipeline_gets_its_own_columns_and_the_algorithms_weights():
    frame = FRAME.assign(job=pd.cut(FRAME.a, [-9, -1, 0, 9], labels=["x", "y", "z"]), b=FRAME.b.mask(FRAME.d > 1))
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]), (SimpleImputer(), ["b", "c"]))
    pipeline = make_pipeline(columns, LogisticRegression())
    ours = Reweighing(estimator=pipeline, protected="sex").fit(frame, ROWS.y)
    pipeline.fit(frame, ROWS.y, logisticregression__sample_weight=row_weights(ROWS))
    new = frame.assign(job=frame.job.astype(str).replace("x", "unseen")).drop(columns="sex")
    assert_allclose(ours.predict_proba(new), pipeline.predict_proba(new), atol=1e-6)


def test_an_approval_rate_is_met():
    fitted = ConstrainedBoosting(protected="sex", approval_rate=0.3).fit(FRAME, ROWS.y)
    assert_allclose(fitted.predict(FRAME).mean(), 0.3, atol=0.01)


def test_fitting_without_groups_is_refused():
    with pytest.raises(InputError, match="sensitive_features"):
        Reweighing().fit(ROWS.x, ROWS.y)


def test_an_estimator_unpickles_in_a_new_process_and_the_engine_imports_no_scikit_learn():
    code = (
        "import pickle, sys, fairast_scale.algorithms.registry; assert 'sklearn' not in sys.modules;"
        "print(pickle.load(sys.stdin.buffer).predict([[0, 3, 0, 0]]))"
    )
    fitted = Reweighing().fit(ROWS.x, ROWS.y, ROWS.group)
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(fitted), capture_output=True)
    assert done.stdout.strip() == b"[ True]", done.stderr
    assert isinstance(fitted, Scorer)
