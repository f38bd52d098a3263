"""Deal a table's rows into blocks that stay on the workers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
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
from fairast_scale.arrays import Codes, Floats, Keys
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.metric import SLACK, Metric
from fairast_scale.neighbors.nearest import RADIUS_QUERIES
from fairast_scale.neighbors.points import Entries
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
    screen_limit: float


@dataclass(frozen=True)
class Blocks:
    stored: Sequence[Delayed]
    origins: Sequence[Delayed]
    """For each block, by part, the place in the block of each entry that the part sent."""
    outlines: Sequence[BlockOutline]
    router: Router
    metric: Metric
    shuffle: Shuffle
    """Sends records to these blocks."""
    satellites: Sequence[Blocks] = ()
    """The same entries in other blocks, for each further case of the metric. What they find is sent back here."""

    @classmethod
    def deal(cls, snapshot: Snapshot, population: Population) -> Blocks:
        reader, (metric, *cases) = population.reader, population.metrics
        sample, _ = Entries.of(reader.profiles.project(population.sample.points, reader.space))
        n_blocks = block_count(population.distinct_rows, sample.points.shape[1])
        spill = n_blocks * len(population.metrics) > IN_MEMORY_BLOCKS
        from_parts = partial(snapshot.map, _send_part, reader.columns, reader=reader)
        home = cls._of(from_parts, Router.fit(sample, metric, n_blocks), metric, spill)

        def from_home(**settings: Any) -> list[Delayed]:
            return [task(_send_block, block, **settings) for block in home.stored]

        return replace(
            home, satellites=[cls._of(from_home, Router.fit(sample, each, n_blocks), each, spill) for each in cases]
        )

    @classmethod
    def _of(cls, senders: Callable[..., list[Delayed]], router: Router, metric: Metric, spill: bool) -> Blocks:
        shuffle = Shuffle.of(router.n_blocks, spill)
        built = shuffle.map(_build, senders(router=router, to=shuffle), metric=metric, spill=spill)
        kept = persist([task(getitem, each, at) for each in built for at in range(3)], "Indexing")
        return cls(kept[0::3], kept[1::3], compute(kept[2::3], "Indexing"), router, metric, shuffle)

    @property
    def cases(self) -> list[Blocks]:
        return [self, *self.satellites]

    @property
    def of_every_case(self) -> list[Delayed]:
        return [block for each in self.cases for block in each.stored]

    def are_screened(self, limit: float) -> bool:
        """Whether most pairs of entries have to be compared, for this squared distance and for the nearest rows."""
        screened = sum(each.entries for each in self.outlines if limit <= each.screen_limit)
        return not self.satellites and screened > self.entries / 2

    def receive(self, senders: Sequence[Delayed]) -> Sequence[Delayed | None]:
        """Defer what the satellites `send` back to each block: stored records, or None."""
        return self.shuffle.map(_join, senders, spill=self.shuffle.spill) if senders else [None] * len(self.stored)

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
            near = self.metric.squared(gaps) <= limit * (1 + SLACK)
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
        return TreeBlock.of(entries, self.metric, searched=False)[0]


def send(
    entries: Entries, sent: Records, router: Router, to: Shuffle, owners: Codes | slice = slice(None)
) -> list[ShufflePiece]:
    """Send each record to the block of the entry that owns it. By default each entry owns one."""
    blocks = router.assign(entries)[owners]
    cuts = np.cumsum(np.bincount(blocks, minlength=router.n_blocks))[:-1]
    pieces = np.split(sent.take(np.argsort(blocks, kind="stable")), cuts)
    return to.send({block: piece for block, piece in enumerate(pieces) if len(piece)})


def _send_entries(entries: Entries, router: Router, to: Shuffle) -> list[ShufflePiece]:
    return send(entries, records(points=entries.points, keys=entries.keys, weights=entries.weights), router, to)


def _send_part(rows: pa.Table, reader: EntryReader, router: Router, to: Shuffle) -> list[ShufflePiece]:
    return _send_entries(reader.entries(rows)[0], router, to)


def _send_block(stored: Stored, router: Router, to: Shuffle) -> list[ShufflePiece]:
    block = stored.open()
    return _send_entries(Entries(block.tree.all_points(), block.keys, block.weights), router, to)


def _join(pieces: Mapping[int, Records], spill: bool) -> Stored | None:
    return Stored(np.concatenate(list(pieces.values())), spill) if pieces else None


def _build(pieces: Mapping[int, Records], metric: Metric, spill: bool) -> tuple[Stored, Stored, BlockOutline]:
    entries, entry = Entries.join([Entries(each["points"], each["keys"], each["weights"]) for each in pieces.values()])
    block, position = TreeBlock.of(entries, metric)
    cuts = np.cumsum([len(each) for each in pieces.values()])[:-1]
    origins = dict(zip(pieces, np.split(position[entry].astype(np.int32), cuts), strict=True))
    tree, least_keys = block.tree, np.sort(block.keys[block.firsts])[:RADIUS_QUERIES].copy()
    outline = BlockOutline(
        tree.low[0].copy(), tree.high[0].copy(), tree.size, len(tree.leaves), least_keys, block.screen_limit
    )
    return Stored(block, spill), Stored(origins, spill), outline


def _choose(stored: Stored, chooser: Callable[[TreeBlock], Entries]) -> Stored | None:
    block = stored.open()
    entries = chooser(block)
    return Stored(TreeBlock.of(entries, block.tree.metric, searched=False)[0]) if len(entries) else None
