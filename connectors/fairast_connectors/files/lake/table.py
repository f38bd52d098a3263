"""One version of a table, as its format's library lists it. The files are then read like any other Parquet."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fairast_connectors.columns import left_out_note, plain_type
from fairast_connectors.files.folders import inspect_each
from fairast_connectors.files.footers import FileColumns, Footer, read_footer
from fairast_connectors.files.parquet import DataFile, parquet_snapshot
from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.locations import File, Location
from fairast_connectors.runtime.secrets import hide
from fairast_connectors.table import Snapshot, Table

if TYPE_CHECKING:
    from fairast_connectors.where import Condition


@dataclass(frozen=True)
class LiveFile:
    """What the log says of a file."""

    file: File
    constants: Mapping[str, pa.Scalar]
    ranges: Mapping[str, tuple[Any, Any]]
    """Bounds on the values of those columns that the condition names."""


class LakeTable(Table):
    """The version is fixed when the table is located, so later commits change nothing."""

    kind: str

    def __init__(self, name: str, root: Location, schema: pa.Schema, condition: Condition | None) -> None:
        self.name, self.root, self.condition, self.locations = name, root, condition, (root,)
        types = {field.name: plain_type(field.type) for field in schema}
        self.schema = pa.schema({name: kind for name, kind in types.items() if kind is not None})
        self.columns = tuple(self.schema.names)
        self.notes = tuple(left_out_note(name for name, kind in types.items() if kind is None))

    @abstractmethod
    def live_files(self) -> list[LiveFile]: ...

    @abstractmethod
    def deleted_rows(self, files: Sequence[File]) -> Mapping[str, Any]:
        """Return the positions of the deleted rows, by URL, for those of these files that have any."""

    @abstractmethod
    def stored_names(self, schema: pa.Schema) -> Mapping[str, str]:
        """Find a file's own name for each column that it holds."""

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        yield parquet_snapshot(self._files, pa.schema(map(self.schema.field, columns)), self.condition)

    @cached_property
    def _files(self) -> list[DataFile]:
        with log_faults(self.kind, self.root):
            live = self.live_files()
            if self.condition is not None:
                possible = self.condition.possible_in_ranges([each.ranges for each in live], self.schema)
                live = [each for each, kept in zip(live, possible, strict=True) if kept]
            files = [each.file for each in live]
            deleted = self.deleted_rows(files)
        known: dict[bytes, FileColumns] = {}
        footers = inspect_each(lambda file: self._footer(file, known), files) if files else []
        return [
            DataFile(footer, each.constants, np.unique(np.asarray(deleted.get(each.file.url, ()), np.int64)))
            for each, footer in zip(live, footers, strict=True)
        ]

    def _footer(self, file: File, known: dict[bytes, FileColumns]) -> Footer:
        try:
            return read_footer(file, self.condition, known, self.stored_names)
        except RunError:
            raise InputError(
                f"Version {self.version} of the {self.kind} table needs {file.url}, which is gone. "
                "A clean-up may have removed it, or the table was copied without it."
            ) from None


def data_file(url: str, size: int) -> File:
    location = Location.of(url)
    return File(location, size, None, location.url.rpartition("/")[2])


def field_ids(schema: pa.Schema) -> dict[int, str]:
    """Return a Parquet file's columns by their field ids, which outlast any renaming."""
    marked = {field.name: (field.metadata or {}).get(b"PARQUET:field_id") for field in schema}
    return {int(number): name for name, number in marked.items() if number is not None}


def unsupported(kind: str, root: Location, feature: str, remedy: str) -> InputError:
    return InputError(
        f"The {kind} table {root.url} uses {feature}, which cannot be read here. "
        f"{remedy}, or read it through a SQL engine such as Trino."
    )


@contextmanager
def log_faults(kind: str, root: Location) -> Iterator[None]:
    """Name the table in any error of its library, whose errors share no base class."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        cause = hide(" ".join(str(error).split())[:400]).rstrip(".") or type(error).__name__
        raise InputError(f"Cannot read the log of the {kind} table {root.url}: {cause}.") from None
