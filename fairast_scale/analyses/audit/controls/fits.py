"""Fit the regression of every table of an audit, all in the same passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.table import PART_ROWS, Snapshot
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.aggregate.sample import held
from fairast_scale.analyses.audit.controls.design import Design, TableDesign
from fairast_scale.analyses.audit.controls.passes import DesignSums, clustered
from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.arrays import Floats
from fairast_scale.stats.regression.design import Request
from fairast_scale.stats.regression.fit import NOT_CONVERGED, Regression, Steps, in_step
from fairast_scale.stats.regression.linear import Decomposition, decompose, least_squares
from fairast_scale.stats.regression.logistic import logistic, starting_point

MOST_GROUPS = 1_000
MOST_ENTRIES = 30_000_000
"""A regression's terms, or with repeated identifiers a part's rows, times its estimates."""
FEW_ROWS = 2_000_000
"""Up to here, a further pass costs little, so Newton's method runs to the last digit."""


@dataclass(frozen=True)
class TableFit:
    table: TableDesign
    regression: Regression | str
    """Or why there is none."""
    raw_gaps: Floats
    explained: dict[str, Floats]
    """For each control, the part of each group's raw gap."""
    aliased: Sequence[str]
    """The controls that add nothing to the others."""


def fit_tables(
    snapshot: Snapshot,
    design: Design,
    groupings: Sequence[Grouping],
    rows: int,
    sample: pa.Table | None,
    person: Identifier | None,
) -> list[TableFit]:
    """``person`` is given where identifiers repeat. A logistic fit starts from the ``sample``."""
    tables = [TableDesign(design.shape(each.comparisons.slice), each.coarser) for each in groupings]
    for table, grouping in zip(tables, groupings, strict=True):
        _check_size(table, grouping, max(len(table.shape), min(rows, PART_ROWS) if person else 0), design)
    shapes = [(table.shape, grouping.comparisons.reference) for table, grouping in zip(tables, groupings, strict=True)]
    if sample is None:
        fitted = _run(snapshot, design, tables, [least_squares(*each) for each in shapes])
        results = [(each, each) if each == NOT_CONVERGED else each for each in fitted]
    else:
        starts = _run(held(sample), design, tables, [starting_point(table.shape) for table in tables])
        snapshot = held(sample) if len(sample) == rows else snapshot
        tolerance = 1e-19 if rows <= FEW_ROWS else 1e-14
        fits: list[Steps[Any]] = [decompose(*each) for each in shapes]
        for table, start in zip(tables, starts, strict=True):
            fits.append(
                logistic(table.shape, np.zeros(len(table.shape)) if isinstance(start, str) else start, tolerance)
            )
        fitted = _run(snapshot, design, tables * 2, fits)
        results = list(zip(fitted[: len(tables)], fitted[len(tables) :], strict=True))
    found = [_table_fit(design, table, *result) for table, result in zip(tables, results, strict=True)]
    for at, fit in enumerate(found):
        if person and isinstance(fit.regression, Regression):
            found[at] = replace(fit, regression=clustered(snapshot, design, fit.table, fit.regression, person))
    return found


def _check_size(table: TableDesign, grouping: Grouping, entries: int, design: Design) -> None:
    most = min(MOST_GROUPS, MOST_ENTRIES // (entries * (1 if design.amount else 2)))
    if len(table.shape.slices) > most:
        raise InputError(
            f"With these controls a table may have {most:,} groups, but {listing(grouping.groups.columns)} form "
            f"{len(table.shape.slices):,}. Name fewer --protected or --by columns, or make one a --control."
        )


def _run(snapshot: Snapshot, design: Design, tables: Sequence[TableDesign], fits: Sequence[Steps[Any]]) -> list[Any]:
    def one_pass(requests: dict[int, Request]) -> dict[int, Any]:
        sums = DesignSums(design, {at: (tables[at], request) for at, request in requests.items()})
        return sums.run(snapshot, "Fitting controls")

    return in_step(fits, one_pass)


def _table_fit(
    design: Design, table: TableDesign, parts: Decomposition | str, regression: Regression | str
) -> TableFit:
    terms, undefined = design.terms(table.shape), np.full(len(table.shape.slices), np.nan)
    if isinstance(parts, str):
        return TableFit(table, parts, undefined, dict.fromkeys(terms, undefined), ())
    explained = {column: parts.explained_by(at) for column, at in terms.items()}
    aliased = [column for column, at in terms.items() if parts.equations.aliased[at].all()]
    return TableFit(table, regression, parts.gaps, explained, aliased)


def describe(design: Design, fits: Sequence[TableFit], person: Identifier | None) -> list[str]:
    """Return the notes on the regressions."""
    model = "a logistic regression" if not design.amount else "least squares" + " on logarithms" * design.amount.log
    alike: dict[str, list[str]] = {}
    for control in design.controls:
        alike.setdefault(control.describe(), []).append(control.column)
    entered = "; ".join(f"{', '.join(columns)} {how}" for how, columns in alike.items())
    errors = f"clustered by {person.column!r}" if person else "robust"
    notes = [f"Like-for-like gaps come from {model}, with {errors} standard errors. Controls: {entered}."]
    if aliased := fits[0].aliased:
        notes.append(f"Dropped as constant, or as determined by other controls: {listing(aliased)}.")
    if isinstance(first := fits[0].regression, Regression):
        for column, at in design.terms(first.shape).items():
            if settled := np.count_nonzero(first.settled[at]):
                notes.append(
                    f"In {settled:,} of the levels of {column!r} everyone has the same outcome, so they say nothing "
                    "of a like-for-like gap."
                )
    return notes
