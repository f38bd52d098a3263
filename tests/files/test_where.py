import sqlite3
from datetime import date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fairast_scale as fs

ROWS = pa.table(
    {
        "id": range(60),
        "n": [None if at % 7 == 0 else at // 6 for at in range(60)],
        "x": [float("nan") if at % 11 == 0 else at / 8 for at in range(60)],
        "Home Town": [None if at % 5 == 0 else "abcdef"[at // 10] for at in range(60)],
        "part": [at // 20 for at in range(60)],
    }
)

OPERATORS = st.sampled_from(["=", "<>", "<", "<=", ">", ">="])
NUMBERS = st.sampled_from(["n", "x", "part", "N"])
VALUES = st.sampled_from(["0", "1", "2.5", "5", "9", "-1", "NULL"])
CLAUSES = st.one_of(
    st.builds("{} {} {}".format, NUMBERS, OPERATORS, VALUES | NUMBERS),
    st.builds("{} {} {}".format, VALUES, OPERATORS, NUMBERS),
    st.builds("\"Home Town\" {} '{}'".format, OPERATORS, st.sampled_from("acg")),
    st.builds("{} {} BETWEEN {} AND {}".format, NUMBERS, st.sampled_from(["", "NOT"]), VALUES, VALUES),
    st.builds("{} IN ({}, {})".format, NUMBERS, VALUES, VALUES),
    st.builds("{} IS NULL".format, NUMBERS),
)
CONDITIONS = st.recursive(
    CLAUSES,
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from(["AND", "OR"]), inner) | inner.map("NOT ({})".format)
    ),
    max_leaves=4,
)


@pytest.fixture
def folder(tmp_path):
    for part in range(3):
        (tmp_path / f"part={part}").mkdir()
        rows = ROWS[20 * part : 20 * part + 20].drop_columns("part")
        pq.write_table(rows, tmp_path / f"part={part}" / "t.parquet", row_group_size=4)
    return tmp_path


def ids(source, where):
    return fs.read(source, where=where).to_arrow(["id"])["id"].to_pylist()


@given(where=CONDITIONS)
def test_rows_are_those_that_sqlite_picks(folder, where):
    database = sqlite3.connect(":memory:")
    ROWS.to_pandas().to_sql("t", database)
    expected = [each for (each,) in database.execute(f"SELECT id FROM t WHERE {where} ORDER BY id")]
    database.close()
    assert ids(folder, where) == ids(ROWS, where) == expected


def test_row_groups_and_folders_that_cannot_match_are_not_read(folder):
    (folder / "part=2" / "t.parquet").write_bytes(b"damaged")
    with open(folder / "part=0" / "t.parquet", "r+b") as file:
        file.write(b"PAR1" + b"\xff" * 100)
    for where in ("id >= 4", "id BETWEEN 4 AND 99", "3 < id AND x IS NOT DISTINCT FROM x", "id IN (4, 5) OR id > 5"):
        assert ids(folder, f"part < 2 AND ({where})") == list(range(4, 40))
    with pytest.raises(fs.InputError, match="corrupt"):
        ids(folder, "part < 2")


def test_text_is_not_pruned_as_if_it_were_numbers(tmp_path):
    pq.write_table(pa.table({"id": [1, 2, 3], "code": ["10", "5", "9"]}), tmp_path / "t.parquet")
    assert ids(tmp_path, "code = 5") == [2]


def test_conditions_stack_and_work_on_csv(tmp_path):
    ROWS.to_pandas().to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    assert ids(fs.read(tmp_path / "t.csv", where="x > 6.5"), "lower(\"home town\") LIKE 'f%'") == [
        53,
        54,
        56,
        57,
        58,
        59,
    ]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_dates_compare_with_text_and_the_clock(unit, tmp_path):
    days = [date(2020, 1, 1), date.today() - timedelta(3)]
    times = pd.to_datetime([datetime(2020, 1, 1, 23), datetime(2020, 1, 2, 1)], utc=True).tz_convert("Asia/Tokyo")
    rows = pa.table({"id": [1, 2], "day": days, "seen": times.as_unit(unit)})
    pq.write_table(rows, tmp_path / "t.parquet", row_group_size=1)
    assert ids(tmp_path, "day > current_date - INTERVAL 30 DAY AND seen < now()") == [2]
    assert ids(tmp_path, "seen < '2020-01-02'") == [1]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("idd > 1", "no column 'idd'. Did you mean 'id'"),
        ('"Home Town" = a', "single quotes"),
        ("id >", "syntax error"),
        ("id > 1 ORDER BY id", "syntax error"),
        ("id = 'open", "syntax error"),
        ("", "where"),
        ("id > 1; id > 2", "one condition"),
        ("id IN (SELECT 1)", "no subquery"),
        ("id > avg(id)", "no subquery or total"),
        ("random() < 0.5", "same rows every time"),
        ("id + 1", "true or false"),
        ("nonesuch(id)", "nonesuch"),
        ("id = 'many'", "many"),
    ],
)
def test_a_bad_condition_is_explained(folder, where, cause):
    with pytest.raises(fs.InputError, match=cause):
        ids(folder, where)
