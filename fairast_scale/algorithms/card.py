"""What an algorithm declares about itself. Eligibility, the catalogue, the docs and the tests all read it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from fairast_scale.stats.measures import Measure

LARGE_CARTESIAN_SIZE = 10**7


@dataclass(frozen=True)
class Facts:
    """What eligibility needs to know about a table."""

    protected_columns: int
    groups: int
    privileged_groups: int
    unprivileged_groups: int
    numerical_features: int
    class_balance: float
    cartesian_size: int


@dataclass(frozen=True)
class Requirement:
    wants: str
    holds: Callable[[Facts], bool]
    found: Callable[[Facts], str]
    thesis_only: bool = True
    """Our implementation lifts the limit, so only the `thesis` protocol applies it."""


ONE_PROTECTED = Requirement(
    "one protected column", lambda facts: facts.protected_columns == 1, lambda facts: f"{facts.protected_columns}"
)
TWO_GROUPS = Requirement("exactly two groups", lambda facts: facts.groups == 2, lambda facts: f"{facts.groups}")
MANY_GROUPS = Requirement(
    "more than two groups", lambda facts: facts.groups > 2, lambda facts: f"{facts.groups}", thesis_only=False
)
ONE_GROUP_A_SIDE = Requirement(
    "one privileged and one unprivileged group",
    lambda facts: facts.privileged_groups == facts.unprivileged_groups == 1,
    lambda facts: f"{facts.privileged_groups} and {facts.unprivileged_groups}",
)
NUMERICAL = Requirement(
    "a numerical feature", lambda facts: facts.numerical_features > 0, lambda facts: "none", thesis_only=False
)
CATEGORICAL = Requirement(
    "categorical features only",
    lambda facts: facts.numerical_features == 0,
    lambda facts: f"{facts.numerical_features} numerical ones",
)
BALANCED = Requirement(
    "a balanced label",
    lambda facts: 0.5 < facts.class_balance < 2,
    lambda facts: f"a class balance of {facts.class_balance:.2f}",
)
FEW_VALUES = Requirement(
    "a cartesian size under 10^7",
    lambda facts: facts.cartesian_size < LARGE_CARTESIAN_SIZE,
    lambda facts: f"one over 10^{int((facts.cartesian_size.bit_length() - 1) * 0.30103)}",
)


@dataclass(frozen=True, kw_only=True)
class Card:
    code: str
    name: str
    stage: Literal["pre", "in", "post"]
    optimises: Sequence[Measure]
    """In order of preference."""
    citation: str = ""
    requires: Sequence[Requirement] = ()
    reads_protected_at_decision: bool = False
    randomised: bool = False
    calibrated: bool = False
    """It keeps scores calibrated, which rules out equalized odds."""
    max_groups: int = 1_000_000
    """Given more, it treats the privileged and the unprivileged as two groups, and the result says so."""
    needs: tuple[str, str] | None = None
    """A module that may be absent, and the extra that installs it."""
    preload: str = ""
    """A ``module:function`` that imports a heavy library. Fits then get processes of their own, which call it first."""
    in_thesis: bool = True
    continues_from_scores: bool = False
    """It can correct an existing score from the features."""
    cost: float = 1.0
    """Rough time to fit, against one logistic regression. Slow candidates are started first."""

    @property
    def blind_and_certain(self) -> bool:
        """It neither reads the group nor draws lots when it decides."""
        return not (self.reads_protected_at_decision or self.randomised)

    @property
    def corrects_scores(self) -> bool:
        """It needs only an existing model's scores, not to retrain that model."""
        return self.stage == "post" or self.continues_from_scores

    def aim_for(self, measure: Measure) -> Measure | None:
        """Return the aim that is the measure's own gap, else the first compatible one, else None."""
        for aim in self.optimises:
            if aim.gap is measure.gap:
                return aim
        if self.calibrated and measure is Measure.EO:
            return None
        return next((aim for aim in self.optimises if {aim.gap, measure.gap} != {Measure.EO, Measure.PPV}), None)


RATE_MEASURES = (Measure.SP, Measure.EO, Measure.TPR, Measure.FPR, Measure.TNR, Measure.FNR)
