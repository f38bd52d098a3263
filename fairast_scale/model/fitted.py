"""A fitted algorithm with everything that it needs to decide on a user's own table. Importing it loads no Dask."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.output.files import read_bytes, write_bytes
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import shown
from fairast_scale.algorithms.contract import Baseline, Rule
from fairast_scale.algorithms.data import NO_GROUP, Inputs
from fairast_scale.algorithms.registry import installed
from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.model import explain, file
from fairast_scale.model.draws import Draws, Earlier
from fairast_scale.model.encoding import Encoder
from fairast_scale.model.single_row import Row, RowReader, as_arrow, as_row, as_table
from fairast_scale.model.stand_ins import StandIns
from fairast_scale.model.state import restore_parts, store_parts
from fairast_scale.model.user import stored
from fairast_scale.model.user.base import RAW_SCORE, UserModel
from fairast_scale.options import as_tuple
from fairast_scale.records import plain
from fairast_scale.schema.groups import Groups

_BATCH_CELLS = 4_000_000
_AS_THEY_ARE = ("labels", "identifiers", "traits", "seed", "sensitive", "spreads_draws")


def batches(encoder: Encoder, features: pa.Table, group: Codes) -> Iterator[tuple[slice, Inputs]]:
    """Encode a bounded number of rows at a time."""
    size = max(1, _BATCH_CELLS // max(1, encoder.width))
    for start in range(0, len(features), size):
        rows = slice(start, start + size)
        yield rows, Inputs(x=encoder.encode(features[rows]), group=group[rows])


@dataclass(frozen=True)
class Decision:
    """What a model decides for one person."""

    decision: Any
    """In the label's own values."""
    favorable: bool
    """Whether that is the favourable one."""
    score: float
    """From 0 to 1. Higher is more favourable."""
    reasons: tuple[str, ...] = ()
    """For a refusal, the columns that lowered the score most, if they were asked for."""


@dataclass(frozen=True)
class PartDecisions:
    """What a model decides for some rows."""

    scores: Floats
    chance: Floats
    favorable: Flags
    stand_ins: StandIns


