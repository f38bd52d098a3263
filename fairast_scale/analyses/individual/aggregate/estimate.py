"""Price the exact measures first, and estimate from sampled rows where they would take many minutes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, reduce_tree, task
from fairast_scale.analyses.individual.aggregate.blocks import Blocks
from fairast_scale.analyses.individual.aggregate.counting import Disagreement, SimilarPairs, sum_by_kind
from fairast_scale.analyses.individual.aggregate.search import Chooser, NeighbourSearch, probes
from fairast_scale.arrays import Codes, Flags, Floats, divide
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.nearest import CONSISTENCY_ROWS, Shells
from fairast_scale.neighbors.pairs import PairCounts, count_pairs, majority
from fairast_scale.neighbors.points import Entries
from fairast_scale.neighbors.router import BLOCK_CELLS
from fairast_scale.neighbors.tree import grow, reach
from fairast_scale.schema.hashing import uniform

# Seconds of one core by a fixed price list, and not by the clock, so that every machine makes the same choice.
LEAF_SECONDS, COLUMN_SECONDS = 15e-9, 1.5e-9
SCREEN_PAIR_SECONDS, SCREEN_COLUMN_SECONDS = 0.5e-9, 12e-12
EXACT_SECONDS, EXACT_SECONDS_PER_ENTRY = 100.0, 5e-6
SAMPLE_SECONDS = 10.0
FEWEST_QUERIES, MOST_QUERIES = 2_000, 50_000
Z_95 = 1.959964


@dataclass(frozen=True)
class WorkEstimate:
    """The seconds that the exact measures would take, or a bound that is affordable."""

    pairs: float
    neighbours: float
    affordable: float

    @classmethod
    def of(cls, blocks: Blocks, limit: float) -> WorkEstimate:
        """Count the leaves that a few probes would visit."""
        n_columns = len(blocks.outlines[0].low)
        per_leaf = LEAF_SECONDS + COLUMN_SECONDS * n_columns
        affordable = EXACT_SECONDS + EXACT_SECONDS_PER_ENTRY * blocks.entries
        if blocks.are_screened(limit):
            # The two measures share one comparison of each pair.
            together = blocks.entries**2 / 2 * (SCREEN_PAIR_SECONDS + SCREEN_COLUMN_SECONDS * n_columns)
            return cls(together / 2, together / 2, affordable / 2)
        if (at_worst := blocks.entries * sum(each.leaves for each in blocks.outlines) * per_leaf) <= affordable:
            return cls(at_worst / 2, at_worst, affordable)
        pieces = NeighbourSearch(CONSISTENCY_ROWS + 1, _bounded).run(blocks, "Estimating the work", probes(blocks))
        points, bounds = map(np.concatenate, zip(*pieces, strict=True))
        queries, order = grow(points, blocks.metric)
        [shared] = persist([task(Stored, value=(queries, [np.full(len(points), limit), bounds[order]]))], "Sampling")
        visits = compute([task(_visits, shared, block) for block in blocks.of_every_case], "Estimating the work")
        pairs, neighbours = np.sum(visits, axis=0) * per_leaf * blocks.entries / len(points)
        return cls(pairs / 2, neighbours, affordable)


@dataclass(frozen=True)
class QuerySample:
    """Entries drawn in proportion to their rows: one in ``stride`` rows, and every entry with more rows than that."""

    chooser: Chooser
    block: TreeBlock
    stride: int
    rows: int

    @classmethod
    def draw(cls, blocks: Blocks, rows: int, seconds: float, seed: int) -> QuerySample:
        """``seconds`` is what it would take to query every entry."""
        most = min(MOST_QUERIES, BLOCK_CELLS // len(blocks.outlines[0].low))
        queries = max(FEWEST_QUERIES, min(most, int(blocks.entries * SAMPLE_SECONDS / seconds)))
        stride = -(-rows // queries)
        chooser = partial(_draw, stride=stride, seed=seed)
        return cls(chooser, blocks.gather(blocks.choose(chooser)), stride, rows)

    def similar(self, blocks: Blocks, limit: float, n_kinds: int) -> SimilarPairs:
        [shared] = persist([task(Stored, value=self.block)], "Sampling")
        counting = [task(_count_against, block, shared, limit=limit, n_kinds=n_kinds) for block in blocks.of_every_case]
        [counts] = compute([reduce_tree(_add, counting)], "Counting pairs")
        kinds, weights, good = self.block.kinds, self.block.weights, self.block.outcomes == 1
        pairs = counts.by_kind - np.diag(sum_by_kind(kinds, weights, n_kinds))
        flipped, scale = majority(counts.right) != good, self.rows / weights.sum()
        alike, mixed = np.where(good, counts.right[::-1], counts.right) - [[1], [0]]
        each_pair = {"both_favorable": alike * good, "both_unfavorable": alike * ~good, "mixed": mixed}
        intervals = {name: self._interval(weights, each, 1, self.rows / 2) for name, each in each_pair.items()}
        intervals["indfair"] = self._share_interval(weights, alike, alike + mixed)
        intervals["utility_loss"] = self._share_interval(weights, flipped, 1)
        changed = np.rint(sum_by_kind(kinds, weights * flipped, n_kinds) * scale).astype(np.int64)
        symmetric = np.rint((pairs + pairs.T) / 2 * scale).astype(np.int64)
        return SimilarPairs(symmetric - np.diag(symmetric.diagonal() % 2), changed, (), intervals)

    def disagreement(self, blocks: Blocks, n_kinds: int) -> Disagreement:
        pieces = NeighbourSearch(CONSISTENCY_ROWS + 1, _shares).run(blocks, "Finding neighbours", self.chooser)
        kinds, weights, shares = map(np.concatenate, zip(*pieces, strict=True))
        intervals = {"consistency": self._share_interval(weights, 1 - shares, 1)}
        total = np.bincount(kinds, weights * shares, n_kinds).astype(np.float64)
        return Disagreement(total, sum_by_kind(kinds, weights, n_kinds), intervals)

    def _interval(
        self, weights: Codes, top: Codes | Floats | Flags, bottom: Codes | int, scale: float = 1.0
    ) -> tuple[float, float]:
        """Return the 95% interval of a ratio of weighted sums, by linearisation. Sure entries add no variance."""
        total = (weights * bottom).sum(dtype=np.float64)
        ratio = divide((weights * top).sum(dtype=np.float64), total)
        residuals = (weights * (top - ratio * bottom))[weights == self.stride]
        margin = Z_95 * divide(np.sqrt(np.square(residuals).sum()), total)
        return float(np.maximum(ratio - margin, 0) * scale), float((ratio + margin) * scale)

    def _share_interval(self, weights: Codes, top: Codes | Floats | Flags, bottom: Codes | int) -> tuple[float, float]:
        """By the rule of three, a sample that shows no exception leaves room for three in its size."""
        low, high = self._interval(weights, top, bottom)
        unseen = 3 * self.stride / self.rows
        return float(np.minimum(low, max(1 - unseen, 0))), float(np.clip(high, min(unseen, 1), 1))


def _bounded(block: TreeBlock, entries: Codes, shells: Shells) -> tuple[Floats, Floats]:
    return block.tree.points(entries), shells.bounds


def _visits(shared: Stored, stored: Stored) -> Codes:
    (queries, limits), tree = shared.open(), stored.open().tree
    return np.array([reach(queries, each, tree)[0].sum() for each in limits])


def _draw(block: TreeBlock, stride: int, seed: int) -> Entries:
    drawn = block.entries(np.flatnonzero(uniform(block.keys, seed) * stride < block.weights))
    return replace(drawn, weights=np.maximum(drawn.weights, stride))


def _count_against(stored: Stored, sample: Stored, limit: float, n_kinds: int) -> PairCounts:
    counts = count_pairs(stored.open(), sample.open(), limit, n_kinds)
    return replace(counts, left=counts.left[:, :0].copy())


def _add(counts: list[PairCounts]) -> PairCounts:
    by_kind, right = np.sum([each.by_kind for each in counts], 0), np.sum([each.right for each in counts], 0)
    return replace(counts[0], by_kind=by_kind, right=right)


def _shares(block: TreeBlock, entries: Codes, shells: Shells) -> tuple[Codes, Codes, Floats]:
    return block.kinds[entries], block.weights[entries], shells.disagreement(block.outcomes[entries])
