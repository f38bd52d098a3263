"""Apply a SQL condition to any table: sqlglot checks it, and DuckDB evaluates it on each part."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from dask.delayed import Delayed
from sqlglot import exp

from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_connectors.runtime.tasks import task
from fairast_connectors.table import Part, Snapshot, Table

_SANDBOX: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "threads": 1,
}
_BEYOND_THE_ROW = (exp.Query, exp.Window, exp.AggFunc, exp.Star, exp.Columns, exp.Placeholder, exp.Explode)
_MIRRORED = {exp.EQ: exp.EQ, exp.LT: exp.GT, exp.LTE: exp.GTE, exp.GT: exp.LT, exp.GTE: exp.LTE}
_thread = threading.local()


class Condition:
    """One condition on a row's own values, in DuckDB's dialect."""

    def __init__(self, text: str) -> None:
        self._tree = _parse(text).transform(_stop_clock, datetime.now(UTC))
        self._folded = {column.name.casefold() for column in self._tree.find_all(exp.Column)}
        _refuse_volatile(self._tree)

    def names(self, column: str) -> bool:
        return column.casefold() in self._folded

    def bind(self, columns: Sequence[str]) -> Test:
        return Test.of(self._tree, columns)

    def possible_in_folders(self, partitions: pa.Table) -> list[bool]:
        """Judge each row of partition values by the clauses that name nothing else."""
        known = {name.casefold() for name in partitions.column_names}
        tree = self._tree.unnest()
        clauses = tree.flatten() if isinstance(tree, exp.And) else [tree]
        decided = [each for each in clauses if {c.name.casefold() for c in each.find_all(exp.Column)} <= known]
        test = Test.of(exp.and_(exp.true(), *decided), partitions.column_names)
        return list(test(partitions).fill_null(False).to_pylist())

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
        return list(Test.of(relaxed, bounds.column_names)(bounds).fill_null(True).to_pylist())


@dataclass(frozen=True)
class Test:
    """A condition tied to a table's columns. They go by position, as DuckDB would confuse ``Age`` with ``age``."""

    tree: exp.Expression
    columns: tuple[str, ...]

    @classmethod
    def of(cls, tree: Any, known: Sequence[str]) -> Test:
        used: dict[str, int] = {}

        def number(node: exp.Expression) -> exp.Expression:
            if not isinstance(node, exp.Column):
                return node
            name = _resolve(".".join(part.name for part in node.parts), known)
            return exp.column(f"column {used.setdefault(name, len(used))}", quoted=True)

        return cls(tree.transform(number), tuple(used))

    def __call__(self, rows: pa.Table) -> pa.ChunkedArray:
        """Return true, false or null for each row."""
        cells = {f"column {at}": _comparable(rows[name]) for at, name in enumerate(self.columns)}
        try:
            relation = _engine().from_arrow(pa.table(cells or {"none": pa.nulls(len(rows))}))
            verdicts = relation.project(self.tree.sql("duckdb")).to_arrow_table().column(0)
        except duckdb.Error as error:
            cause = re.sub(r"column (\d+)", lambda found: self.columns[int(found[1])], str(error).partition("\n")[0])
            raise InputError(f"--where cannot be applied: {cause}") from None
        if verdicts.type != pa.bool_():
            raise InputError("--where must be true or false for each row, as in \"state = 'CA'\" or 'age >= 18'.")
        return verdicts


class Filtered(Table):
    """The rows of a table that meet a condition, in their order."""

    def __init__(self, table: Table, condition: Condition) -> None:
        self._table, self._test = table, condition.bind(table.columns)
        self.name, self.columns, self.index_columns = table.name, table.columns, table.index_columns
        self.notes, self.ordered, self.locations = table.notes, table.ordered, table.locations

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        with self._table.open(list(dict.fromkeys([*columns, *self._test.columns]))) as whole:
            self._test(whole.schema.empty_table())
            parts = [
                task(_FilteredPart, part, test=self._test)
                if isinstance(part, Delayed)
                else _FilteredPart(part, self._test)
                for part in whole.parts
            ]
            yield Snapshot(pa.schema([whole.schema.field(name) for name in columns]), parts)


@dataclass(frozen=True)
class _FilteredPart:
    part: Part
    test: Test

    def __call__(self, columns: Sequence[str]) -> pa.Table:
        rows = self.part(list(dict.fromkeys([*columns, *self.test.columns])))
        return rows.filter(self.test(rows)).select(columns)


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


def _refuse_volatile(tree: exp.Expression) -> None:
    if called := set(re.findall(r"(\w+)\(", tree.sql("duckdb").lower())):
        listed = _engine().sql("SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'").fetchall()
        for name in called.intersection(name for (name,) in listed):
            raise InputError(f"--where must pick the same rows every time, so it cannot call {name}().")


def _resolve(name: str, known: Sequence[str]) -> str:
    alike = [each for each in known if each.casefold() == name.casefold()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    quoting = "In --where, text goes in 'single quotes', and a name with spaces or signs in \"double quotes\"."
    raise InputError(f"{unknown_name('column', name, known)} {quoting}")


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
    if is_text(kinds[column.name]) and not value.is_string:
        return exp.true()  # Text compared with a number is cast, and '10' sorts before '9'.
    low, high = (exp.column(f"{end} {column.name}", quoted=True) for end in "<>")
    if compare is exp.EQ:
        return (low <= value) & (high >= value)
    return compare(this=low if compare in (exp.LT, exp.LTE) else high, expression=value.copy())


def _comparable(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(cells.type):
        # NaN is a missing value here, whereas DuckDB takes it for the greatest number.
        return pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        # DuckDB compares zoned nanoseconds with no other kind of time, not even now().
        return cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    return cells


def _engine() -> duckdb.DuckDBPyConnection:
    if not hasattr(_thread, "engine"):
        _thread.engine = duckdb.connect(config=_SANDBOX)
        _thread.engine.execute("SET TimeZone = 'UTC'")
    return _thread.engine
