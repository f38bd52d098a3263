"""Have a warehouse summarise the columns for which it can do so exactly, so that their rows need not move."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import GroupBy, Totals, Value
from fairast_connectors.table import ColumnTotals, Snapshot
from fairast_scale.aggregate.column_summary import ColumnSummary, DistinctCounts, summarise_text
from fairast_scale.aggregate.counts import CountBy
from fairast_scale.aggregate.distinct import sorted_distinct
from fairast_scale.aggregate.sums import Grouped
from fairast_scale.schema.roles import is_run
from fairast_scale.schema.values import is_number, is_text, numbers

MOST_VALUES = 50_000
"""Text is fetched value by value, since no database folds case and reads numbers as we do. Past this, it is read."""

Summarised = tuple[ColumnSummary, DistinctCounts]


def summarise_at_source(
    snapshot: Snapshot, counting: CountBy, missing: Mapping[str, frozenset[str]], codes: Collection[str | None]
) -> tuple[Grouped, dict[str, Summarised]] | None:
    """Return the counts and some of the columns of ``missing``, or None if the source would rather be read."""
    texts = [name for name in missing if is_text(snapshot.schema.field(name).type)]
    typed = [name for name in missing if name not in texts and not any(map(is_number, missing[name]))]
    if (totals := snapshot.describe(typed)) is None:
        return None
    by_value = [GroupBy((Value(name),), limit=MOST_VALUES + 1) for name in texts]
    if (answers := snapshot.aggregate([*by_value, *(counting.queries(snapshot.schema) or ())])) is None:
        return None
    grouped = counting.receive(iter(answers[len(texts) :]))
    found = {name: _of_totals(each, int(grouped.rows.sum())) for name, each in zip(typed, totals, strict=True)}
    for name, answer in zip(texts, answers, strict=False):
        found[name] = _of_values(answer, name, missing[name], name in codes)
    return grouped, {name: each for name, each in found.items() if each is not None}


def _of_totals(totals: ColumnTotals, rows: int) -> Summarised | None:
    if not totals.count:
        return ColumnSummary(rows, 0, np.inf, -np.inf, True), DistinctCounts(0, 0, 0)
    low, high = numbers(pa.table({"ends": totals.ends}), "ends").tolist()
    if not np.isfinite([low, high]).all():
        return None
    whole = pa.types.is_integer(totals.ends.type) or pa.types.is_date(totals.ends.type)
    # Only the rows can tell whether floats that might number them are all whole.
    if not whole and low.is_integer() and high.is_integer() and is_run(low, high, totals.distinct, rows):
        return None
    return ColumnSummary(rows - totals.count, totals.count, low, high, whole), DistinctCounts(totals.distinct, 0, 0)


def _of_values(answer: Totals, column: str, missing: Collection[str], by_spelling: bool) -> Summarised | None:
    if len(answer.keys) > MOST_VALUES:
        return None
    counts = answer.totals.column(0).cast(pa.int64()).to_numpy()
    summary, keys = summarise_text(answer.keys, counts, column, missing, by_spelling)
    return summary, DistinctCounts(*(len(sorted_distinct(each)) for each in keys))
