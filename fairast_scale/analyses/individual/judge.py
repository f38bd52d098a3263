"""Turn the counts by kind into the result: the whole table, each group, and the pairs within and across groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fairast_connectors.runtime.locations import Location
from fairast_connectors.table import Table
from fairast_scale.analyses.individual.aggregate.counting import Disagreement, SimilarPairs
from fairast_scale.analyses.individual.aggregate.losses import fairness_loss
from fairast_scale.analyses.individual.aggregate.measure import Neighbourhoods
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.analyses.individual.plan.population import MOST_GROUPS, EntryReader, Population
from fairast_scale.analyses.individual.result import GroupFairness, GroupPair, IndividualFairness, Pairs, Share, Values
from fairast_scale.arrays import Codes, Flags, divide
from fairast_scale.schema.spec import Spec

MOST_GROUP_PAIRS = 500


def judge(
    table: Table, population: Population, found: Neighbourhoods, sides: Flags | None, options: IndividualOptions
) -> IndividualFairness:
    reader, rows = population.reader, population.rows
    by_group = _ByGroup(population, found.similar, found.disagreement)
    pairs, relabelled = by_group.overall(), int(found.similar.changed.sum())
    intervals = {**found.similar.intervals, **found.disagreement.intervals}
    notes = [*population.notes, *found.notes, *by_group.notes()]
    fairness, sampled_pairs = fairness_loss(reader.profiles, population.sample)
    if sampled_pairs < rows * (rows - 1) // 2 * (1 - 1e-9):
        notes.append(f"The fairness loss is the mean over a sample of {sampled_pairs:,} pairs.")
    written = options.relabel and Location.of(options.relabel).url
    return IndividualFairness(
        source=table.name,
        rows=population.stats.rows,
        rows_used=rows,
        excluded=population.excluded,
        notes=tuple(notes),
        settings={**reader.profiles.spec.to_dict(), **options.to_dict(), "relabel": written},
        outcome=reader.outcome.column,
        space=options.space,
        radius=found.radius,
        exact=not intervals,
        pairs=pairs,
        indfair=pairs.indfair,
        consistency=by_group.consistency(),
        relabelled=relabelled,
        losses={"fairness": fairness, "utility": relabelled / rows, "total": fairness + relabelled / rows},
        intervals=intervals,
        suggested_radius=found.suggested_radius,
        within_groups=by_group.within_groups(),
        across_groups=by_group.across_groups(),
        favored_side=by_group.favored_side(sides),
        groups=tuple(by_group.groups()),
        group_pairs=tuple(by_group.group_pairs()),
        identifier=population.identifier,
        evidence=tuple(found.evidence),
        features=tuple(population.roles.features),
        left_out=population.roles.left_out,
        scaling=reader.profiles.scaling,
    )


@dataclass(frozen=True)
class _ByGroup:
    population: Population
    similar: SimilarPairs
    disagreement: Disagreement

    @property
    def _pairs(self) -> Codes:
        """[group, group, the first's outcome, the second's] -> ordered pairs."""
        n = len(self.population.counts)
        return self.similar.pairs.reshape(n, 2, n, 2).transpose(0, 2, 1, 3)

    @property
    def _within(self) -> Codes:
        return np.asarray(np.einsum("ggab->gab", self._pairs))

    def overall(self) -> Pairs:
        return _unordered(self._pairs.sum(axis=(0, 1)))

    def within_groups(self) -> Share:
        return _share(_unordered(self._within[:MOST_GROUPS].sum(axis=0)))

    def across_groups(self) -> Share:
        return _share(_unordered(self._pairs.sum(axis=(0, 1)) - self._within.sum(axis=0)))

    def consistency(self, kinds: slice = slice(None)) -> float:
        return 1 - float(divide(self.disagreement.total[kinds].sum(), self.disagreement.rows[kinds].sum()))

    def groups(self) -> list[GroupFairness]:
        sizes, within = self.population.counts.sum(axis=1), self._within
        across, listed = self._pairs.sum(axis=1) - within, []
        for slot in np.flatnonzero(sizes).tolist() if self.population.reader.groups else ():
            pairs = _unordered(within[slot] + across[slot] + across[slot].T)
            listed.append(
                GroupFairness(
                    values=self._values(slot),
                    rows=int(sizes[slot]),
                    pairs=pairs,
                    indfair=pairs.indfair,
                    consistency=self.consistency(slice(2 * slot, 2 * slot + 2)),
                    favored=int(across[slot, 1, 0]),
                    disfavored=int(across[slot, 0, 1]),
                    relabelled_favorable=int(self.similar.changed[2 * slot]),
                    relabelled_unfavorable=int(self.similar.changed[2 * slot + 1]),
                )
            )
        return listed

    def group_pairs(self) -> list[GroupPair]:
        if not self.population.reader.groups:
            return []
        counts = self._pairs
        ones, others = np.nonzero(np.triu(counts.sum(axis=(2, 3))))
        mixed = counts[ones, others, 1, 0] + counts[ones, others, 0, 1] * (ones != others)
        order = np.argsort(-mixed, kind="stable")[:MOST_GROUP_PAIRS]
        return [self._group_pair(int(ones[at]), int(others[at])) for at in order]

    def favored_side(self, sides: Flags | None) -> dict[str, int] | None:
        if sides is None:
            return None
        mixed = self._pairs[np.ix_(*map(np.flatnonzero, sides))].sum(axis=(0, 1))
        return {"privileged": int(mixed[1, 0]), "unprivileged": int(mixed[0, 1])}

    def notes(self) -> list[str]:
        notes = []
        if pooled := int((self.population.reader.slots == MOST_GROUPS).sum()):
            notes.append(
                f"The {pooled:,} smallest groups are counted as one. Pairs of two of their members are in the totals, "
                "but are listed as neither within nor across groups."
            )
        if np.count_nonzero(np.triu(self._pairs.sum(axis=(2, 3)))) > MOST_GROUP_PAIRS:
            notes.append(f"Only the {MOST_GROUP_PAIRS} pairs of groups with the most mixed pairs are listed.")
        return notes

    def _group_pair(self, one: int, other: int) -> GroupPair:
        counts, apart = self._pairs[one, other], one != other
        pairs = _unordered(counts + counts.T if apart else counts)
        return GroupPair(
            first=self._values(one),
            second=self._values(other),
            pairs=pairs,
            indfair=pairs.indfair,
            first_favored=int(counts[1, 0]) if apart else None,
            second_favored=int(counts[0, 1]) if apart else None,
        )

    def _values(self, slot: int) -> Values:
        reader = self.population.reader
        return (
            reader.groups.values(int((reader.slots == slot).argmax())) if reader.groups and slot < MOST_GROUPS else None
        )


def named_sides(reader: EntryReader, spec: Spec) -> Flags | None:
    """Mark the privileged slots and the unprivileged ones, if the user named either."""
    if not reader.groups or not (spec.privileged or spec.unprivileged):
        return None
    sides = reader.groups.named_sides(spec, reader.groups.known)
    return np.array([side[reader.slots < MOST_GROUPS] for side in sides])


def _unordered(ordered: Codes) -> Pairs:
    """Halve a symmetric [outcome, outcome] table."""
    return Pairs(
        both_favorable=int(ordered[1, 1] // 2), both_unfavorable=int(ordered[0, 0] // 2), mixed=int(ordered[1, 0])
    )


def _share(pairs: Pairs) -> Share:
    return Share(pairs=pairs, indfair=pairs.indfair)
