"""The options of `individual`."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.model.options import UsingOptions
from fairast_scale.options import option

FEATURES, ORIGINAL, TRANSFORMED = SPACES = ("features", "original", "transformed")
FEW_EXAMPLES, MAX_EVIDENCE = 5, 1_000


def _scaling(given: Any) -> dict[str, dict[str, Any]]:
    try:
        scaling = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        scaling = None
    if not isinstance(scaling, Mapping):
        raise InputError(
            "--scaling takes the `scaling` of an earlier result: a JSON object with a key for each column."
        )
    for column, scale in scaling.items():
        if not _is_scale(scale):
            raise InputError(
                f"--scaling cannot use {scale!r} for column {column!r}. A number takes finite values such as "
                '{"low": 0, "high": 100, "median": 40}, a category {}, and a protected column also a list "levels".'
            )
    return {column: dict(scale) for column, scale in scaling.items()}


def _is_scale(scale: Any) -> bool:
    if not isinstance(scale, Mapping) or not isinstance(scale.get("levels", ()), list | tuple):
        return False
    numbers = {name: value for name, value in scale.items() if name != "levels" and value is not None}
    try:
        finite = all(map(math.isfinite, numbers.values()))
    except (TypeError, OverflowError):
        return False
    ranged = numbers.keys() - {"median"} == {"low", "high"}
    return scale.keys() <= {"levels"} or (finite and ranged and numbers["low"] <= numbers["high"])


@dataclass(frozen=True, kw_only=True)
class IndividualOptions(UsingOptions):
    """What counts as similar, and what to report. Without a decision, a score or a model, the label is measured."""

    decision: str | None = option(None, "The column that holds the decisions made.", metavar="COL")
    score: str | None = option(None, "The column that holds a score, instead of a decision.", metavar="COL")
    cutoff: float | None = option(None, "A score at or above this is favourable.", float)
    lower_is_better: bool = option(False, "A score at or below the cut-off is favourable.", bool)
    radius: float | None = option(
        None,
        "People within this distance are similar. Default: the median distance to the 10th nearest distinct row.",
        float,
        metavar="R",
        least=0,
    )
    space: str = option(
        FEATURES,
        "Measure distance on the features, on those and the protected columns, or in the paper's transformed space.",
        choices=SPACES,
    )
    scaling: Any = option(
        None,
        "The `scaling` of an earlier result, to keep distances comparable.",
        object,
        metavar="JSON",
        parse=_scaling,
    )
    exact: bool = option(False, "Count every pair, even where that takes many minutes.", bool)
    evidence: int = option(
        0, "List this many of the closest pairs across groups with different outcomes.", int, metavar="N", least=0
    )
    show_features: bool = option(False, "Show the features of the people in those pairs. Default: 5 pairs.", bool)
    relabel: str | None = option(None, "Write the table with each outcome set to its neighbours'.", metavar="OUT")
    seed: int = option(0, "The seed of the sample behind an estimate.", int, least=0)

    @property
    def n_examples(self) -> int:
        return self.evidence or (FEW_EXAMPLES if self.show_features else 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.score and self.decision:
            raise InputError("Measure a --decision or a --score, not both at once.")
        if self.score and self.cutoff is None:
            raise InputError(f"Pass --cutoff X to say from which value the score {self.score!r} is favourable.")
        if not self.score and self.using is None and (self.cutoff is not None or self.lower_is_better):
            raise InputError("--cutoff and --lower-is-better describe a score. Name it with --score or --using.")
        if self.score and self.relabel:
            raise InputError("--relabel rewrites a --label or a --decision, and a score is neither.")
        if self.evidence > MAX_EVIDENCE:
            raise InputError(f"--evidence lists at most {MAX_EVIDENCE:,} pairs, not {self.evidence:,}.")
