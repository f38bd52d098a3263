"""A fitted algorithm with everything that it needs to decide on a user's own table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors import read
from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.runtime.tasks import compute
from fairast_connectors.table import Table
from fairast_scale.algorithms.contract import Rule
from fairast_scale.algorithms.data import NO_GROUP, Inputs
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.model.encoding import CategoryCode, Encoder, NumberCode
from fairast_scale.schema.features import read_features
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.hashing import hash_identifiers, hash_rows, uniform

_BATCH_CELLS = 4_000_000


def batches(encoder: Encoder, features: pa.Table, group: Codes) -> Iterator[tuple[slice, Inputs]]:
    """Encode a bounded number of rows at a time."""
    size = max(1, _BATCH_CELLS // max(1, sum(code.width for code in encoder.codes)))
    for start in range(0, len(features), size):
        rows = slice(start, start + size)
        yield rows, Inputs(x=encoder.encode(features[rows]), group=group[rows])


@dataclass(frozen=True, repr=False)
class Model:
    rule: Rule
    encoder: Encoder
    groups: Groups
    treated_as: Codes
    """For each of ``groups``, the group that the rule knows it as."""
    labels: Sequence[Any]
    """The user's own unfavourable and favourable value."""
    identifiers: Sequence[str]
    traits: Sequence[str]
    """Columns that are no features, but tell apart people with the same score when there is no identifier."""
    seed: int
    about: Mapping[str, Any]
    """The spec, the options and the measured results."""

    def __repr__(self) -> str:
        return f"<Model {self.rule.algorithm.card.name} on {len(self.encoder.features)} features>"

    @property
    def reads_protected(self) -> bool:
        return self.rule.algorithm.card.reads_protected_at_decision or bool(self.encoder.layout.protected.any())

    @property
    def columns(self) -> list[str]:
        """The columns that a table must have."""
        protected = self.groups.columns if self.rule.algorithm.card.reads_protected_at_decision else []
        return list(dict.fromkeys([*(each.name for each in self.encoder.features), *protected]))

    def columns_of(self, table: Table) -> list[str]:
        """Return the columns to read from a table: those needed, and the identifiers that it has."""
        if lacking := [column for column in self.columns if column not in table.columns]:
            raise InputError(f"The model was trained on columns that the table lacks: {listing(map(repr, lacking))}.")
        traits = () if set(self.identifiers) & set(table.columns) else self.traits
        return [*self.columns, *(each for each in (*self.identifiers, *traits) if each in table.columns)]

    def predict(self, source: Any) -> Any:
        """Return a decision for each row, in the label's own values. For large tables, use `fs.predict`."""
        return np.array(self.labels)[self._collect(source, 1).astype(np.intp)]

    def predict_chance(self, source: Any) -> Floats:
        """Return each row's chance of the favourable decision: 0 or 1 unless the algorithm is randomised."""
        return np.asarray(self._collect(source, 0))

    def save(self, path: str | Path) -> None:
        """Write the model as JSON that holds no training rows and no code."""
        from fairast_scale.model.file import save

        save(self, str(path))

    def decide(self, rows: pa.Table) -> tuple[Floats, Flags, Counter[str]]:
        """Return the chances, the decisions, and how many rows needed each stand-in rule."""
        features = read_features(rows, self.encoder.features)
        oddities = self._count_oddities(features)
        group: Codes = np.full(len(rows), NO_GROUP)
        if self.rule.algorithm.card.reads_protected_at_decision:
            found = self.groups.encode(rows)
            group = np.append(self.treated_as, NO_GROUP)[found]
            oddities["unseen group"] = int((found < 0).sum())
            oddities["group on neither side"] = int(((found >= 0) & (group < 0)).sum())
        chance = np.empty(len(rows))
        for at, inputs in batches(self.encoder, features, group):
            chance[at] = self.rule.chance(inputs)
        if not self.rule.algorithm.card.randomised:
            return chance, chance > 0.5, +oddities
        return chance, uniform(self._keys(rows, features), self.seed) < chance, +oddities

    def _keys(self, rows: pa.Table, features: pa.Table) -> Any:
        """Key the draw on the person, never on the position, and never on a protected value."""
        names = [each.name for each in self.encoder.features if not each.reader.protected]
        for identifier in self.identifiers:
            if identifier in rows.column_names:
                return hash_identifiers(rows, identifier, lambda: hash_rows(features, names))
        return hash_rows(features, names) ^ hash_rows(rows, [each for each in self.traits if each in rows.column_names])

    def _count_oddities(self, features: pa.Table) -> Counter[str]:
        found: Counter[str] = Counter()
        for feature, code in zip(self.encoder.features, self.encoder.codes, strict=True):
            column = features[feature.name]
            if isinstance(code, CategoryCode):
                found[f"unseen category in {feature.name}"] = code.count_unseen(column)
                found[f"missing {feature.name}"] = column.null_count
            elif isinstance(code, NumberCode):
                found[f"missing {feature.name}"] = int(np.isnan(values := column.to_numpy()).sum())
                found[f"infinite {feature.name}"] = int(np.isinf(values).sum())
        return found

    def _collect(self, source: Any, which: int) -> Any:
        table = read(source)
        columns = self.columns_of(table)
        parts = table.scan(columns, lambda snapshot: compute(snapshot.map(self.decide, columns), "Predicting"))
        return np.concatenate([part[which] for part in parts])
