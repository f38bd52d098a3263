"""Give a public function one named, typed and documented keyword for each of its options."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from fairast_connectors.runtime.wording import for_caller
from fairast_scale.options import Option, Options

Function = TypeVar("Function", bound=Callable[..., Any])

_PATHS = ("OUT", "FILE")


class _Source(str):
    """An annotation that prints as it would be written."""

    __repr__ = str.__str__


def takes(options: type[Options]) -> Callable[[Function], Function]:
    """Spell out ``**options`` in the signature, and after the last parameter of the docstring."""

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        parameters = [*(each.replace(annotation=_Source(each.annotation)) for each in named), *keywords(options)]
        function.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=parameters, return_annotation=_Source(signature.return_annotation)
        )
        text = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = text.replace("\n\nReturns\n", f"\n{parameter_section(options)}\n\nReturns\n")
        return function

    return describe


def keywords(options: type[Options]) -> list[inspect.Parameter]:
    defaults = options.defaults()
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=defaults.get(name, inspect.Parameter.empty),
            annotation=_Source(_type_of(declared) + (" | None" if defaults.get(name, ()) is None else "")),
        )
        for name, declared in options.declared().items()
    ]


def _type_of(declared: Option) -> str:
    one = declared.type.__name__
    if declared.metavar in _PATHS:
        return "str | PathLike[str]"
    return f"{one} | Sequence[{one}]" if declared.many and declared.type is not object else one


def parameter_section(options: type[Options]) -> str:
    """Describe the options in numpydoc's form."""
    lines = []
    for keyword, declared in zip(keywords(options), options.declared().values(), strict=True):
        kind = " or ".join(map(repr, declared.choices)) or keyword.annotation.removesuffix(" | None")
        if declared.type is object and declared.metavar:
            kind = declared.metavar + (", or a list" if declared.many else "")
        shown = "" if keyword.default is keyword.empty else ", optional"
        if keyword.default not in (None, (), keyword.empty):
            shown = f", default {keyword.default!r}"
        lines += [f"{keyword.name} : {kind}{shown}", textwrap.indent(for_caller(declared.help), "    ")]
    return "\n".join(lines)
