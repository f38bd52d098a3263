"""The model file: one JSON document with a format version and a checksum. Loading it runs no code from it.

Every later release must open what this one writes. A change to the layout here, or to the state of
any algorithm, needs a new `FORMAT_VERSION` and a migration in `load`.
"""

from __future__ import annotations

import base64
import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from fairast_connectors.output.write import read_bytes, write_bytes
from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.algorithms.contract import Baseline, Rule
from fairast_scale.algorithms.registry import by_name, installed
from fairast_scale.model.encoding import CategoryCode, Encoder, NumberCode
from fairast_scale.model.fitted import Model
from fairast_scale.records import plain
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.version import __version__

FORMAT, FORMAT_VERSION = "fairast-model", 1

SKOPS_WARNING = (
    "Your own classifier is saved through skops. It opens with the same versions of its libraries, "
    "but unlike the built-in models it may not open with later ones."
)


def save(model: Model, path: str) -> None:
    rule = model.rule
    if rule.algorithm not in (*installed(), Baseline):
        warnings.warn(f"To load this model, register {rule.algorithm.card.code} as an entry point.", stacklevel=3)
    content = {
        "algorithm": rule.algorithm.card.code,
        "state": rule.state,
        "merged": rule.merged,
        "features": [asdict(each) for each in model.encoder.features],
        "codes": [asdict(each) for each in model.encoder.codes],
        "levels": [{"reader": asdict(each.reader), "values": each.values} for each in model.groups.levels],
        "groups": model.groups.keys,
        "treated_as": model.treated_as,
        "labels": model.labels,
        "identifiers": model.identifiers,
        "traits": model.traits,
        "seed": model.seed,
        "about": plain(model.about),
    }
    body = json.loads(json.dumps(content, default=_encode, allow_nan=False))
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__, "sha256": _checksum(body)}
    write_bytes(path, json.dumps({**head, "model": body}).encode())


def load(path: str, trust: Sequence[str] = ()) -> Model:
    raw = read_bytes(path)
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError):
        if FORMAT.encode() in raw[:100]:
            raise InputError(f"The model file {path} is truncated or damaged. Save or copy it again.") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not a fairast model file. Make one with `fairast mitigate --save`.")
    if document.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"The model file {path} has format version {document.get('format_version')}, from a newer release; "
            f"this one reads version {FORMAT_VERSION}. Upgrade fairast-scale."
        )
    if _checksum(document.get("model")) != document.get("sha256"):
        raise InputError(f"The model file {path} is damaged: its checksum does not match. Save or copy it again.")
    try:
        return _rebuild(json.loads(json.dumps(document["model"]), object_hook=lambda each: _decode(each, trust)))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The model file {path} is damaged ({type(error).__name__}: {error}).") from None


def _rebuild(content: dict[str, Any]) -> Model:
    algorithm = Baseline if content["algorithm"] == Baseline.card.code else by_name(content["algorithm"])
    features = [Feature(**{**each, "reader": LevelReader(**each["reader"])}) for each in content["features"]]
    codes = [
        NumberCode(**code) if feature.numerical else CategoryCode(**code)
        for feature, code in zip(features, content["codes"], strict=True)
    ]
    levels = [Levels(LevelReader(**each["reader"]), each["values"], ()) for each in content["levels"]]
    return Model(
        Rule(algorithm, content["state"], content["merged"]),
        Encoder(features, codes),
        Groups(levels, content["groups"]),
        *(content[name] for name in ("treated_as", "labels", "identifiers", "traits", "seed", "about")),
    )


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"$array": value.ravel().tolist(), "shape": value.shape, "kind": value.dtype.kind}
    from skops import io

    warnings.warn(SKOPS_WARNING, stacklevel=2)
    return {"$skops": base64.b64encode(io.dumps(value)).decode()}


def _decode(value: dict[str, Any], trust: Sequence[str]) -> Any:
    if "$array" in value:
        dtype = {"f": np.float64, "i": np.int64, "u": np.uint64, "b": np.bool_}[value["kind"]]
        return np.array(value["$array"], dtype).reshape(value["shape"])
    if "$skops" not in value:
        return value
    from skops import io

    packed = base64.b64decode(value["$skops"])
    if untrusted := sorted(set(io.get_untrusted_types(data=packed)) - set(trust)):
        raise InputError(
            f"The model holds a classifier with types that are not trusted by default: {listing(untrusted)}. "
            "If you trust the file, name each with --trust."
        )
    return io.loads(packed, trusted=list(trust))
