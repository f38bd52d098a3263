"""Keep working data on disk in files with no name, which therefore cannot outlive the process, however that ends."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from fairast_connectors.runtime.errors import RunError

SHARED_FILE_BYTES = 256 << 20

Span = tuple[int, int]


class SpillFile:
    """Threads may add and read at the same time."""

    def __init__(self) -> None:
        with _disk_faults():
            self._file = tempfile.TemporaryFile(prefix="fairast-")  # noqa: SIM115
        self.close = weakref.finalize(self, _discard, self._file)
        self._lock, self.size = threading.Lock(), 0

    def add(self, content: Any) -> Span:
        """Append any contiguous buffer."""
        left = memoryview(content).cast("B")
        with self._lock:
            span = self.size, self.size + len(left)
            self.size = span[1]
        with _disk_faults():
            while left:
                left = left[os.pwrite(self._file.fileno(), left, span[1] - len(left)) :]
        return span

    def read(self, span: Span) -> bytes:
        return os.pread(self._file.fileno(), span[1] - span[0], span[0])

    @contextmanager
    def stream(self) -> Iterator[IO[bytes]]:
        """Fill the file through a file object, in place of `add`."""
        with _disk_faults():
            yield self._file
            self._file.flush()

    def mapped(self) -> mmap.mmap:
        """Map the file anew, so that its pages leave this process along with what was read from them."""
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)


# Small values share a file, since each file costs a descriptor. It goes when no value points into it.
_shared_files: weakref.WeakSet[SpillFile] = weakref.WeakSet()
_lock = threading.Lock()


class Spilled:
    """Bytes on disk. Sent to another process, they move to that process's own disk."""

    def __init__(self, content: Any) -> None:
        with _lock:
            self._file = next((each for each in _shared_files if each.size < SHARED_FILE_BYTES), None) or SpillFile()
            _shared_files.add(self._file)
        self._start, stop = self._file.add(content)
        self.size = stop - self._start

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        return self._file.read((self._start + start, self._start + (self.size if stop is None else stop)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Spilled, (self.read(),)

    def __sizeof__(self) -> int:
        """Dask bounds each transfer by this."""
        return self.size


class Stored:
    """A large value between tasks. A cluster spills it by its size; an embedded run has to ask for ``spill``."""

    def __init__(self, value: Any, spill: bool = False) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._size = len(pickle.dumps(value, protocol=5, buffer_callback=buffers.append))
        self._size += sum(buffer.raw().nbytes for buffer in buffers)
        self._value = Spilled(pickle.dumps(value, protocol=5)) if spill else value

    def open(self) -> Any:
        return pickle.loads(self._value.read()) if isinstance(self._value, Spilled) else self._value

    def __sizeof__(self) -> int:
        return self._size


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot keep working data in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Point TMPDIR at a disk with more room."
        ) from None


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails just as the write before it did.
        file.close()
