"""Stable 64-bit hashes of cells. Saved models draw from them, so they must never change."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_scale.arrays import Floats, Keys
from fairast_scale.schema.values import factorize, is_text, numbers, parse_numbers, trimmed, value_type

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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


def hash_column(rows: pa.Table, column: str) -> Keys:
    """Hash each cell by its value, whatever the type that holds it: 7, 7.0 and "7" agree."""
    cells = rows[column]
    kind = value_type(cells.type)
    if pa.types.is_integer(kind) and max(map(abs, (pc.min(cells).as_py() or 0, pc.max(cells).as_py() or 0))) >= 10**15:
        cells = cells.cast(pa.large_string())
    elif not is_text(kind):
        return hash_numbers(numbers(rows, column))
    codes, distinct = factorize(cells)
    texts = trimmed(distinct, column)
    values = parse_numbers(texts)
    # `12e34567` is a hexadecimal identifier, not a number too large to hold.
    lettered = pc.match_substring(texts, "e").fill_null(False).to_numpy(zero_copy_only=False)
    worded = (np.isnan(values) | lettered) & (pc.binary_length(texts).fill_null(0).to_numpy() > 0)
    return np.where(worded, hash_texts(texts), hash_numbers(values))[codes]


def hash_rows(rows: pa.Table, columns: list[str]) -> Keys:
    keys = np.zeros(len(rows), np.uint64)
    for column in columns:
        keys = mix(keys ^ hash_column(rows, column))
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
