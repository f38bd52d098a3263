"""What the training rows reveal about the features, before anything is fitted on them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.arrays import Flags
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.scores import auc, check_score_direction, check_scores
from fairast_scale.training.columns import TrainingColumns
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.leakage import find_leaks, find_near_copies, is_personal
from fairast_scale.training.options import StudyOptions
from fairast_scale.training.protected import protected_attribute
from fairast_scale.training.splits import Split

INSPECTED_ROWS = 20_000
INSPECTED_CELLS = 5_000_000
_ROWS_OF_A_RARE_LABEL = 500


@dataclass(frozen=True)
class Inspection:
    rows: int
    left_out: Mapping[str, str]
    """Why each of these columns is no feature."""
    revealing: Sequence[str]
    """The columns that hold a protected attribute or all but copy one, whether or not they are left out."""
    approval_rate: float | None
    """Of today's decisions."""
    notes: Sequence[str]


def inspect_pool(
    split: Split,
    summary: LabelSummary,
    options: StudyOptions,
    columns: TrainingColumns,
    dates: Collection[str],
    blind: bool,
) -> Inspection:
    pool, spec, names = split.pool, summary.spec, [each.name for each in columns.wanted]
    sides, y = summary.sides[pool.group], pool.y[pool.known]
    if not all(each.any() for each in (y, ~y, sides == PRIVILEGED, sides == UNPRIVILEGED)):
        raise InputError("The table is too small: its training rows lack one of the labels or one of the sides.")
    most = min(INSPECTED_ROWS, INSPECTED_CELLS // len(columns.read))
    some = pool.features[:most]
    revealing = _revealing(some, [*names, *(each.name for each in columns.others)], spec.protected, dates)
    left_out = {name: "nearly every value belongs to a few rows only" for name in names if is_personal(some[name])}
    left_out |= revealing if blind else {}
    left_out = {name: why for name, why in left_out.items() if name not in spec.feature}

    known = np.flatnonzero(pool.known)
    labelled = pool.take(known[_with_rare_label(y, most)])
    suspects = [name for name in names if name not in spec.feature and name not in left_out]
    if leaks := find_leaks(labelled.features, labelled.y, suspects):
        raise InputError(
            f"Column {listing(map(repr, leaks))} all but gives the label {spec.label!r} away, by its value or by being "
            "missing, so every model would look perfect and fair. If it is only known after the outcome, pass "
            f"--exclude {leaks[0]}. If it is known before, pass --feature {leaks[0]}."
        )
    if columns.score is not None:
        _check_score(labelled, columns.score.name, summary, options)
    notes = [
        f"{infinite:,} training rows have an infinite {each.name}, held to its finite range."
        for each in columns.wanted
        if each.numerical and (infinite := np.isinf(pool.features[each.name].to_numpy()).sum())
    ]
    decided = pool.incumbent[pool.incumbent >= 0]
    approval_rate = float(decided.mean()) if 0 < decided.sum() < len(decided) else None
    return Inspection(len(pool), left_out, [*revealing, *spec.protected], approval_rate, notes)


def _with_rare_label(y: Flags, most: int) -> Flags:
    """Mark the first rows, and as many further ones as a rare label needs to show."""
    rare = y if y.mean() < 0.5 else ~y
    return np.asarray((np.arange(len(y)) < most) | (rare & (np.cumsum(rare) <= _ROWS_OF_A_RARE_LABEL)))


def _revealing(rows: pa.Table, names: Sequence[str], declared: Sequence[str], dates: Collection[str]) -> dict[str, str]:
    """Say of each column that holds a protected attribute, or all but copies one that does, which it is."""
    held = {name: each for name in names if (each := protected_attribute(name, rows[name], dates=name in dates))}
    copies = find_near_copies(rows, [name for name in names if name not in held], [*held, *declared])
    reasons = {name: f"a protected attribute: {attribute}" for name, attribute in held.items()}
    return reasons | {name: f"a near-copy of {source}" for name, source in copies.items()}


def _check_score(pool: LabelledRows, name: str, summary: LabelSummary, options: StudyOptions) -> None:
    scores = pool.features[name].to_numpy()
    if options.score is not None:
        # The scale of a user's model is its chance, not the log-odds that were read.
        facts, some = summary.stats.columns[options.score], scores[:INSPECTED_ROWS] if name == options.score else ()
        check_scores(options.score, [facts.low, facts.high, *some], summary.spec, options.cutoff)
        area = auc(-scores if options.lower_is_better else scores, pool.y)
        check_score_direction(options.score, area, min(pool.y.sum(), (~pool.y).sum()), options.lower_is_better)
