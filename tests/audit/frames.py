"""Small tables to audit, and ways to find things in the result."""

import numpy as np
import pandas as pd
import pytest

import fairast_scale as fs


def audit(source, spec=None, **options):
    """Audit column `d` by column `g`, unless told otherwise, and return the JSON."""
    spec = fs.Spec(**{"protected": "g", "favorable": 1, **(spec or {})})
    subject = {} if {"score", "amount"} & options.keys() else {"decision": "d"}
    source = pd.DataFrame(source) if isinstance(source, dict) else source
    return fs.audit(source, spec, **{**subject, "search": False, **options}).to_dict()


def groups(result, *by):
    """Return one table's groups by their value, or by their tuple of values."""
    [table] = [table for table in result["tables"] if table["by"] == list(by or ["g"])]
    keyed = {tuple(group["values"].values()): group for group in table["groups"]}
    return {key[0] if len(key) == 1 else key: group for key, group in keyed.items()}


def selected(**counts):
    """Build a table from each group's (selected, rows)."""
    return pd.DataFrame(
        {
            "g": np.repeat(list(counts), [rows for _, rows in counts.values()]),
            "d": np.concatenate([np.arange(rows) < hits for hits, rows in counts.values()]).astype(int),
        }
    )


def simpson():
    """Women fare worse in each grade, but as they hold more of the senior posts, the totals are equal."""
    senior, junior = selected(F=(4800, 8000), M=(1800, 2000)), selected(F=(200, 2000), M=(3200, 8000))
    return pd.concat([senior.assign(grade="senior"), junior.assign(grade="junior")], ignore_index=True)


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [value]


def assert_close(found, expected):
    """Compare two results: numbers to 1e-9, and everything else exactly."""
    for one, other in zip(leaves(found), leaves(expected), strict=True):
        assert one == (pytest.approx(other, rel=1e-9) if isinstance(other, float) else other), (one, other)
