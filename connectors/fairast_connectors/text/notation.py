"""The conventions in which a table writes its numbers and dates. They travel with its rows."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa

from fairast_connectors.runtime.errors import InputError

POINT, COMMA = ".", ","
DAY_FIRST, MONTH_FIRST = "%d/%m/%Y", "%m/%d/%Y"
DECIMAL_MARKS, DATE_ORDERS = (POINT, COMMA), (DAY_FIRST, MONTH_FIRST)

_METADATA_KEY = b"fairast.notation"


@dataclass(frozen=True)
class Notation:
    decimal: str | None = None
    date_format: str | None = None
    first_year: int | None = None
    """The first of the hundred years that a year of two digits can stand for."""
    delimiters: str = ""
    """Those of a table of CSV files, which hint at its decimal mark."""
    conventions: Mapping[str, str] = field(default_factory=dict)
    """The decimal mark or date order of each column, once all of the table's cells have been seen."""

    @classmethod
    def of(cls, rows: pa.Table) -> Notation:
        return cls(**json.loads((rows.schema.metadata or {}).get(_METADATA_KEY, "{}")))

    def attach(self, rows: pa.Table) -> pa.Table:
        if not rows.num_columns:
            return rows  # Arrow would forget how many there are.
        return rows.replace_schema_metadata({_METADATA_KEY: json.dumps(asdict(self))})

    def convention(self, column: str, rivals: tuple[str, str]) -> str | None:
        """Return the one of two decimal marks, or of two date orders, that a column is known to follow."""
        if self.conventions.get(column) in rivals:
            return self.conventions[column]
        if rivals == DECIMAL_MARKS:
            return self.decimal
        if self.date_format:
            return DAY_FIRST if self.date_format.find("%d") < self.date_format.find("%m") else MONTH_FIRST
        return None


class Ambiguous(InputError):
    """A cell has two readings, and the cells around it do not show which is meant."""

    def __init__(self, column: str, cell: str, rivals: tuple[str, str]) -> None:
        if rivals == DECIMAL_MARKS:
            doubt = "decimals or thousands. Name the decimal mark: --decimal '.' or --decimal ','."
        else:
            doubt = f"the day or the month first. Pass --date-format '{DAY_FIRST}' or --date-format '{MONTH_FIRST}'."
        super().__init__(f"Column {column!r} holds {cell!r}, which may have {doubt}")
        self.column, self.cell, self.rivals = column, cell, rivals

    def __reduce__(self) -> tuple[Any, ...]:
        return Ambiguous, (self.column, self.cell, self.rivals)
