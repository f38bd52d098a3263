"""Apache Iceberg: `pyiceberg` reads the metadata and the manifests, and pairs delete files with data files."""

from __future__ import annotations

import gzip
import io
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyiceberg
from pyiceberg.conversions import from_bytes
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent
from pyiceberg.table import DataScan, FileScanTask
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.table.snapshots import Snapshot
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import PrimitiveType

from fairast_connectors.files.footers import loosened
from fairast_connectors.files.lake.detect import ICEBERG_METADATA
from fairast_connectors.files.lake.table import LakeTable, LiveFile, data_file, field_ids, log_faults, unsupported
from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.locations import File, Location

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

_NUMBERED = re.compile(r"v?(\d+)[-.]")


def open_table(name: str, location: Location, condition: Condition | None, version: str | None) -> LakeTable:
    named = ICEBERG_METADATA.search(location.url)
    root = Location(location.protocol, location.url.rsplit("/", 2)[0]) if named else location
    with log_faults(IcebergTable.kind, root):
        metadata = _read_metadata(location.url) if named else _current_metadata(root)
        if named and not location.url.rpartition("/")[0].endswith("/metadata"):
            root = Location.of(_plain_url(metadata.location))
        return IcebergTable(name, root, condition, metadata, _snapshot(metadata, version))


class IcebergTable(LakeTable):
    kind = "Iceberg"

    def __init__(
        self, name: str, root: Location, condition: Condition | None, metadata: TableMetadata, snapshot: Snapshot | None
    ) -> None:
        schema = metadata.schema()
        if snapshot and snapshot.snapshot_id != metadata.current_snapshot_id and snapshot.schema_id is not None:
            schema = metadata.schema_by_id(snapshot.schema_id) or schema
        super().__init__(name, root, schema_to_pyarrow(schema), condition)
        self.version = str(snapshot.snapshot_id) if snapshot else None
        self._metadata, self._snapshot, self._io = metadata, snapshot, _TableFiles(root, metadata.location)
        self._fields = {field.field_id: field for field in schema.fields if field.name in self.columns}
        self._tasks: dict[str, FileScanTask] = {}
        self._has_deletes = False

    def live_files(self) -> list[LiveFile]:
        if self._snapshot is None:
            return []
        self._refuse_equality_deletes(self._snapshot)
        tasks = DataScan(self._metadata, self._io, snapshot_id=self._snapshot.snapshot_id).plan_files()
        live = []
        for task in sorted(tasks, key=lambda task: task.file.file_path):
            self._require_parquet(task.file)
            file = data_file(self._io.locate(task.file.file_path), task.file.file_size_in_bytes)
            self._tasks[file.url] = task
            live.append(LiveFile(file, self._constants(task.file), self._ranges(task.file)))
        return live

    def deleted_rows(self, files: Sequence[File]) -> Mapping[str, Any]:
        if tuple(map(int, pyiceberg.__version__.split(".")[:2])) < (0, 11) and self._has_deletes:
            # It passes over deletes that were committed together with their rows.
            raise unsupported(self.kind, self.root, "row-level deletes", "Upgrade pyiceberg to 0.11")
        targets: dict[DataFile, dict[str, str]] = defaultdict(dict)
        for file in files:
            task = self._tasks[file.url]
            for deletes in task.delete_files:
                targets[deletes][task.file.file_path] = file.url
        found = defaultdict(list)
        for deletes, urls in targets.items():
            for path, positions in self._positions(deletes):
                if path in urls:
                    found[urls[path]].append(positions)
        return {url: pa.concat_arrays(pieces).to_numpy() for url, pieces in found.items()}

    def stored_names(self, schema: pa.Schema) -> Mapping[str, str]:
        by_id = field_ids(schema)
        if not by_id:
            # The file was written for another table and added later.
            mapping = self._metadata.name_mapping()
            spellings = {each.field_id: each.names for each in mapping} if mapping else {}
            for number, field in self._fields.items():
                for name in set(spellings.get(number, [field.name])).intersection(schema.names):
                    by_id[number] = name
        return {field.name: by_id[number] for number, field in self._fields.items() if number in by_id}

    def _refuse_equality_deletes(self, snapshot: Snapshot) -> None:
        for manifest in snapshot.manifests(self._io):
            if manifest.content == ManifestContent.DELETES:
                self._has_deletes, entries = True, manifest.fetch_manifest_entry(self._io)
                if any(entry.data_file.content == DataFileContent.EQUALITY_DELETES for entry in entries):
                    raise unsupported(self.kind, self.root, "equality deletes", "Compact it with rewrite_data_files")

    def _require_parquet(self, file: DataFile) -> None:
        if file.file_format != FileFormat.PARQUET:
            raise unsupported(self.kind, self.root, f"{file.file_format.name} files", "Rewrite them as Parquet")

    def _constants(self, file: DataFile) -> dict[str, pa.Scalar]:
        """A column that a file lacks has its partition's value, or else the default that it was added with."""
        values = {number: field.initial_default for number, field in self._fields.items()} | self._partition(file)
        names = {number: field.name for number, field in self._fields.items() if values[number] is not None}
        return {name: _scalar(values[number], self.schema.field(name).type) for number, name in names.items()}

    def _partition(self, file: DataFile) -> dict[int, Any]:
        fields = enumerate(self._metadata.specs()[file.spec_id].fields)
        return {each.source_id: file.partition[at] for at, each in fields if each.transform == IdentityTransform()}

    def _ranges(self, file: DataFile) -> dict[str, tuple[Any, Any]]:
        ranges, partition = {}, self._partition(file)
        for number, field in self._fields.items():
            if self.condition is None or not self.condition.names(field.name):
                continue
            if number in partition:
                ranges[field.name] = loosened(partition[number], partition[number])
            elif isinstance(field.field_type, PrimitiveType) and all(
                number in (bounds or {}) for bounds in (file.lower_bounds, file.upper_bounds)
            ):
                # Bounds that were written before the column was widened may not unpack.
                with suppress(struct.error, ValueError):
                    low, high = (
                        from_bytes(field.field_type, end[number]) for end in (file.lower_bounds, file.upper_bounds)
                    )
                    ranges[field.name] = loosened(low, high)
        return ranges

    def _positions(self, deletes: DataFile) -> Iterator[tuple[str, pa.Array]]:
        """Yield each data file that a delete file names, with the positions that it deletes there."""
        content = _read(self._io.locate(deletes.file_path))
        if deletes.file_format == FileFormat.PUFFIN:
            for path, vector in _deletion_vectors(PuffinFile(content)).items():
                yield path, vector.cast(pa.int64()).combine_chunks()
            return
        self._require_parquet(deletes)
        rows = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["file_path"]).read(["file_path", "pos"])
        by_file = rows.unify_dictionaries().group_by("file_path").aggregate([("pos", "list")])
        for path, positions in zip(by_file["file_path"].to_pylist(), by_file["pos_list"], strict=True):
            yield path, positions.values


