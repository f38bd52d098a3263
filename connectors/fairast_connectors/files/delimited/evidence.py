"""Choose a column's type from all of its cells: each block lists the readings that fit, and those in common stay."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.blanks import NUMBER_BLANKS
from fairast_connectors.files.delimited.readings import NUMBERS, Reading

MOST_WORDS = 3
"""Spellings such as "unknown" that a column of numbers may hold, for the user to name as missing."""

_PROBE = 16


@dataclass(frozen=True)
class Evidence:
    """What the cells seen so far allow."""

    fitting: frozenset[str] | None = None
    """The names of the readings that fit, or None while there are only blanks and words."""
    ambiguous: str | None = None
    """A cell that two of them read differently."""
    words: frozenset[str] = frozenset()
    """The few spellings with a word in them that were set aside."""

    def __add__(self, other: Evidence) -> Evidence:
        if len(words := self.words | other.words) > MOST_WORDS:
            return _TEXT
        seen = [each.fitting for each in (self, other) if each.fitting is not None]
        return Evidence(frozenset.intersection(*seen) if seen else None, self.ambiguous or other.ambiguous, words)

    def rivals(self, known: Mapping[str, Reading]) -> dict[str | None, Reading]:
        """Return the best reading under each convention that fits, or only one if they agree."""
        best: dict[str | None, Reading] = {}
        for name, reading in known.items():
            if name in (self.fitting or ()) and (name in NUMBERS or not self.words):
                best.setdefault(reading.convention, reading)
        return {None: best[None]} if None in best else best


_TEXT = Evidence(frozenset())


def examine(cells: pa.ChunkedArray, known: Mapping[str, Reading]) -> Evidence:
    spellings = cells.combine_chunks().dictionary
    evidence = _weigh(spellings, known)
    if evidence != _TEXT:
        return evidence
    words = _words(_folded(spellings[:_PROBE]))
    if len(words) <= MOST_WORDS and len(spellings) > _PROBE:
        words = _words(_folded(spellings))
    if not 0 < len(words) <= MOST_WORDS:
        return _TEXT
    others = spellings.filter(pc.invert(pc.is_in(_folded(spellings), words)))
    return replace(_weigh(others, known), words=frozenset(words.to_pylist()))


def _weigh(spellings: pa.Array, known: Mapping[str, Reading]) -> Evidence:
    head = _folded(spellings[:_PROBE]).drop_null()
    # Compiling every reading's pattern takes longer than examining most columns, so plain words are ruled out first.
    if pc.match_substring_regex(head, r"\d|inf|true|false").false_count:
        return _TEXT
    names = _fitting(head, known, known) if len(head) else list(known)
    if not names:
        return _TEXT
    folded = _folded(spellings).drop_null()
    if not len(folded):
        return Evidence()
    evidence = Evidence(frozenset(_fitting(folded, known, names) if len(spellings) > _PROBE else names))
    if len(rivals := evidence.rivals(known)) < 2:
        return evidence
    one, other, *_ = (reading.convert(folded) for reading in rivals.values())
    differing = folded.filter(pc.not_equal(one, other))
    return replace(evidence, ambiguous=differing[0].as_py() if len(differing) else None)


def _fitting(folded: pa.Array, known: Mapping[str, Reading], names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        if found and found[-1] in NUMBERS and name not in NUMBERS:
            break
        if any(each in found for each in known[name].within) or known[name].fits(folded):
            found.append(name)
    return found


def _words(folded: pa.Array) -> pa.Array:
    """Return the distinct spellings that hold two letters in a row, or a letter and no digit."""
    worded = pc.match_substring_regex(folded, r"\pL\pL|^\D*\pL\D*$")
    return folded.filter(pc.and_not(worded, pc.match_substring_regex(folded, "usd|eur|gbp|chf"))).unique()


def convert(cells: pa.ChunkedArray, reading: Reading | None, words: frozenset[str]) -> pa.Array:
    """Apply a reading. With none, the cells are trimmed text, and null where empty.

    Numbers among words stay text, spelled plainly, so that ``--missing`` can still make a number column of them.
    """
    coded = cells.combine_chunks()
    if reading is not None and not words:
        return reading.convert(_folded(coded.dictionary)).take(coded.indices)
    texts = _trimmed(coded.dictionary)
    if pc.string_is_ascii(texts).false_count:
        texts = pc.utf8_normalize(texts, "NFC")
    if reading is not None and not reading.is_plain:
        folded = _folded(coded.dictionary)
        amounts = reading.convert(pc.if_else(pc.is_in(folded, pa.array(sorted(words))), None, folded))
        texts = pc.coalesce(amounts.cast(pa.string()), texts)
    if texts.equals(coded.dictionary) and pc.index(texts, "").as_py() < 0:
        return coded
    recoded = pc.if_else(pc.equal(texts, ""), None, texts).dictionary_encode()
    return pa.DictionaryArray.from_arrays(recoded.indices.take(coded.indices), recoded.dictionary)


def _trimmed(spellings: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.ascii_rtrim(spellings, "\0"))


def _folded(spellings: pa.Array) -> pa.Array:
    """Trim and lower the cells, with null for those that stand for a missing number."""
    folded = pc.ascii_lower(_trimmed(spellings))
    blank = pc.is_in(folded, pa.array(sorted(NUMBER_BLANKS)))
    return pc.if_else(blank, None, folded) if blank.true_count else folded
