"""The few values of a protected, outcome or breakdown column, each under one spelling."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Floats
from fairast_scale.limits import MAX_LEVELS
from fairast_scale.records import plain
from fairast_scale.schema.sentinels import Large, sentinel_notes, tell_apart
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import (
    BLANKS,
    NUMBER_BLANKS,
    as_stored,
    as_typed,
    factorize,
    is_number,
    numbers,
    token,
    tokens,
)

UNKNOWN = -1
UNSEEN = -2

_NON_ANSWER = re.compile(
    r"""^(unknown|unk|n/a|\#n/a|null|missing|undisclosed|unspecified|undeclared|unreported|refused|withheld|no\ answer
    |no\ response|opt(ed)?[\ -]out|nan|-+|no\ co-?applicant|unidentified
    |unknown(\ ?/\ ?|\ or\ )other|other(\ ?/\ ?|\ or\ )unknown)$
    |(\bnot|n't)\ (self[\ -]?)?identif(y|ied)$|\bdid(\ not|n'?t)\ (answer|respond|say|disclose|provide|specify)\b
    |\bnot\ (available|applicable|provided|specified|stated|disclosed|reported|known|recorded|collected
        |given|answered)\b
    |\bdeclined?s?\b|\b(prefers?|choose|chose|rather)\ not\b
    |\b(not|dont)\ (wish|want)\ to\b|n't\ (wish|want|know)\b""",
    re.VERBOSE,
)
_SEXES = {"f", "m", "female", "male", "woman", "man", "women", "men", "non-binary", "nonbinary", "x"}
_YES_NO = {"y", "n", "yes", "no"}


