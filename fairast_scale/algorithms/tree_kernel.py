"""Score many rows with many trees, without a branch that depends on a row.

A walk from root to leaf mispredicts a branch at every other step. Here each split in turn moves all the rows
of a block that stand at it. That visits more nodes, but one vector instruction serves 16 rows.
"""

from typing import Any

import numpy as np

from fairast_scale.neighbors.jit import kernel

BLOCK = 512


@kernel
def sweep(
    x: Any,
    columns: Any,
    starts: Any,
    thresholds: Any,
    roots: Any,
    first_split: Any,
    splits: Any,
    value: Any,
    ranks: Any,
    cells: Any,
    node: Any,
    total: Any,
) -> None:
    """Add each row's leaves to ``total``, which has a block to spare. ``ranks``, ``cells`` and ``node`` are scratch.

    A split is (column, rank of its threshold, its own node, left node, right node), with nodes counted from the root.
    """
    for start in range(0, len(x), BLOCK):
        for column in range(len(columns)):
            for row in range(min(BLOCK, len(x) - start)):
                cells[row] = x[start + row, columns[column]]
            _count_below(thresholds[starts[column] : starts[column + 1]], cells, ranks[column])
        sums = total[start : start + BLOCK]
        for tree in range(len(roots)):
            for row in range(BLOCK):
                node[row] = 0
            for at in range(first_split[tree], first_split[tree + 1]):
                rank, limit, here = ranks[splits[at, 0]], splits[at, 1], splits[at, 2]
                left, right = splits[at, 3], splits[at, 4]
                for row in range(BLOCK):
                    child = right if rank[row] > limit else left
                    standing = node[row]
                    node[row] = child if standing == here else standing
            leaves = value[roots[tree] :]
            for row in range(BLOCK):
                sums[row] += leaves[np.uint16(node[row])]


@kernel
def _count_below(rising: Any, cells: Any, counts: Any) -> None:
    """Binary search, taking each step for all the cells before the next."""
    for row in range(BLOCK):
        counts[row] = 0
    remaining = len(rising) + 1
    while remaining > 1:
        half = remaining // 2
        probes = rising[half - 1 :]
        for row in range(BLOCK):
            counts[row] += half * (cells[row] > probes[np.uint16(counts[row])])
        remaining -= half
