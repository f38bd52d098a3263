import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairast_scale as fs
from fairast_scale.algorithms.registry import CATALOGUE
from tests.selection.loans import SPEC, loans, spec
from tests.support import fairast, need

FIXTURES = sorted(Path(__file__).parent.glob("format-*/*.json"))
LOANS = loans(1500)
GROUPS = spec(protected=["sex", "homeowner"], privileged=[])

# Run with nothing on PATH, from a folder that cannot be written: case 22.
RELOAD = """
import json, sys, pandas as pd, fairast_scale as fs
rows = pd.read_parquet(sys.argv[1]).sample(frac=1, random_state=1)
decisions = {}
for path in sys.argv[2:]:
    model = fs.load_model(path)
    batches = [pd.Series(model.predict(rows[at : at + 70]), rows.index[at : at + 70]) for at in range(0, len(rows), 70)]
    decisions[path] = pd.concat(batches).sort_index().tolist()
print(json.dumps(decisions))
assert not {"tensorflow", "sklearn", "fairlearn"} & set(sys.modules)
"""


def test_every_saved_model_decides_the_same_in_a_new_process(tmp_path, monkeypatch):
    need(find_spec("tensorflow"), "tensorflow is not installed")
    unseen, expected, locked = loans(200, seed=9), {}, tmp_path / "locked"
    unseen.to_parquet(tmp_path / "unseen.parquet")
    locked.mkdir(mode=0o555)
    monkeypatch.chdir(locked)
    monkeypatch.setenv("PATH", "")
    fits = [{"algorithm": each} for each in CATALOGUE] + [{"algorithm": "TO", "protocol": "thesis"}]
    for at, options in enumerate([*fits, {"algorithm": "EOP", "model": "boosting"}]):
        model, path = fs.mitigate(LOANS, GROUPS, measure="SP", **options).model, str(tmp_path / f"{at}.json")
        model.save(path)
        expected[path] = model.predict(unseen).tolist()
    command = [sys.executable, "-c", RELOAD, tmp_path / "unseen.parquet", *expected]
    assert json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) == expected
    assert not os.listdir(locked)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_saved_models_still_decide_as_they_did(path):
    """These files stand for users' saved models. Never regenerate them."""
    rows = pd.read_csv(path.parent / "decisions.csv")
    model = fs.load_model(path)
    assert model.predict(rows).tolist() == rows[path.stem].tolist()
    assert model.predict(rows.drop(columns="applicant_id")).tolist() == rows[f"{path.stem} without id"].tolist()


def test_there_is_a_fixture_for_every_algorithm():
    assert {path.stem for path in FIXTURES if path.parent.name == "format-2"} >= {each.card.code for each in CATALOGUE}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    fs.mitigate(LOANS, SPEC, measure="SP", algorithm="TO").model.save(folder / "model.json")
    LOANS.to_parquet(folder / "loans.parquet")
    return folder


def test_the_file_carries_its_version_spec_and_results(saved):
    document = json.loads((saved / "model.json").read_text())
    about = document["model"]["about"]
    assert document["format_version"] == 2 and about["settings"]["label"] == "repaid"
    assert about["baseline"]["SP"] < about["measures"]["SP"]
    assert (saved / "model.json").stat().st_size < 12_000


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2].encode(), "truncated"),
        (lambda text: b"\x80\x04cos\nsystem\n.", "not a fairast model"),
        (lambda text: b'{"weights": [1, 2]}', "not a fairast model"),
        (lambda text: text.replace('"format_version": 2', '"format_version": 3').encode(), "newer release"),
        (lambda text: text.replace('"seed": 0', '"seed": 1').encode(), "checksum"),
    ],
)
def test_a_bad_model_file_is_refused_and_leaves_no_output(saved, tmp_path, damage, cause):
    (tmp_path / "bad").write_bytes(damage((saved / "model.json").read_text()))
    done = fairast("predict", tmp_path / "bad", saved / "loans.parquet", "--output", tmp_path / "out.csv", expect=2)
    assert cause in done.stderr
    assert os.listdir(tmp_path) == ["bad"]


class Unlisted(GaussianNB):
    pass


