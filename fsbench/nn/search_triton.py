"""The float32 search and its gradients as Triton kernels, for CUDA. Neither waits for the host."""

import torch
import triton
import triton.language as tl
from torch import Tensor

QUERIES, CANDIDATES, CHANNELS = tl.constexpr(64), tl.constexpr(64), tl.constexpr(32)
OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}  # Triton warns unless fusion is chosen.
GRADIENT_QUERIES, GRADIENT_CHANNELS = tl.constexpr(16), tl.constexpr(32)
FIXED_POINT_RANGE = 2.0**62


def forward(query: Tensor, support: Tensor, values: Tensor, indices: Tensor) -> None:
    classes, k, count = values.shape
    places = indices if indices.numel() else torch.empty_like(values, dtype=torch.int32)
    with torch.cuda.device_of(query):
        search_kernel[triton.cdiv(count, QUERIES.value), classes](
            query, support, values, places, count, *support.shape[1:], k, triton.next_power_of_2(k), **OPTIONS
        )


def backward(
    query: Tensor, support: Tensor, indices: Tensor, upstream: Tensor, query_grad: Tensor, support_grad: Tensor
) -> None:
    # Float atomics would sum in the threads' order, and no run could be repeated. Integer sums have no order.
    classes, k, count = indices.shape
    bound = upstream.abs().sum(dtype=torch.float64) * query.abs().max()
    unit = bound.clamp_min(1e-200) / FIXED_POINT_RANGE
    sums = torch.zeros_like(support, dtype=torch.int64)
    blocks = triton.cdiv(count, GRADIENT_QUERIES.value), triton.cdiv(query.shape[1], GRADIENT_CHANNELS.value)
    with torch.cuda.device_of(query):
        gradient_kernel[blocks](
            query, support, indices, upstream, query_grad, sums, unit, count, *support.shape[1:], classes, k, **OPTIONS
        )
    support_grad.copy_(sums * unit)


@triton.jit(do_not_specialize=["count", "size"])  # type: ignore[untyped-decorator]
def search_kernel(
    query: tl.tensor,
    support: tl.tensor,
    values: tl.tensor,
    indices: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    depth: tl.tensor,
    k: tl.constexpr,
    slots: tl.constexpr,
) -> None:
    """A block of queries against one class. Each query keeps its k best in unsorted slots."""
    rows = tl.program_id(0).to(tl.int64) * QUERIES + tl.arange(0, QUERIES)
    label = tl.program_id(1).to(tl.int64)
    slot, column = tl.arange(0, slots)[None, :], tl.arange(0, CANDIDATES)[None, :]
    best = tl.where(slot < k, -float("inf"), float("inf")) + tl.zeros((QUERIES, slots), tl.float32)
    where = slot + tl.zeros((QUERIES, slots), tl.int32)
    spoiled = tl.zeros((QUERIES,), tl.int32)
    for first in range(0, size, CANDIDATES):
        real = first + column < size
        products = tl.zeros((QUERIES, CANDIDATES), tl.float32)
        for start in range(0, depth, CHANNELS):
            channel = start + tl.arange(0, CHANNELS)
            inside = channel < depth
            left = tl.load(
                query + rows[:, None] * depth + channel[None, :], (rows < count)[:, None] & inside[None, :], 0.0
            )
            right = tl.load(
                support + (label * size + first + column) * depth + channel[:, None], real & inside[:, None], 0.0
            )
            products = tl.dot(left, right, products, input_precision="ieee")
        is_nan = real & (products != products)
        spoiled |= tl.max(is_nan.to(tl.int32), 1)
        products = tl.where(real & ~is_nan, products, -float("inf"))
        for _ in range(k):
            largest, place = tl.max(products, 1, return_indices=True, keep_dims=True)
            weakest, weakest_slot = tl.min(best, 1, return_indices=True, keep_dims=True)
            replaced = (slot == weakest_slot) & (largest > weakest)
            best, where = tl.where(replaced, largest, best), tl.where(replaced, first + place, where)
            products = tl.where(column == place, -float("inf"), products)
    best = tl.where(slot < k, best, -float("inf"))
    for rank in range(k):
        value, chosen = tl.max(best, 1, return_indices=True)
        taken = slot == chosen[:, None]
        targets = (label * k + rank) * count + rows
        tl.store(values + targets, tl.where(spoiled > 0, float("nan"), value), rows < count)
        tl.store(indices + targets, tl.sum(tl.where(taken, where, 0), 1), rows < count)
        best = tl.where(taken, -float("inf"), best)


@triton.jit(do_not_specialize=["count", "size"])  # type: ignore[untyped-decorator]
def gradient_kernel(
    query: tl.tensor,
    support: tl.tensor,
    indices: tl.tensor,
    upstream: tl.tensor,
    query_grad: tl.tensor,
    sums: tl.tensor,
    unit: tl.tensor,
    count: tl.tensor,
    size: tl.tensor,
    depth: tl.tensor,
    classes: tl.tensor,
    k: tl.tensor,
) -> None:
    """A block of queries and channels. The support's gradient is added to `sums`, in multiples of `unit`."""
    rows = (tl.program_id(0).to(tl.int64) * GRADIENT_QUERIES + tl.arange(0, GRADIENT_QUERIES))[:, None]
    channel = (tl.program_id(1) * GRADIENT_CHANNELS + tl.arange(0, GRADIENT_CHANNELS))[None, :]
    inside = (rows < count) & (channel < depth)
    in_units = tl.load(query + rows * depth + channel, inside, 0.0).to(tl.float64) / tl.load(unit)
    total = tl.zeros((GRADIENT_QUERIES, GRADIENT_CHANNELS), tl.float32)
    for line in range(classes * k):
        sources = tl.cast(line, tl.int64) * count + rows
        weight, place = tl.load(upstream + sources, rows < count, 0.0), tl.load(indices + sources, rows < count, 0)
        neighbours = (tl.cast(line // k, tl.int64) * size + place) * depth + channel
        total += weight * tl.load(support + neighbours, inside, 0.0)
        tl.atomic_add(sums + neighbours, (weight * in_units).to(tl.int64), inside, sem="relaxed")
    tl.store(query_grad + rows * depth + channel, total, inside)
