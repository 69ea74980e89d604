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
RESIDENT_BYTES, RESIDENT_BYTES_ON_CUDA = 1 << 29, 3 << 29


def batches_of(images: NDArray[Any], size: int) -> list[NDArray[Any]]:
    batch = max(1, PIXELS_PER_BATCH // size**2)
    return [images[start : start + batch] for start in range(0, len(images), batch)]


class FeatureBank:
    """Holds the features of the images `numbers` (sorted): on the device if they fit, and otherwise in `file`."""

    def __init__(self, file: IO[bytes], numbers: NDArray[np.int64], device: torch.device) -> None:
        self._file, self._numbers, self._device = file, numbers, device
        self._resident = torch.empty(0)
        """A row for every image, or for none."""

    def fill(self, method: Method, data: Dataset, advance: Callable[[int], None]) -> None:
        done = 0
        for numbers in batches_of(self._numbers, data.image_size):
            with torch.no_grad():
                features = method.embed(to_input(upload(data.images(numbers), self._device)))
            if not done:
                room = RESIDENT_BYTES_ON_CUDA if features.is_cuda else RESIDENT_BYTES
                rows = len(self._numbers) if len(self._numbers) * features[0].nbytes <= room else 0
                self._resident = features.new_empty(rows, *features.shape[1:])
            if len(self._resident):
                self._resident[done : done + len(features)] = features.detach()
            else:
                self._file.write(_bytes_of(features.cpu().contiguous()).data)
            done += len(features)
            advance(len(features))

    def take(self, numbers: NDArray[np.int64]) -> Tensor:
        places = np.searchsorted(self._numbers, numbers)
        if len(self._resident):
            return self._resident.index_select(0, upload(places, self._device))
        features = self._resident.new_empty(len(numbers), *self._resident.shape[1:], device="cpu")
        for row, place in zip(_bytes_of(features), places, strict=True):
            self._file.seek(int(place) * len(row))
            self._file.readinto(row)  # type: ignore[attr-defined]
        return features.to(self._device)


def _bytes_of(features: Tensor) -> NDArray[np.uint8]:
    return features.view(len(features), -1).view(torch.uint8).numpy()
