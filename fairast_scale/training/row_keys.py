"""A key for each row that depends on neither the partitioning nor the workers. Splits and samples draw from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.shuffle import ShufflePiece, bucket_count, pack, transpose
from fairast_connectors.runtime.tasks import persist, task
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.arrays import Codes, Keys
from fairast_scale.schema.hashing import hash_identifiers, hash_rows, mix

MAX_ROWS_PER_IDENTIFIER = 10_000

_Earlier = tuple[Keys, Codes]
"""Sorted content hashes, and how many rows of earlier parts have each."""


@dataclass(frozen=True)
class RowKeys:
    identifier: str | None
    repeats: bool
    """Whether several rows may share a key, as one person's do."""

    def of(self, rows: pa.Table, context: Any) -> Keys:
        """``context`` is the part's entry in what `plan_keys` returned."""
        if self.identifier is not None:
            return hash_identifiers(rows, self.identifier, lambda: hash_rows(rows, rows.column_names))
        if isinstance(context, int):
            return np.arange(context, context + len(rows), dtype=np.uint64)
        content = hash_rows(rows, rows.column_names)
        order = np.argsort(content)
        ordered, (repeated, earlier) = content[order], context
        occurrence = np.arange(len(rows)) - np.searchsorted(ordered, ordered)
        if len(repeated):
            at = np.searchsorted(repeated, ordered).clip(max=len(repeated) - 1)
            occurrence += np.where(repeated[at] == ordered, earlier[at], 0)
        content[order] = ordered ^ mix(occurrence.astype(np.uint64))
        return content


def plan_keys(table: Table, snapshot: Snapshot, survey: LabelSummary) -> tuple[RowKeys, list[Any]]:
    """Key on the identifier; else on the position, where that is stable; else on content and occurrence number."""
    census = survey.census
    for column in survey.roles.identifiers:
        facts = census.columns[column]
        if column not in table.index_columns:
            if census.rows - facts.missing > facts.spellings * min(MAX_ROWS_PER_IDENTIFIER, max(census.rows / 10, 2)):
                raise InputError(f"--id {column} has only {facts.spellings:,} values, too few to identify people.")
            return RowKeys(column, facts.spellings < census.rows), [None] * len(census.part_rows)
    if table.ordered:
        return RowKeys(None, False), np.cumsum([0, *census.part_rows[:-1]]).tolist()
    n_buckets = bucket_count(len(snapshot.parts))
    dealt = snapshot.map(_deal_contents, snapshot.schema.names, n_buckets=n_buckets)
    buckets = [task(_count_earlier, parcels) for parcels in transpose(dealt, n_buckets)]
    gathered = [task(_gather, parcels) for parcels in transpose(buckets, len(dealt))]
    return RowKeys(None, False), persist(gathered, "Numbering identical rows")


def _deal_contents(rows: pa.Table, n_buckets: int) -> list[ShufflePiece]:
    contents, counts = np.unique(hash_rows(rows, rows.column_names), return_counts=True)
    cuts = np.searchsorted(contents, np.array([(each << 64) // n_buckets for each in range(1, n_buckets)], np.uint64))
    return pack(list(zip(np.split(contents, cuts), np.split(counts, cuts), strict=True)), park=n_buckets > 1)


def _count_earlier(parcels: Sequence[ShufflePiece]) -> list[ShufflePiece]:
    pieces = [parcel.open() for parcel in parcels]
    contents = np.unique(np.concatenate([keys for keys, _ in pieces]))
    so_far, replies = np.zeros(len(contents), np.int64), []
    for keys, counts in pieces:
        at = np.searchsorted(contents, keys)
        earlier = so_far[at]
        replies.append((keys[earlier > 0], earlier[earlier > 0]))
        so_far[at] += counts
    return pack(replies, park=False)


def _gather(parcels: Sequence[ShufflePiece]) -> _Earlier:
    keys, counts = zip(*(parcel.open() for parcel in parcels), strict=True)
    return np.concatenate(keys), np.concatenate(counts)
