"""When two cells hold the same value, and when a cell holds none. The rules hold for every source."""

import math
import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.blanks import BLANKS as BLANKS
from fairast_connectors.blanks import NUMBER_BLANKS as NUMBER_BLANKS
from fairast_connectors.columns import is_text as is_text
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.text.notation import DATE_ORDERS, Ambiguous, Notation
from fairast_connectors.text.parse import ParsedText, parse_text
from fairast_connectors.text.strings import among as among
from fairast_connectors.text.strings import as_array, tidy
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.limits import MAX_TEXT_BYTES

# More than 15 digits do not fit a float: such a value is an account number, not an amount.
# Saved models hash and match their cells by this pattern, so it must not change.
PLAIN_NUMBER = r"[+-]?((\d{1,15}(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?|inf|infinity)"
_is_number = re.compile(PLAIN_NUMBER, re.ASCII).fullmatch
_WHOLE = re.compile(r"(0|-?[1-9]\d*)([.,]00?|\.0{4,})", re.ASCII)
"""Not `1.000`, which may be a thousand."""
_TRUTHS = {"true": "1", "false": "0"}
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def spelling(value: Any) -> str | None:
    """Spell a cell as a category. ``1``, ``"1.0"`` and ``True`` match, as do ``"Yes "`` and ``"yes"``.

    Other digits stay as they are written: the model ``"1.10"`` is not the model ``"1.1"``, nor ``"07"`` branch ``"7"``.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return None
    if isinstance(value, int) or (isinstance(value, Decimal) and value.is_finite() and value == int(value)):
        return str(int(value))
    if isinstance(value, float | Decimal):
        number = float(value)
        return None if math.isnan(number) else str(int(number)) if number.is_integer() else repr(number)
    text = unicodedata.normalize("NFC", str(value)).strip().lower()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else _TRUTHS.get(text, text)


def token(value: Any) -> str | None:
    """Like `spelling`, but every plain number goes by its value. This is how a value that the user typed matches."""
    text = spelling(value)
    return spelling(float(text)) if text and _is_number(text) else text


def level_spelling(value: Any) -> str | None:
    """Like `spelling`, but also blind to the kind and number of spaces, and to full-width letters."""
    if isinstance(value, str):
        value = " ".join(value.translate(_FULL_WIDTH).split())
    return spelling(value)


def tokens(values: Collection[Any]) -> frozenset[str]:
    return frozenset(each for each in map(token, values) if each is not None)


def is_number(text: str) -> bool:
    return _is_number(text) is not None


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def as_typed(cell: Any, kind: pa.DataType) -> Any:
    """Return a cell as its user knows it: the 0.699999988 of a single-precision column is 0.7."""
    return float(str(np.float32(cell))) if cell is not None and value_type(kind) == pa.float32() else cell


def as_stored(typed: float, kind: pa.DataType) -> float:
    """Undo `as_typed`, to compare a cut-off, an edge or a code with cells. Converting those would cost far more."""
    with np.errstate(over="ignore"):
        single = value_type(kind) == pa.float32() and as_typed(typed, kind) == typed
    return float(np.float32(typed)) if single else typed


def factorize(column: pa.ChunkedArray) -> tuple[Codes, pa.Array]:
    """Return each row's index into the column's distinct values, and those values.

    The last value is always null, and null rows point at it. Others may be unused.
    """
    if pa.types.is_null(column.type) or len(column) == 0:
        return np.zeros(len(column), np.int32), pa.nulls(1, value_type(column.type))
    if (short := _factorize_short_range(column)) is not None:
        return short
    encoded = column.unify_dictionaries() if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    distinct = encoded.chunk(0).dictionary
    indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks]).cast(pa.int32())
    codes = (indices.fill_null(len(distinct)) if indices.null_count else indices).to_numpy()
    return codes, pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])


def _factorize_short_range(column: pa.ChunkedArray) -> tuple[Codes, pa.Array] | None:
    """Whole numbers in a short range, such as 0 and 1, are their own codes. That is much faster than hashing."""
    if column.null_count or not (pa.types.is_integer(column.type) or column.type == pa.float64()):
        return None
    values = column.to_numpy()
    for some in (values[:256], values):
        low, high = some.min().item(), some.max().item()
        if not (high - low < 128 and -(2**30) < low < 2**30):
            return None
        codes = some.astype(np.int32)
        if some.dtype.kind == "f" and (codes != some).any():
            return None
    codes -= int(low)
    return codes, pa.array([*range(int(low), int(high) + 1), None]).cast(column.type)


def trimmed(texts: pa.Array, column: str) -> pa.Array:
    texts = texts.cast(pa.large_string())
    if (longest := pc.max(pc.binary_length(texts)).as_py() or 0) > MAX_TEXT_BYTES:
        raise InputError(
            f"Column {column!r} has a cell of {longest:,} bytes; the limit is {MAX_TEXT_BYTES:,}. "
            f"Leave it out with --exclude {column}."
        )
    return tidy(texts)


def parse_column(rows: pa.Table, column: str, missing: Collection[str] = ()) -> ParsedText:
    """Read a column of text as the numbers or times that it spells, in its table's notation."""
    words = [each for each in missing if not is_number(each)]
    return parse_text(as_array(rows[column]), column, Notation.of(rows), words)


