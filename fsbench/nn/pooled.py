"""Linear layers on an adaptively pooled map, without building that map.

Average pooling is a matrix on each axis, so it folds into the layer that follows. Where the pooling enlarges the map
(21 to 64 in LDCA), that is several times less work for the same values.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def pooled_patches(maps: Tensor, size: int, patch: int, layer: nn.Linear) -> Tensor:
    """`layer` on each flattened patch of adaptive_avg_pool2d(maps, size): [n, c, h, w] -> [n, patches, outputs]."""
    rows, row_weights = _patch_windows(maps.shape[2], size, patch, maps.device, maps.dtype)
    columns, column_weights = _patch_windows(maps.shape[3], size, patch, maps.device, maps.dtype)
    # Each product folds the last axis and puts its result first, so the large weights are never copied.
    kernel = row_weights @ (column_weights @ layer.weight.view(-1, patch).mT).view(-1, patch).mT
    # Channels go last, as the backbone has them: a gradient in another layout would slow every layer below.
    windows = maps.movedim(1, 3).index_select(1, rows.flatten()).index_select(2, columns.flatten())
    terms = windows.flatten(1, 2).transpose(0, 1) @ kernel.view(-1, layer.out_features, maps.shape[1]).mT
    tokens = terms.view(*rows.shape, *columns.shape, *terms.shape[1:]).sum((1, 3))
    return tokens.flatten(0, 1).transpose(0, 1) + layer.bias


def pooled_convolution(maps: Tensor, size: int, layer: nn.Conv2d) -> Tensor:
    """A 3x3 `layer` to one channel, with padding 1, on adaptive_avg_pool2d(maps, size): -> [n, 1, size, size]."""
    down, across = (_shifted_pooling(length, size, maps.device, maps.dtype) for length in maps.shape[2:])
    taps = (maps.movedim(1, 3) @ layer.weight[0].flatten(1)).unflatten(3, (3, 3))
    lines = torch.einsum("nhwuv,vwx->nuhx", taps, across)
    assert layer.bias is not None
    return torch.einsum("nuhx,uhy->nyx", lines, down)[:, None] + layer.bias


def _pooling_matrix(length: int, size: int) -> Tensor:
    """[size, length]: the weight of each input position in each output position."""
    return F.adaptive_avg_pool1d(torch.eye(length, dtype=torch.float64), size).mT


@cache  # A copy from the host at each step would stall a GPU.
@torch.inference_mode(False)
def _shifted_pooling(length: int, size: int, device: torch.device, dtype: torch.dtype) -> Tensor:
    """[3, length, size]: the pooling as each of a padded convolution's three taps sees it."""
    return F.pad(_pooling_matrix(length, size), (0, 0, 1, 1)).unfold(0, size, 1).to(device, dtype)


@cache
@torch.inference_mode(False)
def _patch_windows(
    length: int, size: int, patch: int, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Along one axis, the input positions that each patch sees [patches, span], and their weights [all, patch]."""
    weights = _pooling_matrix(length, size).unfold(0, patch, patch)
    seen = weights.sum(2) > 0
    span = int(seen.sum(1).max())
    positions = seen.int().argmax(1).clamp_max(length - span)[:, None] + torch.arange(span)
    weights = weights.gather(1, positions[..., None].expand(-1, -1, patch))
    return positions.to(device), weights.flatten(0, 1).to(device, dtype)
