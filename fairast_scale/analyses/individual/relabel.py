"""Write the table with its outcomes relabelled (eq. 5)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.output.write import write_table
from fairast_connectors.table import Snapshot, Table
from fairast_scale.analyses.individual.aggregate.measure import Neighbourhoods
from fairast_scale.analyses.individual.plan.population import EntryReader
from fairast_scale.analyses.passing import PassedColumns
from fairast_scale.neighbors.router import Router
from fairast_scale.schema.outcomes import FAVORABLE, UNFAVORABLE
from fairast_scale.schema.values import is_text, value_type


def write_relabelled(
    table: Table, snapshot: Snapshot, passed: PassedColumns, reader: EntryReader, found: Neighbourhoods, location: str
) -> None:
    """Keep every row and column. Only the outcomes that change are touched, and take the user's own values."""
    by_part = [tuple(flips.get(part) for flips in found.similar.flips) for part in range(len(snapshot.parts))]
    settings: dict[str, Any] = {
        "passed": passed.for_output(table, snapshot, location),
        "reader": reader,
        "router": found.router,
    }
    write_table(
        snapshot, _relabel, [*reader.columns, *passed.stored.values()], location, by_part, source=table, **settings
    )


def _relabel(
    rows: pa.Table, flips: Sequence[Any], passed: PassedColumns, reader: EntryReader, router: Router
) -> tuple[pa.Table, None]:
    # The part is dealt again, which gives the entries that it sent to each block, in the same order.
    entries, positions, entry = reader.entries(rows)
    flipped, changed = np.zeros(len(entries), bool), np.zeros(len(rows), bool)
    for members, bits in zip(router.split(entries), flips, strict=True):
        if bits is not None:
            flipped[members] = np.unpackbits(bits, count=len(members))
    changed[positions] = flipped[entry]

    outcome = reader.outcome
    before, rows = outcome.encode(rows), passed.read(rows)
    kind = value_type(rows[outcome.column].type)
    cells = rows[outcome.column].cast(kind)
    for old, new in ((FAVORABLE, UNFAVORABLE), (UNFAVORABLE, FAVORABLE)):
        if (turning := changed & (before == old)).any():
            value = outcome.cell(new)
            cells = pc.if_else(turning, pa.scalar(str(value) if is_text(kind) else value).cast(kind), cells)
    return rows.set_column(rows.column_names.index(outcome.column), outcome.column, cells), None
