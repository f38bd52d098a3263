"""A user's model inside one of our files, and the skops format that holds estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fairast_scale.model.user.base import UserModel
from fairast_scale.model.user.boosted import Boosted
from fairast_scale.model.user.estimators import EstimatorModel
from fairast_scale.model.user.onnx_models import OnnxModel

_KINDS: dict[str, Any] = {"boosted": Boosted, "estimator": EstimatorModel, "onnx": OnnxModel}
_SHARED: Sequence[str] = ("origin", "classes", "log_odds", "typical")


def store(model: UserModel) -> dict[str, Any]:
    return {**model.to_state(), **{name: getattr(model, name) for name in _SHARED}}


def restore(state: dict[str, Any]) -> UserModel:
    model: UserModel = _KINDS[state["kind"]].from_state(state)
    for name in _SHARED:
        setattr(model, name, state[name])
    return model
