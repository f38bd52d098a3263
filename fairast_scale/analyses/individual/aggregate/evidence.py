"""The closest pairs of people of different groups who got different outcomes, by identifier."""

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
from fairast_scale.aggregate.sample import rank_within
from fairast_scale.analyses.individual.aggregate.blocks import Blocks
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.analyses.individual.plan.population import MOST_GROUPS, EntryReader, Population
from fairast_scale.analyses.individual.result import ClosePair, Person
from fairast_scale.arrays import Flags, Keys
from fairast_scale.neighbors.block import TreeBlock
from fairast_scale.neighbors.pairs import closest_pairs
from fairast_scale.schema.values import as_typed, as_values, is_text, value_type

Found = tuple[float, int, int]
"""A squared distance, and the keys of the favourable entry and the unfavourable one."""

Names = dict[int, list[Person]]
"""For an entry's key, some of its rows."""


def find_evidence(
    snapshot: Snapshot,
    population: Population,
    blocks: Blocks,
    limit: float,
    options: IndividualOptions,
    sample: TreeBlock | None,
) -> list[ClosePair]:
    """Search all similar pairs, or with a ``sample`` those that one of its rows is in."""
    most = options.n_examples
    settings: dict[str, Any] = {"limit": limit, "most": most, "wanted": _wanted_kinds(population)}
    if sample is None:
        searching = [
            each.pair_task(_closest, *pair, **settings) for each in blocks.cases for pair in each.pairs_within(limit)
        ]
    else:
        [shared] = persist([task(Stored, value=sample)], "Sampling")
        searching = [task(_closest, block, shared, **settings) for block in blocks.of_every_case]
    [found] = compute([reduce_tree(partial(_nearest, most=most), searching)], "Finding evidence")
    if not found:
        return []

    reader, id_column = population.reader, population.identifier
    keys = np.unique(np.array([key for _, *ends in found for key in ends], np.uint64))
    firsts = np.cumsum([1, *population.stats.part_rows])[:-1].tolist()
    shown = population.roles.features if options.show_features else ()
    columns = [*reader.columns, *([id_column] if id_column else [])]
    naming = snapshot.map(
        _name_rows, columns, firsts, reader=reader, keys=keys, id_column=id_column, most=most, shown=shown
    )
    [names] = compute([reduce_tree(partial(_merge_names, most=most), naming)], "Naming rows")
    pairs = (
        ClosePair(distance=sqrt(square), favorable=one, unfavorable=other)
        for square, good, bad in found
        for one, other in product(names[good], names[bad])
    )
    return list(islice(pairs, most))


def _wanted_kinds(population: Population) -> Flags:
    """Return [kind, kind]: different outcomes, and two different known groups if the table has two."""
    reader = population.reader
    slot, outcome = np.divmod(np.arange(reader.n_kinds), 2)
    known = np.zeros(len(population.counts), bool)
    if reader.groups:
        known[reader.slots] = reader.groups.known & (reader.slots < MOST_GROUPS)
    known &= population.counts.any(axis=1)
    across = (slot[:, None] != slot) & known[slot, None] & known[slot]
    return np.asarray((outcome[:, None] != outcome) & (across if across.any() else True))


def _closest(left: Stored, right: Stored | None, limit: float, most: int, wanted: Flags) -> list[Found]:
    return closest_pairs(left.open(), right.open() if right else None, limit, most, wanted)


def _nearest(lists: Sequence[list[Found]], most: int) -> list[Found]:
    return nsmallest(most, set(chain(*lists)))


def _name_rows(
    rows: pa.Table, first: int, reader: EntryReader, keys: Keys, id_column: str | None, most: int, shown: Sequence[str]
) -> Names:
    """List the lowest identifiers of the rows of each wanted entry. Without any, rows are numbered from 1."""
    entries, positions, entry = reader.entries(rows)
    wanted = np.isin(entries.keys, keys)[entry]
    positions, row_keys = positions[wanted], entries.keys[entry[wanted]]
    chosen = rows.take(positions)
    ids = chosen[id_column].cast(value_type(chosen[id_column].type)) if id_column else pa.array(first + positions)
    groups = reader.groups.encode(chosen) if reader.groups else np.zeros(len(positions), int)
    spelled = ids.cast(pa.string())
    by_size = pa.table({"length": pc.utf8_length(spelled), "text": spelled})
    order = pc.sort_indices(by_size, [("length", "ascending"), ("text", "ascending")]).to_numpy()
    lowest = order[rank_within(np.searchsorted(keys, row_keys[order])) < most] if len(order) else order
    features = {column: _cells(chosen.select([column]).take(lowest), column, reader) for column in shown}
    names = defaultdict(list)
    for at, (row, name) in enumerate(zip(lowest, ids.take(lowest).to_pylist(), strict=True)):
        group = reader.groups.values(groups[row]) if reader.groups else {}
        own = {column: cells[at] for column, cells in features.items()} or None
        names[int(row_keys[row])].append(Person(id=_as_value(name), group=group, features=own))
    return names


def _cells(rows: pa.Table, column: str, reader: EntryReader) -> list[Any]:
    kind = rows[column].type
    if (
        is_text(kind)
        and column in reader.profiles.numeric
        and column not in reader.profiles.spec.categorical
        and len(rows)
    ):
        return as_values(rows, column)
    return [as_typed(cell, kind) for cell in rows[column].to_pylist()]


def _merge_names(parts: Sequence[Names], most: int) -> Names:
    merged: Names = defaultdict(list)
    for key, names in chain(*(part.items() for part in parts)):
        merged[key] += names
    return {key: nsmallest(most, names, key=_in_order) for key, names in merged.items()}


def _in_order(person: Person) -> tuple[bool, int, str]:
    """Sort whole numbers by size, whether or not they are held as text."""
    return person.id is None, len(str(person.id)), str(person.id)


def _as_value(cell: Any) -> Any:
    """Give the 4747 of a text file as a typed source would. An identifier such as 007 stays as it is spelled."""
    return int(cell) if isinstance(cell, str) and re.fullmatch(r"0|[1-9][0-9]{0,14}", cell) else cell
