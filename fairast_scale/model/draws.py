"""The random draws of a randomised model. They follow the person: never the position, and never a protected value."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags, Floats, Keys
from fairast_scale.schema.hashing import (
    hash_as_loaded,
    hash_identifiers,
    hash_rows,
    hash_values,
    mix,
    occurrences,
    uniform,
)

Earlier = tuple[Keys, Codes] | None
"""The keys that a part shares with the parts before it, and how many of their rows have each."""

_GOLDEN_RATIO = 0.6180339887498949


@dataclass(frozen=True)
class Draws:
    identifiers: Sequence[str]
    traits: Sequence[str]
    features: Sequence[str]
    """The unprotected ones."""
    seed: int
    spread: bool
    """Whether identical rows with no identifier get different draws. In files of format 1 they do not."""

    def columns_in(self, available: Collection[str]) -> list[str]:
        """Return the columns, besides the features, that the draws are keyed on."""
        identifiers = [each for each in self.identifiers if each in available]
        return identifiers[:1] or [each for each in self.traits if each in available]

    def by_identifier(self, rows: pa.Table) -> Floats | None:
        """Return the draws if every row has an identifier, which spares reading the features."""
        keys = self._identities(rows)
        return uniform(keys, self.seed) if len(keys) and keys.all() else None

    def of(self, rows: pa.Table, features: pa.Table, group: Codes, earlier: Earlier) -> Floats:
        """Rows that nothing tells apart take successive steps of the golden ratio from one draw.

        That spreads them evenly, so the share of them that is favoured is their chance, as reported figures assume.
        """
        keys, anonymous = self._keys(rows, features)
        draws = uniform(keys, self.seed)
        if self.spread:
            draws[anonymous] += _GOLDEN_RATIO * occurrences(_within(keys, group)[anonymous], earlier)
        return draws % 1

    def anonymous_keys(self, rows: pa.Table, features: pa.Table, group: Codes) -> Keys:
        """Return the keys by which `of` numbers identical rows."""
        keys, anonymous = self._keys(rows, features)
        return _within(keys, group)[anonymous]

    def _identifier(self, rows: pa.Table) -> str | None:
        return next((each for each in self.identifiers if each in rows.column_names), None)

    def _identities(self, rows: pa.Table) -> Keys:
        """Return the hash of each row's identifier, or 0 for none."""
        none, identifier = np.zeros(len(rows), np.uint64), self._identifier(rows)
        return none if identifier is None else hash_identifiers(rows, identifier, lambda: none)

    def _keys(self, rows: pa.Table, features: pa.Table) -> tuple[Keys, Flags]:
        keys = self._identities(rows)
        if not (anonymous := keys == 0).any():
            return keys, anonymous
        traits = [] if self._identifier(rows) else self.columns_in(rows.column_names)
        content = hash_rows(features, list(self.features))
        content ^= hash_rows(rows, traits, hash_values if self.spread else hash_as_loaded)
        return np.where(anonymous, content, keys), anonymous


def _within(keys: Keys, group: Codes) -> Keys:
    return mix(keys) ^ group.astype(np.uint64)
