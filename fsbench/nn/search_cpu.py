"""The float32 search and its gradients as threaded Numba kernels, cached on disk after the first call.

Every output element is written by one thread in a fixed order, so results do not depend on the thread count.
"""

import numpy as np
from numba import config, njit, prange
from numba.core.codegen import get_host_cpu_features
from numpy.typing import NDArray

from fsbench.nn.search_tile import search_tile

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

# A tile's sums must fit the registers: 32 of 16 floats with AVX-512, else 16 of 8 (AVX2) or 32 of 4 (Arm).
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES, ROWS = (32, 7) if "+avx512f" in _FEATURES else (16, 6)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _search_class(queries: Floats, support: Floats, best: Floats, where: Indices | None) -> None:
    best[:] = -np.inf
    whole = len(support) - len(support) % ROWS
    for first in range(0, whole, ROWS):
        search_tile(queries, support, first, best, where, LANES, ROWS)
    for first in range(whole, len(support)):
        search_tile(queries, support, first, best, where, LANES, 1)


@njit(cache=True)  # type: ignore[untyped-decorator]
def _aligned_lanes(rows: int) -> Floats:
    """Zeros [rows, LANES] that start a cache line: a vector that straddles two lines loads at half speed."""
    memory = np.zeros(rows * LANES + 16, np.float32)
    start = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[start : start + rows * LANES].reshape(rows, LANES)


@njit(cache=True, parallel=True)  # type: ignore[untyped-decorator]
def forward(query: Floats, support: Floats, values: Floats, indices: Indices) -> None:
    """Fill values and indices [classes, k, n] from finite query [n, d] and support [classes, s, d].

    Empty `indices` skips their bookkeeping.
    """
    classes, k, count = values.shape
    depth = query.shape[1]
    for tile in prange((count + LANES - 1) // LANES):
        start = tile * LANES
        width = min(LANES, count - start)
        queries, best, where = _aligned_lanes(depth), _aligned_lanes(k), _aligned_lanes(k).view(np.int32)
        for lane in range(width):
            for channel in range(depth):
                queries[channel, lane] = query[start + lane, channel]
        for c in range(classes):
            if indices.size:
                _search_class(queries, support[c], best, where)
            else:
                _search_class(queries, support[c], best, None)
            for rank in range(k):
                for lane in range(width):
                    values[c, rank, start + lane] = best[rank, lane]
                    if indices.size:
                        indices[c, rank, start + lane] = where[rank, lane]


@njit(cache=True, parallel=True, fastmath={"contract"})  # type: ignore[untyped-decorator]
def backward(
    query: Floats, support: Floats, indices: Indices, upstream: Floats, query_grad: Floats, support_grad: Floats
) -> None:
    """Add to both gradients, given upstream [classes, k, n]. Only the chosen rows are touched."""
    classes, k, count = indices.shape
    depth = query.shape[1]
    for i in prange(count):
        for c in range(classes):
            for rank in range(k):
                _add_scaled(query_grad, i, upstream[c, rank, i], support[c], indices[c, rank, i], depth)
    for c in prange(classes):
        for i in range(count):
            for rank in range(k):
                _add_scaled(support_grad[c], indices[c, rank, i], upstream[c, rank, i], query, i, depth)


@njit(inline="always")  # type: ignore[untyped-decorator]
def _add_scaled(target: Floats, to_row: int, scale: float, source: Floats, from_row: int, depth: int) -> None:
    for channel in range(depth):
        target[to_row, channel] += scale * source[from_row, channel]
