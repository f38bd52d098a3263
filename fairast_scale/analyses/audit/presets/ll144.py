"""What New York City's Local Law 144 adds to an audit (6 RCNY 5-300 to 5-303)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import listing
from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.audit.presets import LEAST_PUBLISHED
from fairast_scale.arrays import Flags, Floats, divide
from fairast_scale.options import flag
from fairast_scale.schema.levels import Levels
from fairast_scale.schema.spec import Spec
from fairast_scale.stats.comparisons import best_of_slice
from fairast_scale.training.protected import RACE, SEX, protected_attribute

_REQUIRED = {
    "audit_date": "the date of the audit",
    "distribution_date": "the tool's distribution date",
    "data_description": "the source and explanation of the data",
    "auditor": "the independent auditor",
}


def summary(spec: Spec, options: AuditOptions, groupings: Sequence[Grouping], repeats: int | None) -> dict[str, Any]:
    """Return the public summary's tables, its other facts, and what it still lacks."""
    finest, everyone = groupings[-1], [each for each in groupings if not each.within][-1]
    people, selected = finest.sums.rows.sum(axis=(1, 2)), finest.sums.rows[:, :, 1].sum(axis=1)
    hidden = np.zeros(len(people), bool) if options.small_categories == "publish" else _to_withhold(groupings, people)
    lacking = [f"{what} ({flag(name)})" for name, what in _REQUIRED.items() if not getattr(options, name)]
    lacking += [*_stale(options.audit_date), *_missing_categories(everyone.groups.levels)]
    if hidden.any() and not options.small_categories:
        lacking.append(
            f"a decision on the categories under {LEAST_PUBLISHED} people, whose outcomes are held back "
            "(--small-categories publish, or withhold)"
        )
    if repeats:
        lacking.append(
            f"one row for each person: {repeats:,} rows repeat an identifier, and the rule counts individuals"
        )
    return {
        "rate": "scoring rate" if options.score and options.cutoff is None else "selection rate",
        "unknown": int(everyone.comparisons.rows[~everyone.comparisons.known].sum()),
        "withheld": int(people[hidden].sum()),
        "repeated_ids": repeats,
        "lacking": lacking,
        "tables": [_published(each, people * ~hidden, selected * ~hidden) for each in groupings],
    }


def _to_withhold(groupings: Sequence[Grouping], people: Floats) -> Flags:
    """Mark the finest groups whose people are in a small category. No table counts their outcomes.

    Blanking only the small category would not do: its outcome is the difference between two other tables.
    """
    hidden = np.zeros(len(people), bool)
    while True:
        before = hidden.copy()
        for each in groupings:
            small = each.comparisons.known & (np.bincount(each.coarser, people * ~hidden) < LEAST_PUBLISHED)
            hidden |= small[each.coarser] & (people > 0)
        if (hidden == before).all():
            return hidden


def _published(grouping: Grouping, people: Floats, selected: Floats) -> dict[str, Any]:
    """An impact ratio is against the highest rate among the categories that are not excluded, whatever its size."""
    comparisons = grouping.comparisons
    people, selected = (np.asarray(np.bincount(grouping.coarser, each), np.float64) for each in (people, selected))
    rate, rated = divide(selected, people), (comparisons.reference >= 0) & (people > 0)
    highest = best_of_slice(comparisons.slice, [rated, np.nan_to_num(rate).round(12), people])
    ratio = np.where(rated, divide(rate, rate[highest]), np.nan)
    categories = [
        {
            "values": grouping.groups.values(at),
            "individuals": int(comparisons.rows[at]),
            "withheld": int(comparisons.rows[at] - people[at]),
            "selected": int(selected[at]) if people[at] else None,
            "rate": float(rate[at]),
            "impact_ratio": float(ratio[at]),
            "highest": bool(rated[at] and highest[at] == at),
            "excludable": bool(grouping.excludable[at]),
        }
        for at in np.flatnonzero(comparisons.known)
    ]
    unknown = int(comparisons.rows[~comparisons.known].sum())
    return {"by": grouping.groups.columns, "within": grouping.within, "categories": categories, "unknown": unknown}


def _stale(audit_date: str | None) -> Iterator[str]:
    if not audit_date:
        return
    audited, today = date.fromisoformat(audit_date), date.today()
    if audited > today:
        yield f"an audit date that is not in the future, as {audit_date} is (--audit-date)"
    elif (audited.year + 1, audited.month, audited.day) < (today.year, today.month, today.day):
        yield f"an audit from the past year: {audit_date} is more than a year old (--audit-date)"


def _missing_categories(columns: Sequence[Levels]) -> Iterator[str]:
    held = {
        protected_attribute(each.column, pa.chunked_array([_as_categories(each.values)])): each.column
        for each in columns
    }
    if absent := [name for name, kind in (("sex", SEX), ("race/ethnicity", RACE)) if kind not in held]:
        yield (
            f"a column of {' and one of '.join(absent)} (--protected): neither the names nor the values of "
            f"{listing(repr(each.column) for each in columns)} show that"
        )


def _as_categories(values: Sequence[Any]) -> pa.Array:
    return pa.array([str(each).lower() for each in values], pa.string()).dictionary_encode()
