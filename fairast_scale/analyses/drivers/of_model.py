"""The drivers of a model that we hold: its own contributions, on a sample that is stratified by group."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Fold, aggregate
from fairast_scale.aggregate.sample import BottomK, draw_by_content
from fairast_scale.analyses.drivers.shares import Drivers, Explained, ExplainedRows, rows_each
from fairast_scale.arrays import Floats, divide
from fairast_scale.model.scored import ScoredTable
from fairast_scale.model.user.base import UserModel
from fairast_scale.schema.cells import sum_by

_MOST_TASKS = 8
_TASK_ROWS = 500


def explain_model(table: ScoredTable, snapshot: Snapshot, people: ExplainedRows, seed: int) -> Drivers:
    model, spec = table.model, people.spec
    roles = [*people.groups.columns, spec.id, people.label.column if people.label else None, people.weight]
    columns = list(dict.fromkeys([*model.columns, *filter(None, roles)]))
    size = rows_each(people.group_rows, model.affordable_rows)
    sampling = BottomK(columns, size, partial(draw_by_content, seed=seed), people.strata)
    summing = Fold([*columns, table.score], partial(_sum_raw, model=model, score=table.score, people=people))
    drawn, totals = aggregate(snapshot, sampling, summing, label="Sampling for drivers")

    weight = drawn.copies * people.weights(drawn.rows)
    sampled = divide(np.bincount(drawn.stratum, weight, len(totals)), totals[:, 0])
    sample = Explained(
        model.columns,
        _contributions(model, drawn.rows.select(model.columns), seed),
        drawn.stratum,
        weight / sampled[drawn.stratum],
        np.nan_to_num(1 - sampled).clip(min=0),
        people.label.encode(drawn.rows) if people.label else None,
    )
    about = {"method": model.method, "unit": "log-odds" if model.log_odds else "probability"}
    return Drivers(sample, people.groups, about, totals)


def _sum_raw(rows: pa.Table, model: UserModel, score: str, people: ExplainedRows) -> Floats:
    group, weight = people.strata(rows), people.weights(rows)
    amounts = np.column_stack([weight, weight * model.raw_from(rows[score].to_numpy(), rows)])
    return sum_by(group + 1, amounts, len(people.groups) + 1)[1:]


def _contributions(model: UserModel, rows: pa.Table, seed: int) -> Floats:
    """Explain the rows on the workers. How they are dealt out depends on their number alone, and so does the result."""
    n_tasks = int(np.clip(len(rows) // _TASK_ROWS, 1, _MOST_TASKS))
    budget = model.affordable_rows // n_tasks
    # Every hand starts with the same row, since an additive model measures the others from its first.
    hands = [rows.take(np.append(0, np.arange(at, len(rows), n_tasks))) for at in range(n_tasks)]
    tasks = [task(model.contributions, rows=hand, seed=seed + at, budget=budget) for at, hand in enumerate(hands)]
    parts = np.empty((len(rows), len(model.columns)))
    for at, found in enumerate(compute(tasks, "Explaining the scores")):
        parts[at::n_tasks] = found[1:]
    return parts
