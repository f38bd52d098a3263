"""What is learnt about a table before any distance is taken: its roles, scaling, groups and outcomes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest
from math import prod

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.columns import TableStats, summarise_table
from fairast_scale.aggregate.counts import count_cells
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.analyses.individual.plan.outcome import outcome_reader, read_outcome
from fairast_scale.analyses.individual.plan.scaling import (
    add_quantiles,
    draw_sample,
    first_scales,
    narrow_scales,
    sample_size,
)
from fairast_scale.analyses.individual.plan.space import ProfileReader, Scaling
from fairast_scale.arrays import Codes
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.neighbors.metric import Metric
from fairast_scale.neighbors.points import Entries
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.roles import NUMERICAL, Roles
from fairast_scale.schema.spec import Spec

MOST_GROUPS = 250
"""The largest groups are counted apart and the rest as one, since pairs are kept by two groups at once."""

FEW_VALUES = 20
"""A protected number with more values than this is grouped by its quartiles."""

MANY_LEVELS, MOST_CASE_COLUMNS = 200, 3
"""A category of more levels than this doubles the trees, one for the pairs that share a level and one for the rest."""
CROWD = 50
"""Unless so many rows agree in all categories, on average, that the nearest are found among them."""


@dataclass(frozen=True)
class EntryReader:
    """Reads any part of the table as entries. It is small, and travels with the tasks."""

    profiles: ProfileReader
    space: str
    outcome: Outcome
    groups: Groups | None
    slots: Codes
    """Where each group is counted. The slot after the largest groups' pools the rest."""

    @property
    def columns(self) -> list[str]:
        return [*self.profiles.columns, self.outcome.column]

    @property
    def n_kinds(self) -> int:
        return 2 * (int(self.slots.max()) + 1)

    def entries(self, rows: pa.Table) -> tuple[Entries, Codes, Codes]:
        """Return the entries, the positions of the rows that have an outcome, and the entry of each."""
        positions = np.flatnonzero(self.outcome.encode(rows) >= 0)
        if len(positions) < len(rows):
            rows = rows.select(self.columns).take(positions)
        kinds = self.outcome.encode(rows) + (2 * self.slots[self.groups.encode(rows)] if self.groups else 0)
        entries, entry = Entries.of(self.profiles.project(self.profiles.read(rows), self.space), kinds)
        return entries, positions, entry


