"""Turn a table and a user's model into a table with a score column."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, task
from fairast_connectors.table import Part, Snapshot, Table, View
from fairast_scale.aggregate.sums import take_rows
from fairast_scale.model.fitted import Model
from fairast_scale.model.options import UsingOptions
from fairast_scale.model.user.base import RAW_SCORE, UserModel
from fairast_scale.model.user.inputs import Binding
from fairast_scale.model.using import name_of, open_model, typical_values
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import is_number, token, tokens

Using = TypeVar("Using", bound=UsingOptions)

_PEEK_ROWS = 5_000
_PARTS_IN_MEMORY = 16


def apply_model(
    table: Table, spec: Spec, options: Using, *, needs_cutoff: bool = True, raw: bool = False
) -> tuple[ScoredTable, Spec, Using]:
    """Return the table with the model's score, and the spec and options that name it as ``score``.

    One of our own models has a rule of its own, so without a cut-off its decisions are named as ``decision`` instead.
    With ``raw``, the table also lists `RAW_SCORE`, and the model is made ready to be stored inside one of ours.
    """
    given = options.to_dict()
    for name in ("score", "decision", "amount"):
        if given.get(name):
            raise InputError(f"--using scores the table itself, so it takes no --{name}. Pass one of the two.")
    model = load_for(table, spec, options)
    decides = isinstance(model, Model) and given["cutoff"] is None
    if isinstance(model, Model) and given["lower_is_better"]:
        raise InputError("A fairast model gives its highest scores to the favoured. Drop --lower-is-better.")
    if needs_cutoff and given["cutoff"] is None and not decides:
        raise InputError(
            f"The model's score is its probability of class {model.classes[1]!r}, and needs a cut-off: pass --cutoff X "
            "(0.5 is the model's own default), and --lower-is-better if low scores are the good ones."
        )
    _check_direction(model, spec, given["lower_is_better"])
    if raw and not isinstance(model, Model) and model.method != "TreeSHAP":
        model.typical = typical_values(_peek(table, model.columns))

    scored = ScoredTable(table, model, decides=decides, raw=raw)
    if decides:
        spec = replace(spec, favorable_decision=1, unfavorable_decision=0)
    named: Any = {"decision": scored.decision} if decides else {"score": scored.score}
    return scored, spec, replace(options, using=model, **named)


def load_for(table: Table, spec: Spec, options: UsingOptions) -> UserModel:
    """Open the model, and check that the table has its columns."""

    def missing_words(column: str) -> list[str]:
        return sorted(each for each in tokens(spec.missing_in(column)) if not is_number(each))

    origin, peek = name_of(options.using), partial(_peek, table)
    return open_model(
        options.using, Binding(origin, table.columns, options.using_column, missing_words, peek, options.trust)
    )


def _check_direction(model: UserModel, spec: Spec, lower_is_better: bool) -> None:
    """Classes that are words say which way the score runs. A class 0 or 1 could stand for anything."""
    first, second = (token(each) for each in model.classes)
    favorable = tokens(spec.favorable_decision or spec.favorable)
    if is_number(str(first)) or (first in favorable) == (second in favorable):
        return
    if (first in favorable) != lower_is_better:
        kind, remedy = ("favourable", "Drop") if lower_is_better else ("unfavourable", "Pass")
        raise InputError(
            f"The model's score is its probability of {model.classes[1]!r}, the {kind} class. "
            f"{remedy} --lower-is-better."
        )


def _peek(table: Table, columns: Sequence[str]) -> pa.Table:
    """Return rows from all over the first part that has any."""

    def first_rows(snapshot: Snapshot) -> pa.Table:
        for part in snapshot.map(_spread, columns):
            [rows] = compute([part], "Trying the model")
            if len(rows):
                break
        return rows

    return table.scan(columns, first_rows)


def _spread(rows: pa.Table) -> pa.Table:
    return take_rows(rows, np.arange(0, len(rows), 1 + len(rows) // _PEEK_ROWS))


class ScoredTable(View):
    """Each part is scored once, on a worker, and its scores wait there for every later pass.

    Whatever columns a snapshot was opened with, its parts can also give the model's own columns and ``score``.
    """

    def __init__(self, whole: Table, model: UserModel, *, decides: bool, raw: bool) -> None:
        super().__init__(whole)
        if raw and RAW_SCORE in whole.columns:
            raise InputError(f"The table has a column {RAW_SCORE!r}, a name that --using needs. Rename it.")
        self.model = model
        self.score, self.decision = (_unused(name, whole.columns) for name in ("model_score", "model_decision"))
        self._added = [self.score, *([self.decision] if decides else []), *([RAW_SCORE] if raw else [])]
        self.columns = (*whole.columns, *self._added[decides:])
        if not isinstance(model, Model):
            meaning = f"{self.score!r} is the probability that {model.origin} gives to class {model.classes[1]!r}."
            self.notes = (*whole.notes, meaning)

    def stored(self, column: str) -> str:
        return column if column in self._added else self.whole.stored(column)

    def require(self, columns: Sequence[str]) -> None:
        self.whole.require([each for each in columns if each not in self._added])

    def describe_text(self, columns: Sequence[str], snapshot: Snapshot | None = None) -> Any:
        return self.whole.describe_text([each for each in columns if each not in self._added])

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        model = self.model
        needed = model.columns_in(self.whole.columns) if isinstance(model, Model) else model.columns
        with self.whole.open(
            list(dict.fromkeys(each for each in (*columns, *needed) if each not in self._added))
        ) as read:
            whole = self._with_notation(read)
            earlier = [None] * len(whole.parts)
            if isinstance(model, Model) and self.decision in self._added:
                earlier = list(model.count_identical(whole, needed))
            spill = len(whole.parts) > _PARTS_IN_MEMORY
            found = persist(whole.map(_score, needed, earlier, model=model, names=self._added, spill=spill), "Scoring")
            summaries: list[_Summary] = compute([task(getitem, each, 1) for each in found], "Scoring")
            for at, source in enumerate(each for each in model.inputs if each.categories is not None):
                source.check_known(*np.sum([each.known[at] for each in summaries], axis=0))
            added = max(summaries, key=lambda each: each.rows).schema
            attach = partial(task, _attach, schema=added)
            parts = [
                attach(each, part) if isinstance(part, Delayed) else attach(each, part=part)
                for part, each in zip(whole.parts, found, strict=True)
            ]
            fields = {each.name: each for each in (*whole.schema, *added)}
            snapshot = Snapshot(pa.schema([fields[name] for name in columns], whole.schema.metadata), parts)
            snapshot.part_rows = [each.rows for each in summaries]
            yield snapshot


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name


@dataclass(frozen=True)
class _Summary:
    rows: int
    schema: pa.Schema
    known: Sequence[tuple[int, int]]
    """`Input.count_known` for each of the model's categorical inputs."""


