"""Deal a table's rows into blocks that stay on the workers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.shuffle import Records, Shuffle, ShufflePiece, records
from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, task
from fairast_connectors.table import Snapshot
from fairast_scale.analyses.individual.plan.population import EntryReader, Population
from fairast_scale.arrays import Floats, Keys
from fairast_scale.neighbors.nearest import RADIUS_QUERIES
from fairast_scale.neighbors.pairs import TreeBlock
from fairast_scale.neighbors.points import SLACK, Entries, squared_length
from fairast_scale.neighbors.router import Router, block_count

IN_MEMORY_BLOCKS = 20


@dataclass(frozen=True)
class BlockOutline:
    """What the client knows of a block."""

    low: Floats
    high: Floats
    entries: int
    leaves: int
    least_keys: Keys
    """The lowest keys of its distinct points."""


@dataclass(frozen=True)
class Blocks:
    stored: Sequence[Delayed]
    origins: Sequence[Delayed]
    """For each block, by part, the place in the block of each entry that the part sent."""
    outlines: Sequence[BlockOutline]
    router: Router
    n_numbers: int
    spill: bool

    @classmethod
    def deal(cls, snapshot: Snapshot, population: Population) -> Blocks:
        reader = population.reader
        points, _ = Entries.of(reader.profiles.project(population.sample.points, reader.space))
        router = Router.fit(points, reader.n_numbers, block_count(population.distinct_rows, points.points.shape[1]))
        shuffle = Shuffle.of(router.n_blocks, spill=router.n_blocks > IN_MEMORY_BLOCKS)
        parts = snapshot.map(_send_part, reader.columns, reader=reader, router=router, to=shuffle)
        built = shuffle.map(_build, parts, n_numbers=reader.n_numbers, spill=shuffle.spill)
        kept = persist([task(getitem, each, at) for each in built for at in range(3)], "Indexing")
        return cls(kept[0::3], kept[1::3], compute(kept[2::3], "Indexing"), router, reader.n_numbers, shuffle.spill)

    @property
    def entries(self) -> int:
        return sum(each.entries for each in self.outlines)

    @property
    def boxes(self) -> tuple[Floats, Floats]:
        return np.array([each.low for each in self.outlines]), np.array([each.high for each in self.outlines])

    def pairs_within(self, limit: float) -> list[tuple[int, int]]:
        """List the pairs of blocks whose boxes come within a squared distance, each block with itself too."""
        low, high = self.boxes
        pairs = []
        for one in range(len(low)):
            gaps = np.maximum(np.maximum(low[one:] - high[one], low[one] - high[one:]), 0)
            near = squared_length(gaps, self.n_numbers) <= limit * (1 + SLACK)
            pairs += [(one, one + int(step)) for step in np.flatnonzero(near)]
        return pairs

    def pair_task(self, function: Callable[..., Any], one: int, other: int, **settings: Any) -> Delayed:
        """Defer ``function(left, right, **settings)`` on stored blocks; ``right`` is None for a block with itself."""
        return task(function, self.stored[one], None if one == other else self.stored[other], **settings)

    def choose(self, chooser: Callable[[TreeBlock], Entries]) -> list[Delayed]:
        """Keep some of each block's entries as a block of their own, or None where none is chosen."""
        return persist([task(_choose, each, chooser=chooser) for each in self.stored], "Sampling")

    def gather(self, chosen: Sequence[Delayed]) -> TreeBlock:
        """Join a small choice into one block on the client."""
        blocks = [each.open() for each in compute(chosen, "Sampling") if each is not None]
        entries, _ = Entries.join([each.entries(np.arange(each.tree.size)) for each in blocks])
        return TreeBlock.of(entries, self.n_numbers)[0]


def _send_part(rows: pa.Table, reader: EntryReader, router: Router, to: Shuffle) -> list[ShufflePiece]:
    entries, _, _ = reader.entries(rows)
    sent = records(points=entries.points, keys=entries.keys, weights=entries.weights)
    return to.send({block: sent.take(members) for block, members in enumerate(router.split(entries)) if len(members)})


def _build(pieces: Mapping[int, Records], n_numbers: int, spill: bool) -> tuple[Stored, Stored, BlockOutline]:
    entries, entry = Entries.join([Entries(each["points"], each["keys"], each["weights"]) for each in pieces.values()])
    block, position = TreeBlock.of(entries, n_numbers)
    cuts = np.cumsum([len(each) for each in pieces.values()])[:-1]
    origins = dict(zip(pieces, np.split(position[entry].astype(np.int32), cuts), strict=True))
    tree, least_keys = block.tree, np.sort(block.keys[block.firsts])[:RADIUS_QUERIES].copy()
    outline = BlockOutline(tree.low[0].copy(), tree.high[0].copy(), tree.size, len(tree.leaves), least_keys)
    return Stored(block, spill), Stored(origins, spill), outline


def _choose(stored: Stored, chooser: Callable[[TreeBlock], Entries]) -> Stored | None:
    block = stored.open()
    entries = chooser(block)
    return Stored(TreeBlock.of(entries, block.tree.n_numbers)[0]) if len(entries) else None
