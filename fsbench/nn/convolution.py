"""Conv4's 3x3 convolutions for training on a CPU. Each has torch's values and gradients, up to rounding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

CHANNEL_MULTIPLE = 32  # The widest vector of any processor.
_convolution: Callable[..., Tensor] = partial(F.conv2d, padding=1)


def suits_winograd(maps: Tensor, filters: Tensor) -> bool:
    return _suits_kernels(maps, filters) and maps.shape[1] % CHANNEL_MULTIPLE == 0


def suits_stem(images: Tensor, filters: Tensor) -> bool:
    return _suits_kernels(images, filters) and images.shape[1] == 3 and not images.requires_grad


def _suits_kernels(maps: Tensor, filters: Tensor) -> bool:
    return (
        all(part.is_cpu and part.dtype == torch.float32 for part in (maps, filters))
        and maps.ndim == 4
        and maps.shape[1] == filters.shape[1]
        and min(len(maps), maps.shape[2] // 2, maps.shape[3] // 2) > 0
        and len(filters) % CHANNEL_MULTIPLE == 0
        # torch.func and autocast cannot see into a kernel.
        and not (torch._C._are_functorch_transforms_active() or torch.is_autocast_enabled("cpu"))
    )


def winograd_convolution(maps: Tensor, filters: Tensor) -> Tensor:
    """conv2d with a padding of 1."""
    return _Winograd.apply(maps, filters)  # type: ignore[no-any-return]


def stem_convolution(images: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    """conv2d with a padding of 1, and then a 2x2 max-pool."""
    return _Stem.apply(images, filters, bias)  # type: ignore[no-any-return]


def stem_statistics(images: Tensor, filters: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance of each filter's output. It is linear in the patches, so their moments give both."""
    from fsbench.nn.cpu import stem

    parts = images.new_zeros(len(images), stem.PATCH, stem.PADDED_PATCH)
    stem.add_moments(_padded(images), parts)
    sums = parts.sum(0, dtype=torch.float64)[:, : stem.PATCH]
    moments = sums[:-1] / sums[-1, -1]
    mean, rows = moments[:, -1], _channels_last(filters).flatten(1).double()
    covariance = moments[:, :-1] - mean.outer(mean)
    return (rows @ mean).float(), (rows @ covariance * rows).sum(1).clamp_min(0).float()


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, filters: Tensor) -> Tensor:
        from fsbench.nn.cpu import winograd

        ctx.save_for_backward(maps, filters)
        points = _filter_transform() @ filters.permute(2, 3, 1, 0).reshape(9, -1)
        out = _empty_maps(len(maps), len(filters), *maps.shape[2:])
        winograd.convolve(_channels_last(maps), points.view(-1, *filters.shape[1::-1]), _channels_last(out))
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        from fsbench.nn.cpu import winograd

        if torch.is_grad_enabled():
            return _differentiable_gradients(ctx, _convolution, upstream)
        maps, filters = ctx.saved_tensors
        parts = maps.new_zeros(winograd.SHARES, winograd.POINTS, *filters.shape[1::-1])
        winograd.add_filter_gradient(_channels_last(maps), _channels_last(upstream), parts)
        filters_grad = torch.einsum("pt,pio->oit", _filter_transform(), parts.sum(0)).unflatten(2, (3, 3))
        return winograd_convolution(upstream, filters.transpose(0, 1).flip(2, 3)), filters_grad


class _Stem(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
        from fsbench.nn.cpu import stem

        ctx.save_for_backward(images, filters, bias)
        out = _empty_maps(len(images), len(filters), images.shape[2] // 2, images.shape[3] // 2)
        ctx.corners = torch.empty_like(_channels_last(out), dtype=torch.uint8)
        rows = torch.cat([_channels_last(filters).flatten(1).mT, bias[None]])
        stem.forward(_padded(images), rows, _channels_last(out), ctx.corners)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        from fsbench.nn.cpu import stem

        if torch.is_grad_enabled():
            return _differentiable_gradients(ctx, lambda *parts: F.max_pool2d(_convolution(*parts), 2), upstream)
        images, filters, _ = ctx.saved_tensors
        parts = images.new_zeros(len(images), stem.PATCH, len(filters))
        stem.add_filter_gradient(_padded(images), _channels_last(upstream), ctx.corners, parts)
        rows = parts.sum(0)
        return None, rows[:-1].view(3, 3, 3, -1).permute(3, 2, 0, 1), rows[-1]


def _differentiable_gradients(ctx: Any, plain: Callable[..., Tensor], upstream: Tensor) -> tuple[Tensor | None, ...]:
    """Through torch's own form, for a caller that takes second derivatives."""
    inputs = [part.view_as(part) for part in ctx.saved_tensors]  # Or one input's history could count another's twice.
    wanted = [part for part in inputs if part.requires_grad]
    found = iter(torch.autograd.grad(plain(*inputs), wanted, upstream, create_graph=True))
    return tuple(next(found) if part.requires_grad else None for part in inputs)


def _filter_transform() -> Tensor:
    """[36, 9]"""
    from fsbench.nn.cpu.winograd import FILTER

    one_axis = torch.from_numpy(FILTER)
    return torch.kron(one_axis, one_axis).float()


def _empty_maps(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)


def _channels_last(maps: Tensor) -> Tensor:
    """[n, c, h, w] -> contiguous [n, h, w, c], which is no copy of maps that are stored so."""
    return maps.permute(0, 2, 3, 1).contiguous()


def _padded(images: Tensor) -> Tensor:
    return F.pad(_channels_last(images), (0, 0, 1, 1, 1, 1)).contiguous()
