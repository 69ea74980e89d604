"""Conv4, the backbone that the methods share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsbench.nn.convolution import stem_convolution, stem_statistics, suits_stem, suits_winograd, winograd_convolution


class ConvBlock(nn.Module):
    """3x3 convolution, BatchNorm, LeakyReLU(0.2) and an optional 2x2 max-pool, arranged for speed."""

    def __init__(self, inputs: int, outputs: int, pool: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.pool = pool
        nn.init.normal_(self.conv.weight, 0, 0.02)
        nn.init.normal_(self.norm.weight, 1, 0.02)

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps.contiguous(memory_format=torch.channels_last)
        # Evaluation mode has torch's own convolution, whose rounding is the least.
        if self.training and self.pool and self.norm.track_running_stats and suits_stem(maps, self.conv.weight):
            maps = stem_convolution(maps, *self._folded(*self._track(maps) if self.norm.training else self._stored()))
        else:
            maps = F.max_pool2d(self._normalised(maps), 2) if self.pool else self._normalised(maps)
        # The activation rises, so pooling first gives the same values from a quarter of the work.
        return F.leaky_relu(maps, 0.2, inplace=True)

    def _normalised(self, maps: Tensor) -> Tensor:
        if self.training and suits_winograd(maps, self.conv.weight):
            maps = self.norm(winograd_convolution(maps, self.conv.weight))
        elif self.norm.training or not self.norm.track_running_stats:
            maps = self.norm(self.conv(maps))
        else:
            maps = F.conv2d(maps, *self._folded(*self._stored()), padding=1)
        return maps

    def _folded(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The filters and bias of one convolution that includes BatchNorm."""
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        return self.conv.weight * scale[:, None, None, None], self.norm.bias - mean * scale

    def _stored(self) -> tuple[Tensor, Tensor]:
        assert self.norm.running_mean is not None
        assert self.norm.running_var is not None
        return self.norm.running_mean, self.norm.running_var

    def _track(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's statistics, with the stored ones updated as BatchNorm would."""
        mean, variance = stem_statistics(images, self.conv.weight)
        count, batches = images[:, 0].numel(), self.norm.num_batches_tracked
        assert batches is not None
        batches += 1
        momentum = 1 / int(batches) if self.norm.momentum is None else self.norm.momentum
        for stored, new in zip(self._stored(), (mean, variance * count / (count - 1)), strict=True):
            stored.lerp_(new.detach(), momentum)
        return mean, variance


class Conv4(nn.Sequential):
    """Four blocks, of which the first `pools` halve the map: [n, 3, 84, 84] -> [n, 64, 21, 21] for 2."""

    width = 64

    def __init__(self, pools: int, widths: Sequence[int] = (width,) * 4) -> None:
        super().__init__(*(ConvBlock(*pair, pool=block < pools) for block, pair in enumerate(pairwise([3, *widths]))))
