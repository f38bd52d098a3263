"""A user's model scores the table as its own library would."""

import os
import pickle
import re
import sys

import duckdb
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from skops import io as skops

import fairast_scale as fs
from fairast_scale.model.options import UsingOptions
from fairast_scale.model.scored import ScoredTable, load_for
from tests.models.lenders import FEATURES, NUMBERS, SPEC, TRAINING, applicants, columns_of, fitted
from tests.support import Cut

ROWS = applicants(1200)
X, Y = TRAINING[FEATURES], TRAINING.repaid


def opened(using, source=ROWS, spec=SPEC, **options):
    return load_for(fs.read(source), spec, UsingOptions(using=using, **options))


def scores(using, source=ROWS, spec=SPEC, **options):
    table = ScoredTable(fs.read(source), opened(using, source, spec, **options), decides=False, raw=False)
    return table.to_arrow([table.score]).column(0).to_numpy()


def save(kind, path):
    model = fitted(kind)
    if path.suffix == ".txt":
        model.booster_.save_model(path)
    elif path.suffix in (".json", ".ubj"):
        model.save_model(path)
    elif path.suffix == ".skops":
        skops.dump(model, path)
    else:
        joblib.dump(model, path, compress=3 * (path.suffix == ".joblib"))
    return path


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    shuffled = ROWS[ROWS.columns[::-1]]
    shuffled.to_csv(folder / "rows.csv", index=False, na_rep="NA")
    shuffled.astype({"city": object, "branch": int}).to_parquet(folder / "rows.parquet")
    with duckdb.connect(folder / "rows.duckdb") as database:
        database.read_parquet(str(folder / "rows.parquet")).create("rows")
    files = [folder / "rows.csv", folder / "rows.parquet", fs.read(folder / "rows.duckdb", table="rows")]
    return [ROWS, Cut(ROWS, [0, 3, 700]), *files]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("lightgbm", "m.txt"),
        ("lightgbm", "m.pkl"),
        ("xgboost", "m.json"),
        ("xgboost", "m.ubj"),
        ("linear", "m.skops"),
        ("linear pipeline", "m.joblib"),
        ("forest pipeline", "m.skops"),
    ],
)
def test_a_file_scores_every_source_as_the_model_scores_its_dataframe(kind, name, sources, tmp_path):
    expected = fitted(kind).predict_proba(ROWS[columns_of(kind)])[:, 1]
    assert scores(save(kind, tmp_path / name), sources[2], trust=True) == pytest.approx(expected, abs=1e-12)
    for source in sources:
        assert scores(fitted(kind), source) == pytest.approx(expected, abs=1e-12)


def test_a_cluster_scores_the_parts(cluster):
    with cluster.client():
        found = scores(fitted("lightgbm"), Cut(ROWS, [500]))
    assert np.array_equal(found, fitted("lightgbm").predict_proba(ROWS[FEATURES])[:, 1])


def test_a_pipeline_that_needs_category_columns_gets_them(sources):
    model = make_pipeline(lightgbm.LGBMClassifier(n_estimators=5, verbose=-1))
    columns = [*NUMBERS, "city"]
    model.fit(X[columns].set_axis(["income", "zip_score", "debt", "city"], axis=1), Y)
    assert scores(model, sources[2]) == pytest.approx(model.predict_proba(ROWS[columns])[:, 1])


def test_dates_and_codes_of_a_csv_file_reach_a_wrapped_pipeline_as_they_did_in_training(tmp_path):
    def shaped(frame):
        opened = pd.Timestamp("2020-01-01") + pd.to_timedelta((frame.debt * 400).round(), "D")
        return frame.assign(opened=opened, zip="0" + frame.branch.astype(str))

    steps = [("year", FunctionTransformer(year_of), "opened"), ("zip", OneHotEncoder(handle_unknown="ignore"), ["zip"])]
    model = CalibratedClassifierCV(make_pipeline(ColumnTransformer(steps), LogisticRegression()), cv=2)
    model.fit(shaped(X)[["opened", "zip"]], Y)
    shaped(ROWS).to_csv(tmp_path / "rows.csv", index=False)
    expected = model.predict_proba(shaped(ROWS)[["opened", "zip"]])[:, 1]
    assert scores(model, tmp_path / "rows.csv") == pytest.approx(expected)


