"""Derive command-line options from the declarations that Python and job files use."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from fairast_scale.options import Option, Options, flag

O = TypeVar("O", bound=Options)  # noqa: E741
Command = Callable[..., Any]


def options_of(*classes: type[Options]) -> Callable[[Command], Command]:
    """Give a command one option for each field of the classes."""

    def decorate(command: Command) -> Command:
        for options in reversed(classes):
            defaults = options.defaults()
            for name, declared in reversed(options.declared().items()):
                command = _option(name, declared, defaults.get(name))(command)
        return command

    return decorate


def _option(name: str, declared: Option, default: Any) -> Callable[[Command], Command]:
    """An option that was not typed is None, so that the class that declares it supplies its default."""
    if declared.type is bool:
        spelled = flag(name) if default is False else f"{flag(name)}/{flag('no_' + name)}"
        return click.option(spelled, name, help=declared.help, is_flag=True, default=None)
    shown = "" if default in (None, ()) else f"  [default: {default}]"
    metavar = declared.metavar or "|".join(declared.choices) or "X"
    return click.option(flag(name), name, help=declared.help + shown, metavar=metavar, multiple=declared.many)


def given(options: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the options of one class that the user typed."""
    return {name: values[name] for name in options.declared() if values.get(name) not in (None, ())}


def build(options: type[O], values: Mapping[str, Any]) -> O:
    return options.of(given(options, values))
