"""The gap that remains among people who are alike in the control columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairast_scale.analyses.audit.counts import Counts
from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.arrays import divide
from fairast_scale.schema.cells import combine
from fairast_scale.stats.inference import Proportions, mantel_haenszel


def controlled(counts: Counts, grouping: Grouping, columns: Sequence[str]) -> dict[str, Any]:
    """Return each group's odds of a favourable decision over its reference's: raw, and stratum by stratum."""
    n_groups = len(grouping.groups)
    levels, codes = zip(*map(counts.cells.column, columns), strict=True)
    stratum, strata = combine([each + 1 for each in codes], [len(each.values) + 1 for each in levels])
    cell_pair, pairs = combine([grouping.cell_group, stratum], [n_groups, len(strata)])
    group, sums = pairs[:, 0], counts.by(cell_pair, len(pairs))

    # Every stratum of a group shrinks by that group's design effect, which leaves each odds ratio as it is.
    whole = grouping.sums.selection
    scale = np.nan_to_num(divide(whole.size, grouping.sums.weight.sum(axis=(1, 2))))
    weight = sums.weight.sum(axis=1) * scale[group, None]
    layers = Proportions(weight[:, 1], weight.sum(axis=1))

    keys, wanted = group * len(strata) + pairs[:, 1], grouping.reference[group] * len(strata) + pairs[:, 1]
    partner = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    matched = (keys[partner] == wanted) & grouping.compared[group] & (layers.size[partner] > 0)
    ratio, interval, p = mantel_haenszel(layers[matched], layers[partner[matched]], group[matched], n_groups)

    others = np.flatnonzero(grouping.compared)
    raw, raw_interval, _ = mantel_haenszel(whole[others], whole[grouping.reference[others]], others, n_groups)
    return {
        "raw_odds_ratio": raw,
        "odds_ratio": ratio,
        "intervals": {"raw_odds_ratio": raw_interval, "odds_ratio": interval},
        "p_value": p,
        "matched_rows": np.bincount(group[matched], sums.group_rows[matched], n_groups).astype(np.int64),
    }
