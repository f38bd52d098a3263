"""Assign any point to a spatially compact block, by cuts that were chosen on a sample."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt

import numpy as np

from fairast_scale.arrays import Codes, Floats, Keys
from fairast_scale.neighbors.metric import Metric
from fairast_scale.neighbors.points import KIND_BITS, Entries
from fairast_scale.neighbors.tree import CHILD, COLUMN, LEAF, START, STOP, divide

BLOCK_CELLS = 4_000_000


def block_count(rows: int, columns: int) -> int:
    """Blocks grow with the root of the table, so that neither their size nor their pairs get out of hand.

    The number of workers plays no part, and so cannot change an estimate or the choice to make one.
    """
    return -(-rows // min(128 * isqrt(rows), max(1, BLOCK_CELLS // max(columns, 8))))


@dataclass(frozen=True)
class Router:
    """A point goes to a node's first child if its (value, hash) is at most the node's."""

    nodes: Codes
    values: Floats
    places: Keys

    @classmethod
    def fit(cls, sample: Entries, metric: Metric, n_blocks: int) -> Router:
        """Every block gets some of the sample. The hash parts a value too common to lie on one side."""
        nodes, _, _ = divide(sample.points, metric, -(-len(sample) // n_blocks))
        values, places = np.zeros(len(nodes)), np.zeros(len(nodes), np.uint64)
        members = {0: np.arange(len(sample))}
        for node in np.flatnonzero(nodes[:, CHILD]).tolist():
            child, own = nodes[node, CHILD], members.pop(node)
            cells = sample.points[:, nodes[node, COLUMN]]
            own = own[np.lexsort((sample.keys[own], cells[own]))]
            members[child], members[child + 1] = np.split(own, [nodes[child, STOP] - nodes[child, START]])
            last, following = members[child][-1], members[child + 1][0]
            values[node] = cells[last]
            places[node] = sample.keys[last] >> KIND_BITS if cells[last] == cells[following] else 2**64 - 1
        return cls(nodes, values, places)

    @property
    def n_blocks(self) -> int:
        return (len(self.nodes) + 1) // 2

    def assign(self, entries: Entries) -> Codes:
        """Return each entry's block, in a type so narrow that it sorts by radix."""
        blocks = np.empty(len(entries), np.min_scalar_type(self.n_blocks))
        for block, members in enumerate(self.split(entries)):
            blocks[members] = block
        return blocks

    def split(self, entries: Entries) -> list[Codes]:
        """Return the entries of each block."""
        members, places = {0: np.arange(len(entries))}, entries.keys >> KIND_BITS
        for node in np.flatnonzero(self.nodes[:, CHILD]).tolist():
            child, own = self.nodes[node, CHILD], members.pop(node)
            cells, value = entries.points[own, self.nodes[node, COLUMN]], self.values[node]
            first = (cells < value) | ((cells == value) & (places[own] <= self.places[node]))
            members[child], members[child + 1] = own[first], own[~first]
        return [members[node] for node in sorted(members, key=lambda node: self.nodes[node, LEAF])]
