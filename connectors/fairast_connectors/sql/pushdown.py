"""Have the database do the sums and draw the sample, and make sure that it does so on one state of the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from fairast_connectors.aggregation import GroupBy, Key, Period, Totals, Value, columns_of
from fairast_connectors.sql import sampling
from fairast_connectors.sql.columns import Column, computed, is_number, schema_of
from fairast_connectors.sql.dialect import INTEGER
from fairast_connectors.sql.dry_run import DryRunOver, is_dry_run, record
from fairast_connectors.sql.expressions import Expression, Select, selecting, spelled
from fairast_connectors.sql.faults import TableChanged
from fairast_connectors.sql.grouping import GroupedSelect
from fairast_connectors.sql.state import State
from fairast_connectors.sql.terms import Declined
from fairast_connectors.table import ColumnTotals

MAX_GROUPS = 1_000_000
PROBE_ROWS, PROBE_GROUPS = 100_000, 95_000
"""This many groups among the first rows foretell more than `MAX_GROUPS`."""
MERGED_SHARE = 0.3
"""The share of that past which queries are not merged, since apart they would have far fewer cells."""
FEW_NUMBERS = 4

_COUNT = computed(spelled(""), INTEGER)


class Pushdown:
    """The statements of one read. Its methods raise `Declined` if the rows have to be read instead."""

    def __init__(self, state: State, conditions: Sequence[Expression], columns: Mapping[str, Column]) -> None:
        self.state, self.conditions, self.columns = state, conditions, columns
        self.dialect = state.database.dialect
        self.fingerprint: dict[tuple[str, ...], int] = {}
        """What the answers so far were taken from: see `GroupedSelect.fingerprint`."""
        self._checked: tuple[str, ...] = ()
        self._known_few: set[Key] = set()

    @property
    def rows(self) -> Select:
        return self.state.source(self.conditions).rows()

    def fetch(self, purpose: str, statement: Select, columns: Sequence[Column]) -> pa.Table:
        if is_dry_run():
            record(purpose, self.state.database.source.render(statement))
            return pa.Table.from_batches([], schema_of(columns))
        return self.state.fetch(statement, columns)

    def aggregate(self, queries: Sequence[GroupBy]) -> list[Totals]:
        self.state.hold()
        answers = {at: found for at, query in enumerate(queries) if query.limit and (found := self._overflow(query))}
        for where in dict.fromkeys(query.where for query in queries):
            if places := [at for at, query in enumerate(queries) if query.where == where and at not in answers]:
                answers.update(zip(places, self._together([queries[at] for at in places]), strict=True))
        if is_dry_run():
            if self.columns.keys() - set(_columns_read(queries)):
                self._record_sample()
            raise DryRunOver
        return [answers[at] for at in range(len(queries))]

    def _overflow(self, query: GroupBy) -> Totals | None:
        """Answer a query with a limit from the first rows, if they already have that many cells."""
        grouping = GroupedSelect([query], self.columns, self.dialect)
        statement = grouping.statement(self.rows.limit(PROBE_ROWS)).limit(query.limit)
        cells = self.fetch("Are there many values among the first rows?", statement, grouping.columns)
        return grouping.answers(cells)[0] if len(cells) == query.limit else None

    def _together(self, queries: Sequence[GroupBy]) -> list[Totals]:
        """Answer queries that have the same ``where`` in as few scans as the number of cells allows."""
        several = len({query.keys for query in queries}) > 1
        for apart in (False, True) if several and self.dialect.grouping_sets else (False,):
            with suppress(Declined):
                grouping, cells = self._scan(queries, apart=apart)
                return grouping.answers(cells)
        if not several:
            raise Declined
        by_keys = {query.keys: [each for each in queries if each.keys == query.keys] for query in queries}
        answers = {keys: iter(self._together(alike)) for keys, alike in by_keys.items()}
        return [next(answers[query.keys]) for query in queries]

    def describe(self, names: Sequence[str]) -> list[ColumnTotals]:
        if not self.dialect.counts_distinct:
            raise Declined
        grouping, cells = self._scan([GroupBy(())], described=names)
        return grouping.descriptions(cells)

    def _scan(self, queries: Sequence[GroupBy], **options: Any) -> tuple[GroupedSelect, pa.Table]:
        """Run one statement, and make sure that it saw the same rows as those before it.

        Unless the engine holds a state, the statement also adds up the rows' hashes: over the columns that were
        read so far, to compare, and over those and its own, for the next one.
        """
        self.state.hold()
        covers_all = queries[0].where is None
        if not covers_all and not self.fingerprint:
            self._verify()
        checked = tuple(dict.fromkeys([*self._checked, *_columns_read(queries), *options.get("described", ())]))
        checksums = [] if self.state.is_held or not covers_all else [self._checked, checked]
        grouping, cells = self.group(queries, checksums=list(dict.fromkeys(filter(None, checksums))), **options)
        if len(cells) > MAX_GROUPS:
            if len(queries) > 1 or not queries[0].limit:
                raise Declined
        elif covers_all:
            self._compare(grouping.fingerprint(cells))
            self._checked = checked
        else:
            self._verify()
        return grouping, cells

    def group(self, queries: Sequence[GroupBy], **options: Any) -> tuple[GroupedSelect, pa.Table]:
        """Scan once. There may be one cell more than `MAX_GROUPS`."""
        grouping = GroupedSelect(queries, self.columns, self.dialect, **options)
        if len(queries) > 1 or not queries[0].limit:
            self.check_forecast(grouping, self.rows)
        statement = grouping.statement(self.rows).limit(MAX_GROUPS + 1)
        return grouping, self.fetch("Count and add up.", statement, grouping.columns)

    def check_forecast(self, grouping: GroupedSelect, rows: Select) -> None:
        """Spare the database a GROUP BY whose result would be too large to use."""
        unknown = {key for key in grouping.keys if isinstance(key, Value | Period)} - self._known_few
        # A query may do all its work before its first row, so it is not run a second time just for a forecast.
        if unknown and not grouping.apart and self.state.database.source.table and self.dialect.limit_is_cheap:
            statement = grouping.forecast(rows.limit(PROBE_ROWS))
            found = self.fetch("How many groups are there among the first rows?", statement, [_COUNT])
            most = PROBE_GROUPS * (MERGED_SHARE if grouping.is_merged and self.dialect.grouping_sets else 1)
            if any(count > most for count in found.column(0).to_pylist()):
                raise Declined
            self._known_few |= unknown

    def _compare(self, fingerprint: dict[tuple[str, ...], int]) -> None:
        if any(self.fingerprint.get(names, found) != found for names, found in fingerprint.items()):
            raise TableChanged(f"The rows in {self.state.database.address} changed during the read. Run again.")
        self.fingerprint |= fingerprint

    def _verify(self) -> None:
        """Follow a statement that saw only some rows with one that would show a change."""
        if not (self.state.is_held and self.fingerprint):
            self._scan([GroupBy(())])

    def sample(self, share: float, seed: int) -> pa.Table:
        if not self.fingerprint:
            self._verify()
        columns, expected = list(self.columns.values()), share * self.fingerprint[()]
        if share >= 1:
            drawn = self.fetch("Read the rows.", selecting(self.rows, [each.value for each in columns]), columns)
        else:
            drawn = self._even_draw(share, seed, expected)
        self._verify()
        return drawn

    def _even_draw(self, share: float, seed: int, expected: float) -> pa.Table:
        for hashed in self._ways_to_draw():
            drawn = self.draw(share, seed, hashed)
            if not hashed or sampling.is_even(drawn.select(hashed), expected):
                return drawn
        columns = list(self.columns.values())
        statement = sampling.thinning(self.rows, columns, self.dialect, share, seed)
        return sampling.repeated(self.fetch("Sample rows that repeat.", statement, [*columns, _COUNT]))

    def _ways_to_draw(self) -> list[tuple[str, ...]]:
        """Return lists of columns to draw by the hash of, cheapest first. An empty one is the dialect's own draw."""
        if self.state.can_draw:
            return [()]
        numbers = tuple(name for name, column in self.columns.items() if is_number(column.type))
        # Text costs the most to hash, and a few numbers nearly always tell rows apart.
        return list(
            dict.fromkeys([numbers if len(numbers) >= FEW_NUMBERS else tuple(self.columns), tuple(self.columns)])
        )

    def draw(self, share: float, seed: int, hashed: Sequence[str]) -> pa.Table:
        columns, most = list(self.columns.values()), round(2 * share * self.fingerprint[()]) + 100
        statement = self.sampled(self.rows, sampling.threshold(share), seed, hashed, columns)
        return self.fetch("Draw a sample.", statement.limit(most), columns)

    def sampled(
        self, rows: Select, threshold: Expression, seed: int, hashed: Sequence[str], columns: Sequence[Column]
    ) -> Select:
        lot = sampling.draw([self.columns[name] for name in hashed], self.dialect, seed)
        return selecting(rows.where(lot < threshold), [each.value for each in columns])

    def _record_sample(self) -> None:
        columns = list(self.columns.values())
        statement = self.sampled(self.rows, sampling.threshold(0.01), 0, self._ways_to_draw()[0], columns)
        self.fetch("Draw a sample. This is for 1%; the share will depend on the count.", statement, columns)


def _columns_read(queries: Sequence[GroupBy]) -> list[str]:
    return columns_of(each for query in queries for each in (*query.keys, *query.sums, *query.extremes))
