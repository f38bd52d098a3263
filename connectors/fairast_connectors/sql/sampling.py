"""Draw a share of the rows: the same ones for the same table and seed, which few engines' own sampling promises."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from fairast_connectors.sql.columns import Column
from fairast_connectors.sql.dialect import HASHES, INTEGER, TEXT, Dialect
from fairast_connectors.sql.expressions import Expression, Filled, Select, double, over, selecting, spelled
from fairast_connectors.sql.terms import hash_of

MOST_COPIES = 1.05
"""The mean number of copies of a drawn row, up to which rows count as drawn one by one."""


def threshold(share: float) -> Expression:
    return spelled(str(round(share * HASHES)))


def _salt(seed: int) -> Expression:
    return spelled(str(Random(seed).getrandbits(31)))


def draw(columns: Sequence[Column], dialect: Dialect, seed: int) -> Expression:
    """Give each row a number to compare with a `threshold`: by the hash of the columns, or with none by its place."""
    if not columns:
        return Filled(str(dialect.draw), _salt(seed))
    return hash_of([(_salt(seed), INTEGER), *((each.value, each.type) for each in columns)], dialect)


def is_even(drawn: pa.Table, expected: float) -> bool:
    """A draw by content takes all copies of a row or none, which is a fair sample only if copies are rare."""
    numbered = drawn.rename_columns([str(at) for at in range(drawn.num_columns)])
    copies = numbered.group_by(numbered.column_names).aggregate([([], "count_all")])["count_all"].to_numpy()
    return bool((copies**2).sum() <= MOST_COPIES * len(drawn) and abs(len(drawn) - expected) <= 6 * expected**0.5)


def thinning(rows: Select, columns: Sequence[Column], dialect: Dialect, share: float, seed: int) -> Select:
    """Select distinct rows, and last how many of their copies are drawn: the share, rounded up or down by lot."""
    exact = [Filled(str(dialect.exact), each.value) if each.type == TEXT else each.value for each in columns]
    cells, keys = over(selecting(rows, exact, "t"), "cells")
    counted, (*keys, n) = over(selecting(cells, [*keys, spelled(dialect.count)], "d").group_by(*keys), "distinct_rows")
    kinds = [each.type for each in columns]
    values = [Filled(dialect.from_exact, key) if kind == TEXT else key for key, kind in zip(keys, kinds, strict=True)]
    lot = hash_of([(_salt(seed), INTEGER), *zip(values, kinds, strict=True)], dialect)
    copies = sa.func.floor(n * double(share) + lot * double(1 / HASHES))
    return selecting(counted, [*values, copies]).where(copies >= spelled("1"))


def repeated(thinned: pa.Table) -> pa.Table:
    last = thinned.num_columns - 1
    return thinned.remove_column(last).take(np.repeat(np.arange(len(thinned)), thinned.column(last).to_numpy()))
