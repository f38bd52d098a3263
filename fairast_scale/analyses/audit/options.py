"""The options of `audit`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.options import Options, flag, option
from fairast_scale.stats.measures import Measure, squeeze

IMPACT_RATIO, UNFAVORABLE_RATIO, EQUALIZED_ODDS = "impact_ratio", "unfavorable_ratio", "equalized_odds"
COMPLEMENTS = {"tpr": "fnr", "fpr": "tnr", "ppv": "fdr"}
"""The error rates that are tested, each with the rate that is one minus it and so has the same gap."""

DEFAULT_LIMITS = {IMPACT_RATIO: 0.8, UNFAVORABLE_RATIO: 1.5, **dict.fromkeys((*COMPLEMENTS, EQUALIZED_ODDS), 0.05)}
LL144_OPTIONS = ("audit_date", "distribution_date", "data_description", "auditor", "exclude_small")


def _limit_name(name: Any) -> str:
    for known in DEFAULT_LIMITS:
        if squeeze(name).replace("favour", "favor") == squeeze(known):
            return known
    measure = Measure.parse(name)
    if measure.individual:
        raise InputError(f"An audit compares groups, so --threshold cannot limit {measure}. See `fairast individual`.")
    return {Measure.SP: IMPACT_RATIO, Measure.EO: EQUALIZED_ODDS}.get(measure, measure.gap.lower())


def _thresholds(items: Sequence[Any]) -> dict[str, float]:
    limits = {}
    for item in items:
        for name, typed in item.items() if isinstance(item, Mapping) else [str(item).partition("=")[::2]]:
            try:
                limit = float(typed)
            except (TypeError, ValueError):
                limit = math.nan
            measure = _limit_name(name)
            if measure == UNFAVORABLE_RATIO and not 1 <= limit < math.inf:
                raise InputError(f"--threshold {UNFAVORABLE_RATIO} takes a limit of 1 or more, not {typed!r}.")
            if measure != UNFAVORABLE_RATIO and not 0 <= limit <= 1:
                raise InputError(f"--threshold takes a measure and a limit from 0 to 1, such as SP=0.9, not {item!r}.")
            limits[measure] = limit
    return limits


def _date(typed: str) -> str:
    try:
        return date.fromisoformat(typed).isoformat()
    except ValueError:
        raise InputError(f"A date is written YYYY-MM-DD, not {typed!r}.") from None


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Options):
    """What to audit and how to judge it. With neither ``decision`` nor ``score``, the label is audited."""

    decision: str | None = option(None, "The column that holds the decisions made.", metavar="COL")
    score: str | None = option(None, "The column that holds a score, instead of a decision.", metavar="COL")
    cutoff: float | None = option(None, "A score at or above this is favourable.", float)
    lower_is_better: bool = option(False, "A score at or below the cut-off is favourable.", bool)
    weight: str | None = option(None, "The column that holds sampling weights.", metavar="COL")
    by: Sequence[str] = option((), "Also compare groups within each model, region or period.", metavar="COL", many=True)
    period: str | None = option(
        None,
        "How --by rounds times. Default: dates by day, timestamps by month.",
        choices=("day", "week", "month", "quarter", "year"),
    )
    control: Sequence[str] = option((), "Also compare people who are alike in this column.", metavar="COL", many=True)
    threshold: Any = option(
        (),
        "A limit. Default: SP=0.8 (the impact ratio), unfavorable_ratio=1.5, and 0.05 for the gaps in TPR, FPR, PPV "
        "and EO.",
        object,
        metavar="MEASURE=X",
        many=True,
        parse=_thresholds,
    )
    search: bool = option(True, "Search a sample for proxies and ill-treated subgroups.", bool)
    search_rows: int = option(50_000, "The most rows in that sample.", int, metavar="N", least=200)
    preset: str | None = option(None, "The tables of New York City's Local Law 144.", choices=("ll144",))
    audit_date: str | None = option(None, "ll144: the date of the audit.", metavar="YYYY-MM-DD", parse=_date)
    distribution_date: str | None = option(
        None, "ll144: the date on which the employer began using the tool.", metavar="YYYY-MM-DD", parse=_date
    )
    data_description: str | None = option(None, "ll144: the source and explanation of the data.", metavar="TEXT")
    auditor: str | None = option(None, "ll144: the independent auditor.", metavar="NAME")
    exclude_small: str | None = option(
        None, "ll144: give categories under 2% no impact ratio, with this justification.", metavar="TEXT"
    )
    seed: int = option(0, "The seed of every random choice.", int, least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decision and self.score:
            raise InputError("Audit a --decision or a --score, not both at once.")
        if not self.score and (self.cutoff is not None or self.lower_is_better):
            raise InputError("--cutoff and --lower-is-better describe a score. Name its column with --score.")
        if self.score and self.cutoff is None and not self.preset:
            raise InputError(
                f"A score needs a cut-off: pass --cutoff X to say from which value {self.score!r} is favourable, "
                "and --lower-is-better if low scores are the good ones."
            )
        if self.period and not self.by:
            raise InputError("--period rounds a column of times. Name that column with --by.")
        if self.preset and self.weight:
            raise InputError("Local Law 144 counts individuals, so --preset ll144 takes no --weight.")
        for name in LL144_OPTIONS:
            if getattr(self, name) and not self.preset:
                raise InputError(f"{flag(name)} belongs to the Local Law 144 summary. Add --preset ll144.")

    @property
    def limits(self) -> dict[str, float]:
        return {**DEFAULT_LIMITS, **self.threshold}
