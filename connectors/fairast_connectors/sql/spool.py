"""Keep a streamed result on disk, cut into parts, so that it is read once and memory stays flat."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.columns import freeze, no_columns, thaw
from fairast_connectors.runtime.errors import RunError, SnapshotLost
from fairast_connectors.runtime.spill import Spilled
from fairast_connectors.runtime.watchdog import WORKER_PATIENCE, cluster_faults, watched
from fairast_connectors.table import rows_per_part

PART_BYTES = 128 << 20


def spool(batches: Iterable[pa.Table], schema: pa.Schema) -> list[Spooled]:
    """Return at least one part."""
    most_rows = rows_per_part(len(schema))
    parts: list[Spooled] = []
    pending, n_rows, size = [schema.empty_table()], 0, 0
    for batch in batches:
        for start in range(0, len(batch), most_rows):
            piece = batch.slice(start, most_rows)
            if n_rows and (n_rows + len(piece) > most_rows or size + piece.nbytes > PART_BYTES):
                parts.append(Spooled(pending))
                pending, n_rows, size = [], 0, 0
            pending.append(piece)
            n_rows, size = n_rows + len(piece), size + piece.nbytes
    return [*parts, Spooled(pending)]


class Spooled:
    """A part that waits on disk, column by column. Sent to another process, it moves to that process's own disk."""

    def __init__(self, batches: Sequence[pa.Table]) -> None:
        rows = pa.concat_tables(batches)
        self._n_rows = len(rows)
        self._columns = {name: Spilled(freeze(rows.select([name]))) for name in rows.column_names}

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        cells = {name: thaw(self._columns[name].read()).column(0) for name in columns}
        return pa.table(cells) if cells else no_columns(self._n_rows)

    def __sizeof__(self) -> int:
        """Dask asks, to learn what a move costs and how many it can afford at once."""
        return sum(each.size for each in self._columns.values())


@contextmanager
def dealt(parts: list[Spooled], client: Any) -> Iterator[list[Delayed]]:
    """Deal the parts to the workers, one at a time. The list is emptied, which frees the disk.

    Dask cannot recompute scattered data, so it can never mix in rows from a later state of the table.
    """
    futures: list[Any] = []
    n_parts = len(parts)
    scatter = partial(client.scatter, hash=False, direct=False, timeout=WORKER_PATIENCE)
    try:
        with cluster_faults():
            while parts:
                futures += watched(client, partial(scatter, [parts.pop(0)]))
        yield [dask.delayed(future) for future in futures]
    except (RunError, OSError) as error:
        # When scattered data goes with its worker, Dask cancels whatever depends on it.
        dealing = len(futures) < n_parts
        if client.status == "running" and (dealing or isinstance(error.__cause__, CancelledError)):
            raise SnapshotLost(
                "Workers kept leaving with rows of the table. Check the cluster and run again."
            ) from error
        raise
    finally:
        for future in futures:
            future.release()
