"""The image-level and adapting methods, each against an independent form of its definition."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import normalize

import fsbench
from fsbench import create_method
from fsbench.engine.trainer import Trainer
from fsbench.engine.training import train
from fsbench.records.folder import read_records
from tests import plain
from tests.helpers import QUICK, course, quick_run, random_episode

CPU = torch.device("cpu")


def features(*shape, way=3, shot=2, queries=4):
    return torch.randn(way, shot, *shape, dtype=torch.float64), torch.randn(queries, *shape, dtype=torch.float64)


def labels_of(support):
    return np.repeat(np.arange(len(support)), support.shape[1])


def shaken(label, **options):
    """In float64, with no weight at its special start."""
    method = create_method(label, **options).double()
    for part in method.parameters():
        part.data += 0.03 * torch.randn_like(part)
    return method


@pytest.mark.parametrize("shot", [1, 9])
def test_r2d2_is_ridge_regression_on_the_features_and_a_constant(shot):
    method = shaken("r2d2:backbone=conv4-8").eval()
    support, query = (part.detach() for part in random_episode(method, shot=shot, dtype=torch.float64))
    assert (query.shape[1], query[:, -1].tolist()) == (9, [1] * 4)
    fitted = Ridge(50, fit_intercept=False).fit(support.flatten(0, 1), np.eye(3)[labels_of(support)])
    expected = method.log_scale.exp() * torch.from_numpy(fitted.predict(query)) + method.bias
    torch.testing.assert_close(method.score(support, query), expected)


@pytest.mark.parametrize("depth", [6, 30])
def test_frn_is_the_error_of_ridge_regression_from_a_classs_descriptors(depth):
    method, (support, query) = shaken("frn"), features(5, depth)
    regulariser, scale, temperature = (part.exp().item() for part in method.parameters(recurse=False))

    def error(descriptors, image):
        fitted = Ridge(10 / depth * regulariser + 1e-6, fit_intercept=False).fit(descriptors.T, image.T)
        return ((scale * fitted.predict(descriptors.T).T - image) ** 2).sum(1).mean()

    expected = [
        [-error(each.flatten(0, 1).numpy(), image.numpy()) / temperature for each in support] for image in query
    ]
    np.testing.assert_allclose(method.score(support, query).detach(), expected)


def test_tpn_is_where_iterated_propagation_ends():
    support, query = features(7, queries=30)
    nodes = torch.cat([support.flatten(0, 1), query]).numpy()
    weights = np.exp(-((nodes[:, None] - nodes) ** 2).mean(2) / 2)
    near = weights >= np.sort(weights)[:, -20, None]
    weights *= near | near.T
    graph = weights / np.sqrt(np.outer(weights.sum(1), weights.sum(1)))
    spread = known = np.vstack([np.eye(3)[labels_of(support)], np.zeros((30, 3))])
    for _ in range(3000):
        spread = 0.99 * graph @ spread + known
    assert (weights == 0).any()
    np.testing.assert_allclose(create_method("tpn").score(support, query), spread[6:])


def test_matching_net_sums_a_softmax_over_cosines_by_class():
    support, query = features(7)
    attention = F.cosine_similarity(query[:, None], support.flatten(0, 1), dim=2).softmax(1)
    method, order = create_method("matchingnet"), [2, 0, 1]
    torch.testing.assert_close(method.score(support, query).exp(), attention.view(4, 3, 2).sum(2))
    torch.testing.assert_close(method.score(support[order], query), method.score(support, query)[:, order])


def test_matching_nets_full_context_trains_both_lstms():
    method = create_method("matchingnet:full_context=on:backbone=conv4-2")
    method.loss(*random_episode(method), torch.tensor([0, 1, 2, 0]), None).backward()
    assert all(part.grad.abs().sum() > 0 for part in method.context.parameters())


@pytest.mark.parametrize("way", [2, 4])
def test_the_probe_is_scikit_learns_logistic_regression(way):
    support, query = features(50, way=way)
    fitted = LogisticRegression(alpha=0.1, tol=1e-8).fit(normalize(support.flatten(0, 1)), labels_of(support))
    found = create_method("linear-probe", regulariser=0.1).score(support, query).softmax(1)
    np.testing.assert_allclose(found, fitted.predict_proba(normalize(query)), atol=2e-3)


def test_the_probe_is_told_each_images_training_class(tiny):
    trainer, names = Trainer(course(tiny, method="linear-probe"), CPU), list(tiny.members("train"))
    assert trainer.method.head[-1].out_features == len(names)
    for number in range(20):
        drawn = tiny.classes_of(trainer.course.episodes.draw(number)[:, -1])
        assert [names[place] for place in trainer.feed.classes(number)] == drawn


@pytest.mark.parametrize("training", [False, True])
def test_relation_net_scores_the_joined_maps(training):
    method, (support, query) = shaken("relationnet").train(training), features(64, 8, 8)
    torch.testing.assert_close(method.score(support, query), plain.relation_scores(method, support, query))


def test_gnn_is_the_dense_graph_network():
    method, (support, query) = shaken("gnn", way=3).eval(), features(128)
    torch.testing.assert_close(method.score(support, query), plain.gnn_scores(method, support, query))


@pytest.mark.parametrize("name", ["maml", "meta-sgd"])
def test_the_outer_gradient_is_the_finite_difference(name):
    method, labels = shaken(f"{name}:backbone=conv4-3", way=3), torch.tensor([0, 1, 2, 0])
    support, query = random_episode(method, size=32, dtype=torch.float64)
    parts, step = list(method.parameters()), 1e-7
    direction = [torch.randn_like(part) for part in parts]

    def slope(of):
        found = torch.autograd.grad(of.loss(support, query, labels, None), list(of.parameters()))
        return sum((gradient * each).sum() for gradient, each in zip(found, direction, strict=True)).item()

    def loss_at(distance):
        moved = copy.deepcopy(method)
        for part, each in zip(moved.parameters(), direction, strict=True):
            part.data += distance * each
        return moved.loss(support, query, labels, None).item()

    assert slope(method) == pytest.approx((loss_at(step) - loss_at(-step)) / (2 * step), rel=1e-4)
    if name == "maml":
        first_order = copy.deepcopy(method)
        first_order.first_order = True
        assert slope(first_order) != pytest.approx(slope(method), rel=1e-2)


def test_mamls_test_is_sgd_on_a_copy_and_leaves_the_model_as_it_was():
    method = shaken("maml:backbone=conv4-4", way=3).eval()
    support, query = random_episode(method, size=32, dtype=torch.float64)
    before, learner = copy.deepcopy(method.state_dict()), copy.deepcopy(method).train()
    optimiser = torch.optim.SGD(learner.parameters(), 0.01)
    for _ in range(10):
        optimiser.zero_grad()
        F.cross_entropy(learner(support.flatten(0, 1)), torch.from_numpy(labels_of(support))).backward()
        optimiser.step()
    learner(support.flatten(0, 1))
    torch.testing.assert_close(method.score(support, query), learner.eval()(query))
    torch.testing.assert_close(method.state_dict(), before, atol=0, rtol=0)


@pytest.mark.parametrize("move_head", [False, True])
def test_reptile_moves_toward_the_adapted_copy_by_a_falling_step(move_head):
    method = shaken("reptile:backbone=conv4-4", way=3, move_head=move_head)
    images, _ = random_episode(method, size=32, dtype=torch.float64)
    start, learner = copy.deepcopy(method), copy.deepcopy(method)
    optimiser = torch.optim.Adam(learner.parameters(), method.rate, betas=(0.0, 0.999))
    for _ in range(method.steps):
        optimiser.zero_grad()
        F.cross_entropy(learner(images.flatten(0, 1)), torch.from_numpy(labels_of(images))).backward()
        optimiser.step()
    method.training_step(fsbench.Lesson(images, torch.arange(3), [], None, progress=0.75))
    for name, part in method.named_parameters():
        share = 0.25 * (move_head or name.startswith("backbone"))
        torch.testing.assert_close(part, start.get_parameter(name).lerp(learner.get_parameter(name), share))


def test_every_kind_of_training_gets_the_same_images_and_its_record_says_how_it_differs(tmp_path):
    quick_run("dn4,maml,reptile,relationnet,linear-probe", shots=1, settings={"train.steps": 30, "train.way": 2}, way=3)
    trainings = {record.cell.method.label: record.cell.training for record in read_records([tmp_path / "runs"])}
    assert {training.images for training in trainings.values()} == {240}
    assert len({str(training.settings).partition("logit_factor")[0] for training in trainings.values()}) == 1
    remarks = {label: " ".join(training.remarks) for label, training in trainings.items()}
    assert all(words in remarks["maml"] for words in ["3-way", "without train.rotations", "4 episodes"])
    assert "own optimiser" in remarks["reptile"]
    assert "stored statistics" in remarks["relationnet"]
    assert trainings["maml"].curve[-1].step == 5


def test_a_step_of_several_episodes_descends_their_mean_loss(tiny):
    @fsbench.register("counting")
    class Counting(fsbench.Method):
        traits = fsbench.Traits(episodes_per_update=3)

        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def training_step(self, lesson):
            return self.weight * lesson.progress

    plan = course(tiny, method="counting", settings=QUICK | {"train.steps": 6, "val.episodes": 0})
    assert (plan.steps, train(plan, CPU)[0].weight.grad.item()) == (2, pytest.approx(4 / 6))


def test_matching_net_is_tested_at_the_scale_that_trained_it():
    method = fsbench.load(quick_run("matchingnet", shots=1, settings={"train.logit_factor": 1}).weights.item())
    support, query = (part.float() for part in features(7))
    attention = (30 * F.cosine_similarity(query[:, None], support.flatten(0, 1), dim=2)).softmax(1)
    torch.testing.assert_close(method.score(support, query).exp(), attention.view(4, 3, 2).sum(2))


def test_the_rate_halves_after_as_many_episodes_however_many_a_step_takes(tiny, monkeypatch):
    settings = {"train.steps": 16, "train.halve_every": 8, "train.one_shot_queries": 1, "val.episodes": 0}
    trainer, factors = Trainer(course(tiny, "paper", "meta-sgd", settings=settings), CPU), []
    monkeypatch.setattr(trainer.optimiser, "set_rates", factors.append)
    for number in range(trainer.course.steps):
        trainer.step(number)
    assert factors == [1, 1, 0.5, 0.5]