@dataclass(frozen=True)
class Population:
    reader: EntryReader
    stats: TableStats
    roles: Roles
    counts: Codes
    """[slot, outcome] -> rows."""
    sample: Entries
    """The profiles of a sample of distinct rows, each with all of its rows."""
    distinct_rows: int
    """An upper bound."""
    excluded: Mapping[str, int]
    notes: Sequence[str]

    @classmethod
    def of(
        cls, table: Table, snapshot: Snapshot, columns: Sequence[str], spec: Spec, options: IndividualOptions
    ) -> Population:
        measured = outcome_reader(spec, options)
        stats = summarise_table(snapshot, spec, columns, [measured], exact=False)
        named = {options.decision: "decision", options.score: "score"}
        roles = Roles.assign(table, spec, stats.columns, stats.rows, named)
        _require_features(roles)
        outcome, excluded = read_outcome(snapshot, stats, spec, options)

        kept = options.scaling or {}
        scaling = first_scales(stats, roles, spec, kept)
        drawn, infinite = draw_sample(snapshot, spec, scaling, outcome)
        wild = narrow_scales(snapshot, spec, scaling, drawn, kept)
        wide = [each for each in spec.protected if _has_many_values(each, stats, roles)]
        quartiles = add_quantiles(snapshot, stats, spec, scaling, wide)
        grouping = replace(spec, bins={**spec.bins, **quartiles} or ())
        cells = count_cells(snapshot, [*(LevelReader.of(each, grouping) for each in spec.protected), measured])
        groups, group = Groups.of(cells, spec.protected) if spec.protected else (None, np.zeros(len(cells.keys), int))
        slots, counts = _count_slots(group, outcome.of_codes(cells.column(outcome.column)[1]), cells.rows)

        protected = {each.column: each for each in cells.levels[:-1] if each.column not in wide}
        protected |= {each: _levels(snapshot, each, spec) for each in wide if stats.columns[each].unique <= MAX_LEVELS}
        for each, known in protected.items():
            scaling[each].setdefault("levels", list(known.values))
        numeric = frozenset(each for each in scaling if stats.columns[each].numeric)
        reader = EntryReader(ProfileReader(spec, scaling, numeric, protected), options.space, outcome, groups, slots)
        sample, _ = Entries.of(np.ascontiguousarray(reader.profiles.read(drawn.rows)), weights=drawn.copies)
        distinct_rows = len(sample) if len(drawn.rows) < sample_size(len(scaling)) else int(counts.sum())
        notes = [*table.notes, *stats.notes, *cells.notes, *_notes(stats, scaling, kept, wide, infinite, wild)]
        return cls(reader, stats, roles, counts, sample, distinct_rows, excluded, notes)

    @cached_property
    def metrics(self) -> list[Metric]:
        """One for each set of blocks. Every pair of rows has its distance under one of them."""
        profiles, space = self.reader.profiles, self.reader.space
        metric, columns = profiles.metric(space), profiles.columns_of(space)
        binned = profiles.spec.bins
        levels = {at: self.stats.columns[name].unique for at, name in enumerate(columns) if name not in binned}
        many = [at for at in levels if at >= metric.n_numbers and levels[at] > MANY_LEVELS]
        few = [at for at in range(metric.n_numbers, len(columns)) if at not in many]
        combinations = len(Entries.of(profiles.project(self.sample.points, space)[:, few].copy())[0]) if many else 0
        if combinations * prod(levels[at] for at in many) * CROWD < self.rows:
            return [metric]
        return metric.cases(nlargest(MOST_CASE_COLUMNS, many, key=levels.__getitem__))

    @property
    def identifier(self) -> str | None:
        return next(iter(self.roles.identifiers), None)

    @property
    def rows(self) -> int:
        return int(self.counts.sum())


def _require_features(roles: Roles) -> None:
    if not roles.features:
        left_out = listing(f"{column} ({why})" for column, why in roles.left_out.items())
        raise InputError(
            "The table has no usable feature to tell who is similar: the outcome and the protected columns are none."
            + (
                f" Left out: {left_out}. Keep one with --feature."
                if left_out
                else " Add a column that describes people."
            )
        )


def _has_many_values(column: str, stats: TableStats, roles: Roles) -> bool:
    return roles.kinds[column] == NUMERICAL and stats.columns[column].unique > FEW_VALUES


def _levels(snapshot: Snapshot, column: str, spec: Spec) -> Levels:
    return count_cells(snapshot, [LevelReader.of(column, spec)]).levels[0]


def _count_slots(group: Codes, meaning: Codes, rows: Codes) -> tuple[Codes, Codes]:
    """Return each group's slot, and the rows by slot and outcome, from a count table."""
    usable = meaning >= 0
    sizes = np.bincount(group, rows * usable)
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
    slots = np.full(len(sizes), MOST_GROUPS)
    slots[largest] = np.arange(len(largest))
    counts = np.zeros((slots.max() + 1, 2), np.int64)
    np.add.at(counts, (slots[group[usable]], meaning[usable]), rows[usable])
    return slots, counts


def _notes(
    stats: TableStats,
    scaling: Scaling,
    kept: Scaling,
    wide: Sequence[str],
    infinite: Mapping[str, int],
    wild: Mapping[str, int],
) -> list[str]:
    def counted(rows: Mapping[str, int]) -> list[str]:
        return [f"{column} ({n:,} row{'s' * (n > 1)})" for column, n in rows.items() if n]

    missing = {column: stats.columns[column].missing for column, scale in scaling.items() if "low" in scale}
    subjects = {
        "Missing numbers took their column's median": counted(missing),
        "Infinite numbers took the ends of their column's range": counted(infinite),
        "Values far from all others in their column did not set its scale": counted(wild),
        "Grouped by quartile, for want of --bins": wide,
        "Not in the given scaling, so scaled on this table": [each for each in scaling if kept and each not in kept],
        "In the given scaling, but not in use here": [each for each in kept if each not in scaling],
    }
    return [f"{subject}: {listing(columns)}." for subject, columns in subjects.items() if columns]
