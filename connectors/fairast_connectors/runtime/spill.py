"""Park bytes on disk in a file with no name, which therefore cannot outlive the process, however that ends."""

import os
import tempfile
import threading
import weakref

from fairast_connectors.runtime.errors import RunError

Span = tuple[int, int]


def no_room(error: OSError) -> RunError:
    return RunError(
        f"Cannot keep working data in {tempfile.gettempdir()}: {error.strerror or error}. "
        "Point TMPDIR at a disk with more room."
    )


class SpillFile:
    """Threads may add and read at the same time."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile(prefix="fairast-")  # noqa: SIM115
        except OSError as error:
            raise no_room(error) from None
        weakref.finalize(self, self._file.close)
        self._lock, self.size = threading.Lock(), 0

    def add(self, content: bytes) -> Span:
        left = memoryview(content).cast("B")
        with self._lock:
            span = self.size, self.size + len(left)
            self.size = span[1]
        try:
            while left:
                left = left[os.pwrite(self._file.fileno(), left, span[1] - len(left)) :]
        except OSError as error:
            raise no_room(error) from None
        return span

    def read(self, span: Span) -> bytes:
        return os.pread(self._file.fileno(), span[1] - span[0], span[0])
