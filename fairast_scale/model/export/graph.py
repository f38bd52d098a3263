"""Build an ONNX graph with arithmetic that reads as NumPy's does. Real numbers are in double precision throughout."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fairast_scale.arrays import Floats
from fairast_scale.version import __version__

DOUBLE, SINGLE, INTEGER = TensorProto.DOUBLE, TensorProto.FLOAT, TensorProto.INT64
TEXT, FLAG = TensorProto.STRING, TensorProto.BOOL

ML = "ai.onnx.ml"
_OPSETS = {"": 20, ML: 5}
"""The first with regular expressions, and with trees in double precision."""
_IR_VERSION = 10


class Graph:
    def __init__(self) -> None:
        self.inputs: dict[str, int] = {}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def input(self, name: str, kind: int) -> Tensor:
        """Return the [N, 1] input of this name. It keeps the kind with which it was first asked for."""
        self.inputs.setdefault(name, kind)
        return Tensor(self, name)

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.apply_for(1, operator, *operands, **attributes)[0]

    def apply_for(self, n_results: int, operator: str, *operands: Any, **attributes: Any) -> list[Tensor]:
        names = [each.name if isinstance(each, Tensor) else self._constant(each) for each in operands]
        results = [f"fairast/{operator}_{len(self._nodes)}_{at}" for at in range(n_results)]
        self._nodes.append(helper.make_node(operator, names, results, **attributes))
        return [Tensor(self, name) for name in results]

    def _constant(self, value: Any) -> str:
        name = f"fairast/constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(value, order="C"), name))
        return name

    def finish(self, outputs: Mapping[str, tuple[Tensor, int]], about: Mapping[str, str]) -> bytes:
        def declared(kinds: Mapping[str, int]) -> list[Any]:
            return [helper.make_tensor_value_info(name, kind, ["N", 1]) for name, kind in kinds.items()]

        nodes = [
            *self._nodes,
            *(helper.make_node("Identity", [each.name], [name]) for name, (each, _) in outputs.items()),
        ]
        used = {name for node in nodes for name in node.input}
        results = declared({name: kind for name, (_, kind) in outputs.items()})
        constants = [each for each in self._constants if each.name in used]
        model = helper.make_model(
            helper.make_graph(nodes, "fairast", declared(self.inputs), results, constants),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="fairast-scale",
            producer_version=__version__,
        )
        helper.set_model_props(model, dict(about))
        return bytes(model.SerializeToString())


def _binary(operator: str, swapped: bool = False) -> Any:
    def method(self: Tensor, other: Any) -> Tensor:
        return self.graph.apply(operator, *((other, self) if swapped else (self, other)))

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph, indexed [row, column]. ONNX converts no types: write 1.0 for reals and 1 for codes."""

    graph: Graph
    name: str

    __array_ufunc__ = None
    __add__, __sub__, __mul__, __truediv__, __matmul__ = map(_binary, ("Add", "Sub", "Mul", "Div", "MatMul"))
    __gt__, __ge__, __or__ = map(_binary, ("Greater", "GreaterOrEqual", "Or"))
    __rsub__ = _binary("Sub", swapped=True)
    equals, at_least, at_most = map(_binary, ("Equal", "Max", "Min"))

    def then(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.graph.apply(operator, self, *operands, **attributes)

    def to(self, kind: int) -> Tensor:
        return self.then("Cast", to=kind)

    def choose(self, if_true: Any, if_false: Any) -> Tensor:
        return self.then("Where", if_true, if_false)

    def columns(self, positions: Any) -> Tensor:
        return self.then("Gather", np.array(positions, np.int64).ravel(), axis=1)

    def across(self, reduction: str) -> Tensor:
        """Reduce each row, with ``Sum``, ``Min`` or ``Max``."""
        return self.then(f"Reduce{reduction}", [1])

    def look_up(self, table: Any) -> Tensor:
        """Return the entries or rows of a table that a column of codes names. As in NumPy, -1 is the last."""
        rows = np.asarray(table).reshape(len(table), -1)
        return self.graph.apply("Gather", rows, self.then("Reshape", [-1]))

    def rank(self, edges: Floats, *, inclusive: bool) -> Tensor:
        """Count the sorted edges below each value, or at or below it, by binary search."""
        size = 1 << len(edges).bit_length()
        padded = np.append(np.asarray(edges, np.float64), np.full(size - len(edges), np.nan))
        found = self.then("IsNaN").to(INTEGER) * 0
        while size := size // 2:
            edge = (found + (size - 1)).look_up(padded)
            found += (self >= edge if inclusive else self > edge).to(INTEGER) * size
        return found

    def interpolate(self, knots: Floats, values: Floats) -> Tensor:
        """As `numpy.interp`."""
        knots, values = np.asarray(knots, np.float64), np.asarray(values, np.float64)
        held = self.at_least(knots[0]).at_most(knots[-1])
        piece = held.rank(knots[1:], inclusive=True)
        slopes = np.append(np.diff(values) / np.where(np.diff(knots) > 0, np.diff(knots), 1), 0)
        return piece.look_up(slopes) * (held - piece.look_up(knots)) + piece.look_up(values)


def join(columns: list[Tensor]) -> Tensor:
    return columns[0].graph.apply("Concat", *columns, axis=1)
