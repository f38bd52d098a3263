"""Which values a model may store: none that only a few people hold."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Keys
from fairast_scale.schema.values import factorize

FEW_PEOPLE = 5
"""No value is stored unless at least this many people hold it."""

_CONTACT_DETAILS = re.compile(r"\S@\S+\.\w|^\+\d[\d ()-]{8,}$|^\d{3}-\d\d-\d{4}$|^\(?\d{3}\)?[ -]\d{3}-\d{4}$")


def rounded(value: float, span: float, way: Callable[[float], int] = round) -> float:
    """Round to between a thousandth and a hundredth of ``span``, so that the result is nobody's exact figure."""
    if not span > 1e-100:
        return value
    digits = 2 - math.floor(math.log10(span))
    return round(way(value * 10.0**digits) / 10.0**digits, digits)


@dataclass(frozen=True)
class Holders:
    """Who the training rows belong to."""

    person: Codes | None
    """None if nobody has two rows."""
    group: Codes

    @classmethod
    def of(cls, person: Keys, group: Codes) -> Holders:
        distinct, numbered = np.unique(person, return_inverse=True)
        return cls(numbered if len(distinct) < len(person) else None, group)

    def count(self, column: pa.ChunkedArray) -> tuple[dict[str | None, int], dict[str | None, int]]:
        """Return the rows with each value that occurs, commonest first, and the people known to hold each."""
        codes, distinct = factorize(column)
        rows = people = np.bincount(codes, minlength=len(distinct))
        if self.person is not None:
            pairs = np.unique(self.person * len(distinct) + codes)
            people = np.bincount(pairs % len(distinct), minlength=len(distinct))
        if self._names_people(codes, rows):
            people = np.zeros_like(rows)
        levels = distinct.to_pylist()
        order = sorted(np.flatnonzero(rows).tolist(), key=lambda at: (-rows[at], levels[at] or ""))
        personal = {at for at in order if people[at] >= FEW_PEOPLE and _CONTACT_DETAILS.search(levels[at] or "")}
        holders = {levels[at]: 0 if at in personal else int(people[at]) for at in order}
        return {levels[at]: int(rows[at]) for at in order}, holders

    def _names_people(self, codes: Codes, rows: Codes) -> bool:
        """A name shows itself even where no identifier does: the many rows with one value are all of one group."""
        repeated = rows >= FEW_PEOPLE
        if repeated.sum() < 20:
            return False
        shares = np.bincount(self.group) / len(self.group)
        mixed_by_chance = (1 - (shares[None, :] ** rows[repeated, None][:1000]).sum(axis=1)).mean()
        one_group = np.zeros(len(rows), self.group.dtype)
        one_group[codes] = self.group
        mixed = np.bincount(codes, self.group != one_group[codes], len(rows))[repeated] > 0
        return bool(mixed_by_chance * len(mixed) >= 10 and mixed.mean() < mixed_by_chance / 10)
