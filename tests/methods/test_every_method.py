"""The checks that each registered method's declaration calls for."""

import pytest
import torch

import fsbench
from fsbench.engine.course import plan_course
from fsbench.engine.training import train
from fsbench.nn.descriptors import sampling
from fsbench.protocols import load_protocol
from fsbench.registry import MethodSpec, entries
from tests.helpers import QUICK, quick_run, random_episode

NAMES = sorted(entries())


def declaring(condition):
    return pytest.mark.parametrize("name", [name for name in NAMES if condition(entries()[name].cls)])


every_method = declaring(lambda cls: True)


def warmed_up(name):
    """In float64, with real BatchNorm statistics."""
    method = fsbench.create_method(name).double()
    for _ in range(20):
        random_episode(method, dtype=torch.float64)
    return method.eval()


@every_method
def test_it_names_its_source_and_fidelity(name):
    cls = entries()[name].cls
    assert cls.source
    assert cls.fidelity in {"verified", "specified", "reconstructed"}


@every_method
def test_it_learns(name):
    def accuracy(steps):
        settings = {"train.steps": steps, "train.way": 12, "train.shift": 1, "test.episodes": 60, "test.split": "val"}
        return quick_run(name, shots=5, settings=settings).accuracy.item()

    assert accuracy(120) > accuracy(0) + 15


@declaring(lambda cls: not cls.traits.transductive)
def test_a_query_does_not_depend_on_the_others(name):
    method, images = warmed_up(name), torch.rand(5, 3, 20, 20, dtype=torch.float64)
    support, _ = random_episode(method, dtype=torch.float64)
    alone = torch.cat([method.score(support, method.embed(image[None])) for image in images])
    torch.testing.assert_close(method.score(support, method.embed(images)), alone, atol=1e-9, rtol=0)


@declaring(lambda cls: cls.traits.ignores_class_order)
def test_permuting_the_classes_permutes_the_scores(name):
    method, order = warmed_up(name), [2, 0, 1]
    support, query = random_episode(method, dtype=torch.float64)
    scores = method.score(support, query)
    assert scores.std(1).min() > 1e-6
    torch.testing.assert_close(method.score(support[order], query), scores[:, order], atol=1e-9, rtol=0)


@declaring(lambda cls: issubclass(cls, fsbench.LocalDescriptorMethod))
def test_a_shared_search_gives_each_ks_own_scores(name):
    method = warmed_up(name).float()
    support, query = random_episode(method)
    assert method.shares_search
    separate = [fsbench.create_method(name, k=k).score(support, query) for k in (1, 3, 7)]
    torch.testing.assert_close(method.score_each_k(support, query, [1, 3, 7]), torch.stack(separate))


@declaring(lambda cls: issubclass(cls, fsbench.LocalDescriptorMethod))
def test_sampled_descriptors_estimate_the_score_without_bias(name):
    method = warmed_up(name).float()
    support, query = (part.detach() for part in random_episode(method))
    with sampling(6):
        estimates = torch.stack([method.score(support, query) for _ in range(400)])
    errors = (estimates.mean(0) - method.score(support, query)) / (estimates.std(0) / 20)
    assert estimates.std(0).min() > 1e-3
    assert errors.abs().max() < 4.5


@every_method
def test_the_same_seed_gives_the_same_weights_and_saving_changes_nothing(name, tiny):
    course = plan_course(MethodSpec.of(name, {}), tiny, load_protocol("smoke", QUICK), seed=0, way=5, shot=1)
    trained = train(course, torch.device("cpu"))[0].eval()
    loaded = fsbench.load(quick_run(name, shots=1).weights.item())
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict(), atol=0, rtol=0)
    assert torch.equal(loaded.score(*random_episode(loaded)), trained.score(*random_episode(trained)))


@every_method
def test_nan_in_an_image_gives_nan_scores(name):
    method, images = warmed_up(name).float(), torch.rand(2, 3, 20, 20)
    images[0, 1, 7, 7] = torch.nan
    scores = method.score(random_episode(method)[0], method.embed(images))
    assert scores.isnan().tolist() == [[True] * 3, [False] * 3]
