"""Squared distances from a whole leaf of points at once, as vector instructions.

A leaf is an array [column, lane] with the numbers first and the categories after them. Numba's
own loops would keep the running sums in memory. As one LLVM vector they stay in registers, which
is as fast as a BLAS block and, since differences are taken directly, needs no second look at ties.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fairast_scale.neighbors.metric import DIFFERENT, LEAST, SAME

__all__ = ["LANES", "first_lane", "near_box", "near_point"]

LANES = 64
"""Points in a leaf: one for each bit of a mask."""

_INT, _MASK = ir.IntType(32), ir.IntType(LANES)


@intrinsic
def first_lane(typing: Any, mask: Any) -> Any:
    """Count a mask's trailing zeros: 64 if it is empty."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def near_point(typing: Any, leaf: Any, metric: Any, point: Any, limit: Any, squares: Any) -> Any:
    """Write each lane's squared distance from the point to ``squares``; return the mask of those within the limit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(context, builder, signature, values)

        def within(piece: int) -> Any:
            # Subtracting the cells lets them come straight from memory, which spares AVX2 a register spill.
            total = code.add_up(
                piece,
                lambda cells, column: builder.fsub(code.spread(code.item(2, column)), cells),
                lambda column: code.cost(SAME, column),
            )
            builder.store(total, code.vector_at(4, piece), align=8)
            return builder.fcmp_ordered("<=", total, code.spread(values[3]))

        return code.mask(within)

    return types.int64(leaf, metric, point, types.float64, squares), generate


@intrinsic
def near_box(typing: Any, leaf: Any, metric: Any, low: Any, high: Any, limits: Any) -> Any:
    """Return the mask of the lanes whose squared distance from the box is within their own limit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(context, builder, signature, values)

        def gap(cells: Any, column: Any) -> Any:
            nearest = cells
            for beyond, side in ((">", 2), ("<", 3)):
                edge = code.spread(code.item(side, column))
                nearest = builder.select(builder.fcmp_ordered(beyond, nearest, edge), nearest, edge)
            return builder.fsub(cells, nearest)

        def inside(column: Any) -> Any:
            one_level = builder.fcmp_ordered("==", code.item(2, column), code.item(3, column))
            return builder.select(one_level, code.cost(SAME, column), code.cost(LEAST, column))

        def within(piece: int) -> Any:
            limits = builder.load(code.vector_at(4, piece), align=8)
            return builder.fcmp_ordered("<=", code.add_up(piece, gap, inside), limits)

        return code.mask(within)

    return types.int64(leaf, metric, low, high, limits), generate


class _Code:
    """Emits instructions for an intrinsic whose first arguments are a leaf and a metric."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.kinds, self.values = context, builder, signature.args, values
        # Only AVX-512 has the registers for a whole leaf's sums. Other processors take it in two pieces.
        _, _, features = context.codegen().magic_tuple()
        self.width = LANES if "+avx512f" in features else LANES // 2
        self.vector = ir.VectorType(ir.DoubleType(), self.width)
        self.zeros = self.vector([0.0] * self.width)

    def array(self, argument: int) -> Any:
        return self.context.make_array(self.kinds[argument])(self.context, self.builder, self.values[argument])

    def item(self, argument: int, index: Any) -> Any:
        at = cgutils.get_item_pointer(self.context, self.builder, self.kinds[argument], self.array(argument), [index])
        return self.builder.load(at)

    def cost(self, row: int, column: Any) -> Any:
        kind = self.kinds[1][1]
        costs = self.context.make_array(kind)(self.context, self.builder, self.builder.extract_value(self.values[1], 1))
        at = cgutils.get_item_pointer(self.context, self.builder, kind, costs, [column.type(row), column])
        return self.builder.load(at)

    def vector_at(self, argument: int, piece: int, row: Any = None) -> Any:
        start = self.array(argument).data
        if row is not None:
            start = self.builder.gep(start, [self.builder.mul(row, row.type(LANES))])
        return self.builder.bitcast(self.builder.gep(start, [_INT(piece * self.width)]), self.vector.as_pointer())

    def spread(self, number: Any) -> Any:
        first = self.builder.insert_element(self.zeros, number, _INT(0))
        return self.builder.shuffle_vector(first, self.zeros, ir.VectorType(_INT, self.width)([0] * self.width))

    def add_up(self, piece: int, difference: Callable[[Any, Any], Any], cost_if_none: Callable[[Any], Any]) -> Any:
        """Sum the squared differences of the numbers, and the costs of the categories."""
        builder = self.builder
        n_numbers, n_columns = builder.extract_value(self.values[1], 0), builder.extract_value(self.array(0).shape, 0)
        total = cgutils.alloca_once_value(builder, self.zeros)
        for numeric, start, stop in ((True, n_numbers.type(0), n_numbers), (False, n_numbers, n_columns)):
            with cgutils.for_range(builder, stop, start=start) as loop:
                gap = difference(builder.load(self.vector_at(0, piece, loop.index), align=8), loop.index)
                if numeric:
                    term = builder.fmul(gap, gap, flags=["contract"])
                else:
                    costs = map(self.spread, (cost_if_none(loop.index), self.cost(DIFFERENT, loop.index)))
                    term = builder.select(builder.fcmp_ordered("==", gap, self.zeros), *costs)
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        return builder.load(total)

    def mask(self, flags_of: Callable[[int], Any]) -> Any:
        """Join the flags of the pieces into one integer."""
        builder, mask = self.builder, _MASK(0)
        for piece in range(LANES // self.width):
            bits = builder.zext(builder.bitcast(flags_of(piece), ir.IntType(self.width)), _MASK)
            mask = builder.or_(mask, builder.shl(bits, _MASK(piece * self.width)))
        return mask
