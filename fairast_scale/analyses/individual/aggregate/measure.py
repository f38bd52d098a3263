"""Take every measure that the options ask for: exactly, or from a sample where that would take many minutes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from fairast_connectors.table import Snapshot
from fairast_scale.analyses.individual.aggregate.blocks import Blocks
from fairast_scale.analyses.individual.aggregate.counting import (
    Disagreement,
    SimilarPairs,
    count_disagreement,
    count_similar,
    count_together,
)
from fairast_scale.analyses.individual.aggregate.estimate import QuerySample, WorkEstimate
from fairast_scale.analyses.individual.aggregate.evidence import find_evidence
from fairast_scale.analyses.individual.aggregate.search import default_radius
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.analyses.individual.plan.population import Population
from fairast_scale.analyses.individual.result import ClosePair
from fairast_scale.neighbors.metric import limit_of
from fairast_scale.neighbors.router import Router


@dataclass(frozen=True)
class Neighbourhoods:
    radius: float
    suggested_radius: float | None
    similar: SimilarPairs
    disagreement: Disagreement
    evidence: Sequence[ClosePair]
    router: Router
    notes: Sequence[str]


def measure(snapshot: Snapshot, population: Population, options: IndividualOptions) -> Neighbourhoods:
    blocks, n_kinds = Blocks.deal(snapshot, population), population.reader.n_kinds
    radius = default_radius(blocks) if options.radius is None else options.radius
    limit = limit_of(radius)
    work = WorkEstimate.of(blocks, limit)
    for_pairs, for_neighbours, notes = _samples(blocks, population.rows, work, options)
    flips = bool(options.relabel)
    if blocks.are_screened(limit) and not (for_pairs or for_neighbours):
        similar, disagreement = count_together(blocks, limit, n_kinds, flips=flips)
    else:
        if for_pairs:
            similar = for_pairs.similar(blocks, limit, n_kinds)
        else:
            similar = count_similar(blocks, limit, n_kinds, work.pairs, flips=flips)
        disagreement = (for_neighbours.disagreement if for_neighbours else count_disagreement)(blocks, n_kinds)
    evidence = []
    if options.n_examples:
        evidence = find_evidence(snapshot, population, blocks, limit, options, for_pairs.block if for_pairs else None)
        notes += ["The evidence lists the closest pairs that a sampled row is in."] if for_pairs else []
    suggested = default_radius(blocks) if not similar.pairs.any() and population.rows > 1 else None
    return Neighbourhoods(radius, suggested, similar, disagreement, evidence, blocks.router, notes)


def _samples(
    blocks: Blocks, rows: int, work: WorkEstimate, options: IndividualOptions
) -> tuple[QuerySample | None, QuerySample | None, list[str]]:
    """Return the sample to estimate the pairs from, and the one for consistency; None for what is counted."""
    # Relabelling needs every row's count.
    pairs, neighbours = work.pairs > work.affordable and not options.relabel, work.neighbours > work.affordable
    if options.exact or not (pairs or neighbours):
        return None, None, []
    sample = QuerySample.draw(blocks, rows, 2 * work.pairs * pairs + work.neighbours * neighbours, options.seed)
    what = " and ".join(["the pairs"] * bool(pairs) + ["consistency"] * bool(neighbours))
    minutes = (work.pairs * pairs + work.neighbours * neighbours) / 60
    note = (
        f"Estimated from {sample.block.tree.size:,} sampled rows, each compared with the whole table: {what}. "
        f"--exact would take about {minutes:,.0f} minutes of one core."
    )
    return sample if pairs else None, sample if neighbours else None, [note]
