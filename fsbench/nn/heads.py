"""Layers that fit whatever backbone is chosen."""

import math

import torch
from torch import nn

USUAL_SIZE = 84
Shape = tuple[int, int, int]


def output_shape(network: nn.Module, inputs: Shape = (3, USUAL_SIZE, USUAL_SIZE)) -> Shape:
    """The channels, height and width of the maps that a network gives. The network is left as it was."""
    modes = {layer: layer.training for layer in network.modules()}
    try:
        with torch.no_grad():
            maps = network.eval()(torch.zeros(1, *inputs))
    except RuntimeError as error:
        raise RuntimeError(f"to size its layers, the method tries an input of {list(inputs)}: {error}") from error
    for layer, mode in modes.items():
        layer.training = mode
    _, channels, height, width = maps.shape
    return channels, height, width


def flattening(shape: Shape) -> nn.Module:
    """Maps -> vectors. Maps of another height and width are first resampled, so the length never changes."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(shape[1:]), nn.Flatten())


def linear_head(shape: Shape, outputs: int) -> nn.Module:
    """A linear layer on the flattened maps."""
    return nn.Sequential(flattening(shape), nn.Linear(math.prod(shape), outputs))
