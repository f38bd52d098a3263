"""Scores, the reasons for a refusal, and one row at a time."""

import datetime
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shap

import fairast_scale as fs
from fairast_scale.algorithms.learners import raw_score
from fairast_scale.model.forest import Forest
from tests.models.test_export import awkward
from tests.selection.loans import SPEC, loans, spec
from tests.support import Cut, fairast_json

LOANS = loans(2000)
SAVED = sorted(Path(__file__).parent.glob("format-*/*.json"))
AWKWARD = awkward(200)
REASONS = ["reason_1", "reason_2", "reason_3"]


def written(model, source, tmp_path):
    fs.predict(model, source, tmp_path / "out.parquet", scores=True, reasons=3)
    return pd.read_parquet(tmp_path / "out.parquet")


@pytest.fixture(scope="module", params=["logistic", "boosting"])
def model(request):
    return fs.mitigate(LOANS, SPEC, measure="SP", algorithm="Rew", model=request.param).model


def test_scores_decide_and_only_refusals_have_reasons(model, tmp_path):
    found = written(model, LOANS, tmp_path)
    refused = found.decision == "no"
    assert list(found) == ["applicant_id", "decision", "decision_score", *REASONS]
    assert found.decision_score[refused].max() < found.decision_score[~refused].min()
    assert found.reason_1[refused].notna().all() and found[REASONS][~refused].isna().all(axis=None)
    assert found.equals(written(model, Cut(LOANS, [0, 1, 1200]), tmp_path))


def test_the_one_poor_value_of_a_good_applicant_is_the_first_reason(model):
    good = {**LOANS.iloc[0], "income": 60_000, "credit_score": 690, "debt_ratio": 0.25, "years_employed": 10}
    assert model.decide(good, reasons=2) == fs.Decision("yes", True, model.predict_score(good)[0])
    assert model.decide({**good, "credit_score": 450}, reasons=2).reasons[0] == "credit_score"


def test_the_reasons_of_a_linear_model_are_its_most_negative_terms(tmp_path):
    model = fs.mitigate(LOANS, SPEC, measure="SP", algorithm="Rew", model="logistic").model
    found, features = written(model, LOANS, tmp_path), model.columns
    raw = np.log(1 / (1 / found.decision_score - 1))
    terms = {}
    for name in features:
        # A column's term, less its mean, is how far the score falls short of what other people's values would give.
        varied = pd.concat([LOANS[:1]] * len(LOANS), ignore_index=True).assign(**{name: LOANS[name]})
        term = np.log(1 / (1 / model.predict_score(varied) - 1))
        terms[name] = term - term.mean()
    refused = found.decision == "no"
    assert sum(terms.values()) == pytest.approx(raw - raw.mean())
    assert (pd.DataFrame(terms).idxmin(axis=1) == found.reason_1)[refused].mean() > 0.95


def test_our_own_trees_get_the_shap_packages_values():
    model = fs.mitigate(LOANS, SPEC, measure="SP", algorithm="Rew", model="boosting").model
    trees, x = model.rule.state["model"], np.random.default_rng(0).normal(size=(50, model.encoder.width)).round(2)
    described = []
    for nodes in map(slice, trees["roots"], [*trees["roots"][1:], None]):
        is_leaf = trees["feature"][nodes] < 0
        left, right = np.where(is_leaf, -1, trees["children"][nodes].T - nodes.start)
        value = trees["value"][nodes]
        described.append(
            {"children_left": left, "children_right": right, "children_default": left, "thresholds": value}
            | {"features": trees["feature"][nodes], "values": (value * is_leaf)[:, None]}
            | {"node_sample_weight": trees["cover"][nodes].astype(float)}
        )
    expected = shap.TreeExplainer({"trees": described}).shap_values(x, check_additivity=False)
    found = Forest.of_state(trees).contributions(x, np.arange(x.shape[1]), x.shape[1])
    assert found == pytest.approx(expected, abs=1e-9)
    assert np.ptp(raw_score(trees, x) - found.sum(axis=1)) < 1e-9


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_model_gives_unprotected_reasons_and_decides_one_row_as_it_does_a_table(path, tmp_path):
    model, frame = fs.load_model(path), AWKWARD
    found = written(model, frame, tmp_path)
    refused = found.decision == model.labels[0]
    assert found.reason_1[refused].notna().all()
    assert not found[REASONS].isin(model.groups.columns).any(axis=None)
    alone = [model.decide(row) for row in frame[:60].to_dict("records")]
    assert [each.decision for each in alone] == found.decision[:60].tolist()
    assert [each.score for each in alone] == pytest.approx(found.decision_score[:60].tolist(), abs=1e-12)
    at = refused.idxmax()
    assert model.decide(frame.iloc[at], reasons=3).reasons == tuple(found.loc[at, REASONS].dropna())


