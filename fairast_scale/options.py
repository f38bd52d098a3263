"""How an option is declared, once, for Python, the command line and job files."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Self

from fairast_connectors.runtime.errors import InputError, unknown_name


@dataclass(frozen=True)
class Option:
    """What the interfaces need to know about one field of an `Options` class."""

    help: str
    type: type = str
    """``str``, ``int``, ``float`` or ``bool``; ``object`` where ``parse`` or the column decides."""
    metavar: str | None = None
    many: bool = False
    """The option may repeat. One value stands for a list of one."""
    choices: tuple[str, ...] = ()
    least: float | None = None
    parse: Callable[[Any], Any] | None = None
    """Normalises the whole value, from its typed spelling or its Python form. It accepts its own output."""


def option(default: Any, help: str, type: type = str, **details: Any) -> Any:
    """Declare a field of an `Options` class. Pass ``dataclasses.MISSING`` as the default of a required one."""
    return field(default=default, metadata={"option": Option(help, type, **details)})


def flag(name: str) -> str:
    """Spell an option as the command line does."""
    return "--" + name.replace("_", "-")


def as_tuple(value: Any) -> tuple[Any, ...]:
    """Read one value, or a list of them, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else (value,)


@dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen set of options that checks and normalises its values."""

    def __post_init__(self) -> None:
        for name, declared in self.declared().items():
            object.__setattr__(self, name, _normalise(name, getattr(self, name), declared))

    @classmethod
    def declared(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls)}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Return the default of every option that has one. The others are required."""
        return {each.name: each.default for each in fields(cls) if each.default is not MISSING}

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Build from a mapping, naming a mistyped or missing option."""
        declared = cls.declared()
        for name in values.keys() - declared.keys():
            raise unknown_name("option", name, declared)
        for name in declared.keys() - cls.defaults().keys() - values.keys():
            raise InputError(f"{flag(name)} is required. {declared[name].help}")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.declared()}


def _normalise(name: str, value: Any, declared: Option) -> Any:
    if declared.many:
        value = tuple(_check(name, each, declared) for each in as_tuple(value))
    elif value is not None:
        value = _check(name, value, declared)
    return declared.parse(value) if declared.parse and value is not None else value


def _check(name: str, value: Any, declared: Option) -> Any:
    if declared.choices:
        if str(value).lower() not in declared.choices:
            raise unknown_name(flag(name), value, declared.choices)
        return str(value).lower()
    if declared.type in (int, float):
        try:
            number = declared.type(value)
            usable = math.isfinite(number) and math.isclose(number, float(value))
        except (TypeError, ValueError, OverflowError):
            usable = False
        if not usable or (declared.least is not None and number < declared.least):
            kind = "whole" if declared.type is int else "finite"
            bound = "" if declared.least is None else f" of at least {declared.least:g}"
            raise InputError(f"{flag(name)} must be a {kind} number{bound}, not {value!r}.")
        return number
    return str(value) if declared.type is str else value
