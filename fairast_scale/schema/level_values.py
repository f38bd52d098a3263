"""A cell as a level holds it, as a result shows it, and as a value that the user typed finds it."""

import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_connectors.text.numbers import LARGEST_EXACT
from fairast_scale.records import plain
from fairast_scale.schema.sentinels import Large
from fairast_scale.schema.values import as_typed, as_values, is_number, level_spelling, spelling, token


def value_token(cell: Any) -> str | None:
    """Return the token of the number or time that a cell spells in any way, if it has one reading."""
    if not isinstance(cell, str) or is_number(cell.strip().lower()) or not any(map(str.isdigit, cell)):
        return token(cell)
    return _parsed_token(cell)


@lru_cache(maxsize=4096)
def _parsed_token(cell: str) -> str | None:
    try:
        return token(as_values(pa.table({"cell": [cell]}), "cell")[0])
    except InputError:
        return token(cell)


def listed(distinct: pa.Array) -> list[Any]:
    if not pa.types.is_floating(distinct.type):
        return list(distinct.to_pylist())
    return [None if value != value else as_typed(value, distinct.type) for value in distinct.to_pylist()]


def shown(value: Any, as_number: bool = False) -> Any:
    """Return a level as a JSON value."""
    if isinstance(value, Large):
        return value.range
    if isinstance(value, int):
        return value
    if isinstance(value, Decimal) and abs(value) >= LARGEST_EXACT:
        return spelling(value)
    if as_number and (truth := str(value).strip().lower()) in ("true", "false"):
        return truth == "true"
    if as_number:
        number = float(str(level_spelling(value)))
        return int(number) if number.is_integer() else number if np.isfinite(number) else str(number)
    return unicodedata.normalize("NFC", value).strip() if isinstance(value, str) else plain(value)
