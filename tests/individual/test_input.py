"""The command line, bad input and degenerate tables."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import fairast_scale as fs
from fairast_scale.synthetic import lending_table
from tests.support import ROOT, Cut, fairast, fairast_json

SPEC = fs.Spec(label="y", favorable=1, protected="g")
SMALL = pd.DataFrame({"x": [0.0, 1.0, 3.0, 10.0], "g": list("abab"), "y": [1, 0, 1, 0]})


def test_the_command_line_measures_decisions_and_takes_its_scaling_back(tmp_path):
    parquet.write_table(lending_table(1000, decisions=True), source := tmp_path / "loans.parquet")
    command = ["individual", source, "--decision", "approved", "--favorable", "yes", "--protected", "sex"]
    command += ["--exclude", "score", "--exclude", "repaid"]
    first = fairast_json(*command, "--relabel", tmp_path / "fair.csv")
    assert first["indfair"] == pytest.approx(1 - first["pairs"]["mixed"] / sum(first["pairs"].values()))
    written = pd.read_csv(tmp_path / "fair.csv")
    assert (written.approved != pd.read_parquet(source).approved).sum() == first["relabelled"] > 0
    assert {"score", "repaid"} < set(written)
    shown = fairast(*command, "--radius", first["radius"], "--scaling", json.dumps(first["scaling"]), "--evidence", 2)
    assert f"Of {sum(first['pairs'].values()):,} pairs" in shown.stdout
    assert "--radius must be a finite number" in fairast(*command, "--radius", "-1", expect=2).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radius": -0.1}, "radius. must be"),
        ({"radius": float("nan")}, "radius. must be"),
        ({"radius": "inf"}, "radius. must be"),
        ({"space": "feature"}, "Did you mean 'features'"),
        ({"evidence": 10**6}, "at most 1,000"),
        ({"decision": "g"}, "both the decision and a protected"),
        ({"decision": "z"}, "no column 'z'"),
        ({"scaling": "[1"}, "JSON object"),
        ({"scaling": {"x": {"low": 2, "high": 1}}}, "column 'x'"),
        ({"scaling": {"x": {"low": "0", "high": 1}}}, "column 'x'"),
        ({"scaling": {"x": {"low": 0}}}, "column 'x'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.individual_fairness(SMALL, SPEC, **options)


@pytest.mark.parametrize(
    ("source", "spec", "options", "message"),
    [
        (SMALL.drop(columns="x"), SPEC, {}, "no usable feature"),
        (SMALL.assign(x=np.nan), SPEC, {}, "no usable feature.*x .always missing"),
        (SMALL[:0], SPEC, {}, "no rows"),
        (SMALL.assign(y=np.nan), SPEC, {}, "only missing values"),
        (SMALL.assign(y=[0, 1, 2, 1]), SPEC, {}, "ambiguous"),
        (SMALL, fs.Spec(protected="g"), {}, "label.* or .*decision"),
        (SMALL, fs.Spec(label="y", favorable=1), {"space": "transformed"}, "Name a column with .protected"),
        (Cut(SMALL, ordered=False), SPEC, {"evidence": 1}, "Pass .id"),
    ],
)
def test_unusable_tables_are_refused_and_nothing_is_written(source, spec, options, message, tmp_path):
    with pytest.raises(fs.InputError, match=message):
        fs.individual_fairness(source, spec, relabel=tmp_path / "out.csv", **options)
    assert not list(tmp_path.iterdir())


def test_relabelling_never_replaces_its_source(tmp_path):
    SMALL.to_csv(source := tmp_path / "rows.csv", index=False)
    with pytest.raises(fs.InputError, match="would change the source"):
        fs.individual_fairness(source, SPEC, relabel=source)


@pytest.mark.parametrize(
    "labels",
    [
        pa.array([True, True, False]),
        pa.array([2.0, 2.0, 0.0]),
        pa.array([2, 2, 1], pa.int8()),
        pa.array(["1", "1", "0"], pa.large_string()),
        pa.array(["Yes", "Yes", "No"]).dictionary_encode(),
    ],
)
def test_relabelling_writes_the_users_own_values(labels, tmp_path):
    good = labels[0].as_py()
    rows = pa.table({"x": [1, 1, 1], "y": labels})
    fs.individual_fairness(rows, fs.Spec(label="y", favorable=good), relabel=tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet")["y"].to_pylist() == [good] * 3


def test_no_similar_pairs_is_undefined_and_suggests_a_radius_that_finds_some():
    result = fs.individual_fairness(SMALL, SPEC, radius=0.01)
    assert result.to_dict()["indfair"] is None
    assert "Try --radius" in str(result)
    assert fs.individual_fairness(SMALL, SPEC, radius=result.suggested_radius).pairs.total > 0


def test_evidence_numbers_the_rows_of_a_table_without_an_identifier():
    [pair] = fs.individual_fairness(Cut(SMALL, [1]), SPEC, evidence=1).evidence
    assert (pair.favorable.id, pair.unfavorable.id, pair.unfavorable.group, pair.distance) == (1, 2, {"g": "b"}, 0.1)


def test_identical_rows_are_all_similar():
    n = 300_000
    same = fs.individual_fairness(pd.DataFrame({"x": np.ones(n), "g": "a", "y": 1}), SPEC)
    assert (same.radius, same.pairs.both_favorable, same.indfair, same.consistency) == (0, n * (n - 1) // 2, 1, 1)
    split = fs.individual_fairness(pd.DataFrame({"x": np.ones(n), "g": "a", "y": np.arange(n) % 2}), SPEC, evidence=3)
    assert (split.pairs.mixed, split.relabelled, len(split.evidence)) == (n * n // 4, n // 2, 3)


def test_one_row_has_no_measures():
    result = fs.individual_fairness(SMALL[:1], SPEC)
    assert [result.to_dict()[key] for key in ("indfair", "consistency", "relabelled")] == [None, None, 0]
    assert "undefined" in str(result)


def test_missing_and_infinite_numbers_are_counted():
    notes = fs.individual_fairness(SMALL.assign(x=[0, np.inf, 2, np.nan]), SPEC).notes
    assert [note.split()[0] for note in notes if "x (1 row)" in note] == ["Missing", "Infinite"]


def test_spellings_of_a_category_are_one():
    frame = pd.DataFrame({"job": ["Chef", " chef", "?", None, "NA"], "g": "a", "y": [1, 0, 1, 1, 1]})
    pairs = fs.individual_fairness(frame, SPEC, radius=0).pairs
    assert (pairs.mixed, pairs.both_favorable) == (1, 1)


@pytest.mark.parametrize("home_is_writable", [True, False])
def test_kernels_run_from_an_install_that_cannot_be_written(home_is_writable, tmp_path):
    # A file in a folder's place stops root too, as permissions would not.
    shutil.copytree(ROOT / "fairast_scale", tmp_path / "fairast_scale", ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "fairast_scale/neighbors/__pycache__").touch()
    cache = tmp_path / "cache" if home_is_writable else blocked
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    code = "import numpy; from fairast_scale.neighbors import tree; print(tree.occupied(numpy.array([[0, 3]]), 0))"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "7\n", done.stderr
    assert bool(list(tmp_path.rglob("*.nbi"))) == home_is_writable


def test_a_group_on_both_sides_is_refused():
    frame = pd.DataFrame({"g": list("aabb"), "x": [1.5, 2.5, 1.5, 4.5], "y": [1, 0, 1, 0]})
    spec = fs.Spec(label="y", favorable=1, protected="g", privileged="g=a", unprivileged="g=a")
    with pytest.raises(fs.InputError, match="g=a cannot be on both sides"):
        fs.individual_fairness(frame, spec)


def test_the_chart_shows_percentages_and_explains_its_line():
    frame = pd.DataFrame({"g": list("abab"), "x": [1.5, 1.5, 4.5, 4.5], "y": [1, 0, 1, 0]})
    page = fs.individual_fairness(frame, fs.Spec(label="y", favorable=1, protected="g")).to_html()
    assert "At the dashed line" in page
    assert "%</text>" in page
