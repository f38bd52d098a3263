"""Rows that share a key: one person's, which are no more evidence than one row, or identical ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.shuffle import Records, Shuffle, ShufflePiece, bucket_count, by_key_range, records
from fairast_connectors.runtime.tasks import compute, persist
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.distinct import NO_KEYS, sorted_distinct
from fairast_scale.arrays import Codes, Floats, Keys
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.hashing import hash_spellings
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
        return cls(column, hash_spellings(pa.table({column: blanks}), column))

    def read(self, rows: pa.Table) -> tuple[Keys, Codes]:
        """Return the keys of the rows that have an identifier, and their positions."""
        keys = hash_spellings(rows, self.column)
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
        # A database can show that there are none without sending a row.
        is_whole = pa.types.is_integer(snapshot.schema.field(self.column).type)
        if is_whole and (totals := snapshot.describe([self.column])) and totals[0].count == totals[0].distinct:
            return 0
        return sum(self._by_bucket(_repeats, snapshot, None))

    def design_effects(self, snapshot: Snapshot, groups: Groups, group_rows: Floats) -> Floats:
        """Average, over each group's rows, how many rows the person has: Kish's design effect if they all agree."""
        others = self._by_bucket(_other_rows, snapshot, groups, n_groups=len(groups))
        return np.asarray(1 + np.sum(others, axis=0) / group_rows)

    def _by_bucket(
        self, function: Callable[..., Any], snapshot: Snapshot, groups: Groups | None, **settings: Any
    ) -> list[Any]:
        shuffle = _by_key(snapshot)
        parts = snapshot.map(self._send, [self.column, *(groups.columns if groups else ())], groups=groups, to=shuffle)
        return list(compute([shuffle.collect(function, parts, **settings)], "Finding repeats")[0])

    def _send(self, rows: pa.Table, groups: Groups | None, to: Shuffle) -> list[ShufflePiece]:
        keys, at = self.read(rows)
        if groups is None:
            keys = sent = np.sort(keys)
        else:
            order = np.argsort(keys)
            keys = keys[order]
            sent = records(key=keys, group=groups.encode(rows)[at[order]].astype(np.int32))
        return to.send({bucket: sent[span] for bucket, span in by_key_range(keys, to.n_buckets)})


def count_earlier(snapshot: Snapshot, columns: Sequence[str], keys_of: Callable[[pa.Table], Keys]) -> list[Delayed]:
    """Find for each part the hashes that earlier parts have too, sorted, and how many of their rows have each."""
    out = _by_key(snapshot)
    back = Shuffle.of(len(snapshot.parts), out.spill)
    replies = out.map(_reply, snapshot.map(_send_counts, columns, keys_of=keys_of, to=out), to=back)
    return persist(back.map(_join_replies, replies), "Numbering identical rows")


def _by_key(snapshot: Snapshot) -> Shuffle:
    n_buckets = bucket_count(len(snapshot.parts))
    return Shuffle.of(n_buckets, spill=n_buckets > 1)


def _send_counts(rows: pa.Table, keys_of: Callable[[pa.Table], Keys], to: Shuffle) -> list[ShufflePiece]:
    keys, counts = np.unique(keys_of(rows), return_counts=True)
    sent = records(key=keys, rows=counts)
    return to.send({bucket: sent[span] for bucket, span in by_key_range(keys, to.n_buckets)})


def _reply(pieces: Mapping[int, Records], to: Shuffle) -> list[ShufflePiece]:
    keys = sorted_distinct(np.concatenate([NO_KEYS, *(piece["key"] for piece in pieces.values())]))
    so_far, replies = np.zeros(len(keys), np.int64), {}
    for part, piece in pieces.items():
        at = np.searchsorted(keys, piece["key"])
        if (seen := so_far[at] > 0).any():
            replies[part] = records(key=piece["key"][seen], rows=so_far[at[seen]])
        so_far[at] += piece["rows"]
    return to.send(replies)


def _join_replies(pieces: Mapping[int, Records]) -> tuple[Keys, Codes]:
    if not pieces:
        return NO_KEYS, np.empty(0, np.int64)
    joined = np.concatenate(list(pieces.values()))
    return joined["key"].copy(), joined["rows"].copy()


def _repeats(pieces: Mapping[int, Keys]) -> int:
    keys = np.concatenate([NO_KEYS, *pieces.values()])
    return len(keys) - len(sorted_distinct(keys))


def _other_rows(pieces: Mapping[int, Records], n_groups: int) -> Floats:
    if not pieces:
        return np.zeros(n_groups)
    people = np.concatenate(list(pieces.values()))
    return np.asarray(np.bincount(people["group"], _copies(people["key"]) - 1, n_groups))


def _copies(keys: Keys) -> Codes:
    _, person, rows = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(rows[person])
