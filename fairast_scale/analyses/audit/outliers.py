"""Write the rows that lie furthest from what their controls predict: the files that an examiner reads first."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.output.write import write_table
from fairast_connectors.runtime.errors import InputError
from fairast_scale.aggregate.aggregation import Fold
from fairast_scale.aggregate.sample import held
from fairast_scale.aggregate.sums import take_rows
from fairast_scale.analyses.audit.controls.design import Design
from fairast_scale.analyses.audit.controls.fits import TableFit
from fairast_scale.analyses.audit.data import AuditData
from fairast_scale.arrays import Codes, Floats
from fairast_scale.stats.regression.fit import Regression


def write_outliers(data: AuditData, design: Design, fit: TableFit, reference: Codes, location: str) -> None:
    """Each prediction is for a member of the reference group, so what the group itself costs stays in the residual."""
    regression, most = fit.regression, data.options.outlier_rows
    if not isinstance(regression, Regression) or regression.settled[regression.shape.groups][reference].any():
        raise InputError(
            "The controls give no prediction for the reference group, so --outliers cannot be written. "
            "Run the audit without it to see why."
        )
    coefficients = regression.coefficients.copy()
    coefficients[regression.shape.groups] = coefficients[regression.shape.groups][reference]
    shown = list(dict.fromkeys([str(data.spec.id), *design.groups.columns, design.outcome.column, *design.columns]))
    rank = partial(_rank, design=design, fit=fit, coefficients=coefficients, most=most)
    rows = Fold(shown, rank, partial(_furthest, most=most)).run(data.snapshot, "Ranking residuals")
    write_table(held(rows), _unchanged, rows.column_names, location, source=data.table)


def _rank(rows: pa.Table, design: Design, fit: TableFit, coefficients: Floats, most: int) -> pa.Table:
    variables = fit.table.of(design.read(rows))
    predicted = variables.predictor(coefficients)
    predicted = predicted if design.amount else variables.logistic(predicted)
    residual = variables.y - predicted
    if design.amount:
        predicted = predicted + design.amount.fill
        predicted = np.exp(predicted) if design.amount.log else predicted
    at = np.flatnonzero(variables.people)
    if len(at) > most:
        distance = _distance(residual[at])
        at = at[distance >= np.partition(distance, -most)[-most]]
    kept = take_rows(rows, at)
    for name, values in (("predicted", predicted), ("residual", residual)):
        kept = kept.append_column(f"{name}_{design.outcome.column}", pa.array(values[at]))
    return _furthest([kept], most)


def _distance(residuals: Floats) -> Floats:
    """Rounded, so that equal rows tie in every source."""
    return np.abs(residuals).astype(np.float32).astype(np.float64)


def _furthest(tables: list[pa.Table], most: int) -> pa.Table:
    rows = pa.concat_tables(tables)
    keys = pa.table({"distance": _distance(rows.columns[-1].to_numpy()), "person": rows.columns[0].cast(pa.string())})
    return rows.take(pc.sort_indices(keys, [("distance", "descending"), ("person", "ascending")])[:most])


def _unchanged(rows: pa.Table) -> tuple[pa.Table, None]:
    return rows, None
