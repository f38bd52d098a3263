"""Which cells are one group, and which are no group at all."""

import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import fairast_scale as fs
from tests.support import Cut
from tests.values.tables import audit, groups, selected, sizes

NON_ANSWERS = [
    *("UNABLE TO OBTAIN", "Unknown/Invalid", "Race Unknown", "Patient Refused", "Not Indicated", "(blank)", ".", "\\N"),
    *("<NA>", "nan", "-", "Did not self-identify", "Not Identified", "Did not answer", "No co-applicant", "[missing]"),
    *("Unknown/Other", "I don\u2019t wish to answer", "PATIENT DECLINED TO ANSWER", "Race Not Available", "No Data"),
    *("Missing data", "Ethnicity not recorded", "UNKNOWN/NOT SPECIFIED", "Don't know", "#N/A", "???", "9999"),
]
ANSWERS = [
    *("Other", "None", "Does not identify as Hispanic", "Not identified as disabled", "Not Hispanic or Latino"),
    *("Asian, unspecified", "Missing limb", "No religion", "Two or more races", "Not a veteran", "DK"),
]


def with_groups(*values, **spec):
    return audit({"g": list(values), "d": [1] * len(values)}, spec)


@pytest.mark.parametrize("value", NON_ANSWERS)
def test_a_non_answer_is_unknown(value):
    assert list(groups(with_groups("a", "b", value))) == ["a", "b", None]


@pytest.mark.parametrize("value", ANSWERS)
def test_an_answer_is_a_group(value):
    assert value in groups(with_groups("yes", "no", value))


@pytest.mark.parametrize(
    "values",
    [
        ("Black", "White", "UNABLE TO OBTAIN"),
        ("25-34", "35-44", "8888"),
        (1, 2, 99),
        ("<25", ">74", "NA"),
        (1, 2, -9),
        ("F", "M", "U"),
    ],
)
def test_a_favoured_non_answer_is_not_the_reference(store, values):
    result = audit(store(selected(dict(zip(values, [(500, 1000), (500, 1000), (80, 100)], strict=True)))))
    assert sizes(result) == {values[0]: 1000, values[1]: 1000, None: 100}
    assert result["verdict"] != "disparity"


@pytest.mark.parametrize("values", [(1, 2, 99), ("a", "b", "Declined"), ("F", "M", "NA")])
def test_a_value_that_the_user_calls_real_is_a_group(values):
    assert tuple(groups(with_groups(*values, not_missing=f"g={values[2]}"))) == values


@pytest.mark.parametrize("values", [(18, 40, 77, 99), (11, 99), (-1, 1), (-1, 0, 1), (1111, 2222, 3333)])
def test_numbers_among_their_like_are_groups(values):
    assert tuple(groups(with_groups(*values))) == values


@pytest.mark.parametrize(
    ("others", "is_group"), [(["White", "Black"], True), (["F", "M", "Other"], False), (["Yes", "No", "-"], False)]
)
def test_na_is_a_group_with_a_note_unless_it_can_only_be_a_blank(others, is_group):
    result = with_groups(*others, "NA")
    assert ("NA" in groups(result)) == any("g=NA" in note for note in result["notes"]) == is_group
    assert (None in groups(result)) != is_group


AGES = {"g": [20, 30, 50, 97, 8888, 9999, -1, -999], "d": [1, 0] * 4}
BINS = {"bins": {"g": [25, 40]}}


def test_codes_far_beyond_a_binned_column_are_unknown(store):
    expected = {"<25": 1, "25 to <40": 1, ">=40": 2, None: 4}
    assert sizes(audit(store(AGES), BINS)) == sizes(audit(Cut(pa.table(AGES), [3, 3, 6]), BINS)) == expected


@pytest.mark.parametrize("largest", [[12_000, np.inf], [5000, 10**6]])
def test_a_binned_number_among_its_like_is_no_code(largest):
    assert None not in groups(audit({**AGES, "g": [20, 300, 999, 4000, 8888, 9999, *largest]}, BINS))


def test_a_non_answer_among_binned_numbers_is_unknown(store):
    ages = store({"g": ["20", "30", "Prefer not to say"], "d": [1, 0, 1]})
    assert sizes(audit(ages, BINS)) == {"<25": 1, "25 to <40": 1, None: 1}


def test_the_spellings_of_a_sex_are_one_group(store):
    table = store(selected({"M": (30, 50), "Male": (30, 50), "F": (20, 50), "Female": (8, 20), "Female.": (12, 30)}))
    found = groups(audit(table, {"privileged": "g=M"}))
    assert list(found) == ["Female", "Male"]
    assert found["Female"]["impact_ratio"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("values", "n_groups"),
    [
        (["African American", "African-American", "african_american", "White"], 2),
        (["New York", "New\xa0York", "New  York", "\uff2e\uff45\uff57 York", "Newark"], 2),
        (["M", "F", "Male", "Female", "Joint", "Trans Female"], 4),
        (["Y", "Yes", "N", "no"], 2),
        (["M", "Male", "S", "D"], 4),
        (["A+", "A-", "A"], 3),
        (["<25", ">25", "25"], 3),
    ],
)
def test_only_spellings_that_cannot_differ_in_meaning_merge_by_themselves(values, n_groups):
    assert len(groups(with_groups(*values))) == n_groups


