"""A first pass over the encoded rows, for a sample that is the same in any order or partitioning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import listing
from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table import Snapshot
from fairast_scale.analyses.individual.people import People
from fairast_scale.analyses.individual.space import read_numbers
from fairast_scale.neighbors.points import Entries
from fairast_scale.neighbors.router import BLOCK_CELLS

SAMPLE_ROWS = 16_384


@dataclass(frozen=True)
class Preview:
    profiles: Entries
    """The distinct profiles with the lowest hashes, each with all of its rows."""
    room: int
    infinite: Counter[str]
    """The infinite cells of each number."""

    @classmethod
    def take(cls, snapshot: Snapshot, people: People) -> Preview:
        room = min(SAMPLE_ROWS, BLOCK_CELLS // len(people.columns))
        parts = snapshot.map(_preview_part, people.columns, people=people, room=room)
        [preview] = compute([reduce_tree(_merge, parts, fan_in=4)], "Sampling")
        return preview

    @property
    def complete(self) -> bool:
        return len(self.profiles) < self.room

    @property
    def notes(self) -> list[str]:
        counts = listing(f"{column} ({rows:,} rows)" for column, rows in sorted(self.infinite.items()))
        return [f"Infinite numbers took the ends of their column's finite range: {counts}."] if counts else []

    def __sizeof__(self) -> int:
        return self.profiles.points.nbytes


def _preview_part(rows: pa.Table, people: People, room: int) -> Preview:
    coder = people.coder
    numbers = [column for column, scale in coder.scaling.items() if "low" in scale]
    infinite = Counter({column: int(np.isinf(read_numbers(rows, column, coder.spec)).sum()) for column in numbers})
    profiles, _ = Entries.of(np.ascontiguousarray(coder.read(people.usable(rows)[0])))
    return Preview(profiles.take(np.arange(min(room, len(profiles)))), room, +infinite)


def _merge(previews: Sequence[Preview]) -> Preview:
    (profiles, _), room = Entries.join([each.profiles for each in previews]), previews[0].room
    infinite = sum((each.infinite for each in previews), Counter[str]())
    return Preview(profiles.take(np.arange(min(room, len(profiles)))), room, infinite)
