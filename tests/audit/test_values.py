"""How cells are read as groups: single precision, non-answers and codes for 'missing'."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_scale.schema.features import Feature
from fairast_scale.schema.levels import LevelReader
from fairast_scale.training.people import ScoreRule
from tests.audit.frames import assert_close, audit, groups
from tests.support import Cut


@pytest.mark.parametrize("spec", [{}, {"bins": {"g": [0.1, 0.7]}}, {"missing": ["g=-99.9"]}])
def test_single_precision_groups_are_those_of_double_precision(spec):
    cells = [0.1, 0.7, 0.7, 0.3, -99.9, 0.9]
    single, double = (audit({"g": np.array(cells, kind), "d": [1, 0] * 3}, spec) for kind in ("f4", "f8"))
    assert list(groups(single)) == list(groups(double))
    assert_close(single["tables"], double["tables"])


def test_a_single_precision_feature_meets_its_cut_off_and_its_code_for_missing():
    rows = pa.table({"s": np.float32([0.7, 0.6, -99.9])})
    reader = LevelReader("s", missing=("-99.9", "1e+99"))
    assert ScoreRule(Feature(reader, True), 0.7, False).encode(rows).tolist() == [1, 0, -1]
    assert Feature(reader, False, True).read(rows).to_pylist() == ["0.7", "0.6", None]


def with_groups(*values):
    return audit({"g": list(values), "d": [1] * len(values)})


@pytest.mark.parametrize(
    "value",
    [
        "nan",
        "-",
        "Did not self-identify",
        "Not Identified",
        "Did not answer",
        "No co-applicant",
        "Unknown/Other",
        "I don\u2019t wish to answer",
    ],
)
def test_a_non_answer_is_unknown(value):
    assert list(groups(with_groups("a", "b", value))) == ["a", "b", None]


@pytest.mark.parametrize("value", ["Other", "None", "Does not identify as Hispanic", "Not identified as disabled"])
def test_an_answer_is_a_group(value):
    assert value in groups(with_groups("yes", "no", value))


@pytest.mark.parametrize(
    ("others", "is_group"), [(["White", "Black"], True), (["F", "M", "Other"], False), (["Yes", "No", "-"], False)]
)
def test_na_is_a_group_with_a_note_unless_it_can_only_be_a_blank(others, is_group):
    result = with_groups(*others, "NA")
    assert ("NA" in groups(result)) == any("--missing 'g=NA'" in note for note in result["notes"]) == is_group
    assert (None in groups(result)) != is_group


AGES = pd.DataFrame({"g": [20, 30, 50, 97, 8888, 9999, 9999, -999], "d": [1, 0] * 4})


def suspected(source, **spec):
    notes = audit(source, {"bins": {"g": [25, 40]}, **spec})["notes"]
    return [note.partition(" lies far beyond")[0] for note in notes if "far beyond" in note]


def test_codes_far_beyond_a_binned_column_get_the_same_note_from_any_source(tmp_path):
    expected = [f"In column 'g', {each}" for each in ("-999 (1 rows)", "8888 (1 rows)", "9999 (2 rows)")]
    with duckdb.connect(tmp_path / "ages.duckdb") as database:
        database.from_df(AGES).create("ages")
    counted = fs.read(f"duckdb:///{tmp_path}/ages.duckdb", table="ages")
    assert suspected(AGES) == suspected(Cut(AGES, [3, 3, 6])) == suspected(counted) == expected
    assert suspected(AGES, missing=["g=-999", "g=8888"]) == expected[2:]
    binned = groups(audit(AGES, {"bins": {"g": [25, 40]}}))
    assert {name: group["rows"] for name, group in binned.items()} == {"<25": 2, "25 to <40": 1, ">=40": 5}


def test_a_number_among_its_like_is_not_taken_for_a_code():
    assert suspected(AGES.assign(g=[20, 300, 999, 4000, 8888, 9999, 12_000, np.inf])) == []
    assert suspected(AGES.assign(g=[20, 300, 999, 4000, 8888, 9999, 5000, 10**6])) == []


@pytest.mark.parametrize(("others", "condition"), [(["1", "2"], "k is missing"), (["EU", "US"], "k=NA")])
def test_na_among_numeric_codes_is_missing_in_a_subgroup(others, condition):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(["a", "b"], 6000), "k": rng.choice([*others, "NA"], 6000)})
    frame["d"] = rng.random(6000) < np.where((frame.g == "a") & (frame.k == "NA"), 0.1, 0.7)
    assert audit(frame, {"categorical": "k"}, search=True)["subgroups"][0]["conditions"] == [condition]
