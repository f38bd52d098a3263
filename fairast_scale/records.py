"""Frozen values, and their form in JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any


def unlisted(**details: Any) -> Any:
    """Declare a field that `to_dict` leaves out."""
    return field(repr=False, compare=False, metadata={"listed": False}, **details)


def plain(value: Any) -> Any:
    """Convert to what JSON can hold. A number that is not finite is undefined, and becomes None."""
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value) and not isinstance(value, type):
        listed = (each.name for each in fields(value) if each.metadata.get("listed", True))
        return {name: plain(getattr(value, name)) for name in listed}
    return plain(value.tolist()) if hasattr(value, "tolist") else str(value)


class _FrozenDict(dict[Any, Any]):
    """Unlike `MappingProxyType`, it can be pickled and copied."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("A result cannot be changed. Its to_dict() can.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _FrozenDict, (dict(self),)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return _FrozenDict({key: _frozen(item) for key, item in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True, kw_only=True)
class Record:
    """A frozen value whose lists and dictionaries cannot be changed either."""

    def __post_init__(self) -> None:
        for each in fields(self):
            object.__setattr__(self, each.name, _frozen(getattr(self, each.name)))
