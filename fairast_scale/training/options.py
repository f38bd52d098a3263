"""The options of the commands that train."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.model.options import UsingOptions
from fairast_scale.options import option
from fairast_scale.stats.measures import UTILITIES, Measure

DEFAULT_TIME_LIMIT = 600.0
_MEASURE_HELP = f"The fairness measure to improve: {', '.join(Measure)}, or its full name."


@dataclass(frozen=True, kw_only=True)
class StudyOptions(UsingOptions):
    measure: Any = option(MISSING, _MEASURE_HELP, metavar="M", parse=Measure.parse)
    protocol: str = option("standard", "'thesis' follows the FairAST thesis.", choices=("standard", "thesis"))
    model: Any = option("auto", "The base model: logistic, boosting, or auto for the better.", object, metavar="NAME")
    algorithm: Sequence[Any] = option((), "Use this algorithm only. May repeat.", object, metavar="A", many=True)
    tolerance: float | None = option(None, "The gap to accept. Default: 0.05 for SP, else 0.02.", float, least=0)
    utility: str = option("balanced_accuracy", "What to maximise within the tolerance.", choices=UTILITIES)
    blind: bool | None = option(
        None, "Whether to leave out algorithms that read the group when they decide. Default: unless named.", bool
    )
    approval_rate: float | None = option(
        None, "The share of people to approve. Default: today's, else the one with the best utility.", float
    )
    decision: str | None = option(None, "The decisions in use today, which a model must improve on.", metavar="COL")
    score: str | None = option(None, "An existing model's scores, to correct without retraining it.", metavar="COL")
    cutoff: float | None = option(None, "The score from which today's decision is favourable.", float, metavar="X")
    lower_is_better: bool = option(False, "A low score is the favourable one.", bool)
    time_limit: float = option(
        DEFAULT_TIME_LIMIT, "Seconds that one fit of one candidate may take.", float, least=0.001
    )
    seed: int = option(0, "The seed of every random choice.", int, least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.score is None and self.using is None and (self.cutoff is not None or self.lower_is_better):
            raise InputError("--cutoff and --lower-is-better describe a score. Name it with --score or --using.")
        if self.approval_rate is not None and not 0 < self.approval_rate < 1:
            raise InputError(f"--approval-rate is a share between 0 and 1, such as 0.8, not {self.approval_rate:g}.")


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(StudyOptions):
    save: str | None = option(None, "Write the model that is shown, just as it was tested.", metavar="FILE")


@dataclass(frozen=True, kw_only=True)
class _FieldOptions(StudyOptions):
    random: bool = option(False, "Admit algorithms that decide some cases by lottery.", bool)
    technique: Sequence[str] = option((), "Only algorithms of this stage.", many=True, choices=("pre", "in", "post"))
    strict: bool = option(False, "Only algorithms that optimise the measure itself.", bool)
    extra_algorithm: Sequence[Any] = option((), "Add your own algorithm.", object, metavar="MODULE:CLASS", many=True)


@dataclass(frozen=True, kw_only=True)
class RecommendOptions(_FieldOptions, TrainingOptions):
    sample_runs: int = option(3, "The most samples that a candidate is tried on in a round.", int, metavar="N", least=1)
    top: int | None = option(
        None, "How many finalists get the final test. Default: up to 3 that could win.", int, metavar="K", least=1
    )
    time_budget: float | None = option(
        None, "Seconds after which sample runs stop, with the best so far.", float, least=0
    )


@dataclass(frozen=True, kw_only=True)
class CompareOptions(_FieldOptions):
    runs: int = option(10, "How many 70/30 splits to average over.", int, metavar="N", least=1)
