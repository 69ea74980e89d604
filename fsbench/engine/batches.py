"""From stored pixels to a method's input, and from its features to an episode's two halves."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work before it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def to_input(pixels: Tensor) -> Tensor:
    """uint8 [n, h, w, 3] -> float [n, 3, h, w] in [-1, 1]."""
    return pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format).div_(127.5).sub_(1)


def divide(features: Tensor, way: int, shot: int) -> tuple[Tensor, Tensor]:
    """Features in the order of `line_up` -> support [way, shot, ...] and query [n, ...]."""
    # Contiguous, so that a method's `view` works whatever layout its backbone likes.
    support, query = features.contiguous().split([way * shot, len(features) - way * shot])
    return support.unflatten(0, (way, shot)), query
