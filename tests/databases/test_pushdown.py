"""Sums and samples that the database works out equal those of the rows, and all are of one state."""

import datetime as dt
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairast_scale as fs
from fairast_connectors.aggregation import (
    Bins,
    GroupBy,
    Linear,
    LogBins,
    Logistic,
    Lookup,
    Number,
    Period,
    Product,
    Value,
    Within,
)
from fairast_connectors.sql import pushdown
from fairast_scale.aggregate.aggregation import aggregate
from fairast_scale.aggregate.counts import count_cells
from fairast_scale.aggregate.sums import SumBy
from fairast_scale.schema.levels import LevelReader
from tests.databases.engines import change, in_order, read_parts

N = 2_000


def cells(totals):
    return dict(zip(in_rows(totals.keys) or [()], in_rows(totals.totals), strict=True))


def in_rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def pushed(database, table, *queries):
    source = fs.read(database.url, table=table)
    return source.scan(source.columns, lambda snapshot: snapshot.aggregate(queries))


FOLDING = {
    "postgresql": ("CREATE EXTENSION IF NOT EXISTS citext", "CREATE TABLE spelled (word citext, w float8)"),
    "mysql": ("CREATE TABLE spelled (word varchar(9) CHARACTER SET latin1 COLLATE latin1_swedish_ci, w double)",),
    "duckdb": ("CREATE TABLE spelled (word VARCHAR COLLATE NOCASE.NOACCENT, w DOUBLE)",),
    "clickhousedb": ("CREATE TABLE spelled (word LowCardinality(Nullable(String)), w Nullable(Float64)) ENGINE = Log",),
}


def test_counts_keep_spellings_that_a_collation_merges(counting):
    values = "('e', 1), ('e', 3), ('E', 2), ('e ', NULL), ('é', 0.5), ('', 1), (NULL, 4), (NULL, NULL)"
    create = FOLDING.get(counting.url.partition(":")[0], ["CREATE TABLE spelled (word varchar, w double)"])
    counting.execute("DROP TABLE IF EXISTS spelled", *create, f"INSERT INTO spelled VALUES {values}")
    weight = Number("w")
    [totals] = pushed(counting, "spelled", GroupBy((Value("word"),), (Product((weight, weight)),), (weight,)))
    assert cells(totals) == {
        ("e",): (2, 10, 1, 3),
        ("E",): (1, 4, 2, 2),
        ("e ",): (1, None, None, None),
        ("é",): (1, 0.25, 0.5, 0.5),
        ("",): (1, 1, 1, 1),
        (None,): (2, 16, 4, 4),
    }


def mixed(database):
    random, is_fake = np.random.default_rng(3), database.url.startswith("snowflake")

    def with_nulls(values, kind=None):
        return pa.array(values, kind, mask=random.random(N) < 0.1)

    odd = [-1.0, 0.0] if database.url.startswith("mysql") else [-1.0, 0.0, np.inf, -np.inf, np.nan]
    seen = np.datetime64("2024-01-30T00", "us") + random.integers(0, 96, N) * np.timedelta64(1, "h")
    return pa.table(
        {
            "word": with_nulls(random.choice(["a", "A", "o'b\\", "é"], N)),
            "flag": with_nulls(random.random(N) < 0.5),
            "whole": with_nulls(random.integers(-3, 40, N)),
            "x": with_nulls(np.where(random.random(N) < 0.1, random.choice(odd, N), random.lognormal(0, 2, N))),
            "single": with_nulls(random.choice([0.1, 0.7, 0.9], N).astype(np.float64 if is_fake else np.float32)),
            "day": with_nulls(seen.astype("datetime64[D]")),
            "seen": (pa.array if is_fake else with_nulls)(seen, pa.timestamp("us", "UTC")),
        }
    )


def test_counts_of_every_type_equal_those_of_the_rows(counting):
    rows = mixed(counting).drop_columns("x")
    counting.load("mixed", rows)
    [totals] = pushed(counting, "mixed", GroupBy(tuple(map(Value, rows.column_names))))
    expected = Counter(in_rows(fs.read(counting.url, table="mixed").to_arrow()))
    assert {key: count for key, (count,) in cells(totals).items()} == expected


