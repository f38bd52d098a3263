"""What every result has in common: row accounting, method, and the ways to view it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from fairast_scale.records import Record, plain
from fairast_scale.version import versions

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from fairast_scale.report.document import Document

SCHEMA_VERSION = 1

_LAYOUTS = {"compare": "recommend.layout_compare", "mitigate": "recommend.layout_mitigate"}
"""Where a kind of result is laid out, if not in ``<kind>.layout``."""


@dataclass(frozen=True, kw_only=True)
class Result(Record):
    """The base of all results. ``rows == rows_used + sum(excluded.values())`` always holds."""

    kind: ClassVar[str]
    """The command's name."""

    source: str
    """Where the table lives, without any secret."""
    source_version: str | None = None
    """The Delta version or Iceberg snapshot that was read."""
    rows: int
    rows_used: int
    excluded: Mapping[str, int]
    """The rows that were not used, by reason."""
    notes: tuple[str, ...]
    settings: Mapping[str, Any]
    """The spec and the options, the seed among them."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "excluded", {why: int(count) for why, count in self.excluded.items() if count})
        super().__post_init__()
        if self.rows != self.rows_used + sum(self.excluded.values()):
            raise AssertionError(f"{self.rows} rows are not {self.rows_used} used plus {dict(self.excluded)}")

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON types. Undefined numbers are None."""
        return {"schema_version": SCHEMA_VERSION, "kind": self.kind, **plain(self), "versions": versions()}

    def records(self) -> list[dict[str, Any]]:
        """Return the result's main table, one flat dictionary a row."""
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        """Return the result's main table."""
        import pandas as pd

        return pd.DataFrame(self.records())

    def document(self) -> Document:
        return lay_out(self.to_dict())

    def to_html(self) -> str:
        """Return a self-contained HTML report."""
        from fairast_scale.report.html import render

        return render(self.document())

    def plot(self, chart: str | None = None) -> Figure:
        """Draw the report's charts with Matplotlib, one under another.

        Parameters
        ----------
        chart : str, optional
            Draw only those whose title holds this text, in any letter case.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> result.plot("impact ratio").savefig("ratios.png")
        """
        from fairast_scale.report.plot import draw

        return draw(self.document(), chart)

    def _repr_html_(self) -> str:
        from fairast_scale.report.html import render_fragment

        return render_fragment(self.document())

    def __str__(self) -> str:
        from fairast_scale.report.terminal import as_text

        return as_text(self.document())


def lay_out(result: Mapping[str, Any]) -> Document:
    """Lay out a result's `to_dict()` for people. A history keeps results in that form."""
    module = _LAYOUTS.get(result["kind"], f"{result['kind']}.layout")
    document: Document = import_module(f"{__package__}.{module}").lay_out(result)
    return document
