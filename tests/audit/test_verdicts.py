import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_scale.stats import comparisons
from tests.audit.frames import assert_close, audit, groups, selected
from tests.support import Cut, shared


def reference(result, *by):
    return [name for name, group in groups(result, *by).items() if group["reference"]]


def test_a_million_rows_do_not_flag_a_trivial_gap():
    result = audit(selected(a=(250_000, 500_000), b=(245_000, 500_000)))
    assert groups(result)["b"]["p_value"] < 1e-20
    assert result["verdict"] == groups(result)["b"]["verdict"] == "within_limit"


def test_five_rows_do_not_pass_even_with_their_interval_inside_the_limit():
    b = groups(audit(selected(a=(300, 1000), b=(5, 5))))["b"]
    assert b["intervals"]["impact_ratio"][0] > 0.8
    assert b["verdict"] == "not_enough_evidence"


def test_one_group_alone_does_not_pass():
    result = audit(selected(a=(300, 1000)))
    assert result["verdict"] == "not_enough_evidence"
    assert "fewer than two known groups" in result["notes"][0]


def test_refusals_can_raise_a_disparity_that_four_fifths_cannot_see():
    result = audit(selected(a=(9200, 10_000), b=(8000, 10_000)))
    b = groups(result)["b"]
    assert b["verdicts"] == {"impact_ratio": "within_limit", "unfavorable_ratio": "disparity"}
    assert (result["verdict"], b["unfavorable_ratio"]) == ("disparity", pytest.approx(2.5))
    assert (
        audit(selected(a=(9200, 10_000), b=(8000, 10_000)), threshold="unfavorable_ratio=3")["verdict"] != "disparity"
    )


def test_high_priced_loans_are_a_disparity_by_ethnicity():
    spec = fs.Spec(protected="ethnicity", favorable=0)
    [found] = fs.audit(shared("hmda_2018.parquet"), spec, decision="high_priced", search=False).disparities
    assert (found.measure, found.value) == ("unfavorable_ratio", pytest.approx(2.5, abs=0.05))


def test_refusals_against_a_group_with_none_are_a_disparity():
    assert audit(selected(a=(1000, 1000), b=(950, 1000)))["verdict"] == "disparity"


def test_a_pass_does_not_wait_for_the_interval_of_the_unfavourable_ratio():
    b = groups(audit(selected(a=(999, 1000), b=(997, 1000))))["b"]
    assert (b["verdict"], b["reasons"]) == ("within_limit", {"unfavorable_ratio": "could_be_chance"})


@pytest.mark.parametrize(
    ("counts", "spec", "ratio"),
    [
        ({"a": (810, 900), "b": (12_500, 25_000), "c": (12_500, 25_000)}, {}, 0.5 / 0.9),
        ({"a": (12_000, 20_000), "w": (10_000, 20_000), "b": (8400, 20_000)}, {"privileged": "g=w"}, 0.7),
        ({"a": (400, 900), "b": (9000, 30_000), "c": (9000, 30_000), "lucky": (14, 30)}, {}, 0.675),
    ],
    ids=["too small to be the reference", "not the named one", "not the highest, which could be chance"],
)
def test_a_group_is_held_against_any_known_group_of_thirty(counts, spec, ratio):
    result = fs.audit(selected(**counts), fs.Spec(protected="g", favorable=1, **spec), decision="d", search=False)
    [found] = [each for each in result.disparities if (each.values["g"], each.measure) == ("b", "impact_ratio")]
    assert (result.verdict, found.against, found.value) == ("disparity", {"g": "a"}, pytest.approx(ratio))


@pytest.mark.parametrize("other", [{"tiny": (29, 29)}, {"Unknown": (900, 900)}])
def test_nobody_is_held_against_a_tiny_or_unknown_group(other):
    assert audit(selected(a=(5000, 10_000), b=(5000, 10_000), **other))["verdict"] == "within_limit"


def test_a_pass_holds_against_the_highest_rate_whichever_is_the_reference():
    frame = selected(a=(11_000, 20_000), w=(10_000, 20_000), b=(8850, 20_000))
    b = groups(audit(frame, {"privileged": "g=w"}))["b"]
    assert b["intervals"]["impact_ratio"][0] > 0.8
    assert (b["verdict"], b["reasons"]["impact_ratio"]) == ("not_enough_evidence", "wide_interval")


