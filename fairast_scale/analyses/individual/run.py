"""Measure a table's individual fairness: survey it, deal it into blocks, count, and report."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from fairast_connectors.output.write import check_writable
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.locations import Location
from fairast_connectors.table import Snapshot, Table
from fairast_scale.analyses.individual.blocks import Blocks
from fairast_scale.analyses.individual.breakdown import Breakdown, named_sides
from fairast_scale.analyses.individual.counting import Disagreement, Similar, count_disagreement, count_similar
from fairast_scale.analyses.individual.estimate import Sample, Work
from fairast_scale.analyses.individual.evidence import closest_entries, identify
from fairast_scale.analyses.individual.losses import fairness_loss
from fairast_scale.analyses.individual.options import TRANSFORMED, IndividualOptions
from fairast_scale.analyses.individual.people import Population
from fairast_scale.analyses.individual.preview import Preview
from fairast_scale.analyses.individual.relabel import write_relabelled
from fairast_scale.analyses.individual.result import ClosePair, IndividualFairness, Person
from fairast_scale.analyses.individual.search import default_radius
from fairast_scale.neighbors.points import Entries, limit_of
from fairast_scale.schema.roles import columns_in_use
from fairast_scale.schema.spec import Spec


def measure_table(table: Table, spec: Spec, options: IndividualOptions) -> IndividualFairness:
    outcome = options.decision or spec.label
    if outcome is None:
        raise InputError(
            "Name the outcome column with --label or --decision, and its favourable value with --favorable."
        )
    if outcome in spec.protected:
        raise InputError(f"Column {outcome!r} cannot be both the decision and a protected column.")
    if options.space == TRANSFORMED and not spec.protected:
        raise InputError("The transformed space multiplies by the protected values. Name a column with --protected.")
    if options.relabel:
        check_writable(options.relabel, table)
    columns = columns_in_use(table, spec, [options.decision])

    def work(snapshot: Snapshot) -> IndividualFairness:
        population = Population.survey(table, snapshot, columns, spec, outcome, options)
        return _Run(table, snapshot, spec, options, population).measure()

    return table.scan(table.columns if options.relabel else columns, work)


@dataclass
class _Run:
    table: Table
    snapshot: Snapshot
    spec: Spec
    options: IndividualOptions
    population: Population
    notes: list[str] = field(default_factory=list)

    def measure(self) -> IndividualFairness:
        population, people, options = self.population, self.population.people, self.options
        sides, identifier = named_sides(people, self.spec), self._identifier()
        preview = Preview.take(self.snapshot, people)
        blocks = Blocks.deal(self.snapshot, people, preview, population.rows)
        radius = default_radius(blocks) if options.radius is None else options.radius
        limit = limit_of(radius)
        work = Work.of(blocks, limit)
        pair_sample, neighbour_sample = self._samples(blocks, work)
        similar = self._similar(blocks, limit, work, pair_sample)
        breakdown = Breakdown(population, similar, self._disagreement(blocks, neighbour_sample))
        pairs, relabelled = breakdown.overall(), int(similar.changed.sum())
        evidence = self._evidence(blocks, limit, pair_sample, identifier) if options.evidence else []
        losses = self._losses(preview.profiles, relabelled)
        suggested = default_radius(blocks) if not pairs.total and population.rows > 1 else None
        if options.relabel:
            write_relabelled(self.table, self.snapshot, people, blocks.router, similar, options.relabel)
        return IndividualFairness(
            source=self.table.name,
            rows=population.census.rows,
            rows_used=population.rows,
            excluded=population.excluded,
            notes=(*population.notes, *preview.notes, *self.notes, *breakdown.notes()),
            settings=self._settings(),
            outcome=people.outcome.column,
            space=options.space,
            radius=radius,
            exact=pair_sample is None and neighbour_sample is None,
            pairs=pairs,
            indfair=pairs.indfair,
            consistency=breakdown.consistency(),
            relabelled=relabelled,
            losses=losses,
            intervals={**similar.intervals, **breakdown.disagreement.intervals},
            suggested_radius=suggested,
            within_groups=breakdown.within_groups(),
            across_groups=breakdown.across_groups(),
            favored_side=breakdown.favored_side(sides),
            groups=tuple(breakdown.groups()),
            group_pairs=tuple(breakdown.group_pairs()),
            identifier=identifier,
            evidence=tuple(evidence),
            features=tuple(population.roles.features),
            left_out=population.roles.left_out,
            scaling=people.coder.scaling,
        )

    def _identifier(self) -> str | None:
        identifier = next(iter(self.population.roles.identifiers), None)
        if self.options.evidence and identifier is None and not self.table.ordered:
            raise InputError(
                "--evidence names rows, but this table has no identifier and no fixed order. Pass --id COL."
            )
        return identifier

    def _samples(self, blocks: Blocks, work: Work) -> tuple[Sample | None, Sample | None]:
        """Return the sample to estimate the pairs from, and the one for consistency; None for what is counted."""
        # Relabelling needs every row's count.
        pairs, neighbours = work.pairs > work.affordable and not self.options.relabel, work.neighbours > work.affordable
        if self.options.exact or not (pairs or neighbours):
            return None, None
        seconds = 2 * work.pairs * pairs + work.neighbours * neighbours
        sample = Sample.draw(blocks, self.population.rows, seconds, self.options.seed)
        what = " and ".join(["the pairs"] * bool(pairs) + ["consistency"] * bool(neighbours))
        minutes = (work.pairs * pairs + work.neighbours * neighbours) / 60
        self.notes.append(
            f"Estimated from {sample.block.tree.size:,} sampled rows, each compared with the whole table: {what}. "
            f"--exact would take about {minutes:,.0f} minutes of one core."
        )
        return sample if pairs else None, sample if neighbours else None

    def _similar(self, blocks: Blocks, limit: float, work: Work, sample: Sample | None) -> Similar:
        n_kinds = self.population.people.n_kinds
        if sample:
            return sample.similar(blocks, limit, n_kinds)
        return count_similar(blocks, limit, n_kinds, work.pairs, flips=bool(self.options.relabel))

    def _disagreement(self, blocks: Blocks, sample: Sample | None) -> Disagreement:
        n_kinds = self.population.people.n_kinds
        return sample.disagreement(blocks, n_kinds) if sample else count_disagreement(blocks, n_kinds)

    def _evidence(self, blocks: Blocks, limit: float, sample: Sample | None, identifier: str | None) -> list[ClosePair]:
        most, groups = self.options.evidence, self.population.people.groups
        if sample:
            self.notes.append("The evidence lists the closest pairs that a sampled row is in.")

        def person(name: Any, group: int) -> Person:
            return Person(id=name, group=groups.values(group) if groups else {})

        found = closest_entries(blocks, limit, most, sample.block if sample else None)
        return [
            ClosePair(distance=distance, favorable=person(*good), unfavorable=person(*bad))
            for distance, good, bad in identify(self.snapshot, self.population, found, identifier, most)
        ]

    def _losses(self, profiles: Entries, relabelled: int) -> dict[str, float]:
        rows = self.population.rows
        fairness, pairs = fairness_loss(self.population.people.coder, profiles)
        if pairs < rows * (rows - 1) // 2 * (1 - 1e-9):
            self.notes.append(f"The fairness loss is the mean over a sample of {pairs:,} pairs.")
        return {"fairness": fairness, "utility": relabelled / rows, "total": fairness + relabelled / rows}

    def _settings(self) -> dict[str, Any]:
        written = self.options.relabel and Location.of(self.options.relabel).url
        return {**self.spec.to_dict(), **self.options.to_dict(), "relabel": written}
