"""The model file: one JSON document with a format version and a checksum. Reading it runs no code from it.

Every later release must open what this one writes. A change to what `Model.to_state` returns, or to the state of any
algorithm, needs a new `FORMAT_VERSION` and a step in `_migrate`.
"""

from __future__ import annotations

import base64
import hashlib
import json
import unicodedata
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.version import __version__

FORMAT, FORMAT_VERSION = "fairast-model", 2

SKOPS_WARNING = (
    "Your own classifier is saved through skops. It opens with the same versions of its libraries, "
    "but unlike the built-in models it may not open with later ones."
)

Trust = bool | Sequence[str]
"""True for whatever a file holds, or the names of the types that may be rebuilt."""


def is_ours(content: bytes) -> bool:
    return FORMAT.encode() in content[:100]


def to_bytes(state: dict[str, Any]) -> bytes:
    body = json.loads(json.dumps(state, default=_encode, allow_nan=False))
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": __version__, "sha256": _checksum(body)}
    return json.dumps({**head, "model": body}).encode()


def from_bytes(content: bytes, name: str, trust: Trust) -> dict[str, Any]:
    """Return the state in a file of any format version, as the latest has it."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError):
        if is_ours(content):
            raise InputError(f"The model file {name} is truncated or damaged. Save or copy it again.") from None
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a fairast model file. Make one with `fairast mitigate --save`.")
    if (version := document.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"The model file {name} has format version {version}, from a newer release; "
            f"this one reads up to version {FORMAT_VERSION}. Upgrade fairast-scale."
        )
    if _checksum(document.get("model")) != document.get("sha256"):
        raise InputError(f"The model file {name} is damaged: its checksum does not match. Save or copy it again.")
    state = json.loads(json.dumps(document["model"]), object_hook=partial(_decode, trust=trust))
    return _migrate(state, document["format_version"])


def _migrate(state: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        # Identical rows shared one random draw, and must go on getting the decisions that they got.
        state = {**state, "means": None, "upstream": None, "sensitive": [], "spreads_draws": False}
        # Accents are now composed before categories are compared.
        for code in state["codes"]:
            for name in code.keys() & {"levels", "seen"}:
                code[name] = [level and unicodedata.normalize("NFC", level) for level in code[name]]
    return state


def load_skops(content: bytes, trust: Trust) -> Any:
    from skops import io

    unknown = io.get_untrusted_types(data=content)
    if trust is not True and (untrusted := sorted(set(unknown) - set(trust or ()))):
        raise InputError(
            f"The model holds types that are not trusted by default, and could run code: {listing(untrusted)}. "
            "If you trust the file, allow them with --trust."
        )
    return io.loads(content, trusted=unknown)


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"$array": value.ravel().tolist(), "shape": value.shape, "kind": value.dtype.kind}
    from skops import io

    try:
        packed = io.dumps(value)
    except Exception as error:  # A user's classifier may hold anything.
        raise InputError(f"The model cannot be saved, since skops cannot store your classifier: {error}") from None
    warnings.warn(SKOPS_WARNING, stacklevel=1)
    return {"$skops": base64.b64encode(packed).decode()}


def _decode(value: dict[str, Any], trust: Trust) -> Any:
    if "$array" in value:
        dtype = {"f": np.float64, "i": np.int64, "u": np.uint64, "b": np.bool_}[value["kind"]]
        return np.array(value["$array"], dtype).reshape(value["shape"])
    return load_skops(base64.b64decode(value["$skops"]), trust) if "$skops" in value else value