X, WHOLE = Number("x", frozenset({"-1", "n/a"})), Number("whole", frozenset({"-3"}), fill=2.5)
LOGIT = Linear(
    (WHOLE, Number("flag"), Lookup(Value("word"), (1.0, -2.0, 0.5), pa.array(["A", "o'b\\", None]), 0.25)),
    (9.0, -1.5, 2.0),
    -40.0,
)
SUMS = [
    SumBy([Value("word"), Bins(X, (0.5, 1.0, 7.0))], [X, Product((X, WHOLE)), Product()], [X]),
    SumBy([LogBins(X, 1.0, 0.3, 5.0)], [Number("x", log=True)], [X]),
    SumBy([Bins(Number("single"), (float(np.float32(0.7)),))], [Number("single", frozenset({"0.9"}))]),
    SumBy([Value("flag")], [Logistic(LOGIT), Product((Logistic(LOGIT), WHOLE))], [LOGIT]),
    SumBy([Bins(Number("whole"), tuple(map(float, range(35))))], [Lookup(Bins(X, (1.0,)), (3.0, 4.0), None, 9.0)]),
    SumBy([], [WHOLE]),
]


@pytest.mark.parametrize("most_groups", [10**6, 600], ids=["merged", "apart"])
def test_every_key_and_term_gives_what_the_engine_works_out(counting, fetched, monkeypatch, most_groups):
    monkeypatch.setattr(pushdown, "PROBE_GROUPS", most_groups)
    rows = mixed(counting)
    counting.load("mixed", rows)

    def add_up(table):
        answers = table.scan(rows.column_names, lambda snapshot: aggregate(snapshot, *SUMS, label="Adding"))
        arrays = [np.column_stack([each.rows, each.sums, each.least, each.greatest]) for each in answers]
        return [each[np.lexsort(np.nan_to_num(each).round(6).T)] for each in arrays]

    for ours, expected in zip(add_up(fs.read(counting.url, table="mixed")), add_up(fs.read(rows)), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-12)
    scans = [sql for sql, _ in fetched if "LIMIT 1000001" in sql]
    assert all("GROUP BY" in sql or "sum(" in sql for sql, _ in fetched)
    assert len(scans) == (len(SUMS) if most_groups < N and counting.url.startswith(("mysql", "postgresql")) else 1)


def test_a_day_is_cut_in_utc_and_a_filter_keeps_its_ends(counting):
    rows = mixed(counting)
    counting.load("mixed", rows)
    within = Within(Number("whole"), ((0, 1), (39, 39)))
    days, few = pushed(counting, "mixed", GroupBy((Period("seen", "month"),)), GroupBy((Value("whole"),), where=within))
    expected = Counter(each and each.date() for each in rows["seen"].to_pylist())
    assert {key and key.astimezone(dt.UTC).date(): count for (key,), (count,) in cells(days).items()} == expected
    assert cells(few) == {(each,): (rows["whole"].to_pylist().count(each),) for each in (0, 1, 39)}


@pytest.mark.parametrize("limit", ["MAX_GROUPS", "PROBE_GROUPS"])
def test_too_many_groups_are_left_to_the_engine(counting, monkeypatch, limit):
    monkeypatch.setattr(pushdown, limit, 99)
    counting.load("many", pa.table({"n": range(100)}))
    with fs.read(counting.url, table="many").open(["n"]) as snapshot:
        assert snapshot.aggregate([GroupBy((Value("n"),))]) is None
        assert len(snapshot.aggregate([GroupBy((Value("n"),), limit=20)])[0].keys) == 20
        assert sum(map(len, read_parts(snapshot))) == 100


def test_long_texts_that_differ_late_are_not_merged(counting):
    words = ["é" * 100 + "a", "é" * 100 + "b"]
    counting.load("words", pa.table({"word": words}))
    found = fs.read(counting.url, table="words").scan(["word"], lambda rows: count_cells(rows, [LevelReader("word")]))
    assert list(found.levels[0].values) == words


@pytest.mark.parametrize("then", ["sums", "sample", "rows"])
def test_an_update_between_two_statements_is_never_half_seen(writable, then):
    before, after = (pa.table({"n": range(N), "x": [value] * N}) for value in (1, 2))
    writable.load("growing", before)
    attempts = []

    def look_twice(snapshot):
        [first] = SumBy([Value("x")]).run(snapshot, "Counting").keys["x"].to_pylist()
        attempts.append(first)
        if len(attempts) == 1:
            change(writable, "growing", after)
        if then == "sums":
            return first, SumBy([], [Number("x")]).run(snapshot, "Adding").sums.item() / N
        drawn = snapshot.sample(0.5, 0) if then == "sample" else None
        return first, (pa.concat_tables(read_parts(snapshot)) if drawn is None else drawn)["x"][0].as_py()

    first, second = fs.read(writable.url, table="growing").scan(["n", "x"], look_twice)
    assert first == second
    if writable.url.startswith("postgresql") or (writable.url.startswith("mysql") and then != "rows"):
        assert attempts == [1]


