"""Encode one person without building a table, since each Arrow call costs more than scoring a row does.

Plain numbers are taken as they are. Any other cell is read as in a table, and its reading is remembered.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_scale.algorithms.data import NO_GROUP
from fairast_scale.arrays import Codes, Floats
from fairast_scale.model.encoding import Encoder, NumberCode
from fairast_scale.model.stand_ins import StandIns
from fairast_scale.model.user.base import RAW_SCORE, UserModel
from fairast_scale.model.user.boosted import Boosted
from fairast_scale.model.user.inputs import Input
from fairast_scale.schema.values import is_number

Row = Mapping[str, Any]

_REMEMBERED = 4096
_PLAIN_NUMBERS = (float, int, np.float64, np.float32, np.int64, np.int32)


def as_row(source: Any) -> Row | None:
    """Return the cells of a source that is one row in memory, and None for any other."""
    if isinstance(source, Mapping):
        return None if isinstance(next(iter(source.values()), None), list | tuple | np.ndarray) else source
    if isinstance(source, pa.Table):
        return source.to_pylist()[0] if len(source) == 1 else None
    if isinstance(source, list):
        return source[0] if len(source) == 1 and isinstance(source[0], Mapping) else None
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.Series):
        return dict(zip(map(str, source.index.tolist()), source.tolist(), strict=True))
    if pandas and isinstance(source, pandas.DataFrame) and len(source) == 1 and not any(source.index.names):
        return dict(zip(map(str, source.columns.tolist()), source.to_numpy(object)[0], strict=True))
    return None


def as_arrow(source: Any) -> Any:
    """Turn a list of rows, or a dictionary of columns, into a table. Other sources stay as they are."""
    if isinstance(source, list) and source and isinstance(source[0], Mapping):
        source = {name: [row.get(name) for row in source] for name in {name: None for row in source for name in row}}
    if not isinstance(source, Mapping):
        return source
    return pa.table({name: _cells(cells) for name, cells in source.items()})


def _cells(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # They are of mixed types.
        return pa.array([None if each is None else str(each) for each in values])


def as_table(row: Row, columns: Sequence[str]) -> pa.Table:
    return pa.table({name: _cells([row[name]]) for name in columns})


def _remembering(columns: Sequence[str], read: Callable[[pa.Table], Any]) -> Callable[..., Any]:
    """Turn a reader of one-row tables into a function of the cells."""

    @lru_cache(maxsize=_REMEMBERED, typed=True)
    def remembered(*cells: Any) -> Any:
        return read(as_table(dict(zip(columns, cells, strict=True)), columns))

    # No NaN equals another, so each would be read anew.
    return lambda *cells: remembered(*(None if isinstance(each, float) and each != each else each for each in cells))


def _number_reader(column: str, missing: Sequence[str], read: Callable[[pa.Table], Any]) -> Callable[[Any], float]:
    slowly = _remembering([column], read)
    if any(map(is_number, missing)):
        return slowly

    def read_cell(cell: Any) -> float:
        is_plain = type(cell) in _PLAIN_NUMBERS or (type(cell) is str and is_number(cell))
        return float(cell) if is_plain else slowly(cell)

    return read_cell


def _input_reader(source: Input) -> Callable[[Any], float]:
    def read(rows: pa.Table) -> float:
        return float(source.read(rows)[0])

    if source.categories is None:
        return _number_reader(source.column, source.missing, read)
    return _remembering([source.column], read)


def _raw_score_reader(model: UserModel) -> Callable[[Row], float]:
    if not isinstance(model, Boosted) or model.forest is None:
        return lambda row: float(model.raw_scores(as_table(row, model.columns))[0])
    readers = [(each.column, _input_reader(each)) for each in model.inputs]
    return lambda row: float(model.raw_of(np.array([[read(row[name]) for name, read in readers]]))[0])


class RowReader:
    def __init__(
        self,
        encoder: Encoder,
        upstream: UserModel | None,
        group_columns: Sequence[str],
        read_group: Callable[[pa.Table], Codes],
    ) -> None:
        self._width, self._raw_score = encoder.width, upstream and _raw_score_reader(upstream)
        self._group_columns, self._group = group_columns, _remembering(group_columns, read_group)
        self._numbers: list[tuple[str, Callable[[Any], float]]] = []
        self._categories: list[tuple[str, Callable[[Any], Floats], slice]] = []
        codes, starts = [], []
        for feature, code, start in zip(encoder.features, encoder.codes, encoder.edges.tolist(), strict=False):
            alone = Encoder([feature], [code])
            if isinstance(code, NumberCode):
                read = _number_reader(feature.name, feature.reader.missing, _reading(alone))
                self._numbers.append((feature.name, read))
                codes.append(astuple(code)[:6])
                starts.append(start)
            else:
                read = _remembering([feature.name], _encoding(alone))
                self._categories.append((feature.name, read, slice(start, start + code.width)))
        # One code whose fields are arrays scales all the numbers at once.
        self._all_numbers = NumberCode(*np.array(codes, np.float64).reshape(-1, 6).T)
        self._starts, self._flagged = np.array(starts, np.intp), np.flatnonzero(self._all_numbers.flags_missing)

    def group(self, row: Row) -> Codes:
        cells = [row[name] for name in self._group_columns]
        return self._group(*cells) if cells else np.array([NO_GROUP])

    def encode(self, row: Row) -> Floats:
        if self._raw_score:
            row = {**row, RAW_SCORE: self._raw_score(row)}
        x = np.zeros(self._width)
        values = np.array([read(row[name]) for name, read in self._numbers], np.float64)
        x[self._starts] = self._all_numbers.scaled(values)
        x[self._starts[self._flagged] + 1] = np.isnan(values[self._flagged])
        for name, encode, columns in self._categories:
            x[columns] = encode(row[name])
        return x[None]


def _reading(alone: Encoder) -> Callable[[pa.Table], float]:
    return lambda rows: StandIns().read_features(rows, alone).column(0)[0].as_py()


def _encoding(alone: Encoder) -> Callable[[pa.Table], Floats]:
    return lambda rows: alone.encode(StandIns().read_features(rows, alone))[0]
