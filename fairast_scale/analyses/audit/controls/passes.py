"""The passes of a regression: the sums that its fits ask for, and their influences by person."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import GroupBy, Totals
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.shuffle import Records, Shuffle, by_key_range, records
from fairast_connectors.runtime.tasks import compute, task
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Aggregation
from fairast_scale.aggregate.batch import Batch
from fairast_scale.aggregate.repeats import Identifier
from fairast_scale.analyses.audit.controls.design import Design, TableDesign
from fairast_scale.analyses.audit.controls.queries import CellQuery
from fairast_scale.arrays import Floats, Keys
from fairast_scale.stats.regression.design import Gram, Request, merge_sums
from fairast_scale.stats.regression.fit import Regression

MOST_CROSSINGS = 30_000_000
"""The combinations of two controls' levels that may occur."""


@dataclass
class DesignSums(Aggregation[dict[int, dict[str, Any]]]):
    """One pass for several fits. The answer holds each one's sums, by name."""

    design: Design
    requests: Mapping[int, tuple[TableDesign, Request]]

    @property
    def columns(self) -> Sequence[str]:
        return self.design.columns

    def chunk(self, batch: Batch) -> Any:
        rows = self.design.read(batch.rows)
        return {at: table.of(rows).add_up(request) for at, (table, request) in self.requests.items()}

    def combine(self, chunks: list[Any]) -> Any:
        combined = {at: reduce(merge_sums, (chunk[at] for chunk in chunks)) for at in self.requests}
        grams = [each for sums in combined.values() for each in sums.values() if isinstance(each, Gram)]
        if any(pair.size > MOST_CROSSINGS for gram in grams for pair in gram.pairs):
            raise InputError(
                f"Two controls have more than {MOST_CROSSINGS:,} combinations of categories. Use a coarser column."
            )
        return combined

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy] | None:
        return CellQuery(self.design, self.requests).queries(schema)

    def receive(self, answers: Iterator[Totals]) -> Any:
        return CellQuery(self.design, self.requests).receive(next(answers))


def clustered(
    snapshot: Snapshot, design: Design, table: TableDesign, fit: Regression, person: Identifier
) -> Regression:
    """Cluster the errors by person. A row with no identifier is a person of its own."""
    shuffle = Shuffle.of(len(snapshot.parts), spill=len(snapshot.parts) > 1)
    columns = [*design.columns, person.column]
    sent = snapshot.map(_send_influences, columns, design=design, table=table, fit=fit, person=person, to=shuffle)
    anonymous = [task(_last, each) for each in sent]
    by_bucket, *unsent = compute([shuffle.collect(_merge_influences, sent), *anonymous], "Clustering errors")
    products, clusters = (sum(each) for each in zip(*by_bucket, *unsent, strict=True))
    return fit.clustered(np.asarray(products), clusters)


def _send_influences(
    rows: pa.Table, design: Design, table: TableDesign, fit: Regression, person: Identifier, to: Shuffle
) -> list[Any]:
    variables = table.of(design.read(rows))
    influence = variables.predictor(fit.influence) * (variables.weight * fit.residual(variables))[:, None]
    used = variables.people * variables.avoids(fit.settled) > 0
    keys, at = person.read(rows)
    keys, sums = _sum_by_key(keys[used[at]], influence[at[used[at]]])
    sent = records(key=keys, influence=sums)
    used[at] = False
    pieces = to.send({bucket: sent[span] for bucket, span in by_key_range(keys, to.n_buckets)})
    return [*pieces, _products(influence[used])]


def _merge_influences(pieces: Mapping[int, Records]) -> tuple[Floats | float, int]:
    if not pieces:
        return 0.0, 0
    joined = np.concatenate(list(pieces.values()))
    return _products(_sum_by_key(joined["key"], joined["influence"])[1])


def _sum_by_key(keys: Keys, values: Floats) -> tuple[Keys, Floats]:
    order = np.argsort(keys)
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(values[order], starts) if len(keys) else values


def _products(influences: Floats) -> tuple[Floats, int]:
    return influences.T @ influences, len(influences)


def _last(sent: Sequence[Any]) -> Any:
    return sent[-1]
