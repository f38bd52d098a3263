import os
import uuid
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from fairast_scale.synthetic import LENDING_SPEC, lending_table

LOANS = lending_table(1000)


def part_sizes(table):
    return table.scan(table.columns, lambda snapshot: compute(snapshot.map(len, table.columns), "Counting"))


def test_small_files_are_packed_in_natural_order(tmp_path, small_parts):
    for at in range(100):
        pq.write_table(LOANS[10 * at : 10 * at + 10], tmp_path / f"part.{at}.parquet")
    for name in ("_SUCCESS", ".part.0.parquet.crc", "README.md"):
        (tmp_path / name).write_text("not data")
    for source in (tmp_path, f"{tmp_path}/*.parquet", f"file://{tmp_path}/"):
        assert fs.read(source).to_arrow().to_pydict() == LOANS.to_pydict()
    assert part_sizes(fs.read(tmp_path)) == [100] * 10


def test_a_huge_row_group_of_many_columns_is_sliced(tmp_path, small_parts):
    wide = pa.table({f"{name}{at}": LOANS[name][:950] for at in range(6) for name in LOANS.column_names})
    pq.write_table(wide, tmp_path / "t.parquet")
    table = fs.read(tmp_path / "t.parquet")
    assert part_sizes(table) == [100] * 9 + [50]
    assert table.to_arrow().to_pydict() == wide.to_pydict()


def test_hive_folders_become_typed_columns(tmp_path):
    rows = pa.table(
        {
            "x": [1, 2, 3],
            "year": [2023, 2024, None],
            "zip": ["007", "010", "100"],
            "place": ["a/b", "c d", "é"],
            "day": [date(2024, 1, 2)] * 3,
        }
    )
    pq.write_to_dataset(rows, tmp_path, partition_cols=rows.column_names[1:])
    assert fs.read(tmp_path).to_arrow().to_pydict() == rows.to_pydict()
    assert fs.read(f"{tmp_path}/year=202*").to_arrow(["year"]).to_pydict() == {"year": [2023, 2024]}


def test_schemas_that_differ_are_merged(tmp_path):
    pq.write_table(pa.table({"a": pa.array([1], pa.int8()), "b": [None], "c": [5]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"d": [True], "c": ["x"], "b": ["y"], "a": [2.5]}), tmp_path / "2.parquet")
    table = fs.read(tmp_path)
    assert table.to_arrow().to_pydict() == {"a": [1, 2.5], "b": [None, "y"], "c": ["5", "x"], "d": [None, True]}
    assert "'d' (as in 1.parquet)" in table.notes[0]


def test_types_that_do_not_mix_are_named_only_if_read(tmp_path):
    pq.write_table(pa.table({"a": [1], "b": [1]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"a": [date(2024, 1, 1)], "b": [2]}), tmp_path / "2.parquet")
    assert fs.read(tmp_path).to_arrow(["b"]).to_pydict() == {"b": [1, 2]}
    with pytest.raises(fs.InputError, match=r"'a'.*int64 in 1\.parquet.*date32.* in 2\.parquet"):
        fs.read(tmp_path).to_arrow()


def test_an_index_is_marked_and_nested_columns_are_left_out(tmp_path):
    frame = pd.DataFrame({"a": pd.Categorical(["x", "y", "x"]), "tags": [[1], [], [2]], "raw": b"1"}, index=[7, 3, 9])
    frame.to_parquet(tmp_path / "t.parquet")
    table = fs.read(tmp_path / "t.parquet")
    assert table.to_arrow().to_pydict() == {"a": ["x", "y", "x"], "__index_level_0__": [7, 3, 9]}
    assert table.index_columns == ("__index_level_0__",)
    assert "'tags', 'raw'" in table.notes[0]


def test_categories_of_many_files_are_merged(tmp_path):
    for at in range(20):
        cities = pd.Categorical([f"{at}-{number}" for number in range(20)] * 30, ordered=True)
        pd.DataFrame({"city": cities, "sex": "FM"[at % 2], "repaid": ["yes", "no"] * 300}).to_parquet(
            tmp_path / f"{at}.parquet"
        )
    assert fs.profile(tmp_path, fs.Spec(label="repaid", favorable="yes", protected="sex")).columns["city"].unique == 400


def test_uuids_are_text(tmp_path):
    key = uuid.UUID(int=5)
    pq.write_table(pa.table({"id": pa.array([key.bytes, None], pa.uuid())}), tmp_path / "t.parquet")
    assert fs.read(tmp_path).to_arrow()["id"].to_pylist() == [str(key), None]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:4] + b"\xff" * 2000 + b[2004:]]
)
def test_a_damaged_file_is_named(tmp_path, damage):
    pq.write_table(LOANS, tmp_path / "good.parquet")
    (tmp_path / "hurt.parquet").write_bytes(damage((tmp_path / "good.parquet").read_bytes()))
    with pytest.raises(fs.InputError, match=r"hurt\.parquet is truncated or corrupt"):
        fs.profile(tmp_path, LENDING_SPEC)


