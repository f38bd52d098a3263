"""Rows that share an identifier are one person, and no more evidence than one row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.shuffle import ShufflePiece, bucket_count, pack, transpose
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot
from fairast_scale.arrays import Codes, Floats, Keys
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.hashing import hash_column
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import NUMBER_BLANKS


@dataclass(frozen=True)
class Identifier:
    column: str
    blanks: Keys
    """The hashes of the values that identify nobody."""

    @classmethod
    def of(cls, column: str, spec: Spec) -> Identifier:
        blanks = [*NUMBER_BLANKS, *map(str.upper, NUMBER_BLANKS), "None", "NaN", *map(str, spec.missing_in(column))]
        return cls(column, hash_column(pa.table({column: blanks}), column))

    def read(self, rows: pa.Table) -> tuple[Keys, Codes]:
        """Return the keys of the rows that have an identifier, and their positions."""
        keys = hash_column(rows, self.column)
        at = np.flatnonzero(~np.isin(keys, self.blanks))
        return keys[at], at

    def copies(self, rows: pa.Table) -> Codes:
        """Return how many of these rows each row's person has."""
        keys, at = self.read(rows)
        copies = np.ones(len(rows), np.int64)
        copies[at] = _copies(keys)
        return copies

    def count_repeats(self, snapshot: Snapshot) -> int:
        """Count the rows whose identifier an earlier row has too."""
        buckets = self._buckets(snapshot, None)
        return sum(compute([task(_repeats, parcels) for parcels in buckets], "Finding repeats"))

    def design_effects(self, snapshot: Snapshot, groups: Groups, group_rows: Floats) -> Floats:
        """Average, over each group's rows, how many rows the person has: Kish's design effect if they all agree."""
        buckets = self._buckets(snapshot, groups)
        others = compute([task(_other_rows, parcels, len(groups)) for parcels in buckets], "Weighing repeats")
        return np.asarray(1 + np.sum(others, axis=0) / group_rows)

    def _buckets(self, snapshot: Snapshot, groups: Groups | None) -> list[list[Delayed]]:
        """Deal the identifiers out by hash, so that no task holds them all."""
        n_buckets = bucket_count(len(snapshot.parts))
        columns = [self.column, *(groups.columns if groups else ())]
        return transpose(snapshot.map(_deal, columns, identifier=self, groups=groups, n_buckets=n_buckets), n_buckets)


def _deal(rows: pa.Table, identifier: Identifier, groups: Groups | None, n_buckets: int) -> list[ShufflePiece]:
    keys, at = identifier.read(rows)
    bucket = (keys % np.uint64(n_buckets)).astype(np.uint16)
    order, cuts = np.argsort(bucket, kind="stable"), np.cumsum(np.bincount(bucket, minlength=n_buckets))[:-1]
    columns = [keys, groups.encode(rows)[at]] if groups else [keys]
    return pack(list(zip(*(np.split(each[order], cuts) for each in columns), strict=True)), park=n_buckets > 1)


def _open(parcels: Sequence[ShufflePiece]) -> list[Keys]:
    return [np.concatenate(each) for each in zip(*(parcel.open() for parcel in parcels), strict=True)]


def _repeats(parcels: Sequence[ShufflePiece]) -> int:
    [keys] = _open(parcels)
    keys.sort()
    return int(np.count_nonzero(keys[1:] == keys[:-1]))


def _other_rows(parcels: Sequence[ShufflePiece], n_groups: int) -> Floats:
    keys, group = _open(parcels)
    return np.asarray(np.bincount(group, _copies(keys) - 1, n_groups))


def _copies(keys: Keys) -> Codes:
    _, person, rows = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(rows[person])