@dataclass(frozen=True)
class LevelReader:
    """How the cells of one column become levels."""

    column: str
    bins: Sequence[float] = ()
    missing: Sequence[str] = ()
    """Tokens of the values that the user calls missing."""
    protected: bool = False
    """Whether non-answers such as "Decline to self-identify" are unknowns too."""

    @classmethod
    def of(cls, column: str, spec: Spec) -> LevelReader:
        missing = tuple(sorted(tokens(spec.missing_in(column))))
        return cls(column, spec.bins.get(column, ()), missing, column in spec.protected)

    @property
    def ranges(self) -> list[str]:
        edges = [token(edge) for edge in self.bins]
        return [f"<{edges[0]}", *(f"{low} to <{high}" for low, high in pairwise(edges)), f">={edges[-1]}"]

    def split(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        """Return each row's index into a list of the values as spelled in these rows. Some may be unused."""
        if self.bins:
            return self._cut(rows)[1:]
        indices, distinct = factorize(rows[self.column])
        if len(distinct) > MAX_LEVELS:
            used, indices = np.unique(indices, return_inverse=True)
            distinct = distinct.take(used)
            self.check_size(len(distinct) // 2)  # Room for second spellings; `Levels` applies the limit itself.
        return indices, _listed(distinct)

    def split_any(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        """Like `split`, but for any number of values, as a feature may have."""
        if self.bins:
            return self.split(rows)
        indices, distinct = factorize(rows[self.column])
        return indices, _listed(distinct)

    def split_to_tally(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        """Like `split`, but keeps what `Levels` needs to notice a protected number such as an age of 9999."""
        return tell_apart(*self._cut(rows)) if self.bins and self.protected else self.split(rows)

    def _cut(self, rows: pa.Table) -> tuple[Floats, Codes, list[Any]]:
        values = numbers(rows, self.column, self.missing)
        edges = [as_stored(edge, rows[self.column].type) for edge in self.bins]
        codes = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))
        return values, codes, [*self.ranges, None]

    def check_size(self, n_levels: int) -> None:
        if n_levels > MAX_LEVELS:
            raise InputError(
                f"Column {self.column!r} has more than {MAX_LEVELS:,} values, too many to count people by. "
                f"If it is a number, cut it into ranges: --bins {self.column}=25,40,65."
            )

    def is_unknown(self, spelling: str | None, among_numbers: bool) -> bool:
        if spelling is None or spelling in self.missing or spelling in (NUMBER_BLANKS if among_numbers else BLANKS):
            return True
        return self.protected and _NON_ANSWER.search(spelling.replace("_", " ").replace("\u2019", "'")) is not None

    def na_is_unknown(self, answers: Iterable[str | None]) -> bool:
        """`NA` may be Native American, but not among sexes, or among yes and no."""
        others = set(answers) - {"other", *NUMBER_BLANKS}
        return self.protected and bool(others) and (others <= _SEXES or others <= _YES_NO)


@dataclass(frozen=True)
class Levels:
    """A column's known values, in sorted order."""

    reader: LevelReader
    values: Sequence[Any]
    """Each level in its commonest spelling, as a JSON value."""
    rows: Sequence[int]
    notes: Sequence[str] = ()

    @classmethod
    def resolve(cls, reader: LevelReader, tallied: Mapping[Any, int]) -> Levels:
        """Merge the spellings of each value, given the rows that have each spelling."""
        counts: Counter[Any] = Counter()
        for value, rows in tallied.items():
            counts[value.range if isinstance(value, Large) else value] += rows
        spellings: dict[str | None, list[Any]] = defaultdict(list)
        for value in sorted(counts, key=lambda value: (-counts[value], str(value))):
            spellings[token(value)].append(value)
        answers = [each for each in spellings if each is not None and not reader.is_unknown(each, True)]
        numeric = bool(answers) and all(map(is_number, answers))
        known = [each for each in spellings if each is not None and not reader.is_unknown(each, numeric)]
        if "na" in known and reader.na_is_unknown(known):
            known.remove("na")
        reader.check_size(len(known))
        if reader.bins:
            known.sort(key=reader.ranges.index)
        else:
            known.sort(key=float if numeric else str)

        notes = sentinel_notes(reader.column, tallied)
        unknown = [value for each in spellings.keys() - {None, "", *known} for value in spellings[each]]
        if unknown:
            read = (f"{_shown(value)!r} ({counts[value]:,} rows)" for value in sorted(unknown, key=str))
            notes.append(f"In column {reader.column!r}, these were read as unknown: {listing(read)}.")
        if merged := [" = ".join(map(repr, spellings[each])) for each in known if len(spellings[each]) > 1]:
            notes.append(f"In column {reader.column!r}, these spellings were read as one value: {listing(merged)}.")
        if reader.protected and "na" in known:
            notes.append(
                f"In column {reader.column!r}, {spellings['na'][0]!r} was read as a group. "
                f"If it means 'missing', pass --missing '{reader.column}=NA'."
            )
        values = tuple(_shown(spellings[each][0], numeric) for each in known)
        return cls(reader, values, tuple(sum(counts[v] for v in spellings[each]) for each in known), tuple(notes))

    @property
    def column(self) -> str:
        return self.reader.column

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {token(value): code for code, value in enumerate(self.values)}

    @cached_property
    def _numeric(self) -> bool:
        return all(is_number(str(each)) for each in self._codes)

    def code(self, value: Any) -> int:
        """Return a value's position among the levels, or `UNKNOWN` or `UNSEEN`."""
        spelling = token(value)
        if spelling in self._codes:
            return self._codes[spelling]
        if spelling == "na" and self.reader.na_is_unknown(self._codes):
            return UNKNOWN
        return UNKNOWN if self.reader.is_unknown(spelling, self._numeric) else UNSEEN

    def encode(self, rows: pa.Table) -> Codes:
        indices, values = self.reader.split(rows)
        return np.array([self.code(value) for value in values], np.int32)[indices]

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


def _listed(distinct: pa.Array) -> list[Any]:
    if not pa.types.is_floating(distinct.type):
        return list(distinct.to_pylist())
    return [None if value != value else as_typed(value, distinct.type) for value in distinct.to_pylist()]


def _shown(value: Any, numeric: bool = False) -> Any:
    if isinstance(value, int):
        return value
    if numeric and str(value).strip().lower() not in ("true", "false"):
        number = float(value)
        return int(number) if number.is_integer() else number if np.isfinite(number) else str(number)
    return value.strip() if isinstance(value, str) else plain(value)
