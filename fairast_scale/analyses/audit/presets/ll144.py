"""What New York City's Local Law 144 adds to an audit (6 RCNY 5-300 to 5-303)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.options import flag
from fairast_scale.schema.spec import Spec

_REQUIRED = {
    "audit_date": "the date of the audit",
    "distribution_date": "the tool's distribution date",
    "data_description": "the source and explanation of the data",
}


def beyond_median(middle: tuple[float, float], lower_is_better: bool) -> float:
    """Return the cut-off that exactly the scores strictly better than the median meet.

    No score lies between the two middle ones, so their mean, which could round onto either, is not needed.
    """
    return float(np.nextafter(middle[1], -np.inf) if lower_is_better else np.nextafter(middle[0], np.inf))


def summary(spec: Spec, options: AuditOptions, tables: Sequence[Grouping], repeats: int | None) -> dict[str, Any]:
    """Return the facts of the public summary that are in no table, and what it still lacks."""
    lacking = [f"{what} ({flag(name)})" for name, what in _REQUIRED.items() if not getattr(options, name)]
    if len(spec.protected) < 2:
        lacking.append("both sex and race/ethnicity (--protected, twice)")
    finest = [table for table in tables if not table.within][-1]
    return {
        "rate": "scoring rate" if options.score and options.cutoff is None else "selection rate",
        "unknown": int(finest.sums.group_rows[~finest.known].sum()),
        "repeated_ids": repeats,
        "lacking": lacking,
    }