def year_of(dates):
    return (dates.dt.year - 2020).to_frame()


@pytest.mark.parametrize("selected", [["debt", "income"], [3, 1]])
def test_columns_that_a_pipeline_drops_are_not_needed(selected):
    whole = TRAINING.drop(columns="repaid")
    model = make_pipeline(ColumnTransformer([("n", "passthrough", selected)]), LogisticRegression()).fit(whole, Y)
    assert opened(model).columns == ["income", "debt"]
    assert scores(model, ROWS[["debt", "income"]]) == pytest.approx(model.predict_proba(ROWS[whole.columns])[:, 1])


def test_classes_that_are_words_say_which_way_the_score_runs():
    model = LogisticRegression().fit(X[NUMBERS], np.where(Y, "approved", "denied"))
    roles = fs.Spec(protected="race", favorable="approved")
    with pytest.raises(fs.InputError, match=r"probability of 'denied', the unfavourable class.*lower_is_better"):
        fs.audit(ROWS, roles, using=model, cutoff=0.5)
    with pytest.raises(fs.InputError, match="needs a cut-off"):
        fs.audit(ROWS, roles, using=model)
    groups = fs.audit(ROWS, roles, using=model, cutoff=0.5, lower_is_better=True, search=False).tables[0].groups
    approved = pd.Series(model.predict(ROWS[NUMBERS]) == "approved").groupby(ROWS.race).mean()
    assert {each.values["race"]: each.selection_rate for each in groups} == pytest.approx(approved.to_dict())


def test_an_onnx_pipeline_gets_a_tensor_for_each_column(sources, tmp_path):
    def typed(frame):
        columns = frame[[*NUMBERS, "city", "branch"]].astype({"city": object, "branch": np.int64})
        return columns.fillna({"city": ""}).astype(dict.fromkeys(NUMBERS, np.float32))

    encoders = [("c", OneHotEncoder(), ["city"]), ("b", OneHotEncoder(), ["branch"])]
    model = make_pipeline(ColumnTransformer(encoders, remainder="passthrough"), LogisticRegression()).fit(typed(X), Y)
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, typed(X)[:1]).SerializeToString())
    for source in sources:
        assert scores(tmp_path / "m.onnx", source) == pytest.approx(model.predict_proba(typed(ROWS))[:, 1], abs=1e-5)


def test_a_model_without_column_names_asks_for_them(tmp_path):
    x = X[NUMBERS].to_numpy(np.float32)
    linear, boosted = LogisticRegression().fit(x, Y), lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit(x, Y)
    (tmp_path / "m.onnx").write_bytes(to_onnx(linear, x[:1]).SerializeToString())
    rows = ROWS[NUMBERS].to_numpy()
    expected = [linear.predict_proba(rows)[:, 1], boosted.booster_.predict(rows), linear.predict_proba(rows)[:, 1]]
    for model, own in zip((linear, boosted, tmp_path / "m.onnx"), expected, strict=True):
        with pytest.raises(fs.InputError, match=r"names of its 3 inputs.*using_column"):
            scores(model)
        assert scores(model, using_column=NUMBERS) == pytest.approx(own, abs=1e-5)


