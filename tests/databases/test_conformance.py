"""One suite for every backend. The oracle is the Arrow table that was loaded."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv, parquet

import fairast_scale as fs
from fairast_connectors.sql.dialects import BUILT_IN
from fairast_connectors.sql.source import Source
from fairast_scale.aggregate import quantiles
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.audit.frames import audit, groups, leaves
from tests.databases.engines import change, in_order, read_parts
from tests.files.test_object_store import store  # noqa: F401
from tests.jobs.support import run, save, write_job

N = 3_000


def late(values, kind=None):
    """NULL first and last, where a reader that looks at some rows for its types is misled."""
    return pa.array([None if not 1_500 <= at < N - 5 else value for at, value in enumerate(values)], kind)


@pytest.fixture(scope="module")
def loans():
    rows, at = lending_table(N, decisions=True), range(N)
    extra = {
        "branch key": pa.array([None if each % 7 == 0 else each % 40 for each in at]),
        "insured": pa.array([None if each > N - 9 else each % 3 == 0 for each in at]),
        "größe": late([each / 8 for each in at]),
        "fee": late([Decimal(each) / 100 for each in at], pa.decimal128(10, 2)),
        "opened": late([dt.date(2020, 1, 1) + dt.timedelta(each % 500) for each in at]),
        "seen": pa.array([dt.datetime(2021, 3, 4, 5, 6, 7, 89) + dt.timedelta(hours=each) for each in at]),
        "order": late(["née", "O'Neil", 'a "b", c', "东京", "back\\slash"][each % 5] for each in at),
    }
    return pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **extra})


def profile_json(source, **options):
    result = fs.profile(fs.read(source, **options), LENDING_SPEC).to_dict()
    return json.dumps({key: value for key, value in result.items() if key != "source"}, indent=1)


@pytest.fixture(scope="module")
def from_parquet(loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("oracle") / "loans.parquet"
    parquet.write_table(loans, path)
    return profile_json(path)


def test_the_profile_equals_that_of_parquet(database, loans, from_parquet):
    database.load("loans", loans)
    assert profile_json(database.url, table="loans") == from_parquet
    assert profile_json(database.url, query="SELECT * FROM loans") == from_parquet


def test_the_profile_of_csv_and_s3_equals_it_too(loans, from_parquet, tmp_path, store):  # noqa: F811
    csv.write_csv(loans, tmp_path / "loans.csv")
    assert profile_json(tmp_path / "loans.csv") == from_parquet
    parquet.write_table(loans, "loans/conformance.parquet", filesystem=store)
    assert profile_json("s3://loans/conformance.parquet") == from_parquet


def test_every_cell_arrives_with_its_type(database, loans):
    database.load("loans", loans)
    rows = fs.read(database.url, table="loans").to_arrow()
    assert rows.column_names == loans.column_names
    expected = loans.set_column(loans.column_names.index("fee"), "fee", loans["fee"].cast("string").cast("double"))
    for name in loans.column_names:
        # MySQL's BOOLEAN is an integer.
        as_integer = database.url.startswith(("mysql", "othermy")) and expected[name].type == pa.bool_()
        wanted = expected[name].cast("int64") if as_integer else expected[name]
        if database.url.startswith("clickhouse") and name == "seen":  # Its every time is an instant.
            wanted = wanted.cast(pa.timestamp("us", "UTC"))
        assert rows.sort_by("applicant_id")[name].equals(wanted), name


def test_every_pass_sees_the_same_rows_in_the_same_parts(database):
    database.load("changing", lending_table(N))
    with fs.read(database.url, table="changing").open(["applicant_id", "sex"]) as snapshot:
        first = read_parts(snapshot)
        change(database, "changing", lending_table(N // 2, seed=9))
        assert read_parts(snapshot) == first
        assert [part(["sex"]) for part in snapshot.parts] == [each.select(["sex"]) for each in first]
        assert [len(part([])) for part in snapshot.parts] == [len(each) for each in first]
    assert sum(map(len, first)) == N
    assert max(map(len, first)) <= 800


def test_the_users_sql_survives(database):
    notes = ["50%", "a :name b", "%s", "x;y", "other"]
    database.load('odd: 100% "name"', pa.table({"a:b %s": range(5), "note": notes}))
    database.load("notes", pa.table({"n": range(5), "note": notes}))
    assert fs.read(database.url, table='"odd: 100% ""name"""').to_arrow()["a:b %s"].to_pylist() == list(range(5))
    where = "note LIKE '5%' OR note IN ('a :name b', '%s', 'x;y') -- a comment"
    assert sorted(fs.read(database.url, table="notes", where=where).to_arrow()["n"].to_pylist()) == [0, 1, 2, 3]
    query = "WITH kept AS (SELECT * FROM notes WHERE n % 2 = 1) SELECT n, ':x' AS mark FROM kept;\n"
    assert in_order(fs.read(database.url, query=query, where="n > 1").to_arrow()) == [(3, ":x")]


