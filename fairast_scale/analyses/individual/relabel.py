"""Write the table with its outcomes relabelled (eq. 5)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.output.write import write_table
from fairast_connectors.table import Snapshot, Table
from fairast_scale.analyses.individual.aggregate.counting import SimilarPairs
from fairast_scale.analyses.individual.plan.population import EntryReader
from fairast_scale.neighbors.router import Router
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE
from fairast_scale.schema.values import is_text, value_type


def write_relabelled(
    table: Table, snapshot: Snapshot, reader: EntryReader, router: Router, similar: SimilarPairs, location: str
) -> None:
    """Keep every row and column. Only the outcomes that change are touched, and take the user's own values."""
    by_part = [tuple(flips.get(part) for flips in similar.flips) for part in range(len(snapshot.parts))]
    write_table(snapshot, _relabel, table.columns, location, by_part, source=table, reader=reader, router=router)


def _relabel(rows: pa.Table, flips: Sequence[Any], reader: EntryReader, router: Router) -> tuple[pa.Table, None]:
    # The part is dealt again, which gives the entries that it sent to each block, in the same order.
    entries, positions, entry = reader.entries(rows)
    flipped, changed = np.zeros(len(entries), bool), np.zeros(len(rows), bool)
    for members, bits in zip(router.split(entries), flips, strict=True):
        if bits is not None:
            flipped[members] = np.unpackbits(bits, count=len(members))
    changed[positions] = flipped[entry]

    outcome = reader.outcome
    kind, before = value_type(rows[outcome.column].type), outcome.encode(rows)
    cells = rows[outcome.column].cast(kind)
    for old, new in ((FAVORABLE, UNFAVORABLE), (UNFAVORABLE, FAVORABLE)):
        if (turning := changed & (before == old)).any():
            value = outcome.spelled(new)
            cells = pc.if_else(turning, pa.scalar(str(value) if is_text(kind) else value).cast(kind), cells)
    return rows.set_column(rows.column_names.index(outcome.column), outcome.column, cells), None
