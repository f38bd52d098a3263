"""The search for an alternative to the user's own model."""

from functools import cache

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

import fairast_scale as fs
from tests.selection.loans import SPEC, loans, spec

USED = ["income", "credit_score", "debt_ratio", "proxy"]


def table(seed):
    frame = loans(10_000, seed)
    return frame.assign(proxy=(frame.sex == "M") + np.random.default_rng(seed).normal(0, 0.45, len(frame)))


PAST, LOANS = table(1), table(2)


def trained(columns=tuple(USED), label="yes"):
    return LGBMClassifier(n_estimators=30, num_leaves=8, n_jobs=1, verbose=-1).fit(
        PAST[list(columns)], PAST.repaid == label
    )


@cache
def search():
    return fs.recommend(LOANS, SPEC, measure="SP", tolerance=0.1, using=trained(), cutoff=0.55, sample_runs=1)


def every(result):
    return {each.algorithm: each for each in (*result.recommendations, *result.also_tested)}


def test_the_model_is_the_incumbent_and_alternatives_approve_as_many():
    result, today = search(), (trained().predict_proba(LOANS[USED])[:, 1] >= 0.55).mean()
    assert result.incumbent.distance > 0.25 and result.best.distance < 0.15 and not result.best.reads_protected
    for each in (result.incumbent, *every(result).values()):
        assert each.measures["selection_rate"] == pytest.approx(today, abs=0.03)


def test_the_record_holds_every_kind_of_alternative_with_paired_intervals():
    tested = every(search())
    assert {"CB", "CB-refit", "refit", "refit-shallow", "without-proxy"} <= tested.keys()
    assert all(each.change.against == "incumbent" and "distance" in each.change.intervals for each in tested.values())
    assert "flatter" in str(search()) and "Every alternative" in str(search())


def test_a_planted_proxy_is_a_leading_driver_and_its_refit_does_without_it():
    without = every(search())["without-proxy"]
    assert "proxy" in search().drivers[:2] and without.change.intervals["distance"][1] < 0
    assert set(without.model.columns) == set(USED) - {"proxy"}


def test_only_the_models_own_columns_are_features_unless_one_is_added():
    assert set(search().features) == set(USED) and "does not read" in search().left_out["purpose"]
    added = fs.mitigate(LOANS, spec(feature="employment"), measure="SP", using=trained(), algorithm="Rew")
    assert set(added.features) == {*USED, "employment"}


def test_a_correction_is_saved_with_the_model_that_it_continues(tmp_path):
    corrected = every(search())["CB"].model
    corrected.save(tmp_path / "model.json")
    assert (fs.load_model(tmp_path / "model.json").predict(LOANS[USED]) == corrected.predict(LOANS)).all()


def test_a_risk_model_with_an_approval_rate_needs_no_cut_off():
    risk = LogisticRegression().fit(PAST[["debt_ratio", "proxy"]], PAST.repaid == "no")
    result = fs.recommend(
        LOANS, SPEC, measure="SP", using=risk, lower_is_better=True, approval_rate=0.8, algorithm="CB"
    )
    assert result.incumbent.measures["selection_rate"] == pytest.approx(0.8, abs=0.02)
    assert result.incumbent.measures["auc"] > 0.6 and every(result)["CB"].change.distance < 0


def test_no_alternative_inherits_a_protected_attribute_from_the_model():
    result = fs.recommend(LOANS, SPEC, measure="SP", using=trained((*USED, "age")), algorithm="CB")
    assert result.incumbent.reads_protected and not result.best.reads_protected
    assert "age" not in result.model.columns and "Today's model reads a protected" in " ".join(str(result).split())