def test_a_table_that_never_stops_changing_is_read_by_one_statement(clickhouse, fetched):
    clickhouse.load("busy", pa.table({"n": range(N)}))

    def count_twice(snapshot):
        first = SumBy([]).run(snapshot, "Counting").rows.item()
        clickhouse.execute("INSERT INTO busy VALUES (0)")
        return first, SumBy([]).run(snapshot, "Counting").rows.item()

    assert fs.read(clickhouse.url, table="busy").scan(["n"], count_twice) == (N + 2, N + 2)
    assert fetched[-1][1] == N + 2


@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_a_query_that_draws_lots_is_not_run_twice_and_mixed(engine, request):
    server = request.getfixturevalue(engine)
    server.load("drawn", pa.table({"n": range(N)}))
    query = f"SELECT n FROM drawn ORDER BY {'random' if engine == 'postgres' else 'rand'}() LIMIT 100"
    add_up = SumBy([], [Number("n")])
    sums = fs.read(server.url, query=query).scan(["n"], lambda rows: [add_up.run(rows, "Adding").sums for _ in "12"])
    assert sums[0] == sums[1]


def test_an_iceberg_table_in_trino_is_read_as_of_one_moment(trino, fetched):
    trino.execute(
        "CREATE SCHEMA IF NOT EXISTS lake.risk",
        "CREATE TABLE lake.risk.past AS SELECT n FROM UNNEST(sequence(1, 100)) AS numbers (n)",
        "CREATE VIEW lake.risk.viewed AS SELECT * FROM lake.risk.past",
    )

    def count_delete_read(snapshot):
        counted = SumBy([]).run(snapshot, "Counting").rows.item()
        if counted == 100:
            trino.execute("DELETE FROM lake.risk.past WHERE n <= 10")
        return counted, sum(map(len, read_parts(snapshot)))

    assert fs.read(trino.url, table="lake.risk.past").scan(["n"], count_delete_read) == (100, 100)
    assert all("AS OF" in sql for sql, _ in fetched)
    trino.execute("INSERT INTO lake.risk.past SELECT n FROM UNNEST(sequence(1, 10)) AS numbers (n)")
    assert fs.read(trino.url, table="lake.risk.viewed").scan(["n"], count_delete_read) == (90, 90)


@pytest.mark.parametrize("source", [{"table": "drawn"}, {"query": "SELECT * FROM drawn"}], ids=["table", "query"])
@pytest.mark.parametrize("columns", [["n", "odd"], ["odd"]], ids=["distinct", "repeated"])
def test_a_sample_is_repeatable_and_even(counting, source, columns):
    counting.load("drawn", pa.table({"n": range(N), "odd": np.arange(N) % 2}))
    with fs.read(counting.url, **source).open(columns) as snapshot:
        first, again, other = (in_order(snapshot.sample(0.3, seed)) for seed in (1, 1, 2))
    assert first == again
    assert first != other or columns == ["odd"]
    assert len(first) == pytest.approx(0.3 * N, rel=0.15)
    assert np.mean(first, axis=0) == pytest.approx([N / 2, 0.5][-len(columns) :], rel=0.15)


def test_what_the_database_will_not_add_up_is_added_up_from_the_rows(postgres, caplog):
    postgres.load("huge", pa.table({"x": [1e-200, 3.0]}))
    squares = SumBy([], [Product((Number("x"), Number("x")))])
    assert fs.read(postgres.url, table="huge").scan(["x"], lambda rows: squares.run(rows, "Adding")).sums.item() == 9
    assert "underflow" in caplog.text


def test_a_frame_of_a_table_is_of_its_final_types(postgres):
    postgres.execute("DROP TABLE IF EXISTS codes", "CREATE TABLE codes AS SELECT 12345678901234567891::numeric AS code")
    frame = fs.read(postgres.url, table="codes").to_dask().compute()
    assert pd.Series(frame["code"]).tolist() == ["12345678901234567891"]
