"""What `recommend` advises by default, and how it holds that against today's decisions."""

from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fairast_scale as fs
from fairast_scale.stats.gaps import distance
from fairast_scale.stats.measures import Measure
from fairast_scale.stats.rates import rate
from fairast_scale.stats.summary import area_under_curve, paired_change, score_histogram
from tests.selection.loans import SPEC, loans, spec

TODAY = loans(20_000, decisions=True)
DECIDED = {"measure": "SP", "decision": "approved"}
UNSCORED = spec(exclude="score")


@cache
def default():
    return fs.recommend(TODAY, UNSCORED, **DECIDED)


def words(result):
    return " ".join(str(result).split())


def ratio(decisions, frame=TODAY):
    rates = frame.assign(approved=decisions == "yes").groupby("sex").approved.mean()
    return rates.min() / rates.max()


def test_the_default_is_blind_and_deterministic():
    result = default()
    changed = TODAY.assign(sex=TODAY.sex.map({"F": "M", "M": "F"}), ethnicity="B", age=89 - TODAY.age)[::-1]
    for each in (*result.recommendations, *result.also_tested, *result.frontier):
        assert not each.reads_protected and not each.randomised
    assert (result.model.predict(TODAY) == result.model.predict(changed)[::-1]).all()
    assert set(result.model.predict_chance(TODAY)) == {0, 1}
    assert ratio(result.model.predict(TODAY)) > 0.92


def test_the_reference_shows_what_reading_the_group_would_buy():
    result = default()
    assert result.reference.reads_protected and result.reference.utility > result.best.utility
    assert "TO" not in [each.algorithm for each in (*result.recommendations, *result.also_tested)]


def test_everything_is_shown_at_todays_approval_rate():
    result, today = default(), (TODAY.approved == "yes").mean()
    for each in (result.incumbent, result.baseline, result.reference, *result.recommendations, *result.frontier):
        assert each.measures["selection_rate"] == pytest.approx(today, abs=0.025)
    assert result.best.at_incumbent_rate.measures == result.best.measures


def test_the_change_from_today_adds_up():
    best, today = default().best, default().incumbent
    assert (best.change.distance, best.change.utility) == pytest.approx(
        (best.distance - today.distance, best.utility - today.utility)
    )
    for moved, new, old in zip(best.change.groups, best.groups, today.groups, strict=True):
        assert moved["gained"] - moved["lost"] == round(new["rows"] * (new["selection_rate"] - old["selection_rate"]))
    assert np.ptp(best.change.intervals["utility"]) < np.hypot(
        *(np.ptp(each.intervals["balanced_accuracy"]) for each in (best, today))
    )


def test_the_summary_leads_with_the_decision():
    document = default().document()
    assert document.findings[0].startswith("Recommended: ") and "today's decisions" in document.findings[1]
    assert words(default()).count("The gap is") == 1
    assert "The race" not in default().to_html()


def test_the_frontier_offers_models_of_several_strengths():
    frontier = default().frontier
    assert len(frontier) >= 4 and frontier[-1].distance > 0.2 and frontier[-1].utility > frontier[0].utility
    for each in frontier:
        assert 1 - ratio(each.model.predict(TODAY)) == pytest.approx(each.distance, abs=0.06)


@pytest.mark.parametrize(
    ("options", "barred"),
    [
        ({}, {"CR", "EGR", "TO"}),
        ({"blind": False}, {"EGR", "TO"}),
        ({"random": True}, {"CR", "TO"}),
        ({"blind": False, "random": True}, set()),
    ],
)
def test_each_option_widens_the_field_by_its_own_kind(options, barred):
    result = fs.recommend(TODAY[:1500], UNSCORED, **DECIDED, **options, sample_runs=1)
    reasons = {each.algorithm: each.reason for each in result.skipped}
    assert {
        code
        for code in ("CR", "EGR", "TO")
        if "when it decides" in reasons.get(code, "") or "lottery" in reasons.get(code, "")
    } == barred


def test_a_named_approval_rate_is_met():
    result = fs.recommend(TODAY, spec(exclude=["score", "approved"]), measure="SP", approval_rate=0.3, algorithm="CB")
    assert (result.model.predict(TODAY) == "yes").mean() == pytest.approx(0.3, abs=0.015)
    with pytest.raises(fs.InputError, match="between 0 and 1"):
        fs.recommend(TODAY, SPEC, measure="SP", approval_rate=80)


@pytest.mark.parametrize("command", [fs.mitigate, fs.recommend])
def test_the_model_shown_is_the_model_saved(command, tmp_path):
    strict = TODAY.assign(approved=np.where(TODAY.score > 0.75, "yes", "no"))
    result = command(strict, UNSCORED, **DECIDED, algorithm="CB", save=tmp_path / "model.json")
    shown, decisions = result.to_frame().iloc[1], fs.load_model(tmp_path / "model.json").predict(strict)
    assert (decisions == result.model.predict(strict)).all()
    assert (decisions == "yes").mean() == pytest.approx((strict.approved == "yes").mean(), abs=0.015)
    assert (decisions == "yes").mean() == pytest.approx(shown.selection_rate, abs=0.02) and ratio(decisions) > 0.9


def test_a_model_that_is_worse_on_both_counts_is_never_recommended(tmp_path):
    """Today's decisions know more than the features do, and approve each sex alike."""
    merit = (TODAY.repaid == "yes") + np.random.default_rng(0).normal(0, 0.45, len(TODAY))
    frame = TODAY.assign(approved=np.where(merit.groupby(TODAY.sex).rank(pct=True) > 0.45, "yes", "no"))
    result = fs.recommend(frame, UNSCORED, **DECIDED, algorithm="CB", save=tmp_path / "model.json")
    assert result.keep_incumbent and result.recommendations == (result.incumbent,)
    assert result.also_tested[0].utility < result.incumbent.utility
    assert words(result).count("Keep today's model") == 1 and not (tmp_path / "model.json").exists()


