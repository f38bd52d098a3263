"""A model that is called blind reads no protected attribute, declared or not, and nothing that gives the label away."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_scale.training.protected import protected_attribute
from tests.selection.loans import SPEC, loans, spec
from tests.support import shared

LOANS = loans(3000)


def fit(frame, roles=SPEC, **options):
    return fs.mitigate(frame, roles, **{"measure": "SP", "algorithm": "Rew", "model": "logistic", **options})


def attribute(name, values=(1.0, 2.0)):
    column = pa.array(values)
    return protected_attribute(
        name, pa.chunked_array([column.dictionary_encode() if isinstance(values[0], str) else column])
    )


@pytest.mark.parametrize(
    "name",
    [
        "Sex",
        "applicantSex",
        "co_applicant_sex",
        "gender_id",
        "is_female",
        "derived_race",
        "RAC1P",
        "ethnicity_2",
        "black",
        "AGEP",
        "age_at_loan",
        "borrower_age",
        "DOB",
        "birth_year",
        "DAYS_BIRTH",
        "religion",
        "has_disability",
        "marital-status",
        "MAR",
        "married",
        "native-country",
        "POBP",
        "citizenship",
        "place_of_birth",
        "pregnant",
        "protected_veteran",
        "over_62_age",
    ],
)
def test_a_protected_attribute_is_known_by_its_name(name):
    assert attribute(name)


@pytest.mark.parametrize(
    "name",
    [
        "mortgage",
        "wage",
        "average_balance",
        "account_age",
        "age_of_oldest_trade",
        "vehicle_age",
        "essex",
        "white_collar",
        "autopay_disabled",
        "trace_count",
        "market",
        "years_worked_military",
        "single_family",
        "grace_days",
    ],
)
def test_a_name_that_only_looks_like_one_is_not(name):
    assert attribute(name) is None


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("q7", ["f", "m", "u"], "sex"),
        ("q7", ["mr", "mrs", "ms", "dr"], "sex"),
        ("q7", ["white", "black", "other"], "race or ethnicity"),
        ("q7", ["not hispanic", "hispanic"], "race or ethnicity"),
        ("q7", ["single", "married", "divorced"], "marital status"),
        ("q7", ["husband", "wife", "own-child", "unmarried", "other-relative"], "marital status"),
        ("q7", ["none", "catholic", "muslim"], "religion"),
        ("q7", ["<25", "25-34", "35-44", "45-54", "55-64", "65+"], "age"),
        ("charge_degree", ["f", "m"], None),
        ("paint", ["white", "black", "red"], None),
        ("size", ["s", "m", "l"], None),
        ("homes", ["single", "multi"], None),
        ("staff", ["1-9", "10-49", "50-249", "250+"], None),
    ],
)
def test_a_protected_attribute_is_known_by_its_values(name, values, expected):
    assert attribute(name, values) == expected


@pytest.mark.parametrize("as_csv", [False, True])
def test_birth_dates_are_left_out_and_other_dates_kept(as_csv, tmp_path):
    days = pd.to_timedelta(np.random.default_rng(0).integers(0, 1000, len(LOANS)), "D")
    frame = LOANS.assign(d1=pd.Timestamp("1950-01-01") + 18 * days, d2=pd.Timestamp("2019-01-01") + days[::-1])
    frame.to_csv(tmp_path / "loans.csv", index=False)
    result = fit(tmp_path / "loans.csv" if as_csv else frame)
    assert "age" in result.left_out["d1"] and "d2" in result.features


def test_attributes_that_are_not_under_audit_change_no_decision():
    frame = pd.read_parquet(shared("hmda_2018.parquet"))[:20_000]
    result = fit(frame, fs.Spec(label="high_priced", favorable=0, protected="race"), blind=True)
    assert all("protected attribute" in result.left_out[name] for name in ("ethnicity", "sex"))
    assert not result.mitigated.reads_protected
    changed = frame.assign(ethnicity="Hispanic", sex="F", race="Black")
    assert (result.model.predict(frame) == result.model.predict(changed)).all()


@pytest.mark.parametrize(("name", "source"), [("gender_id", "sex"), ("segment", "sex"), ("segment", "ethnicity")])
def test_a_copy_is_left_out_unless_admitted_and_then_no_model_is_called_blind(name, source):
    frame = LOANS.assign(**{name: LOANS[source].factorize()[0]})
    assert name in fit(frame).left_out
    admitted = fit(frame, spec(feature=name))
    assert admitted.protected_features == (name,) and admitted.mitigated.reads_protected


def test_a_table_of_protected_columns_alone_is_refused_by_name():
    with pytest.raises(fs.InputError, match=r"No feature is left.*ethnicity.*age"):
        fit(LOANS[["applicant_id", "sex", "ethnicity", "age", "repaid"]])


@pytest.mark.parametrize("form", ["flag", "text", "amount", "rare label"])
@pytest.mark.parametrize("agreement", [0.96, 0.93])
def test_a_column_that_mostly_equals_the_label_stops_training(form, agreement):
    rng = np.random.default_rng(1)
    frame = LOANS[(LOANS.repaid == "yes") | (rng.random(len(LOANS)) < 0.3)] if form == "rare label" else LOANS
    copy = (frame.repaid == "yes") == (rng.random(len(frame)) < agreement)
    values = {"text": np.where(copy, "closed", "open"), "amount": ~copy * rng.lognormal(size=len(frame))}
    with pytest.raises(fs.InputError, match="'status' all but gives"):
        fit(frame.assign(status=values.get(form, copy)))


@pytest.mark.parametrize("protocol", ["standard", "thesis"])
def test_addresses_of_repeat_customers_are_in_no_model_or_result(protocol, tmp_path):
    result = fit(LOANS.assign(contact=[f"p{row // 3}@example.org" for row in LOANS.index]), protocol=protocol)
    result.model.save(tmp_path / "model.json")
    assert "contact" in result.left_out
    assert "example.org" not in (tmp_path / "model.json").read_text() + str(result.to_dict())
