"""About how long work will take on this machine, from timing a little of it."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch

from fsbench.data.episodes import Episodes, images_of
from fsbench.engine.batches import divide
from fsbench.engine.course import Course
from fsbench.engine.devices import seeded, true_float32
from fsbench.engine.evaluation import scores_of
from fsbench.engine.trainer import Trainer
from fsbench.registry import MethodSpec

IMAGES = 16
SECONDS_OF_TIMING = 0.05


@dataclass
class Stopwatch:
    """Times each shape of work once, whatever the data set or the seed."""

    device: torch.device
    _seconds: dict[Any, Any] = field(default_factory=dict)

    def training(self, course: Course, done: int) -> float:
        spec, total = course.episodes.spec, 0.0
        sizes = {step: course.pixels_at(step) for step in range(done, course.steps)}
        for size, steps in Counter(sizes.values()).items():
            shape = "step", course.method.label, size, spec.way, spec.shot, spec.queries
            if shape not in self._seconds:
                number = next(step for step in sizes if sizes[step] == size)
                self._seconds[shape] = self._time_step(course, number)
            total += steps * self._seconds[shape]
        rounds = math.ceil(min(course.settings.val.rounds, course.steps) * (1 - done / max(1, course.steps)))
        return total + rounds * self.tests(course.method, course.validation, [course.method.k])

    def tests(self, method: MethodSpec, sets: Sequence[Episodes], ks: Sequence[int | None]) -> float:
        total = 0.0
        for _, group in groupby(sets, lambda episodes: episodes.data):
            shared = list(group)
            costs = [self._test_costs(method, episodes, ks) for episodes in shared]
            total += len(images_of(shared)) * costs[0][0]
            total += sum(episodes.spec.count * cost[1] for episodes, cost in zip(shared, costs, strict=True))
        return total

    def _time_step(self, course: Course, number: int) -> float:
        with seeded(0, self.device), torch.enable_grad():
            trainer = Trainer(course, self.device)
            return _fastest(lambda: trainer.step(number))

    def _test_costs(self, spec: MethodSpec, episodes: Episodes, ks: Sequence[int | None]) -> tuple[float, float]:
        """Seconds to embed an image, and to score an episode, for all the ks."""
        size, way, shot = episodes.data.image_size, episodes.spec.way, episodes.spec.shot
        count = way * (shot + episodes.spec.queries)
        shape = "test", spec.label, size, way, shot, count, tuple(ks)
        if shape not in self._seconds:
            with seeded(0, self.device), true_float32(), torch.no_grad():
                method, images = spec.build().to(self.device).eval(), torch.rand(IMAGES, 3, size, size).to(self.device)
                support, query = divide(method.embed(images)[torch.arange(count) % IMAGES], way, shot)
                at_once = [k for k in ks if k] if method.shares_search else []
                passes = 1 if at_once else len(ks)
                self._seconds[shape] = (
                    passes * _fastest(lambda: method.embed(images)) / IMAGES,
                    passes * _fastest(lambda: scores_of(method, support, query, at_once)),
                )
        costs: tuple[float, float] = self._seconds[shape]
        return costs


def _fastest(work: Callable[[], torch.Tensor]) -> float:
    """Of at least two tries, since the first may compile or allocate."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < SECONDS_OF_TIMING:
        start = time.perf_counter()
        work().cpu()
        times.append(time.perf_counter() - start)
    return min(times)
