"""Number the copies of identical rows. It needs no Dask, so a loaded model can use it."""

import numpy as np

from fairast_scale.arrays import Codes, Keys


def occurrences(keys: Keys, earlier: tuple[Keys, Codes] | None = None) -> Codes:
    """Number each row among those with its key, from 0. ``earlier`` is the part's entry in `count_earlier`."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    if earlier is not None and len(earlier[0]):
        repeated, counts = earlier
        at = np.searchsorted(repeated, ordered).clip(max=len(repeated) - 1)
        numbers[order] += np.where(repeated[at] == ordered, counts[at], 0)
    return numbers
