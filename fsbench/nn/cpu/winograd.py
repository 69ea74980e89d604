"""A 3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3), as in Lavin and Gray (2016).

A 6x6 tile of the input and a filter both transform to 36 points. There the convolution is one matrix product a point,
and the result transforms back to 4x4 pixels. Maps are [n, h, w, c], with channels in multiples of LANES.
"""

import numpy as np
from numba import prange

from fsbench.nn.cpu.compiled import kernel, part
from fsbench.nn.cpu.product import add_outer_products, multiply
from fsbench.nn.cpu.vectors import Floats, aligned_zeros

INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32)
OUTPUT_TRANSPOSED = OUTPUT.T.copy()

POINTS = 36
MOST_SHARES = 16
BATCH = 42  # Tiles: enough to pay for loading the filters, few enough to stay in the cache.
PITCH = POINTS + 1  # An odd distance between tiles spreads one point's rows over the cache's sets.


@part
def _count_tiles(maps: Floats) -> int:
    return len(maps) * ((maps.shape[1] + 3) // 4) * ((maps.shape[2] + 3) // 4)  # type: ignore[no-any-return]


@part
def count_shares(maps: Floats) -> int:
    """Of the tiles, for threads to take. It depends on the shape alone, and so does the order of the sums."""
    shares = MOST_SHARES
    while shares > 2 and _count_tiles(maps) < shares * BATCH:  # Each has buffers to clear.
        shares //= 2
    return shares


@part
def _place(maps: Floats, tile: int) -> tuple[int, int, int]:
    """A tile's image, top row and left column."""
    rest, across = divmod(tile, (maps.shape[2] + 3) // 4)
    image, down = divmod(rest, (maps.shape[1] + 3) // 4)
    return image, 4 * down, 4 * across


@part
def _transform(matrix: Floats, source: Floats, halfway: Floats, target: Floats) -> None:
    """Apply matrix [after, before] along both axes of a tile: source [before², c] -> target [after², c]."""
    after, before = matrix.shape
    for column in range(before):
        multiply(matrix, source[column : before * before : before], halfway[column : after * before : before])
    for row in range(after):
        multiply(matrix, halfway[row * before : (row + 1) * before], target[row * after : (row + 1) * after])


@part
def _to_points(maps: Floats, first: int, count: int, matrix: Floats, points: Floats) -> None:
    """Transform tiles into points [tiles * PITCH, c]. A tile of 6 has a margin of 1, and zeros lie past the edges."""
    _, height, width, depth = maps.shape
    side = matrix.shape[1]
    margin = (side - 4) // 2
    pixels, halfway = aligned_zeros(POINTS, depth), aligned_zeros(POINTS, depth)
    for tile in range(count):
        image, top, left = _place(maps, first + tile)
        for i in range(side):
            for j in range(side):
                y, x = top - margin + i, left - margin + j
                if 0 <= y < height and 0 <= x < width:
                    for c in range(depth):
                        pixels[i * side + j, c] = maps[image, y, x, c]
                else:
                    for c in range(depth):
                        pixels[i * side + j, c] = 0
        _transform(matrix, pixels, halfway, points[tile * PITCH :])


@part
def _from_points(points: Floats, first: int, count: int, matrix: Floats, maps: Floats) -> None:
    _, height, width, depth = maps.shape
    pixels, halfway = aligned_zeros(POINTS, depth), aligned_zeros(POINTS, depth)
    for tile in range(count):
        image, top, left = _place(maps, first + tile)
        _transform(matrix, points[tile * PITCH :], halfway, pixels)
        for i in range(min(4, height - top)):
            for j in range(min(4, width - left)):
                for c in range(depth):
                    maps[image, top + i, left + j, c] = pixels[4 * i + j, c]


@part
def _convolve_share(maps: Floats, filters: Floats, out: Floats, start: int, stop: int) -> None:
    before, after = aligned_zeros(BATCH * PITCH, maps.shape[3]), aligned_zeros(BATCH * PITCH, out.shape[3])
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        _to_points(maps, first, count, INPUT, before)
        for point in range(POINTS):
            rows = slice(point, count * PITCH, PITCH)
            multiply(before[rows], filters[point], after[rows])
        _from_points(after, first, count, OUTPUT, out)


@part
def _add_gradient_share(maps: Floats, upstream: Floats, gradient: Floats, start: int, stop: int) -> None:
    before, after = aligned_zeros(BATCH * PITCH, maps.shape[3]), aligned_zeros(BATCH * PITCH, upstream.shape[3])
    for first in range(start, stop, BATCH):
        count = min(BATCH, stop - first)
        _to_points(maps, first, count, INPUT, before)
        _to_points(upstream, first, count, OUTPUT_TRANSPOSED, after)
        for point in range(POINTS):
            rows = slice(point, count * PITCH, PITCH)
            add_outer_products(before[rows], after[rows], gradient[point])


@kernel
def convolve(maps: Floats, filters: Floats, out: Floats) -> None:
    """Fill `out` from transformed filters [POINTS, inputs, outputs]."""
    tiles, shares = _count_tiles(maps), count_shares(maps)
    for share in prange(shares):
        _convolve_share(maps, filters, out, tiles * share // shares, tiles * (share + 1) // shares)


@kernel
def add_filter_gradient(maps: Floats, upstream: Floats, gradients: Floats) -> None:
    """Add each share of the tiles to its own part of gradients [shares, POINTS, inputs, outputs]."""
    tiles, shares = _count_tiles(maps), len(gradients)
    for share in prange(shares):
        _add_gradient_share(maps, upstream, gradients[share], tiles * share // shares, tiles * (share + 1) // shares)
