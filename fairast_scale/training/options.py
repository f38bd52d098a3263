"""The options of the commands that train."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass
from typing import Any

from fairast_connectors.runtime.errors import InputError
from fairast_scale.options import Options, option
from fairast_scale.stats.measures import UTILITIES, Measure

DEFAULT_TIME_LIMIT = 600.0
_MEASURE_HELP = f"The fairness measure to improve: {', '.join(Measure)}, or its full name."


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    measure: Any = option(MISSING, _MEASURE_HELP, metavar="M", parse=Measure.parse)
    protocol: str = option("standard", "'thesis' follows the FairAST thesis.", choices=("standard", "thesis"))
    model: Any = option("logistic", "The base model: logistic or boosting.", object, metavar="NAME")
    algorithm: Sequence[Any] = option((), "Use this algorithm only. May repeat.", object, metavar="A", many=True)
    tolerance: float | None = option(None, "The gap to accept. Default: 0.05 for SP, else 0.02.", float, least=0)
    utility: str = option("balanced_accuracy", "What to maximise within the tolerance.", choices=UTILITIES)
    blind: bool = option(False, "Only models that read no protected attribute, or near-copy of one.", bool)
    decision: str | None = option(None, "The decisions in use today, to show as the incumbent.", metavar="COL")
    score: str | None = option(None, "An existing model's scores, to mitigate without retraining.", metavar="COL")
    cutoff: float | None = option(None, "The score from which today's decision is favourable.", float, metavar="X")
    lower_is_better: bool = option(False, "A low score is the favourable one.", bool)
    time_limit: float = option(
        DEFAULT_TIME_LIMIT, "Seconds that one fit of one candidate may take.", float, least=0.001
    )
    seed: int = option(0, "The seed of every random choice.", int, least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.score is None and (self.cutoff is not None or self.lower_is_better):
            raise InputError("--cutoff and --lower-is-better describe a score. Name its column with --score.")


@dataclass(frozen=True, kw_only=True)
class _FieldOptions(TrainingOptions):
    technique: Sequence[str] = option((), "Only algorithms of this stage.", many=True, choices=("pre", "in", "post"))
    strict: bool = option(False, "Only algorithms that optimise the measure itself.", bool)
    extra_algorithm: Sequence[Any] = option((), "Add your own algorithm.", object, metavar="MODULE:CLASS", many=True)


@dataclass(frozen=True, kw_only=True)
class RecommendOptions(_FieldOptions):
    sample_runs: int = option(3, "How many samples each candidate is tried on.", int, metavar="N", least=1)
    top: int = option(3, "How many finalists get the final test.", int, metavar="K", least=1)
    time_budget: float | None = option(None, "Seconds after which the race stops with the best so far.", float, least=0)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(_FieldOptions):
    runs: int = option(10, "How many 70/30 splits to average over.", int, metavar="N", least=1)