def parse_times(rows: pa.Table, column: str, missing: Collection[str] = ()) -> ParsedText | None:
    """Like `parse_column`, or None unless it is mostly times that the column spells."""
    try:
        parsed = parse_column(rows, column, missing)
    except Ambiguous as doubt:
        if doubt.rivals == DATE_ORDERS:
            raise
        return None
    n_times = (len(rows) - parsed.values.null_count) * pa.types.is_temporal(parsed.values.type)
    return parsed if n_times and (parsed.words is None or n_times >= parsed.words.true_count) else None


def read_numbers(rows: pa.Table, column: str, missing: Collection[str] = ()) -> tuple[Floats, Flags]:
    """Read a column as numbers, and flag the cells that spell none. Times count days. Arrays may be read-only.

    A flagged or missing cell is NaN. ``missing`` holds the tokens of further values that mean missing.
    """
    cells, unreadable = rows[column], np.zeros(len(rows), bool)
    codes = [as_stored(float(each), cells.type) for each in missing if is_number(each)]
    if is_text(cells.type):
        parsed = parse_column(rows, column, missing)
        cells = pa.chunked_array([parsed.values])
        unreadable = unreadable if parsed.words is None else parsed.words.to_numpy(zero_copy_only=False)
    values = _as_floats(cells)
    return np.where(np.isin(values, codes), np.nan, values) if codes else values, unreadable


def _as_floats(cells: pa.ChunkedArray) -> Floats:
    kind = value_type(cells.type)
    cells, scale = cells.cast(kind), 1.0
    if pa.types.is_date(kind):
        cells = cells.cast(pa.date32()).cast(pa.int32())
    elif pa.types.is_temporal(kind):
        cells, scale = cells.cast(pa.int32() if kind.bit_width == 32 else pa.int64()), _PER_DAY[kind.unit]
    elif pa.types.is_decimal(kind):
        # Through text, since Arrow's direct cast can miss the nearest float.
        cells = cells.cast(pa.string())
    values = np.asarray(cells.cast(pa.float64(), safe=False).to_numpy())
    return values if scale == 1 else values / scale


def numbers(rows: pa.Table, column: str, missing: Collection[str] = ()) -> Floats:
    """Like `read_numbers`, for a role that needs a number in every cell that is not missing."""
    values, unreadable = read_numbers(rows, column, missing)
    if unreadable.any():
        word = rows[column][int(unreadable.argmax())].as_py().strip()[:60]
        raise InputError(
            f"Column {column!r} must hold numbers, but has {word!r}. "
            f"If that means 'missing', pass --missing '{column}={word}'."
        )
    return values


def numbers_and_words(rows: pa.Table, column: str, missing: Collection[str] = ()) -> tuple[Floats, Codes, list[str]]:
    """Like `read_numbers`, but keep words such as "Exempt": each row's index among their spellings, or -1."""
    values, unreadable = read_numbers(rows, column, missing)
    indices, distinct = factorize(rows[column].filter(unreadable))
    spelled = [spelling(each) for each in distinct.to_pylist()]
    words = sorted({str(spelled[at]) for at in np.unique(indices)})
    position: dict[str | None, int] = {word: at for at, word in enumerate(words)}
    codes = np.full(len(rows), -1)
    codes[unreadable] = np.array([position.get(each, -1) for each in spelled])[indices]
    return values, codes, words


def as_values(rows: pa.Table, column: str, missing: Collection[str] = ()) -> list[Any]:
    """Return a few cells of text as the numbers or times that they spell. Words stay as they are."""
    parsed = parse_column(rows, column, missing)
    values = parsed.values.to_pylist()
    if parsed.words is None:
        return list(values)
    spelled = zip(values, rows[column].to_pylist(), parsed.words.to_pylist(), strict=True)
    return [text if is_word else value for value, text, is_word in spelled]
