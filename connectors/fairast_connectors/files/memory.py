"""Keep the columns that one pass has parsed for the next, as far as a fixed amount of memory goes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fairast_connectors.table import Part, take_from

KEPT_BYTES = 256 << 20


def remembering(parts: Sequence[Part]) -> list[Part]:
    return [_Remembering(part, KEPT_BYTES // len(parts)) for part in parts]


class _Remembering:
    """A part that is sent to a worker arrives with nothing kept, and is parsed again for each pass."""

    def __init__(self, part: Part, room: int) -> None:
        self._part, self._room = part, room
        self._kept: dict[str, pa.ChunkedArray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Remembering, (self._part, 0)

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        if not columns:
            return self._part(columns)
        found = dict(self._kept)
        if lacking := [name for name in columns if name not in found]:
            found.update(zip(lacking, self._part(lacking).columns, strict=True))
            if sum(cells.nbytes for cells in found.values()) <= self._room:
                self._kept = found
        return pa.table({name: found[name] for name in columns})

    def take(self, columns: Sequence[str], positions: Any, n_rows: int) -> pa.Table:
        if self._kept.keys() >= set(columns):
            return self(columns).take(positions)
        return take_from(self._part, columns, positions, n_rows)
