"""Derive command-line options from the declarations that Python and job files use."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import click

from fairast_scale.options import Option, Options, flag

O = TypeVar("O", bound=Options)  # noqa: E741
Command = Callable[..., Any]

_HEADINGS = {
    "Spec": "What the columns mean",
    "SourceOptions": "Reading the table",
    "ClusterOptions": "Where it runs",
    "OutputOptions": "Output",
}
"""By the class that declares an option. The command's own options come first."""


class _ListedOption(click.Option):
    def __init__(self, *names: Any, heading: str | None, **details: Any) -> None:
        super().__init__(*names, **details)
        self.heading = heading


class SectionedCommand(click.Command):
    """Lists its options under headings, since an audit has over fifty."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading in (None, *_HEADINGS.values()):
            own = (each for each in options if getattr(each, "heading", None) == heading)
            if records := [record for each in own if (record := each.get_help_record(ctx))]:
                with formatter.section(heading or "Options"):
                    formatter.write_dl(records)


def options_of(*classes: type[Options]) -> Callable[[Command], Command]:
    """Give a command one option for each field of the classes."""

    def decorate(command: Command) -> Command:
        for options in reversed(classes):
            defaults = options.defaults()
            for name, declared in reversed(options.declared().items()):
                command = _option(name, declared, defaults.get(name), _HEADINGS.get(options.__name__))(command)
        return command

    return decorate


def _option(name: str, declared: Option, default: Any, heading: str | None) -> Callable[[Command], Command]:
    """An option that was not typed is None, so that the class that declares it supplies its default."""
    listed = partial(click.option, cls=_ListedOption, heading=heading)
    if declared.type is bool:
        spelled = flag(name) if default is False else f"{flag(name)}/{flag('no_' + name)}"
        return listed(spelled, name, help=declared.help, is_flag=True, default=None)
    shown = "" if default in (None, ()) else f"  [default: {default}]"
    metavar = declared.metavar or "|".join(declared.choices) or "X"
    return listed(flag(name), name, help=declared.help + shown, metavar=metavar, multiple=declared.many)


def given(options: type[Options], values: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the options of one class that the user typed."""
    return {name: values[name] for name in options.declared() if values.get(name) not in (None, ())}


def build(options: type[O], values: Mapping[str, Any]) -> O:
    return options.of(given(options, values))
