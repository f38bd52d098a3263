"""Where a bias hides: the proxies of each protected column, and the worst-treated subgroups, from a sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.table import Table
from fairast_scale.aggregate.columns import TableStats, summarise_table
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.aggregate.sample import held
from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.audit.result import Proxy
from fairast_scale.analyses.audit.search.conditions import Coded, Conditions
from fairast_scale.analyses.audit.search.subgroups import SubgroupSearch
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.arrays import Flags, Floats
from fairast_scale.schema.features import Feature
from fairast_scale.schema.hashing import hash_identifiers, uniform
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.outcomes import FAVORABLE
from fairast_scale.schema.roles import NUMERICAL, Roles
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.proxies import proxy_strength

LEAST_ROWS = 100
SAMPLE_CELLS = 5_000_000
MOST_PROXIES = 10

_HALVES = 1
"""The purpose of the draw that splits the sample."""


@dataclass(frozen=True)
class SearchSample:
    rows: pa.Table
    """One for each person."""
    roles: Roles
    features: Sequence[Feature]

    @classmethod
    def of(cls, table: Table, rows: pa.Table, spec: Spec, options: AuditOptions) -> SearchSample | None:
        """Return None if the rows are too few to search."""
        if (weighting := Weighting.of(spec, options)).counted:
            rows = _as_people(rows, weighting.read(rows), options.search_rows, options.seed)
        if len(rows) < LEAST_ROWS:
            return None
        summary = summarise_table(held(rows), spec, rows.column_names, spec.protected[:1])
        outcomes = {
            options.decision: "decision",
            options.score: "score",
            options.weight: "weight",
            options.count: "count",
        }
        roles = Roles.assign(table, spec, summary.columns, summary.rows, outcomes)
        return cls(rows, roles, [_feature(column, spec, roles, summary) for column in roles.features])


def search(sample: SearchSample, spec: Spec, options: AuditOptions, counts: Counts) -> dict[str, Any]:
    """Return the fields of `Audit` that the searches fill."""
    rows, weighting = sample.rows, Weighting.of(spec, options)
    protected = [Coded.of_levels(rows, counts.cells.column(column)[0]) for column in spec.protected]
    features = [Coded.of_feature(rows, feature) for feature in sample.features]
    decision, weights = counts.decision.encode(rows), weighting.read(rows) if weighting.sampled else None
    usable = (decision >= 0) & (weights is None or weights > 0)
    halves = _first_half(rows, spec.id, options.seed)
    copies = Identifier.of(spec.id, spec).copies(rows) if spec.id else np.ones(len(rows), np.int64)
    conditions = Conditions([*protected, *features], decision == FAVORABLE)
    searching = SubgroupSearch(conditions, len(protected), weights, halves, copies)
    subgroups = searching.run(usable, "selection_rate", options.limits)
    if counts.label and counts.total.well_labelled.all():
        subgroups += searching.run(usable & (counts.label.encode(rows) == FAVORABLE), "tpr", options.limits)
    return {
        "searched_rows": len(rows),
        "proxies": [proxy for each in protected for proxy in _proxies(each, features)],
        "subgroups": subgroups,
        "features": sample.roles.features,
        "left_out": sample.roles.left_out,
    }


def _as_people(rows: pa.Table, people: Floats, most: int, seed: int) -> pa.Table:
    """Draw from rows of counts a sample that has one row for each person."""
    ends = np.cumsum(people.astype(np.int64))
    chosen = np.random.default_rng(seed).choice(
        ends[-1], min(most, SAMPLE_CELLS // rows.num_columns, ends[-1]), replace=False
    )
    return rows.take(np.searchsorted(ends, np.sort(chosen), side="right"))


def _feature(column: str, spec: Spec, roles: Roles, summary: TableStats) -> Feature:
    return Feature(LevelReader.of(column, spec), roles.kinds[column] == NUMERICAL, summary.columns[column].numeric)


def _first_half(rows: pa.Table, identifier: str | None, seed: int) -> Flags:
    """Split the sample in two, keeping all the rows of one person together."""
    keys = np.arange(len(rows), dtype=np.uint64)
    people = hash_identifiers(rows, identifier, lambda: keys) if identifier else keys
    return uniform(people, seed, _HALVES) < 0.5


def _proxies(protected: Coded, features: Sequence[Coded]) -> list[Proxy]:
    known = slice(None) if protected.known.all() else np.flatnonzero(protected.known)
    groups = protected.codes[known].astype(np.intp)
    if np.count_nonzero(np.bincount(groups)) < 2:
        return []
    strengths = {each.column: proxy_strength(each.codes[known], groups) for each in features}
    ranked = sorted(strengths, key=lambda name: -strengths[name])
    return [Proxy(protected=protected.column, feature=name, strength=strengths[name]) for name in ranked[:MOST_PROXIES]]
