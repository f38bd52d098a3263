"""The columns that a command only passes through to its output. They come out as they went in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.table import Snapshot, Table
from fairast_scale.aggregate.aggregation import Fold

_WHOLE = r"^(0|-?[1-9]\d{0,14})$"
_DECIMAL = r"^-?(0|[1-9]\d{0,14})(\.(0|\d{0,19}[1-9]))?(e-\d\d)?$"
"""As a program writes a float. A last zero, as in the version 1.10 or the price 2.50, would be lost."""
_TYPES = (pa.int64(), pa.float64(), None)
"""Each holds whatever those before it hold. None is text."""


@dataclass(frozen=True)
class PassedColumns:
    stored: Mapping[str, str]
    """For each column, the name under which its table gives it unchanged."""
    types: Mapping[str, pa.DataType] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, columns: Sequence[str]) -> PassedColumns:
        return cls({name: table.stored(name) for name in columns})

    @classmethod
    def all_of(cls, table: Table, output: str) -> PassedColumns:
        """Parquet also takes the columns that are no features, such as lists."""
        return cls.of(table, table.columns if _is_text_file(output) else [*table.stored_columns, *table.columns])

    def for_output(self, table: Table, snapshot: Snapshot, output: str) -> PassedColumns:
        """A text file has no types, and Parquet does. Numbers become numbers where that changes no cell's spelling."""
        if not table.notation.delimiters or _is_text_file(output):
            return self
        kinds = Fold(list(self.stored.values()), _narrowest, _widest).run(snapshot, "Finding the column types")
        found = zip(self.stored, (_TYPES[kind] for kind in kinds), strict=True)
        return replace(self, types={name: kind for name, kind in found if kind is not None})

    def read(self, rows: pa.Table) -> pa.Table:
        columns = {name: rows[stored] for name, stored in self.stored.items()}
        return pa.table({**columns, **{name: _as_text(columns[name]).cast(kind) for name, kind in self.types.items()}})


def _is_text_file(output: str) -> bool:
    return output.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(pa.string())


def _narrowest(rows: pa.Table) -> list[int]:
    def kind(cells: pa.ChunkedArray) -> int:
        # The first cells settle most columns of words, which spares matching them all.
        fits = (all(_all_match(some, pattern) for some in (cells[:100], cells)) for pattern in (_WHOLE, _DECIMAL))
        return next((at for at, fit in enumerate(fits) if fit), len(_TYPES) - 1)

    return [kind(_as_text(cells)) for cells in rows.columns]


def _all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern)).as_py() is not False


def _widest(parts: Sequence[Sequence[int]]) -> list[int]:
    return list(map(max, zip(*parts, strict=True)))
