"""Training's input. The host only draws an episode's numbers, so every device meets the same episodes."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from fsbench.data.episodes import line_up
from fsbench.engine.batches import to_input, upload
from fsbench.engine.course import Course

RESIDENT_BYTES = 2 << 30


class Feed:
    def __init__(self, course: Course, device: torch.device) -> None:
        self._course, self._device, self._settings = course, device, course.settings.train
        data = course.episodes.data
        self._numbers = np.concatenate(list(data.members("train").values()))
        self._class_ends = np.array([images.stop for images in data.members("train").values()])
        fits = len(self._numbers) * 3 * data.image_size**2 <= RESIDENT_BYTES
        self._resident = (
            torch.from_numpy(data.images(self._numbers)).to(device) if fits and device.type != "cpu" else None
        )

    def inputs(self, number: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.images(number), self.classes(number), *self.roles(number)

    def images(self, number: int) -> Tensor:
        """An episode's images, class by class, augmented."""
        episodes, settings = self._course.episodes, self._settings
        numbers = episodes.draw(number).ravel()
        if self._resident is None:
            pixels = self._upload(episodes.data.images(numbers))
        else:
            pixels = self._resident.index_select(0, self._upload(np.searchsorted(self._numbers, numbers)))
        images, size = to_input(pixels), self._course.size_at(number)
        if not (settings.flip or settings.shift or size != images.shape[2]):
            return images
        rng = np.random.default_rng([episodes.spec.seed, number])
        views = draw_views(len(images), images.shape[2], settings.flip, settings.shift, rng)
        return resample(images, self._upload(views), size)

    def classes(self, number: int) -> Tensor:
        """The number of each of an episode's classes, among the training classes."""
        return self._upload(np.searchsorted(self._class_ends, self._course.episodes.draw(number)[:, 0], side="right"))

    def roles(self, number: int) -> tuple[Tensor, Tensor]:
        """A row for each rotation of support and query: the images' places as `line_up` orders them, and the labels."""
        episodes, rotations = self._course.episodes, self._course.rotations
        episode = episodes.draw(number)
        place_of = {image: place for place, image in enumerate(episode.flat)}
        turned = (np.roll(episode, turn * episode.shape[1] // rotations, 1) for turn in range(rotations))
        lines, labels = zip(*(line_up(each, episodes.spec.shot) for each in turned), strict=True)
        places = [[place_of[image] for image in line] for line in lines]
        return self._upload(np.array(places)), self._upload(np.array(labels))

    def _upload(self, array: NDArray[Any]) -> Tensor:
        return upload(array, self._device)


def draw_views(count: int, size: int, flip: bool, shift: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """[count, axis, (scale, offset)], where an image spans -1 to 1. Half are mirrored; shifts are whole pixels."""
    views = np.ones((count, 2, 2), np.float32)
    views[:, 0, 0] = np.where(flip & (rng.random(count) < 0.5), -1, 1)
    views[:, :, 1] = rng.integers(-shift, shift + 1, (count, 2)) * 2 / size
    return views


def resample(images: Tensor, views: Tensor, size: int) -> Tensor:
    """Each image's view, reflected at the edges, at `size` pixels a side."""
    centres = (2 * torch.arange(size, device=views.device) + 1) / size - 1
    across, down = (views[..., :1] * centres + views[..., 1:]).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(across[:, None], down[:, :, None]), dim=3)
    return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
