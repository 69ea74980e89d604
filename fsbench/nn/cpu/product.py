"""Small matrix products on one thread, for use inside kernels, where a call to BLAS would cost more than the work.

Every matrix has contiguous rows. Those of `right` and `out` are a multiple of LANES long.
"""

from functools import partial
from itertools import starmap
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fsbench.nn.cpu.vectors import LANES, ROWS, Vectors

# Leftover rows go in smaller tiles. Those of 6 and 4 are whole Winograd transforms.
TILE_HEIGHTS = sorted({ROWS, 6, 4, 1}, reverse=True)


@intrinsic  # type: ignore[untyped-decorator]
def multiply(_: Any, left: Any, right: Any, out: Any) -> Any:
    """out = left[: len(out), : len(right)] @ right"""
    return types.void(left, right, out), partial(_emit_product, transposed=False)


@intrinsic  # type: ignore[untyped-decorator]
def add_outer_products(_: Any, left: Any, right: Any, out: Any) -> Any:
    """out += left[: len(right), : len(out)].T @ right"""
    return types.void(left, right, out), partial(_emit_product, transposed=True)


def _emit_product(context: Any, builder: Any, signature: Any, values: Any, transposed: bool) -> Any:
    vectors = Vectors(context, builder)
    left, right, out = starmap(vectors.matrix, zip(signature.args, values, strict=True))  # noqa: RUF058
    height, width = cgutils.unpack_tuple(builder, out.shape)
    number = height.type

    def emit_tile(rows: list[Any], column: Any) -> None:
        slots = [vectors.vector(out, row, column) for row in rows]
        sums = [cgutils.alloca_once_value(builder, vectors.zero) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(right.shape, 0)) as inner:
            shared = builder.load(vectors.vector(right, inner.index, column), align=4)
            for total, row in zip(sums, rows, strict=True):
                place = (inner.index, row) if transposed else (row, inner.index)
                factor = vectors.broadcast(builder.load(vectors.element(left, *place)))
                builder.store(vectors.call("fmuladd", shared, factor, builder.load(total)), total)
        for total, slot in zip(sums, slots, strict=True):
            result = builder.load(total)
            builder.store(builder.fadd(result, builder.load(slot, align=4)) if transposed else result, slot, align=4)

    start = number(0)
    for rows in TILE_HEIGHTS:
        stop = builder.sub(height, builder.urem(builder.sub(height, start), number(rows)))
        with (
            cgutils.for_range_slice(builder, start, stop, number(rows)) as (first, _),
            cgutils.for_range_slice(builder, number(0), width, number(LANES)) as (column, _),
        ):
            emit_tile([builder.add(first, number(offset)) for offset in range(rows)], column)
        start = stop
    return context.get_dummy_value()
