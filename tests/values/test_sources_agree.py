"""One table gives one result from CSV, Parquet and PostgreSQL."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import fairast_scale as fs
from tests.support import shared

GROUPS = [
    ["Métis", "Me\u0301tis", "Māori", "Ma\u0304ori ", "Unknown", None],
    ["1.1", "1.10", "01", "1", "NA"],
    ["F", "female", "Male.", "M", "\\N"],
    [1, 2, 3, 99, None],
    [True, False, None],
]
ZONES = ["UTC", "America/New_York", "Asia/Kolkata"]
AMOUNTS = ["{:.2f}", "${:,.2f}", "{:.1f}%", "{:08.3f}"]


@st.composite
def tables(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.sampled_from([80, 300]))
    month_end, style = datetime(2024, 2, 1, tzinfo=UTC), draw(st.sampled_from(AMOUNTS))
    moments = [month_end + timedelta(hours=int(each)) for each in rng.integers(-12, 12, n)]
    return {
        "g": pa.array(draw(st.sampled_from(GROUPS))).take(rng.integers(0, 2, n) * rng.integers(0, 3, n)),
        "h": pa.array(palette := draw(st.sampled_from(GROUPS))).take(rng.integers(0, len(palette), n)),
        "s": (rng.integers(1, 10, n) / 10).astype(draw(st.sampled_from(["f4", "f8"]))),
        "at": pa.array(moments, pa.timestamp("us", draw(st.sampled_from(ZONES)))),
        "amount": [style.format(each) for each in rng.lognormal(7, 1, n)],
        "y": rng.random(n) < 0.5,
    }


def outcome(command, table, spec, **options):
    """Return each figure of a result by its path."""
    result = command(table, spec, **options).to_dict()
    return dict(leaves({name: value for name, value in result.items() if name not in ("source", "notes")}))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return [(path, value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [leaf for key, item in items for leaf in leaves(item, (*path, key))]


@settings(max_examples=12, phases=[Phase.generate])
@given(columns=tables())
def test_a_generated_table_gives_one_result(save, columns):
    spec = fs.Spec(label="y", favorable=True, protected=["h", "amount"], bins={"amount": [10, 1000]})
    tables = [save(kind, columns) for kind in ("csv", "parquet", "postgres")]
    audits = [outcome(fs.audit, each, spec, score="s", cutoff=0.7, by=["at", "g"], search=False) for each in tables]
    profiles = [outcome(fs.profile, each, fs.Spec(label="y", favorable=True, protected="h")) for each in tables]
    for first, *others in (audits, profiles):
        assert first["rows",] == len(columns["y"])
        # Single precision holds seven digits of a score.
        near = {path: pytest.approx(each, rel=1e-4, abs=1e-5) for path, each in first.items() if type(each) is float}
        assert others == [first | near] * 2


PUBLIC = [
    ("compas_thesis.csv", "two_year_recid", "did_not_recid", ["race-sex"], {}),
    ("adult_thesis.csv", "income-per-year", ">50K", ["race-sex"], {}),
    ("adult_raw.csv", "income-per-year", ">50K", ["race", "sex", "marital-status"], {}),
    ("credit_approval.csv", "A16", "+", ["A1", "A4", "A7"], {}),
    (
        "compas_propublica.csv",
        "two_year_recid",
        0,
        ["race"],
        {"score": "decile_score", "cutoff": 4, "lower_is_better": True},
    ),
    ("hmda_2018.parquet", "high_priced", 0, ["race", "ethnicity", "sex"], {}),
    ("acs_income", "PINCP", 1, ["SEX", "RAC1P"], {}),
    ("boston_mortgages.csv", None, 1, ["race", "sex"], {"decision": "approve"}),
    ("nlsy_wages.csv", None, (), ["female"], {"score": "wage", "cutoff": 15}),
]


@pytest.mark.parametrize(("name", "label", "favorable", "protected", "options"), PUBLIC, ids=[row[0] for row in PUBLIC])
def test_no_public_table_is_stopped_by_a_question(name, label, favorable, protected, options):
    result = fs.audit(shared(name), fs.Spec(label=label, favorable=favorable, protected=protected), **options)
    assert result.rows_used == result.rows


@pytest.mark.parametrize("seed", range(5))
def test_a_skewed_income_is_not_taken_for_codes(save, seed):
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10.5, 1.5, 2000).round() * (rng.random(2000) > 0.05)
    table = save("csv", {"g": rng.choice(["F", "M"], 2000), "income": income})
    assert fs.audit(table, fs.Spec(protected="g"), score="income", cutoff=40_000).rows_used == 2000
