"""When two cells hold the same value, and when a cell holds none. The rules hold for every source."""

import math
import re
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
from fairast_scale.arrays import Codes, Floats
from fairast_scale.limits import MAX_TEXT_BYTES

# More than 15 digits do not fit a float: such a value is an account number, not an amount.
_NUMBER = r"^[+-]?((\d{1,15}(\.\d*)?|\.\d+)(e[+-]?\d{1,2})?|inf|infinity)$"
_is_number = re.compile(_NUMBER, re.ASCII).match
_TRUTHS = {"true": "1", "false": "0"}
_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def token(value: Any) -> str | None:
    """Spell a value so that equal ones match: ``1``, ``1.0``, ``"1"`` and ``True``; ``"Yes "`` and ``"yes"``."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return None
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float | Decimal):
        number = float(value)
        return None if math.isnan(number) else str(int(number)) if number.is_integer() else repr(number)
    text = str(value).strip().lower()
    return token(float(text)) if _is_number(text) else _TRUTHS.get(text, text)


def tokens(values: Collection[Any]) -> frozenset[str]:
    return frozenset(each for each in map(token, values) if each is not None)


def is_number(spelling: str) -> bool:
    return _is_number(spelling) is not None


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
    encoded = column.unify_dictionaries() if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    distinct = encoded.chunk(0).dictionary
    indices = pa.chunked_array([chunk.indices for chunk in encoded.chunks]).cast(pa.int32())
    codes = (indices.fill_null(len(distinct)) if indices.null_count else indices).to_numpy()
    return codes, pa.concat_arrays([distinct, pa.nulls(1, distinct.type)])


def trimmed(texts: pa.Array, column: str) -> pa.Array:
    texts = texts.cast(pa.large_string())
    if (longest := pc.max(pc.binary_length(texts)).as_py() or 0) > MAX_TEXT_BYTES:
        raise InputError(
            f"Column {column!r} has a cell of {longest:,} bytes; the limit is {MAX_TEXT_BYTES:,}. "
            f"Leave it out with --exclude {column}."
        )
    return pc.utf8_trim_whitespace(texts)


def parse_numbers(folded: pa.Array) -> Floats:
    """Read trimmed, lower-case texts as numbers, with NaN for any that is none."""
    numeric = pc.match_substring_regex(folded, _NUMBER)
    return np.asarray(pc.if_else(numeric, folded, None).cast(pa.float64()).to_numpy(zero_copy_only=False))


def among(folded: pa.Array, spellings: Collection[str]) -> pa.Array:
    return pc.is_in(folded, pa.array(sorted(spellings), folded.type))


def numbers(rows: pa.Table, column: str, missing: Collection[str] = ()) -> Floats:
    """Read a column as numbers, NaN where missing. Times count days. The array may be read-only.

    ``missing`` holds the tokens of further values that mean missing. Other text is an `InputError`.
    """
    cells = rows[column]
    kind = value_type(cells.type)
    if is_text(kind):
        codes, distinct = factorize(cells)
        folded = pc.utf8_lower(trimmed(distinct, column))
        found = parse_numbers(folded)
        blank = pc.or_(among(folded, {*NUMBER_BLANKS, *missing}), folded.is_null()).to_numpy(zero_copy_only=False)
        if (stray := (np.isnan(found) & ~blank)[codes]).any():
            word = distinct[int(codes[stray.argmax()])].as_py()
            raise InputError(
                f"Column {column!r} must hold numbers, but has {word[:60]!r}. "
                f"If that means 'missing', pass --missing '{column}={word[:60]}'."
            )
        values = found[codes]
    else:
        cells, scale = cells.cast(kind), 1.0
        if pa.types.is_date(kind):
            cells = cells.cast(pa.date32()).cast(pa.int32())
        elif pa.types.is_temporal(kind):
            cells, scale = cells.cast(pa.int32() if kind.bit_width == 32 else pa.int64()), _PER_DAY[kind.unit]
        elif pa.types.is_decimal(kind):
            # Through text, since Arrow's direct cast can miss the nearest float.
            cells = cells.cast(pa.string())
        values = cells.cast(pa.float64(), safe=False).to_numpy()
        values = values if scale == 1 else values / scale
    if sentinels := [as_stored(float(each), kind) for each in missing if is_number(each)]:
        values = np.where(np.isin(values, sentinels), np.nan, values)
    return np.asarray(values)
