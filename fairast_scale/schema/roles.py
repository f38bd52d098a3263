"""Which columns are features, and of what kind."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_connectors.table import Table
from fairast_scale.limits import MAX_COLUMNS
from fairast_scale.schema.spec import Spec

NUMERICAL, CATEGORICAL, IDENTIFIER = "numerical", "categorical", "identifier"

ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid|key|ssn|index|no|nr|number|ref)$|^id[^a-z])|[a-z](Id|ID)$")
_SURE_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|guid|ssn)$)|[a-z](Id|ID)$")
"""Unlike `price_index` or `loan_number`, such a name is no measurement even if its values repeat."""
_NEARLY_ALL = 0.95


def columns_in_use(table: Table, spec: Spec, also: Sequence[str | None] = ()) -> list[str]:
    """Return the columns to read: all but the excluded ones. ``also`` names decision and score columns."""
    needed = [each for each in (spec.label, spec.id, *spec.protected, *spec.feature, *also) if each is not None]
    table.require([*spec.named_columns(), *needed])
    excluded: set[str] = set()
    for pattern in spec.exclude:
        matches = {column for column in table.columns if column == pattern or fnmatchcase(column, pattern)}
        if not matches and not any(sign in pattern for sign in "*?[") and not table.is_unreadable(pattern):
            raise unknown_name("column", pattern, table.columns)
        excluded |= matches
    columns = [column for column in table.columns if column not in excluded or column in needed]
    if len(columns) > MAX_COLUMNS:
        raise InputError(f"The table has {len(columns):,} columns; the limit is {MAX_COLUMNS:,}. Use --exclude.")
    return columns


@dataclass(frozen=True)
class ColumnStats:
    numeric: bool
    """Every value is a number or a time, though it may be stored as text."""
    unique: int
    """Distinct values, not counting missing ones or differences of letter case."""
    spellings: int
    """Distinct values when letter case does count, as it does in an identifier."""
    missing: int
    low: float
    high: float
    """The finite range of a numeric column."""
    whole: bool


@dataclass(frozen=True)
class Roles:
    kinds: Mapping[str, str]
    """`NUMERICAL`, `CATEGORICAL` or `IDENTIFIER` for each column that was read."""
    features: Sequence[str]
    """Neither protected, nor an outcome, nor left out."""
    left_out: Mapping[str, str]
    """The reason for each other column."""
    identifiers: Sequence[str]
    """``--id`` first, then those that were recognised, then any stored index."""
    notes: Sequence[str]

    @classmethod
    def assign(
        cls,
        table: Table,
        spec: Spec,
        columns: Mapping[str, ColumnStats],
        rows: int,
        outcomes: Mapping[str | None, str] | None = None,
    ) -> Roles:
        """``outcomes`` maps a decision or score column to its role."""
        roles = {**(outcomes or {}), spec.label: "label"}
        kinds, features = {}, []
        left_out = {column: "excluded" for column in table.columns if column not in columns}
        for column, stats in columns.items():
            has_role = column in roles or column in spec.protected or column in spec.feature
            reason = None if has_role else _why_identifier(column, stats, rows, table, spec)
            coded = column in spec.categorical or column in spec.bins or not stats.numeric or stats.unique <= 2
            kinds[column] = IDENTIFIER if reason else CATEGORICAL if coded else NUMERICAL
            if reason:
                left_out[column] = reason
            elif column in roles:
                if column != spec.label:
                    left_out[column] = f"the {roles[column]}"
            elif stats.unique == 0:
                left_out[column] = "always missing"
            elif column not in spec.protected:
                features.append(column)
        identifiers = [column for column, kind in kinds.items() if kind == IDENTIFIER]
        identifiers.sort(key=lambda column: (column != spec.id, column in table.index_columns))
        repeating = [
            each for each in features if each not in spec.feature and _repeats_people(each, columns[each], rows)
        ]
        left_out |= dict.fromkeys(repeating, "named like an identifier, with many values")
        notes = [
            f"Column {column!r} is named like an identifier, so it is no feature. If it identifies people, pass it as "
            f"--id, which keeps each one's rows together. If it describes them, pass --feature {column}."
            for column in repeating
        ]
        features = [each for each in features if each not in repeating]
        return cls(kinds, tuple(features), left_out, tuple(identifiers), notes)


def _repeats_people(column: str, stats: ColumnStats, rows: int) -> bool:
    return _SURE_ID_NAME.search(column) is not None and stats.spellings >= max(50, rows / 20)


def is_run(low: float, high: float, unique: int, rows: int) -> bool:
    """Whether whole numbers with this range would number the rows, with few gaps."""
    return unique >= _NEARLY_ALL * rows and high - low + 1 <= 1.5 * unique


def _why_identifier(column: str, stats: ColumnStats, rows: int, table: Table, spec: Spec) -> str | None:
    if column == spec.id:
        return "the identifier"
    if column in table.index_columns:
        return "a stored index"
    if rows < 50 or stats.spellings < _NEARLY_ALL * rows:
        return None
    if not stats.numeric:
        return "an identifier: text that is nearly all distinct"
    if stats.whole and is_run(stats.low, stats.high, stats.spellings, rows):
        return "an identifier: a near-consecutive run of integers"
    return "an identifier: named like one and nearly all distinct" if ID_NAME.search(column) else None
