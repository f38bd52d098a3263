"""The intersections of the protected columns, and which of them are privileged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError, listing
from fairast_scale.arrays import Codes, Flags
from fairast_scale.limits import MAX_GROUPS
from fairast_scale.schema.cells import Cells, combine
from fairast_scale.schema.levels import UNSEEN, Levels
from fairast_scale.schema.spec import Spec

PRIVILEGED, UNPRIVILEGED, NO_SIDE = 1, 0, -1


def large_enough(rows: Any, table_rows: int) -> Any:
    """A group is large enough to judge with 30 rows, and either 2% of the table or 1,000 rows."""
    return (rows >= 30) & ((rows * 50 >= table_rows) | (rows >= 1000))


def group_name(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{column}={'unknown' if value is None else value}" for column, value in values.items())


@dataclass(frozen=True)
class Groups:
    """The combinations of protected values that occur, in sorted order."""

    levels: Sequence[Levels]
    keys: Codes
    """[group, column] -> level, or -1 for unknown."""

    @classmethod
    def of(cls, cells: Cells, columns: Sequence[str]) -> tuple[Groups, Codes]:
        """Return the groups of a count table, and each cell's group."""
        if not columns:
            raise InputError("Name at least one protected column with --protected.")
        levels, codes = zip(*map(cells.column, columns), strict=True)
        # Unknown goes last in each column.
        sizes = np.array([len(each.values) + 1 for each in levels])
        group, keys = combine([code % size for code, size in zip(codes, sizes, strict=True)], sizes.tolist())
        if len(keys) > MAX_GROUPS:
            raise InputError(
                f"The protected columns form {len(keys):,} groups; the limit is {MAX_GROUPS:,}. "
                "Name fewer, or cut numbers into ranges with --bins."
            )
        return cls(levels, np.where(keys == sizes - 1, -1, keys)), group

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def columns(self) -> list[str]:
        return [each.column for each in self.levels]

    @property
    def known(self) -> Flags:
        """Whether none of a group's values is unknown."""
        return np.asarray((self.keys >= 0).all(axis=1))

    def values(self, group: int | np.integer[Any]) -> dict[str, Any]:
        return {each.column: each.value(code) for each, code in zip(self.levels, self.keys[group], strict=True)}

    @cached_property
    def _index(self) -> dict[tuple[int, ...], int]:
        return {tuple(key): group for group, key in enumerate(self.keys.tolist())}

    def names(self, marked: Flags) -> str:
        """List the marked groups for a message."""
        return listing((f"({group_name(self.values(group))})" for group in np.flatnonzero(marked)), most=8)

    def encode(self, rows: pa.Table) -> Codes:
        """Return each row's group, or -1 for a combination that is not among these."""
        codes = [each.encode(rows) - UNSEEN for each in self.levels]
        cell, keys = combine(codes, [len(each.values) - UNSEEN for each in self.levels])
        return np.array([self._index.get(tuple(key), -1) for key in (keys + UNSEEN).tolist()], np.int32).take(cell)

    def matching(self, wanted: Sequence[Mapping[str, Any]], flag: str) -> Flags:
        """Mark the known groups that fit any of the user's descriptions. Each must fit one."""
        marked = np.zeros(len(self), bool)
        for description in wanted:
            fits = self.known
            for column, value in description.items():
                at = self.columns.index(column)
                fits = fits & (self.keys[:, at] == self.levels[at].find(value, f"Pass one in {flag}."))
            if not fits.any():
                raise InputError(f"The group {group_name(description)} is empty. Name one that occurs in {flag}.")
            marked |= fits
        return marked

    def named_sides(self, spec: Spec, others: Flags) -> tuple[Flags, Flags]:
        """Mark the privileged and the unprivileged groups. A side that the user did not name gets the ``others``."""
        privileged = self.matching(spec.privileged, "--privileged")
        unprivileged = self.matching(spec.unprivileged, "--unprivileged")
        if (both := privileged & unprivileged).any():
            name = group_name(self.values(int(both.argmax())))
            raise InputError(f"The group {name} cannot be on both sides. Check --privileged and --unprivileged.")
        rest = others & ~privileged & ~unprivileged
        return privileged if spec.privileged else rest, unprivileged if spec.unprivileged else rest

    def sides(self, spec: Spec, rows: Codes, favorable: Codes) -> tuple[Codes, list[str]]:
        """Return each group's side, given its rows and favourable rows, and a note if the data chose."""
        known, notes = self.known & (rows > 0), []
        if known.sum() < 2:
            held = self.names(known) or "none"
            raise InputError(
                f"A comparison needs two known groups with outcomes, but there is {held}. Check --protected."
            )
        if spec.privileged or spec.unprivileged:
            privileged, unprivileged = self.named_sides(spec, known)
        else:
            privileged = known & (favorable * rows.sum() >= favorable.sum() * rows)
            if privileged.sum() in (0, known.sum()):
                # Equal rates, or unknowns that move the table's rate past every known group's.
                privileged = np.arange(len(self)) == np.where(known, favorable / np.maximum(rows, 1), -1).argmax()
            unprivileged, names = known & ~privileged, self.names(privileged)
            notes.append(f"No --privileged was given, so the groups with the higher base rates count as such: {names}.")
        for name, side in (("privileged", privileged), ("unprivileged", unprivileged)):
            if not rows[side].sum():
                raise InputError(f"The {name} group is empty: none of its rows has an outcome. Check --{name}.")
        return np.select([privileged, unprivileged], [PRIVILEGED, UNPRIVILEGED], NO_SIDE), notes
