"""The options of `audit`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.model.options import UsingOptions
from fairast_scale.options import flag, option
from fairast_scale.stats.measures import Measure, squeeze

IMPACT_RATIO, UNFAVORABLE_RATIO, EQUALIZED_ODDS = "impact_ratio", "unfavorable_ratio", "equalized_odds"
RELATIVE_GAP, STANDARDIZED_GAP = "relative_gap", "standardized_gap"
STAGE_RATIO = "stage_ratio:"
"""Followed by a stage's name, it is that stage's impact ratio."""
COMPLEMENTS = {"tpr": "fnr", "fpr": "tnr", "ppv": "fdr"}
"""The error rates that are tested, each with the rate that is one minus it and so has the same gap."""

DEFAULT_LIMITS = {
    # 29 CFR 1607.4(D).
    IMPACT_RATIO: 0.8,
    # Four fifths cannot see 8% against 21% refused.
    UNFAVORABLE_RATIO: 1.5,
    **dict.fromkeys((*COMPLEMENTS, EQUALIZED_ODDS), 0.05),
    # The EU's trigger for pay. For an amount that varies little, such as an interest rate, it is too lax alone.
    RELATIVE_GAP: 0.05,
    STANDARDIZED_GAP: 0.2,
}

_ERROR_RATES = (*COMPLEMENTS, *COMPLEMENTS.values())
MEASURES = {
    "decision": ("selection_rate", IMPACT_RATIO, UNFAVORABLE_RATIO),
    "label": (*_ERROR_RATES, *(f"{rate}_gap" for rate in _ERROR_RATES), EQUALIZED_ODDS),
    "decision with control": (f"adjusted_{IMPACT_RATIO}", f"adjusted_{UNFAVORABLE_RATIO}", "odds_ratio"),
    "amount": (
        *("mean", "median", "lower_quartile", "upper_quartile"),
        *("mean_gap", "median_gap", "lower_quartile_gap", "upper_quartile_gap", RELATIVE_GAP, STANDARDIZED_GAP),
    ),
    "amount with control": ("adjusted_gap", f"adjusted_{RELATIVE_GAP}", f"adjusted_{STANDARDIZED_GAP}"),
}
"""What `GroupTable.judge` can hold to a limit, by what the audit must be given. Each stage adds a `STAGE_RATIO`."""

LL144, PAY_GAP = "ll144", "pay-gap"
_PRESET_OPTIONS = {
    LL144: ("audit_date", "distribution_date", "data_description", "auditor", "exclude_small", "small_categories"),
    PAY_GAP: ("variable_pay", "basic_pay"),
}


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


def _stages(items: Sequence[Any]) -> tuple[str, ...]:
    stages = str(items[0]).split(",") if len(items) == 1 else map(str, items)
    if len(named := tuple(stage.strip() for stage in stages)) == 1 or "" in named:
        raise InputError("--stages takes two or more stages in their order, such as applied,interviewed,hired.")
    return named


def _date(typed: str) -> str:
    try:
        return date.fromisoformat(typed).isoformat()
    except ValueError:
        raise InputError(f"A date is written YYYY-MM-DD, not {typed!r}.") from None


@dataclass(frozen=True, kw_only=True)
class AuditOptions(UsingOptions):
    """What to audit and how to judge it. With no ``decision``, ``score`` or ``amount``, the label is audited."""

    decision: str | None = option(None, "The column that holds the decisions made.", metavar="COL")
    score: str | None = option(None, "The column that holds a score, instead of a decision.", metavar="COL")
    cutoff: float | None = option(None, "A score at or above this is favourable.", float)
    amount: str | None = option(None, "The column that holds pay, a price or a limit, instead.", metavar="COL")
    log: bool = option(False, "With --control, explain the amount's logarithm, as is usual for pay.", bool)
    lower_is_better: bool = option(False, "A lower amount, or a score at or below the cut-off, is favourable.", bool)
    stages: Any = option(
        (),
        "The decision is the furthest of these stages that a person reached.",
        object,
        metavar="A,B,C",
        many=True,
        parse=_stages,
    )
    count: str | None = option(None, "The column that says how many people each row stands for.", metavar="COL")
    weight: str | None = option(None, "The column that holds sampling weights.", metavar="COL")
    by: Sequence[str] = option((), "Also compare groups within each model, region or period.", metavar="COL", many=True)
    period: str | None = option(
        None,
        "How --by rounds times. Default: dates by day, timestamps by month.",
        choices=("day", "week", "month", "quarter", "year"),
    )
    control: Sequence[str] = option(
        (), "Also compare like for like, by a regression on this column.", metavar="COL", many=True
    )
    outliers: str | None = option(None, "Write the rows furthest from what their controls predict.", metavar="OUT")
    outlier_rows: int = option(100, "How many of those rows.", int, metavar="N", least=1)
    threshold: Any = option(
        (),
        "A limit. Default: SP=0.8 (the impact ratio), unfavorable_ratio=1.5, 0.05 for the gaps in TPR, FPR, PPV and "
        "EO, and for an amount relative_gap=0.05 and standardized_gap=0.2.",
        object,
        metavar="MEASURE=X",
        many=True,
        parse=_thresholds,
    )
    search: bool = option(True, "Search a sample for proxies and ill-treated subgroups.", bool)
    search_rows: int = option(50_000, "The most rows in that sample.", int, metavar="N", least=200)
    preset: str | None = option(
        None, "A report to publish: New York City's Local Law 144, or the EU's pay gap.", choices=(LL144, PAY_GAP)
    )
    audit_date: str | None = option(None, "ll144: the date of the audit.", metavar="YYYY-MM-DD", parse=_date)
    distribution_date: str | None = option(
        None, "ll144: the date on which the employer began using the tool.", metavar="YYYY-MM-DD", parse=_date
    )
    data_description: str | None = option(None, "ll144: the source and explanation of the data.", metavar="TEXT")
    auditor: str | None = option(None, "ll144: the independent auditor.", metavar="NAME")
    exclude_small: str | None = option(
        None, "ll144: give categories under 2% no impact ratio, with this justification.", metavar="TEXT"
    )
    small_categories: str | None = option(
        None, "ll144: what to do with the outcomes of categories under 5 people.", choices=("publish", "withhold")
    )
    variable_pay: str | None = option(None, "pay-gap: the column of bonuses and other variable pay.", metavar="COL")
    basic_pay: bool = option(False, "pay-gap: the amount is the basic wage alone, so add variable pay to it.", bool)
    seed: int = option(0, "The seed of every random choice.", int, least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        scored = self.score or self.using is not None
        if sum(map(bool, (self.decision, self.score, self.amount))) > 1:
            raise InputError("Audit a --decision, a --score or an --amount, not both at once.")
        if self.score and self.cutoff is None and self.preset != LL144:
            raise InputError(
                f"A score needs a cut-off: pass --cutoff X to say from which value {self.score!r} is favourable, "
                "and --lower-is-better if low scores are the good ones."
            )
        misuses = {
            "--cutoff describes a score. Name its column with --score.": self.cutoff is not None and not scored,
            "--lower-is-better describes a --score or an --amount. Name its column.": (
                self.lower_is_better and not (scored or self.amount)
            ),
            "--log describes an amount. Name its column with --amount.": self.log and not self.amount,
            "--stages are the values of a decision. Name its column with --decision.": self.stages
            and not self.decision,
            "--period rounds a column of times. Name that column with --by.": self.period and not self.by,
            "--outliers needs the columns to predict from. Name them with --control.": self.outliers
            and not self.control,
            "A row has a --weight or a --count, not both.": self.weight and self.count,
            f"The law counts individuals, so --preset {self.preset} takes no --weight. For rows that each stand for "
            "several people, pass --count.": self.preset and self.weight,
            "Local Law 144 audits a --decision or a --score, not an --amount.": self.preset == LL144 and self.amount,
            "--preset pay-gap needs the column of pay, as --amount, and higher pay is better.": (
                self.preset == PAY_GAP and (not self.amount or self.lower_is_better)
            ),
            "--basic-pay adds variable pay to the amount. Name its column with --variable-pay.": (
                self.basic_pay and not self.variable_pay
            ),
        }
        for preset, names in _PRESET_OPTIONS.items():
            for name in names:
                advice = f"{flag(name)} belongs to a report to publish. Add --preset {preset}."
                misuses[advice] = getattr(self, name) and self.preset != preset
        for advice, applies in misuses.items():
            if applies:
                raise InputError(advice)

    @property
    def searches(self) -> bool:
        """Whether proxies and subgroups are searched for. They are of decisions, and are not for publishing."""
        return self.search and not (self.preset or self.amount)

    @property
    def limits(self) -> dict[str, float]:
        return {**DEFAULT_LIMITS, **self.threshold}
