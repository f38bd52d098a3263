"""Under onnxruntime, an exported model decides as `predict` does."""

import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pytest
from sklearn.naive_bayes import GaussianNB

import fairast_scale as fs
from fairast_scale.algorithms.registry import installed
from fairast_scale.model.export.rules import RULES
from tests.models import serve
from tests.selection.loans import SPEC, loans, spec

FOLDER = Path(__file__).parent
LOANS = loans(1500)


def awkward(rows=600):
    """New rows with missing, infinite, far-off, unseen and differently spelled values."""
    frame = loans(rows, seed=5, decisions=True).astype({"homeowner": float, "credit_score": float, "age": float})
    frame = frame.astype(dict.fromkeys(["sex", "purpose", "employment", "ethnicity"], object))
    odd = {
        "income": [np.nan, np.inf, -np.inf, 1e12],
        "credit_score": [np.nan, -1, 0],
        "age": [np.nan, 40, 120],
        "homeowner": [np.nan, 2],
        "sex": [None, "X", " f ", "m", "Declined"],
        "purpose": [None, "boat", " CAR", "Home ", "?", "car|home"],
        "employment": [None, "", "PART_TIME"],
    }
    random = np.random.default_rng(0)
    for column, values in odd.items():
        frame.loc[random.choice(rows, 10 * len(values), replace=False), column] = values * 10
    return frame


def cells(frame):
    return pa.Table.from_pandas(frame).to_pydict()


def check(model, frame, tmp_path, outputs=("score", "favorable")):
    fs.export(model, onnx=tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    agree(model, frame, serve.serve(str(tmp_path / "model.onnx"), cells(frame)), outputs)


def agree(model, frame, served, outputs=("score", "favorable")):
    assert tuple(served) == outputs
    assert served[outputs[0]] == pytest.approx(model.predict_score(frame), abs=1e-9)
    assert served[outputs[1]] == (model.predict(frame) == model.labels[1]).tolist()


def test_every_deterministic_algorithm_has_a_graph():
    assert {each.card.code for each in installed() if not each.card.randomised} == RULES.keys() - {"baseline"}


def test_saved_models_decide_the_same_in_a_process_without_this_package(tmp_path):
    models = {
        str(tmp_path / f"{path.parent.name}-{path.stem}.onnx"): fs.load_model(path)
        for path in FOLDER.glob("format-*/*.json")
    }
    models = {path: model for path, model in models.items() if not model.randomised}
    frame = awkward()
    for path, model in models.items():
        fs.export(model, onnx=path)
    python = os.environ.get("FAIRAST_SERVING_PYTHON", sys.executable)
    command = [python, "-I", serve.__file__, *models]
    served = json.loads(
        subprocess.run(command, input=json.dumps(cells(frame)), stdout=subprocess.PIPE, text=True, check=True).stdout
    )
    assert {model.rule.algorithm.card.code for model in models.values()} >= RULES.keys() - {"baseline"}
    for path, model in models.items():
        agree(model, frame, served[path], tuple(served[path]))


@pytest.mark.parametrize("algorithm", ["Rew", "CR", "DIR", "ROC"])
def test_boosted_models_with_bins_codes_and_several_protected_columns(algorithm, tmp_path):
    protected = ["sex"] if algorithm == "DIR" else ["sex", "age"]
    roles = spec(
        protected=protected, privileged=[], bins={"age": 40, "debt_ratio": [0.2, 0.4]}, missing="credit_score=-1"
    )
    check(fs.mitigate(LOANS, roles, measure="SP", algorithm=algorithm, model="boosting").model, awkward(), tmp_path)


def test_the_thesis_encoding(tmp_path):
    check(fs.mitigate(LOANS, SPEC, measure="SP", algorithm="Rew", protocol="thesis").model, awkward(), tmp_path)


def test_categories_that_are_accented_signs_or_numbers(tmp_path):
    names = ["São Paulo", "a.b (c)*", "İzmir", "1", "2.5", "x\\y", None]

    def shaped(frame, seed):
        random = np.random.default_rng(seed)
        town = np.where(frame.repaid == "yes", random.choice(names, len(frame)), random.choice(names[::2], len(frame)))
        return frame.assign(town=town, plan=random.choice([0.7, 2, 30], len(frame)), score=frame.debt_ratio)

    model = fs.mitigate(shaped(LOANS, 0), spec(categorical="plan"), measure="SP", algorithm="Rew").model
    frame = shaped(awkward(), 1)
    frame.loc[:5, "town"] = ["SÃO PAULO", unicodedata.normalize("NFD", "São Paulo"), "1.0", "2.50", "aXb (c)", "TRUE"]
    frame.loc[:1, "plan"] = [np.nan, 3]
    check(model, frame, tmp_path, ("decision_score", "favorable"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"algorithm": "TO"}, "random draw"), ({"algorithm": "Rew", "model": GaussianNB()}, "GaussianNB")],
)
def test_a_model_that_cannot_be_exported_says_why(options, cause, tmp_path):
    with pytest.raises(fs.InputError, match=cause):
        fs.export(fs.mitigate(LOANS, SPEC, measure="SP", **options).model, onnx=tmp_path / "model.onnx")
    assert not os.listdir(tmp_path)


def test_an_exported_model_can_be_audited(tmp_path):
    from tests.models.test_using import scores

    model = fs.load_model(FOLDER / "format-1" / "Rew.json")
    fs.export(model, onnx=tmp_path / "model.onnx")
    frame = loans(300)
    assert scores(tmp_path / "model.onnx", frame, SPEC) == pytest.approx(model.predict_score(frame))
