"""Write a model's decisions for a whole table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from fairast_connectors.output.write import check_writable, write_table
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Table
from fairast_scale.analyses.result import Result
from fairast_scale.model.fitted import Model

DECISION = "decision"

STAND_IN_RULES = (
    "A missing number counts as the training median, and an infinite one as the nearest end of the training range. "
    "An unseen category counts as a rare one (or as the commonest, where none was rare enough to pool). "
    "A group that is unknown or was never seen gets the base rule, with no adjustment for its group."
)


@dataclass(frozen=True, kw_only=True)
class Prediction(Result):
    kind: ClassVar[str] = "predict"

    algorithm: str
    output: str
    favorable: int
    stand_ins: Mapping[str, int]
    """How many rows had a missing, infinite or unseen value, by cause."""

    def records(self) -> list[dict[str, Any]]:
        return [{"cause": cause, "rows": rows} for cause, rows in self.stand_ins.items()]


def write_decisions(model: Model, table: Table, output: str, identifier: str | None) -> Prediction:
    check_writable(output, table)
    if identifier is not None:
        table.require([identifier])
        model = replace(model, identifiers=list(dict.fromkeys([identifier, *model.identifiers])))
    needed = model.columns_of(table)
    kept = [each for each in model.identifiers if each in table.columns] or list(table.columns)
    if DECISION in kept:
        raise InputError(f"The table already has a column {DECISION!r}. Name an identifier with --id, or rename it.")
    columns = list(dict.fromkeys([*kept, *needed]))
    summaries = table.scan(
        columns,
        lambda snapshot: write_table(snapshot, _decide_part, columns, output, source=table, model=model, kept=kept),
    )
    sizes, favorable, oddities = zip(*summaries, strict=True)
    if not sum(sizes):
        notes = ["The table has no rows, so the output has none."]
    else:
        notes = [STAND_IN_RULES] if any(oddities) else []
    if model.identifiers and model.rule.algorithm.card.randomised and model.identifiers[0] not in table.columns:
        notes.append(f"The table has no {model.identifiers[0]!r}, so random draws were keyed on the features instead.")
    return Prediction(
        source=table.name,
        rows=sum(sizes),
        rows_used=sum(sizes),
        excluded={},
        notes=(*table.notes, *notes),
        settings={"id": identifier, "seed": model.seed},
        algorithm=model.rule.algorithm.card.code,
        output=output,
        favorable=sum(favorable),
        stand_ins=dict(sorted(sum(oddities, Counter()).items())),
    )


def _decide_part(rows: pa.Table, model: Model, kept: Sequence[str]) -> tuple[pa.Table, tuple[int, int, Counter[str]]]:
    _, favored, oddities = model.decide(rows)
    decisions = pa.array(model.labels).take(favored.view(np.int8))
    return rows.select(kept).append_column(DECISION, decisions), (len(rows), int(favored.sum()), oddities)
