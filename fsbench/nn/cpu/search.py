"""The image-to-class search and its gradients."""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from fsbench.nn.cpu.compiled import kernel, part
from fsbench.nn.cpu.product import multiply
from fsbench.nn.cpu.ranking import merge
from fsbench.nn.cpu.vectors import LANES, ROWS, Floats, aligned_zeros

Indices = NDArray[np.int32]
BLOCK = 3 * ROWS


@part
def _search_tile(query: Floats, support: Floats, values: Floats, indices: Indices, start: int) -> None:
    """LANES query descriptors, one in each vector lane, against a block of support descriptors at a time."""
    classes, k, count = values.shape
    _, size, depth = support.shape
    width = min(LANES, count - start)
    queries, products, best = aligned_zeros(depth, LANES), aligned_zeros(BLOCK, LANES), aligned_zeros(k, LANES)
    numbers, where = aligned_zeros(BLOCK, LANES).view(np.int32), aligned_zeros(k, LANES).view(np.int32)
    for lane in range(width):
        for channel in range(depth):
            queries[channel, lane] = query[start + lane, channel]
    for c in range(classes):
        best[:] = -np.inf
        for first in range(0, size, BLOCK):
            rows = min(BLOCK, size - first)
            multiply(support[c, first:], queries, products[:rows])
            if indices.size:
                for row in range(rows):
                    for lane in range(LANES):
                        numbers[row, lane] = first + row
                merge(products[:rows], best, numbers, where)
            else:
                merge(products[:rows], best, None, None)
        for rank in range(k):
            for lane in range(width):
                values[c, rank, start + lane] = best[rank, lane]
                if indices.size:
                    indices[c, rank, start + lane] = where[rank, lane]


@kernel
def forward(query: Floats, support: Floats, values: Floats, indices: Indices) -> None:
    """Fill values and indices [classes, k, n] from finite query [n, d] and support [classes, s, d].

    Empty `indices` skips their bookkeeping.
    """
    for tile in prange((len(query) + LANES - 1) // LANES):
        _search_tile(query, support, values, indices, tile * LANES)


@kernel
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


@part
def _add_scaled(target: Floats, to_row: int, scale: float, source: Floats, from_row: int, depth: int) -> None:
    for channel in range(depth):
        target[to_row, channel] += scale * source[from_row, channel]
