"""The two residual backbones that few-shot papers use."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ResidualBlock(nn.Module):
    """Three 3x3 convolutions beside a 1x1 shortcut, each with BatchNorm, and an optional 2x2 max-pool."""

    def __init__(self, inputs: int, outputs: int, pool: bool) -> None:
        super().__init__()
        self.path = nn.Sequential(
            *_normalised(inputs, outputs, 3),
            nn.LeakyReLU(0.1, inplace=True),
            *_normalised(outputs, outputs, 3),
            nn.LeakyReLU(0.1, inplace=True),
            *_normalised(outputs, outputs, 3),
        )
        self.shortcut = nn.Sequential(*_normalised(inputs, outputs, 1))
        self.pool = pool

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps.contiguous(memory_format=torch.channels_last)
        maps = self.path(maps) + self.shortcut(maps)
        return F.leaky_relu(F.max_pool2d(maps, 2) if self.pool else maps, 0.1, inplace=True)


class ResNet12(nn.Sequential):
    """Four blocks, of which the first `pools` halve the map: [n, 3, 84, 84] -> [n, 640, 5, 5] for 4."""

    def __init__(self, pools: int) -> None:
        widths = pairwise([3, 64, 160, 320, 640])
        super().__init__(*(ResidualBlock(*pair, pool=block < pools) for block, pair in enumerate(widths)))


class ResNet18(nn.Sequential):
    """torchvision's, untrained and without its head, with the first `strides` of its last three stages halving the map.

    [n, 3, 84, 84] -> [n, 512, 3, 3] for 3.
    """

    def __init__(self, strides: int) -> None:
        from torchvision.models import resnet18

        net = resnet18()
        stages = [net.layer2, net.layer3, net.layer4]
        for stage in stages[strides:]:
            stage[0].conv1.stride = stage[0].downsample[0].stride = (1, 1)
        super().__init__(nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool), net.layer1, *stages)


def _normalised(inputs: int, outputs: int, side: int) -> tuple[nn.Module, nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
    nn.init.kaiming_normal_(convolution.weight, mode="fan_out", nonlinearity="leaky_relu")
    return convolution, nn.BatchNorm2d(outputs)
