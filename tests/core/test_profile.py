import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs
from tests.support import Cut, fairast, fairast_json

SPEC = fs.Spec(label="y", favorable=1, protected="g")
CORNERS = pd.DataFrame({"g": list("aabb"), "y": [1, 0, 1, 0]})

ROW = st.fixed_dictionaries(
    {
        "g": st.sampled_from(["a", "b", "c", None]),
        "y": st.sampled_from([0, 1, None]),
        "whole": st.none() | st.integers(-(2**63), 2**63 - 1) | st.integers(2**60, 2**60 + 3),
        "real": st.floats() | st.sampled_from([0.0, -0.0]),
        "word": st.none() | st.text("xyzé", min_size=1, max_size=20),
    }
)


@given(rows=st.lists(ROW, min_size=1, max_size=60), data=st.data())
def test_counts_match_pandas_under_any_partitioning(rows, data):
    whole = pd.array([None] * 4 + [row["whole"] for row in rows], "Int64")
    frame = pd.concat([CORNERS, pd.DataFrame(rows)], ignore_index=True).assign(whole=whole)
    frame = frame.astype({"y": "Int64", "word": "string"})
    result = fs.profile(Cut(frame, data.draw(st.lists(st.integers(0, len(frame)), max_size=20))), SPEC)
    assert {name: (each.unique, each.missing) for name, each in result.columns.items()} == {
        name: (len(set(frame[name].dropna().tolist())), frame[name].isna().sum()) for name in frame
    }
    labelled = frame.dropna(subset="y").fillna({"g": "unknown"}).groupby("g").y
    found = {each.values["g"] or "unknown": (each.rows, each.base_rate) for each in result.groups if each.rows}
    assert found == {name: (len(labels), pytest.approx(labels.mean())) for name, labels in labelled}
    assert result.rows == len(frame) == result.rows_used + result.excluded.get("missing label", 0)
    assert result.cartesian_size == math.prod(frame[name].nunique() or 1 for name in ("g", "y", *result.features))


@pytest.mark.filterwarnings("ignore:Sending large graph")  # The table is in memory, and large enough to shuffle.
def test_distinct_values_are_counted_across_worker_processes(cluster):
    rng = np.random.default_rng(0)
    frame = pd.concat([CORNERS] * 5000).assign(n=rng.integers(0, 9000, 20_000))
    frame["text"] = "row " + frame.n.astype(str)
    with cluster.client():
        columns = fs.profile(Cut(frame, range(0, 20_000, 1000)), SPEC).columns
    assert columns["n"].unique == columns["text"].unique == frame.n.nunique()


def test_markers_are_missing_among_numbers_but_not_among_words():
    """Case 25."""
    frame = pd.concat([CORNERS] * 2).assign(n=["1", "?", "NA", "n/a", "2.5", "1.0", " 3", "4"], region=["NA", "EU"] * 4)
    columns = fs.profile(Cut(frame, [1, 4]), SPEC).to_dict()["columns"]
    assert columns["n"] == {"kind": "numerical", "unique": 4, "missing": 3}
    assert columns["region"] == {"kind": "categorical", "unique": 2, "missing": 0}


def test_a_salary_is_a_feature_and_an_id_is_not():
    """Case 30."""
    rng = np.random.default_rng(0)
    frame = pd.concat([CORNERS] * 15, ignore_index=True).assign(
        salary=rng.choice(np.arange(30_000, 90_000), 60, replace=False),
        employee_id=rng.choice(10**6, 60, replace=False),
        badge=np.arange(500, 560),
        email=[f"{at}@example.com" for at in range(60)],
        paid=rng.random(60),
    )
    assert fs.profile(frame, SPEC).features == ("salary", "paid")
    assert fs.profile(frame, fs.Spec(**{**SPEC.to_dict(), "feature": "badge", "exclude": "pa*"})).features == (
        "salary",
        "badge",
    )


def test_bins_spellings_and_non_answers_form_the_groups():
    frame = pd.DataFrame(
        {
            "sex": ["F", "f ", "M", "M", "Prefer not to say", "F"],
            "age": [24, 25, 39.9, 40, 30, -1],
            "y": ["Yes", "no", "yes", "YES", "no", "no"],
        }
    )
    roles = fs.Spec(
        label="y", favorable="yes", protected=["sex", "age"], bins="age=25,40", missing="age=-1", privileged="sex=m"
    )
    result = fs.profile(frame, roles)
    assert [(*each.values.values(), each.side) for each in result.groups] == [
        ("F", "<25", "unprivileged"),
        ("F", "25 to <40", "unprivileged"),
        ("F", None, None),
        ("M", "25 to <40", "privileged"),
        ("M", ">=40", "privileged"),
        (None, "25 to <40", None),
    ]
    assert result.disparate_impact == 0.5
    assert any("'Prefer not to say' (1 rows)" in note for note in result.notes)


