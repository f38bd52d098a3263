"""From a graph's inputs to the encoded matrix and the group.

No rule for reading a cell is restated here. The cells that matter are read by the model's own readers, and the graph
looks their codes up.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import pyarrow as pa

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.data import NO_GROUP
from fairast_scale.arrays import Codes
from fairast_scale.model.encoding import CategoryCode, NumberCode
from fairast_scale.model.export.graph import DOUBLE, INTEGER, ML, SINGLE, TEXT, Graph, Tensor, join
from fairast_scale.model.user.boosted import ZERO, Boosted
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader, Levels
from fairast_scale.schema.values import NUMBER_BLANKS, is_number, spelling, token

Read = Callable[[pa.Table], Any]
_SPACE = r"[\s\p{Z}]*"
_ALSO_SPELLED = {"0": "false", "1": "true"}


def number_input(graph: Graph, column: str, missing: Iterable[str]) -> Tensor:
    """Return a column of numbers, with NaN for the user's codes for 'missing'."""
    cells = graph.input(column, DOUBLE)
    if graph.inputs[column] != DOUBLE:
        raise InputError(f"The model cannot be exported, since it reads {column!r} both as text and as a number.")
    matches = [cells.equals(code) for each in missing if is_number(each) for code in _precisions(float(each))]
    return reduce(or_, matches).choose(np.nan, cells) if matches else cells


def encode_number(cells: Tensor, code: NumberCode) -> Tensor:
    gaps = cells.then("IsNaN")
    held = gaps.choose(float(code.fill), cells).at_least(float(code.low)).at_most(float(code.high))
    scaled = (held - float(code.centre)) / float(code.scale)
    return join([scaled, gaps.to(DOUBLE)]) if code.flags_missing else scaled


def encode_category(graph: Graph, feature: Feature, code: CategoryCode) -> Tensor:
    def read(rows: pa.Table) -> Codes:
        return np.asarray(code.prepare(pa.chunked_array([feature.read(rows)])))

    known = [each for each in (*code.levels, *code.seen) if each is not None]
    codes = _codes(graph, feature.reader, known, feature.coded, read, code.other)
    return codes.look_up(np.eye(code.width + 1, code.width)) if code.one_hot else codes.to(DOUBLE)


def encode_group(graph: Graph, groups: Groups, treated_as: Codes) -> Tensor:
    """Return each row's group as the rule knows it."""
    steps = np.cumprod([1, *(len(each.values) + 1 for each in groups.levels)])[:-1].tolist()
    cells = [(_level(graph, each) + 1) * step for each, step in zip(groups.levels, steps, strict=True)]
    treated = treated_as != NO_GROUP
    keys, values = ((groups.keys[treated] + 1) @ steps).tolist(), treated_as[treated].tolist()
    table = {"keys_int64s": keys or [-1], "values_int64s": values or [NO_GROUP], "default_int64": NO_GROUP}
    return sum(cells[1:], cells[0]).then("LabelEncoder", domain=ML, **table)


def upstream_matrix(graph: Graph, model: Boosted) -> Tensor:
    """Return the inputs of the user's trees, as `Boosted` gives them to its forest."""
    columns = []
    for at, source in enumerate(model.inputs):
        if source.categories is None:
            cells = number_input(graph, source.column, source.missing)
        else:
            are_texts = any(isinstance(each, str) for each in source.categories)
            given = graph.input(source.column, TEXT if are_texts else DOUBLE)
            if are_texts:
                keys, values = list(map(str, source.categories)), list(range(len(source.categories)))
                codes = given.then("LabelEncoder", domain=ML, keys_strings=keys, values_int64s=values)
            else:
                codes = _match_numbers(given, {float(each): code for code, each in enumerate(source.categories)}, -1)
            cells = (codes >= 0).choose(codes.to(DOUBLE), np.nan)
        cells = cells.to(SINGLE).to(DOUBLE) if model.single else cells
        columns.append((cells.then("Abs") > ZERO).choose(cells, np.nan) if at in model.zero_is_missing else cells)
    return join(columns)


