"""One pass over a table: a summary of every column in use, and the count table of groups and outcomes."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import add, getitem
from typing import Any

import pyarrow as pa

from fairast_connectors.runtime.tasks import compute, reduce_tree, task
from fairast_connectors.table import Snapshot, rows_per_part
from fairast_connectors.text.parse import MOST_WORDS
from fairast_scale.aggregate.batch import Batch
from fairast_scale.aggregate.column_summary import ColumnSummary, DistinctCounts, ValueKeys, summarise
from fairast_scale.aggregate.counts import CountBy
from fairast_scale.aggregate.distinct import DistinctSketch, ExactDistinct
from fairast_scale.aggregate.source_summary import Summarised, summarise_at_source
from fairast_scale.aggregate.sums import Grouped
from fairast_scale.schema.cells import Cells
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.roles import ID_NAME, ColumnStats
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import tokens

MOSTLY = 0.8
FEW_NUMBERS = 20
RARE_WORDS = 0.05
EXACT_ROWS = 30_000_000
"""Up to about here, distinct values are counted exactly even where an estimate would do."""
SKETCH_KEYS = 1 << 21
"""Shared among the columns."""

_Totals = tuple[list[int], list[ColumnSummary], Grouped]


@dataclass(frozen=True)
class TableStats:
    part_rows: Sequence[int]
    """Empty if the source did all the work."""
    columns: Mapping[str, ColumnStats]
    cells: Cells
    notes: Sequence[str] = ()
    exact: bool = True
    """Otherwise, large counts of distinct values are estimates."""

    @property
    def rows(self) -> int:
        return int(self.cells.rows.sum())


def summarise_table(
    snapshot: Snapshot,
    spec: Spec,
    columns: Sequence[str],
    count_by: Sequence[str | LevelReader],
    exact: bool = True,
    at_source: bool = False,
) -> TableStats:
    """Summarise ``columns`` and count rows by ``count_by``.

    Without ``exact``, a large table is not shuffled. ``at_source`` suits a caller that will not read the rows anyway.
    """
    readers = [LevelReader.of(each, spec) if isinstance(each, str) else each for each in count_by]
    keys = {reader.column: reader for reader in readers}
    counting = CountBy(list(keys.values()))
    missing = {column: tokens(spec.missing_in(column)) for column in columns}
    codes = {*keys, *spec.protected, *spec.categorical, spec.id, *filter(ID_NAME.search, columns)}
    pushed = summarise_at_source(snapshot, counting, missing, codes) if at_source else None
    grouped, found = pushed or (None, {})
    part_rows: Sequence[int] = ()
    if grouped is None or len(found) < len(columns):
        rest = {column: each for column, each in missing.items() if column not in found}
        exact = exact or len(snapshot.parts) * rows_per_part(len(columns)) <= EXACT_ROWS
        part_rows, grouped, read = _summarise_parts(snapshot, counting, rest, codes, exact)
        found |= read

    cells = counting.finalize(grouped)
    stats, notes, rows = {}, [], int(cells.rows.sum())
    for column in columns:
        summary, distinct = found[column]
        is_free = column not in (*keys, *spec.categorical, spec.id)
        stats[column] = _column_stats(summary, distinct, rows, is_free)
        notes += _word_notes(column, summary, stats[column], rows) if is_free else []
    return TableStats(part_rows, stats, cells, notes, exact)


def _summarise_parts(
    snapshot: Snapshot,
    counting: CountBy,
    missing: Mapping[str, frozenset[str]],
    codes: Collection[str | None],
    exact: bool,
) -> tuple[list[int], Grouped, dict[str, Summarised]]:
    counter = (
        ExactDistinct.of(len(ValueKeys._fields) * len(missing), len(snapshot.parts))
        if exact
        else DistinctSketch(max(4_096, SKETCH_KEYS // max(len(missing), 32)))
    )
    columns = [*missing, *counting.columns]
    parts = snapshot.map(_summarise_part, columns, missing=missing, codes=codes, counting=counting, counter=counter)
    totals = reduce_tree(partial(_merge, counting=counting), [task(getitem, part, -1) for part in parts])
    (part_rows, summaries, grouped), counts = compute([totals, counter.counts(parts)], "Profiling")
    distinct = (DistinctCounts(*counts[at :: len(missing)]) for at in range(len(missing)))
    return part_rows, grouped, dict(zip(missing, zip(summaries, distinct, strict=True), strict=True))


def _column_stats(summary: ColumnSummary, distinct: DistinctCounts, rows: int, is_free: bool) -> ColumnStats:
    """Many numbers stay numbers beside a few words such as "Exempt". A few, such as the grades 1 to 12 and K, don't."""
    # An estimate can exceed the rows.
    n_numbers, n_spelled, n_folded = (min(count, rows - summary.missing) for count in distinct)
    few_words = len(summary.words) <= MOST_WORDS or summary.word_cells <= RARE_WORDS * summary.number_cells
    numeric = is_free and few_words and n_numbers > FEW_NUMBERS if summary.words else n_numbers > 0 or n_spelled == 0
    return ColumnStats(
        numeric=numeric,
        unique=n_numbers + (0 if numeric else n_folded),
        spellings=n_numbers + (0 if numeric else n_spelled),
        missing=rows - summary.number_cells if numeric else summary.missing,
        low=summary.low,
        high=summary.high,
        whole=summary.whole,
    )


def _word_notes(column: str, summary: ColumnSummary, stats: ColumnStats, rows: int) -> list[str]:
    words = sorted(summary.words)
    if words and stats.numeric:
        return [
            f"Column {column!r} holds numbers, and in {summary.word_cells:,} rows a word such as {words[0]!r}. "
            "As a feature, those rows count as missing."
        ]
    if words and summary.number_cells >= MOSTLY * (rows - summary.missing):
        return [
            f"Column {column!r} holds mostly numbers, but was read as text because of {words[0]!r}. "
            f"If that means 'missing', pass --missing '{column}={words[0]}'."
        ]
    return []


def _summarise_part(
    rows: pa.Table,
    missing: Mapping[str, frozenset[str]],
    codes: Collection[str | None],
    counting: CountBy,
    counter: ExactDistinct | DistinctSketch,
) -> list[Any]:
    """Return the counter's chunk, followed by the part's totals."""
    grouped = counting.chunk(Batch(rows))
    summaries, keys = zip(*(summarise(rows, name, each, name in codes) for name, each in missing.items()), strict=True)
    streams = [stream for by_column in zip(*keys, strict=True) for stream in by_column]
    return [*counter.chunk(streams), ([len(rows)], list(summaries), grouped)]


def _merge(totals: Sequence[_Totals], counting: CountBy) -> _Totals:
    part_rows, summaries, grouped = zip(*totals, strict=True)
    by_column = zip(*summaries, strict=True)
    return reduce(add, part_rows), [reduce(add, each) for each in by_column], counting.combine(list(grouped))
