"""How well one column stands in for another. Both come as codes that start at 0."""

import numpy as np

from fairast_scale.arrays import Codes, divide


def explained(by: Codes, target: Codes) -> float:
    """Return the share of a target's Gini impurity that another column removes (Goodman and Kruskal's tau).

    Each row is judged on the *other* rows of its level, so that a column of many rare values earns nothing.
    """
    target_sizes = np.bincount(target)
    by_chance = float(((target_sizes - 1) * target_sizes).sum() / max(len(target) * (len(target) - 1), 1))
    cells = by.astype(np.int64) * len(target_sizes) + target
    if cells.max(initial=0) < 4 * len(cells):
        counts = np.bincount(cells)
        pairs, together = np.flatnonzero(counts), counts[counts > 0]
    else:
        pairs, together = np.unique(cells, return_counts=True)
    level = pairs // len(target_sizes)
    agreement = np.nan_to_num(divide(together - 1, np.bincount(level, together)[level] - 1), nan=by_chance)
    return float(np.nan_to_num(divide(together @ agreement / len(target) - by_chance, 1 - by_chance)))


def proxy_strength(feature: Codes, protected: Codes) -> float:
    """Return the root of `explained`: 0 for nothing and 1 for all. For two protected groups it is Cramér's V."""
    return float(np.sqrt(np.clip(explained(feature, protected), 0, 1)))
