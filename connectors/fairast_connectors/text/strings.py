"""Tidy Arrow arrays of text. Each step first checks the raw bytes, since most columns need none."""

import unicodedata
from collections.abc import Collection
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def as_array(cells: pa.ChunkedArray) -> pa.Array:
    """Join the chunks. Arrow would copy even a single one."""
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def raw_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """Return the bytes of all the cells, end to end."""
    _, offsets, content = texts.buffers()
    if not len(texts) or content is None:
        return np.zeros(0, np.uint8)
    bounds = np.frombuffer(offsets, np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    return np.frombuffer(content, np.uint8)[bounds[texts.offset] : bounds[texts.offset + len(texts)]]


def tidy(texts: pa.Array) -> pa.Array:
    """Trim the cells, and compose their accents."""
    content = raw_bytes(texts)
    is_ascii = content.max(initial=0) < 0x80
    if is_ascii and content.min(initial=0xFF) > ord(" "):
        return texts
    texts = pc.ascii_rtrim(texts, "\0") if not content.all() else texts
    return pc.ascii_trim_whitespace(texts) if is_ascii else composed(pc.utf8_trim_whitespace(texts))


def composed(texts: pa.Array) -> pa.Array:
    """Write each accent as one character (NFC). macOS and some exports store it apart from its letter."""
    if raw_bytes(texts).max(initial=0) < 0x80:
        return texts
    # Arrow's own `utf8_normalize` takes accents apart, even when it is asked for NFC.
    return _normalised(texts, r"[\p{M}\x{1100}-\x{11ff}]", "NFC")  # Combining marks, and the parts of Korean syllables.


def narrowed(texts: pa.Array) -> pa.Array:
    """Turn the full-width digits and signs of East Asian keyboards into the ordinary ones."""
    return texts if raw_bytes(texts).max(initial=0) < 0xEF else _normalised(texts, r"[\x{ff01}-\x{ff5e}]", "NFKC")


def _normalised(texts: pa.Array, pattern: str, form: Literal["NFC", "NFKC"]) -> pa.Array:
    suspect = pc.match_substring_regex(texts, pattern).fill_null(False)
    normal = [unicodedata.normalize(form, each) for each in texts.filter(suspect).to_pylist()]
    return pc.replace_with_mask(texts, suspect, pa.array(normal, texts.type))


def among(texts: pa.Array, spellings: Collection[str]) -> pa.Array:
    return pc.is_in(texts, pa.array(sorted(spellings), texts.type))


def without(texts: pa.Array, spellings: Collection[str]) -> pa.Array:
    """Make null of the cells that are among the spellings."""
    found = among(texts, spellings)
    return pc.if_else(found, None, texts) if found.true_count else texts


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    """Make null of the cells that do not match the pattern whole."""
    if texts.null_count == len(texts):
        return texts  # This spares compiling the pattern, which can take longer than a small column does.
    return pc.if_else(pc.match_substring_regex(texts, f"^(?:{pattern})$"), texts, None)


def tidy_rows(rows: pa.Table) -> pa.Table:
    """Tidy a table of text, with null for the cells that this leaves empty."""
    return pa.table([_tidy_cells(as_array(cells)) for cells in rows.columns], rows.column_names)


def _tidy_cells(cells: pa.Array) -> pa.Array:
    is_coded = pa.types.is_dictionary(cells.type)
    texts = cells.dictionary if is_coded else cells
    if (tidied := tidy(texts)) is texts or tidied.equals(texts):
        return cells
    if not is_coded:
        return without(tidied, [""])
    recoded = without(tidied, [""]).dictionary_encode()
    return pa.DictionaryArray.from_arrays(recoded.indices.take(cells.indices), recoded.dictionary)
