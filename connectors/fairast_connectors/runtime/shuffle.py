"""Send pieces of every part to buckets, parked on disk so that memory does not grow with the table."""

from __future__ import annotations

import pickle
import threading
import weakref
from collections.abc import Sequence
from operator import getitem
from typing import Any

from dask.delayed import Delayed

from fairast_connectors.runtime.spill import SpillFile
from fairast_connectors.runtime.tasks import task

PARTS_PER_BUCKET = 6
MAX_BUCKETS = 256
SHELF_BYTES = 256 << 20


def bucket_count(n_parts: int) -> int:
    return min(MAX_BUCKETS, -(-n_parts // PARTS_PER_BUCKET))


class ShufflePiece:
    """A value that a later task will need."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


# Parcels share a file, since each costs a descriptor. One goes when no parcel points into it.
_shelves: weakref.WeakSet[SpillFile] = weakref.WeakSet()
_lock = threading.Lock()


class Spilled(ShufflePiece):
    def __init__(self, pickled: bytes) -> None:
        with _lock:
            self._shelf = next((each for each in _shelves if each.size < SHELF_BYTES), None) or SpillFile()
            _shelves.add(self._shelf)
        self._span = self._shelf.add(pickled)

    def open(self) -> Any:
        return pickle.loads(self._shelf.read(self._span))

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker fetches the parcels of all its buckets before it opens one, so they are parked again on arrival.
        return Spilled, (self._shelf.read(self._span),)

    def __sizeof__(self) -> int:
        """Dask bounds each transfer by this."""
        return self._span[1] - self._span[0]


def pack(values: Sequence[Any], park: bool) -> list[ShufflePiece]:
    """Wrap values as parcels; with ``park``, they wait in a temporary file instead of in memory."""
    return [Spilled(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)) if park else ShufflePiece(value) for value in values]


def transpose(senders: Sequence[Delayed], n_receivers: int) -> list[list[Delayed]]:
    """Given tasks that each yield one parcel for every receiver, list each receiver's parcels."""
    return [[task(getitem, sender, receiver) for sender in senders] for receiver in range(n_receivers)]
