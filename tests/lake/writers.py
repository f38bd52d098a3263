"""Write row-level deletes as the formats' specifications lay them out, since neither library writes them."""

import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyroaring import BitMap

_DELTA_MAGIC = struct.pack("<i", 1681511377)


def _bitmap(positions):
    """The portable 64-bit Roaring layout, with its magic number. Delta and Iceberg share it."""
    return _DELTA_MAGIC + struct.pack("<qi", 1, 0) + BitMap(positions).serialize()


def _framed(vector):
    return struct.pack(">i", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))


def delta_commit(folder, *actions):
    log = Path(folder) / "_delta_log"
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def delta_actions(folder, kind):
    lines = [line for each in sorted(Path(folder).glob("_delta_log/*.json")) for line in each.read_text().splitlines()]
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def delete_by_vector(folder, add, positions):
    vector, path = _bitmap(positions), Path(folder) / f"deletion_vector_{uuid.uuid4()}.bin"
    path.write_bytes(b"\x01" + _framed(vector))
    where = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
    descriptor = {**where, "sizeInBytes": len(vector), "cardinality": len(positions)}
    removal = {"path": add["path"], "deletionTimestamp": 1, "dataChange": True}
    delta_commit(folder, {"remove": removal}, {"add": {**add, "deletionVector": descriptor}})


def iceberg_table(folder, schema, **options):
    catalog = SqlCatalog(
        "test", uri="sqlite:///:memory:", warehouse=folder if "://" in str(folder) else folder.as_uri()
    )
    catalog.create_namespace("bank")
    return catalog.create_table("bank.loans", schema, **options)


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


def position_deletes(table, by_file):
    path = Path(table.location().removeprefix("file://")) / "data" / f"{uuid.uuid4()}-deletes.parquet"
    rows = [{"file_path": name, "pos": at} for name, positions in sorted(by_file.items()) for at in positions]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path, FileFormat.PARQUET


def puffin_deletes(table, by_file):
    content, blobs = b"PFA1", []
    for name, positions in by_file.items():
        blob = _framed(_bitmap(positions))
        place = {"offset": len(content), "length": len(blob), "properties": {"referenced-data-file": name}}
        blobs.append({"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1, **place})
        content += blob
    footer = json.dumps({"blobs": blobs}).encode()
    path = Path(table.location().removeprefix("file://")) / "data" / f"{uuid.uuid4()}.puffin"
    path.write_bytes(content + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    return path, FileFormat.PUFFIN


def add_deletes(table, path, file_format, content=DataFileContent.POSITION_DELETES):
    """Add a delete file to the current snapshot of an unpartitioned table."""
    snapshot = table.current_snapshot()
    manifests, number = snapshot.manifests(table.io), snapshot.sequence_number
    file = DataFile.from_args(
        content=content,
        file_path=path.as_uri(),
        file_format=file_format,
        partition=(),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    entry = ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot.snapshot_id, data_file=file)
    output = table.io.new_output(f"{table.location()}/metadata/{uuid.uuid4()}.avro")
    with _DeleteManifest(table.spec(), table.schema(), output, snapshot.snapshot_id, "null") as writer:
        writer.add_entry(entry)
    table.io.delete(snapshot.manifest_list)
    output = table.io.new_output(snapshot.manifest_list)
    with write_manifest_list(2, output, snapshot.snapshot_id, None, number, "null") as listing:
        listing.add_manifests([*manifests, writer.to_manifest_file()])