def test_lightgbm_categories_find_their_columns_among_ordered_and_declared_ones():
    def shaped(frame):
        grade = pd.Categorical(np.array(list("abcd"))[(frame.debt.abs() * 2).clip(0, 3).astype(int)], ordered=True)
        return frame.assign(flag=frame.income > 0, code=frame.tenure.fillna(9), grade=grade)

    columns = ["flag", "code", "grade", "income", "city"]
    data = lightgbm.Dataset(shaped(X)[columns], Y, categorical_feature=["code", "city"])
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, data, 10)
    assert np.array_equal(scores(booster, shaped(ROWS)), booster.predict(shaped(ROWS)[columns]))


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(n_estimators=15, num_leaves=200, min_child_samples=2, min_data_per_group=5),
        lightgbm.LGBMClassifier(n_estimators=10, zero_as_missing=True),
        lightgbm.LGBMClassifier(n_estimators=10, boosting_type="dart", use_missing=False),
        xgboost.XGBClassifier(n_estimators=10, max_depth=12, enable_categorical=True, max_cat_to_onehot=1),
        xgboost.XGBClassifier(n_estimators=10, gamma=3, enable_categorical=True, num_parallel_tree=2, subsample=0.5),
    ],
)
def test_our_tree_shap_is_the_libraries_own(model):
    rows = ROWS[:200].assign(income=ROWS.income.where(ROWS.debt < 1))
    if isinstance(model, lightgbm.LGBMClassifier):
        booster = model.set_params(verbose=-1, n_jobs=1).fit(X, Y).booster_
        expected = booster.predict(rows[FEATURES], pred_contrib=True)
    else:
        booster = model.set_params(n_jobs=1).fit(X, Y).get_booster()
        expected = booster.predict(xgboost.DMatrix(rows[FEATURES], enable_categorical=True), pred_contribs=True)
    ours, table = opened(model), fs.read(rows).to_arrow()
    assert ours.contributions(table, 0) == pytest.approx(expected[:, :-1], abs=2e-5)
    assert ours.raw_scores(table) == pytest.approx(expected.sum(axis=1), abs=2e-5)


def test_sampled_values_approach_exact_shapley_values():
    model, rows = fitted("forest pipeline"), ROWS[:40]
    coded = rows[FEATURES].assign(city=rows.city.cat.codes, branch=rows.branch.cat.codes)

    def predict(x):
        frame = pd.DataFrame(x, columns=FEATURES)
        decoded = {
            name: pd.Categorical.from_codes(frame[name].astype(int), dtype=rows[name].dtype) for name in FEATURES[4:]
        }
        return model.predict_proba(frame.assign(**decoded))[:, 1]

    exact = shap.KernelExplainer(predict, coded.to_numpy()).shap_values(coded.to_numpy(), silent=True)
    ours, table = opened(model), fs.read(rows).to_arrow()
    found = np.mean([ours.contributions(table, seed) for seed in range(10)], axis=0)
    assert np.abs(found - exact).mean() < 0.15 * np.abs(exact).mean()