def test_a_file_that_changes_between_passes_is_an_error(tmp_path):
    pq.write_table(LOANS, tmp_path / "t.parquet")
    with fs.read(tmp_path).open(["age"]) as snapshot:
        assert compute(snapshot.map(len, ["age"]), "First") == [1000]
        pq.write_table(LOANS[:500], tmp_path / "t.parquet")
        with pytest.raises(fs.RunError, match=r"t\.parquet changed"):
            compute(snapshot.map(len, ["age"]), "Second")


def test_links_and_brackets_in_a_path_are_followed(tmp_path):
    pq.write_table(LOANS, tmp_path / "t.parquet")
    (tmp_path / "loans [2]").mkdir()
    (tmp_path / "loans [2]" / "link.parquet").symlink_to(tmp_path / "t.parquet")
    (tmp_path / "latest").symlink_to(tmp_path / "loans [2]")
    (tmp_path / "all").mkdir()
    (tmp_path / "all" / "linked").symlink_to(tmp_path / "loans [2]")
    for name in ("loans [2]", "loans [2]/link.parquet", "latest", "all", "all/*", "all/*/*.parquet"):
        assert len(fs.read(tmp_path / name)) == 1000


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("absent.parquet", {}, "no files at"),
        ("t.parquet", {"encoding": "cp1252"}, "encoding.* does not apply to a Parquet file"),
        ("t.parquet", {"table": "t"}, "table.* does not apply"),
        ("sqlite:///t.db", {"encoding": "cp1252"}, "encoding.* does not apply to a database"),
        ("ftp://127.0.0.1/t.csv", {}, "not under ftp://"),
        (5, {}, "not a int"),
    ],
)
def test_a_source_or_option_that_cannot_work_is_refused(tmp_path, monkeypatch, source, options, cause):
    monkeypatch.chdir(tmp_path)
    pq.write_table(LOANS, "t.parquet")
    with pytest.raises(fs.InputError, match=cause):
        fs.read(source, **options)


def test_workers_in_another_folder_read_relative_paths(tmp_path, monkeypatch, cluster, small_parts):
    monkeypatch.chdir(tmp_path)
    pq.write_table(LOANS, "t.parquet")
    LOANS.to_pandas().to_csv("t.csv.gz", index=False)
    expected = fs.profile(LOANS, LENDING_SPEC)
    with cluster.client() as client:
        assert os.getcwd() not in client.run(os.getcwd).values()
        for name in ("t.parquet", "t.csv.gz"):
            found = fs.profile(fs.read(name, where="age > 0"), LENDING_SPEC)
            assert (found.columns, found.groups) == (expected.columns, expected.groups)


@pytest.mark.parametrize("rows", [2, 500])
def test_int96_timestamps_are_instants_in_utc_up_to_the_year_9999(tmp_path, small_parts, rows):
    times = [datetime(9999, 12, 31, tzinfo=UTC), datetime(1, 1, 2, 3, 4, 5, 6, tzinfo=UTC)] * (rows // 2)
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"until": times}), tmp_path / "1.parquet", **spark)
    assert fs.read(tmp_path).to_arrow()["until"].to_pylist() == times
    later = datetime(2024, 1, 31, 23, tzinfo=UTC)
    pq.write_table(pa.table({"until": pa.array([later], pa.timestamp("ns"))}), tmp_path / "2.parquet")
    assert fs.read(tmp_path, where="until > '2024-01-01'").to_arrow()["until"].to_pylist() == [*times[::2], later]


def test_a_single_precision_number_keeps_its_value_among_doubles(tmp_path):
    for kind in (pa.float32(), pa.float64()):
        pq.write_table(pa.table({"score": pa.array([0.7, 0.1, None], kind)}), tmp_path / f"{kind}.parquet")
    assert fs.read(tmp_path).to_arrow()["score"].to_pylist() == [0.7, 0.1, None] * 2
    assert len(fs.read(tmp_path, where="score >= 0.7")) == len(fs.read(tmp_path, where="score <= 0.1")) == 2


def test_a_few_rows_of_each_part_are_those_of_the_whole(tmp_path, small_parts):
    pq.write_to_dataset(LOANS, tmp_path, partition_cols=["purpose"], row_group_size=30)
    table = fs.read(tmp_path)

    def sampled(snapshot):
        snapshot.part_rows = part_sizes(table)
        positions = [np.arange(size)[at % 3 * 50 :: 40] for at, size in enumerate(snapshot.part_rows)]
        starts = np.cumsum([0, *snapshot.part_rows[:-1]])
        return np.concatenate([*map(np.add, starts, positions)]), compute(snapshot.take(positions), "Sampling")

    chosen, pieces = table.scan(table.columns, sampled)
    assert pa.concat_tables(pieces).to_pylist() == table.to_arrow().take(chosen).to_pylist()
