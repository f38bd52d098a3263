"""What holds for Delta and Iceberg alike, and the formats that are refused."""

import json
import shutil
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import fairast_scale as fs
from fairast_connectors import read
from tests.lake.writers import iceberg_table

SPEC = fs.Spec(protected="sex", favorable=1)


def decisions(women, men, each=500):
    approved = [int(at < share * each) for share in (women, men) for at in range(each)]
    return pa.table({"id": range(2 * each), "sex": ["F"] * each + ["M"] * each, "approved": approved})


class Delta:
    extra, library = "delta", "deltalake"

    def __init__(self, folder, rows, partition=None):
        self.root = folder / "loans"
        DeltaTable.create(self.root, rows.schema, partition_by=partition)

    def write(self, rows, mode="append"):
        write_deltalake(self.root, rows, mode=mode)
        return str(DeltaTable(self.root).version())

    def delete(self, condition):
        DeltaTable(self.root).delete(condition)


class Iceberg:
    extra, library = "iceberg", "pyiceberg"

    def __init__(self, folder, rows, partition=None):
        self.table, self.root = iceberg_table(folder, rows.schema), folder / "bank" / "loans"
        if partition:
            self.table.update_spec().add_identity(partition).commit()

    def write(self, rows, mode="append"):
        getattr(self.table, mode)(rows)
        return str(self.table.current_snapshot().snapshot_id)

    def delete(self, condition):
        self.table.delete(condition)


@pytest.fixture(params=[Delta, Iceberg])
def create(request, tmp_path):
    return lambda rows, partition=None: request.param(tmp_path, rows, partition)


def test_only_the_current_version_is_read_unless_an_earlier_one_is_named(create):
    lake = create(decisions(1, 1))
    lake.write(decisions(1, 1))
    versions = [lake.write(decisions(*rates), "overwrite") for rates in [(0.6, 0.6), (0.5, 0.6), (0.3, 0.6)]]
    for named, version, ratio in [(None, versions[2], 0.5), (versions[0], versions[0], 1)]:
        table = read(lake.root, source_version=named)
        audit = fs.audit(table, SPEC, decision="approved")
        rates = [group.selection_rate for group in audit.tables[0].groups]
        assert (table.version, audit.rows, min(rates) / max(rates)) == (version, 1000, ratio)
    with pytest.raises(fs.InputError, match=r"no (version|snapshot) '99'"):
        read(lake.root, source_version="99")


def test_a_commit_during_a_run_changes_nothing(create):
    lake = create(rows := decisions(0.3, 0.6))
    lake.write(rows)
    table = read(lake.root)
    lake.delete("id < 700")
    assert (len(table), len(read(lake.root))) == (1000, 300)


def test_values_and_partitions_keep_their_types(create):
    rows = pa.table(
        {
            "id": [1, 2, 3],
            "branch": ["a b/%41", "007", None],
            "day": [date(2024, 1, 31), None, date(9999, 12, 31)],
            "at": [datetime(9999, 12, 31, tzinfo=UTC), None, datetime(2024, 1, 1, tzinfo=UTC)],
            "pay": [Decimal("1.10"), None, Decimal("2.00")],
            "tags": [["a"], [], None],
        }
    )
    lake = create(rows, "branch")
    lake.write(rows)
    table = read(lake.root)
    assert table.to_arrow().sort_by("id").to_pylist() == rows.drop_columns("tags").to_pylist()
    assert read(lake.root, where="branch = '007'").to_arrow()["id"].to_pylist() == [2]


def test_files_whose_statistics_rule_them_out_are_never_opened(create):
    start = datetime(2024, 1, 1, 0, 0, 0, 999, tzinfo=UTC)
    batches = [
        pa.table({"n": [at], "name": ["x" * 80 + str(at)], "at": [start.replace(month=at)], "score": [at / 10]})
        for at in (1, 2, 3)
    ]
    lake = create(batches[0])
    for batch in batches:
        lake.write(batch)
    assert len(read(lake.root, where=f"name = '{'x' * 80}2'")) == 1
    for file in lake.root.rglob("*.parquet"):
        if pq.read_table(file)["n"].to_pylist() == [1]:
            file.unlink()
    assert len(read(lake.root, where="n > 1")) == len(read(lake.root, where="score >= 0.2")) == 2
    assert len(read(lake.root, where="\"at\" > '2024-03-01 00:00:00.0005+00'")) == 1
    assert len(read(lake.root, where="n > 3")) == 0
    with pytest.raises(fs.InputError, match="which is gone"):
        len(read(lake.root))


def test_an_empty_table_has_its_columns(create):
    table = read(create(decisions(1, 1)).root)
    assert (table.columns, len(table)) == (("id", "sex", "approved"), 0)


def test_a_copy_of_a_table_reads_its_own_files(create, tmp_path, cluster):
    lake = create(rows := decisions(0.3, 0.6))
    lake.write(rows)
    shutil.move(lake.root, tmp_path / "a copy")
    with cluster.client():
        assert pc.sum(read(tmp_path / "a copy").to_arrow()["approved"]).as_py() == 450


def test_the_files_of_a_table_are_not_read_without_its_log(create, tmp_path, monkeypatch):
    lake = create(rows := decisions(0.3, 0.6), "sex")
    lake.write(rows)
    partition = next(lake.root.rglob("sex=F"))
    for source in (tmp_path, partition, f"{lake.root}/**/*.parquet"):
        with pytest.raises(fs.InputError, match=f"takes in files of the .* table {lake.root},"):
            read(source)
    monkeypatch.setitem(sys.modules, lake.library, None)
    with pytest.raises(fs.InputError, match=rf"fairast-scale\[{lake.extra}\]"):
        read(lake.root)


def test_a_damaged_log_is_named(create):
    lake = create(rows := decisions(0.3, 0.6))
    lake.write(rows)
    max(lake.root.rglob("*.json")).write_text('{"add": {"pa')
    with pytest.raises(fs.InputError, match="Cannot read the log of the"):
        len(read(lake.root))


@pytest.mark.parametrize(
    ("kind", "marker", "data"),
    [
        ("Hudi", ".hoodie/hoodie.properties", "2024/a_0-1-1_20240101.parquet"),
        ("Paimon", "snapshot/LATEST", "bucket-0/data-0.parquet"),
        ("Hive ACID", "_orc_acid_version", "delta_0000001_0000001_0000/bucket_00000"),
        ("DuckLake", "README", "ducklake-0197185c-5fd9-7a5e-9c1e-5b1f0a6f3c11.parquet"),
    ],
)
def test_other_table_formats_are_refused_by_name(tmp_path, kind, marker, data):
    for name in (marker, data):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(decisions(1, 1), tmp_path / name)
    for source in (tmp_path, (tmp_path / data).parent):
        with pytest.raises(fs.InputError, match=f"a {kind} table"):
            read(source)


def test_files_that_a_spark_stream_never_committed_are_left_out(tmp_path):
    for name in ("part-0-a.parquet", "part-0-b.parquet"):
        pq.write_table(decisions(1, 1), tmp_path / name)
    (tmp_path / "_spark_metadata").mkdir()
    entry = json.dumps({"path": "s3a://bank/out/part-0-b.parquet", "action": "add"}, separators=(",", ":"))
    (tmp_path / "_spark_metadata" / "0").write_text(f"v1\n{entry}")
    assert len(read(tmp_path)) == 1000
