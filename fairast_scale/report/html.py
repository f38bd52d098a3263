"""Draw a document as HTML that needs no script, font or network. Users' names and values stay text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairast_scale.report import charts
from fairast_scale.report.document import Document
from fairast_scale.report.terminal import escape_controls


def render(document: Document) -> str:
    """Return a whole page, which ends with a place to sign."""
    return _templates().get_template("page.html").render(document=document)


def render_fragment(document: Document) -> str:
    """Return one element for a notebook. Its styles reach nothing outside it."""
    return _templates().get_template("report.html").render(document=document)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("fairast_scale.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.globals |= {"charts": charts, "kind": lambda block: type(block).__name__}
    return environment


def _shown(value: Any) -> Any:
    """Spell out control characters, which could reorder the words of a finding. Markup is a subclass, and passes."""
    return escape_controls(value) if type(value) is str else value
