"""Conv4, the backbone that the methods share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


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
        maps = self.norm(self.conv(maps)) if self.norm.training else self._with_stored_statistics(maps)
        # The activation rises, so pooling first gives the same values from a quarter of the work.
        return F.leaky_relu(F.max_pool2d(maps, 2) if self.pool else maps, 0.2, inplace=True)

    def _with_stored_statistics(self, maps: Tensor) -> Tensor:
        norm = self.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = self.conv.weight * scale[:, None, None, None]
        return F.conv2d(maps, weight, norm.bias - norm.running_mean * scale, padding=1)


class Conv4(nn.Sequential):
    """Four blocks of 64 filters, of which the first `pools` halve the map: [n, 3, 84, 84] -> [n, 64, 21, 21] for 2."""

    width = 64

    def __init__(self, pools: int) -> None:
        super().__init__(*(ConvBlock(self.width if i else 3, self.width, pool=i < pools) for i in range(4)))
