"""Count the distinct keys of several streams at once: exactly, by a shuffle, or from a sketch of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed

from fairast_connectors.runtime.shuffle import Shuffle, bucket_count, by_key_range
from fairast_connectors.runtime.tasks import reduce_tree, task
from fairast_scale.arrays import Keys
from fairast_scale.schema.hashing import mix

NO_KEYS: Keys = np.empty(0, np.uint64)


@dataclass(frozen=True)
class ExactDistinct:
    """Each stream's keys are shuffled by range, so no task holds more than a few parts' worth."""

    shuffle: Shuffle
    n_ranges: int

    @classmethod
    def of(cls, n_streams: int, n_parts: int) -> ExactDistinct:
        n_ranges = bucket_count(n_parts)
        return cls(Shuffle.of(n_streams * n_ranges, spill=n_ranges > 1), n_ranges)

    def chunk(self, streams: Sequence[Keys]) -> list[Any]:
        if self.n_ranges == 1:
            return self.shuffle.send(dict(enumerate(streams)))
        by_bucket = {}
        for stream, keys in enumerate(streams):
            ordered = np.sort(mix(keys))
            for bucket, span in by_key_range(ordered, self.n_ranges):
                by_bucket[stream * self.n_ranges + bucket] = ordered[span]
        return self.shuffle.send(by_bucket)

    def counts(self, parts: Sequence[Delayed]) -> Delayed:
        """Defer each stream's count. Each part yields a list that starts with its `chunk`."""
        return task(self._add_ranges, self.shuffle.collect(_count, parts))

    def _add_ranges(self, by_bucket: Sequence[int]) -> list[int]:
        return list(np.reshape(by_bucket, (-1, self.n_ranges)).sum(axis=1).tolist())


@dataclass(frozen=True)
class DistinctSketch:
    """The k minimum values: exact below ``size`` distinct keys, and within about 1 / sqrt(size) above."""

    size: int

    def chunk(self, streams: Sequence[Keys]) -> list[Any]:
        return [[self._least(mix(keys)) for keys in streams]]

    def counts(self, parts: Sequence[Delayed]) -> Delayed:
        return task(self._estimate, reduce_tree(self._combine, [task(getitem, part, 0) for part in parts]))

    def _least(self, keys: Keys) -> Keys:
        return sorted_distinct(keys)[: self.size].copy()

    def _combine(self, sketches: Sequence[Sequence[Keys]]) -> list[Keys]:
        return [self._least(np.concatenate(stream)) for stream in zip(*sketches, strict=True)]

    def _estimate(self, streams: Sequence[Keys]) -> list[int]:
        return [len(keys) if len(keys) < self.size else (self.size - 1) * 2**64 // int(keys[-1]) for keys in streams]


def sorted_distinct(values: Any) -> Any:
    """A vectorised sort is several times faster than `np.unique`'s hash table."""
    ordered = np.sort(values)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])] if len(ordered) else ordered


def _count(pieces: Mapping[int, Keys]) -> int:
    return len(sorted_distinct(np.concatenate([NO_KEYS, *pieces.values()])))
