"""What every connector provides: a lazy table, and a consistent read of it in Arrow parts."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa

from fairast_connectors.columns import is_text
from fairast_connectors.runtime.errors import InputError, SnapshotLost, unknown_name
from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table.snapshot import AnnotatedPart, ColumnTotals, Held, Part, Snapshot, take_from
from fairast_connectors.text.inference import TEXT, TextStats, conventions, convert, describe, merge
from fairast_connectors.text.notation import Ambiguous, Notation

if TYPE_CHECKING:
    import pandas as pd

    from fairast_connectors.runtime.locations import Location

__all__ = ["PART_ROWS", "ColumnTotals", "Held", "Part", "Snapshot", "Table", "View", "rows_per_part", "take_from"]

T = TypeVar("T")

PART_ROWS = 500_000
PART_CELLS = 8_000_000
READ_ATTEMPTS = 3


def rows_per_part(n_columns: int) -> int:
    """Return the partition size to aim for, so that a wide part takes no more memory than a narrow one."""
    return max(1, min(PART_ROWS, PART_CELLS // max(1, n_columns)))


class Table(ABC):
    """A table that has been located but not read."""

    name: str
    """Where the table lives, fit to print: it holds no password or token."""

    columns: tuple[str, ...]
    """The columns that can be read."""

    stored_columns: tuple[str, ...] = ()
    """If the source can also give lists, structures and binary data under their `stored` names, all its columns."""

    index_columns: tuple[str, ...] = ()
    """Those of ``columns`` that are a stored index or row number."""

    notes: tuple[str, ...] = ()
    """What a reader of results should know, such as columns of a type that was left out."""

    ordered: bool = True
    """Whether rows come in the same order in every read, so that a position identifies a row."""

    locations: tuple[Location, ...] = ()
    """The files and folders that the table is read from, which no output may replace."""

    version: str | None = None
    """The version or snapshot that is read, where the source keeps them and can read one again."""

    notation: Notation = Notation()
    """How its text writes numbers and dates."""

    naming_hint: str = ""
    """Why a column may not be found, such as a header that looks like a row."""

    infers_types: bool = False
    """Whether loading it turns text into numbers and times, as for CSV files, which store no types."""

    @abstractmethod
    def open(self, columns: Sequence[str]) -> AbstractContextManager[Snapshot]:
        """Hold one state of the named columns until the block ends."""

    def stored(self, column: str) -> str:
        """Return a name under which `open` and `scan` give a column exactly as it is stored, to pass it through."""
        return column

    def is_unreadable(self, column: str) -> bool:
        """Whether a column is there, but of a type or behind a grant that keeps it out of `columns`."""
        return False

    def require(self, columns: Sequence[str]) -> None:
        """Raise `InputError` for the first column that the table lacks."""
        present = {*self.columns, *map(self.stored, self.columns)}
        for column in columns:
            if column not in present:
                raise InputError(f"{unknown_name('column', column, self.columns).args[0]} {self.naming_hint}".strip())

    def scan(self, columns: Sequence[str], work: Callable[[Snapshot], T]) -> T:
        """Run ``work`` on one state of the table. It starts over if that state is lost, or a cell is ambiguous."""
        wanted = list(dict.fromkeys(columns))
        self.require(wanted)
        attempts = READ_ATTEMPTS
        while True:
            try:
                with self.open(wanted) as snapshot:
                    return work(self._with_notation(snapshot))
            except SnapshotLost:
                attempts -= 1
                if not attempts:
                    raise
            except Ambiguous as doubt:
                if not self.settle(doubt.column):
                    raise

    def _with_notation(self, snapshot: Snapshot) -> Snapshot:
        if self.notation == Notation() or not any(map(is_text, snapshot.schema.types)):
            return snapshot
        return snapshot.through(AnnotatedPart, notation=self.notation)

    def settle(self, column: str) -> bool:
        """Learn the decimal marks and date orders from all cells. Return whether that newly settles the column."""
        if column in self.notation.conventions:
            return False
        stats = self.describe_text(self.columns)
        self.notation = replace(self.notation, conventions=conventions(stats, self.notation))
        return column in self.notation.conventions

    def describe_text(self, columns: Sequence[str], snapshot: Snapshot | None = None) -> dict[str, TextStats]:
        """Tell what the cells spell in those of the columns that are text. An open snapshot may spare a read."""
        if snapshot is None:
            return self.scan(columns, lambda opened: self.describe_text(columns, opened))
        texts = [name for name in columns if is_text(snapshot.schema.field(name).type)]
        if not texts:
            return {}
        described = snapshot.map(describe, texts, notation=self.notation)
        stats: dict[str, TextStats] = compute([reduce_tree(merge, described)], "Finding the column types")[0]
        return stats

    def types(self, columns: Sequence[str]) -> pa.Schema:
        """Return the columns' types, where text has that of the numbers or times that all of its cells spell."""
        return self.scan(columns, self._infer)

    def _infer(self, snapshot: Snapshot) -> pa.Schema:
        stats = self.describe_text(snapshot.schema.names, snapshot)
        for name, each in stats.items():
            if each.ambiguous and each.type != TEXT and name not in self.notation.conventions:
                raise Ambiguous(name, *each.ambiguous)
        return pa.schema(
            each.with_type(stats[each.name].type) if each.name in stats else each for each in snapshot.schema
        )

    def to_arrow(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Load the table into this process."""

        def load(snapshot: Snapshot) -> pa.Table:
            schema = self._infer(snapshot) if self.infers_types else snapshot.schema
            loading = snapshot.map(convert, schema.names, schema=schema, notation=self.notation)
            return pa.concat_tables(compute(loading, "Reading"))

        return self.scan(columns or self.columns, load)

    def compute(self, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Load the table into this process as a pandas dataframe with Arrow-backed columns."""
        return _to_pandas(self.to_arrow(columns))

    def to_dask(self, columns: Sequence[str] | None = None) -> Any:
        """Return a lazy Dask dataframe of one state of the table, held until nothing uses the dataframe."""
        import dask.dataframe as dd

        wanted, lease = list(dict.fromkeys(columns or self.columns)), _Lease()
        self.require(wanted)
        inferred = self.types(wanted) if self.infers_types else None
        snapshot = lease.stack.enter_context(self.open(wanted))
        schema = inferred or snapshot.schema
        partitions = snapshot.map(_partition, wanted, schema=schema, notation=self.notation, lease=lease)
        return dd.from_delayed(partitions, meta=_to_pandas(schema.empty_table()), verify_meta=False)

    def __len__(self) -> int:
        """Count the rows, by reading one column."""
        first = self.columns[:1]
        return self.scan(first, lambda snapshot: sum(compute(snapshot.map(len, first), "Counting")))

    def __bool__(self) -> bool:
        # Otherwise `if table:` would count the rows.
        return True

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self.columns)} columns>"


