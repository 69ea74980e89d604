"""One side of a benchmark, run in a process of its own: python -m tests.benchmarks.workloads SIDE WORK SHOT DATASET

Prints the seconds that a training step, or a whole 600-episode test, takes.
"""

import statistics
import sys
import time

import torch
import torch.nn.functional as F

import fsbench
from fsbench.data.catalog import open_dataset
from fsbench.data.episodes import Episodes, EpisodeSpec
from fsbench.engine.batches import line_up, to_input
from fsbench.engine.course import plan_course
from fsbench.engine.evaluation import evaluate
from fsbench.engine.training import Trainer
from fsbench.protocols import load_protocol
from fsbench.registry import MethodSpec
from tests import plain

CPU, WAY, K, TEST_EPISODES = torch.device("cpu"), 5, 3, 600


def median_seconds(step):
    times = []
    for number in range(12):
        start = time.perf_counter()
        step(number)
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def plain_scores(backbone, episodes, number):
    numbers, labels = line_up(episodes.draw(number), episodes.spec.shot)
    return plain.dn4_scores(backbone, to_input(episodes.data.images(numbers), CPU), WAY, episodes.spec.shot, K), labels


def train(side, shot, data):
    course = plan_course(MethodSpec.of("dn4", {"k": K}), data, load_protocol("paper", {}), 0, WAY, shot)
    if side == "fsbench":
        return median_seconds(Trainer(course, CPU).step)
    backbone = plain.conv4()
    optimiser = torch.optim.Adam(backbone.parameters())

    def step(number):
        optimiser.zero_grad()
        F.cross_entropy(*plain_scores(backbone, course.episodes, number)).backward()
        optimiser.step()

    return median_seconds(step)


@torch.no_grad()
def test(side, shot, data):
    episodes = Episodes(data, EpisodeSpec(split="test", way=WAY, shot=shot, queries=15, count=TEST_EPISODES, seed=0))
    if side == "fsbench":
        start = time.perf_counter()
        evaluate(fsbench.create_method("dn4", k=K), [episodes], CPU)
        return time.perf_counter() - start
    backbone = plain.conv4().eval()
    # The plain test shares nothing between episodes, so a few stand for all.
    return TEST_EPISODES * median_seconds(lambda number: plain_scores(backbone, episodes, number))


if __name__ == "__main__":
    side, work, shot, dataset = sys.argv[1:]
    print({"train": train, "test": test}[work](side, int(shot), open_dataset(dataset)))