def test_values_with_commas_stay_apart():
    """Case 9."""
    frame = pd.DataFrame({"p": ["a,b", "a"] * 2, "q": ["c", "b,c"] * 2, "y": [1, 1, 1, 0]})
    result = fs.profile(frame, fs.Spec(label="y", favorable=1, protected=["p", "q"], privileged="p=a,b,q=c"))
    assert len(result.groups) == 2 and result.disparate_impact == 0.5


@pytest.fixture
def applications(tmp_path):
    path = tmp_path / "applications.csv"
    path.write_text("g,h,y,z\na,u,yes,1\na,u,no,1\nb,v,yes,1\nb,v,withdrawn,1\n")
    return path


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--label Y --favorable yes", "no column 'Y'. Did you mean 'y'?"),
        ("--label y --favorable maybe", "no value 'maybe'. It holds 'no' (1 rows)"),
        ("--label y", "--favorable"),
        ("--label z --favorable 1", "only one class"),
        ("--label y --favorable yes", "more than two values"),
        ("--label y --favorable yes --unfavorable no --protected h --privileged g=a,h=v", "g=a, h=v is empty"),
        ("--label y --favorable yes --unfavorable no --privileged h=u", "not protected"),
        ("--label y --favorable yes --bins g=ten", "--bins takes"),
        ("--label y --favorable yes --scheduler tcp://127.0.0.1:1", "Cannot reach a Dask scheduler"),
    ],
)
def test_bad_input_exits_2_with_the_cause(applications, options, cause):
    assert cause in fairast("profile", applications, "--protected", "g", *options.split(), expect=2).stderr


def test_outcomes_in_neither_list_are_excluded_and_counted(applications):
    roles = ["--protected", "g", "--label", "y", "--favorable", "yes", "--unfavorable"]
    named, rest = (fairast_json("profile", applications, *roles, each) for each in ("no", "*"))
    assert (named["rows_used"], named["excluded"]) == (3, {"label neither favourable nor unfavourable": 1})
    assert (rest["rows_used"], rest["class_balance"]) == (4, 1)


def test_an_output_never_replaces_the_source(applications):
    before = applications.read_text()
    fairast("profile", applications, "--protected", "g", "--label", "z", "--csv", applications, expect=2)
    assert applications.read_text() == before


def test_input_past_a_limit_is_refused():
    wide = CORNERS.join(pd.DataFrame(np.zeros((4, 5000), "int8")).add_prefix("c"))
    many = pd.concat([CORNERS] * 6000).assign(p=np.arange(24_000) % 997, q=np.arange(24_000) // 997)
    for frame, protected, cause in [
        (wide, "g", "5,002 columns"),
        (many, ["p", "q"], "24,000 groups"),
        (many.assign(p=np.arange(24_000)), "p", "bins='p="),
        (CORNERS.assign(essay="x" * 1_000_001), "g", "exclude='essay'"),
    ]:
        with pytest.raises(fs.InputError, match=cause):
            fs.profile(frame, fs.Spec(label="y", favorable=1, protected=protected))


def test_a_column_of_yes_or_nothing_is_ambiguous_until_blanks_are_named():
    frame = pd.DataFrame({"g": ["m"] * 100 + ["f"] * 100, "y": ["Yes"] * 80 + [None] * 20 + ["Yes"] * 40 + [""] * 60})
    roles = {"label": "y", "favorable": "yes", "protected": "g"}
    for command in (fs.profile, fs.audit, fs.individual_fairness):
        with pytest.raises(fs.InputError, match="unfavorable=''"):
            command(frame.assign(x=frame.index % 7), fs.Spec(**roles))
    assert fs.profile(frame, fs.Spec(**roles, unfavorable="")).disparate_impact == 0.5
    assert fs.audit(frame, fs.Spec(**roles, unfavorable="")).tables[0].groups[0].impact_ratio == 0.5


def test_a_list_of_codes_may_name_absent_ones_unless_that_could_hide_a_typo():
    frame = CORNERS.assign(y=[1, 3, 1, 1])
    roles = {"label": "y", "favorable": [1, 2], "protected": frame.columns[:1], "missing": ">=9"}
    assert fs.profile(frame, fs.Spec(**roles, unfavorable=[3, 7])).class_balance == 3
    with pytest.raises(fs.InputError, match="no value 2"):
        fs.profile(frame, fs.Spec(**roles, unfavorable="*"))
