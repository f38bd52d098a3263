"""Keep a streamed result on disk, cut into parts, so that it is read once and memory stays flat."""

from __future__ import annotations

import mmap
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import IO, Any

import dask
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import RunError, SnapshotLost
from fairast_connectors.runtime.tasks import WORKER_PATIENCE, cluster_faults
from fairast_connectors.sql.backend import conform
from fairast_connectors.table import rows_per_part

PART_BYTES = 128 << 20


class Spool:
    """An Arrow IPC file with no name, which therefore cannot outlive the process, however that ends."""

    def __init__(self, write: Callable[[IO[bytes]], Any]) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self.close = weakref.finalize(self, _discard, self._file)
            write(self._file)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"The rows cannot be kept in {tempfile.gettempdir()}: {error}. Set TMPDIR to a disk with more room."
            ) from None

    def open(self) -> pa.ipc.RecordBatchFileReader:
        # Mapped anew each time, so that pages leave this process along with the rows read from them.
        return pa.ipc.open_file(pa.py_buffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)))

    def parts(self, schema: pa.Schema) -> list[Spooled]:
        most_rows, parts, start, rows, size = rows_per_part(len(schema)), [], 0, 0, 0
        n_batches = self.open().num_record_batches
        for at in range(n_batches):
            batch = self.open().get_batch(at)
            if rows and (rows + len(batch) > most_rows or size + batch.get_total_buffer_size() > PART_BYTES):
                parts.append(Spooled(self, range(start, at), schema, size))
                start, rows, size = at, 0, 0
            rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        return [*parts, Spooled(self, range(start, n_batches), schema, size)]


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing fails just as the write before it did.
        file.close()


class Spooled:
    """A part that waits in a spool. Sent to another process, it moves to that process's own disk."""

    def __init__(self, spool: Spool, batches: range, schema: pa.Schema, size: int) -> None:
        self._spool, self._batches, self._schema, self._size = spool, batches, schema, size

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        rows = self._stored().rename_columns(self._schema.names).select(columns)
        return conform(rows, pa.schema(map(self._schema.field, columns))) if columns else rows

    def _stored(self) -> pa.Table:
        reader = self._spool.open()
        return pa.Table.from_batches(map(reader.get_batch, self._batches), reader.schema)

    def __sizeof__(self) -> int:
        """Dask asks, to learn what a move costs and how many it can afford at once."""
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        rows, sink = self._stored(), pa.BufferOutputStream()
        with pa.ipc.new_file(sink, rows.schema) as writer:
            writer.write_table(rows)
        return _arrive, (sink.getvalue(), self._schema)


def _arrive(content: pa.Buffer, schema: pa.Schema) -> Spooled:
    spool = Spool(lambda file: file.write(content))
    return Spooled(spool, range(spool.open().num_record_batches), schema, len(content))


@contextmanager
def dealt(parts: Sequence[Spooled], client: Any) -> Iterator[list[Delayed]]:
    """Deal the parts to the workers, one at a time.

    Dask cannot recompute scattered data, so it can never mix in rows from a later state of the table.
    """
    futures: list[Any] = []
    try:
        with cluster_faults():
            for part in parts:
                futures += client.scatter([part], hash=False, direct=False, timeout=WORKER_PATIENCE)
        yield [dask.delayed(future) for future in futures]
    except (RunError, OSError) as error:
        # When scattered data goes with its worker, Dask cancels whatever depends on it.
        dealing = len(futures) < len(parts)
        if client.status == "running" and (dealing or isinstance(error.__cause__, CancelledError)):
            raise SnapshotLost(
                "Workers kept leaving with rows of the table. Check the cluster and run again."
            ) from error
        raise
    finally:
        for future in futures:
            future.release()
