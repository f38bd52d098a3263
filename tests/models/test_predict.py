import os
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fairast_scale as fs
from tests.selection.loans import ROLES, SPEC, Coin, loans, spec
from tests.support import Cut, fairast, fairast_json

LOANS = loans(2000)


@pytest.fixture(scope="module")
def model():
    return fs.mitigate(LOANS, SPEC, measure="EO", algorithm="TO").model


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_mitigate_then_predict_writes_the_identifier_and_the_decision(tmp_path, suffix, cluster):
    source, saved, output = tmp_path / "loans.csv", tmp_path / "model.json", tmp_path / f"out.{suffix}"
    LOANS.to_csv(source, index=False)
    fairast("mitigate", source, *ROLES, "--measure", "SP", "--algorithm", "threshold_optimizer", "--save", saved)
    where = ["--scheduler", cluster.address] if suffix == "csv" else []
    summary = fairast_json("predict", saved, source, "--output", output, *where)
    written = getattr(pd, f"read_{suffix}")(output)
    assert list(written) == ["applicant_id", "decision"]
    assert written.applicant_id.tolist() == LOANS.applicant_id.tolist()
    assert written.decision.tolist() == fs.load_model(saved).predict(LOANS).tolist()
    assert summary["favorable"] == (written.decision == "yes").sum()


def test_without_an_identifier_the_input_columns_are_kept(model, tmp_path):
    anonymous = LOANS.drop(columns="applicant_id")
    fs.predict(model, Cut(anonymous, [0, 900]), tmp_path / "out.parquet")
    assert list(pd.read_parquet(tmp_path / "out.parquet")) == [*anonymous, "decision"]


@pytest.mark.parametrize(("bad", "good"), [(0, 2), (2, 1), ("No", "Yes"), (False, True)])
def test_decisions_come_in_the_users_own_values(model, bad, good):
    """Case 6."""
    frame = LOANS.assign(repaid=np.where(LOANS.repaid == "yes", good, bad))
    decisions = fs.mitigate(frame, spec(favorable=good), measure="EO", algorithm="TO").model.predict(frame)
    assert decisions.tolist() == np.where(model.predict(LOANS) == "yes", good, bad).tolist()
    assert type(decisions.tolist()[0]) is type(good)


@pytest.mark.parametrize("dropped", [[], ["applicant_id"]])
def test_a_random_decision_follows_the_person(dropped):
    """Case 17."""
    coin, people = fs.mitigate(LOANS, SPEC, measure="SP", algorithm=Coin).model, LOANS[:100].drop(columns=dropped)
    decisions, order = coin.predict(people), np.random.default_rng(0).permutation(100)
    assert coin.predict(Cut(people.iloc[order], [3, 50, 51])).tolist() == decisions[order].tolist()
    assert 30 < (decisions == "yes").sum() < 70


def test_odd_values_follow_the_stated_rules_and_are_counted(model, tmp_path):
    """Cases 18 and 19."""
    frame = LOANS.copy()
    frame.loc[:299, "sex"], frame.loc[:4, "purpose"] = "X", "boat"
    frame.loc[5:7, "income"], frame.loc[8:9, "income"] = np.inf, np.nan
    counted = fs.predict(model, frame, tmp_path / "out.parquet").stand_ins
    expected = {"unseen group": 300, "unseen category in purpose": 5, "infinite income": 3, "missing income": 2}
    assert expected.items() <= counted.items()
    decisions = pd.read_parquet(tmp_path / "out.parquet").decision
    assert (decisions[:300] == LOANS.repaid[:300]).mean() > 0.65


def test_infinite_and_huge_training_values_are_handled():
    """Case 19."""
    frame = LOANS.copy()
    frame.loc[:20, "income"], frame.loc[21:30, "debt_ratio"] = np.inf, -1e308
    result = fs.mitigate(frame, SPEC, measure="SP", algorithm="FC")
    assert result.mitigated.utility > 0.65 and any("infinite income" in note for note in result.notes)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (LOANS.drop(columns=["income", "sex"]), "lacks: 'income', 'sex'"),
        (LOANS.assign(income=LOANS.income * 100), "'income', 2,000 lie outside the range.*allow_shift"),
        (LOANS.assign(sex=(LOANS.sex == "F") + 1), "2,000 are of a group that training never saw"),
        (LOANS.assign(income=LOANS.income / 100), "'income', 2,000 lie outside the range"),
        (LOANS.assign(income="about " + LOANS.income.astype(str)), "'income', 2,000 are not numbers"),
        (LOANS.assign(purpose=LOANS.purpose.str[0]), "'purpose', 2,000 are categories that training never saw"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_and_leaves_no_output(model, tmp_path, frame, cause):
    with pytest.raises(fs.InputError, match=cause):
        fs.predict(model, frame, tmp_path / "out.csv")
    assert not os.listdir(tmp_path)


def test_an_installed_algorithm_and_model_join_through_entry_points(tmp_path):
    info = tmp_path / "plugin-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[fairast_scale.algorithms]\nmine = plugin:Mine\n"
        "[fairast_scale.models]\nbayes = sklearn.naive_bayes:GaussianNB\n"
    )
    (tmp_path / "plugin.py").write_text(
        "from fairast_scale.algorithms import Card, Measure, Scorer\n"
        "class Mine(Scorer):\n"
        "    card = Card(code='mine', name='Plain', stage='in', optimises=(Measure.SP,))\n"
        "    def train(self, rows, problem):\n"
        "        return {'model': problem.learner.fit(rows.x, rows.y)}\n"
    )
    LOANS.to_parquet(tmp_path / "loans.parquet")
    place = {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}
    assert fairast_json("algorithms", **place)[-1]["algorithm"] == "mine"
    options = ["--measure", "SP", "--algorithm", "mine", "--model", "bayes", "--save", "model.json"]
    assert "skops" in fairast("mitigate", "loans.parquet", *ROLES, *options, **place).stderr
    assert fairast_json("predict", "model.json", "loans.parquet", "--output", "out.csv", **place)["algorithm"] == "mine"


