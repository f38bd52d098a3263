"""Small inputs that trip fairness tools."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_scale.report.document import DotChart, Grid
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.audit.frames import audit, groups, selected
from tests.support import Cut

LABEL = {"label": "y"}


def rates(result):
    return {name: group["selection_rate"] for name, group in groups(result).items()}


def test_a_missing_protected_value_is_a_group_in_every_table_and_plot():
    frame = pd.DataFrame({"g": ["a", "a", "b", "b", None], "d": [1, 0, 1, 1, 1]})
    result = fs.audit(frame, fs.Spec(protected="g", favorable=1), decision="d")
    assert rates(result.to_dict()) == {"a": 0.5, "b": 1, None: 1}
    assert result.rows_used == result.to_frame()["rows"].sum() == 5
    blocks = {type(block): block for block in result.document().sections[0].blocks}
    assert [row[:2] for row in blocks[Grid].rows] == [("a", "2"), ("b", "2"), ("unknown", "1")]
    assert blocks[DotChart].marks[-1].label == "g=unknown"


def test_a_repeated_index_misaligns_nothing():
    frame = pd.DataFrame({"g": list("aabb"), "d": [1, 1, 0, 1]}, index=[7, 7, 3, 0])
    assert rates(audit(frame)) == {"a": 1, "b": 0.5}


def test_a_rate_without_a_denominator_is_undefined_and_no_pass():
    frame = pd.DataFrame({"g": list("aabb"), "y": [1, 0, 0, 0], "d": [1, 0, 1, 0]})
    for copies in (1, 5000):
        b = groups(audit(pd.concat([frame] * copies), {**LABEL, "privileged": "g=a"}))["b"]
        assert (b["tpr"], b["fpr"], b["intervals"]["tpr"]) == (None, 0.5, [None, None])
        assert b["verdicts"]["tpr"] == b["verdicts"]["equalized_odds"] == "not_enough_evidence"


def test_one_row_is_not_enough_evidence():
    b = groups(audit({"g": list("aab"), "d": [1, 0, 1]}))["b"]
    assert (b["selection_rate"], b["rows"], b["verdict"]) == (1, 1, "not_enough_evidence")


def test_when_nobody_is_selected_ratios_are_undefined():
    result = audit(selected(a=(0, 500), b=(0, 500)))
    found = [(group["selection_rate"], group["impact_ratio"], group["verdict"]) for group in groups(result).values()]
    assert found == [(0, None, "not_enough_evidence")] * 2


@pytest.mark.parametrize(("bad", "good"), [(0, 2), (1, 2), ("no", "yes"), (False, True)])
def test_any_two_values_serve_as_outcomes(bad, good):
    frame = pd.DataFrame({"g": list("aaabbb"), "y": [1, 0, 1, 0, 0, 1], "d": [1, 1, 0, 0, 1, 1]})
    spelled = frame.assign(y=frame.y.map({0: bad, 1: good}), d=frame.d.map({0: bad, 1: good}))
    assert audit(spelled, {**LABEL, "favorable": good})["tables"] == audit(frame, LABEL)["tables"]


def test_zero_can_be_the_favourable_value():
    result = audit({"g": list("aaaabbbb"), "d": [0, 0, 0, 1, 0, 1, 1, 1]}, {"favorable": 0})
    assert rates(result) == {"a": 0.75, "b": 0.25}
    assert groups(result)["b"]["impact_ratio"] == pytest.approx(1 / 3)


def test_a_low_score_can_be_the_good_one():
    result = audit({"g": list("aabb"), "s": [0.1, 0.2, 0.8, 0.9]}, score="s", cutoff=0.5, lower_is_better=True)
    assert rates(result) == {"a": 1, "b": 0}


def test_values_with_commas_do_not_merge():
    result = audit({"g": ["a,b", "a"], "h": ["c", "b,c"], "d": [1, 0]}, {"protected": ["g", "h"]})
    assert groups(result, "g", "h").keys() == {("a,b", "c"), ("a", "b,c")}


def test_the_textbook_example_of_adverse_impact():
    b = groups(audit(selected(a=(48, 80), b=(12, 40))))["b"]
    assert (b["impact_ratio"], round(b["z"], 2), b["verdict"]) == (0.5, -3.10, "disparity")


@pytest.mark.parametrize(("lower", "higher"), [(400, 500), (280, 350), (560, 700), (720, 900)])
def test_exactly_four_fifths_is_not_below_it(lower, higher):
    b = groups(audit(selected(a=(higher, 1000), b=(lower, 1000))))["b"]
    assert b["impact_ratio"] == pytest.approx(0.8)
    assert b["adjusted_p_values"]["impact_ratio"] < 0.05
    assert b["verdicts"]["impact_ratio"] == "not_enough_evidence"


def test_ties_at_the_median_are_not_above_it():
    result = audit({"g": list("aabbb"), "s": [1, 2, 2, 2, 3]}, score="s", preset="ll144")
    assert [group["counts"]["selection_rate"] for group in groups(result).values()] == [[0, 2], [1, 3]]


@given(st.lists(st.integers(0, 60), min_size=4, max_size=4), st.randoms())
def test_counts_depend_on_neither_partitions_nor_order(cuts, random):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"g": np.repeat(["a", "b", None], 20), "y": rng.integers(0, 2, 60), "s": rng.integers(9, size=60)}
    )
    options = {"score": "s", "cutoff": 4}
    whole = audit(frame, LABEL, **options)["tables"]
    assert audit(Cut(frame, [15, 15, *cuts]), LABEL, **options)["tables"] == whole
    assert audit(Cut(frame.iloc[random.sample(range(60), 60)], cuts), LABEL, **options)["tables"] == whole


def test_memory_stays_flat_over_repeated_audits():
    loans = lending_table(3000, decisions=True)

    def held_after(audits):
        for _ in range(audits):
            fs.audit(loans, LENDING_SPEC, decision="approved")
        gc.collect()
        return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()

    held_after(1)
    tracemalloc.start()
    try:
        early = held_after(3)
        assert held_after(17) - early < loans.nbytes
    finally:
        tracemalloc.stop()


def test_a_withdrawn_application_is_not_a_denial():
    frame = {"g": list("aaaa"), "d": ["approved", "approved", "denied", "withdrawn"]}
    with pytest.raises(fs.InputError, match=r"ambiguous.*withdrawn"):
        audit(frame, {"favorable": "approved"})
    result = audit(frame, {"favorable": "approved", "unfavorable": "denied"})
    assert rates(result) == {"a": pytest.approx(2 / 3)}
    assert (result["rows_used"], sum(result["excluded"].values())) == (3, 1)


def test_rows_without_a_label_count_for_selection_only():
    result = audit({"g": list("aaaa"), "d": [1, 1, 0, 0], "y": [1, None, None, None]}, LABEL)
    a = groups(result)["a"]
    assert (a["rows"], a["selection_rate"], a["fpr"]) == (4, 0.5, None)
    assert a["label_coverage"] == {"favorable": 0.5, "unfavorable": 0}
    assert set(a["verdicts"].values()) == {"not_enough_evidence"}


def test_a_non_answer_is_unknown_and_never_the_reference():
    result = audit(selected(**{"F": (30, 100), "M": (40, 100), "Decline to self-identify": (90, 100)}))
    assert {name: group["reference"] for name, group in groups(result).items()} == {"F": False, "M": True, None: False}
    assert "Decline to self-identify" in result["notes"][0]


def risks(rows, signal=1.0):
    rng = np.random.default_rng(0)
    risk = rng.random(rows)
    repaid = rng.random(rows) > 0.5 + signal * (risk - 0.5)
    return pd.DataFrame({"g": rng.choice(["a", "b"], rows), "risk": risk, "merit": 1 - risk, "y": repaid})


@pytest.mark.parametrize(("score", "lower", "remedy"), [("risk", False, "Pass"), ("merit", True, "Drop")])
def test_a_score_that_runs_against_its_label_is_refused(score, lower, remedy):
    with pytest.raises(fs.InputError, match=rf"AUC 0\.1\d\)\. {remedy} `lower_is_better`"):
        audit(risks(2000), LABEL, score=score, cutoff=0.5, lower_is_better=lower)
    assert audit(risks(2000), LABEL, score=score, cutoff=0.5, lower_is_better=not lower)["rows_used"] == 2000


@pytest.mark.parametrize("frame", [risks(16), risks(50_000, signal=0.1)], ids=["few rows", "useless score"])
def test_a_score_is_not_refused_on_weak_evidence(frame):
    assert groups(audit(frame, LABEL, score="risk", cutoff=0.5))["a"]["score"]["auc"] < 0.5
