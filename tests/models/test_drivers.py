"""Drivers against the `shap` package, and against planted proxies."""

import numpy as np
import pandas as pd
import pytest
import shap

import fairast_scale as fs
from fairast_scale.analyses.drivers.shares import UNEXPLAINED
from fairast_scale.model.user import boosted
from tests.models.lenders import FEATURES, NUMBERS, PROXY, SPEC, applicants, columns_of, fitted
from tests.support import Cut

ROWS = applicants(2500)


def groups(result):
    return {each.values["race"]: each for each in result.tables[0].groups}


def audited(kind, source=ROWS, spec=SPEC, **options):
    return fs.audit(source, spec, using=fitted(kind), cutoff=0.5, search=False, **options)


def shap_values(kind, rows):
    model, x = fitted(kind), rows[columns_of(kind)]
    if kind == "linear":
        return pd.DataFrame(shap.LinearExplainer(model, x).shap_values(x), columns=x.columns)
    return pd.DataFrame(shap.TreeExplainer(model)(x).values, columns=x.columns)


def gaps(values, rows, group, weights=None):
    weights = pd.Series(1.0, rows.index) if weights is None else weights
    means = [values.mul(w, axis=0).sum() / w.sum() for w in (weights * (rows.race == each) for each in (group, "W"))]
    return means[0] - means[1]


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "linear"])
def test_drivers_are_the_shap_packages_group_means(kind):
    found, values = groups(audited(kind)), shap_values(kind, ROWS)
    for group in "BH":
        assert dict(found[group].drivers) == pytest.approx(gaps(values, ROWS, group).to_dict(), abs=1e-5)
    assert found["W"].drivers is None


def test_a_linear_pipeline_is_explained_exactly_by_source_column():
    pipeline = fitted("linear pipeline")
    terms = pd.DataFrame(pipeline[0].transform(ROWS[FEATURES]) * pipeline[-1].coef_)
    sources = [next(name for name in FEATURES if name in each) for each in pipeline[0].get_feature_names_out()]
    expected = gaps(terms.T.groupby(sources).sum().T, ROWS, "B")
    assert dict(groups(audited("linear pipeline"))["B"].drivers) == pytest.approx(expected.to_dict(), abs=1e-9)


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost", "linear", "linear pipeline", "forest pipeline"])
def test_the_planted_proxy_comes_first_and_the_parts_sum_to_the_gap(kind):
    result, scores = audited(kind), fitted(kind).predict_proba(ROWS[columns_of(kind)])[:, 1].astype(float)
    raw = pd.Series(scores if kind == "forest pipeline" else np.log(scores / (1 - scores)))
    group = groups(result)["B"]
    assert next(iter(group.drivers)) == PROXY and group.driver_details["intervals"][PROXY][1] < 0
    assert sum(group.drivers.values()) == pytest.approx(
        raw[ROWS.race == "B"].mean() - raw[ROWS.race == "W"].mean(), abs=1e-4
    )
    accuracy = result.drivers["accuracy"]
    assert sum(accuracy.values()) == pytest.approx(1) and max(accuracy, key=accuracy.get) == "income"


def test_weights_count():
    weighted = ROWS.assign(w=np.where(ROWS.debt > 0, 4.0, 1.0) * (ROWS.income > -1))
    expected = gaps(shap_values("lightgbm", ROWS), ROWS, "H", weighted.w)
    assert dict(groups(audited("lightgbm", weighted, weight="w"))["H"].drivers) == pytest.approx(expected.to_dict())


def test_a_sample_is_the_same_from_any_source_and_its_intervals_hold_the_tables_values(monkeypatch, tmp_path):
    monkeypatch.setattr(boosted, "_MOST_CELLS", 0)
    rows = applicants(6000, seed=3)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    booster = fitted("lightgbm").booster_
    values = pd.DataFrame(booster.predict(rows[FEATURES], pred_contrib=True)[:, :-1], columns=FEATURES)
    exact, results = gaps(values, rows, "B"), [audited("lightgbm", rows, seed=seed) for seed in range(5)]
    assert results[0].drivers["sampled"] and results[0].drivers["rows"] <= 2000
    intervals = [pair for each in results for pair in groups(each)["B"].driver_details["intervals"].items()]
    assert np.mean([low <= exact[name] <= high for name, (low, high) in intervals]) >= 0.9
    assert max(high - low for _, (low, high) in intervals) < 0.3 * abs(exact.sum())
    first = dict(groups(results[0])["B"].drivers)
    assert sum(first.values()) == pytest.approx(exact.sum())
    for source in (Cut(rows[::-1].astype({"branch": int}), [0, 10, 7000]), tmp_path / "rows.csv"):
        assert dict(groups(audited("lightgbm", source))["B"].drivers) == pytest.approx(first)


def test_one_of_our_models_is_audited_by_its_own_decisions():
    model = fs.mitigate(ROWS, SPEC, measure="SP", algorithm="Rew", model="boosting").model
    group = groups(fs.audit(ROWS, SPEC, using=model, search=False))["B"]
    raw = pd.Series(np.log(1 / (1 / model.predict_score(ROWS) - 1)))
    assert group.selection_rate == pytest.approx(model.predict(ROWS)[ROWS.race == "B"].mean())
    assert sum(group.drivers.values()) == pytest.approx(raw[ROWS.race == "B"].mean() - raw[ROWS.race == "W"].mean())


def surrogate(scores):
    result = fs.audit(ROWS.assign(score=scores), SPEC, score="score", cutoff=float(np.median(scores)))
    return result, groups(result)["B"]


def test_a_bare_score_is_explained_by_a_surrogate_with_its_fit():
    result, group = surrogate(600 + 50 * fitted("linear").decision_function(ROWS[NUMBERS]))
    expected = 50 * gaps(shap_values("linear", ROWS), ROWS, "B")
    assert result.drivers["fit"] > 0.95
    assert {name: group.drivers[name] for name in NUMBERS} == pytest.approx(
        expected.to_dict(), abs=0.05 * abs(expected.sum())
    )
    result, group = surrogate(fitted("lightgbm").predict_proba(ROWS[FEATURES])[:, 1])
    assert result.drivers["fit"] > 0.85 and next(iter(group.drivers)) == PROXY
    assert sum(group.drivers.values()) == pytest.approx(group.score["mean"] - groups(result)["W"].score["mean"])


def test_a_surrogate_blames_no_column_for_a_score_that_reads_the_group():
    _, group = surrogate(5 + ROWS.income - 2.0 * (ROWS.race == "B"))
    assert group.drivers[UNEXPLAINED] == pytest.approx(-2, abs=0.1) and abs(group.drivers.get(PROXY, 0)) < 0.05


def test_a_surrogate_that_fits_badly_says_so():
    noise = np.random.default_rng(0).normal(size=len(ROWS))
    result, _ = surrogate(5 + 2 * noise + ROWS.repaid * 0.5 + 0.5 * ROWS[PROXY])
    assert result.drivers["fit"] < 0.3 and "hints only" in str(result) and "comes from" not in str(result)


def test_the_report_names_the_column_to_try_without():
    result = audited("lightgbm")
    assert f"comes from {PROXY}" in " ".join(result.document().findings)
    assert f"{PROXY} makes" in result.to_html() and "Gap against accuracy" in result.to_html()


def test_no_column_is_blamed_where_there_is_no_disparity():
    fair = ROWS.assign(race=np.random.default_rng(1).permutation(ROWS.race))
    result = audited("lightgbm", fair)
    assert "What drives the gap" in result.to_html() and "to try without." not in str(result)
