"""A 3x3 convolution of RGB images with its 2x2 max-pool, a strip of two rows at a time.

The map before the pool, which is the network's largest by far, is never built. Images are [n, h + 2, w + 2, 3], with
their padding. A patch is a pixel's 27 inputs and a 1, so the bias is one more row of the filters [PATCH, outputs].
"""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from fsbench.nn.cpu.compiled import kernel, part
from fsbench.nn.cpu.product import add_outer_products, multiply
from fsbench.nn.cpu.vectors import Floats, aligned_zeros

PATCH, PADDED_PATCH = 28, 32
Corners = NDArray[np.uint8]


@part
def _fill_patches(image: Floats, y: int, patches: Floats) -> None:
    """The patches [w, PADDED_PATCH] of one row of pixels."""
    for i in range(3):
        line = image[y + i].ravel()
        for x in range(len(patches)):
            for j in range(9):
                patches[x, np.uint64(9 * i + j)] = line[np.uint64(3 * x + j)]
            patches[x, PATCH - 1] = 1


@kernel
def add_moments(images: Floats, moments: Floats) -> None:
    """Add the outer products of each image's patches to moments [n, PATCH, PADDED_PATCH]."""
    count, height, width, _ = images.shape
    for n in prange(count):
        patches = aligned_zeros(width - 2, PADDED_PATCH)
        for y in range(height - 2):
            _fill_patches(images[n], y, patches)
            add_outer_products(patches, patches, moments[n])


@part
def _pool(upper: Floats, lower: Floats, out: Floats, corners: Corners) -> None:
    for x in range(len(out)):
        for c in range(out.shape[1]):
            a, b, d, e = upper[2 * x, c], upper[2 * x + 1, c], lower[2 * x, c], lower[2 * x + 1, c]
            above, below = np.maximum(a, b), np.maximum(d, e)
            out[x, c] = np.maximum(above, below)
            corners[x, c] = 2 + (e > d) if below > above else b > a


@part
def _fill_strip(image: Floats, y: int, filters: Floats, patches: Floats, strip: Floats) -> None:
    """The convolution's two rows that the pool's row y is taken from, one after the other."""
    for half in range(2):
        _fill_patches(image, 2 * y + half, patches)
        multiply(patches, filters, strip[half * len(patches) : (half + 1) * len(patches)])


@kernel
def forward(images: Floats, filters: Floats, out: Floats, corners: Corners) -> None:
    """Fill out [n, h // 2, w // 2, outputs], and the corner of its window that each value came from."""
    count, height, width, depth = out.shape
    for n in prange(count):
        patches, strip = aligned_zeros(2 * width, PADDED_PATCH), aligned_zeros(4 * width, depth)
        for y in range(height):
            _fill_strip(images[n], y, filters, patches, strip)
            _pool(strip[: 2 * width], strip[2 * width :], out[n, y], corners[n, y])


@part
def _pick(upper: Floats, lower: Floats, out: Floats, corners: Corners) -> None:
    for x in range(len(out)):
        for c in range(out.shape[1]):
            a, b, d, e = upper[2 * x, c], upper[2 * x + 1, c], lower[2 * x, c], lower[2 * x + 1, c]
            above, below = (b, e) if corners[x, c] & 1 else (a, d)
            out[x, c] = below if corners[x, c] & 2 else above


@kernel
def forward_at(images: Floats, filters: Floats, out: Floats, corners: Corners) -> None:
    """`forward`, with each value taken from the given corner."""
    count, height, width, depth = out.shape
    for n in prange(count):
        patches, strip = aligned_zeros(2 * width, PADDED_PATCH), aligned_zeros(4 * width, depth)
        for y in range(height):
            _fill_strip(images[n], y, filters, patches, strip)
            _pick(strip[: 2 * width], strip[2 * width :], out[n, y], corners[n, y])


@part
def _unpool(upstream: Floats, corners: Corners, half: int, row: Floats) -> None:
    for x in range(len(row)):
        corner = np.uint8(2 * half + x % 2)
        for c in range(row.shape[1]):
            row[x, c] = upstream[x // 2, c] * np.float32(corners[x // 2, c] == corner)


@kernel
def add_filter_gradient(images: Floats, upstream: Floats, corners: Corners, gradients: Floats) -> None:
    """Add each image's part to gradients [n, PATCH, outputs]."""
    count, height, width, depth = upstream.shape
    for n in prange(count):
        patches, row = aligned_zeros(2 * width, PADDED_PATCH), aligned_zeros(2 * width, depth)
        for y in range(2 * height):
            _fill_patches(images[n], y, patches)
            _unpool(upstream[n, y // 2], corners[n, y // 2], y % 2, row)
            add_outer_products(patches, row, gradients[n])
