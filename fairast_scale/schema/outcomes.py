"""Which values of a label or decision are favourable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_scale.arrays import Codes
from fairast_scale.schema.levels import Levels
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import token, tokens

FAVORABLE, UNFAVORABLE, MISSING, NEITHER = 1, 0, -1, -2


@dataclass(frozen=True)
class Outcome:
    """Reads a column as `FAVORABLE`, `UNFAVORABLE`, `MISSING` or `NEITHER`."""

    levels: Levels
    meanings: Sequence[int]
    """One for each level."""
    blank: int = MISSING
    """What an empty cell means."""

    @classmethod
    def of_label(cls, levels: Levels, spec: Spec) -> Outcome:
        """Read a label, in which both outcomes must occur."""
        outcome = cls._resolve(levels, spec.favorable, spec.unfavorable, "", may_be_absent=False)
        if UNFAVORABLE not in (*outcome.meanings, outcome.blank):
            raise InputError(
                f"Column {levels.column!r} has only one class: it holds {levels.describe()}. A label needs both; check "
                "--label, --favorable and any --where condition. If an empty cell is the other, pass --unfavorable ''."
            )
        return outcome

    @classmethod
    def of_decision(cls, levels: Levels, spec: Spec, has_blanks: bool = False) -> Outcome:
        """Read a decision, which may go the same way for everyone."""
        favorable, unfavorable = (
            spec.favorable_decision or spec.favorable,
            spec.unfavorable_decision or spec.unfavorable,
        )
        if spec.favorable_decision and not spec.unfavorable_decision:
            # The label's unfavourable values carry over as far as the decision uses them in the same sense.
            fitting = tokens([*levels.values, "*"]) - tokens(favorable)
            unfavorable = [value for value in unfavorable if token(value) in fitting]
        own = spec.favorable_decision or spec.unfavorable_decision or spec.label not in (None, levels.column)
        suffix = "-decision" if own else ""
        outcome = cls._resolve(levels, favorable, unfavorable, suffix, may_be_absent=True)
        if has_blanks and set(outcome.meanings) == {FAVORABLE} and set(unfavorable) <= {"*"}:
            raise InputError(
                f"Column {levels.column!r} holds only {levels.describe()} and empty cells. If an empty cell is a "
                f"refusal, pass --unfavorable{suffix} ''. If it means undecided, name the value of a refusal."
            )
        return outcome

    @classmethod
    def _resolve(
        cls, levels: Levels, favorable: Sequence[Any], unfavorable: Sequence[Any], suffix: str, may_be_absent: bool
    ) -> Outcome:
        good_flag, bad_flag = f"--favorable{suffix}", f"--unfavorable{suffix}"
        if not favorable:
            raise InputError(
                f"Say which value of {levels.column!r} is favourable with {good_flag}. It holds {levels.describe()}."
            )
        named_bad, blank = (
            [each for each in unfavorable if each not in ("*", "")],
            UNFAVORABLE if "" in unfavorable else MISSING,
        )
        every = set(range(len(levels.values)))
        if may_be_absent and _nobody_selected(levels, favorable, named_bad):
            return cls(levels, (UNFAVORABLE,) * len(every), blank)
        good, bad = ({levels.code(value) for value in typed} & every for typed in (favorable, named_bad))
        # A standard list of codes may name some that an extract lacks. That hides no typo once every value has a side.
        if not good or good | bad != every:
            good = {levels.find(value, f"Pass one as {good_flag}.") for value in favorable}
            bad = {levels.find(value, f"Pass one as {bad_flag}.") for value in named_bad}
        if good & bad:
            raise InputError(f"Value {levels.values[min(good & bad)]!r} cannot be both favourable and unfavourable.")
        if "*" in unfavorable or (not named_bad and len(every) <= 2):
            bad = every - good
        elif not named_bad and every - good:
            raise InputError(
                f"Column {levels.column!r} has more than two values, so it is ambiguous which are unfavourable: "
                f"{levels.describe()}. Name them with {bad_flag}, or pass {bad_flag} '*' for all the rest."
            )
        meanings = (FAVORABLE if code in good else UNFAVORABLE if code in bad else NEITHER for code in sorted(every))
        return cls(levels, tuple(meanings), blank)

    @property
    def column(self) -> str:
        return self.levels.column

    def of_codes(self, codes: Codes) -> Codes:
        return np.array([*self.meanings, NEITHER, self.blank], np.int8)[codes]

    def encode(self, rows: pa.Table) -> Codes:
        return self.of_codes(self.levels.encode(rows))

    def spelled(self, meaning: int) -> Any:
        """Return the commonest of the user's own values that has this meaning; None for an empty cell."""
        return self._commonest(meaning, self.levels.values)

    def cell(self, meaning: int) -> Any:
        """Like `spelled`, but exactly as the table holds it: the text ``"TRUE"``, and not the value ``True``."""
        return self._commonest(meaning, self.levels.spellings)

    def _commonest(self, meaning: int, by_level: Sequence[Any]) -> Any:
        matching = [code for code, each in enumerate(self.meanings) if each == meaning]
        return by_level[max(matching, key=lambda code: self.levels.rows[code])] if matching else None

    def exclusions(self, codes: Codes, rows: Codes, role: str) -> dict[str, int]:
        """Count the rows of a count table that have no usable outcome, by reason."""
        meaning = self.of_codes(codes)
        return {
            f"missing {role}": int(rows[meaning == MISSING].sum()),
            f"{role} neither favourable nor unfavourable": int(rows[meaning == NEITHER].sum()),
        }


_OPPOSITES = [
    {"0", "1"}, {"no", "yes"}, {"n", "y"}, {"denied", "approved"}, {"declined", "approved"}, {"rejected", "approved"},
    {"rejected", "accepted"}, {"rejected", "hired"}, {"fail", "pass"},
]  # fmt: skip


def _nobody_selected(levels: Levels, favorable: Sequence[Any], unfavorable: Sequence[Any]) -> bool:
    """Tell a column of refusals from a mistyped favourable value, which must not read as one."""
    held = tokens(levels.values)
    if not held or held & tokens(favorable):
        return False
    return held <= tokens(unfavorable) or (len(held) == 1 and held | tokens(favorable) in _OPPOSITES)