def test_early_stopping_keeps_only_the_best_trees(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=60, early_stopping_rounds=5, learning_rate=0.8, n_jobs=1)
    model.fit(X[NUMBERS], Y, eval_set=[(ROWS[NUMBERS], ROWS.repaid)], verbose=False).save_model(tmp_path / "m.json")
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    assert np.array_equal(scores(tmp_path / "m.json"), model.predict_proba(ROWS[NUMBERS])[:, 1])


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    ("name", "protocol"), [("m.pkl", 5), ("m.pkl", 0), ("m.txt", 5), ("m.json", 0), ("m.skops", 2)]
)
def test_a_pickle_under_any_name_is_not_opened_without_trust(tmp_path, name, protocol):
    (tmp_path / name).write_bytes(pickle.dumps(MakesAFolder(tmp_path / "ran"), protocol))
    with pytest.raises(fs.InputError, match="trust"):
        scores(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_skops_file_with_unknown_types_needs_trust(tmp_path):
    with pytest.raises(fs.InputError, match=r"not trusted.*LGBMClassifier.*trust"):
        scores(save("lightgbm", tmp_path / "m.skops"))


@pytest.mark.parametrize(
    ("kind", "name"),
    [("lightgbm", "m.txt"), ("xgboost", "m.json"), ("xgboost", "m.ubj"), ("linear", "m.skops"), ("linear", "m.pkl")],
)
@pytest.mark.parametrize("share", [0.3, 0.995])
def test_a_truncated_file_is_refused(kind, name, share, tmp_path):
    content = save(kind, tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(fs.InputError, match="truncated or damaged"):
        scores(tmp_path / name, trust=True)


@pytest.mark.parametrize(
    ("kind", "name", "before", "after"),
    [
        ("lightgbm", "m.txt", rb"left_child=\d", b"left_child=0"),
        ("lightgbm", "m.txt", rb"split_feature=\d", b"split_feature=9"),
        ("lightgbm", "m.txt", rb"(?s)Tree=3\n.*Tree=5\n", b"Tree=5\n"),
        ("xgboost", "m.json", rb'"left_children":\[1', b'"left_children":[900000000'),
        ("xgboost", "m.ubj", rb"base_weights\[\$d#L\x00{5}", b"base_weights[$d#L\x00\x00\x00\x00\x09"),
    ],
)
def test_a_file_that_could_crash_its_library_is_refused(kind, name, before, after, tmp_path):
    path = save(kind, tmp_path / name)
    path.write_bytes(re.sub(before, after, path.read_bytes(), count=1))
    with pytest.raises(fs.InputError, match="truncated or damaged"):
        scores(path)


def test_a_lightgbm_file_with_windows_line_ends_opens(tmp_path):
    path = save("lightgbm", tmp_path / "m.txt")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert np.array_equal(scores(path), scores(fitted("lightgbm")))


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b'{"weights": [1]}', bytes(range(256))])
def test_an_unknown_file_is_refused(content, tmp_path):
    (tmp_path / "m.bin").write_bytes(content)
    with pytest.raises(fs.InputError, match="not a model file"):
        scores(tmp_path / "m.bin")


@pytest.mark.parametrize(
    ("model", "target", "cause"),
    [
        (LinearRegression(), Y, "regressor"),
        (lightgbm.LGBMRegressor(n_estimators=2, verbose=-1), Y, "regressor"),
        (xgboost.XGBRegressor(n_estimators=2), Y, "regressor"),
        (LogisticRegression(), TRAINING.branch.cat.codes, "multi-class model, with 3"),
        (lightgbm.LGBMClassifier(n_estimators=2, verbose=-1), TRAINING.branch.cat.codes, "multi-class model, with 3"),
        (xgboost.XGBClassifier(n_estimators=2), TRAINING.branch.cat.codes, "multi-class model, with 3"),
    ],
)
def test_only_a_binary_classifier_will_do(model, target, cause, tmp_path):
    with pytest.raises(fs.InputError, match=cause):
        scores(model.fit(X[NUMBERS], target))
    if type(model).__module__.startswith("sklearn"):
        (tmp_path / "m.onnx").write_bytes(to_onnx(model, X[NUMBERS].to_numpy(np.float32)).SerializeToString())
        with pytest.raises(fs.InputError, match=cause):
            scores(tmp_path / "m.onnx", using_column=NUMBERS)


@pytest.mark.parametrize(
    ("using", "rows", "cause"),
    [
        ("lightgbm", ROWS.drop(columns=["debt", "city"]), "lacks: 'debt', 'city'"),
        ("linear pipeline", ROWS.drop(columns="debt"), "lacks: 'debt'"),
        ("xgboost", ROWS.assign(city=ROWS.city.str.upper()), "'city', the model knows only 0"),
        ("lightgbm", ROWS.assign(debt=["high", *ROWS.debt[1:].astype(str)]), "'debt' must hold numbers"),
        ("linear", ROWS.assign(debt=ROWS.tenure), "cannot score these rows.*NaN"),
    ],
)
def test_a_table_that_does_not_fit_the_model_is_refused(using, rows, cause):
    with pytest.raises(fs.InputError, match=cause):
        scores(fitted(using), rows)


def test_an_unfitted_model_is_refused():
    with pytest.raises(fs.InputError, match="not been fitted"):
        scores(LogisticRegression())


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = save("xgboost", tmp_path / "m.json")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(fs.InputError, match="pip install 'xgboost'"):
        scores(path)
