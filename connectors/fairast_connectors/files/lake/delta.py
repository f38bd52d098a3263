"""Delta Lake: `deltalake` replays the log and decodes the deletion vectors."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from fairast_connectors.files.footers import loosened
from fairast_connectors.files.lake.table import LakeTable, LiveFile, data_file, field_ids, log_faults, unsupported
from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.locations import File, Location

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

_NEWEST_READER = 3
_READER_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "typeWidening"),
    *("v2Checkpoint", "vacuumProtocolCheck", "variantShredding", "variantType"),
}


def open_table(name: str, root: Location, condition: Condition | None, version: str | None) -> LakeTable:
    # The library refuses an endpoint without TLS unless told, where the driver that reads the files does not.
    plain = root.protocol in ("s3", "s3a") and os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    with log_faults(DeltaLakeTable.kind, root):
        url = root.url.replace("gcs://", "gs://", 1)
        log = DeltaTable(url, storage_options={"allow_http": "true"} if plain else None)
        if version is not None:
            if not (version.isdecimal() and int(version) <= log.version()):
                raise InputError(f"The Delta table has no version {version!r}. Its latest is {log.version()}.")
            log.load_as_version(int(version))
        return DeltaLakeTable(name, root, condition, log)


class DeltaLakeTable(LakeTable):
    kind = "Delta"

    def __init__(self, name: str, root: Location, condition: Condition | None, log: DeltaTable) -> None:
        protocol = log.protocol()
        features = {each.removesuffix("-preview") for each in protocol.reader_features or ()}
        if protocol.min_reader_version > _NEWEST_READER:
            features.add(f"reader version {protocol.min_reader_version}")
        if unknown := sorted(features - _READER_FEATURES):
            raise unsupported(self.kind, root, listing(unknown), "Drop that feature from the table")
        schema = pa.schema(log.schema().to_arrow())
        super().__init__(name, root, schema, condition)
        self.version, self._log, self._has_vectors = str(log.version()), log, "deletionVectors" in features
        metadata = log.metadata()
        self._partitions = [column for column in metadata.partition_columns if column in self.columns]
        self._mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
        mapped = {each.name: each.metadata for each in schema if self._mapping != "none"}
        self._physical = {
            column: mapped[column][b"delta.columnMapping.physicalName"].decode() if mapped else column
            for column in self.columns
            if column not in self._partitions
        }
        self._ids = {column: int(marks[b"delta.columnMapping.id"]) for column, marks in mapped.items()}

    def live_files(self) -> list[LiveFile]:
        actions = pa.table(self._log.get_add_actions())
        if not len(actions):
            return []
        actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        partitions = {column: pc.struct_field(actions["partition"], [column]) for column in self._partitions}
        possible = [True] * len(actions)
        if self.condition is not None and partitions:
            possible = self.condition.possible_in_folders(pa.table(partitions))
        ranges = self._ranges(actions)
        paths, sizes = actions["path"].to_pylist(), actions["size_bytes"].to_pylist()
        return [
            LiveFile(
                data_file(self._url(paths[at]), sizes[at]),
                {column: values[at] for column, values in partitions.items()},
                {column: bounds[at] for column, bounds in ranges.items()},
            )
            for at in np.flatnonzero(possible).tolist()
        ]

    def deleted_rows(self, files: Sequence[File]) -> Mapping[str, Any]:
        if not self._has_vectors:
            return {}
        # The library spells a file's URL its own way, with links resolved. The name holds a UUID.
        deleted: dict[str, list[tuple[str, Any]]] = {}
        for batch in pa.RecordBatchReader.from_stream(self._log.deletion_vectors()):
            for url, kept in zip(map(unquote, batch["filepath"].to_pylist()), batch["selection_vector"], strict=True):
                positions = np.flatnonzero(~kept.values.to_numpy(zero_copy_only=False))
                deleted.setdefault(url.rpartition("/")[2], []).append((url, positions))
        return {
            file.url: positions
            for file in files
            for url, positions in deleted.get(file.within, ())
            if not file.url.startswith(self.root.url) or url.endswith(file.url.removeprefix(self.root.url))
        }

    def stored_names(self, schema: pa.Schema) -> Mapping[str, str]:
        if self._mapping == "id" and (by_id := field_ids(schema)):
            return {column: by_id[self._ids[column]] for column in self._physical if self._ids[column] in by_id}
        held = {name.casefold(): name for name in schema.names}
        return {column: held[name.casefold()] for column, name in self._physical.items() if name.casefold() in held}

    def _url(self, path: str) -> str:
        """A path in the log is a URI, and is absolute in a shallow clone."""
        if "://" in path or path.startswith(("/", "file:")):
            return unquote(path).removeprefix("file://").removeprefix("file:")
        return f"{self.root.url}/{unquote(path)}"

    def _ranges(self, actions: pa.Table) -> dict[str, list[tuple[Any, Any]]]:
        ranges = {}
        for column, physical in self._physical.items():
            if self.condition is not None and self.condition.names(column):
                low, high = (_statistic(actions, end, physical) for end in ("min", "max"))
                # Writers round a decimal's bounds to doubles.
                if not pa.types.is_decimal(low.type):
                    ranges[column] = list(map(_bounds, low.to_pylist(), high.to_pylist()))
        return ranges


def _statistic(actions: pa.Table, struct: str, name: str) -> pa.ChunkedArray:
    if struct not in actions.column_names or (at := actions[struct].type.get_field_index(name)) < 0:
        return pa.chunked_array([pa.nulls(len(actions))])
    return actions[struct].flatten()[at]


def _bounds(low: Any, high: Any) -> tuple[Any, Any]:
    """Writers cut text short, and times to the millisecond."""
    if isinstance(high, str):
        return low, high + "\U0010ffff"
    if isinstance(high, datetime):
        step = timedelta(milliseconds=1)
        return low - step if low and low.year > 1 else None, high + step if high.year < 9999 else None
    return loosened(low, high)
