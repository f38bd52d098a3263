import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import fairast_scale as fs
from fairast_scale.aggregate import quantiles
from tests.audit.frames import audit, groups
from tests.support import Cut

QUARTILES = ("lower_quartile", "median", "upper_quartile")


def payroll(rows=600, seed=0, gap=0.1, spread=0.3):
    rng = np.random.default_rng(seed)
    group = rng.choice(["a", "b"], rows)
    pay = 40_000 * rng.lognormal(np.log1p(-gap) * (group == "b"), spread)
    return pd.DataFrame(
        {"g": group, "h": rng.choice(["x", "y", None], rows), "pay": pay, "w": rng.lognormal(size=rows)}
    )


@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(st.integers(0, 600), max_size=3), st.booleans(), st.booleans())
def test_figures_match_numpy_in_every_table(seed, cuts, weighted, sketched):
    frame = payroll(seed=seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantiles, "FEW_VALUES", 50 if sketched else 1000)
        patch.setattr(quantiles, "BINS", 32)
        result = audit(Cut(frame, cuts), {"protected": ["g", "h"]}, amount="pay", weight="w" if weighted else None)
    for by in (["g"], ["g", "h"]):
        for key, rows in frame.groupby(by):
            amount = groups(result, *by)[key if len(by) > 1 else key[0]]["amount"]
            how = {"weights": rows.w, "method": "inverted_cdf"} if weighted else {}
            assert [amount[name] for name in QUARTILES] == pytest.approx(
                np.quantile(rows.pay, [0.25, 0.5, 0.75], **how)
            )
            assert amount["mean"] == pytest.approx(np.average(rows.pay, weights=rows.w if weighted else None))


def test_the_gap_in_means_is_welchs():
    frame = payroll()
    a, b = (frame.pay[frame.g == name] for name in "ab")
    found, welch = groups(audit(frame, amount="pay"))["b"], stats.ttest_ind(b, a, equal_var=False)
    amount = found["amount"]
    assert [found["p_value"], *amount["intervals"]["mean_gap"]] == pytest.approx(
        [welch.pvalue, *welch.confidence_interval()]
    )
    assert [amount["mean_gap"], amount["median_gap"]] == pytest.approx([b.mean() - a.mean(), b.median() - a.median()])
    assert amount["standardized_gap"] == pytest.approx(amount["mean_gap"] / frame.pay.std(ddof=0))


def test_the_intervals_of_gaps_cover_the_truth():
    rng, at = np.random.default_rng(0), np.arange(500 * 200)
    frame = {"slice": at // 200, "g": at % 2, "pay": rng.lognormal(0, 0.5, len(at)) * (1 - 0.1 * (at % 2))}
    found = groups(audit(frame, {"privileged": "g=0"}, amount="pay", by="slice"), "slice", "g")
    truths = {"relative_gap": -0.1, "median_gap": -0.1, "upper_quartile_gap": -0.1 * np.exp(0.5 * stats.norm.ppf(0.75))}
    for name, truth in truths.items():
        intervals = [group["amount"]["intervals"][name] for group in found.values() if not group["reference"]]
        assert 0.93 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.99


@pytest.mark.parametrize(
    ("gap", "spread", "past"),
    [(0.07, 0.5, ["relative_gap"]), (0.02, 0.05, ["standardized_gap"]), (0.02, 0.3, [])],
    ids=["5% of pay", "a rate that varies little", "real but small"],
)
def test_either_limit_raises_a_disparity(gap, spread, past):
    result = audit(payroll(60_000, gap=gap, spread=spread), amount="pay")
    assert [each["measure"] for each in result["tables"][0]["disparities"]] == past
    assert result["verdict"] == ("disparity" if past else "within_limit")


def test_for_a_price_the_reference_is_the_group_that_pays_least():
    found = groups(audit(payroll(5000), amount="pay", lower_is_better=True))
    assert (found["b"]["reference"], found["a"]["verdict"], found["a"]["amount"]["mean_gap"] > 0) == (
        True,
        "disparity",
        True,
    )


def test_groups_that_each_have_one_amount_differ_for_certain():
    assert audit({"g": ["a", "b"] * 50, "pay": [50_000, 40_000] * 50}, amount="pay")["verdict"] == "disparity"


def test_missing_and_infinite_amounts_are_counted_and_left_out():
    result = audit({"g": list("aaabbb"), "pay": [1, 3, None, np.inf, 5, 7]}, amount="pay")
    assert result["excluded"] == {"missing amount": 1, "infinite amount": 1}
    assert [group["amount"]["mean"] for group in groups(result).values()] == [2, 6]


def test_copies_of_a_person_narrow_no_interval():
    frame = payroll().assign(who=range(600))
    once, copied = (groups(audit(each, {"id": "who"}, amount="pay"))["b"] for each in (frame, pd.concat([frame] * 9)))
    assert copied["amount"]["intervals"]["mean_gap"] == pytest.approx(once["amount"]["intervals"]["mean_gap"])


@pytest.mark.parametrize(
    ("pay", "options", "complaint"),
    [
        (["low", "high"], {}, "must hold numbers, but has 'low'"),
        ([7, 7], {}, "constant: every amount is 7"),
        ([np.nan, np.nan], {}, "no finite amount"),
        ([0, 5], {"log": True}, "above 0.*has 2 that are zero or negative"),
        ([-20.5, 5], {"log": True}, "down to -20.5"),
        ([1, 2], {"decision": "h"}, "not both"),
        ([1, 2], {"outliers": "o.csv"}, "`control`"),
        ([1, 2], {"outliers": "o.csv", "control": "h"}, "`id`"),
    ],
)
def test_a_bad_amount_names_its_cause(pay, options, complaint):
    with pytest.raises(fs.InputError, match=complaint):
        audit({"g": list("abab"), "h": list("xxyy"), "pay": pay * 2}, amount="pay", **options)


@pytest.mark.parametrize(("column", "options"), [("pay", {}), ("w", {"control": "w"})])
def test_a_code_for_missing_is_asked_about(column, options):
    frame = payroll()
    frame.loc[:3, column] = 9_999_999
    with pytest.raises(fs.InputError, match=f"missing='{column}=9999999'"):
        audit(frame, amount="pay", **options)
