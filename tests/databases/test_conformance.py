"""One suite for every backend. The oracle is the Arrow table that was loaded."""

import datetime as dt
import json
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv, parquet

import fairast_scale as fs
from fairast_connectors.sql import snapshot as sql_snapshot
from fairast_connectors.sql.postgres import Postgres
from fairast_connectors.sql.statements import Source
from fairast_scale.aggregate.counts import count_cells
from fairast_scale.schema.levels import LevelReader
from fairast_scale.synthetic import LENDING_SPEC, lending_table
from tests.databases.engines import in_order, read_parts
from tests.files.test_object_store import store  # noqa: F401

N = 3_000


def late(values, kind=None):
    """NULL first and last, where a reader that looks at some rows for its types is misled."""
    return pa.array([None if not 1_500 <= at < N - 5 else value for at, value in enumerate(values)], kind)


@pytest.fixture(scope="module")
def loans():
    rows, at = lending_table(N, decisions=True), range(N)
    extra = {
        "branch key": pa.array([None if each % 7 == 0 else each % 40 for each in at]),
        "Insured": pa.array([None if each > N - 9 else each % 3 == 0 for each in at]),
        "Größe": late([each / 8 for each in at]),
        "fee": late([Decimal(each) / 100 for each in at], pa.decimal128(10, 2)),
        "opened": late([dt.date(2020, 1, 1) + dt.timedelta(each % 500) for each in at]),
        "seen": late([dt.datetime(2021, 3, 4, 5, 6, 7, 89) + dt.timedelta(hours=each) for each in at]),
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
        assert rows.sort_by("applicant_id")[name].equals(expected[name].cast("int64") if as_integer else expected[name])


def test_every_pass_sees_the_same_rows_in_the_same_parts(database):
    database.load("changing", lending_table(N))
    with fs.read(database.url, table="changing").open(["applicant_id", "sex"]) as snapshot:
        first = read_parts(snapshot)
        database.execute("DELETE FROM changing WHERE applicant_id % 2 = 0", "UPDATE changing SET sex = 'X'")
        assert read_parts(snapshot) == first
        assert [part(["sex"]) for part in snapshot.parts] == [each.select(["sex"]) for each in first]
        assert [len(part([])) for part in snapshot.parts] == [len(each) for each in first]
    assert sum(map(len, first)) == N
    assert max(map(len, first)) <= 800


def test_the_users_sql_survives(database):
    notes = ["50%", "a :name b", "%s", "x;y", "other"]
    database.load('Odd: 100% "name"', pa.table({"a:b %s": range(5), "note": notes}))
    database.load("notes", pa.table({"n": range(5), "note": notes}))
    assert fs.read(database.url, table='"Odd: 100% ""name"""').to_arrow()["a:b %s"].to_pylist() == list(range(5))
    where = "note LIKE '5%' OR note IN ('a :name b', '%s', 'x;y') -- a comment"
    assert sorted(fs.read(database.url, table="notes", where=where).to_arrow()["n"].to_pylist()) == [0, 1, 2, 3]
    query = "WITH kept AS (SELECT * FROM notes WHERE n % 2 = 1) SELECT n, ':x' AS mark FROM kept;\n"
    assert in_order(fs.read(database.url, query=query, where="n > 1").to_arrow()) == [(3, ":x")]


@given(st.text(":\\a$%_ '", min_size=1).map(lambda text: text + "x"))
def test_no_spelling_is_taken_for_a_parameter(sql):
    for source in (Source(None, sql, None), Source("t", None, sql)):
        assert f"({sql}\n)" in Postgres(None, source).render(source.everything())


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


FOLDING = {
    "postgresql": ("CREATE EXTENSION IF NOT EXISTS citext", "CREATE TABLE spelled (word citext, w float8)"),
    "mysql": ("CREATE TABLE spelled (word varchar(9) CHARACTER SET latin1 COLLATE latin1_swedish_ci, w double)",),
    "duckdb": ("CREATE TABLE spelled (word VARCHAR COLLATE NOCASE.NOACCENT, w DOUBLE)",),
}


def test_counts_keep_spellings_that_a_collation_merges(counting):
    cells = "('e', 1), ('e', 3), ('E', 2), ('e ', NULL), ('é', 0.5), ('', 1), (NULL, 4), (NULL, NULL)"
    create = FOLDING[counting.url.partition(":")[0]]
    counting.execute("DROP TABLE IF EXISTS spelled", *create, f"INSERT INTO spelled VALUES {cells}")
    counts = fs.read(counting.url, table="spelled").scan(["word", "w"], lambda rows: rows.count_by(["word"], "w"))
    assert counts.totals.column_names == ["rows", "weight", "weight_squared", "least_weight", "weighted_rows"]
    totals = (tuple(each.values()) for each in counts.totals.to_pylist())
    assert dict(zip(counts.keys["word"].to_pylist(), totals, strict=True)) == {
        "e": (2, 4, 10, 1, 2),
        "E": (1, 2, 4, 2, 1),
        "e ": (1, 0, 0, None, 0),
        "é": (1, 0.5, 0.25, 0.5, 1),
        "": (1, 1, 1, 1, 1),
        None: (2, 4, 16, 4, 1),
    }


def test_counts_of_every_type_equal_those_of_the_rows(counting, loans):
    counting.load("loans", loans)
    table, columns = fs.read(counting.url, table="loans", where="age > 25"), loans.column_names[-7:]
    counts = table.scan(columns, lambda snapshot: snapshot.count_by(columns))
    keys = zip(*counts.keys.to_pydict().values(), strict=True)
    assert dict(zip(keys, counts.totals["rows"].to_pylist(), strict=True)) == Counter(in_order(table.to_arrow(columns)))


@pytest.mark.parametrize("limit", ["MAX_GROUPS", "PROBE_GROUPS"])
def test_too_many_groups_are_left_to_the_engine(counting, monkeypatch, limit):
    monkeypatch.setattr(sql_snapshot, limit, 99)
    counting.load("many", pa.table({"n": range(100)}))
    with fs.read(counting.url, table="many").open(["n"]) as snapshot:
        assert snapshot.count_by(["n"]) is None
        assert sum(map(len, read_parts(snapshot))) == 100


def test_long_texts_that_differ_late_are_not_merged(counting):
    words = ["é" * 100 + "a", "é" * 100 + "b"]
    counting.load("long", pa.table({"word": words}))
    cells = fs.read(counting.url, table="long").scan(["word"], lambda rows: count_cells(rows, [LevelReader("word")]))
    assert list(cells.levels[0].values) == words


def test_counts_and_rows_come_from_one_state(native):
    native.load("growing", pa.table({"n": np.zeros(N, int)}))

    def count_write_read(snapshot):
        counts = snapshot.count_by(["n"])
        counted = counts.totals["rows"][0].as_py() if counts else sum(map(len, read_parts(snapshot)))
        native.execute("INSERT INTO growing VALUES (0)")
        return counted, sum(map(len, read_parts(snapshot)))

    counted, read = fs.read(native.url, table="growing").scan(["n"], count_write_read)
    assert counted == read >= N


@pytest.mark.parametrize(
    "options", [{"decision": "approved"}, {"score": "score", "cutoff": 0.5, "weight": "debt_ratio"}]
)
def test_an_audit_equals_that_of_the_rows(native, loans, options):
    native.load("loans", loans)
    pushed, local = (fs.audit(each, LENDING_SPEC, **options) for each in (fs.read(native.url, table="loans"), loans))
    pd.testing.assert_frame_equal(pushed.to_frame(), local.to_frame(), rtol=1e-9)


def test_a_sample_is_repeatable_and_even(counting):
    counting.load("drawn", pa.table({"n": range(N), "odd": np.arange(N) % 2}))
    with fs.read(counting.url, table="drawn").open(["n", "odd"]) as snapshot:
        assert snapshot.count_by(["odd"])
        first, again, other = (in_order(snapshot.sample(0.2, seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == pytest.approx(0.2 * N, rel=0.15)
    assert np.mean(first, axis=0) == pytest.approx([N / 2, 0.5], rel=0.15)
