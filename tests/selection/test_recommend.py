import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import fairast_scale as fs
from tests.selection.loans import QUICK, ROLES, SPEC, Coin, Constant, Dies, Hangs, Raises, loans, spec
from tests.support import Cut, fairast, fairast_json

LOANS = loans(6000)
MEASURES = {"SP", "EO", "TPR", "FPR", "TNR", "FNR", "PPV", "FDR", "C", "f1", "precision", "recall", "accuracy"}


def codes(entries):
    return [each.algorithm for each in entries]


def test_the_demo_finds_and_fixes_the_planted_bias():
    result = fairast_json("demo", "--rows", 8000)
    best = result["recommendations"][0]
    assert result["baseline"]["measures"]["SP"] < 0.8 < 0.9 < best["measures"]["SP"] < 1.1
    assert {*MEASURES, "balanced_accuracy_privileged", "worst_group"} <= best["measures"].keys()
    assert (result["rows"], result["rows_used"], result["failed"]) == (8000, 8000, [])
    scores = [each["rank_score"] for each in result["recommendations"]]
    assert scores == sorted(scores, reverse=True)
    assert result["frontier"] and not result["best_blind"]["reads_protected"]


def test_the_summary_says_what_wins_what_it_costs_and_what_was_skipped(tmp_path):
    LOANS.to_parquet(tmp_path / "loans.parquet")
    options = ["--measure", "statistical_parity", "--technique", "post", "--strict"]
    text = " ".join(fairast("recommend", tmp_path / "loans.parquet", *ROLES, *options).stdout.split())
    for words in ("the gap goes from", "Balanced accuracy", "gain an approval", "reads a protected", "--strict"):
        assert words in text


@pytest.mark.parametrize("protocol", ["standard", "thesis"])
@pytest.mark.parametrize("keyed_on", ["identifier", "position", "content"])
def test_the_result_does_not_depend_on_the_partitioning(protocol, keyed_on):
    frame, roles = LOANS[:2000], SPEC
    if keyed_on != "identifier":
        frame, roles = pd.concat([frame[:700]] * 3).drop(columns="applicant_id"), spec(id=None)
    shuffled = frame if keyed_on == "position" else frame.sample(frac=1, random_state=0)
    tables = Cut(frame, ordered=keyed_on != "content"), Cut(shuffled, range(0, 2000, 230), keyed_on != "content")
    one, many = (
        fs.recommend(each, roles, measure="EO", protocol=protocol, algorithm=QUICK).to_dict() for each in tables
    )
    assert one == many
    assert one["test_rows"] == pytest.approx(0.3 * one["rows_used"], abs=2)


def test_a_cluster_gives_the_embedded_result(cluster, tmp_path):
    LOANS.to_parquet(tmp_path / "loans.parquet", row_group_size=1000)
    command = [
        "recommend",
        tmp_path / "loans.parquet",
        *ROLES,
        "--measure",
        "EO",
        *(f"--algorithm={each}" for each in QUICK),
    ]
    assert fairast_json(*command, "--scheduler", cluster.address) == fairast_json(*command, "--workers", 1)


def test_the_test_rows_play_no_part_in_choosing():
    """Two tables that differ in their test rows alone give the same race."""
    from fairast_scale.schema.hashing import hash_column, uniform

    table = Cut(LOANS).rows
    surely_test = uniform(hash_column(table, "applicant_id"), 0, 1) > 0.8
    spoiled = LOANS.assign(credit_score=LOANS.credit_score.where(~surely_test, 7000 - 9.3 * LOANS.credit_score))
    clean, changed = (fs.recommend(each, SPEC, measure="SP", algorithm=QUICK) for each in (LOANS, spoiled))
    assert (clean.race, codes(clean.recommendations)) == (changed.race, codes(changed.recommendations))
    assert changed.baseline.utility < clean.baseline.utility - 0.05


@pytest.mark.parametrize("protocol", ["standard", "thesis"])
def test_candidates_that_fail_are_reported_and_the_rest_go_on(protocol):
    """The constant one has no gap at all, and is still never recommended: case 24."""
    field = ["Rew", "TO", Constant, Raises, Dies, Hangs]
    result = fs.recommend(LOANS, SPEC, measure="SP", algorithm=field, time_limit=2, sample_runs=1, protocol=protocol)
    reasons = {each.algorithm: each.reason for each in result.failed}
    assert set(codes(result.recommendations)) == {"Rew", "TO"}
    assert "on purpose" in reasons["raises"] and "exit code 7" in reasons["dies"]
    assert "time limit" in reasons["hangs"] and "degenerate" in reasons["constant"]


