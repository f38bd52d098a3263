"""A ``--where`` condition: the rows that meet it, and the folders and row groups in which none can."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa
import sqlglot
from sqlglot import exp

from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Part, Snapshot, Table, View
from fairast_connectors.text.inference import TEXT, describe
from fairast_connectors.text.notation import Notation
from fairast_connectors.where.operands import needed_type
from fairast_connectors.where.predicate import Predicate, engine, resolve

_BEYOND_THE_ROW = (exp.Query, exp.Window, exp.AggFunc, exp.Star, exp.Columns, exp.Placeholder, exp.Explode)
_MIRRORED = {exp.EQ: exp.EQ, exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}


class Condition:
    """One condition on a row's own values, in DuckDB's dialect."""

    def __init__(self, text: str) -> None:
        self._tree = _parse(text).transform(_stop_clock, datetime.now(UTC)).transform(_compose_accents)
        self._folded = {column.name.casefold() for column in self._tree.find_all(exp.Column)}
        _refuse_volatile(self._tree)

    def names(self, column: str) -> bool:
        return column.casefold() in self._folded

    def apply(self, table: Table) -> Table:
        return _Filtered(table, self._tree)

    def possible_in_folders(self, partitions: pa.Table) -> list[bool]:
        """Judge each row of partition values by the clauses that name nothing else."""
        known = {name.casefold() for name in partitions.column_names}
        tree = self._tree.unnest()
        clauses = tree.flatten() if isinstance(tree, exp.And) else [tree]
        decided = [each for each in clauses if {c.name.casefold() for c in each.find_all(exp.Column)} <= known]
        try:
            return list(_evaluate(exp.and_(exp.true(), *decided), partitions).fill_null(False).to_pylist())
        except InputError:
            return [True] * len(partitions)  # The rows are judged with the table's notation, or raise the error.

    def possible_in_ranges(self, ranges: Sequence[Mapping[str, tuple[Any, Any]]], schema: pa.Schema) -> list[bool]:
        """Tell for each row group, from its columns' least and greatest values, whether a row might match."""
        ends = {}
        for field in schema:
            if self.names(field.name) and getattr(field.type, "unit", None) != "ns":
                try:
                    low, high = ([each.get(field.name, (None, None))[end] for each in ranges] for end in (0, 1))
                    ends[field.name] = pa.array(low, field.type), pa.array(high, field.type)
                except (pa.ArrowException, OverflowError):
                    continue  # Stored as another type in some files, whose order is not this one's.
        if not ends or not ranges:
            return [True] * len(ranges)
        bounds = pa.table({f"{end} {name}": each[at] for name, each in ends.items() for at, end in enumerate("<>")})
        relaxed = _relax(self._tree, {name: low.type for name, (low, _) in ends.items()})
        return list(_evaluate(relaxed, bounds).fill_null(True).to_pylist())


def _evaluate(tree: Any, rows: pa.Table) -> pa.ChunkedArray:
    """Judge a few rows that are in memory."""
    predicate = Predicate.bind(tree, rows.schema, lambda columns: describe(rows.select(columns), Notation()))
    return predicate(rows, Notation())


class _Filtered(View):
    """The rows of a table that meet a condition, in their order."""

    def __init__(self, whole: Table, tree: Any) -> None:
        super().__init__(whole)
        self._tree = tree
        self._mentioned = [resolve(each, whole.columns) for each in tree.find_all(exp.Column)]

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        with self.whole.open(list(dict.fromkeys([*columns, *self._mentioned]))) as whole:
            predicate = Predicate.bind(self._tree, whole.schema, partial(self.whole.describe_text, snapshot=whole))
            filtered = whole.through(_FilteredPart, predicate=predicate, notation=self.notation)
            yield Snapshot(pa.schema([whole.schema.field(name) for name in columns]), filtered.parts)


@dataclass(frozen=True)
class _FilteredPart:
    part: Part
    predicate: Predicate
    notation: Notation

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        rows = self.part(list(dict.fromkeys([*columns, *(each.column for each in self.predicate.operands)])))
        return rows.filter(self.predicate(rows, self.notation)).select(columns)


def _parse(text: str) -> Any:
    try:
        trees = sqlglot.Dialect.get_or_raise("duckdb").parse_into(exp.Condition, text)
    except sqlglot.errors.SqlglotError as error:
        details = getattr(error, "errors", None)
        near = f" near {details[0]['highlight']!r}" if details else ""
        raise InputError(
            f"--where has a syntax error{near}: {text!r}. Write one SQL condition, with 'single quotes' "
            'around text and "double quotes" around a column name that holds spaces or signs.'
        ) from None
    tree, *others = trees
    if tree is None or others or tree.find(*_BEYOND_THE_ROW):
        raise InputError(f"--where takes one condition on a row's own values, with no subquery or total, not {text!r}.")
    return tree


def _stop_clock(node: exp.Expression, now: datetime) -> exp.Expression:
    """Give every part and every pass the same present moment."""
    called = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    if isinstance(node, exp.CurrentDate) or called == "today":
        return exp.cast(exp.Literal.string(now.date().isoformat()), "date")
    if isinstance(node, exp.CurrentTimestamp) or called == "now":
        return exp.cast(exp.Literal.string(now.isoformat()), "timestamptz")
    return node


def _compose_accents(node: exp.Expression) -> exp.Expression:
    return exp.Literal.string(unicodedata.normalize("NFC", node.name)) if node.is_string else node


def _refuse_volatile(tree: exp.Expression) -> None:
    if called := set(re.findall(r"(\w+)\(", tree.sql("duckdb").lower())):
        listed = engine().sql("SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'").fetchall()
        for name in called.intersection(name for (name,) in listed):
            raise InputError(f"--where must pick the same rows every time, so it cannot call {name}().")


def _relax(node: Any, kinds: Mapping[str, pa.DataType]) -> Any:
    """Rewrite a condition on values as one on ranges, which is false only if no value in range can meet it."""
    node = node.unnest()
    if isinstance(node, exp.And | exp.Or):
        return (exp.and_ if isinstance(node, exp.And) else exp.or_)(*(_relax(each, kinds) for each in node.flatten()))
    if isinstance(node, exp.Between) and not node.args.get("symmetric"):
        return _relax((node.this >= node.args["low"]) & (node.this <= node.args["high"]), kinds)
    if isinstance(node, exp.In) and 0 < len(node.expressions) <= 100:
        return _relax(exp.or_(*(node.this.eq(each) for each in node.expressions)), kinds)
    if type(node) not in _MIRRORED:
        return exp.true()
    compare, column, value = type(node), node.this.unnest(), node.expression
    if not isinstance(column, exp.Column):
        compare, column, value = _MIRRORED[compare], value.unnest(), column
    if not isinstance(column, exp.Column) or column.name not in kinds or value.find(exp.Column, exp.Collate):
        return exp.true()
    if is_text(kinds[column.name]) and not (value.is_string and value.name.isascii() and needed_type(column) == TEXT):
        return exp.true()  # Numbers and dates do not sort as their text does, and an accent has two spellings.
    low: Any
    high: Any
    low, high = (exp.column(f"{end} {column.name}", quoted=True) for end in "<>")
    if is_text(kinds[column.name]):
        low, high = exp.cast(low, "text"), exp.cast(high, "text")
    if compare is exp.EQ:
        return (low <= value) & (high >= value)
    return compare(this=low if compare in (exp.LT, exp.LTE) else high, expression=value.copy())