@given(st.text(":\\a$%_ '", min_size=1).map(lambda text: text + "x"))
def test_no_spelling_is_taken_for_a_parameter(sql):
    for dialect in (BUILT_IN["postgresql"], BUILT_IN["trino"]):
        for source in (Source(dialect, None, sql, None), Source(dialect, "t", None, sql)):
            assert f"({sql}\n)" in source.render(source.rows())


def test_views_and_conditions(database):
    rows = lending_table(N)
    database.execute("DROP VIEW IF EXISTS elders")
    database.load("people", rows)
    database.execute("CREATE VIEW elders AS SELECT applicant_id, age FROM people WHERE age > 30")
    expected = rows.filter((pc.field("age") > 30) & (pc.field("age") < 60)).select(["applicant_id", "age"])
    assert in_order(fs.read(database.url, table="elders", where="age < 60").to_arrow()) == in_order(expected)


def test_a_result_with_no_rows_keeps_its_types_and_cannot_be_profiled(database, loans):
    database.load("nobody", loans[:0])
    table = fs.read(database.url, table="nobody")
    assert table.to_arrow(["age", "sex"]) == loans[:0].select(["age", "sex"])
    with pytest.raises(fs.InputError, match="no rows"):
        fs.profile(table, LENDING_SPEC)


def test_parts_travel_to_workers(native, loans, from_parquet, cluster):
    native.load("loans", loans)
    with cluster.client():
        assert profile_json(native.url, table="loans") == from_parquet


@pytest.fixture(scope="module")
def people():
    rows, random = lending_table(N, decisions=True), np.random.default_rng(5)
    start = np.datetime64("2024-01-30T00", "us")
    extra = {
        "pay": pa.array(np.round(np.exp(random.normal(10.5, 0.4, N)), 2)),
        "tenure": pa.array(random.integers(0, 30, N), mask=random.random(N) < 0.05),
        "applied": pa.array(start + random.integers(0, 96, N) * np.timedelta64(1, "h"), pa.timestamp("us", "UTC")),
    }
    return pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **extra})


CONTROLS = {"control": ["age", "tenure", "purpose"], "search_rows": 200}
AUDITS = {
    "decision": {"decision": "approved", "by": "applied"},
    "score": {"score": "score", "cutoff": 0.5, "weight": "debt_ratio"},
    "whole score": {"score": "credit_score", "cutoff": 680},
    "amount": {"amount": "pay", "log": True, **CONTROLS},
    "controls": {"decision": "approved", **CONTROLS},
}


def test_every_kind_of_audit_equals_that_of_the_rows(known, people, fetched, monkeypatch):
    monkeypatch.setattr(quantiles, "FEW_VALUES", 700)
    monkeypatch.setattr(quantiles, "BINS", 64)
    known.load("applicants", people)
    spec = fs.Spec(label="repaid", favorable="yes", protected="sex")
    for name, options in AUDITS.items():
        fetched.clear()
        sources = fs.read(known.url, table="applicants"), people
        ours, local = (leaves(fs.audit(each, spec, search=False, **options).to_dict()["tables"]) for each in sources)
        # Newton's method starts from each source's own sample, and stops within a tolerance.
        tolerance = {"rel": 1e-4, "abs": 1e-6} if name == "controls" else {"rel": 1e-8, "abs": 1e-10}
        assert ours == [pytest.approx(each, **tolerance) if isinstance(each, float) else each for each in local], name
        assert known.url.startswith("sqlite") or max(n_rows for _, n_rows in fetched) < N, name


def test_a_profile_moves_no_rows_out_of_a_warehouse(warehouse, people, fetched):
    warehouse.load("applicants", people)
    assert profile_json(warehouse.url, table="applicants") == profile_json(people)
    assert all("COUNT(*)" in sql for sql, _ in fetched)