def test_where_no_deployable_model_meets_the_tolerance_the_closest_is_given():
    """The only feature is a strong proxy, so a model that is of any use has a gap."""
    rng = np.random.default_rng(0)
    frame = TODAY[["sex"]].assign(height=(TODAY.sex == "M") * 2.0 + rng.normal(size=len(TODAY)))
    frame["repaid"] = np.where(frame.height + rng.logistic(size=len(frame)) > 1, "yes", "no")
    result = fs.recommend(frame, spec(id=None), measure="SP", sample_runs=1)
    assert not result.best.within_tolerance and result.best.distance < result.baseline.distance
    assert "No deployable model meets the tolerance. The closest is" in words(result)
    assert result.reference.distance < 0.1 and "--no-blind" in words(result)


def test_a_score_is_corrected_from_the_features():
    result = fs.recommend(TODAY.drop(columns="approved"), SPEC, measure="SP", score="score", cutoff=0.5)
    assert not result.best.reads_protected and {"score", "income"} <= set(result.model.columns)
    assert result.incumbent.distance > 0.3 and ratio(result.model.predict(TODAY)) > 0.9
    assert result.incumbent.measures["auc"] == pytest.approx(roc_auc_score(TODAY.repaid, TODAY.score), abs=0.015)


def test_rows_with_no_finite_score_are_excluded_as_in_an_audit():
    frame = TODAY[:3000].assign(score=lambda rows: rows.score.mask(rows.index < 7, np.inf).mask(rows.index > 2990))
    options = {"score": "score", "cutoff": 0.5}
    trained = fs.mitigate(frame, SPEC, measure="SP", algorithm="TO", **options)
    assert trained.excluded == fs.audit(frame, SPEC, **options).excluded and trained.rows_used == 3000 - 7 - 9


def test_a_score_that_is_only_useless_is_not_called_reversed():
    frame = TODAY[:3000].assign(score=np.random.default_rng(0).random(3000) - 0.02 * (TODAY.repaid[:3000] == "yes"))
    assert fs.mitigate(frame, SPEC, measure="SP", algorithm="TO", score="score").rows_used == 3000


def test_a_decision_that_runs_against_the_label_asks():
    frame = TODAY[:3000].assign(
        repaid=lambda rows: 1 * (rows.repaid == "no"), approved=lambda rows: 1 * (rows.approved == "yes")
    )
    with pytest.raises(fs.InputError, match="favorable_decision"):
        fs.recommend(frame, spec(favorable=0, exclude="score"), **DECIDED)


def test_a_lottery_among_identical_rows_gives_the_figures_that_were_reported():
    frame = TODAY[["sex", "repaid"]].assign(band=np.digitize(TODAY.credit_score, [660, 700]))
    result = fs.mitigate(frame, spec(id=None), measure="SP", algorithm="TO", tolerance=0.01)
    assert ratio(result.model.predict(frame)) == pytest.approx(1 - result.mitigated.distance, abs=0.04)


def test_compare_ranks_what_may_be_deployed_first():
    result = fs.compare(TODAY[:3000], spec(exclude=["score", "approved"]), measure="FPR", runs=1, strict=True)
    barred = [each.reads_protected or each.randomised for each in result.results]
    assert barred == sorted(barred) and any(barred)


def test_the_auc_of_a_histogram_is_scikit_learns():
    rng = np.random.default_rng(0)
    truth = rng.random(5000) < 0.1
    for scores in (1 / (1 + np.exp(5 - truth - rng.normal(size=5000))), (truth + rng.integers(0, 3, 5000)) / 3):
        assert area_under_curve(score_histogram(scores, truth))[0] == pytest.approx(
            roc_auc_score(truth, scores), abs=2e-4
        )


@pytest.mark.parametrize(
    "measure",
    [
        lambda counts: distance(counts, Measure.SP),
        lambda counts: distance(counts, Measure.TPR),
        lambda counts: rate(counts.sum(axis=-3), "balanced_accuracy"),
    ],
    ids=["SP", "TPR", "utility"],
)
def test_paired_intervals_cover_the_true_change(measure):
    rng = np.random.default_rng(0)
    moves = [[[[60, 8], [2, 10]], [[25, 12], [3, 40]]], [[[40, 2], [6, 14]], [[12, 2], [6, 80]]]]
    chances = np.array(moves) / np.sum(moves)
    truth = measure(chances.sum(axis=2)) - measure(chances.sum(axis=3))
    samples = rng.multinomial(4000, chances.ravel(), 600).reshape(-1, *chances.shape).astype(float)
    low, high = np.array([paired_change(each, measure)[1] for each in samples]).T
    assert 0.92 <= ((low <= truth) & (truth <= high)).mean() <= 0.98


def test_a_small_group_that_is_shut_out_is_not_passed_over():
    frame = loans(20_000, bias=0)
    few = frame.index < 300
    frame = frame.assign(sex=frame.sex.mask(few, "X"), credit_score=frame.credit_score.mask(few, 520))
    result = fs.recommend(frame, spec(privileged=[]), measure="SP", algorithm="CB")
    assert result.best.within_tolerance and result.best.gap_with_small_groups > 0.3
    assert "No mitigation is needed" not in words(result) and "more than chance" in words(result)
