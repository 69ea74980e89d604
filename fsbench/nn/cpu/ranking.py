"""A running top-k in LLVM vector code, without a branch. Each vector lane keeps a list of its own."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fsbench.nn.cpu.vectors import FLOAT, INT32, Vectors


def _order(vectors: Vectors, offered: list[Any], held: list[Any]) -> tuple[list[Any], list[Any]]:
    """Two values, each perhaps with its number -> the larger and the smaller, lane by lane.

    A select would be plainer, but LLVM turns one that is stored into a masked store, which AMD's AVX2 runs slowly.
    """
    builder = vectors.builder
    winners, losers = [vectors.call("maxnum", offered[0], held[0])], [vectors.call("minnum", offered[0], held[0])]
    if len(offered) > 1:
        winners.append(builder.select(builder.fcmp_ordered(">", offered[0], held[0]), offered[1], held[1]))
        losers.append(builder.sub(builder.add(offered[1], held[1]), winners[1]))
    return winners, losers


@intrinsic  # type: ignore[untyped-decorator]
def merge(_: Any, candidates: Any, best: Any, numbers: Any, where: Any) -> Any:
    """Pass candidates [n, LANES] down best [k, LANES]: each rank keeps the largest, and hands on the others.

    Their `numbers` follow them into `where`, unless that is None. The candidates and their numbers are overwritten.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = Vectors(context, builder)
        used = 2 if where == types.none else 4
        matrices = [vectors.matrix(signature.args[place], values[place]) for place in range(used)]
        pairs = list(zip(matrices[::2], matrices[1::2], (FLOAT, INT32), strict=False))
        count, k = (builder.extract_value(matrix.shape, 0) for matrix in matrices[:2])
        zero = k.type(0)

        def visit(rank: Any, hand_on: bool) -> None:
            slots = [vectors.vector(ranks, rank, zero, element) for _, ranks, element in pairs]
            kept = [cgutils.alloca_once_value(builder, builder.load(slot, align=4)) for slot in slots]
            with cgutils.for_range(builder, count) as row:
                sources = [vectors.vector(falling, row.index, zero, element) for falling, _, element in pairs]
                offered, held = [builder.load(part, align=4) for part in sources], list(map(builder.load, kept))
                winners, losers = _order(vectors, offered, held)
                for keeper, winner, source, loser in zip(kept, winners, sources, losers, strict=True):
                    builder.store(winner, keeper)
                    if hand_on:
                        builder.store(loser, source, align=4)
            for slot, keeper in zip(slots, kept, strict=True):
                builder.store(builder.load(keeper), slot, align=4)

        last = builder.sub(k, k.type(1))
        with cgutils.for_range(builder, last) as rank:
            visit(rank.index, hand_on=True)
        visit(last, hand_on=False)
        return context.get_dummy_value()

    return types.void(candidates, best, numbers, where), generate
