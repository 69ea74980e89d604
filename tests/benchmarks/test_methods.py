"""Training steps and tests beside their plain forms, through Python."""

import pytest

from fsbench.registry import entries
from tests.benchmarks import workloads
from tests.helpers import python

# (training, test) ratios on a CPU, by method and shot.
TARGETS = {
    ("dn4:k=3", 1): (4, 10),
    ("dn4:k=3", 5): (5, 7),
    **{(f"{name}:k=3", 5): (4, 4) for name in ("bdla", "dlda", "madn4", "ldca")},
    ("protonet", 5): (2, 20),
}
GPU_TARGET = 5
# method, pixels, way, shot, queries
OTHER_SHAPES = {
    "20-way": ("dn4:k=3", 84, 20, 1, 4),
    "10-shot": ("dn4:k=3", 84, 5, 10, 4),
    "28-pixels": ("dn4:k=3", 28, 5, 5, 10),
    "224-pixels": ("dn4:k=3", 224, 3, 1, 2),
    "128-channels": ("ldca:k=3:channels=128", 84, 5, 1, 10),
}


@pytest.fixture
def on_gpu(request):
    return request.config.option.device == "cuda"


@pytest.fixture
def train(compare, dataset, on_gpu):
    def run(method, size, way, shot, queries, target=None):
        shape = {"way": way, "shot": shot, "queries": queries, "steps": 10 if on_gpu else 1}
        compare(
            workloads.training, workloads.plain_training, target=target, method=method, dataset=dataset(size), **shape
        )

    return run


@pytest.fixture
def evaluate(compare, dataset, request):
    episodes = request.config.option.episodes

    def run(method, size, way, shot, queries, target=None, ks=()):
        shape = {"method": method, "dataset": dataset(size), "way": way, "shot": shot, "queries": queries, "ks": ks}
        compare(
            workloads.testing,
            workloads.plain_testing,
            target=target,
            rounds=1,
            scale=episodes,
            episodes=episodes,
            **shape,
        )

    return run


@pytest.mark.parametrize(("method", "shot"), TARGETS)
def test_training(train, method, shot, on_gpu):
    train(method, 84, 5, shot, 15 if shot == 1 else 10, GPU_TARGET if on_gpu else TARGETS[method, shot][0])


@pytest.mark.parametrize(("method", "shot"), TARGETS)
def test_testing(evaluate, method, shot, on_gpu):
    evaluate(method, 84, 5, shot, 15, GPU_TARGET if on_gpu else TARGETS[method, shot][1])


def test_k_sweep(evaluate):
    evaluate("dn4", 84, 5, 5, 15, target=20, ks=[1, 3, 5, 7])


@pytest.mark.parametrize("shape", OTHER_SHAPES)
def test_training_at(train, shape):
    train(*OTHER_SHAPES[shape])


@pytest.mark.parametrize("shape", OTHER_SHAPES)
def test_testing_at(evaluate, shape):
    evaluate(*OTHER_SHAPES[shape])


@pytest.mark.parametrize("k", [1, 3, 7])
def test_kernel_against_a_matrix_product(compare, k):
    shape = {"queries": 75 * 441, "classes": 5, "size": 5 * 441, "depth": 64, "k": k}
    compare(workloads.search, workloads.matrix_product, target=0.75 if k <= 3 else None, rounds=9, **shape)


@pytest.mark.parametrize("method", sorted(entries()))
def test_cost_under_fast(benchmark, report, dataset, request, method):
    code = "import sys; from tests.benchmarks.workloads import fast_costs; print(*fast_costs(*sys.argv[1:]))"
    arguments = [code, method, dataset(84), request.config.option.device]
    environment = {"THP_MEM_ALLOC_ENABLE": "1", "PYTHONPATH": str(request.config.rootpath)}
    minutes, *tests = map(float, benchmark.pedantic(python, arguments, environment).split())
    report(minutes, "min", detail="tests of {:.0f} s at 1-shot and {:.0f} s at 5-shot".format(*tests))


def test_second_order_step(compare, dataset):
    compare(workloads.second_order_step, workloads.plain_second_order_step, rounds=3, dataset=dataset(84))