def _score(
    rows: pa.Table, earlier: Any, model: UserModel, names: Sequence[str], spill: bool
) -> tuple[Stored, _Summary]:
    score, *others = names
    if isinstance(model, Model):
        decided = model.decide_part(rows, earlier)
        columns = {score: decided.scores, **{name: decided.favorable.view(np.int8) for name in others}}
    else:
        columns = {score: model.scores(rows) if len(rows) else np.zeros(0)}
    if RAW_SCORE in others:
        columns[RAW_SCORE] = model.raw_scores(rows) if len(rows) else np.zeros(0)
    added = pa.table({name: np.ascontiguousarray(cells) for name, cells in columns.items()})
    known = [each.count_known(rows) for each in model.inputs if each.categories is not None]
    return Stored(added, spill), _Summary(len(rows), added.schema, known)


def _attach(found: tuple[Stored, _Summary], part: Part, schema: pa.Schema) -> _ScoredPart:
    return _ScoredPart(part, found[0], schema)


@dataclass(frozen=True)
class _ScoredPart:
    part: Part
    added: Stored
    schema: pa.Schema
    """An empty part cannot know the precision of the model's scores."""

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        added = self.added.open().cast(self.schema)
        own = [name for name in columns if name not in added.column_names]
        rows = self.part(own) if own else added.select([])
        for name in columns:
            if name not in own:
                rows = rows.append_column(name, added[name])
        return rows.select(columns)