def _level(graph: Graph, levels: Levels) -> Tensor:
    def read(rows: pa.Table) -> Codes:
        return levels.encode(rows).clip(min=-1)

    are_numbers = not any(isinstance(each, str) for each in levels.values)
    return _codes(graph, levels.reader, [str(spelling(each)) for each in levels.values], are_numbers, read, -1)


def _codes(graph: Graph, reader: LevelReader, known: Sequence[str], numeric: bool, read: Read, other: int) -> Tensor:
    """Give each cell the code that ``read`` gives it, where ``other`` is that of every cell that is not known."""

    def codes_of(cells: Sequence[Any]) -> dict[Any, int]:
        return dict(zip(cells, read(pa.table({reader.column: cells})).tolist(), strict=True))

    if reader.bins:
        cells = number_input(graph, reader.column, reader.missing)
        # Each range is read just inside its edge, since the edge itself may be a code for 'missing'.
        inside = [np.nextafter(reader.bins[0], -np.inf), *np.nextafter(reader.bins, np.inf), np.nan]
        by_range = list(codes_of(inside).values())
        ranges = cells.rank(np.array(reader.bins), inclusive=True)
        return cells.then("IsNaN").choose(by_range[-1], ranges.look_up(by_range))
    notable = list(dict.fromkeys([*known, *reader.merged, *reader.missing, *reader.not_missing]))
    are_numbers = numeric and all(is_number(each) and token(each) == each for each in known)
    cells = graph.input(reader.column, DOUBLE if are_numbers else TEXT)
    if graph.inputs[reader.column] == TEXT:
        return _match_texts(cells, codes_of([*notable, *sorted(NUMBER_BLANKS)]), other)
    codes = codes_of([np.nan, *(float(each) for each in notable if is_number(each))])
    return cells.then("IsNaN").choose(codes.pop(np.nan), _match_numbers(cells, codes, other))


def _precisions(number: float) -> set[float]:
    """A value of a single-precision column arrives widened: 0.7 as 0.699999988."""
    with np.errstate(over="ignore"):
        return {number, float(np.float32(number)) if number % 1 else number}


def _match_numbers(cells: Tensor, codes: dict[float, int], other: int) -> Tensor:
    codes = {each: code for number, code in codes.items() for each in _precisions(number)}
    numbers = np.array([np.nan, *sorted(codes)])
    at = cells.rank(numbers[1:], inclusive=True)
    return cells.equals(at.look_up(numbers)).choose(at.look_up([other, *map(codes.get, numbers[1:])]), other)


def _match_texts(cells: Tensor, codes: dict[str, int], other: int) -> Tensor:
    """Match in any letter case and with spaces around, as the model does. Each distinct cell is matched once."""
    patterns: dict[int, list[str]] = defaultdict(list)
    for text, code in codes.items():
        if code != other:
            patterns[code] += _spellings(text)
    distinct, _, position = cells.graph.apply_for(3, "Unique", cells, sorted=0)
    found = distinct.then("RegexFullMatch", pattern="").to(INTEGER) * 0 + other
    for code, some in patterns.items():
        matches = distinct.then("RegexFullMatch", pattern=f"(?i){_SPACE}({'|'.join(some)}){_SPACE}")
        found = matches.choose(code, found)
    return found.then("Gather", position).then("Reshape", [-1, 1])


def _spellings(text: str) -> list[str]:
    forms = sorted(
        {text, unicodedata.normalize("NFD", text), _ALSO_SPELLED.get(text, text), text.replace("i\u0307", "\u0130")}
    )
    escaped = [re.sub(r"[^\w\x80-\U0010ffff]", lambda sign: f"\\x{ord(sign[0]):02x}", each) for each in forms]
    if not is_number(text) or token(text) != text:
        return escaped
    plain = re.escape(text)
    return [*escaped, f"{plain}0*" if "." in text else rf"0*{plain}(\.0*)?"]
