"""How a condition reads a column of text: as it is spelled, or as numbers or times. Each mention decides for itself."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from fairast_connectors.columns import is_text
from fairast_connectors.text.dates import ZONED_TIME
from fairast_connectors.text.inference import TEXT, TextStats, as_type
from fairast_connectors.text.notation import Notation
from fairast_connectors.text.parse import parse_text
from fairast_connectors.text.strings import as_array, composed

_EQUALITIES = (exp.EQ, exp.NEQ, exp.In, exp.NullSafeEQ, exp.NullSafeNEQ)
_ORDERINGS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_TEXT_FUNCTIONS = (exp.Like, exp.ILike, exp.Lower, exp.Upper, exp.Length, exp.Substring, exp.DPipe, exp.Concat)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d\b|\d{4}-\d\d-\d\dT")
_NUMBER = re.compile(r"\d{1,15}(\.\d*)?([eE].*)?|\.\d+")


def needed_type(mention: exp.Expression) -> pa.DataType | None:
    """Return the type that the expression around a column needs, or None if only the column's cells can tell."""
    while isinstance(mention.parent, exp.Paren):
        mention = mention.parent
    parent = mention.parent
    if isinstance(parent, _TEXT_FUNCTIONS) or (
        isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.TEXT_TYPES)
    ):
        return TEXT
    if not isinstance(parent, (*_EQUALITIES, *_ORDERINGS)):
        return None
    others = [
        each.this if isinstance(each, exp.Neg) else each for each in parent.iter_expressions() if each is not mention
    ]
    if not all(isinstance(each, exp.Literal) for each in others):
        return None
    if all(each.is_number for each in others):
        return pa.float64() if all(_NUMBER.fullmatch(each.name) for each in others) else TEXT
    dated = [bool(_ISO_DATE.match(each.name)) for each in others]
    if isinstance(parent, _ORDERINGS):
        return ZONED_TIME if all(dated) else None if any(re.match(r"[-+.]?\d", each.name) for each in others) else TEXT
    return None if any(dated) or any(each.name.lower() in ("true", "false") for each in others) else TEXT


def inferred_type(mention: exp.Expression, stats: TextStats) -> pa.DataType:
    """A word such as "Exempt" is not NULL, but it does not make the numbers beside it compare as text."""
    if isinstance(mention.parent, _ORDERINGS):
        # The statistics of a column with many words may come from its first cells alone.
        return pa.float64() if stats.words and stats.widest_kind == pa.int64() else stats.widest_kind
    return stats.type if isinstance(mention.parent, (exp.Is, *_EQUALITIES)) else stats.type_of_values


@dataclass(frozen=True)
class Operand:
    column: str
    kind: pa.DataType | None = None
    """What text is read as; None for a column that is stored with a type."""
    strict: bool = True
    """Whether a word that leaves a row undecided is an error. In ``TRY_CAST``, it is not."""

    def read(self, rows: pa.Table, notation: Notation, named: Collection[str]) -> tuple[Any, pa.Array | None]:
        """Return the cells for DuckDB, and flags for any words among them that the condition has not ``named``."""
        cells = rows[self.column]
        if self.kind is None or not is_text(cells.type):
            return _comparable(cells), None
        texts = as_array(cells)
        if self.kind == TEXT:
            if pa.types.is_dictionary(texts.type):
                return composed(texts.dictionary).take(texts.indices), None
            return composed(texts.cast(TEXT)), None
        parsed = parse_text(texts, self.column, notation, named)
        values = as_type(parsed.values, self.kind)
        words = parsed.words
        if pa.types.is_temporal(parsed.values.type) != pa.types.is_temporal(self.kind):
            words = parsed.values.is_valid() if words is None else pc.or_(words, parsed.values.is_valid())
        return values, words if self.strict else None


def _comparable(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(cells.type):
        # NaN is a missing value here, whereas DuckDB takes it for the greatest number.
        return pc.if_else(pc.is_nan(cells), None, cells)
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        # DuckDB compares zoned nanoseconds with no other kind of time, not even now().
        return cells.cast(pa.timestamp("us", cells.type.tz), safe=False)
    return cells
