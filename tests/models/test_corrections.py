"""One of our models that corrects a user's carries that model with it."""

import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import fairast_scale as fs
from fairast_scale.model.export.columns import upstream_matrix
from fairast_scale.model.export.graph import DOUBLE, Graph
from fairast_scale.model.export.trees import forest_scores
from tests.models.lenders import FEATURES, SPEC, applicants, fitted
from tests.models.serve import serve
from tests.models.test_export import cells, check
from tests.models.test_using import opened

ROWS, NEW = applicants(4000, seed=2), applicants(500, seed=3)
NEW.loc[:9, "income"] = np.nan
NEW["city"] = NEW.city.astype(object).where(NEW.index % 50 > 0, "Cusco")


@pytest.fixture(scope="module", params=["lightgbm", "xgboost", "linear pipeline"])
def corrected(request, tmp_path_factory):
    using, path = fitted(request.param), tmp_path_factory.mktemp("corrected") / "model.json"
    model = fs.mitigate(ROWS, SPEC, measure="SP", algorithm="CB", using=using, cutoff=0.5, tolerance=0.15).model
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.save(path)
    assert model.upstream is not None and bool(caught) == (request.param == "linear pipeline")
    return request.param, model, fs.load_model(path, trust=bool(caught))


def test_the_saved_model_needs_only_the_source_columns(corrected):
    _, model, loaded = corrected
    assert set(loaded.columns) == set(FEATURES)
    assert np.array_equal(loaded.predict_score(NEW[FEATURES]), model.predict_score(NEW))
    alone = [loaded.decide(row).score for row in NEW[:60].to_dict("records")]
    assert alone == pytest.approx(model.predict_score(NEW[:60]), abs=1e-12)


def test_reasons_name_source_columns_and_not_the_users_score(corrected, tmp_path):
    _, _, loaded = corrected
    fs.predict(loaded, NEW, tmp_path / "out.parquet", reasons=1)
    found = pd.read_parquet(tmp_path / "out.parquet")
    assert set(found.reason_1[found.decision == 0]) <= set(FEATURES)
    poor = (found.decision == 0) & (found.income < -1.5) & (found.debt < 0.5)
    assert poor.sum() > 10 and (found.reason_1[poor] == "income").mean() > 0.9


def test_a_users_trees_join_the_exported_graph(corrected, tmp_path):
    kind, _, loaded = corrected
    if kind == "linear pipeline":
        with pytest.raises(fs.InputError, match="corrects the scores of your own Pipeline"):
            fs.export(loaded, onnx=tmp_path / "model.onnx")
    else:
        check(loaded, NEW, tmp_path)


@pytest.mark.parametrize(
    "trees",
    [
        lightgbm.LGBMClassifier(n_estimators=20, min_data_per_group=5, cat_smooth=1, n_jobs=1, verbose=-1),
        lightgbm.LGBMClassifier(n_estimators=5, zero_as_missing=True, n_jobs=1, verbose=-1),
        xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1),
    ],
)
def test_exported_trees_split_on_large_sets_of_categories_as_their_library_does(trees, tmp_path):
    codes = np.random.default_rng(0).integers(-1, 70, len(ROWS))
    town = pd.Categorical.from_codes(codes, [f"town {each:02}" for each in range(70)])
    frame = ROWS[["tenure", "branch"]].assign(town=town)
    trees.fit(frame, (np.sin(3.0 * codes) + ROWS.debt + (ROWS.tenure.fillna(9) > 4) * (ROWS.branch == 20)) > 0.3)
    model, graph = opened(trees, frame), Graph()
    raw = forest_scores(model.forest, upstream_matrix(graph, model))
    (tmp_path / "trees.onnx").write_bytes(graph.finish({"score": (raw.then("Sigmoid"), DOUBLE)}, {}))
    served = serve(str(tmp_path / "trees.onnx"), cells(frame))
    assert served["score"] == pytest.approx(trees.predict_proba(frame)[:, 1], abs=1e-6)
