"""Write a model's decisions for a whole table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from fairast_connectors.output.files import check_writable
from fairast_connectors.output.write import write_table
from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_connectors.table import Snapshot, Table
from fairast_scale.analyses.passing import PassedColumns
from fairast_scale.analyses.result import Result
from fairast_scale.arrays import Codes
from fairast_scale.model.fitted import Model
from fairast_scale.model.options import PredictOptions
from fairast_scale.model.stand_ins import StandIns

DECISION, SCORE, REASON = "decision", "decision_score", "reason_{}"
MOST_REASONS = 100

STAND_IN_RULES = (
    "A missing or unreadable number counts as the training median, and one outside the training range as the nearest "
    "end of it. An unseen category counts as a rare one (or as the commonest, where none was rare enough to pool). "
    "A group that is unknown or was never seen gets the base rule, with no adjustment for its group."
)


@dataclass(frozen=True, kw_only=True)
class Prediction(Result):
    """A summary of the decisions that `predict` wrote."""

    kind: ClassVar[str] = "predict"

    algorithm: str
    """The code of the model's algorithm."""
    output: str
    """Where the decisions are."""
    favorable: int
    """How many of them are favourable."""
    stand_ins: Mapping[str, int]
    """How many rows had a missing, unreadable, out-of-range or unseen value, by cause."""
    first_reasons: Mapping[str, int]
    """With ``reasons``, how many refusals have each column as their first reason, the commonest first."""

    def records(self) -> list[dict[str, Any]]:
        return [{"cause": cause, "rows": rows} for cause, rows in self.stand_ins.items()]


@dataclass(frozen=True)
class _Tallies:
    rows: int
    favorable: int
    stand_ins: StandIns
    first_reasons: Codes
    """Counts for each of the model's columns."""


def write_decisions(model: Model, table: Table, output: str, options: PredictOptions) -> Prediction:
    check_writable(output, table)
    if options.id is not None:
        table.require([options.id])
        model = replace(model, identifiers=list(dict.fromkeys([options.id, *model.identifiers])))
    needed = model.columns_in(table.columns)
    kept = [each for each in model.identifiers if each in table.columns] or list(table.columns)
    _check_options(model, kept, options)
    passed = PassedColumns.all_of(table, output) if kept == list(table.columns) else PassedColumns.of(table, kept)
    columns = list(dict.fromkeys([*passed.stored.values(), *needed]))

    def check(summaries: list[_Tallies]) -> None:
        StandIns.total(each.stand_ins for each in summaries).check(
            model.encoder, model.groups.columns, options.allow_shift
        )

    def write(snapshot: Snapshot) -> list[_Tallies]:
        earlier = model.count_identical(snapshot, needed)
        settings = {"model": model, "passed": passed.for_output(table, snapshot, output), "wanted": options}
        return write_table(snapshot, _decide_part, columns, output, earlier, source=table, check=check, **settings)

    summaries = table.scan(columns, write)
    rows = sum(each.rows for each in summaries)
    stand_ins = StandIns.total(each.stand_ins for each in summaries).counts
    first_reasons = zip(model.columns, np.sum([each.first_reasons for each in summaries], 0).tolist(), strict=True)
    return Prediction(
        source=table.name,
        rows=rows,
        rows_used=rows,
        excluded={},
        notes=(*table.notes, *_notes(model, table, rows, bool(stand_ins))),
        settings={**options.to_dict(), "seed": model.seed},
        algorithm=model.rule.algorithm.card.code,
        output=output,
        favorable=sum(each.favorable for each in summaries),
        stand_ins=dict(sorted(stand_ins.items())),
        first_reasons={name: count for name, count in sorted(first_reasons, key=lambda pair: -pair[1]) if count},
    )


def _check_options(model: Model, kept: Sequence[str], options: PredictOptions) -> None:
    if options.reasons > MOST_REASONS:
        raise InputError(f"--reasons can be at most {MOST_REASONS}.")
    if options.reasons and set(model.columns) <= set(model.protected_columns):
        raise InputError("The model reads only protected columns, and those are never given as --reasons.")
    added = [DECISION, *([SCORE] if options.scores else []), *map(REASON.format, range(1, options.reasons + 1))]
    for name in added:
        if name in kept:
            raise InputError(f"The table already has a column {name!r}. Name an identifier with --id, or rename it.")
    known = list(dict.fromkeys([*model.columns, *(each.name for each in model.encoder.features)]))
    for name in options.allow_shift:
        if name not in known:
            raise unknown_name("column of the model", name, known)


def _notes(model: Model, table: Table, rows: int, has_stand_ins: bool) -> list[str]:
    notes = [STAND_IN_RULES] if has_stand_ins else []
    if not rows:
        notes.append("The table has no rows, so the output has none.")
    if model.randomised and not set(model.identifiers) & set(table.columns):
        if model.identifiers:
            notes.append(
                f"The table has no {model.identifiers[0]!r}, so random draws were keyed on the features instead."
            )
        if not model.spreads_draws:
            notes.append("This model gives identical rows one random draw. Pass --id, or fit it again, to part them.")
    return notes


def _decide_part(
    rows: pa.Table, earlier: Any, model: Model, passed: PassedColumns, wanted: PredictOptions
) -> tuple[pa.Table, _Tallies]:
    decided = model.decide_part(rows, earlier)
    written = passed.read(rows).append_column(DECISION, _spell(model.labels, decided.favorable.view(np.int8)))
    if wanted.scores:
        written = written.append_column(SCORE, pa.array(decided.scores))
    reasons = np.full((wanted.reasons, len(rows)), -1, np.int32)
    if wanted.reasons:
        refused = rows.select(model.columns).filter(~decided.favorable)
        reasons[:, ~decided.favorable] = model.reasons(refused, wanted.reasons).T
    for rank, codes in enumerate(reasons, 1):
        written = written.append_column(REASON.format(rank), _spell(model.columns, pa.array(codes, mask=codes < 0)))
    first_reasons = np.bincount(reasons[:1].ravel() + 1, minlength=len(model.columns) + 1)[1:]
    return written, _Tallies(len(rows), int(decided.favorable.sum()), decided.stand_ins, first_reasons)


def _spell(values: Sequence[Any], codes: Any) -> pa.Array:
    return pa.array(values).take(codes)