def test_a_protected_attribute_that_was_admitted_as_a_feature_is_no_reason(tmp_path):
    frame = LOANS.assign(repaid=np.where((LOANS.age > 40) ^ (LOANS.index % 7 == 0), "yes", "no"))
    model = fs.mitigate(frame, spec(feature="age"), measure="SP", algorithm="Rew").model
    assert "age" in model.columns and model.reads_protected
    assert not written(model, frame, tmp_path)[REASONS].isin(["age"]).any(axis=None)
    assert (written(replace(model, sensitive=()), frame, tmp_path).reason_1 == "age").any()


def test_one_row_may_come_in_any_form_and_type():
    opened = pd.Timestamp("2020-01-01") + pd.to_timedelta(LOANS.credit_score, "D")
    frame = LOANS.assign(opened=opened.dt.date, debt_ratio=LOANS.debt_ratio.astype(np.float32))
    model = fs.mitigate(frame, spec(missing="income=-1"), measure="SP", algorithm="Rew").model
    expected, row = model.predict_score(frame[:2])[0], frame[:1].to_dict("records")[0]
    retyped = {
        **row,
        "opened": row["opened"].isoformat(),
        "income": Decimal(str(row["income"])),
        "homeowner": str(row["homeowner"]),
    }
    assert isinstance(row["opened"], datetime.date)
    for each in (row, [row], frame[:1], frame.iloc[0], pa.Table.from_pandas(frame[:1]), retyped):
        assert model.predict_score(each) == pytest.approx([expected], abs=1e-12)
    blanks = [model.decide({**row, "income": each}).score for each in (None, np.nan, pd.NA, -1, "n/a", "unknown")]
    assert len(set(blanks)) == 1 and blanks[0] != expected
    with pytest.raises(fs.InputError, match="lacks: 'income'"):
        model.decide({name: cell for name, cell in row.items() if name != "income"})


ONE_ROW = """
import sys, fairast_scale as fs
row = dict(applicant_id=1, sex="F", ethnicity="A", age=30, income=2e4, credit_score=500, debt_ratio=0.6,
           years_employed=None, employment="hourly", purpose="car", homeowner=False, score=0.2)
for path in sys.argv[1:]:
    assert fs.load_model(path).decide(row, reasons=2).decision in ("yes", "no")
assert not {"dask", "distributed", "sklearn", "lightgbm"} & set(sys.modules)
"""


def test_one_row_imports_no_dask():
    subprocess.run([sys.executable, "-c", ONE_ROW, *SAVED], check=True)


def test_the_commands(model, tmp_path):
    model.save(tmp_path / "model.json")
    LOANS.to_csv(tmp_path / "loans.csv", index=False)
    options = ["--output", "out.csv", "--scores", "--reasons", 3]
    summary = fairast_json("predict", "model.json", "loans.csv", *options, cwd=tmp_path)
    found = pd.read_csv(tmp_path / "out.csv")
    assert summary["first_reasons"] == found.reason_1.value_counts().to_dict()
    assert found.decision_score.tolist() == pytest.approx(model.predict_score(LOANS))
