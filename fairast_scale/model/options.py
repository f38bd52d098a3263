"""The options of the commands that take a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairast_scale.options import Options, option


@dataclass(frozen=True, kw_only=True)
class UsingOptions(Options):
    using: Any = option(
        None,
        "Score the table with your own model: a LightGBM, XGBoost, ONNX, skops or fairast file.",
        object,
        metavar="MODEL",
    )
    using_column: Sequence[str] = option(
        (), "The model's inputs in their order, if it does not know their names.", metavar="COL", many=True
    )
    trust: bool = option(False, "Open a model file that can run code, such as a pickle.", bool)

    def to_dict(self) -> dict[str, Any]:
        """A model that has been opened is given by its name."""
        return {**super().to_dict(), "using": getattr(self.using, "origin", None) or self.using}


@dataclass(frozen=True, kw_only=True)
class PredictOptions(Options):
    id: str | None = option(None, "The identifier, if it is not the one seen in training.", metavar="COL")
    scores: bool = option(False, "Add each row's score, as decision_score.", bool)
    reasons: int = option(
        0, "For each refusal, add the N columns that lowered the score most.", int, metavar="N", least=0
    )
    allow_shift: Sequence[str] = option(
        (), "Decide even though most values of this column are unlike those in training.", metavar="COL", many=True
    )