def test_a_job_with_a_window_and_slices_gives_what_a_file_gives(known, people, tmp_path):
    known.load("applicants", people)
    save(tmp_path, people)
    scan = {"window": {"column": "applied", "period": "previous month"}, "for_each": {"column": "purpose"}}

    def figures(folder, **source):
        folder.mkdir()
        job = write_job(folder, {**scan, **source, "privileged": None}, schedule={"timezone": "America/New_York"})
        scans = run(job, as_of=dt.date(2024, 2, 10))["scans"]
        return [(each["slice"], each["status"], each["steps"][0]["rows"], each["checks"]) for each in scans]

    expected = figures(tmp_path / "file", source=str(tmp_path / "log.parquet"))
    assert len(expected) > 3
    assert figures(tmp_path / "database", source=known.url, table="applicants") == expected


def test_one_name_is_one_group_however_its_accent_is_stored(known):
    names = ["Ren\u00e9", "Rene\u0301"] * 50 + ["Rene"] * 100
    known.load("accents", pa.table({"g": names, "d": [1, 0] * 100}))
    found = groups(audit(fs.read(known.url, table="accents")))
    assert {name: each["rows"] for name, each in found.items()} == {"Ren\u00e9": 100, "Rene": 100}


@pytest.mark.parametrize("database", ["postgres", "mariadb", "mysql", "duck", "trino", "clickhouse"], indirect=True)
@pytest.mark.parametrize("read", ["counts", "rows"])
def test_a_score_in_single_precision_meets_the_cutoff_that_it_was_typed_as(database, read):
    database.load("scored", pa.table({"g": ["a", "b"] * 60, "s": pa.array([0.7, 0.9, 0.2, 0.2] * 30, pa.float32())}))
    table = fs.read(database.url, table="scored")
    found = groups(audit(table if read == "counts" else table.to_arrow(), score="s", cutoff=0.7))
    assert [each["selection_rate"] for each in found.values()] == [0.5, 0.5]


def test_a_month_is_cut_in_utc(known):
    evening = dt.datetime(2024, 1, 31, 20, tzinfo=dt.timezone(dt.timedelta(hours=-5)))
    known.load("evening", pa.table({"g": ["a", "b"] * 20, "d": [1, 1, 0, 0] * 10, "seen": [evening] * 40}))
    result = audit(fs.read(known.url, table="evening"), by="seen")
    assert {group["values"]["seen"] for group in result["tables"][-1]["groups"]} == {"2024-02"}


@pytest.mark.parametrize("scale", [0, 2])
def test_long_decimal_codes_are_two_groups(counting, scale):
    codes = pa.array([Decimal(10**19 - 1), Decimal(10**19 - 2)] * 40, pa.decimal128(19 + scale, scale))
    counting.load("codes", pa.table({"g": codes, "d": [1, 1, 0, 0] * 20}))
    assert [each["rows"] for each in groups(audit(fs.read(counting.url, table="codes"))).values()] == [40, 40]


@pytest.mark.parametrize("database", ["postgres", "duck", "mariadb"], indirect=True)
def test_a_column_that_is_only_passed_through_comes_out_as_it_went_in(database, tmp_path):
    rows = lending_table(400)
    model = fs.mitigate(rows, LENDING_SPEC, algorithm="Rew", measure="SP").model
    database.load("scored", rows.drop_columns("applicant_id"))
    endless = "0000-00-00" if database.url.startswith("mysql") else "infinity"
    added = {
        "balance numeric(20, 2)": "123456789012345678.10",
        "closed date": f"'{endless}'",
        "opened date": "'2020-06-01'",
    }
    database.execute(*(f"ALTER TABLE scored ADD {column} DEFAULT {value}" for column, value in added.items()))
    fs.predict(model, fs.read(database.url, table="scored"), tmp_path / "out.parquet")
    first = parquet.read_table(tmp_path / "out.parquet").to_pylist()[0]
    assert [str(first["balance"]), first["closed"], first["opened"]] == [
        "123456789012345678.10",
        endless,
        dt.date(2020, 6, 1),
    ]


def test_a_long_decimal_is_kept_through_a_filter_too(duck):
    duck.load("codes", pa.table({"g": pa.array([Decimal(10**19 - 1), Decimal(1)], pa.decimal128(19, 0)), "n": [1, 2]}))
    assert fs.read(fs.read(duck.url, table="codes"), where="n = 1").to_arrow()["g"].to_pylist() == [str(10**19 - 1)]
