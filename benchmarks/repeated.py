"""A synthetic table of any size that costs almost nothing to make, so that a benchmark times the work on it."""

from functools import cache, partial

import numpy as np
import pyarrow as pa

from fairast_scale.synthetic import BLOCK_ROWS, SyntheticLending, lending_table


class RepeatedLending(SyntheticLending):
    """The parts take turns among two blocks of lending rows. Each has identifiers and incomes of its own.

    Text comes as dictionaries, as it does from Parquet.
    """

    def __init__(self, rows):
        super().__init__(0, decisions=True)
        self.parts = [partial(_part, start, min(BLOCK_ROWS, rows - start)) for start in range(0, rows, BLOCK_ROWS)]


@cache
def _block(seed):
    rows = lending_table(BLOCK_ROWS, seed, decisions=True)
    coded = [cells.dictionary_encode() if cells.type == pa.string() else cells for cells in rows.columns]
    return pa.table(coded, rows.column_names)


def _part(start, n_rows, columns):
    block = _block(start // BLOCK_ROWS % 2)[:n_rows]
    fresh = {
        "applicant_id": lambda: np.arange(start + 1, start + n_rows + 1),
        "income": lambda: (block["income"].to_numpy() * np.random.default_rng(start).uniform(0.99, 1.01)).round(2),
    }
    rows = block.select(columns)
    for at, name in enumerate(columns):
        if name in fresh:
            rows = rows.set_column(at, name, pa.array(fresh[name]()))
    return rows
