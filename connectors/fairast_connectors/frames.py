"""Present pandas, Dask and Arrow tables as tables, converting only the columns in use."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fairast_connectors.columns import conform, distinct_names, freeze, left_out_note, plain_type, thaw
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.tasks import active_client, persist, task
from fairast_connectors.table import Held, Snapshot, Table, rows_per_part

if TYPE_CHECKING:
    import pandas as pd

_CONTAINERS = (list, tuple, set, frozenset, dict, bytes, bytearray, np.ndarray)


def open_frame(frame: Any) -> Table:
    for module, kind in (("pandas", PandasTable), ("dask.dataframe", DaskTable)):
        if module in sys.modules and isinstance(frame, sys.modules[module].DataFrame):
            return kind(frame)
    if hasattr(frame, "__arrow_c_stream__") and hasattr(frame, "schema"):
        return ArrowTable(pa.table(frame))
    raise InputError(f"A source is a path, a URL, or a pandas, Dask or Arrow table, not a {type(frame).__name__}.")


class _Frame(Table):
    name = "dataframe"

    def _describe(self, labels: Sequence[Any], usable: Sequence[bool], n_index: int = 0) -> None:
        """Name the columns, of which the last ``n_index`` come from the index."""
        spelled = [".".join(filter(None, map(str, each))) if isinstance(each, tuple) else str(each) for each in labels]
        names, renamed = distinct_names(spelled)
        self._positions = {name: at for at, name in enumerate(names) if usable[at]}
        self.columns = tuple(self._positions)
        self.index_columns = tuple(name for name in names[len(names) - n_index :] if name in self._positions)
        self.notes = (*renamed, *left_out_note(name for name in names if name not in self._positions))

    def _describe_pandas(self, frame: pd.DataFrame) -> None:
        levels = _named_levels(frame)
        head = frame.iloc[:: max(1, len(frame) // 100)]
        usable = [_is_usable(_series(head, at)) for at in range(frame.shape[1] + len(levels))]
        self._describe([*frame.columns, *(frame.index.names[at] for at in levels)], usable, len(levels))


class ArrowTable(_Frame):
    def __init__(self, rows: pa.Table) -> None:
        self._rows = rows
        self._describe(rows.column_names, [plain_type(kind) is not None for kind in rows.schema.types])
        stored_index = (rows.schema.pandas_metadata or {}).get("index_columns", ())
        self.index_columns = tuple(name for name in self.columns if name in stored_index)

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        yield _in_memory({name: self._rows.column(self._positions[name]) for name in columns})


class PandasTable(_Frame):
    def __init__(self, frame: pd.DataFrame) -> None:
        # A shallow copy keeps the columns in place if the caller adds or drops some later.
        self._frame = frame.copy(deep=False)
        self._describe_pandas(frame)

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        yield _in_memory({name: _to_arrow(_series(self._frame, self._positions[name])) for name in columns})


class DaskTable(_Frame):
    """The parts are the dataframe's own partitions, and the types those that it declares."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._describe_pandas(frame._meta)
        steps = (type(step).__name__ for step in frame.optimize(fuse=False).expr.walk())
        self.ordered = not any("Shuffle" in step or "P2P" in step for step in steps)

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        frame, positions = self._frame, [self._positions[name] for name in columns]
        kinds = [plain_type(_to_arrow(_series(frame._meta, at)).type) for at in positions]
        kinds = [pa.large_string() if kind == pa.null() else kind for kind in kinds]
        schema = pa.schema(zip(columns, kinds, strict=True))
        if frame.columns.is_unique and not set(columns) & set(self.index_columns):
            frame, positions = frame[list(frame.columns[positions])], list(range(len(columns)))
        parts = [task(_hold_partition, each, positions=positions, schema=schema) for each in frame.to_delayed()]
        # A shuffle orders its rows anew each time that it runs, and every pass must see one order.
        yield Snapshot(schema, parts if self.ordered else persist(parts, "Computing the dataframe"))


def _in_memory(columns: Mapping[str, pa.ChunkedArray]) -> Snapshot:
    schema = pa.schema({name: plain_type(cells.type) for name, cells in columns.items()})
    rows = pa.table({name: conform(cells, schema.field(name).type) for name, cells in columns.items()})
    size = rows_per_part(len(columns))
    slices = [rows.slice(start, size) for start in range(0, max(len(rows), 1), size)]
    if active_client() is None:
        return Snapshot(schema, [Held(each) for each in slices])
    # Inside a task, not scattered: the scheduler can then send a part again if its worker is lost.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return Snapshot(schema, persist([task(_hold, frozen=freeze(each)) for each in slices], "Sending the table"))


def _hold(frozen: pa.Buffer) -> Held:
    return Held(thaw(frozen))


def _hold_partition(frame: pd.DataFrame, positions: Sequence[int], schema: pa.Schema) -> Held:
    columns = {}
    for field, at in zip(schema, positions, strict=True):
        cells = _to_arrow(_series(frame, at))
        try:
            columns[field.name] = conform(cells, field.type)
        except pa.ArrowException:
            raise InputError(
                f"The Dask dataframe declares column {field.name!r} as {field.type}, but a partition holds "
                f"{cells.type}. Correct its `meta` or `dtype`."
            ) from None
    return Held(pa.table(columns))


def _named_levels(frame: pd.DataFrame) -> list[int]:
    return [at for at, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]


def _series(frame: pd.DataFrame, position: int) -> pd.Series:
    """Return a column by position, counting the named levels of the index after the others."""
    if position < frame.shape[1]:
        return frame.iloc[:, position]
    return frame.index.get_level_values(_named_levels(frame)[position - frame.shape[1]]).to_series()


def _is_usable(sample: pd.Series) -> bool:
    if hasattr(sample.dtype, "pyarrow_dtype"):
        return plain_type(sample.dtype.pyarrow_dtype) is not None
    return sample.dtype != object or not any(isinstance(value, _CONTAINERS) for value in sample)


def _to_arrow(series: pd.Series) -> pa.ChunkedArray:
    """Convert a column. One of mixed or unfamiliar Python objects becomes their text."""
    if hasattr(series.array, "to_dense"):
        series = series.sparse.to_dense()
    try:
        # Arrow looks for NaN one cell at a time, which a sum rules out several times faster.
        with np.errstate(all="ignore"):
            complete = series.dtype == np.float64 and not np.isnan(series.to_numpy().sum())
        cells = pa.array(series, from_pandas=not complete)
    except (pa.ArrowException, OverflowError, TypeError):
        cells = None
    if cells is None or plain_type(cells.type) is None:
        cells = pa.array([str(value) for value in series], pa.large_string(), mask=series.isna().to_numpy())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
