"""The image-to-class search: exact top-k dot products with gradients, without the whole similarity tensor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fsbench.errors import UsageError

TILE_ELEMENTS = 1 << 22


def nearest(query: Tensor, support: Tensor, k: int) -> Tensor:
    """Each query descriptor's k largest dot products with each class's descriptors, largest first.

    query [..., d], support [classes, s, d] -> [..., classes, k]
    """
    needs_gradient = torch.is_grad_enabled() and (query.requires_grad or support.requires_grad)
    return _search(query, support, k, with_indices=needs_gradient)[0]


def nearest_with_indices(query: Tensor, support: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`nearest`, and each neighbour's place among its class's descriptors. Among ties, any may be chosen."""
    values, indices = _search(query, support, k, with_indices=True)
    return values, indices.long()


def _search(query: Tensor, support: Tensor, k: int, with_indices: bool) -> tuple[Tensor, Tensor]:
    if support.ndim != 3 or query.shape[-1] != support.shape[-1]:
        raise ValueError(f"Expected [..., d] and [classes, s, d], got {list(query.shape)} and {list(support.shape)}.")
    if not 1 <= k <= support.shape[1]:
        raise UsageError(f"k = {k} is out of range: there are {support.shape[1]} descriptors to choose from.")

    def unflatten(result: Tensor) -> Tensor:
        return result.permute(2, 0, 1).reshape(*query.shape[:-1], len(support), k)

    values, indices = _Search.apply(query.reshape(-1, query.shape[-1]), support, k, with_indices)
    return unflatten(values), unflatten(indices) if with_indices else indices


class _Search(torch.autograd.Function):
    """query [n, d], support [classes, s, d] -> values and indices [classes, k, n]."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, support: Tensor, k: int, with_indices: bool) -> tuple[Tensor, Tensor]:
        query, support = query.contiguous(), support.contiguous()
        values = query.new_empty(len(support), k, len(query))
        indices = query.new_empty(values.shape if with_indices else (0, 0, 0), dtype=torch.int32)
        ctx.on_kernel = _suits_kernel(query, support)
        if ctx.on_kernel:
            _run_kernel("forward", query, support, values, indices)
        else:
            _tiled_forward(query, support, values, indices)
        ctx.save_for_backward(query, support, indices)
        ctx.mark_non_differentiable(indices)
        return values, indices

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query, support, indices = ctx.saved_tensors
        query_grad, support_grad = torch.zeros_like(query), torch.zeros_like(support)
        if ctx.on_kernel:
            _run_kernel("backward", query, support, indices, upstream.contiguous(), query_grad, support_grad)
        else:
            _tiled_backward(query, support, indices, upstream, query_grad, support_grad)
        return query_grad, support_grad, None, None


def _suits_kernel(query: Tensor, support: Tensor) -> bool:
    if not all(part.is_cpu and part.dtype == torch.float32 for part in (query, support)):
        return False
    # The kernel's comparisons would pass over a NaN, which topk keeps. Finite norms bound every dot product.
    return bool((torch.linalg.vector_norm(query) * torch.linalg.vector_norm(support)).isfinite())


def _run_kernel(name: str, *tensors: Tensor) -> None:
    from fsbench.nn import search_cpu

    with _torch_threads():
        getattr(search_cpu, name)(*(tensor.detach().numpy() for tensor in tensors))


@contextmanager
def _torch_threads() -> Iterator[None]:
    """Give Numba torch's thread count, and undo the reset that Numba's OpenMP layer makes when it starts."""
    import numba

    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    yield
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


def _tiles(query: Tensor, support: Tensor) -> Iterator[slice]:
    width = max(1, TILE_ELEMENTS // max(1, support.shape[0] * support.shape[1]))
    return (slice(start, start + width) for start in range(0, len(query), width))


def _tiled_forward(query: Tensor, support: Tensor, values: Tensor, indices: Tensor) -> None:
    for tile in _tiles(query, support):
        best = (query[tile] @ support.mT).topk(values.shape[1], dim=2)
        values[..., tile] = best.values.mT
        if indices.numel():
            indices[..., tile] = best.indices.mT


def _tiled_backward(
    query: Tensor, support: Tensor, indices: Tensor, upstream: Tensor, query_grad: Tensor, support_grad: Tensor
) -> None:
    # Matrix products with a sparse tile, as scattered sums would depend on a GPU's order of threads.
    for tile in _tiles(query, support):
        chosen = indices[..., tile].mT.long()
        weights = query.new_zeros(*chosen.shape[:2], support.shape[1]).scatter_(2, chosen, upstream[..., tile].mT)
        query_grad[tile] = (weights @ support).sum(0)
        support_grad += weights.mT @ query[tile]
