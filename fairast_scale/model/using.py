"""Open whatever `--using` names, and fit it to a table's columns. No file runs code unless the user trusts it."""

from __future__ import annotations

import io
import os
import re
import sys
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.output.files import read_bytes
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.secrets import shown
from fairast_scale.model import file
from fairast_scale.model.fitted import Model
from fairast_scale.model.privacy import FEW_PEOPLE, rounded
from fairast_scale.model.user.base import UserModel, as_text, damaged
from fairast_scale.model.user.estimators import from_estimator
from fairast_scale.model.user.inputs import Binding
from fairast_scale.model.user.lightgbm_models import from_lightgbm, open_lightgbm
from fairast_scale.model.user.onnx_models import open_onnx
from fairast_scale.model.user.xgboost_models import from_xgboost, open_xgboost
from fairast_scale.schema.values import read_numbers

_LIGHTGBM = re.compile(rb"tree\r?\nversion=")
_XGBOOST = re.compile(rb"\s*\{.{0,20}(learner|Config)", re.DOTALL)
_ONNX = re.compile(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")
"""The IR version, and the tag of a further field."""
_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|\x78[\x01\x5e\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x5d\x00\x00|\x04\x22\x4d\x18|ZF0x"
)
"""A pickle, or one in any of joblib's compressions."""
_PICKLE_NAMES = (".pkl", ".pickle", ".joblib", ".sav")


def name_of(using: Any) -> str:
    if isinstance(using, str | os.PathLike):
        return shown(os.fspath(using))
    return using.origin if isinstance(using, UserModel) else type(using).__name__


def open_model(using: Any, binding: Binding) -> UserModel:
    is_path = isinstance(using, str | os.PathLike)
    model = _open_file(os.fspath(using), binding) if is_path else _adopt(using, binding)
    if not isinstance(model, Model):
        model.origin = binding.origin
    model.require(binding.columns)
    return model


def _open_file(path: str, binding: Binding) -> UserModel:
    content, name = read_bytes(path), binding.origin
    if file.is_ours(content):
        return Model.from_bytes(content, name, binding.trust)
    if _LIGHTGBM.match(content):
        return open_lightgbm(content, binding)
    if _XGBOOST.match(content):
        return open_xgboost(content, binding)
    if _ONNX.match(content):
        return open_onnx(content, binding)
    if content.startswith(b"PK\x03\x04"):
        return _adopt(_rebuild("skops", content, binding), binding)
    if _PICKLE.match(content) or path.lower().endswith(_PICKLE_NAMES):
        if not binding.trust:
            raise InputError(
                f"{name} is a pickle or joblib file, and opening one runs whatever code it holds. "
                "If you trust the file, pass --trust."
            )
        return _adopt(_rebuild("pickle", content, binding), binding)
    raise InputError(
        f"{name} is not a model file of a kind that --using reads: LightGBM's text, XGBoost's JSON or UBJSON, ONNX, "
        "skops, a fairast model, or with --trust a pickle or joblib file."
    )


def _rebuild(kind: str, content: bytes, binding: Binding) -> Any:
    import joblib

    try:
        return file.load_skops(content, binding.trust) if kind == "skops" else joblib.load(io.BytesIO(content))
    except InputError:
        raise
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The model {binding.origin} needs code that is not installed here ({error}). "
            "Install the packages that it was saved with, in the same versions."
        ) from None
    except Exception as error:  # Rebuilding an object may raise anything.
        raise damaged(binding.origin, kind, error) from None


def _adopt(model: Any, binding: Binding) -> UserModel:
    """Take a model that is in memory. Its library has been imported, if it is one of the two."""
    lightgbm, xgboost = sys.modules.get("lightgbm"), sys.modules.get("xgboost")
    found: UserModel
    if isinstance(model, UserModel):
        return model
    if lightgbm and isinstance(model, lightgbm.Booster):
        return from_lightgbm(model, binding)
    if xgboost and isinstance(model, xgboost.Booster):
        return from_xgboost(model, binding)
    if lightgbm and isinstance(model, lightgbm.LGBMClassifier) and hasattr(model, "classes_"):
        found = from_lightgbm(model.booster_, binding)
    elif xgboost and isinstance(model, xgboost.XGBClassifier) and hasattr(model, "classes_"):
        found = from_xgboost(model.get_booster(), binding, stops_early=True, missing=model.missing)
    else:
        return from_estimator(model, binding)
    found.classes = np.asarray(model.classes_).tolist()
    return found


def typical_values(rows: pa.Table) -> dict[str, str | None]:
    """Return each column's commonest value, or else its rounded median: never one that only a few people hold."""
    typical: dict[str, str | None] = {}
    for name in rows.column_names:
        [(commonest, count)] = Counter(as_text(rows[name]).to_pylist()).most_common(1)
        values, unreadable = read_numbers(rows, name, ())
        is_amount = not unreadable.any() and len(np.unique(values[np.isfinite(values)])) > 20
        if is_amount and not pa.types.is_temporal(rows[name].type):
            first, median, third = np.quantile(values[np.isfinite(values)], [0.25, 0.5, 0.75]).tolist()
            middle = rounded(median, third - first)
            typical[name] = str(round(middle) if (values[np.isfinite(values)] % 1 == 0).all() else middle)
        else:
            typical[name] = commonest if count >= FEW_PEOPLE else None
    return typical