def test_a_coin_is_degenerate_and_two_candidates_skip_the_sample_runs():
    result = fs.recommend(LOANS, SPEC, measure="SP", algorithm=[Coin, "TO"])
    assert (codes(result.recommendations), codes(result.failed), result.race) == (["TO"], ["coin"], ())


def test_a_time_budget_gives_the_best_so_far_and_says_what_was_cut():
    result = fs.recommend(LOANS, SPEC, measure="SP", algorithm=QUICK, time_budget=0, top=1)
    assert len(result.recommendations) == 1
    assert any("time budget ran out" in note and "TO" in note for note in result.notes)


def test_an_unbiased_table_needs_no_mitigation():
    result = fs.recommend(loans(40_000, bias=0), SPEC, measure="SP", algorithm="ROC")
    assert result.baseline.within_tolerance
    assert "No mitigation is needed" in str(result)


def test_the_worst_group_is_fixed_and_not_just_the_pool():
    roles = spec(protected=["sex", "ethnicity"], privileged=[])
    result = fs.recommend(loans(60_000), roles, measure="SP", algorithm=["ROC", "TO", "CR"], sample_runs=1)
    by_code = {each.algorithm: each for each in result.recommendations}
    assert result.best.measures["worst_group"]["SP"] > 0.85 > by_code["ROC"].measures["worst_group"]["SP"]
    assert by_code["ROC"].binary_split and not by_code["TO"].binary_split


def test_blind_models_ignore_protected_values_and_their_near_copies():
    frame = LOANS.assign(
        title=np.where(LOANS.sex == "F", "Ms", "Mr"),
        gender=LOANS.sex.where(LOANS.index % 3 > 0),
        over_62=LOANS.age > 62,
    )
    roles = spec(protected=["sex", "age"], privileged=[], bins="age=40")
    result = fs.recommend(
        frame, roles, measure="SP", blind=True, algorithm=[*QUICK, "EGR", "MFC"], sample_runs=1, top=4
    )
    assert {"title", "gender"} <= result.left_out.keys() and result.left_out["over_62"] == "a near-copy of age"
    assert set(codes(result.skipped)) == {"CR", "ROC", "TO"} and "years_employed" in result.features
    swapped = frame.assign(sex=frame.sex.map({"F": "M", "M": "F"}), age=89 - frame.age, title="Dr")
    for finalist in result.recommendations:
        assert (finalist.model.predict(frame) == finalist.model.predict(swapped)).all()


def test_todays_decisions_stand_beside_finalists_at_the_same_approval_rate():
    frame = loans(10_000, decisions=True)
    result = fs.recommend(frame, spec(exclude="score"), measure="SP", decision="approved", algorithm=QUICK)
    today = result.incumbent.measures
    assert today["selection_rate"] == pytest.approx((frame.approved == "yes").mean(), abs=0.02)
    assert "approved" not in result.features
    for finalist in result.recommendations:
        assert finalist.at_incumbent_rate.measures["selection_rate"] == pytest.approx(
            today["selection_rate"], abs=0.025
        )
        assert finalist.at_incumbent_rate.measures["SP"] > today["SP"] + 0.15


def test_existing_scores_are_mitigated_without_the_features():
    frame = loans(10_000, decisions=True).assign(risk=lambda rows: 1000 * (1 - rows.score))
    result = fs.recommend(frame, SPEC, measure="SP", score="risk", cutoff=500, lower_is_better=True, technique="post")
    assert {each.stage for each in result.recommendations} == {"post"} and result.features == ("risk",)
    assert result.incumbent.measures["SP"] < 0.7 < 0.9 < result.best.measures["SP"]
    assert set(result.best.model.predict(frame[["risk", "sex"]])) == {"yes", "no"}
    with pytest.raises(fs.InputError, match="Pass `lower_is_better"):
        fs.recommend(frame, SPEC, measure="SP", score="risk")


@pytest.mark.parametrize(
    "model", ["boosting", RandomForestClassifier(20, min_samples_leaf=5)], ids=["boosting", "forest"]
)
def test_a_flexible_base_model_finds_what_a_linear_one_cannot(model):
    frame = LOANS.assign(repaid=np.where((LOANS.debt_ratio > 0.26) ^ (LOANS.credit_score > 675), "yes", "no"))
    result = fs.recommend(frame, SPEC, measure="EO", model=model, algorithm=["Rew", "TO"])
    assert min(each.utility for each in result.recommendations) > 0.85


