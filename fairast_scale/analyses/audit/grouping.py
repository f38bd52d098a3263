"""Which tables an audit has, and the reference that each group is compared with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.analyses.audit.amounts import Distribution
from fairast_scale.analyses.audit.counts import Counts, Sums
from fairast_scale.analyses.audit.options import LL144, AuditOptions
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.schema.groups import Groups, large_enough
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.comparisons import MultipleComparisons, best_of_slice

MAX_ENTRIES = 100_000
"""Groups in all the tables of one audit."""

EXCLUDABLE_SHARE = 0.02


@dataclass(frozen=True)
class Grouping:
    """The groups of one table. Each is compared with the reference of its slice of the ``--by`` columns."""

    within: Sequence[str]
    groups: Groups
    cell_group: Codes
    """[cell of the count table] -> its group."""
    coarser: Codes
    """[finest group of the audit] -> its group here."""
    sums: Sums
    comparisons: MultipleComparisons
    excludable: Flags
    """Known, and under 2% of the slice."""
    named: Flags
    """The user's groups narrowed the choice of reference, so it need not be the best off."""

    @property
    def size(self) -> Floats:
        """Each group's effective number of rows."""
        return self.sums.selection.size


def finest_groups(counts: Counts, spec: Spec, options: AuditOptions) -> Groups:
    return Groups.of(counts.cells, [*options.by, *spec.protected])[0]


def groupings(counts: Counts, spec: Spec, options: AuditOptions, amounts: Distribution | None) -> list[Grouping]:
    """Compare by each protected column, each pair of them and all together; then again within ``--by``."""
    finest = Groups.of(counts.cells, [*options.by, *spec.protected])[1]
    protected = tuple(spec.protected)
    everyone, _ = Groups.of(counts.cells, protected)
    everyone.named_sides(spec, everyone.known)  # Refuses a group that is empty, or on both sides.
    combined = dict.fromkeys([*combinations(protected, 1), *combinations(protected, 2), protected])
    found, entries = [], 0
    for within in dict.fromkeys([(), tuple(options.by)]):
        for columns in combined:
            found.append(_grouping(counts, finest, within, columns, spec, options, amounts))
            if (entries := entries + len(found[-1].groups)) > MAX_ENTRIES:
                raise InputError(
                    f"The audit's tables would have more than {MAX_ENTRIES:,} groups. "
                    "Name fewer --protected or --by columns, or cut numbers into ranges with --bins."
                )
    return found


def _grouping(
    counts: Counts,
    finest: Codes,
    within: Sequence[str],
    columns: Sequence[str],
    spec: Spec,
    options: AuditOptions,
    amounts: Distribution | None,
) -> Grouping:
    groups, cell_group = Groups.of(counts.cells, [*within, *columns])
    coarser = np.zeros(finest.max() + 1, np.intp)
    coarser[finest] = cell_group
    sums = counts.by(cell_group, len(groups))
    rows, selection = sums.group_rows, sums.selection
    # The groups are sorted by the ``within`` columns first, so each slice is a run of them.
    slices = np.cumsum(np.r_[False, np.diff(groups.keys[:, : len(within)], axis=0).any(axis=1)])

    def in_slice(figures: Any) -> Any:
        return np.bincount(slices, figures)[slices]

    known = np.asarray((groups.keys[:, len(within) :] >= 0).all(axis=1))
    large = large_enough(rows, in_slice(rows))
    excludable = known & (rows < EXCLUDABLE_SHARE * in_slice(rows))
    if options.preset == LL144:
        # The rule knows no privileged group, and lets a category of any size be the most selected.
        included = known & ~(excludable & bool(options.exclude_small))
        preference, trusted = np.zeros(len(groups), np.int64), included
    else:
        included = np.ones(len(groups), bool)
        preference, trusted = _fits(groups, spec.privileged) - _fits(groups, spec.unprivileged), large
    eligible = included & known & (selection.size > 0)
    standing = selection.rate
    if amounts:
        standing = (amounts.mean(coarser) - amounts.centre) / (amounts.raw_deviation or 1)
        standing = -standing if options.lower_is_better else standing
    standing = np.where(trusted, np.nan_to_num(standing).round(12), -np.inf)
    reference = best_of_slice(slices, [eligible, preference, standing, rows])
    rivals = in_slice(eligible & (preference == preference[reference]))
    named = rivals < in_slice(eligible)
    reference = np.where(included & eligible[reference], reference, -1)
    compared = MultipleComparisons(slices, reference, named & (rivals == 1), known, rows, large)
    return Grouping(within, groups, cell_group, coarser, sums, compared, excludable, named)


def _fits(groups: Groups, descriptions: Sequence[Mapping[str, Any]]) -> Codes:
    """Count the descriptions that each group fits, in as far as they speak of this table's columns."""
    fitted = np.zeros(len(groups), np.int64)
    for description in descriptions:
        tests = [
            codes == levels.find(description[levels.column], "")
            for levels, codes in zip(groups.levels, groups.keys.T, strict=True)
            if levels.column in description
        ]
        fitted += np.all(tests, axis=0) if tests else 0
    return fitted
