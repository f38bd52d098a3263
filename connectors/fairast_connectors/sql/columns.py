"""A source's columns: how each is selected, and what it becomes in Arrow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.sql.dialect import DOUBLE, INTEGER, TEXT, Dialect, Reading
from fairast_connectors.sql.expressions import Expression, Filled
from fairast_connectors.sql.faults import DoesNotFit

_DECIMAL = re.compile(r"(?:(?:new)?decimal|(?:big)?numeric|fixed)(?:\((\d+), ?(-?\d+)\))?", re.IGNORECASE)
_LARGEST_EXACT = 2**53


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    type: pa.DataType | None
    """None for a column that cannot be a feature."""
    reference: Expression
    """The column itself, as a condition needs it to use an index."""
    value: Expression
    """Selects the column in a form that the driver carries and Arrow can cast to ``type``."""
    as_text: Expression | None = None
    """Takes the place of ``value`` if a cell turns out not to fit ``type``."""
    stored: Column | None = None
    """The column with nothing lost, where ``value`` loses something."""

    def widened(self) -> Column:
        return self if self.as_text is None else replace(self, type=TEXT, value=self.as_text, as_text=None)


def computed(value: Expression, kind: pa.DataType) -> Column:
    return Column("", kind, value, value)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def schema_of(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([(column.name, column.type) for column in columns])


def column_of(name: str, sql_name: str, declared: str | Reading, dialect: Dialect) -> Column:
    """Plan the reading of a column, given its name in the database and the name of its type."""
    reference = dialect.column(sql_name)
    text = Filled(dialect.as_text, reference)
    may_not_fit = False
    if isinstance(declared, Reading):
        reading = declared
    elif decimal := _DECIMAL.fullmatch(declared):
        precision, scale = (None, None) if decimal[1] is None else map(int, decimal.groups())
        reading, may_not_fit = _decimal(precision, scale, dialect), precision is None or precision > 15
    else:
        reading = dialect.reading(declared)
    # A name with a NUL in it is that of no column.
    stored = reading.stored and Column(f"{name}\0", reading.stored, reference, text, text)
    return Column(
        name, reading.type, reference, Filled(reading.select, reference), text if may_not_fit else None, stored
    )


def _decimal(precision: int | None, scale: int | None, dialect: Dialect) -> Reading:
    """Most NUMBER(38, 0) columns hold small integers, so numbers are tried first."""
    if scale == 0:
        return Reading(INTEGER, dialect.as_whole)
    fits_arrow = precision is not None and scale is not None and 0 < scale <= precision <= 38
    return Reading(DOUBLE, dialect.as_double, pa.decimal128(precision, scale) if fits_arrow else TEXT)


def conform(rows: pa.Table, columns: Sequence[Column]) -> pa.Table:
    """Give a result the names and types that the caller was promised."""
    arrays, too_wide = [], []
    for cells, column in zip(rows.columns, columns, strict=True):
        try:
            # Nanoseconds are cut off, and a double that stands for a single is rounded back.
            lenient = pa.types.is_temporal(cells.type) or pa.types.is_floating(column.type)
            arrays.append(cells.cast(column.type, safe=not lenient))
            if column.as_text is not None and column.type == DOUBLE and _loses_digits(arrays[-1]):
                too_wide.append(column.name)
        except pa.ArrowInvalid:
            if column.as_text is None:
                raise
            too_wide.append(column.name)
    if too_wide:
        raise DoesNotFit(*too_wide)
    return pa.Table.from_arrays(arrays, schema=schema_of(columns))


def _loses_digits(numbers: pa.ChunkedArray) -> bool:
    """Long numbers are often keys, which floats would merge."""
    return bool(
        pc.any(pc.and_(pc.greater_equal(pc.abs(numbers), float(_LARGEST_EXACT)), pc.is_finite(numbers))).as_py()
    )
