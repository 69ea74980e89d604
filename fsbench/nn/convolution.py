"""Conv4's 3x3 convolutions for training on a CPU. Each has torch's values and gradients, up to rounding."""

from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

CHANNEL_MULTIPLE = 32  # The widest vector of any processor.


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
    rows = torch.cat([_channels_last(filters).flatten(1).mT, bias[None]])
    return _Stem.apply(_padded(images), rows, None)  # type: ignore[no-any-return]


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
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        maps, filters = ctx.saved_tensors
        return _transposed(upstream, filters), _WinogradGradient.apply(maps, upstream)


class _WinogradGradient(torch.autograd.Function):
    """The filters' gradient. Its own gradients are convolutions again, so derivatives of any order use the kernels."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, upstream: Tensor) -> Tensor:
        from fsbench.nn.cpu import winograd

        ctx.save_for_backward(maps, upstream)
        pixels = _channels_last(maps)
        shares = winograd.count_shares(pixels.detach().numpy())
        parts = maps.new_zeros(shares, winograd.POINTS, maps.shape[1], upstream.shape[1])
        winograd.add_filter_gradient(pixels, _channels_last(upstream), parts)
        return torch.unflatten(torch.einsum("pt,pio->oit", _filter_transform(), parts.sum(0)), 2, (3, 3))

    @staticmethod
    def backward(ctx: Any, filters: Tensor) -> tuple[Tensor, Tensor]:
        maps, upstream = ctx.saved_tensors
        return _transposed(upstream, filters), winograd_convolution(maps, filters)


def _transposed(upstream: Tensor, filters: Tensor) -> Tensor:
    return winograd_convolution(upstream, filters.transpose(0, 1).flip(2, 3))


class _Stem(torch.autograd.Function):
    """Padded images and rows [PATCH, outputs]. With the pool's corners given, it is linear in the rows."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, rows: Tensor, corners: Tensor | None) -> Tensor:
        from fsbench.nn.cpu import stem

        out = _empty_maps(len(images), rows.shape[1], images.shape[1] // 2 - 1, images.shape[2] // 2 - 1)
        kernel = stem.forward if corners is None else stem.forward_at
        corners = torch.empty_like(_channels_last(out), dtype=torch.uint8) if corners is None else corners
        kernel(images, rows.contiguous(), _channels_last(out), corners)
        ctx.save_for_backward(images, corners)
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor, None]:
        images, corners = ctx.saved_tensors
        return None, _StemGradient.apply(images, upstream, corners), None


class _StemGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, upstream: Tensor, corners: Tensor) -> Tensor:
        from fsbench.nn.cpu import stem

        ctx.save_for_backward(images, corners)
        parts = images.new_zeros(len(images), stem.PATCH, upstream.shape[1])
        stem.add_filter_gradient(images, _channels_last(upstream), corners, parts)
        return parts.sum(0)

    @staticmethod
    def backward(ctx: Any, rows: Tensor) -> tuple[None, Tensor, None]:
        images, corners = ctx.saved_tensors
        return None, _Stem.apply(images, rows, corners), None


@cache
@torch.inference_mode(False)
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
