"""The image-to-class search: exact top-k dot products with gradients, without the whole similarity tensor."""

from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fsbench.errors import UsageError
from fsbench.nn import search_tiled

TRITON_MAX_K = 16  # Its running lists must fit the registers.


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
        ctx.form = choose_form(query, support, k)
        ctx.form.forward(query, support, values, indices)
        ctx.save_for_backward(query, support, indices)
        ctx.mark_non_differentiable(indices)
        return values, indices

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor, Tensor, None, None]:
        query, support, indices = ctx.saved_tensors
        query_grad, support_grad = torch.zeros_like(query), torch.zeros_like(support)
        ctx.form.backward(query, support, indices, upstream.contiguous(), query_grad, support_grad)
        return query_grad, support_grad, None, None


def choose_form(query: Tensor, support: Tensor, k: int) -> ModuleType:
    """The fastest module whose `forward` and `backward` suit these tensors."""
    if (
        query.dtype == support.dtype == torch.float32
        and query.device == support.device
        and query.numel() * len(support)
    ):
        if query.is_cuda and k <= TRITON_MAX_K and _runs_triton(query.device):
            from fsbench.nn import search_triton

            return search_triton
        # The CPU's ranking would pass over a NaN, which topk keeps. Finite norms bound every dot product.
        if query.is_cpu and (torch.linalg.vector_norm(query) * torch.linalg.vector_norm(support)).isfinite():
            from fsbench.nn.cpu import search

            return search
    return search_tiled


@cache
def _runs_triton(device: torch.device) -> bool:
    return bool(find_spec("triton") and torch.version.cuda) and torch.cuda.get_device_capability(device) >= (8, 0)
