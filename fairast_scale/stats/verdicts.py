"""The three verdicts. A disparity needs both size and significance; a pass needs a narrow interval."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairast_scale.arrays import Flags, Floats, divide
from fairast_scale.stats.inference import ALPHA, Interval

DISPARITY, WITHIN_LIMIT, NOT_ENOUGH_EVIDENCE = "disparity", "within_limit", "not_enough_evidence"

LEAST_TO_PASS = 30
"""The rows behind each of two rates, however narrow their interval."""

_SLACK = 1e-9
"""Keeps rounding from putting a value that is exactly at the limit past it."""


@dataclass(frozen=True)
class Evidence:
    """One measure for each group of a table, against its reference."""

    value: Floats
    interval: Interval
    adjusted_p: Floats
    ample: Flags
    """Both rates rest on enough rows for a pass."""
    sound: Flags
    """The rows are fit to judge by at all."""

    @property
    def significant(self) -> Flags:
        return self.adjusted_p < ALPHA

    @property
    def widest(self) -> Floats:
        return np.asarray(np.maximum(*np.abs(self.interval)))


def judge_ratio(ratio: Evidence, limit: float, both_ways: Flags, reference_shut_out: Flags) -> Any:
    """With ``both_ways``, the reference can be the side that falls short, even at a rate of 0."""
    ceiling = np.where(both_ways, np.nan_to_num(divide(1, limit), nan=np.inf), np.inf)
    past = (ratio.value < limit - _SLACK) | (ratio.value > ceiling + _SLACK) | (both_ways & reference_shut_out)
    inside = (ratio.interval[0] >= limit - _SLACK) & (ratio.interval[1] <= ceiling + _SLACK)
    return _verdict(past & ratio.significant, inside & ratio.ample, ratio.sound)


def judge_gaps(gaps: list[Evidence], limit: float) -> Any:
    """Judge one absolute gap, or the mean of several, towards which only the significant ones count."""
    proven = np.mean([np.where(gap.significant, np.abs(gap.value), 0) for gap in gaps], axis=0)
    inside = np.mean([gap.widest for gap in gaps], axis=0) <= limit + _SLACK
    defined = np.all([gap.sound & ~np.isnan(gap.value) for gap in gaps], axis=0)
    return _verdict(proven > limit + _SLACK, inside & np.all([gap.ample for gap in gaps], axis=0), defined)


def _verdict(disparity: Any, within: Any, sound: Any) -> Any:
    return np.select([sound & disparity, sound & within], [DISPARITY, WITHIN_LIMIT], NOT_ENOUGH_EVIDENCE)


def overall(verdicts: Iterable[str]) -> str:
    """One disparity is a disparity, and only all passes are a pass."""
    seen = set(verdicts)
    return DISPARITY if DISPARITY in seen else WITHIN_LIMIT if seen == {WITHIN_LIMIT} else NOT_ENOUGH_EVIDENCE