def test_a_users_classifier_goes_through_skops_and_needs_trust(tmp_path):
    model = fs.mitigate(LOANS, SPEC, measure="SP", algorithm="ROC", model=Unlisted()).model
    with pytest.warns(UserWarning, match="skops"):
        model.save(tmp_path / "model.json")
    with pytest.raises(fs.InputError, match=r"Unlisted.*trust"):
        fs.load_model(tmp_path / "model.json")
    loaded = fs.load_model(tmp_path / "model.json", trust=(f"{Unlisted.__module__}.Unlisted",))
    assert np.array_equal(loaded.predict(LOANS), model.predict(LOANS))


def customers(rows=6000, people=1200, seed=0):
    """Loans of repeat customers, some of them frequent."""
    random, frame = np.random.default_rng(seed), loans(rows)
    who = np.minimum(random.zipf(1.3, rows), people) * 7919 % people
    who = np.where(random.random(rows) < 0.5, who, random.integers(0, people, rows))
    return frame.assign(customer=who, sex=np.where(who % 2, "F", "M"))


def saved_text(frame, roles, tmp_path, **options):
    fs.mitigate(frame, roles, measure="SP", **{"algorithm": "Rew", **options}).model.save(tmp_path / "model.json")
    return (tmp_path / "model.json").read_text().lower()


@pytest.mark.parametrize("protocol", ["standard", "thesis"])
@pytest.mark.parametrize(("spelling", "identified"), [("person{}@example.org", False), ("person{}", True)])
def test_no_repeat_customer_is_named_in_a_model(spelling, identified, protocol, tmp_path):
    frame = customers()
    frame["contact"] = frame.customer.map(spelling.format)
    roles = spec(feature="contact", id="customer", exclude="applicant_id") if identified else spec(feature="contact")
    assert "person" not in saved_text(frame, roles, tmp_path, protocol=protocol)


def test_names_are_not_stored_even_without_an_identifier(tmp_path):
    who = np.arange(len(LOANS)) % 60
    frame = LOANS.assign(name=[f"person {each}" for each in who], sex=np.where(who % 2, "F", "M"), office=who // 2)
    text = saved_text(frame.assign(office="office " + frame.office.astype(str)), spec(feature="name"), tmp_path)
    assert "person" not in text and "office 17" in text


@pytest.mark.parametrize("options", [{}, {"algorithm": "TO"}, {"protocol": "thesis"}])
def test_rare_categories_groups_and_exact_extremes_are_not_stored(options, tmp_path):
    frame = LOANS.astype({"purpose": str, "sex": str}).assign(note="none")
    frame.loc[:3, ["purpose", "sex", "note"]] = ["yacht", "two-spirit", "flagged"]
    frame.loc[:3, "income"] = 1_234_567.89
    text = saved_text(frame, SPEC, tmp_path, **options)
    assert [
        each for each in ("yacht", "two-spirit", "flagged", "1234567.89", str(frame.income.min())) if each in text
    ] == []
    model = fs.load_model(tmp_path / "model.json")
    fitted = fs.mitigate(frame, SPEC, measure="SP", **{"algorithm": "Rew", **options}).model
    assert np.array_equal(model.predict_chance(frame), fitted.predict_chance(frame))


def test_a_users_pipeline_gets_its_own_columns_and_survives_the_file(tmp_path):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = [("n", numbers, ["credit_score", "years_employed", "homeowner"]), ("c", OneHotEncoder(), ["employment"])]
    pipeline = make_pipeline(ColumnTransformer(steps), LogisticRegression())
    model = fs.mitigate(LOANS, SPEC, measure="SP", algorithm="ROC", model=pipeline).model
    own = model.rule.state["model"]["estimator"]
    complete = LOANS[LOANS.credit_score.between(600, 750) & (LOANS.years_employed < 20)]
    assert model.predict_score(complete) == pytest.approx(own.predict_proba(complete[model.columns[:-1]])[:, 1])
    with pytest.warns(UserWarning, match="skops"):
        model.save(tmp_path / "model.json")
    assert np.array_equal(fs.load_model(tmp_path / "model.json", trust=True).predict(LOANS), model.predict(LOANS))
