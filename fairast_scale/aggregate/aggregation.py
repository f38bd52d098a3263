"""The one way to reduce a table: chunk, combine, finalize."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.aggregation import GroupBy, Totals
from fairast_connectors.runtime.tasks import compute, reduce_tree
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.batch import Batch

Answer = TypeVar("Answer")


class Aggregation(ABC, Generic[Answer]):
    """Says what to compute, and not where. Its answer must not depend on how the rows are cut into parts."""

    @property
    @abstractmethod
    def columns(self) -> Sequence[str]: ...

    @abstractmethod
    def chunk(self, batch: Batch) -> Any:
        """Reduce one part to something small."""

    @abstractmethod
    def combine(self, chunks: list[Any]) -> Any:
        """Merge chunks, or what earlier merges gave."""

    def finalize(self, combined: Any) -> Answer:
        return combined

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy] | None:
        """Return what a database would have to answer, or None if the rows must be read."""
        return None

    def receive(self, answers: Iterator[Totals]) -> Any:
        """Take one answer for each of the `queries`, and return what `combine` would have."""
        raise NotImplementedError

    def run(self, snapshot: Snapshot, label: str) -> Answer:
        answer: Answer = aggregate(snapshot, self, label=label)[0]
        return answer

    def defer(self, snapshot: Snapshot) -> Delayed:
        """Return the task that combines the chunks of all parts."""
        return reduce_tree(self.combine, snapshot.map(self._chunk, self.columns))

    def _chunk(self, rows: pa.Table) -> Any:
        return self.chunk(Batch(rows))


@dataclass(frozen=True)
class Fold(Aggregation[Any]):
    """An aggregation with no form in SQL, from a function of Arrow rows and one that merges its results."""

    reads: Sequence[str]
    reduce: Callable[[pa.Table], Any]
    merge: Callable[[list[Any]], Any] = sum

    @property
    def columns(self) -> Sequence[str]:
        return self.reads

    def chunk(self, batch: Batch) -> Any:
        return self.reduce(batch.rows)

    def combine(self, chunks: list[Any]) -> Any:
        return self.merge(chunks)


class Together(Aggregation[Any]):
    """Several aggregations in one pass. The answer is the list of theirs."""

    def __init__(self, *members: Aggregation[Any]) -> None:
        self.members = members

    @property
    def columns(self) -> Sequence[str]:
        return list(dict.fromkeys(column for member in self.members for column in member.columns))

    def chunk(self, batch: Batch) -> list[Any]:
        return [member.chunk(batch) for member in self.members]

    def combine(self, chunks: list[Any]) -> list[Any]:
        return [member.combine([chunk[at] for chunk in chunks]) for at, member in enumerate(self.members)]

    def finalize(self, combined: Any) -> Any:
        return [member.finalize(each) for member, each in zip(self.members, combined, strict=True)]

    def queries(self, schema: pa.Schema) -> Sequence[GroupBy] | None:
        every: list[GroupBy] = []
        for member in self.members:
            if (queries := member.queries(schema)) is None:
                return None
            every += queries
        return every

    def receive(self, answers: Iterator[Totals]) -> list[Any]:
        return [member.receive(answers) for member in self.members]


def aggregate(snapshot: Snapshot, *aggregations: Aggregation[Any], label: str) -> list[Any]:
    """Answer the aggregations: at the source if it can, or else in one pass over the parts."""
    together = Together(*aggregations)
    queries = together.queries(snapshot.schema)
    if queries and (answers := snapshot.aggregate(queries)) is not None:
        combined = together.receive(iter(answers))
    else:
        sized = Together(together, Fold((), _size, _join_sizes))
        [(combined, snapshot.part_rows)] = compute([sized.defer(snapshot)], label)
    return list(together.finalize(combined))


def _size(rows: pa.Table) -> list[int]:
    return [len(rows)]


def _join_sizes(parts: list[list[int]]) -> list[int]:
    return [size for sizes in parts for size in sizes]
