"""What a row stands for: one person, one person with a sampling weight, or a number of people."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from math import prod

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Number, Product, Term, Value
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.counts import number_in, read_weights
from fairast_scale.aggregate.sums import SumBy, null_as_zero
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.arrays import Floats
from fairast_scale.schema.cells import combine
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import factorize, numbers

MOST_PEOPLE = 10**12
"""In one row."""

_COUNT_NAME = re.compile(
    r"(?i)^(n|num|people|persons|applicants|employees)$|^(n|num)_|(^|_|head)(count|cnt|freq(uency)?)$"
)


@dataclass(frozen=True)
class Weighting:
    number: Number | None = None
    counted: bool = False
    """The number is of people, and not a sampling weight."""

    @classmethod
    def of(cls, spec: Spec, options: AuditOptions) -> Weighting:
        column = options.count or options.weight
        return cls(number_in(column, spec) if column else None, counted=bool(options.count))

    @property
    def sampled(self) -> bool:
        return self.number is not None and not self.counted

    @property
    def columns(self) -> list[str]:
        return [self.number.column] if self.number else []

    @property
    def term(self) -> Term:
        return replace(self.number, fill=0.0) if self.number else Product()

    def read(self, rows: pa.Table) -> Floats:
        """Return each row's weight, which is 0 where it is missing."""
        return null_as_zero(read_weights(rows, self.number)) if self.number else np.ones(len(rows))

    def check_counts(self, snapshot: Snapshot) -> None:
        if self.number is None or not self.counted:
            return
        column = self.number.column
        counts = numbers(SumBy([Value(column)]).run(snapshot, "Counting").keys, column, self.number.missing)
        if len(odd := counts[(counts < 0) | (counts > MOST_PEOPLE) | (counts > np.floor(counts))]):
            raise InputError(
                f"A count of people is a whole number and not negative, but column {column!r} holds {odd.min():g}. "
                f"For sampling weights, use --weight. If it means 'missing', pass --missing '{column}={odd.min():g}'."
            )

    def check_not_counts(self, sample: pa.Table) -> None:
        """Ask about weights that look like numbers of people: as weights, 2,000 people in four rows count as four."""
        assert self.number is not None
        column, weights = self.number.column, self.read(sample)
        if (weights % 1).any() or weights.max() <= 1:
            return
        if _COUNT_NAME.search(column) or _is_cross_tabulation(sample.drop_columns(column)):
            raise InputError(
                f"Column {column!r} holds whole numbers up to {weights.max():,.0f}, and looks like a count of the "
                f"people that each row stands for. If so, pass --count {column!r} instead of --weight. "
                "If each row is one person with a sampling weight, name their identifier with --id."
            )


def _is_cross_tabulation(rows: pa.Table) -> bool:
    """Tell whether no two rows are alike, though they hold a good part of all the combinations of their values."""
    codes = [np.unique(factorize(column)[0], return_inverse=True)[1] for column in rows.columns]
    sizes = [int(each.max()) + 1 for each in codes]
    return prod(sizes) <= 4 * len(rows) and max(sizes) < len(rows) == len(combine(codes, sizes)[1])