def test_among_hundreds_of_groups_the_shortcut_finds_what_all_pairs_do(monkeypatch):
    rng = np.random.default_rng(0)
    sizes = rng.integers(20, 600, 300)
    frame = selected(**{f"g{at}": (rng.binomial(n, rng.uniform(0.3, 0.6)), n) for at, n in enumerate(sizes)})
    shortcut = [group["verdict"] for group in groups(audit(frame)).values()]
    monkeypatch.setattr(comparisons, "_MOST_PAIRS", 10**9)
    assert shortcut == [group["verdict"] for group in groups(audit(frame)).values()]
    assert 30 < shortcut.count("disparity") < 270


def test_any_other_limit_is_judged_by_the_same_rules():
    frame = selected(a=(24_000, 40_000), b=(11_000, 20_000), c=(0, 900), d=(4, 10))
    [table] = fs.audit(frame, fs.Spec(protected="g", favorable=1), decision="d", search=False).tables

    def breaches(measure, **limit):
        return [each.values["g"] for each in table.judge(measure, **limit) if each.verdict == "disparity"]

    assert (breaches("impact_ratio", least=0.8), breaches("impact_ratio", least=0.95)) == (["c"], ["b", "c"])
    assert (breaches("selection_rate", least=0.5), breaches("selection_rate", most=0.58)) == (["c"], ["a"])
    assert [each.value for each in table.estimates("impact_ratio")] == pytest.approx([1, 11 / 12, 0, 2 / 3])


def test_the_reference_is_the_most_selected_group_that_is_large_enough():
    assert reference(audit(selected(a=(300, 1000), b=(400, 1000), c=(35, 35)))) == ["b"]
    assert reference(audit(selected(a=(3, 10), b=(4, 20), c=(5, 5)))) == ["b"]


def test_a_named_reference_can_itself_be_the_side_that_falls_short():
    for hits in (300, 0):
        found = groups(audit(selected(a=(hits, 1000), b=(600, 1000)), {"privileged": "g=a"}))
        assert (found["a"]["reference"], found["b"]["verdict"]) == (True, "disparity")


def test_a_privileged_group_is_the_reference_in_the_tables_that_it_speaks_of():
    frame = selected(a=(200, 1000), b=(600, 1000)).assign(h=["x", "x", "y", "x"] * 500)
    frame.loc[(frame.h == "y") & (frame.index % 8 == 2), "d"] = 1
    result = audit(frame, {"protected": ["g", "h"], "privileged": "g=a"})
    assert [reference(result, *by) for by in ("g", "h", "gh")] == [["a"], ["y"], [("a", "y")]]
    assert reference(audit(frame, {"unprivileged": "g=b"})) == ["a"]


def test_the_correction_counts_every_pair_except_for_error_rates_against_a_named_reference():
    frame = selected(**{name: (40 + at, 100) for at, name in enumerate("abcde")}).assign(y=[0, 1] * 250)
    for spec, tests in (({}, 10), ({"label": "y"}, 40), ({"label": "y", "privileged": "g=a"}, 10 + 3 * 4)):
        assert audit(frame, spec)["tables"][0]["correction"] == tests


def test_thresholds_move_the_limits():
    frame = selected(a=(5000, 10_000), b=(4250, 10_000))
    assert audit(frame)["verdict"] == "within_limit"
    for threshold in ("SP=0.9", {"impact_ratio": 0.9}, ["statistical parity=0.9", "FNR=0.1"]):
        assert audit(frame, threshold=threshold)["verdict"] == "disparity"


def with_errors(missed_in_b):
    """Everyone with a favourable label is selected, except some in group b."""
    frame = selected(a=(2000, 4000), b=(2000, 4000))
    return frame.assign(y=frame.d, d=frame.d.mask((frame.g == "b") & (frame.index % 100 < missed_in_b), 0))


