"""How a score becomes a decision, and when a score or a decision cannot mean what the options say.

Every command uses these rules. Each check takes a small summary, so it holds too where a database does the counting.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Bins, Key, Number
from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.outcomes import FAVORABLE, MISSING, NEITHER, UNFAVORABLE, Outcome
from fairast_scale.schema.sentinels import codes_among
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import as_stored, numbers, token, tokens

REVERSED_AUC = 0.4
"""A score that is merely useless stays above this."""

_SIDES = {"unfavourable": UNFAVORABLE, "favourable": FAVORABLE, "infinite": NEITHER}


class OneSidedScores(InputError):
    """All scores lie on one side of a cut-off that may well be on their scale. In a slice, that is no mistake."""


@dataclass(frozen=True)
class ScoreRule(LevelReader):
    """Reads a score as the decision that a cut-off makes of it. The cut-off itself is favourable."""

    cutoff: float = 0.0
    lower_is_better: bool = False

    @classmethod
    def of(cls, column: str, spec: Spec, cutoff: float = 0.0, lower_is_better: bool = False) -> ScoreRule:
        missing = LevelReader.of(column, spec).missing
        return cls(column, missing=missing, cutoff=cutoff, lower_is_better=lower_is_better)

    def split(self, rows: pa.Table) -> tuple[Codes, list[Any]]:
        scores = numbers(rows, self.column, self.missing)
        cutoff = as_stored(self.cutoff, rows[self.column].type)
        codes = (scores <= cutoff if self.lower_is_better else scores >= cutoff).astype(np.int8)
        codes[np.isinf(scores)], codes[np.isnan(scores)] = 2, 3
        return codes, [*_SIDES, None]

    def encode(self, rows: pa.Table) -> Codes:
        """Return each row's outcome. An infinite score is a failed calculation, and so is `NEITHER`."""
        return np.array([*_SIDES.values(), MISSING], np.int8)[self.split(rows)[0]]

    def key(self, kind: pa.DataType) -> Key:
        cutoff = as_stored(self.cutoff, kind)
        edge = float(np.nextafter(cutoff, np.inf)) if self.lower_is_better else cutoff
        return Bins(Number(self.column, frozenset(self.missing)), (edge,))

    @staticmethod
    def outcome(levels: Levels) -> Outcome:
        return Outcome(levels, [_SIDES[value] for value in levels.values])


def finite_scores(rows: pa.Table, column: str, missing: Any = ()) -> Floats:
    """Read scores, with NaN for those that are missing or infinite."""
    scores = numbers(rows, column, missing)
    return np.where(np.isinf(scores), np.nan, scores)


def check_codes(column: str, values: Any, spec: Spec) -> None:
    """Ask about codes such as 8888 or -1. ``values`` are some of the column's, both extremes among them."""
    real = tokens(spec.not_missing_in(column))
    if codes := [token(each) for each in codes_among(_finite(values)) if token(each) not in real]:
        missing, kept = (
            " ".join(f"{flag} '{column}={each}'" for each in codes) for flag in ("--missing", "--not-missing")
        )
        raise InputError(
            f"Column {column!r} holds {listing(map(str, codes))}, apart from its other values, as a code for 'missing' "
            f"would be. To leave such rows out, pass {missing}. If the value is real, pass {kept}."
        )


def check_scores(column: str, values: Any, spec: Spec, cutoff: float | None = None) -> None:
    """Ask about codes among the scores, and about a cut-off that gives everyone the same decision."""
    if not len(scores := _finite(values)):
        raise InputError(f"Column {column!r} holds no finite score. Check --score and any --where condition.")
    check_codes(column, scores, spec)
    low, high = scores.min(), scores.max()
    # In single precision, the least score may be the cut-off itself.
    if cutoff is not None and not any(low <= each <= high for each in (cutoff, as_stored(cutoff, pa.float32()))):
        is_share = low >= 0 and high <= 1 < cutoff <= 100
        hint = f" A cell such as 85% is 0.85, so you may mean --cutoff {cutoff / 100:g}." if is_share else ""
        same_scale = not is_share and min(low / 3, 3 * low) <= cutoff <= max(high / 3, 3 * high)
        raise (OneSidedScores if same_scale else InputError)(
            f"--cutoff {cutoff:g} lies outside all scores in column {column!r}, which run from {low:g} to {high:g}, "
            f"so everyone would get the same decision. Pass a --cutoff on the scores' own scale.{hint}"
        )


def _finite(values: Any) -> Floats:
    every = np.asarray(values, np.float64).ravel()
    return every[np.isfinite(every)]


def auc(scores: Floats, labels: Flags) -> float:
    """Return the chance that a favourable row has the higher score, ties counting half. NaN with one class."""
    usable = np.isfinite(scores)
    good, bad = scores[usable & labels], np.sort(scores[usable & ~labels])
    below = np.searchsorted(bad, good, "left") + np.searchsorted(bad, good, "right")
    return float(below.sum() / (2 * len(good) * len(bad))) if len(good) and len(bad) else np.nan


def _runs_backwards(area: float, rarer_rows: float) -> bool:
    # An AUC's standard error is at most 0.5 / √(the rarer class). Three of them rule out chance.
    return bool(rarer_rows and area < min(REVERSED_AUC, 0.5 - 1.5 / np.sqrt(rarer_rows)))


def check_score_direction(
    column: str, auc: float, rarer_class_rows: float, lower_is_better: bool, auc_error: float = 0.0
) -> None:
    """Refuse a score that the labels show to run the other way, since it would blame the wrong groups.

    ``auc`` is that of the score as the options read it: for ``lower_is_better``, of the negated score.
    """
    if _runs_backwards(auc + auc_error, rarer_class_rows):
        side, remedy = ("lower", "Drop") if lower_is_better else ("higher", "Pass")
        raise InputError(
            f"Score {column!r} runs the wrong way: {side} scores count as favourable, but go with "
            f"unfavourable labels (AUC {auc:.2f}). {remedy} --lower-is-better, or check --favorable. "
            "If the score really was used this way, audit it without --label."
        )


def check_decision_direction(decision: Outcome, counts: Any, spec: Spec) -> None:
    """Refuse a decision that took its favourable value from the label, and goes against it.

    ``counts`` is indexed [label, decision], the unfavourable first.
    """
    table = np.asarray(counts, np.float64)[:2, :2]
    sizes = table.sum(axis=1)
    if spec.favorable_decision or not sizes.all():
        return
    if_bad, if_good = table[:, FAVORABLE] / sizes
    if _runs_backwards(0.5 + (if_good - if_bad) / 2, sizes.min()):
        taken, other = decision.spelled(FAVORABLE), decision.spelled(UNFAVORABLE)
        raise InputError(
            f"In decision {decision.column!r}, {taken!r} counts as favourable, as it does in the label. But it goes to "
            f"{if_good:.0%} of the rows with a favourable label and {if_bad:.0%} of the others. Say which decision "
            f"is good for the person: --favorable-decision '{other}', or --favorable-decision '{taken}'."
        )
