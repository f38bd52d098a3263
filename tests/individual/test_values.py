"""Wild values, text as it is spelled, scores and models."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv, parquet
from sklearn.linear_model import LogisticRegression

import fairast_scale as fs
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.support import Cut, shared

LOANS = lending_table(4000).to_pandas()


@pytest.mark.parametrize(
    "wild",
    [[999_999_999], [-999_999_999, 9_999_999, 999_999_999], [9_999_999] * 100, list(np.linspace(3e6, 9e6, 30))],
    ids=["one", "both sides", "a code", "cents"],
)
def test_wild_values_do_not_set_the_scale(wild):
    clean = fs.individual_fairness(LOANS, LENDING_SPEC, radius=0.2)
    added = LOANS[: len(wild)].assign(income=wild, applicant_id=-1 - np.arange(len(wild)))
    found = fs.individual_fairness(Cut(pd.concat([LOANS, added]), [1000]), LENDING_SPEC, radius=0.2)
    assert found.scaling["income"] == clean.scaling["income"]
    assert found.indfair == pytest.approx(clean.indfair, abs=0.003)
    assert found.losses["fairness"] == pytest.approx(clean.losses["fairness"], rel=0.2)
    assert any(f"did not set its scale: income ({len(wild)} row" in note for note in found.notes)


def test_long_tails_and_rare_amounts_are_not_wild():
    rng, n = np.random.default_rng(0), 20_000
    columns = {
        "income": rng.lognormal(10, 1.5, n),
        "claims": np.where(rng.random(n) < 0.005, rng.uniform(5_000, 9_000, n), rng.random(n) < 0.01),
        "branch_size": rng.normal(np.where(rng.random(n) < 0.2, 1_000, 10), 1),
    }
    result = fs.individual_fairness(pd.DataFrame(columns).assign(y=1), fs.Spec(label="y", favorable=1), radius=0)
    for name, values in columns.items():
        assert (result.scaling[name]["low"], result.scaling[name]["high"]) == (values.min(), values.max())


def test_adults_top_coded_capital_gains_keep_the_scale():
    spec = fs.Spec(label="income-per-year", favorable=">50K", protected="sex")
    assert fs.individual_fairness(shared("adult_raw.csv"), spec, radius=0).scaling["capital-gain"]["high"] == 99_999


def test_relabelling_passes_every_other_cell_through_as_it_was_spelled(tmp_path):
    lines = ["phone,rate,note,model,pay,x,hired", *["+44 7700 900001,12%,NA,1.10,1.50,1,TRUE"] * 2]
    (tmp_path / "in.csv").write_text("\n".join([*lines, "+447700900002,7%,,1.1,007,1,FALSE"]))
    spec = fs.Spec(label="hired", favorable=True, exclude=["phone", "rate", "note", "model", "pay"])
    expected = pd.read_csv(tmp_path / "in.csv", dtype=str, keep_default_na=False).assign(hired="TRUE")
    fs.individual_fairness(tmp_path / "in.csv", spec, relabel=tmp_path / "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False), expected)


def test_relabelling_keeps_the_columns_of_parquet_that_are_no_features(tmp_path):
    rows = pa.table(
        {
            "tags": [["a"], None, []],
            "x": [1, 1, 1],
            "address": [{"zip": "007"}, None, {"zip": None}],
            "key": pa.array([bytes(16)] * 3, pa.binary(16)),
            "y": [1, 1, 1],
        }
    )
    parquet.write_table(rows, tmp_path / "in.parquet")
    table = fs.read(tmp_path / "in.parquet", where="x = 1")
    for name in ("out.parquet", "out.csv"):
        fs.individual_fairness(table, fs.Spec(label="y", favorable=1), relabel=tmp_path / name)
    assert parquet.read_table(tmp_path / "out.parquet").equals(parquet.read_table(tmp_path / "in.parquet"))
    assert list(pd.read_csv(tmp_path / "out.csv")) == ["x", "y"]


def test_a_word_among_numbers_is_missing(tmp_path):
    gaps = LOANS.assign(income=LOANS.income.where(LOANS.index % 50 > 0))
    gaps.assign(income=gaps.income.astype(object).fillna("Exempt")).to_csv(tmp_path / "loans.csv", index=False)
    worded, plain = (fs.individual_fairness(each, LENDING_SPEC) for each in (tmp_path / "loans.csv", gaps))
    assert (worded.pairs, worded.scaling) == (plain.pairs, plain.scaling)


def test_a_model_is_measured_as_the_decisions_that_it_makes():
    inputs = LOANS[["credit_score", "debt_ratio"]]
    model = LogisticRegression(max_iter=500).fit(inputs, LOANS.repaid)
    scores = model.predict_proba(inputs)[:, 1]
    decided = LOANS.assign(approved=np.where(scores >= 0.5, "yes", "no"))
    expected = fs.individual_fairness(decided, LENDING_SPEC, decision="approved")
    by_model = fs.individual_fairness(Cut(LOANS, [700]), LENDING_SPEC, using=model, cutoff=0.5)
    risks = LOANS.assign(risk=1 - scores)
    by_score = fs.individual_fairness(risks, LENDING_SPEC, score="risk", cutoff=0.5, lower_is_better=True)
    for found in (by_model, by_score):
        assert (found.pairs, found.groups, found.features) == (expected.pairs, expected.groups, expected.features)
    with pytest.raises(fs.InputError, match="runs the wrong way"):
        fs.individual_fairness(risks, LENDING_SPEC, score="risk", cutoff=0.5)
    with pytest.raises(fs.InputError, match="outside all scores"):
        fs.individual_fairness(risks, LENDING_SPEC, score="risk", cutoff=50)


def test_a_decision_coded_the_other_way_from_the_label_is_a_question():
    frame = LOANS.assign(defaulted=(LOANS.repaid == "no") * 1, approved=(LOANS.credit_score > 670) * 1)
    with pytest.raises(fs.InputError, match="favorable_decision"):
        fs.individual_fairness(frame, fs.Spec(label="defaulted", favorable=0, exclude="repaid"), decision="approved")


def test_the_report_leads_with_who_is_favoured_and_shows_what_makes_a_pair_alike(tmp_path):
    csv.write_csv(lending_table(4000), tmp_path / "loans.csv")
    result = fs.individual_fairness(
        tmp_path / "loans.csv", fs.Spec(label="repaid", favorable="yes", protected="sex"), show_features=True
    )
    assert result.document().findings[0].startswith("Among similar people, sex=F is favoured least")
    assert len(result.evidence) == 5
    for pair in result.evidence:
        assert pair.favorable.group != pair.unfavorable.group
        row = LOANS.set_index("applicant_id").loc[pair.favorable.id]
        assert [pair.favorable.features[name] for name in ("income", "purpose")] == [row.income, row.purpose]
        assert str(row.income) in str(result)
    assert fs.individual_fairness(LOANS, LENDING_SPEC, evidence=1).evidence[0].favorable.features is None
