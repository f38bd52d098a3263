"""Find columns that all but give away the label, or a protected column."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags
from fairast_scale.schema.features import is_missing
from fairast_scale.schema.values import factorize
from fairast_scale.stats.proxies import explained

LEAK, NEAR_COPY = 0.9, 0.8
"""The shares of uncertainty that a column must remove to count as one."""
LEAK_ACCURACY = 0.9
"""The balanced accuracy from which a flag or a category is the label over again, with a few errors."""
MIN_OVERLAP, MIN_OF_EACH_LABEL = 30, 20


def levels_of(column: pa.ChunkedArray, most: int) -> Codes:
    """Code categories as they are, and numbers in at most about ``most`` ranges. Missing is a level."""
    if pa.types.is_dictionary(column.type):
        return factorize(column)[0]
    values = column.to_numpy()
    present = np.sort(values[~np.isnan(values)])
    edges = np.unique(present)
    if len(edges) > most:
        edges = np.unique(present[np.linspace(0, len(present) - 1, most).astype(int)])
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def _fine(column: pa.ChunkedArray) -> Codes:
    return levels_of(column, int(np.clip(len(column) // 5, 10, 512)))


def find_leaks(features: pa.Table, y: Flags, columns: Sequence[str]) -> list[str]:
    """Return the columns whose value or missingness alone all but gives the label."""
    return [name for name in columns if _gives_away(features[name], y)]


def _gives_away(column: pa.ChunkedArray, y: Flags) -> bool:
    gaps, levels = is_missing(column), _fine(column)
    if any(explained(codes.astype(np.intp), y.astype(np.intp)) >= LEAK for codes in (gaps, levels)):
        return True
    if min(y.sum(), (~y).sum()) < MIN_OF_EACH_LABEL:
        return False
    # A rate is filled in for most approvals and for no refusal, but some approvals lack it too.
    shares = [(side[y].mean(), side[~y].mean()) for side in (gaps, ~gaps)]
    if any(min(pair) <= 0.01 and max(pair) >= 0.7 for pair in shares):
        return True
    # A fine scale may predict well in good faith, but an amount recovered, 0 for nearly all who repay, is a flag.
    coarse = pa.types.is_dictionary(column.type) or levels.max() <= 5
    flags = (gaps, levels if coarse else levels == np.bincount(levels).argmax())
    return any(_balanced_accuracy(codes.astype(np.intp), y) >= LEAK_ACCURACY for codes in flags)


def _balanced_accuracy(codes: Codes, y: Flags) -> float:
    """Return that of guessing each row's label from the other rows of its level."""
    rows = np.stack([np.bincount(codes[y == label], minlength=codes.max() + 1) for label in (False, True)])
    totals = rows.sum(axis=1, keepdims=True)
    shares = rows / totals
    return float((shares * ((rows - 1) / totals > shares[::-1])).sum() / 2)


def is_personal(column: pa.ChunkedArray) -> bool:
    """Whether nearly every value is held by a few rows only, as the e-mail addresses of repeat customers are."""
    if not pa.types.is_dictionary(column.type):
        return False
    rows = np.bincount(factorize(column)[0][~is_missing(column)])
    return bool((rows > 0).sum() >= 50 and rows[rows >= 10].sum() < 0.1 * rows.sum())


def find_near_copies(features: pa.Table, columns: Sequence[str], protected: Sequence[str]) -> dict[str, str]:
    """Map each column that tells a protected one, or is told by it, to that protected column."""
    views = {name: (_fine(features[name]), levels_of(features[name], 8)) for name in (*columns, *protected)}
    present = {name: ~is_missing(features[name]) for name in views}

    def tells(a: str, b: str) -> bool:
        # A copy with gaps is still a copy for everyone who has it, and the gaps may themselves be the copy.
        both = present[a] & present[b]
        subsets = [np.ones_like(both), *([both] if MIN_OVERLAP <= both.sum() < len(both) else [])]
        return any(explained(views[a][0][rows], views[b][1][rows]) >= NEAR_COPY for rows in subsets)

    return {column: each for column in columns for each in protected if tells(column, each) or tells(each, column)}
