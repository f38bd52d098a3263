import json

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

import fairast_scale as fs
from fairast_connectors import read
from tests.lake.writers import delete_by_vector, delta_actions, delta_commit

ROWS = pa.table({"id": range(2000), "branch": ["a b/%41", "c"] * 1000, "score": np.arange(2000) / 7})


def in_order(rows):
    return sorted(pa.table(rows).to_pylist(), key=lambda row: row["id"])


@pytest.mark.parametrize("group_rows", [30, 1000])
def test_deletion_vectors_remove_the_rows_that_the_library_does(tmp_path, small_parts, group_rows):
    folder = tmp_path / "my loans"
    write_deltalake(
        folder,
        ROWS,
        partition_by="branch",
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=WriterProperties(max_row_group_size=group_rows),
    )
    for add, positions in zip(delta_actions(folder, "add"), ([0, 99, 100, 999], range(25, 700, 3)), strict=True):
        delete_by_vector(folder, add, positions)
    (tmp_path / "link").symlink_to(folder)
    log = DeltaTable(folder)
    assert len(read(folder)) == len(read(tmp_path / "link")) == 2000 - 4 - 225
    assert in_order(read(folder).to_arrow()) == in_order(log.scan())
    condition = "id < 100 OR id BETWEEN 500 AND 560"
    assert in_order(read(folder, where=condition).to_arrow()) == in_order(log.scan(predicate=condition))
    assert len(read(folder, source_version=0)) == 2000


def test_updates_and_new_columns_are_read_past_a_checkpoint(tmp_path):
    write_deltalake(tmp_path, ROWS)
    DeltaTable(tmp_path).update({"score": "0.0"}, predicate="id < 5")
    DeltaTable(tmp_path).create_checkpoint()
    write_deltalake(tmp_path, pa.table({"id": [2000], "new": ["x"]}), mode="append", schema_mode="merge")
    assert in_order(read(tmp_path).to_arrow()) == in_order(DeltaTable(tmp_path).scan())


@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_columns_keep_their_own_values(tmp_path, mode):
    write_deltalake(tmp_path, ROWS, partition_by="branch", configuration={"delta.columnMapping.mode": mode})
    [metadata] = delta_actions(tmp_path, "metaData")
    schema = json.loads(metadata["schemaString"])
    schema["fields"][0]["name"], schema["fields"][2]["name"] = "score", "id"
    delta_commit(tmp_path, {"metaData": {**metadata, "schemaString": json.dumps(schema)}})
    expected = ROWS.rename_columns(["score", "branch", "id"])[1500:]
    assert in_order(read(tmp_path, where="score >= 1500").to_arrow()) == in_order(expected)


@pytest.mark.parametrize("feature", ["catalogManaged", "rowsInTheStars"])
def test_a_feature_that_cannot_be_honoured_is_refused_by_name(tmp_path, feature):
    write_deltalake(tmp_path, ROWS)
    features = {"readerFeatures": [feature], "writerFeatures": [feature]}
    delta_commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(fs.InputError, match=f"(?i){feature}|catalog.managed"):
        len(read(tmp_path))
