"""The roles that a user gives to a table's columns and values."""

import csv
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.options import Options, as_tuple, option


def _groups(groups: Sequence[Any]) -> tuple[dict[str, Any], ...]:
    parsed = []
    for group in groups:
        if not isinstance(group, Mapping):
            # A comma starts a new pair only before another `=`, so a value may hold commas.
            pairs = [pair.partition("=") for pair in re.split(r",(?=[^,=<>]+=)", str(group))]
            if not all(equals for _, equals, _ in pairs):
                raise InputError(f"A group is written COLUMN=VALUE[,COLUMN=VALUE], not {group!r}.")
            group = {column.strip(): value for column, _, value in pairs}
        parsed.append(dict(group))
    return tuple(parsed)


def _bins(items: Sequence[Any]) -> dict[str, tuple[float, ...]]:
    bins = {}
    for item in items:
        if not isinstance(item, Mapping):
            column, _, typed = str(item).rpartition("=")
            item = {column.strip(): typed.split(",")}
        for column, edges in item.items():
            try:
                numbers = sorted({float(edge) for edge in as_tuple(edges)})
            except (TypeError, ValueError):
                numbers = []
            if not column or not numbers or not all(map(math.isfinite, numbers)):
                raise InputError(f"--bins takes a column and its edges, such as age=25,40,65, not {item!r}.")
            bins[column] = tuple(numbers)
    return bins


def _missing(items: Sequence[Any]) -> tuple[str, ...]:
    typed: list[str] = []
    for item in items:
        if isinstance(item, Mapping):
            typed += [f"{column}={value}" for column, values in item.items() for value in as_tuple(values)]
        else:
            typed.append(str(item))
    return tuple(typed)


def _merges(items: Sequence[Any]) -> dict[str, dict[str, tuple[str, ...]]]:
    merges: dict[str, dict[str, tuple[str, ...]]] = {}
    for item in items:
        given = item
        if not isinstance(item, Mapping):
            column, _, typed = str(item).partition("=")
            name, *others = next(csv.reader([typed], skipinitialspace=True)) or [""]
            item = {column.strip(): {name: others}}
        for column, names in item.items():
            if not (column and isinstance(names, Mapping) and all(names) and all(map(as_tuple, names.values()))):
                raise InputError(
                    f"--merge takes a column, a name and its other spellings, such as sex=Female,F,W, not {given!r}."
                )
            for name, spellings in names.items():
                earlier = merges.setdefault(column, {}).get(str(name), ())
                merges[column][str(name)] = (*earlier, *map(str, as_tuple(spellings)))
    for column, names in merges.items():
        uses = Counter(each for name, others in names.items() for each in {o.strip().lower() for o in (name, *others)})
        for each in sorted(each for each, times in uses.items() if times > 1):
            raise InputError(f"--merge gives {each!r} in column {column!r} two names. Keep one.")
    return merges


def _scoped(typed: str) -> tuple[str | None, str]:
    """Split ``COL=VALUE``. In ``>=9``, the sign is part of the value."""
    column, equals, value = typed.partition("=")
    return (column, value) if equals and column and column[-1] not in "<>" else (None, typed)


def _in_column(typed: Sequence[str], column: str) -> tuple[str, ...]:
    return tuple(value for named, value in map(_scoped, typed) if named in (None, column))


def _values(help: str, metavar: str = "VALUE", **details: Any) -> Any:
    return option((), help, object, metavar=metavar, many=True, **details)


def _columns(help: str, metavar: str = "COL") -> Any:
    return option((), help, metavar=metavar, many=True, parse=lambda names: tuple(dict.fromkeys(names)))


@dataclass(frozen=True, kw_only=True)
class Spec(Options):
    """Which column is the outcome, which are protected, and what the others are.

    Wherever a list is expected, one value will do. A value matches the column's own type, in any
    letter case: ``1`` matches ``1.0``, and ``"yes"`` matches ``Yes``.
    """

    label: str | None = option(None, "The column that holds the true outcome.", metavar="COL")
    favorable: Any = _values("A value of the outcome that is good for the person.")
    unfavorable: Any = _values("A value that is bad for the person, '' for an empty cell, or '*' for all others.")
    favorable_decision: Any = _values("A favourable value of the decision, if it differs from the label's.")
    unfavorable_decision: Any = _values("An unfavourable value of the decision, if it differs from the label's.")
    protected: Sequence[str] = _columns("A column that holds a protected attribute.")
    privileged: Any = _values(
        "A privileged group. Default: those whose base rate is at least the table's.", "COL=V[,COL=V]", parse=_groups
    )
    unprivileged: Any = _values("An unprivileged group. Default: all the others.", "COL=V[,COL=V]", parse=_groups)
    bins: Any = _values("Cut a number into ranges; each edge starts one.", "COL=EDGE,EDGE", parse=_bins)
    id: str | None = option(None, "The column that identifies a person.", metavar="COL")
    missing: Any = _values("A value that means 'missing', in one column or in all.", "[COL=]VALUE", parse=_missing)
    not_missing: Any = _values(
        "A value that is real, though it looks like a non-answer or a code.", "[COL=]VALUE", parse=_missing
    )
    merge: Any = _values("Read several spellings as one value, named by the first.", "COL=NAME,OTHER", parse=_merges)
    categorical: Sequence[str] = _columns("A column of numbers that are codes for categories.")
    exclude: Sequence[str] = _columns("A column, or a pattern such as 'note_*', that is no feature.", "COL_OR_GLOB")
    feature: Sequence[str] = _columns("A column to keep as a feature, though it looks like an identifier or a leak.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label in self.protected:
            raise InputError(f"Column {self.label!r} cannot be both the label and a protected column.")
        for group in (*self.privileged, *self.unprivileged):
            for column in group.keys() - set(self.protected):
                raise InputError(f"A group names column {column!r}, which is not protected. Add --protected {column}.")

    def named_columns(self) -> list[str]:
        """Return every column that the spec names, and that a table must therefore have."""
        named = (self.label, self.id, *self.protected, *self.bins, *self.merge, *self.categorical, *self.feature)
        named += tuple(column for column, _ in map(_scoped, (*self.missing, *self.not_missing)))
        return [column for column in dict.fromkeys(named) if column is not None]

    def missing_in(self, column: str) -> tuple[str, ...]:
        """Return the values that stand for 'missing' in one column."""
        return _in_column(self.missing, column)

    def not_missing_in(self, column: str) -> tuple[str, ...]:
        return _in_column(self.not_missing, column)
