"""The search's inner loop as LLVM vector code, since no auto-vectoriser keeps a whole tile in registers.

Each vector lane is one query descriptor. LLVM splits a vector of any length into the processor's own registers, so the
same code serves AVX-512, AVX2 and Arm.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FLOAT, INT32 = ir.FloatType(), ir.IntType(32)


class _Vectors:
    """Emits operations on vectors of `lanes` elements."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes
        self.floats = ir.VectorType(FLOAT, lanes)
        signature = ir.FunctionType(self.floats, [self.floats] * 3)
        self._multiply_add = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{lanes}f32")

    def multiply_add(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.call(self._multiply_add, [a, b, c])

    def broadcast(self, scalar: Any) -> Any:
        empty = ir.Constant(ir.VectorType(scalar.type, self.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, scalar, INT32(0))
        return self.builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INT32, self.lanes), None))

    def row(self, array: Any, number: Any, element: Any = FLOAT) -> Any:
        """A pointer to one row of an array of shape [rows, lanes]."""
        start = self.builder.gep(array.data, [self.builder.mul(number, number.type(self.lanes))])
        return self.builder.bitcast(start, ir.VectorType(element, self.lanes).as_pointer())


def _dot_products(vectors: _Vectors, queries: Any, support: Any, first: Any, rows: int) -> list[Any]:
    """One vector of dot products for each of `rows` support descriptors."""
    builder = vectors.builder
    depth = builder.extract_value(queries.shape, 0)
    sums = [cgutils.alloca_once_value(builder, ir.Constant(vectors.floats, None)) for _ in range(rows)]
    starts = [builder.gep(support.data, [builder.mul(builder.add(first, first.type(r)), depth)]) for r in range(rows)]
    with cgutils.for_range(builder, depth) as channel:
        query = builder.load(vectors.row(queries, channel.index), align=4)
        for total, start in zip(sums, starts, strict=True):
            factor = vectors.broadcast(builder.load(builder.gep(start, [channel.index])))
            builder.store(vectors.multiply_add(query, factor, builder.load(total)), total)
    return [builder.load(total) for total in sums]


def _sink(vectors: _Vectors, candidates: list[Any], first: Any, best: Any, where: Any | None) -> None:
    """Pass the candidates down the sorted list: each rank keeps the largest, and hands on the others."""
    builder = vectors.builder
    columns = [(best, FLOAT, candidates)]
    if where is not None:
        number = builder.trunc(first, INT32)
        numbers = [vectors.broadcast(builder.add(number, INT32(r))) for r in range(len(candidates))]
        columns.append((where, INT32, numbers))
    falling = [[cgutils.alloca_once_value(builder, value) for value in values] for _, _, values in columns]

    def visit(rank: Any) -> None:
        slots = [vectors.row(array, rank, element) for array, element, _ in columns]
        kept = [builder.load(slot, align=4) for slot in slots]
        for candidate in zip(*falling, strict=True):
            offered = [builder.load(part) for part in candidate]
            wins = builder.fcmp_ordered(">", offered[0], kept[0], flags=("nnan", "nsz"))
            for part, new, old in zip(candidate, offered, kept, strict=True):
                builder.store(builder.select(wins, old, new), part)
            kept = [builder.select(wins, new, old) for new, old in zip(offered, kept, strict=True)]
        for slot, value in zip(slots, kept, strict=True):
            builder.store(value, slot, align=4)

    last = builder.sub(builder.extract_value(best.shape, 0), first.type(1))
    with cgutils.for_range(builder, last) as rank:
        visit(rank.index)
    visit(last)  # Outside the loop, LLVM sees that nothing is handed on, and drops that half of the work.


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def search_tile(_: Any, queries: Any, support: Any, first: Any, best: Any, where: Any, lanes: Any, rows: Any) -> Any:
    """Merge support[first : first + rows] into each query's running top-k.

    queries [depth, lanes], support [n, depth], best [k, lanes], and where [k, lanes] or None; all C-contiguous.
    The sizes are literal arguments, because Numba's disk cache misses on an intrinsic that a closure made.
    """
    if not (isinstance(lanes, types.IntegerLiteral) and isinstance(rows, types.IntegerLiteral)):
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, values[position])

        vectors = _Vectors(builder, lanes.literal_value)
        candidates = _dot_products(vectors, array(0), array(1), values[2], rows.literal_value)
        _sink(vectors, candidates, values[2], array(3), None if where == types.none else array(4))
        return context.get_dummy_value()

    return types.void(queries, support, types.intp, best, where, lanes, rows), generate
