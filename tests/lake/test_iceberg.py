import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent
from pyiceberg.types import DoubleType, LongType, StringType

import fairast_scale as fs
from fairast_connectors import read
from tests.lake.writers import add_deletes, iceberg_table, position_deletes, puffin_deletes

ROWS = pa.table({"id": pa.array(range(600), pa.int32()), "score": pa.array([0.7] * 600, pa.float32())})


@pytest.fixture
def table(tmp_path):
    table = iceberg_table(tmp_path, ROWS.schema)
    table.append(ROWS[:300])
    table.append(ROWS[300:])
    return table


def ids(rows):
    return sorted(rows["id"].to_pylist())


@pytest.mark.parametrize("write", [position_deletes, puffin_deletes])
def test_deletes_remove_the_rows_that_the_library_does(table, small_parts, write):
    first, second = (task.file.file_path for task in table.scan().plan_files())
    add_deletes(table, *write(table, {first: [0, 100, 299], second: range(50, 250)}))
    add_deletes(table, *write(table, {first: [0, 1]}))
    found = read(table.location())
    assert len(found) == 600 - 204
    assert ids(found.to_arrow()) == ids(table.scan().to_arrow())


def test_equality_deletes_are_refused_by_name(table):
    add_deletes(table, *position_deletes(table, {"any": [0]}), DataFileContent.EQUALITY_DELETES)
    with pytest.raises(fs.InputError, match="uses equality deletes"):
        len(read(table.location()))


def test_columns_are_found_by_id_through_changes_of_the_schema(table):
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "audited").commit()
    table.update_schema().update_column("id", LongType()).update_column("score", DoubleType()).commit()
    table.update_schema().rename_column("score", "old").commit()
    table.update_schema().add_column("score", StringType()).commit()
    table.append(pa.table({"id": [600], "old": [0.5], "score": ["x"]}))
    found = read(table.location(), where="old >= 0.7 AND id >= 599 OR score = 'x'").to_arrow().sort_by("id")
    assert found.to_pydict() == {"id": [599, 600], "old": [0.7, 0.5], "score": [None, "x"]}
    assert read(table.location(), source_version="audited").to_arrow().sort_by("id") == ROWS


def test_files_added_without_field_ids_are_found_by_their_earlier_names(table, tmp_path):
    pq.write_table(ROWS[:5], tmp_path / "added.parquet")
    table.add_files([str(tmp_path / "added.parquet")])
    table.update_schema().rename_column("score", "points").commit()
    assert len(read(table.location(), where="points > 0")) == 605


def test_where_only_the_catalog_knows_the_current_metadata_it_has_to_be_named(table, tmp_path):
    current = Path(table.metadata_location.removeprefix("file://"))
    rival = shutil.copy(current, current.with_name(current.name[:6] + "failed-commit.metadata.json"))
    with pytest.raises(fs.InputError, match="Only its catalog knows"):
        read(table.location())
    Path(rival).unlink()
    again = iceberg_table(tmp_path, ROWS.schema)
    again.append(ROWS[:7])
    with pytest.raises(fs.InputError, match="Only its catalog knows"):
        read(again.location())
    assert len(read(again.metadata_location)) == 7
