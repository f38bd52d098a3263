"""Random access to a stream that can only be read from its start, such as a gzip file or one huge row group.

The first task in a process to need a piece copies the stream to a nameless temporary file. Without that, every
part would read through all those before it, and the time would grow with the square of the size.
"""

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from fairast_connectors.runtime.errors import RunError
from fairast_connectors.runtime.spill import Span, SpillFile
from fairast_connectors.runtime.tasks import cancelled

IDLE_SECONDS = 30.0
"""A worker is not told when a run ends, so a spool goes once no task has used it for this long."""

Pieces = Callable[[], Iterable[Any]]


class _Spool:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.file: SpillFile | None = None
        self.spans: list[Span] = []
        self.expiry: threading.Timer | None = None

    def fill(self, pieces: Pieces) -> SpillFile:
        file, self.spans = SpillFile(), []
        for piece in pieces():
            if cancelled():
                raise RunError("The run was cancelled.")
            self.spans.append(file.add(piece))
        return file


_spools: dict[Hashable, _Spool] = {}


def spooled(key: Hashable, pieces: Pieces, numbers: Iterable[int]) -> list[bytes]:
    """Return some of the byte strings that ``pieces`` yields. Equal keys must stand for equal streams."""
    spool = _spools.setdefault(key, _Spool())
    with spool.lock:
        if spool.expiry:
            spool.expiry.cancel()
        file = spool.file = spool.file or spool.fill(pieces)
        found = [file.read(spool.spans[number]) for number in numbers]
        spool.expiry = threading.Timer(IDLE_SECONDS, _spools.pop, (key, None))
        spool.expiry.daemon = True
        spool.expiry.start()
        return found