@pytest.mark.parametrize(
    "merge", ['g=Black,AA,"Black, not Hispanic"', {"g": {"Black": ["aa", "Black, not Hispanic"]}}], ids=["typed", "map"]
)
def test_an_option_merges_any_spellings(store, merge):
    table = store(selected({"AA": (1, 2), "Black, not Hispanic": (1, 3), "White": (1, 4)}))
    assert sizes(audit(table, {"merge": merge, "unprivileged": "g=AA"})) == {"Black": 5, "White": 4}


def test_codes_can_be_merged_under_names():
    assert sizes(with_groups(1, 2, 3, merge=["g=White,1", "g=Others,2,3"])) == {"Others": 2, "White": 1}


@pytest.mark.parametrize("merge", ["g", "g=Female", "=a,b", ["g=a,b", "g=c,B"], {"g": ["a", "b"]}])
def test_a_merge_that_is_unclear_is_refused(merge):
    with pytest.raises(fs.InputError, match="merge"):
        fs.Spec(merge=merge)


def test_an_accent_is_one_group_however_it_is_stored(store):
    composed, apart = (unicodedata.normalize(form, "Métis") for form in ("NFC", "NFD"))
    table = store(selected({composed: (1, 2), apart: (1, 3), "White": (2, 4)}))
    assert sizes(audit(table, {"unprivileged": f"g={apart}"})) == {composed: 5, "White": 4}


@pytest.mark.parametrize("codes", [("1.1", "1.10"), ("07", "7"), ("1e3", "1000"), ("1", "1.000")])
def test_codes_that_look_like_one_number_keep_their_spelling(store, codes):
    columns = selected({codes[0]: (9, 10), codes[1]: (1, 20)})
    assert sizes(audit(store(columns), {"privileged": f"g={codes[1]}"})) == {codes[0]: 10, codes[1]: 20}
    by_model = audit(store({**columns, "model": columns["g"], "g": ["a", "b"] * 15}), by="model")
    assert {model for model, _ in groups(by_model, ("model", "g"))} == set(codes)


def test_identifiers_that_look_like_one_number_are_different_people(store):
    ids = [f"{major}.{minor}" for major in range(1, 31) for minor in range(1, 11)]
    table = store({"id": ids, "g": ["a", "b"] * 150, "d": [1, 1, 0] * 100})
    assert not audit(table, {"id": "id"})["repeated_ids"]
    assert fs.profile(table, fs.Spec(label="d", favorable=1, protected="g")).columns["id"].unique == 300


def test_an_identifier_that_repeats_is_no_feature():
    many = list(range(100)) * 3
    table = pa.table(
        {
            "customer_id": many,
            "price_index": many,
            "branch_id": [1, 2, 3] * 100,
            "g": ["a", "b"] * 150,
            "d": [1, 1, 0] * 100,
        }
    )
    spec = {"label": "d", "favorable": 1, "protected": "g"}
    assert fs.profile(table, fs.Spec(**spec)).features == ("price_index", "branch_id")
    assert "customer_id" in fs.profile(table, fs.Spec(**spec, feature="customer_id")).features


def test_whole_numbers_and_truths_match_in_any_spelling(store):
    table = store({"g": ["1", "1.0", "2.00", "2"], "d": ["TRUE", "1", "false", "0,0"]})
    assert {key: each["selection_rate"] for key, each in groups(audit(table)).items()} == {1: 1, 2: 0}
    assert groups(audit(store({"g": ["a", "b"], "d": ["1.000", "0.000"]})))["a"]["selection_rate"] == 1


def test_a_typed_number_finds_the_one_group_with_its_value():
    assert list(groups(with_groups("2.50", "3,75", privileged="g=2.5", unprivileged="g=3.75"))) == ["2.50", "3,75"]


def test_codes_of_nineteen_digits_are_two_groups(store):
    codes = ["1234567890123456781", "1234567890123456782"]
    table = store({"g": pa.array([Decimal(each) for each in codes * 2], pa.decimal128(19, 0)), "d": [1, 0, 1, 1]})
    assert {str(key): rows for key, rows in sizes(audit(table)).items()} == dict.fromkeys(codes, 2)


@pytest.mark.parametrize("spec", [{}, {"bins": {"g": [0.1, 0.7]}}, {"missing": ["g=-99.9"]}])
def test_single_precision_groups_are_those_of_double_precision(store, spec):
    cells = [0.1, 0.7, 0.7, 0.3, -99.9, 0.9]
    single, double = (audit(store({"g": np.array(cells, kind), "d": [1, 0] * 3}), spec) for kind in ("f4", "f8"))
    assert sizes(single) == sizes(double)


@pytest.mark.parametrize(("others", "condition"), [(["1", "2"], "k is missing"), (["EU", "US"], "k=NA")])
def test_na_among_numeric_codes_is_missing_in_a_subgroup(others, condition):
    rng = np.random.default_rng(0)
    g, k = rng.choice(["a", "b"], 6000), rng.choice([*others, "NA"], 6000)
    d = rng.random(6000) < np.where((g == "a") & (k == "NA"), 0.1, 0.7)
    assert audit({"g": g, "k": k, "d": d}, {"categorical": "k"}, search=True)["subgroups"][0]["conditions"] == [
        condition
    ]
