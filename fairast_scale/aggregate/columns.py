"""One pass over a table: a summary of every column in use, and the count table of groups and outcomes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, getitem
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.shuffle import ShufflePiece, bucket_count, pack, transpose
from fairast_connectors.runtime.tasks import compute, reduce_tree, task
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.counts import Tally
from fairast_scale.aggregate.distinct import Summary, count_distinct, summarise
from fairast_scale.arrays import Codes
from fairast_scale.schema.cells import Cells
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.roles import ColumnStats
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import tokens

MOSTLY = 0.8

_Totals = tuple[list[int], list[Summary], Tally]


@dataclass(frozen=True)
class TableStats:
    part_rows: Sequence[int]
    columns: Mapping[str, ColumnStats]
    cells: Cells
    notes: Sequence[str] = ()

    @property
    def rows(self) -> int:
        return sum(self.part_rows)


def summarise_table(snapshot: Snapshot, spec: Spec, columns: Sequence[str], count_by: Sequence[str]) -> TableStats:
    """Summarise ``columns`` and count rows by ``count_by``.

    Distinct values are dealt to buckets by hash, so no task ever holds all of a column's.
    """
    readers = [LevelReader.of(column, spec) for column in dict.fromkeys(count_by)]
    missing = {column: tokens(spec.missing_in(column)) for column in columns}
    n_buckets = bucket_count(len(snapshot.parts))
    parts = snapshot.map(_survey_part, [*columns, *count_by], missing=missing, readers=readers, n_buckets=n_buckets)
    totals = reduce_tree(_merge, [task(getitem, part, n_buckets) for part in parts])
    buckets = [task(_count_bucket, parcels) for parcels in transpose(parts, n_buckets)]
    (part_rows, summaries, tally), *counts = compute([totals, *buckets], "Profiling")

    facts = {}
    distinct = reduce(add, counts).tolist()
    for column, summary, (n_numbers, n_spelled, n_folded) in zip(columns, summaries, distinct, strict=True):
        numeric = summary.numeric and (n_numbers > 0 or n_spelled == 0)
        facts[column] = ColumnStats(
            numeric=numeric,
            unique=n_numbers if numeric else n_folded,
            spellings=n_numbers if numeric else n_spelled,
            missing=summary.missing + (summary.number_blanks if numeric else 0),
            low=summary.low,
            high=summary.high,
            whole=summary.whole,
        )
    named = {*count_by, *spec.categorical, spec.id}
    notes = [
        f"Column {column!r} holds mostly numbers, but was read as text because of {summary.word!r}. "
        f"If that means 'missing', pass --missing '{column}={summary.word}'."
        for column, summary in zip(columns, summaries, strict=True)
        if summary.word and column not in named and summary.number_cells >= MOSTLY * (sum(part_rows) - summary.missing)
    ]
    return TableStats(part_rows, facts, tally.resolve(readers), notes)


def _survey_part(
    rows: pa.Table, missing: Mapping[str, frozenset[str]], readers: Sequence[LevelReader], n_buckets: int
) -> list[Any]:
    """Return a parcel for each bucket, followed by the part's totals."""
    tally = Tally.of(rows, readers=readers)
    summaries, pieces = zip(*(summarise(rows, name, each, n_buckets) for name, each in missing.items()), strict=True)
    return [*pack(list(zip(*pieces, strict=True)), park=n_buckets > 1), ([len(rows)], list(summaries), tally)]


def _merge(totals: Sequence[_Totals]) -> _Totals:
    part_rows, summaries, tallies = zip(*totals, strict=True)
    by_column = zip(*summaries, strict=True)
    return reduce(add, part_rows), [reduce(add, each) for each in by_column], Tally.merge(tallies)


def _count_bucket(parcels: Sequence[ShufflePiece]) -> Codes:
    by_column = zip(*(parcel.open() for parcel in parcels), strict=True)
    return np.array([count_distinct(pieces) for pieces in by_column], np.int64)