@pytest.mark.parametrize("measure", ["C", "IndFair"])
def test_individual_measures_are_ranked_too(measure):
    result = fs.recommend(LOANS[:2000], SPEC, measure=measure, algorithm=["IndFair", "EOP", "Rew"], sample_runs=1)
    assert "EOP" in codes(result.recommendations)[1:]
    assert result.best.distance == pytest.approx(1 - result.best.measures[measure])


def test_results_are_immutable_and_the_input_is_unchanged():
    before = LOANS.copy()
    result = fs.recommend(LOANS, SPEC, measure="SP", algorithm="ROC")
    pd.testing.assert_frame_equal(LOANS, before)
    with pytest.raises(TypeError):
        result.best.measures["SP"] = 1
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert list(result.to_frame().algorithm) == ["baseline", "ROC"]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["recommendations"][0]["rank_score"] is None


def test_compare_gives_the_mean_and_deviation_of_single_runs():
    options = {"measure": "SP", "algorithm": "TO"}
    singles = [fs.mitigate(LOANS, SPEC, seed=seed, **options).mitigated.measures["SP"] for seed in (4, 5, 6)]
    baseline, compared = fs.compare(LOANS, SPEC, runs=3, seed=4, **options).results
    assert baseline.algorithm == "baseline" and compared.mean.keys() >= MEASURES
    assert (compared.mean["SP"], compared.std["SP"]) == pytest.approx((np.mean(singles), np.std(singles, ddof=1)))


@pytest.mark.parametrize("dropped", [[], ["applicant_id"]])
def test_coarse_scores_get_the_parity_that_was_tested(dropped):
    frame = loans(20_000, decisions=True).assign(score=lambda rows: (rows.score * 4).round()).drop(columns=dropped)
    result = fs.mitigate(frame, spec(id=None), measure="SP", score="score", algorithm="TO", tolerance=0)
    rates = pd.Series(result.model.predict(frame) == "yes").groupby(frame.sex).mean()
    assert 0.94 < rates.F / rates.M == pytest.approx(result.mitigated.measures["SP"], abs=0.05)


def test_a_post_processor_is_not_tuned_on_people_whom_its_model_has_seen():
    thrice = pd.concat([loans(5000)] * 3)
    result = fs.mitigate(thrice, SPEC, measure="SP", algorithm="TO", model=RandomForestClassifier(30))
    assert result.mitigated.distance < 0.08 < 0.15 < result.baseline.distance


def test_the_interval_of_a_ratio_above_one_holds_its_gap():
    roles = spec(privileged="sex=F", unprivileged="sex=M")
    baseline = fs.mitigate(LOANS, roles, measure="SP", algorithm="Rew").baseline
    low, high = baseline.intervals["distance"]
    assert 0.2 < low < baseline.distance == pytest.approx(baseline.measures["SP"] - 1) and baseline.distance < high


@pytest.mark.parametrize(("approved", "refused"), [(1, 0), (1, 0.1), (0.6, 0.6)])
def test_todays_selection_rates_cover_the_rows_without_a_label(approved, refused):
    frame = loans(16_000, decisions=True).drop(columns="score")
    chosen = frame.approved == "yes"
    frame["repaid"] = frame.repaid.where(np.random.default_rng(5).random(16_000) < np.where(chosen, approved, refused))
    result = fs.recommend(frame, SPEC, measure="SP", decision="approved", algorithm="CB")
    rates, today = chosen.groupby(frame.sex).mean(), result.incumbent
    assert today.distance == pytest.approx(1 - rates.F / rates.M, abs=1e-9 if approved == refused else 0.05)
    assert np.isnan(today.measures["EO"]) == (approved != refused)
    assert "of the refusals have a label" in " ".join(str(result).split())
    # What is said of the model holds for all who apply, and not just for those who were approved before.
    written = pd.Series(result.model.predict(frame) == "yes")
    rates = written.groupby(frame.sex).mean()
    assert written.mean() == pytest.approx(chosen.mean(), abs=0.03) and rates.F / rates.M > 0.9
    assert result.best.distance == pytest.approx(1 - rates.min() / rates.max(), abs=0.07)