def test_each_error_rate_has_its_own_verdict():
    b = groups(audit(with_errors(missed_in_b=8), {"label": "y"}))["b"]
    assert {name for name, verdict in b["verdicts"].items() if verdict == "disparity"} == {"tpr", "fnr"}
    assert (b["verdict"], b["verdicts"]["equalized_odds"]) == ("disparity", "within_limit")
    assert (b["gaps"]["tpr"], b["gaps"]["equalized_odds"]) == pytest.approx((-0.08, 0.04))
    assert audit(with_errors(missed_in_b=8), {"label": "y"}, threshold="FNR=0.1")["verdict"] == "within_limit"


@pytest.mark.parametrize("labelled", ["d == 1", "index % 10 == 0", "d == 2"])
def test_labels_on_few_rows_or_one_decision_judge_no_error_rate(labelled):
    frame = with_errors(missed_in_b=15)
    b = groups(audit(frame.assign(y=frame.y.where(frame.eval(labelled))), {"label": "y"}))["b"]
    assert b["verdicts"].pop("impact_ratio") == b["verdicts"].pop("unfavorable_ratio") == "within_limit"
    assert set(b["verdicts"].values()) == {"not_enough_evidence"}


def test_a_label_alone_is_audited_as_the_decision():
    result = audit(selected(a=(48, 80), b=(12, 40)), {"label": "d"}, decision=None)
    assert (result["audited"]["role"], groups(result)["b"]["impact_ratio"], groups(result)["b"]["tpr"]) == (
        "label",
        0.5,
        None,
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "rate"), [(100, 0.3), (1000, 0.1)])
def test_unbiased_tables_of_fifty_groups_seldom_raise_an_alarm(rows, rate, weighted):
    rng, group, audits = np.random.default_rng(0), np.arange(50 * rows) % 50, 200

    def alarm():
        table = pa.table({"g": group, "d": rng.random(len(group)) < rate, "w": rng.lognormal(0, 0.75, len(group))})
        spec = fs.Spec(protected="g", favorable=True)
        return (
            fs.audit(table, spec, decision="d", weight="w" if weighted else None, search=False).verdict == "disparity"
        )

    assert sum(alarm() for _ in range(audits)) <= 0.05 * audits


def test_weighted_intervals_cover_the_truth():
    rng, group = np.random.default_rng(1), np.arange(300_000) % 2000
    frame = {
        "g": group % 1000,
        "h": group // 1000,
        "d": rng.random(len(group)) < 0.3,
        "w": rng.lognormal(size=len(group)),
    }
    found = groups(audit(frame, {"protected": ["g", "h"]}, weight="w"), "g", "h").values()
    assert np.mean([low <= 0.3 <= high for low, high in (g["intervals"]["selection_rate"] for g in found)]) >= 0.93


@pytest.fixture
def survey():
    rng = np.random.default_rng(2)
    columns = {"g": rng.choice(list("abc"), 900), "y": rng.integers(0, 2, 900), "d": rng.integers(0, 2, 900)}
    return pd.DataFrame({**columns, "w": rng.lognormal(size=900)})


def test_weighted_rates_use_the_effective_size(survey):
    for name, group in groups(audit(survey, {"label": "y"}, weight="w")).items():
        rows = survey[(survey.g == name) & (survey.y == 1)]
        size, rate = rows.w.sum() ** 2 / (rows.w**2).sum(), np.average(rows.d, weights=rows.w)
        assert group["counts"]["tpr"] == pytest.approx([rate * size, size])


def test_scaling_or_repartitioning_weights_changes_nothing(survey):
    def figures(source, **options):
        return audit(source, {"label": "y"}, **options)["tables"]

    expected = figures(survey, weight="w")
    assert_close(figures(Cut(survey.assign(w=survey.w * 1e6), [1, 1, 400]), weight="w"), expected)
    assert figures(survey.assign(w=0.1), weight="w") == figures(survey)


def test_rows_without_a_weight_are_excluded_and_counted(survey):
    result = audit(survey.assign(w=survey.w.where(survey.index >= 7), d=survey.d.where(survey.index >= 2)), weight="w")
    assert result["excluded"] == {"missing decision": 2, "missing weight": 5}
