"""The headline agrees with the body, and the terminal view fits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fairast_scale as fs
from fairast_scale.analyses.result import lay_out
from fairast_scale.report.document import Grid
from fairast_scale.report.terminal import show
from fairast_scale.synthetic import hiring_table, lending_table, payroll_table
from tests.audit.frames import selected, simpson

SPEC = fs.Spec(protected="g", favorable=1)


def report(frame, spec=SPEC, **options):
    return fs.audit(frame, spec, **{"decision": "d", "search": False, **options})


_GROUP = st.tuples(st.sampled_from([0, 0.3, 0.45, 0.5, 0.95, 1]), st.sampled_from([1, 25, 40, 900]))
_SUBJECTS = [
    {"decision": "d"},
    {"decision": "d", "control": ["x", "k"], "by": "k"},
    {"amount": "pay", "control": "x", "log": True},
    {"amount": "pay", "lower_is_better": True, "by": "k"},
    {"decision": "stage", "stages": "0,1,2"},
]


@settings(max_examples=30)
@given(st.lists(_GROUP, min_size=1, max_size=3), st.sampled_from(_SUBJECTS), st.booleans())
def test_the_headline_shows_a_disparity_just_when_a_table_does(others, subject, named):
    counts = {name: (rate * rows, rows) for name, (rate, rows) in zip(["b", "c", "Unknown"], others, strict=False)}
    frame, rng = selected(a=(200, 400), **counts), np.random.default_rng(0)
    noise = rng.random(len(frame))
    frame = frame.assign(
        x=noise.round(1), k=frame.index % 2, pay=9 + frame.d + noise, stage=frame.d * (1 + (noise > 0.5))
    )
    result = fs.audit(
        frame, fs.Spec(protected="g", favorable=1, privileged="g=a" if named else ()), **subject, search=False
    )
    document = result.document()
    grids = [block for section in document.sections for block in section.blocks if isinstance(block, Grid)]
    shown = any("disparity" in cell for grid in grids for row in grid.rows for cell in row)
    assert document.findings[0].startswith("A disparity was found") == shown == (result.verdict == "disparity")
    assert shown == bool(result.disparities)
    assert not {"nan", "inf", "None"} & set(str(result).replace(".", " ").replace(",", " ").split())


def test_a_subgroup_alone_leads_the_report():
    headline, first = report(simpson(), search=True).document().findings[:2]
    assert headline == "A disparity was found in 2 subgroups, though not in the groups as a whole."
    assert first.startswith("Where grade=")


def test_a_disparity_against_another_than_the_reference_names_it():
    result = report(selected(a=(810, 900), b=(12_500, 25_000), c=(12_500, 25_000)))
    assert "against 90.0% for g=a. The impact ratio is 0.56" in result.document().findings[1]
    assert "g=c: impact ratio 0.56 against g=a." in str(result)


def test_a_figure_is_not_rounded_onto_the_limit_that_it_is_past():
    shown = str(report(selected(a=(50_000, 100_000), b=(39_990, 100_000))))
    assert "The impact ratio is 0.7998, past the limit" in shown and " 0.7998 [" in shown


@pytest.mark.parametrize(
    ("counts", "reason"),
    [({"b": (820, 2000)}, "wide interval"), ({"b": (11, 30)}, "may be chance"), ({"b": (9, 10)}, "few rows")],
)
def test_an_unclear_verdict_has_its_reason_beside_it_and_explained(counts, reason):
    shown = str(report(selected(a=(1000, 2000), **counts)))
    assert f"unclear: {reason}" in shown and f"- Unclear, {reason}: " in shown


def test_a_shortfall_against_a_small_group_is_told_though_it_may_be_chance():
    gap = report(selected(a=(5000, 10_000), b=(5000, 10_000), c=(20, 30))).document().findings[1]
    assert "against 66.7% for g=c. That is past the limit, but with 30 rows it may be chance." in gap


def test_a_real_gap_inside_the_limits_is_told():
    headline, gap = report(selected(a=(5000, 10_000), b=(4500, 10_000))).document().findings
    assert headline.startswith("No disparity was found") and "more than chance" in gap


@pytest.mark.parametrize(
    ("table", "spec", "options"),
    [
        (lending_table(3000, decisions=True), {"label": "repaid"}, {"decision": "approved", "control": "income"}),
        (hiring_table(3000), {}, {"decision": "stage", "stages": "applied,screened,interviewed,hired"}),
        (payroll_table(1000), {}, {"amount": "salary", "control": "grade"}),
    ],
)
def test_each_verdict_stands_on_its_groups_line_in_eighty_columns(table, spec, options, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    result = fs.audit(table, fs.Spec(protected=["sex", "ethnicity"], favorable="yes", **spec), search=False, **options)
    show(result.document())
    lines = capsys.readouterr().out.splitlines()
    verdicts = [line.split() for line in lines if line.startswith(("F ", "M ")) and line.rstrip()[-1].isalpha()]
    assert max(map(len, lines)) <= 80
    assert len(verdicts) >= 10 and all(any(word[-1].isdigit() or word[-1] == "%" for word in each) for each in verdicts)
    assert isinstance(result.to_frame(), pd.DataFrame) and result.to_frame()["verdict"].notna().all()


@pytest.mark.parametrize("preset", [None, "ll144"])
def test_a_result_without_the_later_fields_is_laid_out_with_its_own_verdicts(preset):
    frame = selected(a=(500, 1000), b=(300, 1000)).assign(y=lambda rows: rows.index % 2, k=lambda rows: rows.index % 3)
    stored = report(frame, fs.Spec(protected="g", favorable=1, label="y"), preset=preset, control="k").to_dict()
    later = {"known", "reasons", "amount", "stages", "worst_stage", "drivers", "driver_details"}
    for group in stored["tables"][0]["groups"]:
        for name in later:
            del group[name]
        group["verdicts"] = {name: each for name, each in group["verdicts"].items() if "adjusted" not in name}
        group["control"] = {name: group["control"][name] for name in ("odds_ratio", "intervals")} | {"matched_rows": 9}
    del stored["pay_gap"], stored["drivers"], stored["tables"][0]["disparities"], stored["limits"]["unfavorable_ratio"]
    stored["ll144"] = preset and {name: stored["ll144"][name] for name in ("rate", "unknown", "lacking")}
    assert "impact ratio is 0.60" in " ".join(lay_out(stored).findings[:2])
