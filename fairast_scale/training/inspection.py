"""What the training rows reveal about the features, before anything is fitted on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.spec import Spec
from fairast_scale.training.leakage import find_leaks, find_near_copies
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.people import People
from fairast_scale.training.splits import Split

INSPECTED_ROWS = 50_000
INSPECTED_CELLS = 10_000_000


@dataclass(frozen=True)
class Inspection:
    rows: int
    rarest_label: float
    """The share of rows with the less common label."""
    near_copies: Mapping[str, str]
    approval_rate: float | None
    """Of today's decisions."""
    notes: Sequence[str]


def inspect_pool(
    split: Split, spec: Spec, options: TrainingOptions, features: Sequence[Feature], sides: Codes
) -> Inspection:
    pool, notes = split.pool, []
    if len(np.unique(pool.y)) < 2 or not {PRIVILEGED, UNPRIVILEGED} <= set(np.unique(sides[pool.group])):
        raise InputError("The table is too small: its training rows lack one of the labels or one of the sides.")
    some = pool.features[: min(INSPECTED_ROWS, INSPECTED_CELLS // len(features))]
    names = [] if options.score else [each.name for each in features]
    if leaks := find_leaks(some, pool.y[: len(some)], [name for name in names if name not in spec.feature]):
        raise InputError(
            f"Column {listing(map(repr, leaks))} all but gives the label {spec.label!r} away, by its value or by being "
            "missing, so every model would look perfect and fair. If it is only known after the outcome, pass "
            f"--exclude {leaks[0]}. If it is known before, pass --feature {leaks[0]}."
        )
    near_copies = find_near_copies(some, names, spec.protected) if options.blind else {}
    if near_copies:
        copies = listing(f"{name} (of {source})" for name, source in near_copies.items())
        notes.append(f"--blind left out these near-copies of a protected column: {copies}.")
    for feature in features:
        if feature.numerical and (infinite := np.isinf(pool.features[feature.name].to_numpy()).sum()):
            notes.append(f"{infinite:,} training rows have an infinite {feature.name}, held to its finite range.")
    if options.score:
        _check_direction(pool, options)

    decided = pool.incumbent[pool.incumbent >= 0]
    approval_rate = float(decided.mean()) if 0 < decided.sum() < len(decided) else None
    return Inspection(len(pool), float(min(pool.y.mean(), 1 - pool.y.mean())), near_copies, approval_rate, notes)


def _check_direction(pool: People, options: TrainingOptions) -> None:
    scores = pool.features[options.score].to_numpy()
    favorable, unfavorable = (scores[np.isfinite(scores) & (pool.y == label)] for label in (True, False))
    if len(favorable) and len(unfavorable) and (favorable.mean() < unfavorable.mean()) != options.lower_is_better:
        way, remedy = ("higher", "Drop") if options.lower_is_better else ("lower", "Pass")
        raise InputError(
            f"People with the favourable label have {way} values of {options.score!r}. {remedy} --lower-is-better."
        )