def _deletion_vectors(puffin: Any) -> Mapping[str, pa.ChunkedArray]:
    try:
        from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
    except ImportError:  # Before pyiceberg 0.12.
        return dict(puffin.to_vector())
    return {each.referenced_data_file: each.to_vector() for each in deletion_vectors_from_puffin_file(puffin)}


def _scalar(value: Any, kind: pa.DataType) -> pa.Scalar:
    return pa.scalar(str(value) if kind == pa.large_string() else value, kind)


def _snapshot(metadata: TableMetadata, version: str | None) -> Snapshot | None:
    if version is None:
        return metadata.current_snapshot()
    by_id = {str(each.snapshot_id): each for each in reversed(metadata.snapshots)}
    if found := by_id.get(version) or metadata.snapshot_by_name(version):
        return found
    raise InputError(
        f"The Iceberg table has no snapshot {version!r}, or it has expired. "
        f"--source-version takes one of {listing([*metadata.refs, *by_id], 8)}."
    )


def _current_metadata(root: Location) -> TableMetadata:
    """Take the file with the highest number. Only a catalog can settle a tie, or which of two tables is meant."""
    filesystem, path = root.connect()
    numbered = defaultdict(list)
    for name in sorted(each.rpartition("/")[2] for each in filesystem.ls(f"{path}/metadata", detail=False)):
        if ICEBERG_METADATA.search(name) and (number := _NUMBERED.match(name)):
            numbered[int(number[1])].append(f"{root.url}/metadata/{name}")
    latest = numbered[max(numbered)] if numbered else []
    if len(latest) == 1:
        current = _read_metadata(latest[0])
        # A table that was dropped and made again leaves two runs of numbers in the folder.
        tied = max((number for number, urls in numbered.items() if len(urls) > 1), default=min(numbered))
        others = {*numbered[min(numbered)], *numbered[tied]} - {*latest}
        if all(_read_metadata(url).table_uuid == current.table_uuid for url in others):
            return current
    raise InputError(
        f"Only its catalog knows which metadata file of the Iceberg table {root.url} is current. "
        "Name that file as the source: the catalog gives it as metadata_location."
    )


def _read_metadata(url: str) -> TableMetadata:
    content = _read(url)
    return TableMetadataUtil.parse_raw((gzip.decompress(content) if ".gz" in url[-17:] else content).decode())


def _read(url: str) -> bytes:
    location = Location.of(url)
    with location.faults("read"):
        filesystem, path = location.connect()
        return bytes(filesystem.cat_file(path))


def _plain_url(url: str) -> str:
    return re.sub(r"^file:/+", "/", url).rstrip("/")


class _TableFiles(FileIO):
    """Reads manifests as any other source is read, and from where the table is now, should it have been copied."""

    def __init__(self, root: Location, recorded: str) -> None:
        super().__init__()
        self._root, self._recorded = root.url, _plain_url(recorded)

    def locate(self, url: str) -> str:
        url = _plain_url(url)
        return self._root + url.removeprefix(self._recorded) if url.startswith(self._recorded + "/") else url

    def new_input(self, location: str) -> InputFile:
        return _Manifest(self.locate(location))

    def new_output(self, location: str) -> Any:
        raise PermissionError("Tables are only read.")

    def delete(self, location: Any) -> None:
        raise PermissionError("Tables are only read.")


class _Manifest(InputFile):
    def __len__(self) -> int:
        return len(_read(self.location))

    def exists(self) -> bool:
        filesystem, path = Location.of(self.location).connect()
        return bool(filesystem.exists(path))

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(_read(self.location))
