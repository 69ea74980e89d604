"""Seeded episodes. Episode i depends only on the data set, the split, the shape, the seed and i."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fsbench.data.identity import SPLIT_WORDS, SPLITS, Split
from fsbench.data.store import Dataset
from fsbench.errors import UsageError, some
from fsbench.protocols.schema import TestSettings
from fsbench.storage import Model, digest


class EpisodeSpec(Model):
    split: Split
    way: int
    shot: int
    queries: int
    count: int
    seed: int


@dataclass(frozen=True)
class Episodes:
    data: Dataset
    spec: EpisodeSpec

    @classmethod
    def of_test(cls, data: Dataset, test: TestSettings, way: int, shot: int) -> Self:
        spec = EpisodeSpec(
            split=test.split, way=way, shot=shot, queries=test.queries, count=test.episodes, seed=test.seed
        )
        episodes = cls(data, spec)
        episodes.check("Lower --way.", "Add images, lower --shots, or --set test.queries=N.")
        return episodes

    def check(self, mend_classes: str, mend_images: str) -> None:
        """Refuse episodes that the data cannot fill, and say how to mend that."""
        spec, classes = self.spec, self.data.members(self.spec.split)
        subject, kind = self.data.info.title, SPLIT_WORDS[spec.split]
        if len(classes) < spec.way:
            raise UsageError(f"{subject} has {len(classes)} {kind} classes, and {spec.way} are needed. {mend_classes}")
        needed = spec.shot + spec.queries
        if small := [f"{name} ({len(images)})" for name, images in classes.items() if len(images) < needed]:
            raise UsageError(
                f"{spec.shot}-shot episodes with {spec.queries} queries need {needed} images a class, "
                f"but these {kind} classes of {subject} have fewer: {some(small)}. {mend_images}"
            )

    def draw(self, number: int) -> NDArray[np.int64]:
        """Image numbers [way, shot + queries]: each class's support images, then its queries."""
        spec = self.spec
        # Raw bits, because NumPy keeps those the same in every release, unlike its shuffles.
        bits = np.random.PCG64([spec.seed, SPLITS.index(spec.split), spec.way, spec.shot, spec.queries, number])

        def choose(count: int, among: int) -> NDArray[np.int64]:
            return bits.random_raw(among).argsort()[:count]

        classes = (self._classes[place] for place in choose(spec.way, len(self._classes)))
        return np.stack([images.start + choose(spec.shot + spec.queries, len(images)) for images in classes])

    @cached_property
    def drawn(self) -> NDArray[np.int64]:
        """Every episode [count, way, shot + queries]."""
        return np.stack([self.draw(number) for number in range(self.spec.count)])

    @cached_property
    def digest(self) -> str:
        return digest(self.data.info.identity.pixels, self.drawn.tolist())

    @cached_property
    def _classes(self) -> list[range]:
        return list(self.data.members(self.spec.split).values())


def line_up(episode: NDArray[np.int64], shot: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Image numbers [way, shot + queries] -> the support images by class and then the queries, and the queries' labels.

    The queries are shuffled, or their places would tell a method their classes.
    """
    queries = episode[:, shot:]
    order = np.random.PCG64(queries.ravel().tolist()).random_raw(queries.size).argsort()
    numbers = np.concatenate([episode[:, :shot].ravel(), queries.ravel()[order]])
    return numbers, order // queries.shape[1]


def images_of(sets: Sequence[Episodes]) -> NDArray[np.int64]:
    """The numbers of all their images, sorted."""
    return np.unique(np.concatenate([episodes.drawn.ravel() for episodes in sets]))
