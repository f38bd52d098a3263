"""The few values of a protected, outcome or breakdown column, each under one spelling."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Bins, Key, Number, Value
from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Floats
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.schema.answers import is_non_answer, numeric_codes, same_answers, short_non_answers
from fairast_scale.schema.level_values import listed, shown, value_token
from fairast_scale.schema.sentinels import Large, codes_among_large, tell_apart
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import (
    BLANKS,
    NUMBER_BLANKS,
    as_stored,
    factorize,
    is_number,
    level_spelling,
    numbers,
    numbers_and_words,
    token,
    tokens,
    value_type,
)

UNKNOWN = -1
UNSEEN = -2


@dataclass(frozen=True)
class LevelReader:
    """How the cells of one column become levels. Model files store these fields."""

    column: str
    bins: Sequence[float] = ()
    missing: Sequence[str] = ()
    """Tokens of the values that the user calls missing."""
    protected: bool = False
    """Whether non-answers such as "Decline to self-identify" are unknowns too."""
    not_missing: Sequence[str] = ()
    """Tokens of the values that the user calls real, whatever they look like."""
    merged: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The name of the level that each of some spellings belongs to."""
    categorical: bool = False
    """Whether the user calls its numbers codes, so that as a feature too `1.10` is not `1.1`."""

    @classmethod
    def of(cls, column: str, spec: Spec) -> LevelReader:
        names = spec.merge.get(column, {})
        return cls(
            column,
            bins=spec.bins.get(column, ()),
            missing=tuple(sorted(tokens(spec.missing_in(column)))),
            protected=column in spec.protected,
            not_missing=tuple(sorted(tokens(spec.not_missing_in(column)))),
            merged={str(level_spelling(each)): name for name, others in names.items() for each in (name, *others)},
            categorical=column in spec.categorical,
        )

    @property
    def ranges(self) -> list[str]:
        edges = [token(edge) for edge in self.bins]
        return [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f">={edges[-1]}"]

    def key(self, kind: pa.DataType) -> Key:
        """Return what a database may group a column of this type by. A protected number shows each of its codes."""
        is_plain = pa.types.is_integer(value_type(kind)) or pa.types.is_floating(value_type(kind))
        if not (self.bins and is_plain) or self.protected:
            return Value(self.column)
        return Bins(Number(self.column, frozenset(self.missing)), tuple(as_stored(edge, kind) for edge in self.bins))

    def split(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        """Return each row's index into a list of the values as spelled in these rows. Some may be unused."""
        if self.bins:
            return self._cut(rows)[1:]
        indices, distinct = factorize(rows[self.column])
        if len(distinct) > MAX_LEVELS:
            used, indices = np.unique(indices, return_inverse=True)
            distinct = distinct.take(used)
            self.check_size(len(distinct) // 2)  # Room for second spellings; `Levels` applies the limit itself.
        return indices, listed(distinct)

    def split_any(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        """Like `split`, but for any number of values, as a feature may have."""
        if self.bins:
            return self.split(rows)
        indices, distinct = factorize(rows[self.column])
        return indices, listed(distinct)

    def split_to_tally(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        """Like `split`, but keeps what `Levels` needs to notice a protected number such as an age of 9999."""
        return tell_apart(*self._cut(rows)) if self.bins and self.protected else self.split(rows)

    def _cut(self, rows: pa.Table) -> tuple[Floats, Codes, list[Any]]:
        values, _, words = numbers_and_words(rows, self.column, self.missing)
        if words:
            values = numbers(
                rows, self.column, [*self.missing, *(each for each in words if self.is_unknown(each, True))]
            )
        edges = [as_stored(edge, rows[self.column].type) for edge in self.bins]
        codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))
        return values, codes, [*self.ranges, None]

    def check_size(self, n_levels: int) -> None:
        if n_levels > MAX_LEVELS:
            raise InputError(
                f"Column {self.column!r} has more than {MAX_LEVELS:,} values, too many to count people by. "
                f"If it is a number, cut it into ranges: --bins {self.column}=25,40,65."
            )

    def spell(self, value: Any) -> str | None:
        """Return the spelling that all the cells of a value's level share."""
        if isinstance(value, Large) and token(value.value) in self.missing:
            return token(value.value)
        spelled = level_spelling(value)
        return level_spelling(self.merged[spelled]) if spelled is not None and spelled in self.merged else spelled

    def is_unknown(self, spelled: str | None, among_numbers: bool) -> bool:
        if spelled is None or token(spelled) in map(level_spelling, self.missing):
            return True
        if token(spelled) in self.not_missing:
            return False
        return spelled in (NUMBER_BLANKS if among_numbers else BLANKS) or (self.protected and is_non_answer(spelled))

    def adapted(self, counts: Mapping[Any, int]) -> LevelReader:
        """Add the codes for 'unknown', and the spellings of one answer, that a protected column turns out to hold."""
        if not self.protected:
            return self
        cells = _by_spelling(self, counts)
        answers = [each for each in cells if each is not None and not self.is_unknown(each, False)]
        codes: list[Any] = codes_among_large(counts) if self.bins else numeric_codes(answers)
        codes += short_non_answers(answers).intersection(answers)
        unknown = tokens(codes) - set(self.not_missing)
        merged = dict(self.merged)
        for same in same_answers([each for each in answers if token(each) not in unknown]):
            # The user's name for it, or else the fullest word, which is the clearest.
            named = [self.merged[each] for each in same if each in self.merged]
            fullest = max(same, key=lambda each: sum(map(str.isalpha, each)))
            name = named[0] if named else str(shown(cells[fullest][0])).rstrip(".,;")
            merged_earlier = [old for old, new in merged.items() if new in named]
            merged |= dict.fromkeys([*same, *merged_earlier, str(level_spelling(name))], name)
        return replace(self, missing=tuple(sorted({*self.missing, *unknown})), merged=merged)


@dataclass(frozen=True)
class Levels:
    """A column's known values, in sorted order."""

    reader: LevelReader
    values: Sequence[Any]
    """Each level in its commonest spelling, as a JSON value."""
    rows: Sequence[int]
    notes: Sequence[str] = ()
    spellings: Sequence[Any] = ()
    """The commonest cell of each level, exactly as the table holds it."""

    @classmethod
    def resolve(cls, reader: LevelReader, counts: Mapping[Any, int]) -> Levels:
        """Merge the spellings of each value, given the rows that have each spelling."""
        reader = reader.adapted(counts)
        cells = _by_spelling(reader, counts)
        answers = [each for each in cells if each is not None and not reader.is_unknown(each, True)]
        numeric = bool(answers) and all(is_number(each.replace(",", ".")) for each in answers)
        known = [each for each in cells if each is not None and not reader.is_unknown(each, numeric)]
        reader.check_size(len(known))
        if reader.bins:
            known.sort(key=reader.ranges.index)
        elif numeric and len(known) == len(answers):
            known.sort(key=lambda each: (float(each.replace(",", ".")), each))
        else:
            known.sort()
        as_numbers = all(is_number(each) and each == token(each) for each in known)
        return cls(
            reader,
            values=tuple(shown(reader.merged.get(each, cells[each][0]), as_numbers) for each in known),
            rows=tuple(sum(counts[cell] for cell in cells[each]) for each in known),
            notes=tuple(_notes(reader, cells, known, counts)),
            spellings=tuple(cells[each][0] for each in known),
        )

    @property
    def column(self) -> str:
        return self.reader.column

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {level_spelling(value): code for code, value in enumerate(self.values)}

    @cached_property
    def _numeric(self) -> bool:
        return all(is_number(str(each).replace(",", ".")) for each in self._codes)

    @cached_property
    def _codes_by_value(self) -> dict[str | None, int]:
        """Leaves out the levels that share a value, as 1.1 and 1.10 do."""
        values = [value_token(each) for each in self.values]
        sharing = Counter(values)
        return {value: code for code, value in enumerate(values) if sharing[value] == 1}

    def code(self, value: Any) -> int:
        """Return a value's position among the levels, or `UNKNOWN` or `UNSEEN`.

        A number or date that no level spells in the same way matches by value, as ``2.5`` does ``"2.50"``.
        """
        spelled = self.reader.spell(value)
        if spelled in self._codes:
            return self._codes[spelled]
        if self.reader.is_unknown(spelled, self._numeric):
            return UNKNOWN
        if self.reader.protected and len(spelled or "") <= 2 and spelled in short_non_answers(self._codes):
            return UNKNOWN
        return self._codes_by_value.get(value_token(value), UNSEEN)

    def encode(self, rows: pa.Table) -> Codes:
        indices, values = self.reader.split(rows)
        return np.array([self.code(value) for value in values], np.int32).take(indices)

    def value(self, code: int) -> Any:
        return self.values[code] if code >= 0 else None

    def find(self, typed: Any, remedy: str) -> int:
        """Return the code of a value that the user named. It must occur."""
        code = self.code(typed)
        if code < 0 and all(isinstance(value, bool) for value in self.values):
            code = self.code({"yes": True, "no": False, "t": True, "f": False}.get(str(token(typed))))
        if code < 0:
            raise InputError(f"Column {self.column!r} has no value {typed!r}. It holds {self.describe()}. {remedy}")
        return code

    def describe(self) -> str:
        held = [f"{value!r} ({rows:,} rows)" for value, rows in zip(self.values, self.rows, strict=True)]
        return listing(held, most=12) or "only missing values"


def _by_spelling(reader: LevelReader, counts: Mapping[Any, int]) -> dict[str | None, list[Any]]:
    """Group the cells, the commonest first."""
    cells = defaultdict(list)
    for cell in sorted(counts, key=lambda cell: (-counts[cell], str(cell))):
        cells[reader.spell(cell)].append(cell)
    return dict(cells)


def _notes(
    reader: LevelReader, cells: Mapping[str | None, list[Any]], known: Sequence[str], counts: Mapping[Any, int]
) -> list[str]:
    column, notes = reader.column, []
    unknown: Counter[Any] = Counter()
    for each in cells.keys() - {None, "", *known}:
        for cell in cells[each]:
            unknown[shown(cell.value if isinstance(cell, Large) else cell, is_number(str(each)))] += counts[cell]
    if unknown:
        read = (f"{value!r} ({unknown[value]:,} rows)" for value in sorted(unknown, key=str))
        notes.append(f"In column {column!r}, these were read as unknown: {listing(read)}.")
    visibly = (dict.fromkeys(repr(shown(cell)) for cell in cells[each]) for each in known)
    if merged := [" = ".join(same) for same in visibly if len(same) > 1]:
        notes.append(f"In column {column!r}, these spellings were read as one value: {listing(merged)}.")
    if reader.protected and "na" in known and "na" not in reader.not_missing:
        notes.append(
            f"In column {column!r}, {cells['na'][0]!r} was read as a group. "
            f"If it means 'missing', pass --missing '{column}=NA'."
        )
    return notes
