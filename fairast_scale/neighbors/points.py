"""Rows as points, with duplicates collapsed into weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.schema.hashing import mix

KIND_BITS = np.uint64(9)
"""A row's kind is twice its group, plus 1 if its outcome is favourable."""


def place_keys(points: Floats) -> Keys:
    """Hash each point's coordinates, leaving the low bits free for its kind."""
    keys = np.zeros(len(points), np.uint64)
    # In slices that fit the processor's cache, since the columns of a row lie side by side.
    for start in range(0, len(points), 8192):
        some = slice(start, start + 8192)
        for column in (points[some] + 0.0).view(np.uint64).T:
            keys[some] = mix(keys[some] ^ column)
    return keys >> KIND_BITS << KIND_BITS


def kinds_of(keys: Keys) -> Codes:
    return (keys & ((1 << KIND_BITS) - 1)).astype(np.int64)


@dataclass(frozen=True)
class Entries:
    """Distinct rows in order of their keys, which depends on nothing but their content."""

    points: Floats
    keys: Keys
    """The hash of the point, with the kind in the low bits."""
    weights: Codes
    """How many rows each stands for."""

    @classmethod
    def of(
        cls, points: Floats, kinds: Codes | Flags | None = None, weights: Codes | None = None
    ) -> tuple[Entries, Codes]:
        """Collapse rows. Also returns each row's entry."""
        keys = place_keys(points) if kinds is None else place_keys(points) | kinds.astype(np.uint64)
        return cls(points, keys, np.ones(len(keys), np.int64) if weights is None else weights)._collapse()

    @classmethod
    def join(cls, pieces: Sequence[Entries]) -> tuple[Entries, Codes]:
        """Merge pieces. Also returns where each of their entries went."""
        columns = zip(*((each.points, each.keys, each.weights) for each in pieces), strict=True)
        return cls(*map(np.concatenate, columns))._collapse()

    def _collapse(self) -> tuple[Entries, Codes]:
        order = np.argsort(self.keys)
        keys = self.keys[order]
        fresh = np.ones(len(keys), bool)
        # The hash only brings candidates together, so a collision merges nothing.
        repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
        fresh[repeats] = (self.points.take(order[repeats], 0) != self.points.take(order[repeats - 1], 0)).any(axis=1)
        entry = np.empty(len(keys), np.int64)
        entry[order] = np.cumsum(fresh) - 1
        weights = np.bincount(entry, self.weights).astype(np.int64)
        return Entries(self.points.take(order[fresh], 0), keys[fresh], weights), entry

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, chosen: Codes) -> Entries:
        return Entries(self.points.take(chosen, 0), self.keys[chosen], self.weights[chosen])
