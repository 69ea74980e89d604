"""Count a method's correct answers, episode by episode."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fsbench.data.episodes import Episodes, EpisodeSpec, images_of, line_up
from fsbench.engine.batches import divide
from fsbench.engine.devices import seeded, true_float32
from fsbench.engine.features import FeatureBank
from fsbench.errors import JobError
from fsbench.method import Method

EPISODES_BETWEEN_READS = 50  # Reading scores waits for the GPU.


def evaluate(
    method: Method,
    sets: Sequence[Episodes],
    device: torch.device,
    *,
    ks: Sequence[int] = (),
    scratch: Path | None = None,
    advance: Callable[[int], None] = lambda _: None,
) -> list[NDArray[np.int64]]:
    """Correct counts [len(ks) or 1, episodes] for each set of episodes, all from one data set.

    `ks` is for a method that shares its search. Features beyond a fixed size go to a temporary file in `scratch`.
    """
    method.eval()
    with true_float32(), TemporaryFile(dir=scratch) as file:
        bank = FeatureBank(file, images_of(sets), device)
        bank.fill(method, sets[0].data, advance)
        return [_count_correct(method, episodes, bank, ks, device, advance) for episodes in sets]


def work_in(sets: Sequence[Episodes]) -> int:
    """The total that `evaluate` reports to `advance`."""
    return len(images_of(sets)) + sum(episodes.spec.count * _work_in_one(episodes.spec) for episodes in sets)


def scores_of(method: Method, support: Tensor, query: Tensor, ks: Sequence[int]) -> Tensor:
    """[len(ks) or 1, n, way]"""
    with torch.set_grad_enabled(method.traits.needs_test_gradients):
        return method.score_each_k(support, query, ks) if ks else method.score(support, query)[None]


def _count_correct(
    method: Method,
    episodes: Episodes,
    bank: FeatureBank,
    ks: Sequence[int],
    device: torch.device,
    advance: Callable[[int], None],
) -> NDArray[np.int64]:
    spec, counts = episodes.spec, []
    with seeded(spec.seed, device):  # For a method whose scoring is random.
        for first in range(0, spec.count, EPISODES_BETWEEN_READS):
            unread, labels = [], []
            for episode in episodes.drawn[first : first + EPISODES_BETWEEN_READS]:
                numbers, own_labels = line_up(episode, spec.shot)
                unread.append(scores_of(method, *divide(bank.take(numbers), spec.way, spec.shot), ks).detach().clone())
                labels.append(own_labels)
                advance(_work_in_one(spec))
            scores = torch.stack(unread, dim=1).cpu()
            if not scores.isfinite().all():
                raise JobError("its scores are not finite, so it has no accuracy. Check its weights and `score`.")
            counts.append((scores.argmax(3).numpy() == np.stack(labels)).sum(2))
    return np.concatenate(counts, axis=1)


def _work_in_one(spec: EpisodeSpec) -> int:
    """In embedded images: matching about ten pairs of images costs as much as embedding one."""
    return 1 + spec.way**2 * spec.shot * spec.queries // 10
