"""A key for each row that depends on neither the partitioning nor the workers. Splits and samples draw from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.repeats import count_earlier
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.arrays import Keys
from fairast_scale.schema.hashing import hash_identifiers, hash_rows, hash_values, mix, occurrences

MAX_ROWS_PER_IDENTIFIER = 10_000


@dataclass(frozen=True)
class RowKeys:
    identifier: str | None
    repeats: bool
    """Whether several rows may share a key, as one person's do."""

    def of(self, rows: pa.Table, context: Any) -> Keys:
        """``context`` is the part's entry in what `plan_keys` returned."""
        if self.identifier is not None:
            return hash_identifiers(rows, self.identifier, lambda: _content(rows))
        if isinstance(context, int):
            return np.arange(context, context + len(rows), dtype=np.uint64)
        content = _content(rows)
        return content ^ mix(occurrences(content, context).astype(np.uint64))


def _content(rows: pa.Table) -> Keys:
    return hash_rows(rows, rows.column_names, hash_values)


def plan_keys(table: Table, snapshot: Snapshot, summary: LabelSummary) -> tuple[RowKeys, list[Any]]:
    """Key on the identifier; else on the position, where that is stable; else on content and occurrence number."""
    stats = summary.stats
    for column in summary.roles.identifiers:
        facts = stats.columns[column]
        if column not in table.index_columns:
            if stats.rows - facts.missing > facts.spellings * min(MAX_ROWS_PER_IDENTIFIER, max(stats.rows / 10, 2)):
                raise InputError(f"--id {column} has only {facts.spellings:,} values, too few to identify people.")
            repeats = facts.spellings < stats.rows or not stats.exact
            return RowKeys(column, repeats), [None] * len(stats.part_rows)
    if table.ordered:
        return RowKeys(None, False), np.cumsum([0, *stats.part_rows[:-1]]).tolist()
    return RowKeys(None, False), count_earlier(snapshot, snapshot.schema.names, _content)
