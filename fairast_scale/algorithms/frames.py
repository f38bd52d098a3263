"""Give a user's own classifier a dataframe with its own columns, though algorithms work on a matrix.

A column is described by plain data, so that it can be stored with the model. ``at`` is its first place in the matrix.

- A number is ``{"name", "at", "centre", "scale", "flags_missing"}``. Its flag, if it has one, comes next.
- A category is ``{"name", "at", "levels", "other"}``: an indicator for each level, and none for ``other``.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairast_scale.algorithms.data import State
from fairast_scale.arrays import Floats

MAX_LEVELS = 200
OTHER = "(other)"


def describe(frame: Any) -> list[State]:
    """Plan the matrix for a pandas dataframe."""
    from pandas.api.types import is_numeric_dtype

    columns: list[State] = []
    at = 0
    for name, values in frame.items():
        if is_numeric_dtype(values):
            column: State = {"centre": 0.0, "scale": 1.0, "flags_missing": True}
        else:
            common = values.value_counts().index[:MAX_LEVELS].tolist()
            column = {"levels": [*common, None], "other": OTHER}
        columns.append({"name": name, "at": at, **column})
        at += _width(column)
    return columns


def to_matrix(frame: Any, columns: Sequence[State]) -> Floats:
    x = np.zeros((len(frame), sum(map(_width, columns))))
    for column in columns:
        values, at = frame[column["name"]], column["at"]
        if "levels" in column:
            for place, level in enumerate(column["levels"], at):
                x[:, place] = values.isna() if level is None else values.isin([level])
        else:
            x[:, at], x[:, at + 1] = values.to_numpy(np.float64, na_value=0), values.isna()
    return x


def to_frame(x: Floats, columns: Sequence[State]) -> Any:
    import pandas as pd

    if x.shape[1] != sum(map(_width, columns)):
        raise ValueError("it drops a protected column, which the pipeline expects")
    return pd.DataFrame(
        {column["name"]: _values(x[:, column["at"] :][:, : _width(column)], column) for column in columns}
    )


def selects_columns(estimator: Any) -> bool:
    """Tell whether a classifier holds a `ColumnTransformer`, and so expects the table's own columns."""
    from sklearn.compose import ColumnTransformer

    return any(isinstance(each, ColumnTransformer) for each in estimator.get_params().values())


def _width(column: State) -> int:
    return len(column["levels"]) if "levels" in column else 1 + int(column["flags_missing"])


def _values(block: Floats, column: State) -> Any:
    if "levels" in column:
        # A pre-processor may have shifted the indicators, so the greatest one counts.
        strongest = np.column_stack([block, np.full(len(block), 0.5)]).argmax(axis=1)
        levels = [np.nan if level is None else level for level in (*column["levels"], column["other"])]
        return np.array(levels, object)[strongest]
    values = block[:, 0] * column["scale"] + column["centre"]
    whole = np.round(values)
    # Scaling there and back must not turn a code of 3 into 2.9999999999999996.
    values = np.where(np.abs(values - whole) < 1e-9, whole, values)
    return np.where(block[:, 1] > 0.5, np.nan, values) if column["flags_missing"] else values
