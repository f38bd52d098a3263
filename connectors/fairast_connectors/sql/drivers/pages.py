"""Cut a PostgreSQL table into ranges of disk pages. Every row lies on a page, whatever its keys."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
import sqlalchemy as sa

from fairast_connectors.sql.expressions import Expression, Select, Statement, Verbatim
from fairast_connectors.sql.source import Source
from fairast_connectors.table import rows_per_part

MAX_PAGES = 16_384
"""128 MB for one part."""
SAMPLED_PAGES = 100
MOST_ROWS_ON_A_PAGE = 291

_FAMILY = """
    WITH RECURSIVE family(oid) AS (
        SELECT CAST(to_regclass({path}) AS oid)
        UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid
    )
    SELECT CAST(oid AS bigint),
           pg_relation_size(oid) / CAST(current_setting('block_size') AS int),
           NOT relrowsecurity AND has_table_privilege(to_regclass({path}), 'SELECT') AND (
               relkind = 'p' OR relkind IN ('r', 'm') AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap'))
    FROM family JOIN pg_catalog.pg_class USING (oid)
"""
"""The table and its partitions: their pages, and whether page ranges can read them."""


def plan_ranges(ask: Callable[[Statement], Any], source: Source, n_columns: int) -> list[Expression] | None:
    """Return conditions that each row meets exactly one of, or None where one stream is safer or cheaper.

    The first statements fix the transaction's snapshot and lock the table against being rewritten.
    """
    [[version]] = ask("SELECT CAST(current_setting('server_version_num') AS int)")
    if version < 140_000:  # Older servers scan the whole table for each range.
        return None
    rows, part_rows = source.rows().with_only_columns(sa.literal(1)), rows_per_part(n_columns)
    ask(rows.limit(0))
    oids, pages, on_pages = zip(*ask(source.about(_FAMILY)), strict=True)
    if not all(on_pages) or not any(pages):
        return None

    [[fullest]] = ask(_fullest_page(source, sum(pages)))
    n_ranges = ceil(sum(pages) / min(MAX_PAGES, max(1, part_rows // (fullest or MOST_ROWS_ON_A_PAGE))))
    if n_ranges == 1:
        return None
    if source.where or source.conditions:
        # A selective condition is better served by one statement, which may use an index.
        [[plan]] = ask(f"EXPLAIN (FORMAT JSON) {source.render(rows)}")
        if json.loads(plan)[0]["Plan"]["Plan Rows"] < part_rows or not _depends_on_row_alone(source):
            return None
    # A snapshot would not hide a partition that is attached later.
    members = [sa.column("tableoid").in_(oids)] if len(oids) > 1 else []
    return [sa.and_(*members, each) for each in _ranges(pages, n_ranges)]


def _fullest_page(source: Source, n_pages: int) -> Select:
    """Measure rows to a page, since the planner's statistics may be stale or absent."""
    sample = Verbatim(f"{source.quoted} TABLESAMPLE SYSTEM ({min(100.0, 100 * SAMPLED_PAGES / n_pages)})")
    page = sa.func.split_part(sa.cast(sa.column("ctid"), sa.Text), ",", 1)
    counts = sa.select(sa.func.count().label("n")).select_from(sample).group_by(sa.column("tableoid"), page)
    return sa.select(sa.func.max(counts.subquery().c.n))


def _ranges(pages: Sequence[int], n_ranges: int) -> list[Expression]:
    """Cut evenly, given that a range takes the same page numbers from every partition. Both ends are open."""
    ends = np.unique([0, *pages])
    pages_before = [np.minimum(pages, end).sum() for end in ends]
    cuts = np.unique(np.ceil(np.interp(np.linspace(0, sum(pages), n_ranges + 1)[:-1], pages_before, ends)))
    ctid, starts = sa.column("ctid", sa.String), [f"({cut:.0f},0)" for cut in cuts]
    return [*(sa.and_(ctid >= start, ctid < stop) for start, stop in pairwise(starts)), ctid >= starts[-1]]


def _depends_on_row_alone(source: Source) -> bool:
    """Tell whether every transaction would keep the same rows, as it would not under ``now()`` or ``random()``."""
    if not source.where:
        return True
    import sqlglot
    from sqlglot import exp

    steady = (exp.Connector, exp.Cast, exp.Case, exp.If, exp.Coalesce, exp.Lower, exp.Upper, exp.Trim, exp.Extract)
    try:
        tree = sqlglot.parse_one(source.where, read="postgres")
    except sqlglot.errors.SqlglotError:
        return False
    calls = [each for each in tree.find_all(exp.Func, exp.Select) if not isinstance(each, steady)]
    return not calls and source.is_steady
