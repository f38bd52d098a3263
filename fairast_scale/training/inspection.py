"""What the training rows reveal about the features, before anything is fitted on them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.spec import Spec
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.leakage import find_leaks, find_near_copies, is_personal
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.protected import protected_attribute
from fairast_scale.training.splits import Split

INSPECTED_ROWS = 50_000
INSPECTED_CELLS = 10_000_000


@dataclass(frozen=True)
class Inspection:
    rows: int
    rarest_label: float
    """The share of rows with the less common label."""
    left_out: Mapping[str, str]
    """Why each of these columns is no feature."""
    protected_features: Sequence[str]
    """The features that hold a protected attribute, or all but copy one."""
    approval_rate: float | None
    """Of today's decisions."""
    notes: Sequence[str]


def inspect_pool(
    split: Split,
    spec: Spec,
    options: TrainingOptions,
    features: Sequence[Feature],
    sides: Codes,
    dates: Collection[str],
    blind: bool,
) -> Inspection:
    pool, notes = split.pool, []
    if len(np.unique(pool.y)) < 2 or not {PRIVILEGED, UNPRIVILEGED} <= set(np.unique(sides[pool.group])):
        raise InputError("The table is too small: its training rows lack one of the labels or one of the sides.")
    some = pool.features[: min(INSPECTED_ROWS, INSPECTED_CELLS // len(features))]
    names = [] if options.score else [each.name for each in features]
    revealing = _revealing(some, names, spec.protected, dates)
    left_out = {name: "nearly every value belongs to a few rows only" for name in names if is_personal(some[name])}
    left_out |= revealing if blind else {}
    left_out = {name: why for name, why in left_out.items() if name not in spec.feature}
    if hidden := [f"{name} ({why})" for name, why in revealing.items() if name in left_out]:
        notes.append(f"So that no model reads a protected attribute, these are no features: {listing(hidden)}.")
    if leaks := find_leaks(
        some, pool.y[: len(some)], [each for each in names if each not in (*spec.feature, *left_out)]
    ):
        raise InputError(
            f"Column {listing(map(repr, leaks))} all but gives the label {spec.label!r} away, by its value or by being "
            "missing, so every model would look perfect and fair. If it is only known after the outcome, pass "
            f"--exclude {leaks[0]}. If it is known before, pass --feature {leaks[0]}."
        )
    for feature in features:
        if feature.numerical and (infinite := np.isinf(pool.features[feature.name].to_numpy()).sum()):
            notes.append(f"{infinite:,} training rows have an infinite {feature.name}, held to its finite range.")
    if options.score:
        _check_direction(pool, options)

    decided = pool.incumbent[pool.incumbent >= 0]
    approval_rate = float(decided.mean()) if 0 < decided.sum() < len(decided) else None
    rarest, admitted = (
        float(min(pool.y.mean(), 1 - pool.y.mean())),
        [each for each in revealing if each not in left_out],
    )
    return Inspection(len(pool), rarest, left_out, admitted, approval_rate, notes)


def _revealing(rows: pa.Table, names: Sequence[str], declared: Sequence[str], dates: Collection[str]) -> dict[str, str]:
    """Say of each column that holds a protected attribute, or all but copies one that does, which it is."""
    held = {name: each for name in names if (each := protected_attribute(name, rows[name], dates=name in dates))}
    copies = find_near_copies(rows, [name for name in names if name not in held], [*held, *declared])
    reasons = {name: f"it holds {attribute}, a protected attribute" for name, attribute in held.items()}
    return reasons | {name: f"a near-copy of {source}" for name, source in copies.items()}


def _check_direction(pool: LabelledRows, options: TrainingOptions) -> None:
    scores = pool.features[options.score].to_numpy()
    favorable, unfavorable = (scores[np.isfinite(scores) & (pool.y == label)] for label in (True, False))
    if len(favorable) and len(unfavorable) and (favorable.mean() < unfavorable.mean()) != options.lower_is_better:
        way, remedy = ("higher", "Drop") if options.lower_is_better else ("lower", "Pass")
        raise InputError(
            f"People with the favourable label have {way} values of {options.score!r}. {remedy} --lower-is-better."
        )
