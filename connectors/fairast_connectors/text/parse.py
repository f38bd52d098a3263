"""Read cells of text as the numbers or times that they spell.

Most cells have one reading. ``1.234`` and ``01/02/2024`` have two: the other cells of the batch decide, or else the
notation. Where neither does, `Ambiguous` asks the table to look at all of its rows.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.blanks import NUMBER_BLANKS
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.text import dates, numbers
from fairast_connectors.text.notation import DATE_ORDERS, DECIMAL_MARKS, Ambiguous, Notation
from fairast_connectors.text.strings import among, matching, narrowed, raw_bytes, tidy, without

MOST_WORDS = 3
"""How many spellings such as "Exempt" a column may hold, and still be one of numbers."""

_POSSIBLE = (
    r"(?:[^a-z]|[etz]|[ap]m|utc|usd?|eur|gbp|chf|inf|infinity|true|false"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*|[acr][^\w])+"
)
"""Every number and time matches this, and few words do. It spares a column of words the longer patterns."""


@dataclass(frozen=True)
class ParsedText:
    values: pa.Array
    """Doubles, dates or timestamps; null for a missing cell or a word."""
    words: pa.Array | None = None
    """Flags the cells that are neither missing nor a value, if there are any."""


def parse_text(texts: pa.Array, column: str, notation: Notation, missing: Collection[str] = ()) -> ParsedText:
    """Read an array of text. ``missing`` holds further spellings, in lower case, of a missing value."""
    if not pa.types.is_dictionary(texts.type):
        if not missing and (values := _cast(texts, notation)) is not None:
            return ParsedText(values)
        texts = texts.dictionary_encode()
    present = present_cells(texts.dictionary, missing)
    if _has_only_words(present):
        values = pa.nulls(len(present), pa.float64())
    elif (values := _cast(present, notation)) is not None:
        return ParsedText(values.take(texts.indices))
    else:
        values = Readings.of(present, notation).choose(column, notation)
    words = pc.and_(present.is_valid(), values.is_null()).take(texts.indices).fill_null(False)
    return ParsedText(values.take(texts.indices), words if words.true_count else None)


def present_cells(texts: pa.Array, missing: Collection[str] = ()) -> pa.Array:
    """Tidy the cells, with null for those that stand for a missing number."""
    texts = tidy(texts if pa.types.is_string(texts.type) else texts.cast(pa.large_string()))
    folded = pc.utf8_lower(texts) if missing else pc.ascii_lower(texts)
    kept = without(folded, {*NUMBER_BLANKS, *missing})
    return texts if kept is folded else pc.if_else(kept.is_valid(), texts, None)


def possible_values(cells: pa.Array) -> pa.Array:
    """Return the cells in lower case, with null for most words."""
    return matching(pc.ascii_lower(narrowed(cells)), _POSSIBLE)


def _has_only_words(present: pa.Array) -> bool:
    """A cell with no digit spells a value only as `true`, `false` or `inf`."""
    content = raw_bytes(present)
    if ((content >= ord("0")) & (content <= ord("9"))).any() or content.max(initial=0) >= 0xEF:
        return False
    return not among(pc.ascii_ltrim(pc.ascii_lower(present), "+-"), ("true", "false", "inf", "infinity")).true_count


def _cast(texts: pa.Array, notation: Notation) -> pa.Array | None:
    if pa.types.is_string_view(texts.type) or _fits_format(texts[:32], notation):
        return None
    plain = numbers.cast_plain(texts)
    return plain[0] if plain else dates.cast_iso(texts)


def _fits_format(texts: pa.Array, notation: Notation) -> bool:
    """Whether every cell with a digit is written as ``--date-format`` says, which may be as 20240131."""
    if not notation.date_format:
        return False
    digits = matching(texts, r".*\d.*").drop_null()
    return bool(len(digits)) and not dates.parse_as_told(digits, notation.date_format).null_count


@dataclass(frozen=True)
class Readings:
    """Distinct cells, and their values under each of two rival conventions."""

    cells: pa.Array
    rivals: tuple[str, str]
    values: list[pa.Array]
    kind: pa.DataType
    as_told: bool = False

    @classmethod
    def of(cls, cells: pa.Array, notation: Notation) -> Readings:
        """Read the cells as numbers, or as times if more of them are that."""
        if notation.date_format and _fits_format(cells[:32], notation) and _fits_format(cells, notation):
            times = dates.parse_as_told(cells, notation.date_format)
            has_clock = any(code in notation.date_format for code in ("%H", "%I"))
            return cls(cells, DATE_ORDERS, [times, times], dates.TIME if has_clock else pa.date32(), as_told=True)
        folded = possible_values(cells)
        as_numbers = cls(cells, DECIMAL_MARKS, numbers.parse(folded), pa.float64())
        others = matching(pc.if_else(as_numbers.unread, folded, None), r"(?:[a-z.]+ )?\d.{5,40}")
        if len(others) - others.null_count <= as_numbers.n_read:
            return as_numbers
        as_times = cls(cells, DATE_ORDERS, dates.parse(others), _time_type(others))
        return as_times if as_times.n_read > as_numbers.n_read else as_numbers

    @property
    def unread(self) -> pa.Array:
        """Flags the cells that are present, and that neither convention can read."""
        return pc.and_(self.cells.is_valid(), pc.coalesce(*self.values).is_null())

    @property
    def n_read(self) -> int:
        return int(len(self.cells) - pc.coalesce(*self.values).null_count)

    @property
    def shown(self) -> set[str]:
        """The conventions under which alone some cell can be read."""
        others = zip(self.rivals, reversed(self.values), strict=True)
        return {rival for rival, other in others if len(other) - other.null_count < self.n_read}

    @property
    def ambiguous(self) -> pa.Array:
        return pc.not_equal(*self.values).fill_null(False)

    def choose(self, column: str, notation: Notation) -> pa.Array:
        """Return one value for each cell, or null. Among mostly words, an ambiguous cell counts as one more."""
        mostly_words = self.unread.true_count > max(MOST_WORDS, self.n_read)
        convention = min(self.shown) if len(self.shown) == 1 else notation.convention(column, self.rivals)
        values = pc.coalesce(*(reversed(self.values) if convention == self.rivals[1] else self.values))
        if convention is None and self.ambiguous.true_count:
            if not mostly_words:
                raise Ambiguous(column, self.cells.filter(self.ambiguous)[0].as_py(), self.rivals)
            values = pc.if_else(self.ambiguous, None, values)
        if self.rivals == DATE_ORDERS and not mostly_words:
            values = self._with_centuries(values, column, notation)
        return values.cast(self.kind, safe=False)

    def _with_centuries(self, times: pa.Array, column: str, notation: Notation) -> pa.Array:
        if self.as_told:
            short = pa.repeat("%y" in str(notation.date_format), len(times))
        else:
            short = dates.has_short_year(pc.ascii_lower(self.cells))
        if notation.first_year is not None:
            return pc.if_else(short, dates.into_century(times, notation.first_year), times)
        today = datetime.now(UTC).replace(tzinfo=None)
        if (at := pc.index(pc.and_(short, pc.greater(pc.year(times), today.year)), True).as_py()) >= 0:
            year = times[at].as_py().year
            raise InputError(
                f"Column {column!r} holds {self.cells[at].as_py()!r}, whose year may be {year - 100} or {year}. "
                f"Say when years of two digits begin: --first-year {today.year - 99} puts them all in the past, "
                f"and --first-year {dates.FIRST_YEAR} reads this one as {year}."
            )
        return times


def _time_type(folded: pa.Array) -> pa.DataType:
    if not pc.match_substring(folded, ":").true_count:
        return pa.date32()
    return dates.ZONED_TIME if pc.match_substring_regex(folded, dates.HAS_ZONE).true_count else dates.TIME
