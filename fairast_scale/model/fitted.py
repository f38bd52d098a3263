"""A fitted algorithm with everything that it needs to decide on a user's own table. Importing it loads no Dask."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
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
from fairast_scale.algorithms.registry import by_name, installed
from fairast_scale.algorithms.trees import check_trees
from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.model import explain, file
from fairast_scale.model.encoding import FEW_PEOPLE, CategoryCode, Encoder, NumberCode
from fairast_scale.model.single_row import Row, RowEncoder, as_row, as_table, input_reader, remembering
from fairast_scale.model.stand_ins import StandIns
from fairast_scale.model.user import stored
from fairast_scale.model.user.base import RAW_SCORE, UserModel
from fairast_scale.model.user.boosted import Boosted
from fairast_scale.records import plain
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.hashing import (
    hash_as_loaded,
    hash_identifiers,
    hash_rows,
    hash_values,
    mix,
    occurrences,
    uniform,
)
from fairast_scale.schema.levels import LevelReader, Levels

_BATCH_CELLS = 4_000_000
_GOLDEN_RATIO = 0.6180339887498949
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
    score: float
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Decisions:
    """What a model decides for some rows."""

    scores: Floats
    chance: Floats
    favorable: Flags
    stand_ins: StandIns


@dataclass(frozen=True, repr=False, eq=False)
class Model(UserModel):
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
        keys = [each for each in self.identifiers if each in available] or self.traits
        return list(dict.fromkeys([*self.columns, *(each for each in keys if self.randomised and each in available)]))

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

    def decide_part(self, rows: pa.Table, earlier: Any = None) -> Decisions:
        """``earlier`` is this part's entry in `count_identical`."""
        stand_ins = StandIns()
        features, group = self._read(rows, stand_ins)
        scores, chance = np.empty((2, len(rows)))
        for at, inputs in batches(self.encoder, features, group):
            scores[at], chance[at] = self.rule.decide(inputs)
        favorable = self._draws(rows, features, group, earlier) < chance if self.randomised else chance > 0.5
        return Decisions(scores, chance, favorable, stand_ins)

    def count_identical(self, snapshot: Any, columns: Sequence[str]) -> Sequence[Any]:
        """Find what each part must know of the rows before it, so that draws do not depend on the partitioning."""
        if not (self.randomised and self.spreads_draws and len(snapshot.parts) > 1):
            return [None] * len(snapshot.parts)
        from fairast_scale.aggregate.repeats import count_earlier

        return count_earlier(snapshot, columns, self._anonymous_keys)

    def _decide_all(self, source: Any, allow_shift: Collection[str]) -> Decisions:
        if (row := as_row(source)) is not None:
            return self._decide_row(row)
        from fairast_connectors import read
        from fairast_connectors.runtime.tasks import compute

        table = read(pa.Table.from_pylist(source) if isinstance(source, list) else source)
        columns = self.columns_in(table.columns)

        def decide_parts(snapshot: Any) -> list[Decisions]:
            parts = snapshot.map(self.decide_part, columns, self.count_identical(snapshot, columns))
            return compute(parts, "Predicting")

        parts = table.scan(columns, decide_parts)
        stand_ins = StandIns.total(part.stand_ins for part in parts)
        stand_ins.check(self.encoder, [allow_shift] if isinstance(allow_shift, str) else allow_shift)
        arrays = zip(*((part.scores, part.chance, part.favorable) for part in parts), strict=True)
        return Decisions(*map(np.concatenate, arrays), stand_ins)

    def _decide_row(self, row: Row) -> Decisions:
        columns, cells = self.columns_in(row), row
        if self.upstream is not None:
            cells = {**row, RAW_SCORE: self._upstream_of_row(row)}
        group = self._group_of_row(*(row[name] for name in self.groups.columns)) if self.reads_group else NO_GROUP
        scores, chance = self.rule.decide(Inputs(x=self._row_encoder.encode(cells), group=np.array([group])))
        if 0 < chance[0] < 1:
            return self.decide_part(as_table(row, columns))
        return Decisions(scores, chance, chance > 0.5, StandIns())

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.encoder)

    @cached_property
    def _group_of_row(self) -> Any:
        return remembering(self.groups.columns, lambda rows: self._group(rows, StandIns())[0])

    @cached_property
    def _upstream_of_row(self) -> Any:
        upstream: Any = self.upstream
        if not isinstance(upstream, Boosted) or upstream.forest is None:
            return lambda row: upstream.raw_scores(as_table(row, upstream.columns))[0]
        readers = [(each.column, input_reader(each)) for each in upstream.inputs]
        return lambda row: upstream.raw_of(np.array([[read(row[name]) for name, read in readers]]))[0]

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

    def _draws(self, rows: pa.Table, features: pa.Table, group: Codes, earlier: Any) -> Floats:
        """Key the draw on the person, never on the position, and never on a protected value.

        Rows that nothing tells apart take successive steps of the golden ratio from one draw. That spreads them
        evenly, so the share of them that is favoured is their chance, as the reported figures assume.
        """
        keys, anonymous = self._keys(rows, features)
        draws = uniform(keys, self.seed)
        if self.spreads_draws:
            draws[anonymous] += _GOLDEN_RATIO * occurrences(_within(keys, group)[anonymous], earlier)
        return draws % 1

    def _anonymous_keys(self, rows: pa.Table) -> Keys:
        features, group = self._read(rows, StandIns())
        keys, anonymous = self._keys(rows, features)
        return _within(keys, group)[anonymous]

    def _keys(self, rows: pa.Table, features: pa.Table) -> tuple[Keys, Flags]:
        """Return each row's key, and whether it comes from the row's content for want of an identifier."""
        names = [each.name for each in self.encoder.features if not each.reader.protected]
        for identifier in self.identifiers:
            if identifier in rows.column_names:
                keys = hash_identifiers(rows, identifier, lambda: np.zeros(len(rows), np.uint64))
                if (anonymous := keys == 0).any():
                    keys = np.where(anonymous, hash_rows(features, names), keys)
                return keys, anonymous
        traits = [each for each in self.traits if each in rows.column_names]
        hash_cells = hash_values if self.spreads_draws else hash_as_loaded
        return hash_rows(features, names) ^ hash_rows(rows, traits, hash_cells), np.ones(len(rows), bool)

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
        names, position = [each.name for each in self.encoder.features], {n: at for at, n in enumerate(self.columns)}
        parts = np.empty((len(rows), len(names) + 1))
        for at, inputs in self._batches(rows):
            parts[at] = explain.feature_contributions(self.rule, self.encoder, inputs)
        found = np.zeros((len(rows), len(position)))
        for at, name in enumerate(names):
            if name in position:
                found[:, position[name]] += parts[:, at]
            elif self.upstream is not None:
                own, rise = self.upstream.own_contributions(rows), explain.slope(self.rule, self.encoder, at)
                columns = [position[each] for each in self.upstream.columns]
                found[:, columns] += explain.pass_upstream(parts[:, at], own, rise)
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
        groups, kept = _without_rare_levels(self.groups, keep_any=self.reads_group)
        upstream = self.upstream
        return {
            "algorithm": self.rule.algorithm.card.code,
            "state": self.rule.state,
            "merged": self.rule.merged,
            "features": [asdict(each) for each in self.encoder.features],
            "codes": [asdict(each) for each in self.encoder.codes],
            "means": self.encoder.means,
            "levels": [{"reader": asdict(each.reader), "values": each.values} for each in groups.levels],
            "groups": groups.keys,
            "treated_as": self.treated_as[kept],
            "upstream": upstream and (upstream.to_state() if isinstance(upstream, Model) else stored.store(upstream)),
            "about": plain(self.about),
            **{name: getattr(self, name) for name in _AS_THEY_ARE},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], origin: str) -> Model:
        algorithm = Baseline if state["algorithm"] == Baseline.card.code else by_name(state["algorithm"])
        features = [Feature(**{**each, "reader": LevelReader(**each["reader"])}) for each in state["features"]]
        codes = [
            NumberCode(**code) if feature.numerical else CategoryCode(**code)
            for feature, code in zip(features, state["codes"], strict=True)
        ]
        levels = [Levels(LevelReader(**each["reader"]), each["values"], ()) for each in state["levels"]]
        encoder = Encoder(features, codes, state["means"])
        _check_trees_in(state["state"], encoder.width)
        if (upstream := state["upstream"]) is not None:
            upstream = cls.from_state(upstream, origin) if "algorithm" in upstream else stored.restore(upstream)
        return cls(
            Rule(algorithm, state["state"], state["merged"]),
            encoder,
            Groups(levels, state["groups"]),
            state["treated_as"],
            about=state["about"],
            upstream=upstream,
            origin=origin,
            **{name: state[name] for name in _AS_THEY_ARE},
        )


def _check_trees_in(state: Any, width: int) -> None:
    if isinstance(state, dict) and state.get("kind") == "trees":
        check_trees(state, width)
    for inner in state.values() if isinstance(state, dict) else state if isinstance(state, list) else ():
        _check_trees_in(inner, width)


def _within(keys: Keys, group: Codes) -> Keys:
    return mix(keys) ^ group.astype(np.uint64)


def _without_rare_levels(groups: Groups, keep_any: bool) -> tuple[Groups, Flags]:
    """Return the groups to store, and which those are. Training has given the others no treatment of their own."""
    levels, keys, kept = [], groups.keys.copy(), np.full(len(groups), keep_any)
    for at, each in enumerate(groups.levels):
        common = (np.array(each.rows) >= FEW_PEOPLE if each.rows else np.ones(len(each.values), bool)) & keep_any
        kept &= np.append(common, True)[keys[:, at]]
        keys[:, at] = np.append(np.cumsum(common) - 1, -1)[keys[:, at]]
        levels.append(Levels(each.reader, [value for value, keep in zip(each.values, common, strict=True) if keep], ()))
    return Groups(levels, keys[kept]), kept
