"""Each test image's features, embedded once and kept in bounded memory."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fsbench.data.store import Dataset
from fsbench.engine.batches import to_input, upload
from fsbench.method import Method

# Small enough that a batch's largest activation is recycled by the allocator, not mapped afresh.
PIXELS_PER_BATCH = 16 * 84 * 84


def batches_of(images: NDArray[Any], size: int) -> list[NDArray[Any]]:
    batch = max(1, PIXELS_PER_BATCH // size**2)
    return [images[start : start + batch] for start in range(0, len(images), batch)]


class FeatureBank:
    """Holds the features of the images `numbers` (sorted) in `file`."""

    def __init__(self, file: IO[bytes], numbers: NDArray[np.int64], device: torch.device) -> None:
        self._file, self._numbers, self._device = file, numbers, device
        self._template = torch.empty(0)

    def fill(self, method: Method, data: Dataset, advance: Callable[[int], None]) -> None:
        for numbers in batches_of(self._numbers, data.image_size):
            pixels = upload(data.images(numbers), self._device)
            with torch.no_grad():
                features = method.embed(to_input(pixels))
            self._template = features[0].cpu()
            self._file.write(_bytes_of(features.cpu().contiguous()).data)
            advance(len(features))

    def take(self, numbers: NDArray[np.int64]) -> Tensor:
        features = self._template.new_empty(len(numbers), *self._template.shape)
        for row, place in zip(_bytes_of(features), np.searchsorted(self._numbers, numbers), strict=True):
            self._file.seek(int(place) * len(row))
            self._file.readinto(row)  # type: ignore[attr-defined]
        return features.to(self._device)


def _bytes_of(features: Tensor) -> NDArray[np.uint8]:
    return features.view(len(features), -1).view(torch.uint8).numpy()