def test_no_output_replaces_the_model(model, tmp_path):
    model.save(tmp_path / "model.json")
    LOANS.to_parquet(tmp_path / "loans.parquet")
    fairast(
        "predict",
        "model.json",
        "loans.parquet",
        "--output",
        "out.csv",
        "--html",
        "./model.json",
        expect=2,
        cwd=tmp_path,
    )
    assert fs.load_model(tmp_path / "model.json").labels == ["no", "yes"]


def test_a_word_among_numbers_is_missing_and_counted(model, tmp_path):
    frame = LOANS.astype({"income": str})
    frame.loc[3, "income"] = "unknown"
    frame.to_csv(tmp_path / "rows.csv", index=False)
    counted = fs.predict(model, tmp_path / "rows.csv", tmp_path / "out.csv").stand_ins
    assert counted["missing income"] == counted["unreadable income"] == 1
    blank = LOANS.assign(income=LOANS.income.mask(LOANS.index == 3))
    assert pd.read_csv(tmp_path / "out.csv").decision.tolist() == model.predict(blank).tolist()


def test_values_outside_the_training_range_are_counted_and_a_shifted_column_can_be_allowed(model, tmp_path):
    some = LOANS.assign(income=LOANS.income.where(LOANS.index >= 300, 1e8))
    result = fs.predict(model, some, tmp_path / "out.csv")
    assert 300 <= result.stand_ins["out-of-range income"] < 310 and "outside the range" in result.document().findings[1]
    cents = LOANS.assign(income=LOANS.income * 100)
    with pytest.raises(fs.InputError, match="allow_shift='income'"):
        model.predict(cents)
    assert fs.predict(model, cents, tmp_path / "out.csv", allow_shift="income").stand_ins["out-of-range income"] == 2000


def test_one_wild_training_value_does_not_hide_a_change_of_units():
    wild = LOANS.assign(income=LOANS.income.where(LOANS.index % 500 > 0, 999_999_999.5))
    with pytest.raises(fs.InputError, match="Check the units"):
        fs.mitigate(wild, SPEC, measure="SP", algorithm="Rew").model.predict(LOANS.assign(income=LOANS.income * 100))


PASSED = {
    "phone": ["+447700900001", "007"],
    "rate": ["12%", "1.10"],
    "region": ["NA", " null "],
    "price": ["2.50", "12345678901234567890.12"],
    "until": ["infinity", "31/01/2024"],
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_columns_of_a_csv_file_pass_through_as_they_are_spelled(model, tmp_path, suffix):
    frame = LOANS[:2].drop(columns="applicant_id").assign(**PASSED)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    fs.predict(model, tmp_path / "rows.csv", tmp_path / f"out.{suffix}")
    if suffix == "csv":
        written = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    else:
        written = pd.read_parquet(tmp_path / "out.parquet")
        assert written[["age", "debt_ratio"]].equals(frame[["age", "debt_ratio"]])
    assert written[list(PASSED)].to_dict("list") == PASSED


def test_typed_columns_pass_through_unchanged(model, tmp_path):
    rows = pa.Table.from_pandas(LOANS[:2].drop(columns="applicant_id"))
    rows = rows.append_column("amount", pa.array([Decimal("123456789012345678.90"), None], pa.decimal128(20, 2)))
    rows = rows.append_column("single", pa.array([0.7, np.inf], pa.float32()))
    rows = rows.append_column("tags", pa.array([["a", "b"], []]))
    parquet.write_table(rows, tmp_path / "rows.parquet")
    fs.predict(model, tmp_path / "rows.parquet", tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet", columns=["amount", "single", "tags"]).equals(
        rows.select(["amount", "single", "tags"])
    )


@pytest.mark.parametrize("algorithm", ["TO", "EGR"])
def test_identical_rows_without_an_identifier_get_the_decisions_that_were_reported(algorithm, tmp_path):
    random = np.random.default_rng(0)
    sex = random.choice(["F", "M"], 20_000)
    grade = np.where(
        sex == "F", random.choice(3, len(sex), p=[0.6, 0.3, 0.1]), random.choice(3, len(sex), p=[0.2, 0.3, 0.5])
    )
    frame = pd.DataFrame({"sex": sex, "grade": grade, "degree": random.integers(0, 2, len(sex))})
    frame["hired"] = (random.random(len(sex)) < 0.1 + 0.3 * grade + 0.15 * frame.degree).astype(int)
    roles = fs.Spec(label="hired", favorable=1, protected="sex", privileged={"sex": "M"})
    result = fs.mitigate(frame, roles, measure="SP", algorithm=algorithm, tolerance=0.01)
    chance, decisions = result.model.predict_chance(frame), result.model.predict(frame)
    assert ((chance > 0.01) & (chance < 0.99)).any()
    written, expected = (pd.Series(each).groupby(sex).mean() for each in (decisions, chance))
    assert written.tolist() == pytest.approx(expected.tolist(), abs=0.005)
    assert pytest.approx(result.mitigated.measures["SP"], abs=0.04) == written.F / written.M
    fs.predict(result.model, Cut(frame, [0, 7, 9000]), tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").decision.tolist() == decisions.tolist()
