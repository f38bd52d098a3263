import json
import re

import numpy as np
import pandas as pd
import pytest

import fairast_scale as fs
from fairast_scale.synthetic import payroll_table
from tests.audit.frames import assert_close
from tests.support import Cut

OPTIONS = {"preset": "pay-gap", "amount": "pay", "variable_pay": "bonus", "by": "category"}


@pytest.fixture(scope="module")
def workers():
    frame = payroll_table(2000).to_pandas()
    return frame.assign(pay=frame.salary + frame.bonus, bonus=frame.bonus.where(frame.bonus > 0))


def report(frame, spec=None, **options):
    return fs.audit(frame, fs.Spec(**{"protected": "sex", **(spec or {})}), **{**OPTIONS, **options})


def gap(rows, column, how):
    by_sex = rows.groupby("sex")[column].agg(how)
    return pytest.approx((by_sex["M"] - by_sex["F"]) / by_sex["M"])


def test_the_indicators_match_pandas(workers):
    found = report(Cut(workers, [700])).pay_gap
    variable = found["variable_pay"]
    assert (found["mean_gap"], found["median_gap"]) == (gap(workers, "pay", "mean"), gap(workers, "pay", "median"))
    assert (variable["mean_gap"], variable["median_gap"]) == (
        gap(workers, "bonus", "mean"),
        gap(workers, "bonus", "median"),
    )
    assert variable["mean_gap_of_all_workers"] == gap(workers.fillna(0), "bonus", "mean")
    assert variable["receiving"]["women"] == pytest.approx(workers[workers.sex == "F"].bonus.notna().mean())
    women = (workers.sort_values("pay").sex == "F").to_numpy().reshape(4, -1).mean(axis=1)
    assert [band["women"] for band in found["quartile_bands"]] == pytest.approx(women)
    for category, (_, rows) in zip(found["categories"], workers.groupby("category"), strict=True):
        figures = [category[name] for name in ("mean_gap", "basic_gap", "variable_gap")]
        assert figures == [gap(rows, column, "mean") for column in ("pay", "salary", "bonus")]


def test_variable_pay_is_added_to_a_basic_wage_on_request(workers):
    assert_close(
        report(workers, amount="salary", basic_pay=True).to_dict()["pay_gap"], report(workers).to_dict()["pay_gap"]
    )


def test_variable_pay_for_men_alone_is_a_gap_of_all_of_it(workers):
    variable = report(workers.assign(bonus=workers.bonus.where(workers.sex == "M"))).pay_gap["variable_pay"]
    assert (variable["mean_gap_of_all_workers"], variable["receiving"]["women"]) == (1, 0)


def test_workers_who_tie_across_a_band_are_shared_out():
    frame = pd.DataFrame({"sex": list("F" * 10 + "FM" * 10 + "M" * 10), "pay": [10] * 10 + [20] * 20 + [30] * 10})
    bands = report(frame, variable_pay=None, by=()).pay_gap["quartile_bands"]
    assert [band["women"] for band in bands] == [1, 0.5, 0.5, 0]


def test_the_trigger_is_five_percent_either_way_whatever_the_evidence():
    pay = {"at": 95, "under": 95.001, "reverse": 106}
    rows = [(name, sex, own if sex == "F" else 100) for name, own in pay.items() for sex in "FM" * 5]
    result = report(pd.DataFrame(rows, columns=["category", "sex", "pay"]), variable_pay=None)
    triggers = {each["values"]["category"]: each["trigger"] for each in result.pay_gap["categories"]}
    assert triggers == {"at": True, "under": False, "reverse": True}
    assert "4.999%" in str(result) and "2 of the 3 categories of workers: at, reverse" in result.document().findings[1]


def test_a_small_cell_reveals_nobodys_pay(workers):
    board = pd.DataFrame(
        {"sex": list("FMMMMMX"), "category": "board", "pay": [777_123, *range(300_001, 300_006), 654_321]}
    )
    result = report(pd.concat([workers, board]), control="grade")
    for text in (json.dumps(result.to_dict()), result.to_frame().to_csv(), result.to_html()):
        assert not re.findall(r"(?<![\d.])(?:777,?123|654,?321|477,?120)", text)
    assert (result.pay_gap["categories"][0]["withheld"], result.pay_gap["categories"][0]["trigger"]) == (True, None)
    assert any("board" in each and "may be 5% or more" in each for each in result.document().findings)


def test_the_report_holds_no_amount_and_no_source(workers, tmp_path):
    workers.to_parquet(path := tmp_path / "confidential.parquet")
    page = report(path).to_html()
    assert "confidential" not in page and "Not ready" not in page
    assert page == report(workers.assign(pay=workers.pay * 2, bonus=workers.bonus * 2)).to_html()


@pytest.mark.parametrize(
    ("column", "values", "spec"),
    [("gender", ["Woman", "Man"], {}), ("female", [1, 0], {}), ("code", [2, 1], {"privileged": "code=1"})],
)
def test_men_are_the_base_however_they_are_spelled(workers, column, values, spec):
    frame = workers.assign(**{column: np.where(workers.sex == "F", *values)})
    assert report(frame, {"protected": column, **spec}).pay_gap["mean_gap"] == gap(workers, "pay", "mean")


def test_codes_that_name_no_sex_are_asked_about(workers):
    with pytest.raises(fs.InputError, match="Name the men with"):
        report(workers.assign(sex=workers.sex.map({"F": 2, "M": 1})))


def test_a_report_says_what_it_still_lacks(workers):
    finding = report(workers, variable_pay=None, by=()).document().findings[-1]
    assert "--variable-pay" in finding and "--by" in finding
