"""What is learnt about a table before any distance is taken: its roles, scaling, groups and outcomes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.columns import TableStats, summarise_table
from fairast_scale.aggregate.counts import count_cells
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.analyses.individual.quantiles import values_at
from fairast_scale.analyses.individual.space import Coder, Scaling, read_numbers
from fairast_scale.arrays import Codes, Floats
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.neighbors.points import Entries
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.roles import NUMERICAL, Roles
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import as_typed

MOST_GROUPS = 250
"""The largest groups are counted apart and the rest as one, since pairs are kept by two groups at once."""

FEW_VALUES = 20
"""A protected number with more values than this is grouped by its quartiles."""


@dataclass(frozen=True)
class People:
    """Reads any part of the table as entries. It is small, and travels with the tasks."""

    coder: Coder
    space: str
    outcome: Outcome
    groups: Groups | None
    slots: Codes
    """Where each group is counted. The slot after the largest groups' pools the rest."""

    @property
    def columns(self) -> list[str]:
        return [*self.coder.columns, self.outcome.column]

    @property
    def n_kinds(self) -> int:
        return 2 * (int(self.slots.max()) + 1)

    @property
    def n_numbers(self) -> int:
        return self.coder.n_numbers(self.space)

    def usable(self, rows: pa.Table) -> tuple[pa.Table, Codes]:
        """Return the rows that have an outcome, and their positions."""
        positions = np.flatnonzero(self.outcome.encode(rows) >= 0)
        return rows if len(positions) == len(rows) else rows.select(self.columns).take(positions), positions

    def entries(self, rows: pa.Table) -> tuple[Entries, Codes, Codes]:
        """Return the entries, the positions of the rows that have an outcome, and the entry of each."""
        rows, positions = self.usable(rows)
        kinds = self.outcome.encode(rows) + (2 * self.slots[self.groups.encode(rows)] if self.groups else 0)
        entries, entry = Entries.of(self.coder.project(self.coder.read(rows), self.space), kinds)
        return entries, positions, entry


@dataclass(frozen=True)
class Population:
    people: People
    census: TableStats
    roles: Roles
    counts: Codes
    """[slot, outcome] -> rows."""
    excluded: Mapping[str, int]
    notes: Sequence[str]

    @classmethod
    def survey(
        cls,
        table: Table,
        snapshot: Snapshot,
        columns: Sequence[str],
        spec: Spec,
        column: str,
        options: IndividualOptions,
    ) -> Population:
        """``column`` holds the outcome that is measured."""
        census = summarise_table(snapshot, spec, columns, [column])
        roles = Roles.assign(table, spec, census.columns, census.rows, {options.decision: "decision"})
        _require_features(roles)
        # Unlike a label to train on, one that is the same for everyone has a consistency.
        values = spec if options.decision else replace(spec, favorable_decision=(), unfavorable_decision=())
        levels, codes = census.cells.column(column)
        outcome = Outcome.of_decision(levels, values, has_blanks=sum(levels.rows) < census.rows)
        excluded = outcome.exclusions(codes, census.cells.rows, "decision" if options.decision else "label")

        scaling = _ranges(census, roles, spec, options.scaling or {})
        wide = [each for each in spec.protected if _has_many_values(each, census, roles)]
        quartiles = _add_quantiles(snapshot, census, spec, scaling, wide)
        grouping = replace(spec, bins={**spec.bins, **quartiles} or ())
        cells = count_cells(snapshot, [LevelReader.of(each, grouping) for each in (*spec.protected, column)])
        groups, group = Groups.of(cells, spec.protected) if spec.protected else (None, np.zeros(len(cells.keys), int))
        slots, counts = _count_slots(group, outcome.of_codes(cells.column(column)[1]), cells.rows)

        protected = {each.column: each for each in cells.levels[:-1] if each.column not in wide}
        protected |= {each: _levels(snapshot, each, spec) for each in wide if census.columns[each].unique <= MAX_LEVELS}
        for each, known in protected.items():
            scaling[each].setdefault("levels", list(known.values))
        coder = Coder(spec, scaling, frozenset(each for each in scaling if census.columns[each].numeric), protected)
        notes = [*table.notes, *cells.notes, *_notes(census, scaling, options.scaling, wide)]
        return cls(People(coder, options.space, outcome, groups, slots), census, roles, counts, excluded, notes)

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


def _has_many_values(column: str, census: TableStats, roles: Roles) -> bool:
    return roles.kinds[column] == NUMERICAL and census.columns[column].unique > FEW_VALUES


def _ranges(census: TableStats, roles: Roles, spec: Spec, kept: Scaling) -> dict[str, dict[str, Any]]:
    scaling: dict[str, dict[str, Any]] = {}
    for column in (*roles.features, *spec.protected):
        facts, scale = census.columns[column], dict(kept.get(column, {}))
        if column in spec.categorical or column in spec.bins:
            scale = {"levels": scale["levels"]} if "levels" in scale else {}
        elif column not in kept and roles.kinds[column] == NUMERICAL:
            scale = {"low": facts.low, "high": facts.high}
        if "low" in scale:
            scale.setdefault("median", None)
        scaling[column] = scale
    return scaling


def _add_quantiles(
    snapshot: Snapshot, census: TableStats, spec: Spec, scaling: dict[str, dict[str, Any]], wide: Sequence[str]
) -> dict[str, list[float]]:
    """Fill in the medians that missing values need, and return the quartiles of the ``wide`` columns."""
    facts = census.columns
    gaps = [
        each for each, scale in scaling.items() if "low" in scale and scale["median"] is None and facts[each].missing
    ]
    present = {column: census.rows - facts[column].missing for column in (*gaps, *wide)}
    middles = {column: [(column, (present[column] - 1) // 2), (column, present[column] // 2)] for column in gaps}
    quarters = {column: [(column, present[column] * part // 4) for part in (1, 2, 3)] for column in wide}
    ranges = {column: _finite_range(census, column) for column in present}
    ranks = [rank for each in (*middles.values(), *quarters.values()) for rank in each]
    found = values_at(snapshot, partial(_within_range, spec=spec, ranges=ranges), ranges, ranks)
    for column, (lower, upper) in middles.items():
        scaling[column]["median"] = found[lower] / 2 + found[upper] / 2
    kinds = {column: snapshot.schema.field(column).type for column in wide}
    return {column: [as_typed(found[rank], kinds[column]) for rank in each] for column, each in quarters.items()}


def _finite_range(census: TableStats, column: str) -> tuple[float, float]:
    facts = census.columns[column]
    return (facts.low, facts.high) if facts.low <= facts.high else (0.0, 0.0)


def _within_range(rows: pa.Table, column: str, spec: Spec, ranges: Mapping[str, tuple[float, float]]) -> Floats:
    return np.clip(read_numbers(rows, column, spec), *ranges[column])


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


def _notes(census: TableStats, scaling: Scaling, kept: Scaling | None, wide: Sequence[str]) -> list[str]:
    missing = {column: census.columns[column].missing for column, scale in scaling.items() if "low" in scale}
    subjects = {
        "Missing numbers took their column's median": [f"{each} ({n:,} rows)" for each, n in missing.items() if n],
        "Grouped by quartile, for want of --bins": wide,
        "Not in the given scaling, so scaled on this table": [each for each in scaling if kept and each not in kept],
        "In the given scaling, but not in use here": [each for each in kept or () if each not in scaling],
    }
    return [f"{subject}: {listing(columns)}." for subject, columns in subjects.items() if columns]
