"""From stored pixels to a method's input, and from its features to an episode's two halves."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def to_input(pixels: NDArray[np.uint8], device: torch.device) -> Tensor:
    """uint8 [n, h, w, 3] -> float [n, 3, h, w] in [-1, 1]."""
    images = torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2)
    return images.to(torch.float32, memory_format=torch.contiguous_format).div_(127.5).sub_(1)


def augment(pixels: NDArray[np.uint8], flip: bool, shift: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Mirror half of the images [n, h, w, 3], and move each by up to `shift` pixels, reflecting at the edges."""
    count, height, width, _ = pixels.shape
    padded = np.pad(pixels, [(0, 0), (shift, shift), (shift, shift), (0, 0)], mode="reflect")
    corners = rng.integers(0, 2 * shift + 1, (count, 2))
    directions = np.where(flip & (rng.random(count) < 0.5), -1, 1)
    return np.stack(
        [
            image[top : top + height, left : left + width][:, ::direction]
            for image, (top, left), direction in zip(padded, corners, directions, strict=True)
        ]
    )


def line_up(episode: NDArray[np.int64], shot: int) -> tuple[NDArray[np.int64], Tensor]:
    """Image numbers [way, shot + queries] -> the support images by class and then the queries, and the queries' labels.

    The queries are shuffled, or their places would tell a method their classes.
    """
    queries = episode[:, shot:]
    order = np.random.PCG64(queries.ravel().tolist()).random_raw(queries.size).argsort()
    numbers = np.concatenate([episode[:, :shot].ravel(), queries.ravel()[order]])
    return numbers, torch.from_numpy(order // queries.shape[1])


def divide(features: Tensor, way: int, shot: int) -> tuple[Tensor, Tensor]:
    """Features in the order of `line_up` -> support [way, shot, ...] and query [n, ...]."""
    # Contiguous, so that a method's `view` works whatever layout its backbone likes.
    support, query = features.contiguous().split([way * shot, len(features) - way * shot])
    return support.unflatten(0, (way, shot)), query
