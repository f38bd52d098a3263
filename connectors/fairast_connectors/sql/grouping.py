"""Answer several `GroupBy`s with one statement. Nothing here runs one."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from fairast_connectors.aggregation import GroupBy, Key, Number, Term, Totals, Value, columns_of
from fairast_connectors.sql.columns import Column, computed
from fairast_connectors.sql.dialect import BOOLEAN, DOUBLE, INTEGER, TEXT, Dialect
from fairast_connectors.sql.expressions import Filled, Select, listed, over, selecting, spelled
from fairast_connectors.sql.terms import Declined, Terms
from fairast_connectors.table import ColumnTotals


class GroupedSelect:
    """The queries, which have the same ``where``, as one statement.

    By default it groups by all of their keys at once, and each query's cells are added up from those. That works on
    every engine, and in parallel. If that would make too many cells, ``apart`` asks for GROUPING SETS instead.
    """

    def __init__(
        self,
        queries: Sequence[GroupBy],
        columns: Mapping[str, Column],
        dialect: Dialect,
        *,
        apart: bool = False,
        checksums: Sequence[tuple[str, ...]] = (),
        also_by: str | None = None,
        described: Sequence[str] = (),
    ) -> None:
        self._terms = terms = Terms(columns, dialect)
        self._queries = [
            replace(each, keys=tuple(terms.simplest(key, each.keys) for key in each.keys)) for each in queries
        ]
        self._dialect, self.apart = dialect, apart
        self.columns: list[Column] = []
        """What the statement selects. The numbers below are places in this list."""

        self._also: list[Key] = [Value(also_by)] if also_by else []
        self.keys = list(dict.fromkeys([*self._also, *(key for each in self._queries for key in each.keys)]))
        self.is_merged = all({*self._also, *each.keys} != set(self.keys) for each in self._queries)
        self._keys = {key: list(map(self._add, terms.key(key))) for key in self.keys}
        self._n_keys = len(self.columns)
        self._left_out = [self._add(self._grouping(at)) for at in range(self._n_keys if apart else 0)]
        cut = columns_of(key for key in self.keys if not isinstance(key, Value))
        self._examples = {name: self._add(replace(columns[name], value=sa.func.min(terms.cell(name)))) for name in cut}

        self._rows = self._add(computed(spelled(dialect.count), INTEGER))
        self._totals: dict[tuple[str, Term], int] = {}
        for function, term in dict.fromkeys(total for each in self._queries for total in _totals_of(each)):
            self._totals[function, term] = self._add(computed(sa.Function(function, terms.term(term)), DOUBLE))
        if len(self._totals) > dialect.most_sums:
            raise Declined
        self._checksums = {
            names: self._add(computed(sa.func.sum(terms.checksum(names)), INTEGER)) for names in checksums
        }
        self._described = [list(map(self._add, _summary(columns[name], terms))) for name in described]
        self._filters = [terms.within(queries[0].where)] if queries[0].where else []

    def _add(self, column: Column) -> int:
        # Two keys on one number share the key that tells its missing values apart.
        for at, each in enumerate(self.columns):
            if each.value is column.value:
                return at
        self.columns.append(column)
        return len(self.columns) - 1

    def _grouping(self, at: int) -> Column:
        return computed(Filled("GROUPING({0})", self.columns[at].reference), INTEGER)

    def _places(self, keys: Sequence[Key]) -> list[int]:
        return sorted({at for key in keys for at in self._keys[key]})

    def statement(self, rows: Select) -> Select:
        cells = selecting(self._terms.over(rows).where(*self._filters), [each.value for each in self.columns])
        keys = [each.reference for each in self.columns[: self._n_keys]]
        if not self.apart:
            return cells.group_by(*keys)
        sets = dict.fromkeys(tuple(self._places([*self._also, *each.keys])) for each in self._queries)
        bracketed = [Filled("({0})", listed([keys[at] for at in each])) for each in sets]
        return cells.group_by(Filled("GROUPING SETS ({0})", listed(bracketed)))

    def forecast(self, rows: Select) -> Select:
        """Count the cells."""
        keys = [each.reference for each in self.columns[: self._n_keys]]
        distinct = selecting(self._terms.over(rows).where(*self._filters), keys).group_by(*keys)
        return selecting(over(distinct, "found")[0], [spelled(self._dialect.count)], "n")

    def of_slice(self, cells: pa.Table, values: pa.Array) -> pa.Table:
        """Keep the cells in which ``also_by`` has one of the values."""
        return cells.filter(pc.is_in(cells.column(0), values))

    def fingerprint(self, cells: pa.Table) -> dict[tuple[str, ...], int]:
        """Return the sum of the rows' hashes for each list of columns, and under ``()`` their number."""
        whole = self._set(cells, self._queries[0])
        return {
            names: pc.sum(whole.column(at)).as_py() or 0 for names, at in {(): self._rows, **self._checksums}.items()
        }

    def answers(self, cells: pa.Table) -> list[Totals]:
        texts = (each for each in cells.columns[: self._n_keys] if each.type == TEXT)
        if any((pc.max(pc.utf8_length(each)).as_py() or 0) >= self._dialect.longest_key for each in texts):
            raise Declined
        numbered = cells.rename_columns([str(at) for at in range(cells.num_columns)])
        return [self._add_up(self._set(numbered, query), query) for query in self._queries]

    def descriptions(self, cells: pa.Table) -> list[ColumnTotals]:
        """Return the totals of the ``described`` columns, which must have been asked for without keys."""
        if len(cells) > 1:  # Distinct values do not add up over the spellings of a slice.
            raise Declined
        found = []
        for places in self._described:
            count, finite, distinct = (pc.sum(cells.column(at)).as_py() or 0 for at in places[:3])
            ends = pa.chunked_array(
                [chunk for at in places[3:] for chunk in cells.column(at).chunks], cells.field(places[3]).type
            )
            # Engines disagree on where NaN sorts.
            ends = ends.combine_chunks() if finite == count else pa.array([math.nan] * 2, ends.type)
            found.append(ColumnTotals(count, distinct, ends))
        return found

    def _set(self, cells: pa.Table, query: GroupBy) -> pa.Table:
        own = self._places([*self._also, *query.keys])
        tests = [pc.equal(cells.column(flag), int(at not in own)) for at, flag in enumerate(self._left_out)]
        return cells.filter(reduce(pc.and_, tests)) if tests else cells

    def _add_up(self, cells: pa.Table, query: GroupBy) -> Totals:
        whole = {key.column: str(self._keys[key][0]) for key in query.keys if isinstance(key, Value)}
        examples = {name: (str(self._examples[name]), "one") for name in columns_of(query.keys) if name not in whole}
        totals = [(str(self._rows), "sum"), *((str(self._totals[each]), each[0]) for each in _totals_of(query))]
        by = list(map(str, self._places(query.keys)))
        added = cells.group_by(by, use_threads=False).aggregate(list(dict.fromkeys([*examples.values(), *totals])))
        keys = {name: added[whole.get(name) or "_".join(examples[name])] for name in columns_of(query.keys)}
        rows, *others = (added["_".join(each)] for each in totals)
        return Totals(pa.table(keys), pa.table([rows.fill_null(0), *others], list(map(str, range(len(totals))))))


def _summary(column: Column, terms: Terms) -> list[Column]:
    """Select the numbers of cells, of finite cells and of distinct cells, and the least and the greatest."""
    cell = terms.cell(column.name)
    # Not every engine orders booleans.
    number = terms.term(Number(column.name)) if column.type == BOOLEAN or pa.types.is_floating(column.type) else cell
    ordered = number if column.type == BOOLEAN else cell
    counts = [sa.func.count(cell), sa.func.count(number), sa.func.count(sa.distinct(cell))]
    ends = [replace(column, value=function(ordered)) for function in (sa.func.min, sa.func.max)]
    return [*(computed(each, INTEGER) for each in counts), *ends]


def _totals_of(query: GroupBy) -> list[tuple[str, Term]]:
    extremes = [(function, term) for term in query.extremes for function in ("min", "max")]
    return [*(("sum", term) for term in query.sums), *extremes]
