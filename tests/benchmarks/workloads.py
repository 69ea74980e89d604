"""What is timed. A workload sets itself up, warms up, and returns one round of its work as a function."""

from itertools import count

import torch
import torch.nn.functional as F

from fsbench.data.catalog import open_dataset
from fsbench.data.episodes import Episodes, EpisodeSpec, line_up
from fsbench.engine.batches import to_input
from fsbench.engine.course import plan_course
from fsbench.engine.devices import true_float32
from fsbench.engine.evaluation import evaluate
from fsbench.engine.optimiser import Optimiser
from fsbench.engine.timing import Stopwatch
from fsbench.engine.trainer import Trainer
from fsbench.nn import nearest
from fsbench.options import parse_method
from fsbench.protocols import load_protocol
from fsbench.registry import MethodSpec
from tests import plain


def training(method, dataset, device, way, shot, queries, steps):
    trainer, numbers = Trainer(_course(method, dataset, way, shot, queries), torch.device(device)), count()
    return _warmed_up(lambda: [trainer.step(next(numbers)) for _ in range(steps)], device)


def plain_training(method, dataset, device, way, shot, queries, steps):
    model, episodes, numbers = _plain(method, device), _course(method, dataset, way, shot, queries).episodes, count()
    optimiser = torch.optim.Adam(model.parameters())

    def step():
        optimiser.zero_grad()
        F.cross_entropy(*_plain_scores(model, episodes, next(numbers), device)).backward()
        optimiser.step()

    return _warmed_up(lambda: [step() for _ in range(steps)], device)


def testing(method, dataset, device, way, shot, queries, ks, episodes):
    """A whole test, with its episodes drawn and its images embedded."""
    model = _spec(method).build().to(device)

    def run(episodes=episodes):
        evaluate(model, [_episodes(dataset, way, shot, queries, episodes)], torch.device(device), ks=ks)

    run(episodes=1)
    return run


def plain_testing(method, dataset, device, way, shot, queries, ks, episodes):
    """One episode, at each k: the plain test shares nothing, so one stands for all."""
    models = [_plain(each, device).eval() for each in [f"{method}:k={k}" for k in ks] or [method]]
    drawn, numbers = _episodes(dataset, way, shot, queries, episodes), count()

    @torch.no_grad()
    @true_float32()
    def run():
        number = next(numbers)
        return [_plain_scores(model, drawn, number, device)[0].argmax(1).cpu() for model in models]

    return _warmed_up(run, device)


def fast_costs(method, dataset, device):
    """`reproduce`'s estimates from timed steps and episodes: minutes to train, and seconds to test at each shot."""
    data, protocol = open_dataset(dataset), load_protocol("fast", {"val.episodes": 0})
    spec, watch = MethodSpec.shaped(method, {}, shot=5), Stopwatch(torch.device(device))
    tests = (Episodes.of_test(data, protocol.settings.test, 5, shot) for shot in (1, 5))
    minutes = watch.training(plan_course(spec, data, protocol, 0, 5, 5), done=0) / 60
    return minutes, *(watch.tests(spec, [test], [spec.k]) for test in tests)


def second_order_step(dataset, device, on_plain_backbone=False):
    """MAML's update under `fast`, at the full size."""
    course = plan_course(_spec("maml"), open_dataset(dataset), load_protocol("fast", {}), 0, 5, 1)
    trainer = Trainer(course, torch.device(device))
    if on_plain_backbone:
        trainer.method.backbone = plain.copy_of(trainer.method.backbone, pools=4).to(device)
        trainer.optimiser, trainer._replay = Optimiser(trainer.method, course.settings.train), None
    return _warmed_up(lambda: trainer.step(course.steps - 1), device)


def plain_second_order_step(dataset, device):
    return second_order_step(dataset, device, on_plain_backbone=True)


def search(device, queries, classes, size, depth, k):
    query, support = torch.randn(queries, depth, device=device), torch.randn(classes, size, depth, device=device)
    return _warmed_up(lambda: nearest(query, support, k), device)


def matrix_product(device, queries, classes, size, depth, k):
    """A square product of as many operations as the search."""
    side = round((queries * classes * size * depth) ** (1 / 3))
    matrix, out = torch.randn(side, side, device=device), torch.empty(side, side, device=device)
    return _warmed_up(lambda: torch.matmul(matrix, matrix, out=out), device)


def _warmed_up(work, device):
    def run():
        work()
        if device == "cuda":
            torch.cuda.synchronize()

    run()
    return run


def _spec(method):
    return MethodSpec.of(*parse_method(method))


def _plain(method, device):
    return plain.Method(_spec(method).entry.name, _spec(method).build()).to(device)


def _course(method, dataset, way, shot, queries):
    settings = {"train.way": way, "train.queries": queries, "train.one_shot_queries": queries, "val.episodes": 0}
    return plan_course(_spec(method), open_dataset(dataset), load_protocol("paper", settings), 0, way, shot)


def _episodes(dataset, way, shot, queries, episodes):
    spec = EpisodeSpec(split="test", way=way, shot=shot, queries=queries, count=episodes, seed=0)
    return Episodes(open_dataset(dataset), spec)


def _plain_scores(model, episodes, number, device):
    spec = episodes.spec
    numbers, labels = line_up(episodes.draw(number), spec.shot)
    images = to_input(torch.from_numpy(episodes.data.images(numbers)).to(device))
    return model(images, spec.way, spec.shot), torch.from_numpy(labels).to(device)
