"""The audit against published figures and other libraries."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_score, roc_auc_score
from statsmodels.stats.meta_analysis import effectsize_smd

from fairast_scale.aggregate import quantiles
from fairast_scale.synthetic import lending_table
from tests.audit.frames import assert_close, audit, groups
from tests.support import Cut, fairast_json, shared

SPEC = {"label": "repaid", "favorable": "yes", "protected": ["sex", "ethnicity"]}


@pytest.fixture(scope="module")
def loans():
    return lending_table(4000, decisions=True).to_pandas()


def test_propublicas_published_counts():
    arguments = (
        "--score decile_score --cutoff 4 --lower-is-better --label two_year_recid --favorable 0 --protected race"
    )
    found = groups(fairast_json("audit", shared("compas_propublica.csv"), *arguments.split()), "race")
    for race, rate, counts, published in [
        ("African-American", "fnr", [805, 1795], 0.4485),
        ("Caucasian", "fnr", [349, 1488], 0.2345),
        ("African-American", "fpr", [532, 1901], 0.2799),
        ("Caucasian", "fpr", [461, 966], 0.4772),
    ]:
        assert (found[race]["counts"][rate], round(found[race][rate], 4)) == (counts, published)


@pytest.mark.parametrize("weight", [None, "age"])
def test_rates_match_fairlearn(loans, weight):
    functions = {
        "selection_rate": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
        "fnr": metrics.false_negative_rate,
        "tnr": metrics.true_negative_rate,
        "ppv": precision_score,
    }
    expected = metrics.MetricFrame(
        metrics=functions,
        y_true=(loans.repaid == "yes").astype(int),
        y_pred=(loans.approved == "yes").astype(int),
        sensitive_features=loans[SPEC["protected"]],
        sample_params={name: {"sample_weight": loans[weight]} for name in functions} if weight else None,
    ).by_group
    found = groups(audit(loans, SPEC, decision="approved", weight=weight), "sex", "ethnicity")
    assert found.keys() == set(expected.index)
    for key, row in expected.iterrows():
        assert {name: found[key][name] for name in functions} == pytest.approx(row.to_dict())
        assert found[key]["fdr"] == pytest.approx(1 - row["ppv"])


def test_a_breakdown_equals_an_audit_of_each_slice(loans):
    found = groups(audit(loans, SPEC, decision="approved", by="purpose"), "purpose", "ethnicity")
    for purpose, rows in loans.groupby("purpose"):
        for name, alone in groups(audit(rows, SPEC, decision="approved"), "ethnicity").items():
            for figure in ("reference", "rows", "impact_ratio", "intervals", "p_value"):
                assert found[purpose, name][figure] == alone[figure]


@pytest.mark.parametrize(
    ("convert", "period", "expected"),
    [
        (pd.to_datetime, None, ["2024-01", "2024-12"]),
        (lambda times: pd.to_datetime(times).tz_localize("America/New_York"), "quarter", ["2024-Q1", "2025-Q1"]),
        (lambda times: pd.to_datetime(times).date, None, ["2024-01-05", "2024-01-31", "2024-12-31"]),
        (list, "week", ["2024-W01", "2024-W05", "2025-W01"]),
    ],
)
def test_a_breakdown_by_time_is_rounded_to_periods(convert, period, expected):
    times = convert(["2024-01-05 10:00", "2024-01-31 23:00", "2024-12-31 23:00", None])
    result = audit({"g": list("aaaa"), "d": [1, 0, 1, 0], "when": times}, by="when", period=period)
    assert [when for when, _ in groups(result, "when", "g")] == [*expected, None]


def test_a_gap_that_a_continuous_control_explains_goes_away():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 40_000)
    credit = rng.normal(0.8 * group)
    frame = {"g": group, "credit": credit, "d": credit + rng.logistic(size=len(group)) > 0}
    control = groups(audit(frame, control="credit"))[0]["control"]
    assert control["raw_odds_ratio"] < 0.6
    assert control["intervals"]["odds_ratio"][0] < 1 < control["intervals"]["odds_ratio"][1]


def test_score_figures_match_scikit_learn_and_statsmodels(loans):
    found = groups(audit(loans, SPEC, score="score", cutoff=0.5), "sex")["F"]["score"]
    women, men = (loans[loans.sex == sex] for sex in "FM")
    assert (found["auc"], found["auc_error_bound"]) == (pytest.approx(roc_auc_score(women.repaid, women.score)), 0)
    observed, predicted = calibration_curve(women.repaid == "yes", women.score, n_bins=10)
    assert found["calibration"]["favorable_rate"] == pytest.approx(observed)
    assert found["calibration"]["mean_score"] == pytest.approx(predicted)
    expected_error = np.average(abs(observed - predicted), weights=found["calibration"]["rows"])
    assert found["calibration_error"] == pytest.approx(expected_error)
    hedges, _ = effectsize_smd(*(value for rows in (women, men) for value in rows.score.agg(["mean", "std", "count"])))
    assert found["standardized_mean_difference"] == pytest.approx(hedges / (1 - 3 / (4 * len(loans) - 9)))


def test_a_weighted_risk_score_has_the_auc_of_its_mirror_image(loans):
    result = audit(
        loans.assign(risk=1 - loans.score), SPEC, score="risk", cutoff=0.5, lower_is_better=True, weight="age"
    )
    men = loans[loans.sex == "M"]
    expected = roc_auc_score(men.repaid, men.score, sample_weight=men.age)
    assert groups(result, "sex")["M"]["score"]["auc"] == pytest.approx(expected)


@pytest.mark.parametrize("rows", [3999, 4000])
def test_more_distinct_scores_than_are_kept_leave_the_median_exact_and_the_auc_bounded(loans, rows, monkeypatch):
    monkeypatch.setattr(quantiles, "FEW_VALUES", 200)
    skewed = loans[:rows].assign(s=np.exp(loans.income / 1000))
    result = audit(Cut(skewed, [5, 5, 1500]), SPEC, score="s", preset="ll144")
    assert result["audited"]["median"] == skewed.s.median()
    for sex, group in groups(result, "sex").items():
        own, score = skewed[skewed.sex == sex], group["score"]
        assert group["counts"]["selection_rate"] == [(own.s > skewed.s.median()).sum(), len(own)]
        assert abs(score["auc"] - roc_auc_score(own.repaid, own.s)) <= score["auc_error_bound"] < 0.01
    assert_close(audit(skewed, SPEC, score="s", preset="ll144")["tables"], result["tables"])


def test_scores_that_are_not_finite_are_counted_and_left_out():
    frame = {"g": list("aaabbb"), "s": [np.nan, 0.7, 0.2, np.inf, -np.inf, 0.9], "y": [1, 1, 0, 1, 0, 1]}
    result = audit(frame, {"label": "y"}, score="s", cutoff=0.5)
    assert result["excluded"] == {"missing score": 1, "infinite score": 2}
    assert [group["score"]["mean"] for group in groups(result).values()] == pytest.approx([0.45, 0.9])


def test_a_single_precision_score_at_the_cut_off_is_favourable():
    assert groups(audit({"g": ["a"], "s": np.float32([0.7])}, score="s", cutoff=0.7))["a"]["selection_rate"] == 1


def test_a_cluster_gives_the_same_audit(loans, cluster):
    def run():
        options = {"score": "income", "cutoff": 45_000, "control": "credit_score", "weight": "age", "search": True}
        return audit(Cut(loans, [900, 900, 2500]), SPEC, **options, search_rows=3000)

    embedded = run()
    with cluster.client():
        assert run() == embedded