@dataclass(frozen=True, repr=False, eq=False)
class Model(UserModel):
    """A fitted model, which decides on tables and on single rows, and can be saved and exported."""

    rule: Rule
    encoder: Encoder
    groups: Groups
    treated_as: Codes
    """For each of ``groups``, the group that the rule knows it as."""
    labels: Sequence[Any]
    """The user's own unfavourable and favourable value."""
    identifiers: Sequence[str]
    traits: Sequence[str]
    """Columns that are no features, but tell apart people with the same score when there is no identifier."""
    seed: int
    about: Mapping[str, Any]
    """The spec, the options and the measured results."""
    upstream: UserModel | None = field(default=None, kw_only=True)
    """The user's own model, whose raw score is the feature `RAW_SCORE`."""
    sensitive: Sequence[str] = field(default=(), kw_only=True)
    """Columns in use that hold or all but copy a protected attribute, besides those of ``groups``."""
    spreads_draws: bool = field(default=True, kw_only=True)
    """Whether identical rows with no identifier get different random draws."""
    origin: str = field(default="fairast model", kw_only=True)

    def __repr__(self) -> str:
        return f"<Model {self.rule.algorithm.card.name} on {len(self.encoder.features)} features>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave the caches behind."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    # What it reads.

    @property
    def reads_group(self) -> bool:
        return self.rule.algorithm.card.reads_protected_at_decision

    @property
    def randomised(self) -> bool:
        return self.rule.algorithm.card.randomised

    @cached_property
    def columns(self) -> list[str]:
        """The columns that a table must have."""
        features = [each.name for each in self.encoder.features if not (self.upstream and each.name == RAW_SCORE)]
        upstream = self.upstream.columns if self.upstream else []
        return list(dict.fromkeys([*features, *upstream, *(self.groups.columns if self.reads_group else [])]))

    @cached_property
    def protected_columns(self) -> list[str]:
        """Those of `columns` that hold a protected attribute."""
        protected = {*self.groups.columns, *self.sensitive}
        return [name for name in self.columns if name in protected]

    @property
    def reads_protected(self) -> bool:
        return bool(self.protected_columns)

    def columns_in(self, available: Collection[str]) -> list[str]:
        """Return the columns to read from a table: those needed, and those that key a random draw."""
        self.require(available)
        return list(dict.fromkeys([*self.columns, *(self._draws.columns_in(available) if self.randomised else ())]))

    # Deciding.

    def predict(self, source: Any, *, allow_shift: Collection[str] = ()) -> Any:
        """Return a decision for each row, in the label's own values. For large tables, use `fs.predict`."""
        return np.array(self.labels)[self._decide_all(source, allow_shift).favorable.astype(np.intp)]

    def predict_score(self, source: Any, *, allow_shift: Collection[str] = ()) -> Floats:
        """Return each row's score, from 0 to 1. Higher is more favourable."""
        return self._decide_all(source, allow_shift).scores

    def predict_chance(self, source: Any, *, allow_shift: Collection[str] = ()) -> Floats:
        """Return each row's chance of the favourable decision: 0 or 1 unless the algorithm is randomised."""
        return self._decide_all(source, allow_shift).chance

    def decide(self, row: Any, *, reasons: int = 0) -> Decision:
        """Decide for one person, given as a dictionary of cells, or as one row of a dataframe.

        A refusal comes with up to ``reasons`` columns that lowered the score most.
        """
        if (cells := as_row(row)) is None:
            raise InputError("decide() takes one row, such as a dictionary of cells. For a table, use predict().")
        found = self._decide_row(cells)
        favorable, named = bool(found.favorable[0]), []
        if reasons and not favorable:
            named = [self.columns[at] for at in self.reasons(as_table(cells, self.columns), reasons)[0] if at >= 0]
        return Decision(self.labels[favorable], favorable, float(found.scores[0]), tuple(named))

    def decide_part(self, rows: pa.Table, earlier: Earlier = None) -> PartDecisions:
        """``earlier`` is this part's entry in `count_identical`."""
        stand_ins = StandIns()
        features, group = self._read(rows, stand_ins)
        scores, chance = np.empty((2, len(rows)))
        for at, inputs in batches(self.encoder, features, group):
            scores[at], chance[at] = self.rule.decide(inputs)
        favorable = self._draws.of(rows, features, group, earlier) < chance if self.randomised else chance > 0.5
        return PartDecisions(scores, chance, favorable, stand_ins)

    def count_identical(self, snapshot: Any, columns: Sequence[str]) -> Sequence[Any]:
        """Find what each part must know of the rows before it, so that draws do not depend on the partitioning."""
        if not (self.randomised and self.spreads_draws and len(snapshot.parts) > 1):
            return [None] * len(snapshot.parts)
        from fairast_scale.aggregate.repeats import count_earlier

        return count_earlier(snapshot, columns, self._anonymous_keys)

    def _decide_all(self, source: Any, allow_shift: Collection[str]) -> PartDecisions:
        if (row := as_row(source)) is not None:
            return self._decide_row(row)
        from fairast_connectors import read
        from fairast_connectors.runtime.tasks import compute

        table = read(as_arrow(source))
        columns = self.columns_in(table.columns)

        def decide_parts(snapshot: Any) -> list[PartDecisions]:
            parts = snapshot.map(self.decide_part, columns, self.count_identical(snapshot, columns))
            return compute(parts, "Predicting")

        parts = table.scan(columns, decide_parts)
        stand_ins = StandIns.total(part.stand_ins for part in parts)
        stand_ins.check(self.encoder, self.groups.columns, as_tuple(allow_shift))
        arrays = zip(*((part.scores, part.chance, part.favorable) for part in parts), strict=True)
        scores, chance, favorable = map(np.concatenate, arrays)
        return PartDecisions(scores, chance, favorable, stand_ins)

    def _decide_row(self, row: Row) -> PartDecisions:
        columns, reader = self.columns_in(row), self._row_reader
        scores, chance = self.rule.decide(Inputs(x=reader.encode(row), group=reader.group(row)))
        if not 0 < chance[0] < 1:
            return PartDecisions(scores, chance, chance > 0.5, StandIns())
        if (draws := self._draws.by_identifier(as_table(row, self._draws.columns_in(row)))) is None:
            return self.decide_part(as_table(row, columns))
        return PartDecisions(scores, chance, draws < chance, StandIns())

    @cached_property
    def _row_reader(self) -> RowReader:
        group_columns = self.groups.columns if self.reads_group else []
        return RowReader(self.encoder, self.upstream, group_columns, lambda rows: self._group(rows, StandIns()))

    @cached_property
    def _draws(self) -> Draws:
        features = [each.name for each in self.encoder.features if not each.reader.protected]
        return Draws(self.identifiers, self.traits, features, self.seed, self.spreads_draws)

    def _read(self, rows: pa.Table, stand_ins: StandIns) -> tuple[pa.Table, Codes]:
        if self.upstream is not None:
            raw = self.upstream.raw_scores(rows) if len(rows) else np.zeros(0)
            rows = rows.select(self.columns).append_column(RAW_SCORE, pa.array(raw))
        return stand_ins.read_features(rows, self.encoder), self._group(rows, stand_ins)

    def _group(self, rows: pa.Table, stand_ins: StandIns) -> Codes:
        if not self.reads_group:
            return np.full(len(rows), NO_GROUP)
        found = self.groups.encode(rows)
        group = np.append(self.treated_as, NO_GROUP)[found]
        stand_ins.count_groups(found, group)
        return group

    def _anonymous_keys(self, rows: pa.Table) -> Keys:
        return self._draws.anonymous_keys(rows, *self._read(rows, StandIns()))

    # Explaining.

    @property
    def log_odds(self) -> bool:  # type: ignore[override]
        return explain.has_log_odds(self.rule)

    @property
    def method(self) -> str:  # type: ignore[override]
        kind = (explain.plain_model(self.rule) or {}).get("kind", "")
        return {"trees": "TreeSHAP", "linear": "the closed form for a linear model"}.get(kind, UserModel.method)

    @property
    def affordable_rows(self) -> int:
        own = 8_000_000 // max(40, self.encoder.width) if explain.plain_model(self.rule) else super().affordable_rows
        return min(own, self.upstream.affordable_rows) if self.upstream else own

    def scores(self, rows: pa.Table) -> Floats:
        return np.concatenate([self.rule.scores(inputs) for _, inputs in self._batches(rows)])

    def raw_scores(self, rows: pa.Table) -> Floats:
        return np.concatenate([explain.raw_scores(self.rule, inputs) for _, inputs in self._batches(rows)])

    def raw_from(self, scores: Any, rows: pa.Table) -> Floats:
        return self.raw_scores(rows) if len(rows) else np.zeros(0)

    def contributions(self, rows: pa.Table, seed: int, budget: int | None = None) -> Floats:
        return self.own_contributions(rows)

    def own_contributions(self, rows: pa.Table) -> Floats:
        parts = np.empty((len(rows), len(self.encoder.features) + 1))
        for batch, inputs in self._batches(rows):
            parts[batch] = explain.feature_contributions(self.rule, self.encoder, inputs)
        found, position = np.zeros((len(rows), len(self.columns))), {name: at for at, name in enumerate(self.columns)}
        for at, feature in enumerate(self.encoder.features):
            if self.upstream is None or feature.name != RAW_SCORE:
                found[:, position[feature.name]] += parts[:, at]
                continue
            own, rise = self.upstream.own_contributions(rows), explain.slope(self.rule, self.encoder, at)
            found[:, [position[each] for each in self.upstream.columns]] += explain.pass_upstream(
                parts[:, at], own, rise
            )
        if self.reads_group:
            found[:, [position[each] for each in self.groups.columns]] += parts[:, -1:] / len(self.groups.columns)
        return found

    def reasons(self, rows: pa.Table, count: int) -> Codes:
        """Return positions in `columns`, indexed [row, rank], with -1 where a row has no further reason."""
        eligible = [at for at, name in enumerate(self.columns) if name not in self.protected_columns]
        size = max(1, _BATCH_CELLS // len(self.columns))
        chunks = (self.own_contributions(rows.slice(start, size)) for start in range(0, len(rows), size))
        return np.concatenate([np.zeros((0, count), np.intp), *(explain.lowest(x, eligible, count) for x in chunks)])

    def _batches(self, rows: pa.Table) -> Iterator[tuple[slice, Inputs]]:
        return batches(self.encoder, *self._read(rows, StandIns()))

    # Its file.

    def save(self, path: str | Path) -> None:
        """Write the model as JSON that holds no code, no training rows, and no value that only a few people have."""
        algorithm = self.rule.algorithm
        if algorithm not in (*installed(), Baseline):
            warnings.warn(f"To load this model, register {algorithm.card.code} as an entry point.", stacklevel=2)
        write_bytes(str(path), file.to_bytes(self.to_state()))

    @classmethod
    def load(cls, path: str | Path, trust: file.Trust = ()) -> Model:
        return cls.from_bytes(read_bytes(str(path)), shown(str(path)), trust)

    @classmethod
    def from_bytes(cls, content: bytes, name: str, trust: file.Trust) -> Model:
        try:
            return cls.from_state(file.from_bytes(content, name, trust), name)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The model file {name} is damaged ({type(error).__name__}: {error}).") from None

    def to_state(self) -> dict[str, Any]:
        upstream = self.upstream
        return {
            **store_parts(self.rule, self.encoder, self.groups, self.treated_as),
            **{name: getattr(self, name) for name in _AS_THEY_ARE},
            "upstream": upstream and (upstream.to_state() if isinstance(upstream, Model) else stored.store(upstream)),
            "about": plain(self.about),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], origin: str) -> Model:
        if (upstream := state["upstream"]) is not None:
            upstream = cls.from_state(upstream, origin) if "algorithm" in upstream else stored.restore(upstream)
        others = {name: state[name] for name in (*_AS_THEY_ARE, "about")}
        return cls(*restore_parts(state), **others, upstream=upstream, origin=origin)
