"""Where a bias hides: the proxies of each protected column, and the worst-treated subgroups, from a sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.columns import TableStats, summarise_table
from fairast_scale.aggregate.counts import number_in, read_weights
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.aggregate.sample import held, sample_rows
from fairast_scale.aggregate.sums import null_as_zero
from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.analyses.audit.options import IMPACT_RATIO, AuditOptions
from fairast_scale.analyses.audit.result import Proxy, Subgroup
from fairast_scale.analyses.audit.search.conditions import Coded
from fairast_scale.analyses.audit.search.subgroups import SubgroupSearch
from fairast_scale.arrays import Flags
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


def search(
    table: Table, snapshot: Snapshot, spec: Spec, options: AuditOptions, counts: Counts
) -> tuple[dict[str, Any], list[str]]:
    """Return the fields of `Audit` that the searches fill, and notes."""
    total = int(counts.cells.rows.sum())
    if total < LEAST_ROWS:
        return {}, [f"Proxies and subgroups were not searched for, as that takes {LEAST_ROWS} rows."]
    size = min(options.search_rows, SAMPLE_CELLS // len(snapshot.schema))
    rows = sample_rows(table, snapshot, total, size, options.seed)
    summary = summarise_table(held(rows), spec, rows.column_names, spec.protected[:1])
    outcomes = {options.decision: "decision", options.score: "score", options.weight: "weight"}
    roles = Roles.assign(table, spec, summary.columns, summary.rows, outcomes)
    protected = [Coded.of_levels(rows, counts.cells.column(column)[0]) for column in spec.protected]
    features = [Coded.of_feature(rows, _feature(column, spec, roles, summary)) for column in roles.features]
    decision = counts.decision.encode(rows)
    weights = (
        null_as_zero(read_weights(rows, number_in(options.weight, spec))) if options.weight else np.ones(len(rows))
    )
    usable = (decision >= 0) & (weights > 0)
    halves = _first_half(rows, spec.id, options.seed)
    copies = Identifier.of(spec.id, spec).copies(rows) if spec.id else np.ones(len(rows), np.int64)
    searching = SubgroupSearch(protected, features, decision == FAVORABLE, weights, halves, copies)
    subgroups: list[Subgroup] = searching.run(usable, "selection_rate", options.limits[IMPACT_RATIO])
    if counts.label and counts.total.well_labelled.all():
        subgroups += searching.run(usable & (counts.label.encode(rows) == FAVORABLE), "tpr", options.limits["tpr"])
    found = {
        "searched_rows": len(rows),
        "proxies": [proxy for each in protected for proxy in _proxies(each, features)],
        "subgroups": subgroups,
        "features": roles.features,
        "left_out": roles.left_out,
    }
    sampled = f"Proxies and subgroups come from a sample of {len(rows):,} rows. --no-search skips drawing it."
    return found, [sampled] if len(rows) < total else []


def _feature(column: str, spec: Spec, roles: Roles, summary: TableStats) -> Feature:
    return Feature(LevelReader.of(column, spec), roles.kinds[column] == NUMERICAL, summary.columns[column].numeric)


def _first_half(rows: pa.Table, identifier: str | None, seed: int) -> Flags:
    """Split the sample in two, keeping all the rows of one person together."""
    keys = np.arange(len(rows), dtype=np.uint64)
    people = hash_identifiers(rows, identifier, lambda: keys) if identifier else keys
    return uniform(people, seed, _HALVES) < 0.5


def _proxies(protected: Coded, features: Sequence[Coded]) -> list[Proxy]:
    known = protected.codes < len(protected.values)
    if len(np.unique(protected.codes[known])) < 2:
        return []
    strengths = {each.column: proxy_strength(each.codes[known], protected.codes[known]) for each in features}
    ranked = sorted(strengths, key=lambda name: -strengths[name])
    return [Proxy(protected=protected.column, feature=name, strength=strengths[name]) for name in ranked[:MOST_PROXIES]]
