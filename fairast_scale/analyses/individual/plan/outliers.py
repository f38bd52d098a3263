"""Find the range of a column without its wild values, such as an income of 999999999."""

from itertools import product

import numpy as np

from fairast_scale.arrays import Codes, Floats

GAP = 5.0
"""Wild values lie this many times the range of the others away from them. A long tail has no such gap."""
MOST_SHARE, MOST_CODES = 0.01, 3
"""Wild values on one side are at most this share of the rows, or at most so many values."""
FEWEST_OTHERS = 10
"""Fewer values, such as the zeros beside a few claims, give no scale to judge by."""


def tame_range(least: Floats, greatest: Floats, rows: Floats | Codes) -> tuple[float, float, int]:
    """Return the range of the values that are not wild, and the rows that are. The values come as rising spans."""
    before = np.concatenate([[0], np.cumsum(rows)])
    # A span of several values counts as many.
    values_before = np.concatenate([[0], np.cumsum(np.where(least < greatest, rows, 1))])
    middle, last = int(np.searchsorted(before, before[-1] / 2)) - 1, len(rows) - 1
    lows, highs = least / 2 / GAP, greatest / 2 / GAP  # So that nothing overflows.
    gaps = np.concatenate([[np.inf], (lows[1:] - highs[:-1]) / GAP, [np.inf]])
    starts = np.flatnonzero((gaps[:-1] > highs[middle] - lows)[: middle + 1])
    ends = middle + np.flatnonzero((gaps[1:] > highs - lows[middle])[middle:])

    def is_few(start: int, stop: int) -> bool:
        few_rows = before[stop] - before[start] <= MOST_SHARE * before[-1]
        return bool(few_rows or values_before[stop] - values_before[start] <= MOST_CODES)

    for start, end in sorted(product(starts.tolist(), ends.tolist()), key=lambda span: highs[span[1]] - lows[span[0]]):
        apart = min(gaps[start], gaps[end + 1]) > highs[end] - lows[start]
        varied = values_before[end + 1] - values_before[start] >= FEWEST_OTHERS
        if apart and varied and is_few(0, start) and is_few(end + 1, last + 1):
            return float(least[start]), float(greatest[end]), int(before[-1] - before[end + 1] + before[start])
    return float(least[0]), float(greatest[-1]), 0
