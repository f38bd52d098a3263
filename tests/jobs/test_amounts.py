"""Limits, drift, alerts, metrics and plots for amounts, adjusted gaps and funnels."""

import json
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

from fairast_jobs.cli.main import fairast as cli
from fairast_scale.synthetic import hiring_table
from tests.jobs.support import DAY, run, save, write_job
from tests.jobs.test_alerts import samples
from tests.jobs.test_limits import news

PAY = {"favorable": None, "audit": {"amount": "pay", "control": ["grade"]}}


def payroll(cut, day=DAY, seed=0):
    """Women are more often senior, which hides that they are paid ``cut`` less in each grade."""
    rng = np.random.default_rng(seed)
    female = np.arange(2000) % 2 == 0
    senior = rng.random(2000) < np.where(female, 0.6, 0.4)
    pay = (40_000 + 20_000 * senior + rng.normal(0, 3000, 2000)) * (1 - cut * female)
    columns = {"sex": np.where(female, "F", "M"), "grade": np.where(senior, "senior", "junior"), "pay": pay}
    return pa.table({**columns, "day": [day] * 2000})


def test_an_adjusted_gap_is_limited_announced_exported_and_plotted(tmp_path, capsys):
    limits = {"relative_gap": {"min": -0.1}, "adjusted_gap": {"min": -2000}}
    path = write_job(tmp_path, {**PAY, "limits": limits}, notify={"metrics_file": "job.prom"})
    save(tmp_path, payroll(0))
    assert news(run(path)) == []
    save(tmp_path, unfair := payroll(0.08))
    assert news(run(path)) == [("breach", "adjusted_gap", "sex=F")]

    expected = -smf.ols("pay ~ sex + grade", unfair.to_pandas()).fit().params["sex[T.M]"]
    metrics = samples((tmp_path / "job.prom").read_text())
    assert metrics["fairast_measure", "", "adjusted_gap", "job", "loans", "sex=F"] == pytest.approx(expected)
    assert metrics["fairast_group_breached", "", "adjusted_gap", "job", "loans", "sex=F"] == 1

    page = tmp_path / "trend.html"
    plot = ["history", "plot", "--job", str(path), "--measure", "adjusted_gap", "--json", "--html", str(page)]
    cli(plot, standalone_mode=False)
    women = next(each for each in json.loads(capsys.readouterr().out) if each["group"] == "sex=F")
    assert ([point["breached"] for point in women["points"]], women["limit"]) == ([False, True], -2000)
    assert "<svg" in page.read_text()


@pytest.mark.parametrize("measure", ["mean", "median", "mean_gap", "adjusted_relative_gap"])
@pytest.mark.parametrize(("cut", "groups"), [(0, []), (0.15, ["sex=F"])])
def test_an_amount_drifts_only_beyond_noise(tmp_path, measure, cut, groups):
    save(tmp_path, payroll(0, DAY - timedelta(days=2)), payroll(cut, DAY - timedelta(days=1), seed=1))
    scan = {**PAY, "window": {"column": "day", "period": "previous day"}, "limits": {measure: {"drift": "previous"}}}
    (check,) = run(write_job(tmp_path, scan), as_of=DAY)["scans"][-1]["checks"]
    assert (check["status"], check["groups"]) == ("breached" if groups else "passed", groups)


def test_no_message_gives_the_pay_of_a_few_people(tmp_path):
    few = pa.table({"sex": ["X"] * 2, "grade": ["junior"] * 2, "pay": [12_345.0] * 2, "day": [DAY] * 2})
    save(tmp_path, payroll(0), few)
    for least in (10_000, 20_000):
        scan = {"favorable": None, "audit": {"amount": "pay"}, "limits": {"mean": {"min": least}}}
        record = run(write_job(tmp_path, scan))
        assert record["status"] != "failed"
        assert "12,345" not in repr([record["scans"][0]["checks"], record["alerts"]])


def test_a_stage_of_a_funnel_can_be_limited(tmp_path):
    save(tmp_path, hiring_table(6000))
    audit = {"decision": "stage", "stages": ["applied", "screened", "interviewed", "hired"], "search": False}
    limits = {f"stage_ratio:{stage}": {"min": 0.8} for stage in ("screened", "hired")}
    record = run(write_job(tmp_path, {"favorable": None, "audit": audit, "limits": limits}))
    assert news(record) == [("breach", "stage_ratio:hired", "sex=F")]
