"""Labelled rows in a form that training can sample from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.arrays import Codes, Flags, Keys
from fairast_scale.schema.features import Feature, is_missing, read_features
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.outcomes import MISSING, Outcome
from fairast_scale.schema.scores import ScoreRule
from fairast_scale.schema.values import numbers


@dataclass(frozen=True)
class LabelledRows:
    features: pa.Table
    group: Codes
    y: Flags
    key: Keys
    incumbent: Codes
    """Today's decision: 1, 0, or negative where there is none."""
    known: Flags
    """Whether ``y`` is the row's label. Elsewhere, today's decision holds its place."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def stratum(self) -> Codes:
        return 2 * self.group + self.y

    def take(self, at: Codes) -> LabelledRows:
        return LabelledRows(self.features.take(at), *(each[at] for each in self._arrays()))

    @classmethod
    def join(cls, many: Sequence[LabelledRows]) -> LabelledRows:
        features = pa.concat_tables([each.features for each in many]).unify_dictionaries().combine_chunks()
        return cls(features, *map(np.concatenate, zip(*(each._arrays() for each in many), strict=True)))

    def _arrays(self) -> tuple[Any, ...]:
        return self.group, self.y, self.key, self.incumbent, self.known


@dataclass(frozen=True)
class LabelledReader:
    features: Sequence[Feature]
    groups: Groups
    label: Outcome
    incumbent: Outcome | ScoreRule | None = None
    complete: Sequence[Feature] = ()
    """A row that lacks any of these is not used."""
    finite: Sequence[Feature] = ()
    """Nor is one in which any of these is infinite."""
    all_applicants: bool = False
    """Rows that have today's decision and no label are used too."""

    @property
    def deciding_columns(self) -> list[str]:
        """Those that `strata` reads."""
        conditions = (each.name for each in (*self.complete, *self.finite))
        return list(dict.fromkeys([self.label.column, *self.groups.columns, *conditions]))

    def strata(self, rows: pa.Table) -> Codes:
        """Return 2 · group + label, or -1 for a row that is not used."""
        label = self.label.encode(rows)
        if self.all_applicants and self.incumbent:
            label = np.where(label >= 0, label, self.incumbent.encode(rows))
        usable = label >= 0
        for feature in self.complete:
            usable &= ~is_missing(pa.chunked_array([feature.read(rows)]))
        for feature in self.finite:
            usable &= ~np.isinf(numbers(rows, feature.name, feature.reader.missing))
        return np.where(usable, 2 * self.groups.encode(rows) + label, -1)

    def count(self, rows: pa.Table) -> Any:
        """Return the usable rows indexed [group, label]."""
        return np.bincount(self.strata(rows) + 1, minlength=2 * len(self.groups) + 1)[1:].reshape(-1, 2)

    def read(self, rows: pa.Table, strata: Codes, keys: Keys, wanted: Flags) -> LabelledRows:
        rows, strata = rows.filter(wanted), strata[wanted]
        incumbent = self.incumbent.encode(rows) if self.incumbent else np.full(len(strata), MISSING, np.int8)
        known = self.label.encode(rows) >= 0 if self.all_applicants else np.ones(len(strata), bool)
        features = read_features(rows, self.features)
        return LabelledRows(features, strata // 2, strata % 2 == 1, keys[wanted], incumbent, known)
