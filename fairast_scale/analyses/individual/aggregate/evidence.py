"""The closest pairs of people with different outcomes, by identifier."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from heapq import nsmallest
from itertools import chain, islice, product
from math import sqrt
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairast_connectors.runtime.spill import Stored
from fairast_connectors.runtime.tasks import compute, persist, reduce_tree, task
from fairast_connectors.table import Snapshot
from fairast_scale.analyses.individual.aggregate.blocks import Blocks
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.analyses.individual.plan.population import EntryReader, Population
from fairast_scale.analyses.individual.result import ClosePair, Person
from fairast_scale.arrays import Keys
from fairast_scale.neighbors.pairs import TreeBlock, closest_mixed
from fairast_scale.schema.values import value_type

Found = tuple[float, int, int]
"""A squared distance, and the keys of the favourable entry and the unfavourable one."""

Names = dict[int, list[tuple[Any, int]]]
"""For an entry's key, the identifier and group of some of its rows."""


def find_evidence(
    snapshot: Snapshot,
    population: Population,
    blocks: Blocks,
    limit: float,
    options: IndividualOptions,
    sample: TreeBlock | None,
) -> list[ClosePair]:
    groups = population.reader.groups

    def person(name: Any, group: int) -> Person:
        return Person(id=name, group=groups.values(group) if groups else {})

    found = _closest_entries(blocks, limit, options.evidence, sample)
    return [
        ClosePair(distance=distance, favorable=person(*good), unfavorable=person(*bad))
        for distance, good, bad in _identify(snapshot, population, found, population.identifier, options.evidence)
    ]


def _closest_entries(blocks: Blocks, limit: float, most: int, sample: TreeBlock | None) -> list[Found]:
    """Search all similar pairs, or with a ``sample`` those that one of its rows is in."""
    if sample is None:
        searching = [blocks.pair_task(_closest, *pair, limit=limit, most=most) for pair in blocks.pairs_within(limit)]
    else:
        [shared] = persist([task(Stored, value=sample)], "Sampling")
        searching = [task(_closest, shared, block, limit=limit, most=most) for block in blocks.stored]
    [found] = compute([reduce_tree(partial(_nearest, most=most), searching)], "Finding evidence")
    return list(found)


def _identify(
    snapshot: Snapshot, population: Population, found: Sequence[Found], id_column: str | None, most: int
) -> list[tuple[float, tuple[Any, int], tuple[Any, int]]]:
    """Return pairs of rows: the distance, and each row's identifier and group. Rows are numbered from 1 if need be."""
    if not found:
        return []
    reader = population.reader
    keys = np.unique(np.array([key for _, *ends in found for key in ends], np.uint64))
    firsts = (np.cumsum([1, *population.stats.part_rows])[:-1]).tolist()
    columns = [*reader.columns, *([id_column] if id_column else [])]
    naming = snapshot.map(_name_rows, columns, firsts, reader=reader, keys=keys, id_column=id_column, most=most)
    [names] = compute([reduce_tree(partial(_merge_names, most=most), naming)], "Naming rows")
    pairs = ((sqrt(square), *ends) for square, good, bad in found for ends in product(names[good], names[bad]))
    return list(islice(pairs, most))


def _closest(left: Stored, right: Stored | None, limit: float, most: int) -> list[Found]:
    return closest_mixed(left.open(), right.open() if right else None, limit, most)


def _nearest(lists: Sequence[list[Found]], most: int) -> list[Found]:
    return nsmallest(most, set(chain(*lists)))


def _name_rows(rows: pa.Table, first: int, reader: EntryReader, keys: Keys, id_column: str | None, most: int) -> Names:
    """List the lowest identifiers of the rows of each wanted entry."""
    entries, positions, entry = reader.entries(rows)
    wanted = np.isin(entries.keys, keys)[entry]
    positions, row_keys = positions[wanted], entries.keys[entry[wanted]]
    chosen = rows.take(positions)
    ids = chosen[id_column].cast(value_type(chosen[id_column].type)) if id_column else pa.array(first + positions)
    groups = reader.groups.encode(chosen) if reader.groups else np.zeros(len(positions), int)
    spelled = ids.cast(pa.string())
    by_size = pa.table({"length": pc.utf8_length(spelled), "text": spelled})
    order = pc.sort_indices(by_size, [("length", "ascending"), ("text", "ascending")]).to_numpy()
    names = {}
    for key in np.unique(row_keys).tolist():
        lowest = order[row_keys[order] == key][:most]
        names[key] = list(zip(map(_as_value, ids.take(lowest).to_pylist()), groups[lowest].tolist(), strict=True))
    return names


def _merge_names(parts: Sequence[Names], most: int) -> Names:
    merged: Names = defaultdict(list)
    for key, names in chain(*(part.items() for part in parts)):
        merged[key] += names
    return {key: nsmallest(most, names, key=lambda name: _in_order(name[0])) for key, names in merged.items()}


def _in_order(identifier: Any) -> tuple[bool, int, str]:
    """Sort whole numbers by size, whether or not they are held as text."""
    return identifier is None, len(str(identifier)), str(identifier)


def _as_value(cell: Any) -> Any:
    """Give the 4747 of a text file as a typed source would. An identifier such as 007 stays as it is spelled."""
    return int(cell) if isinstance(cell, str) and re.fullmatch(r"0|[1-9][0-9]{0,14}", cell) else cell
