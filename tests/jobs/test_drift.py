from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
from statsmodels.stats.proportion import proportions_ztest

import fairast_scale as fs
from fairast_jobs.limits.drift import Drift
from fairast_jobs.limits.measures import measurements_of
from tests.jobs.support import DAY, decisions, run, save, write_job

MONTH = {"column": "day", "period": "last 30 days"}


def daily(folder, rates, size=200):
    """One day for each of the women's approval rates, the last being the day before `DAY`."""
    days = [DAY - timedelta(days=len(rates) - at) for at in range(len(rates))]
    save(
        folder,
        *(decisions(round(size * rate), size // 2, size, day=day) for rate, day in zip(rates, days, strict=True)),
    )


def drift(folder, as_of=DAY, scan=(), **limit):
    path = write_job(folder, {"window": MONTH, "limits": {"selection_rate": limit}, **dict(scan)})
    return run(path, as_of=as_of)["scans"][-1]["checks"][0]


def test_a_slow_slide_is_caught_though_every_day_is_like_the_last(tmp_path):
    daily(tmp_path, [0.5] * 60 + list(np.linspace(0.5, 0.42, 90)), size=400)
    checks = [drift(tmp_path, DAY - timedelta(days=back), drift="previous") for back in (91, 90, 2, 1, 0)]
    assert [each["status"] for each in checks] == ["passed", "passed", "breached", "breached", "breached"]
    assert checks[-1]["groups"] == ["sex=F"]


def test_the_first_run_scans_its_own_baseline_and_a_small_change_can_be_allowed(tmp_path):
    daily(tmp_path, [0.5] * 30 + [0.45] * 30)
    assert drift(tmp_path, drift="previous")["message"] == (
        "Since the window 2026-01-09 to 2026-02-07, selection_rate has moved from 0.5 to 0.45 for sex=F."
    )
    assert drift(tmp_path, drift="previous", change=0.05)["status"] == "passed"


def test_a_pinned_baseline_stays_when_its_rows_are_purged(tmp_path):
    pinned = DAY - timedelta(days=60)
    daily(tmp_path, [0.5] * 30 + [0.4] * 60)
    assert drift(tmp_path, drift="previous")["status"] == "passed"
    assert drift(tmp_path, drift=pinned)["status"] == "breached"
    daily(tmp_path, [0.5] * 30)
    assert drift(tmp_path, drift=pinned)["status"] == "passed"


def test_a_run_can_be_the_baseline_and_an_absent_one_is_no_pass(tmp_path):
    daily(tmp_path, [0.5] * 5)
    assert drift(tmp_path, drift="previous")["status"] == "undefined"
    daily(tmp_path, [0.3] * 5)
    assert drift(tmp_path, scan={"window": None}, drift=1)["status"] == "breached"
    assert drift(tmp_path, scan={"window": None}, drift=99)["status"] == "undefined"


def test_a_result_under_other_settings_is_no_baseline(tmp_path):
    daily(tmp_path, [0.2] * 60)
    assert drift(tmp_path, drift="previous")["status"] == "passed"
    assert drift(tmp_path, scan={"favorable": "no"}, drift="previous")["status"] == "passed"


def readings(table):
    result = fs.audit(table, fs.Spec(favorable="yes", protected="sex"), decision="approved", search=False)
    return measurements_of("audit", result)


@pytest.mark.parametrize("later", [420, 435, 440, 445, 450, 480])
def test_the_test_agrees_with_statsmodels(later):
    check = Drift("audit", "selection_rate", "previous", 0, 0.02).check(
        readings(decisions(later, 500, 1000)), readings(decisions(500, 500, 1000)), "then"
    )
    # Two groups share the 2%.
    assert (check.status == "breached") == (proportions_ztest([later, 500], [1000, 1000])[1] < 0.01)


def test_noise_alone_breaches_no_more_often_than_the_significance_allows():
    rng = np.random.default_rng(0)
    groups = pa.array(np.repeat(["a", "b", "c"], 300))
    chance = np.repeat([0.5, 0.47, 0.45], 300)
    draws = [
        readings(pa.table({"sex": groups, "approved": np.where(rng.random(900) < chance, "yes", "no")}))
        for _ in range(400)
    ]
    for measure in ("selection_rate", "impact_ratio"):
        limit = Drift("audit", measure, "previous", 0, 0.05)
        alarms = [
            limit.check(new, old, "").status != "passed" for at, new in enumerate(draws) for old in draws[:at][-10:]
        ]
        assert np.mean(alarms) < 0.075  # 5%, and the error of this simulation
