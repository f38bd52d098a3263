"""Infer the type and the convention of a column of text from all of its cells, by statistics that add up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.columns import is_text
from fairast_connectors.text import dates, numbers
from fairast_connectors.text.notation import COMMA, DECIMAL_MARKS, POINT, Notation
from fairast_connectors.text.parse import MOST_WORDS, Readings, parse_text, possible_values, present_cells
from fairast_connectors.text.strings import among, as_array, narrowed, raw_bytes

TEXT = pa.large_string()

_CODE = r"^[+-]?0\d|^\+\d{7,}$"
"""A postcode with a leading zero, or a telephone number."""
_PROBE = 64
_WIDENINGS = ([pa.bool_()], [pa.int64(), pa.float64()], [pa.date32(), dates.TIME, dates.ZONED_TIME])


@dataclass(frozen=True)
class TextStats:
    """What the cells seen so far spell."""

    kinds: frozenset[pa.DataType] = frozenset()
    """The types of their values. Codes, which look like numbers, count as `TEXT`."""
    words: frozenset[str] = frozenset()
    """A few of the cells that spell no value."""
    shown: frozenset[str] = frozenset()
    """The conventions under which alone some cell can be read."""
    ambiguous: tuple[str, tuple[str, str]] | None = None
    """A cell, and two conventions that read it differently."""

    @classmethod
    def of(cls, cells: pa.ChunkedArray, notation: Notation) -> TextStats:
        texts = as_array(cells)
        texts = texts.dictionary.take(texts.indices.unique()) if pa.types.is_dictionary(texts.type) else texts
        head = present_cells(texts[:_PROBE]).drop_null()
        is_words = not notation.date_format and possible_values(head.unique()).null_count > MOST_WORDS
        return cls._of_cells(head if is_words else present_cells(texts).drop_null(), notation)

    @classmethod
    def _of_cells(cls, cells: pa.Array, notation: Notation) -> TextStats:
        if not len(cells):
            return cls()
        if not notation.date_format and (plain := numbers.cast_plain(cells)):
            return cls(_number_kinds(cells, plain[1]), shown=frozenset(plain[1] or ()))
        if not notation.date_format and (times := dates.cast_iso(cells)) is not None:
            return cls(frozenset([times.type]))
        readings = Readings.of(cells.unique(), notation)
        read, ambiguous = readings.cells.filter(pc.invert(readings.unread)), readings.cells.filter(readings.ambiguous)
        mark = min(readings.shown) if len(readings.shown) == 1 else None
        return cls(
            _number_kinds(read, mark) if readings.rivals == DECIMAL_MARKS else frozenset([readings.kind]),
            frozenset(readings.cells.filter(readings.unread)[: MOST_WORDS + 1].to_pylist()),
            frozenset(readings.shown),
            (ambiguous[0].as_py(), readings.rivals) if len(ambiguous) else None,
        )

    def __add__(self, other: TextStats) -> TextStats:
        words = frozenset(sorted(self.words | other.words)[: MOST_WORDS + 1])
        return TextStats(self.kinds | other.kinds, words, self.shown | other.shown, self.ambiguous or other.ambiguous)

    @property
    def type(self) -> pa.DataType:
        """The narrowest type that holds every cell."""
        return TEXT if self.words else self.type_of_values

    @property
    def type_of_values(self) -> pa.DataType:
        """The same, if a few words are set aside."""
        return self.widest_kind if len(self.words) <= MOST_WORDS else TEXT

    @property
    def widest_kind(self) -> pa.DataType:
        for widening in _WIDENINGS:
            if self.kinds and self.kinds <= set(widening):
                return max(self.kinds, key=widening.index)
        return TEXT


def _number_kinds(cells: pa.Array, mark: str | None) -> frozenset[pa.DataType]:
    """With no ``mark``, either may be one."""
    if not len(cells):
        return frozenset()
    kinds = {TEXT} if pc.match_substring_regex(cells, _CODE).true_count else set()
    if raw_bytes(cells).max() <= ord("9") and (raw_bytes(cells) >= ord("-")).all() and mark != COMMA:
        return frozenset({*kinds, pa.float64() if (raw_bytes(cells) == ord(POINT)).any() else pa.int64()})
    folded = pc.ascii_lower(narrowed(cells))
    truths = among(folded, ("true", "false"))
    if truths.true_count:
        kinds.add(pa.bool_())
    if truths.false_count:
        fractions = pc.match_substring_regex(folded, rf"[{mark or '.,'}%]|\de[+-]?\d|inf")
        kinds.add(pa.float64() if fractions.true_count else pa.int64())
    return frozenset(kinds)


def describe(rows: pa.Table, notation: Notation) -> dict[str, TextStats]:
    return {name: TextStats.of(rows[name], notation) for name in rows.column_names}


def merge(described: Sequence[Mapping[str, TextStats]]) -> dict[str, TextStats]:
    return {name: sum((each[name] for each in described), TextStats()) for name in described[0]}


def conventions(stats: Mapping[str, TextStats], notation: Notation) -> dict[str, str]:
    """Settle each ambiguous column by its own cells, the options, the other columns, or else a file's delimiter."""
    shown_anywhere = {each for column in stats.values() if column.type_of_values != TEXT for each in column.shown}
    settled = {}
    for name, column in stats.items():
        if column.ambiguous is None:
            continue
        cell, rivals = column.ambiguous
        own, others = column.shown & set(rivals), shown_anywhere & set(rivals)
        if len(own) == 1:
            settled[name] = min(own)
        elif told := notation.convention(name, rivals):
            settled[name] = told
        elif not own and len(others) == 1 and notation.delimiters:
            settled[name] = min(others)
        elif not own and rivals == DECIMAL_MARKS and _point_is_usual(cell, notation.delimiters):
            settled[name] = POINT
    return settled


def _point_is_usual(cell: str, delimiters: str) -> bool:
    """Spreadsheets separate cells with semicolons exactly where the comma is the decimal mark."""
    return delimiters == COMMA or (";" not in delimiters and COMMA not in cell)


def convert(rows: pa.Table, schema: pa.Schema, notation: Notation) -> pa.Table:
    """Give the columns their inferred types."""
    for at, field in enumerate(schema):
        if is_text(rows[at].type) and not is_text(field.type):
            values = parse_text(as_array(rows[at]), field.name, notation).values
            rows = rows.set_column(at, field.name, as_type(values, field.type))
    return rows.cast(schema)


def as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast parsed values. Those of the other family, numbers for times or times for numbers, become null."""
    if pa.types.is_temporal(values.type) != pa.types.is_temporal(kind):
        return pa.nulls(len(values), kind)
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
    return values.cast(kind, safe=False)