class View(Table):
    """Some of the rows of another table, whose columns and notation it shares."""

    def __init__(self, whole: Table) -> None:
        self.whole = whole
        self.name, self.columns, self.index_columns = whole.name, whole.columns, whole.index_columns
        self.stored_columns = whole.stored_columns
        self.notes, self.ordered, self.locations = whole.notes, whole.ordered, whole.locations
        self.version, self.notation, self.infers_types = whole.version, whole.notation, whole.infers_types

    def stored(self, column: str) -> str:
        return self.whole.stored(column)

    def require(self, columns: Sequence[str]) -> None:
        self.whole.require(columns)

    def is_unreadable(self, column: str) -> bool:
        return self.whole.is_unreadable(column)

    def settle(self, column: str) -> bool:
        """The rows that the view leaves out may be the ones that show a convention."""
        known = column in self.notation.conventions
        self.whole.settle(column)
        self.notation = self.whole.notation
        return not known and column in self.notation.conventions

    def describe_text(self, columns: Sequence[str], snapshot: Snapshot | None = None) -> dict[str, TextStats]:
        return self.whole.describe_text(columns)


class _Lease:
    """Keeps a snapshot open while a graph in this process refers to it."""

    def __init__(self) -> None:
        self.stack = ExitStack()
        weakref.finalize(self, self.stack.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Lease, ()


def _partition(rows: pa.Table, schema: pa.Schema, notation: Notation, lease: _Lease) -> pd.DataFrame:
    return _to_pandas(convert(rows, schema, notation))


def _to_pandas(rows: pa.Table) -> pd.DataFrame:
    import pandas as pd

    return rows.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
