"""What Parquet and CSV tables of many files share: Hive partitions, and packing small files into parts."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

import pyarrow as pa

from fairast_connectors.columns import note
from fairast_connectors.runtime.locations import File

if TYPE_CHECKING:
    from fairast_connectors.where import Condition

T = TypeVar("T")

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_HIVE_TYPES = (
    (r"0|-?[1-9]\d{0,14}", pa.int64()),
    (r"-?(0|[1-9]\d{0,14})(\.(\d*[1-9]|0))?", pa.float64()),  # Not 1.10, which would merge with 1.1.
    (r"(?i)true|false", pa.bool_()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
)
_REQUESTS_AT_ONCE = 16


class Partitions:
    """The columns that folder names such as ``year=2024`` give to the files inside them."""

    def __init__(self, files: Sequence[File]) -> None:
        self._files = files
        self._rows = {file: at for at, file in enumerate(files)}
        steps = [[step.partition("=") for step in file.within.split("/")[:-1]] for file in files]
        found = [{unquote(key): unquote(value) for key, equals, value in each if key and equals} for each in steps]
        names = dict.fromkeys(name for each in found for name in each)
        self._values = pa.table({name: _typed([each.get(name) for each in found]) for name in names})
        self.schema = self._values.schema

    def of(self, file: File) -> dict[str, pa.Scalar]:
        return {name: self._values[name][self._rows[file]] for name in self.schema.names}

    def matching(self, condition: Condition | None) -> list[File]:
        """Return the files whose folders leave the condition possible; or else one, to give the columns."""
        if condition is None or not self.schema.names:
            return list(self._files)
        possible = condition.possible_in_folders(self._values)
        return [file for file, kept in zip(self._files, possible, strict=True) if kept] or [self._files[0]]


def _typed(spelled: list[str | None]) -> pa.Array:
    texts = pa.array([None if each == _HIVE_NULL else each for each in spelled], pa.large_string())
    distinct = texts.drop_null().unique().to_pylist()
    for pattern, kind in _HIVE_TYPES:
        if all(re.fullmatch(pattern, each) for each in distinct):
            try:
                return texts.cast(kind)
            except pa.ArrowInvalid:
                break
    return texts


def inspect_each(inspect: Callable[[File], T], files: Sequence[File]) -> list[T]:
    """Look into every file, several at once where each look waits for a network."""
    if files[0].location.is_local:
        return [inspect(file) for file in files]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(inspect, files))


def pack(pieces: Iterable[T], size_of: Callable[[T], int], limit: int) -> list[tuple[T, ...]]:
    """Group neighbouring pieces up to a total size. There is at least one group."""
    groups: list[list[T]] = [[]]
    total = 0
    for piece in pieces:
        if groups[-1] and total + size_of(piece) > limit:
            groups.append([])
            total = 0
        groups[-1].append(piece)
        total += size_of(piece)
    return [tuple(group) for group in groups]


def absence_note(columns: Iterable[str], held: Mapping[File, Collection[str]]) -> list[str]:
    """Name the columns that only some files hold, each with one file that lacks it."""
    layouts = {frozenset(names): file for file, names in held.items()}
    lacking = {column: file for column in columns for names, file in layouts.items() if column not in names}
    examples = (f"{column!r} (as in {file.within})" for column, file in lacking.items())
    return note("Some files lack these columns, which count as missing there", examples)
