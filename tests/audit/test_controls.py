"""Adjusted gaps against statsmodels and pyfixest, and on designs that give no number."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_scale.stats.inference import Z
from fairast_scale.stats.regression import logistic, solve
from tests.audit.frames import assert_close, audit, groups, simpson
from tests.support import Cut, shared

CONTROLS = ["x", "gappy", "job", "site"]
FORMULA = "~ C(g) + x + gappy.fillna(0) + gappy.isna() + C(job.fillna('none')) + C(site)"
NAMED = {"privileged": "g=a"}


def staff(rows=900, seed=0, jobs=6, sites=4, effect=1.0):
    rng = np.random.default_rng(seed)
    group, job, site = rng.choice(3, rows, p=[0.5, 0.3, 0.2]), rng.integers(0, jobs, rows), rng.integers(0, sites, rows)
    x, gappy = rng.normal(1000 + group, 2), rng.normal(size=rows)
    merit = 0.3 * (x - 1001) + 0.5 * gappy + 0.5 * np.sin(job) + 0.3 * np.cos(site) - effect * 0.4 * group
    return pd.DataFrame(
        {
            "g": np.array(list("abc"))[group],
            "x": x,
            "gappy": np.where(rng.random(rows) < 0.1, np.nan, gappy),
            "job": np.where(job == 0, None, np.char.add("j", job.astype(str))),
            "site": np.char.add("s", site.astype(str)),
            "pay": 50 + 5 * merit + rng.normal(0, 2 + group),
            "d": (merit + rng.logistic(size=rows) > 0).astype(int),
            "w": rng.lognormal(0, 0.5, rows),
            "who": rng.integers(0, rows // 2, rows) * 3 + group,
        }
    )


def control(frame, spec=NAMED, name="b", **options):
    return groups(audit(frame, spec, **{"control": CONTROLS, **options}))[name]["control"]


def covariance(frame, clustered):
    return {"cov_type": "cluster", "cov_kwds": {"groups": frame.who}} if clustered else {"cov_type": "HC1"}


DESIGNS = (st.integers(0, 99), st.lists(st.integers(0, 900), max_size=4), st.booleans(), st.booleans())


@settings(max_examples=8)
@given(*DESIGNS, st.booleans())
def test_an_amounts_gap_and_error_match_statsmodels(seed, cuts, weighted, clustered, log):
    frame = staff(seed=seed)
    frame.loc[:9, "pay"] = np.nan
    options = {"amount": "pay", "log": log, "weight": "w" if weighted else None}
    found = control(Cut(frame, cuts), {**NAMED, "id": "who" if clustered else None}, **options)
    used = frame[10:]
    model = smf.wls(("np.log(pay)" if log else "pay") + FORMULA, used, weights=used.w if weighted else 1.0)
    fit = model.fit(**covariance(used, clustered))
    expected = [fit.params, fit.bse, fit.pvalues, *(ends for _, ends in fit.conf_int().items())]
    figures = [found["gap"], found["standard_error"], found["p_value"], *found["intervals"]["gap"]]
    assert figures == pytest.approx([each["C(g)[T.b]"] for each in expected], rel=1e-7)


@settings(max_examples=8)
@given(*DESIGNS)
def test_a_decisions_odds_and_ratios_match_statsmodels(seed, cuts, weighted, clustered):
    frame = staff(seed=seed).assign(**{} if weighted else {"w": 1.0})
    options = {"weight": "w" if weighted else None, "search_rows": 200 + 1000 * (seed % 2)}
    found = control(Cut(frame, cuts), {**NAMED, "id": "who" if clustered else None}, **options)
    with warnings.catch_warnings(action="ignore"):  # statsmodels doubts any weights with a sandwich.
        model = smf.glm("d" + FORMULA, frame, family=sm.families.Binomial(), var_weights=frame.w)
        fit = model.fit(tol=1e-13, **covariance(frame, clustered))
    # Its "HC1" leaves out the small-sample factor in all but linear models.
    error = fit.bse["C(g)[T.b]"] * (1 if clustered else np.sqrt(len(frame) / fit.df_resid))
    expected = np.exp(fit.params["C(g)[T.b]"] + Z * error * np.array([0, -1, 1]))
    assert [found["odds_ratio"], *found["intervals"]["odds_ratio"]] == pytest.approx(expected, rel=1e-7)
    as_a, as_b = (np.average(fit.predict(frame.assign(g=name)), weights=frame.w) for name in "ab")
    assert [found["impact_ratio"], found["unfavorable_ratio"]] == pytest.approx([as_b / as_a, (1 - as_b) / (1 - as_a)])


def test_an_adjusted_ratios_interval_is_the_delta_methods():
    frame = staff()
    fit = smf.logit("d" + FORMULA, frame).fit(disp=0, cov_type="HC1", tol=1e-12)
    as_a, as_b = fit.model.exog.copy(), fit.model.exog.copy()
    as_a[:, 1:3], as_b[:, 1:3] = [0, 0], [1, 0]

    def log_ratio(params):
        return np.log(fit.model.predict(params, as_b).mean() / fit.model.predict(params, as_a).mean())

    slope = sm.tools.numdiff.approx_fprime_cs(fit.params.to_numpy(), log_ratio)
    error = np.sqrt(slope @ fit.cov_params().to_numpy() @ slope * len(frame) / fit.df_resid)
    expected = np.exp(log_ratio(fit.params.to_numpy()) + np.array([-Z, Z]) * error)
    assert control(frame)["intervals"]["impact_ratio"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize(("jobs", "sites"), [(500, 30), (1200, 900)], ids=["one absorbed", "two absorbed"])
@pytest.mark.parametrize("clustered", [False, True])
def test_many_fixed_effects_match_pyfixest(jobs, sites, clustered):
    import pyfixest

    frame = staff(20_000, jobs=jobs, sites=sites).fillna({"job": "none"})
    spec = {**NAMED, "id": "who" if clustered else None}
    found = control(Cut(frame, [5000]), spec, amount="pay", control=["x", "job", "site"], weight="w")
    errors = {"CRV1": "who"} if clustered else "HC1"
    fit = pyfixest.feols("pay ~ g + x | job + site", frame, vcov=errors, weights="w", fixef_rm="none")
    assert [found["gap"], found["standard_error"]] == pytest.approx(
        [fit.coef()["g[T.b]"], fit.se()["g[T.b]"]], rel=1e-6
    )


@pytest.mark.parametrize("subject", [{"amount": "pay"}, {}])
def test_absorbing_a_factor_changes_no_figure(subject, monkeypatch):
    frame = staff(3000, jobs=40, sites=25).assign(wing=lambda rows: rows.site.str[-1].radd("w"))
    direct = control(frame, control=[*CONTROLS, "wing"], **subject)
    monkeypatch.setattr(solve, "DENSE_LEVELS", 0)
    absorbed = control(frame, control=[*CONTROLS, "wing"], **subject)
    del direct["explained"], absorbed["explained"]  # A wing is a set of sites, so either can take its part.
    assert_close(absorbed, direct)


def test_the_boston_feds_odds():
    controls = ["hrat", "obrat", "loanprc", "chist", "pubrec"]
    result = audit(shared("boston_mortgages.csv"), {"protected": "race"}, decision="approve", control=controls)
    found = groups(result, "race")
    assert [round(found[name]["control"]["odds_ratio"], 3) for name in ("Black", "Hispanic")] == [0.368, 0.428]
    assert round(found["Hispanic"]["control"]["p_value"], 3) in (0.001, 0.002)


def test_the_published_decomposition_of_the_wage_gap():
    years = ["years_worked_civilian", "years_worked_military"]
    controls = ["age", "region", "education", *years, "part_time", "family_responsibility", "industry"]
    result = audit(shared("nlsy_wages.csv"), {"protected": "female"}, amount="wage", log=True, control=controls)
    found = groups(result, "female")["yes"]["control"]
    figures = [found["raw_gap"], sum(found["explained"].values()), found["unexplained"]]
    assert np.round(figures, 5).tolist() == [-0.23330, -0.20687, -0.02643]


def test_each_controls_part_is_at_the_references_coefficients_and_the_cost_closes_the_rest():
    frame = staff()
    found = control(frame, amount="pay", control=["x", "site"])
    fit, (a, b) = smf.ols("pay ~ x + site", frame[frame.g == "a"]).fit(), (frame[frame.g == name] for name in "ab")
    assert found["explained"]["x"] == pytest.approx(fit.params["x"] * (b.x.mean() - a.x.mean()))
    assert found["cost_to_close"] == pytest.approx((fit.predict(b) - b.pay).sum())
    raised = frame.assign(pay=frame.pay + (frame.g == "b") * found["cost_to_close"] / len(b))
    assert control(raised, amount="pay", control=["x", "site"])["unexplained"] == pytest.approx(0, abs=1e-9)


def test_equal_totals_hide_no_gap_from_a_control():
    result = fs.audit(simpson(), fs.Spec(protected="g", favorable=1), decision="d", control="grade", search=False)
    [found] = [each for each in result.disparities if each.measure == "adjusted_impact_ratio"]
    assert (result.verdict, found.values, found.value) == ("disparity", {"g": "F"}, pytest.approx(0.35 / 0.65))
    assert "like for like, though not in the raw figures" in result.document().findings[0]


def test_a_raw_disparity_that_the_controls_explain_stays_one_and_the_headline_gives_both():
    result = fs.audit(
        staff(30_000, effect=0),
        fs.Spec(protected="g", favorable=1),
        decision="d",
        control=CONTROLS,
        search=False,
        threshold="SP=0.9",
    )
    assert result.verdict == "disparity"
    assert result.document().findings[0].endswith("in the raw figures. Like for like, it is within the limits.")


@pytest.mark.parametrize("subject", [{"amount": "pay"}, {}])
def test_a_word_among_numbers_is_a_level_of_its_own(subject):
    frame = staff()
    worded = frame.assign(gappy=frame.gappy.map(repr).replace("nan", "Exempt"))
    assert_close(control(worded, **subject), control(frame, **subject))


def test_bins_and_codes_enter_as_categories():
    frame = staff().assign(site_id=lambda rows: rows.site.str[1:].astype(int))
    named = frame.assign(x=pd.cut(frame.x, [0, 999, 1002, 2000], right=False).astype(str), site_id=frame.site)
    options = {"amount": "pay", "control": ["x", "site_id"]}
    assert_close(control(frame, {**NAMED, "bins": "x=999,1002"}, **options), control(named, **options))


def test_slices_share_the_controls_and_each_has_its_own_gap():
    frame = staff(3000)
    found = groups(audit(frame, NAMED, by="site", control="x"), "site", "g")["s2", "b"]["control"]
    fit = smf.logit("d ~ C(site):C(g) + x - 1", frame).fit(disp=0, tol=1e-12)
    as_a, as_b = (fit.predict(frame[frame.site == "s2"].assign(g=name)).mean() for name in "ab")
    assert found["impact_ratio"] == pytest.approx(as_b / as_a)


@pytest.mark.parametrize("subject", [{"amount": "pay"}, {}])
def test_collinear_controls_are_dropped_and_named(subject):
    frame = staff().assign(twice=lambda rows: 2 * rows.x - 7, same=3.0, copy=lambda rows: rows.site + "!")
    result = audit(frame, NAMED, control=[*CONTROLS, "twice", "same", "copy"], **subject)
    assert "other controls: twice, same, copy." in " ".join(result["notes"])
    found, expected = groups(result)["b"]["control"], control(frame, **subject)
    assert_close(found["intervals"], expected["intervals"])


@pytest.mark.parametrize(
    ("change", "subject", "why"),
    [
        ({"z": lambda rows: rows.g + "!"}, {}, "determined_group"),
        ({"z": lambda rows: 3.0 * (rows.g == "b")}, {"amount": "pay"}, "determined_group"),
        ({"z": lambda rows: rows.d.map({0: "out", 1: "in"})}, {}, "determined_outcome"),
        ({"z": lambda rows: rows.x, "d": lambda rows: (rows.x > 1001).astype(int)}, {}, "determined_outcome"),
        ({"z": lambda rows: rows.pay / 12}, {"amount": "pay"}, "determined_outcome"),
        ({"z": lambda rows: rows.index.map("p{}".format)}, {"amount": "pay"}, "too_few_rows"),
        ({"z": lambda rows: rows.index.map("p{}".format)}, {}, "determined_outcome"),
        ({"z": lambda rows: rows.x, "d": lambda rows: rows.d * (rows.g != "b")}, {}, "one_outcome"),
    ],
)
def test_a_gap_that_cannot_be_estimated_is_undefined_with_its_reason(change, subject, why):
    spec = fs.Spec(protected="g", favorable=1, **NAMED)
    result = fs.audit(staff().assign(**change), spec, control="z", search=False, **subject or {"decision": "d"})
    b = groups(result.to_dict())["b"]
    assert b["control"]["undefined"] == why
    assert {b["control"].get(name) for name in ("gap", "odds_ratio", "impact_ratio", "p_value", "unexplained")} == {
        None
    }
    assert {verdict for name, verdict in b["verdicts"].items() if "adjusted" in name} == {"not_enough_evidence"}
    assert "Undefined for (g=b)" in str(result)


def test_a_fit_that_does_not_converge_gives_no_number(monkeypatch):
    monkeypatch.setattr(logistic, "MOST_PASSES", 1)
    assert (control(staff())["undefined"], control(staff())["odds_ratio"]) == ("not_converged", None)


def test_single_row_levels_dilute_no_gap():
    frame = staff(600)
    loners = staff(6000, seed=1).assign(site=lambda rows: rows.index.map("alone{}".format))
    options = {"control": ["x", "site"]}
    found, expected = control(pd.concat([frame, loners]), **options), control(frame, **options)
    for name in ("odds_ratio", "impact_ratio"):
        assert_close([found[name], found["intervals"][name]], [expected[name], expected["intervals"][name]])


@pytest.mark.parametrize("flag", [lambda rule: rule.astype(int), lambda rule: rule.map({True: "y", False: "n"})])
def test_a_rule_that_refuses_some_leaves_the_odds_among_the_others(flag):
    frame = staff(2000)
    barred = frame.gappy > 1
    found = control(frame.assign(d=frame.d * ~barred, z=flag(barred)), control=["x", "z"], search_rows=500)
    assert found["odds_ratio"] == pytest.approx(control(frame[~barred], control="x")["odds_ratio"], rel=1e-7)


def test_a_wild_value_that_the_fit_explains_leaves_the_control_in():
    frame = staff().assign(d=lambda rows: rows.d.where(rows.index > 0, 1))
    wild = control(frame.assign(x=frame.x.where(frame.index > 0, 1.2345e11)), control="x")
    assert wild["odds_ratio"] == pytest.approx(control(frame[1:], control="x")["odds_ratio"], rel=1e-6)


def test_a_rare_level_far_from_the_start_converges():
    frame = staff(20_000).assign(d=lambda rows: (rows.index % 400 == 0).astype(int), z="usual")
    frame.loc[1:10, ["d", "z"]] = [1, "rare"]
    frame.loc[11, "z"] = "rare"
    expected = smf.glm("d ~ g + z", frame, family=sm.families.Binomial()).fit(tol=1e-12).params["g[T.b]"]
    assert control(frame, control="z", search_rows=200)["odds_ratio"] == pytest.approx(np.exp(expected), rel=1e-5)


@pytest.mark.parametrize("subject", [{"amount": "pay"}, {"decision": "d"}])
def test_the_rows_furthest_from_their_prediction_are_written(subject, tmp_path):
    frame = staff().assign(who=range(900))
    spec = fs.Spec(protected="g", favorable=1, id="who", **NAMED)
    fs.audit(Cut(frame, [300, 300]), spec, control=CONTROLS, outliers=tmp_path / "o.csv", outlier_rows=7, **subject)
    [column] = subject.values()
    fit = smf.ols("pay" + FORMULA, frame).fit() if column == "pay" else smf.logit("d" + FORMULA, frame).fit(disp=0)
    predicted, written = fit.predict(frame.assign(g="a")), pd.read_csv(tmp_path / "o.csv")
    assert written.who.tolist() == (frame[column] - predicted).abs().nlargest(7).index.tolist()
    assert written[f"predicted_{column}"].tolist() == pytest.approx(predicted[written.who].tolist())


@pytest.mark.parametrize("subject", [{"amount": "pay"}, {}])
def test_a_table_of_counts_gives_the_regression_of_its_people(subject):
    people = staff(3000).assign(pay=lambda rows: rows.pay.round(-1))[["g", "site", "d", "pay"]]
    counted = people.value_counts().reset_index(name="n")
    expected = audit(people, control="site", **subject)["tables"]
    assert_close(audit(counted, control="site", count="n", **subject)["tables"], expected)
