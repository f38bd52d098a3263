"""Stable 64-bit hashes of cells. Saved models draw from them, so they must never change."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.text.notation import Notation
from fairast_connectors.text.numbers import cast_counts
from fairast_connectors.text.strings import as_array, matching
from fairast_scale.arrays import Codes, Floats, Keys
from fairast_scale.schema.values import PLAIN_NUMBER, factorize, is_text, numbers, read_numbers, trimmed, value_type

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_PADDED = r"e|^\+|^-?0\d|\.\d*[1-9]0+$"


def mix(keys: Keys) -> Keys:
    """Scramble keys one to one (the SplitMix64 finaliser)."""
    keys = keys + GOLDEN
    keys ^= keys >> np.uint64(30)
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(27)
    keys *= np.uint64(0x94D049BB133111EB)
    keys ^= keys >> np.uint64(31)
    return keys


def uniform(keys: Keys, seed: int, purpose: int = 0) -> Floats:
    """Draw one number in [0, 1) for each key. Draws for another seed or purpose are independent."""
    salt = mix(mix(np.array([seed % 2**64], np.uint64)) ^ np.uint64(purpose))
    return (mix(keys ^ salt) >> np.uint64(11)) * 2.0**-53


def hash_numbers(values: Floats) -> Keys:
    """Hash by value: both zeros are one number, and so are all NaNs."""
    return mix(np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64))


def hash_texts(texts: pa.Array) -> Keys:
    """Hash strings eight bytes at a time, without making Python objects. Null hashes as the empty string."""
    texts = texts.cast(pa.large_string()).fill_null("")
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8), np.zeros(8, np.uint8)])
    words: Keys = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    at, left = bounds[:-1], np.diff(bounds)
    keys = mix(left.astype(np.uint64))
    active = np.arange(len(texts))
    while len(active):
        if not (more := left > 0).all():
            active, at, left = active[more], at[more], left[more]
        spare = (64 - 8 * np.minimum(left, 8)).astype(np.uint64)
        keys[active] = mix(keys[active] ^ (words[at] << spare))
        at, left = at + 8, left - 8
    return keys


def hash_column(rows: pa.Table, column: str, as_words: str = "e") -> Keys:
    """Hash each cell by its value, whatever the type that holds it: 7, 7.0 and "7" agree.

    Text that matches ``as_words`` is never a number. A letter marks `12e34567` as a hexadecimal identifier.
    """
    cells = rows[column]
    kind = value_type(cells.type)
    if pa.types.is_integer(kind) and max(map(abs, (pc.min(cells).as_py() or 0, pc.max(cells).as_py() or 0))) >= 10**15:
        cells = cells.cast(pa.large_string())
    elif pa.types.is_decimal(kind) and not kind.scale and as_words == _PADDED:
        cells = cells.cast(kind).cast(pa.large_string())
    elif not is_text(kind):
        return hash_numbers(numbers(rows, column))
    if not pa.types.is_dictionary(cells.type) and (counts := cast_counts(as_array(cells))) is not None:
        return hash_numbers(counts.cast(pa.float64()).to_numpy(zero_copy_only=False))
    codes, distinct = factorize(cells)
    texts = trimmed(distinct, column)
    values = matching(texts, PLAIN_NUMBER).cast(pa.float64()).to_numpy(zero_copy_only=False)
    lettered = pc.match_substring_regex(texts, as_words).fill_null(False).to_numpy(zero_copy_only=False)
    worded = (np.isnan(values) | lettered) & (pc.binary_length(texts).fill_null(0).to_numpy() > 0)
    return np.where(worded, hash_texts(texts), hash_numbers(values))[codes]


def hash_values(rows: pa.Table, column: str) -> Keys:
    """Like `hash_column`, for the cells of a source, where "$7" is 7 too, and a date is that date in any spelling."""
    if not is_text(rows[column].type):
        return hash_column(rows, column)
    values, words = read_numbers(rows, column)
    keys = hash_numbers(values)
    if words.any():
        keys[words] = hash_column(rows.select([column]).filter(words), column)
    return keys


def hash_as_loaded(rows: pa.Table, column: str) -> Keys:
    """Hash each cell with the type that loading the table would give it. Format-1 models draw from this."""
    is_inferred = Notation.of(rows).delimiters and not read_numbers(rows, column)[1].any()
    return hash_values(rows, column) if is_inferred else hash_column(rows, column)


def hash_spellings(rows: pa.Table, column: str) -> Keys:
    """Hash each cell as an identifier: 7, 7.0 and "7" agree, but "007" is another, and "1.10" is not "1.1"."""
    return hash_column(rows, column, _PADDED)


def hash_rows(rows: pa.Table, columns: list[str], hash_cells: Callable[[pa.Table, str], Keys] = hash_column) -> Keys:
    keys = np.zeros(len(rows), np.uint64)
    for column in columns:
        keys = mix(keys ^ hash_cells(rows, column))
    return keys


def hash_matrix(x: Floats) -> Keys:
    keys = np.zeros(len(x), np.uint64)
    for column in x.T:
        keys = mix(keys ^ hash_numbers(column))
    return keys


def hash_identifiers(rows: pa.Table, column: str, otherwise: Callable[[], Keys]) -> Keys:
    """Hash an identifier. Rows that lack one are not one person, and get their keys from ``otherwise``."""
    keys = hash_column(rows, column)
    absent = keys == hash_numbers(np.array([np.nan]))
    return np.where(absent, otherwise(), keys) if absent.any() else keys


def occurrences(keys: Keys, earlier: tuple[Keys, Codes] | None = None) -> Codes:
    """Number each row among those with its key, from 0. ``earlier`` is the part's entry in `count_earlier`."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    if earlier is not None and len(earlier[0]):
        repeated, counts = earlier
        at = np.searchsorted(repeated, ordered).clip(max=len(repeated) - 1)
        numbers[order] += np.where(repeated[at] == ordered, counts[at], 0)
    return numbers
