"""Send records from every part to buckets, with a bounded number of tasks for each part.

A task for each pair of part and bucket would grow with the square of the table. So the buckets are shared among a few
receivers: a part sends each receiver one piece, and the receiver reads the pieces from its disk a bucket at a time.
Dask's own shuffle moves pandas dataframes, whose import alone takes longer than most embedded runs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import getitem
from typing import Any

import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.spill import Spilled
from fairast_connectors.runtime.tasks import cancelled, slots, task

PARTS_PER_BUCKET = 8
MOST_RECEIVERS = 64
BUCKETS_PER_RECEIVER = 16
"""Dask refuses a task whose inputs exceed a worker's memory, even where they wait on disk."""

Records = NDArray[Any]
"""A one-dimensional array, which may have fields. All records of a shuffle have one type."""


def bucket_count(n_parts: int) -> int:
    return -(-n_parts // PARTS_PER_BUCKET)


def records(**fields: NDArray[Any]) -> Records:
    """Join arrays of one length into records."""
    layout = [(name, values.dtype, values.shape[1:]) for name, values in fields.items()]
    joined = np.empty(len(next(iter(fields.values()))), layout)
    for name, values in fields.items():
        joined[name] = values
    return joined


def by_key_range(keys: NDArray[np.uint64], n_buckets: int) -> Iterator[tuple[int, slice]]:
    """Cut sorted hashes into even ranges, and yield each bucket that gets any with its slice."""
    edges = np.arange(n_buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // n_buckets)
    cuts = np.append(np.searchsorted(keys, edges), len(keys))
    for bucket in np.flatnonzero(np.diff(cuts)).tolist():
        yield bucket, slice(cuts[bucket], cuts[bucket + 1])


class ShufflePiece:
    """What one sender has for the buckets of one receiver."""

    def __init__(self, by_bucket: Mapping[int, Records], spill: bool) -> None:
        self.buckets = list(by_bucket)
        # Not an array: Dask would unpickle that as a view, which keeps the bytes of the whole piece in memory.
        self._offsets = list(accumulate((each.nbytes for each in by_bucket.values()), initial=0))
        self._held: list[Records] | Spilled = list(by_bucket.values())
        if spill and self._offsets[-1]:
            self._dtype = self._held[0].dtype
            self._held = Spilled(np.concatenate([np.ascontiguousarray(each).view(np.uint8) for each in self._held]))

    def read(self, at: int) -> Records:
        if isinstance(self._held, Spilled):
            return np.frombuffer(self._held.read(*self._offsets[at : at + 2]), self._dtype)
        return self._held[at]

    def __sizeof__(self) -> int:
        return self._offsets[-1]


@dataclass(frozen=True)
class Shuffle:
    n_buckets: int
    n_receivers: int
    spill: bool
    """Whether pieces wait on disk, so that memory does not grow with the table."""

    @classmethod
    def of(cls, n_buckets: int, spill: bool) -> Shuffle:
        wanted = max(2 * slots(), -(-n_buckets // BUCKETS_PER_RECEIVER))
        return cls(n_buckets, min(n_buckets, wanted, MOST_RECEIVERS), spill)

    def send(self, by_bucket: Mapping[int, Records]) -> list[ShufflePiece]:
        """Return what a sender's task must yield. It may put other things after the pieces."""
        shares: list[dict[int, Records]] = [{} for _ in range(self.n_receivers)]
        for bucket, some in by_bucket.items():
            shares[bucket % self.n_receivers][bucket] = some
        return [ShufflePiece(share, self.spill) for share in shares]

    def collect(self, function: Callable[..., Any], senders: Sequence[Delayed], **settings: Any) -> Delayed:
        """Defer the list of ``function(records by sender, **settings)`` for every bucket. The results must be small.

        The records come in the senders' order, and only from those that sent some.
        """
        return task(_in_order, self._receivers(partial(function, **settings), senders), n_buckets=self.n_buckets)

    def map(self, function: Callable[..., Any], senders: Sequence[Delayed], **settings: Any) -> list[Delayed]:
        """Like `collect`, but with a task for each bucket's result, which stays on the workers."""
        receivers = self._receivers(partial(function, **settings), senders)
        return [task(getitem, receivers[bucket % self.n_receivers], bucket) for bucket in range(self.n_buckets)]

    def _receivers(self, function: Callable[..., Any], senders: Sequence[Delayed]) -> list[Delayed]:
        receivers = []
        for at in range(self.n_receivers):
            pieces = [task(getitem, sender, at) for sender in senders]
            receivers.append(
                task(_receive, pieces, apply=function, buckets=range(at, self.n_buckets, self.n_receivers))
            )
        return receivers


def _receive(pieces: Sequence[ShufflePiece], apply: Callable[..., Any], buckets: range) -> dict[int, Any]:
    places: dict[int, dict[int, int]] = defaultdict(dict)
    for sender, piece in enumerate(pieces):
        for at, bucket in enumerate(piece.buckets):
            places[bucket][sender] = at
    results = {}
    for bucket in buckets:
        if cancelled():
            raise RunError("The run was cancelled.")
        results[bucket] = apply({sender: pieces[sender].read(at) for sender, at in places.pop(bucket, {}).items()})
    return results


def _in_order(received: Sequence[Mapping[int, Any]], n_buckets: int) -> list[Any]:
    return [received[bucket % len(received)][bucket] for bucket in range(n_buckets)]
