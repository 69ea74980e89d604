"""Each method against its definition, written out the slow way."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import fsbench
from fsbench import create_method
from fsbench.engine.batches import to_input
from tests import plain
from tests.helpers import quick_run, random_episode


def unit_episode(way=3, shot=2, queries=4):
    features = F.normalize(torch.rand(way * shot + queries, 9, 6, dtype=torch.float64) - 0.3, dim=2)
    return features[: way * shot].unflatten(0, (way, shot)), features[way * shot :]


def scores(method):
    return method.eval().score(*random_episode(method, dtype=torch.float64))


def test_protonet_is_minus_the_squared_distance_to_the_mean():
    support, query = torch.tensor([[[0.0, 0], [2, 0]], [[0, 3], [0, 5]]]), torch.tensor([[1.0, 1]])
    assert create_method("protonet").score(support, query).tolist() == [[-1, -10]]


@pytest.mark.parametrize(
    "label",
    [
        *(
            "protonet",
            "dn4:k=3",
            "bdla:k=2:forward_share=0.3",
            "dlda:k=2:max_weight=2",
            "madn4:k=2",
            "ldca",
            "ldca:pool=16",
        ),
        *("ldca:pool=32:channels=128", "ldca:gate_scales=local", "ldca:gate_from=map:mlp=2048"),
    ],
)
def test_it_is_the_plain_form_in_values_and_gradients(label):
    ours, images = create_method(label).double(), torch.rand(10, 3, 28, 28, dtype=torch.float64)
    for part in ours.parameters():
        part.data += 0.05 * torch.randn_like(part)  # Some start at zero.
    theirs = plain.Method(label.partition(":")[0], ours)
    features = ours.embed(images)
    found, expected = ours.score(features[:6].unflatten(0, (3, 2)), features[6:]), theirs(images, way=3, shot=2)
    torch.testing.assert_close(found, expected)
    others = [part for name, part in ours.named_parameters() if not name.startswith("backbone.")]
    slopes = (
        torch.autograd.grad(each.diagonal().sum(), [*owner.backbone.parameters(), *others])
        for each, owner in [(found, ours), (expected, theirs)]
    )
    torch.testing.assert_close(*slopes)


def test_dn4_gives_the_authors_scores_with_their_weights(reference):
    method, episode = fsbench.load(reference / "oracle/dn4-5shot.pth.tar"), np.load(reference / "oracle/episode.npz")
    support, query = (
        method.embed(to_input(torch.from_numpy(episode[part]).view(-1, 84, 84, 3))) for part in ("support", "query")
    )
    found = method.score(support.unflatten(0, (5, 5)), query).detach().numpy()
    np.testing.assert_allclose(found, episode["scores"], rtol=1e-5)
    np.testing.assert_array_equal(found.argmax(1), episode["scores"].argmax(1))


def test_the_logit_is_the_score_or_the_scaled_mean_similarity():
    method, (support, query), labels = create_method("dn4", k=2), unit_episode(), torch.tensor([0, 1, 2, 0])
    cosines = plain.nearest(query, support.flatten(1, 2), 2)
    for scale, logits in [(None, cosines.sum((1, 3))), (30, 30 * cosines.mean((1, 3)))]:
        torch.testing.assert_close(method.loss(support, query, labels, scale), F.cross_entropy(logits, labels))


def test_protonets_logit_is_the_score_or_the_scaled_mean_square():
    support, query = torch.tensor([[[0.0, 0]], [[0, 3]]]), torch.tensor([[1.0, 1]])
    for scale, logits in [(None, [-2.0, -5]), (4, [-4.0, -10])]:
        loss = create_method("protonet").loss(support, query, torch.tensor([1]), scale)
        torch.testing.assert_close(loss, -torch.tensor(logits).log_softmax(0)[1])


def test_bdla_is_symmetric_at_one_shot():
    method, (_, images) = create_method("bdla", k=3), unit_episode()
    pairs = method.score(images[:, None], images)
    torch.testing.assert_close(pairs, pairs.T)


@pytest.mark.parametrize("variant", ["bdla:forward_share=1", "dlda:max_weight=1:temperature=1e12"])
def test_without_its_addition_it_is_dn4(variant):
    episode = unit_episode()
    torch.testing.assert_close(create_method(variant, k=3).score(*episode), create_method("dn4", k=3).score(*episode))


@pytest.mark.parametrize("shot", [1, 2])
def test_dlda_weighs_by_typicality_and_nearness(shot):
    support, query = unit_episode(shot=shot)
    classes, k = support.flatten(1, 2), 2
    weights = torch.empty(classes.shape[:2], dtype=torch.float64)
    for c, s in np.ndindex(*weights.shape):
        own = classes[c, torch.arange(classes.shape[1]) != s]
        others = classes[torch.arange(len(classes)) != c].flatten(0, 1)
        intra, inter = ((pool @ classes[c, s]).topk(k).values.mean() for pool in (own, others))
        weights[c, s] = (intra / inter).clamp(0.5, 2)
    weights /= weights.mean(1, keepdim=True)
    expected = torch.zeros(len(query), len(classes), dtype=torch.float64)
    for n, c, i in np.ndindex(*expected.shape, query.shape[1]):
        cosines, places = (classes[c] @ query[n, i]).topk(k)
        expected[n, c] += (k * (cosines / 0.1).softmax(0) * weights[c, places] * cosines).sum()
    torch.testing.assert_close(create_method("dlda", k=k, max_weight=2).score(support, query), expected)


@pytest.mark.parametrize(("block", "gate"), list(itertools.product(range(4), ["channel", "spatial"])))
def test_each_madn4_gate_changes_the_scores(block, gate):
    method = create_method("madn4").double()
    for _ in range(30):
        random_episode(method, dtype=torch.float64)
    before = scores(method)
    for part in getattr(method.attention[block], gate).parameters():
        part.data += torch.randn_like(part)
    assert (scores(method) - before).abs().max() > 1e-4


@pytest.mark.parametrize("channels", [64, 128])
def test_ldca_gives_a_descriptor_a_position(channels):
    assert create_method("ldca", channels=channels).embed(torch.rand(2, 3, 84, 84)).shape == (2, 441, channels)


def test_ldca_has_sixteen_tokens_and_eight_pre_norm_blocks():
    context = create_method("ldca").context
    assert torch.equal(context.positions, torch.zeros(16, 128))
    assert [(block.norm_first, block.self_attn.num_heads) for block in context.transformer[:-1]] == [(True, 8)] * 8


@pytest.mark.parametrize("steps", [0, 40])
def test_ldca_context_changes_the_scores(steps):
    method = fsbench.load(quick_run("ldca", shots=1, settings={"train.steps": steps}).weights.item()).double()
    with_context = scores(method)
    method.context = None
    assert (scores(method) - with_context).abs().max() > 1e-2


@pytest.mark.parametrize("seed", range(6))
def test_ldca_gate_survives_adam_without_warm_up(seed, tiny):
    weights = quick_run("ldca", shots=1, seeds=seed, protocol="paper", settings={"train.steps": 6, "val.episodes": 0})
    method = fsbench.load(weights.weights.item()).train()
    maps = method.backbone(to_input(torch.from_numpy(tiny.images(np.arange(0, 800, 40)))))
    assert (method.gate_map(maps) > 0).float().mean() > 0.9


def test_ldca_without_context_is_dn4():
    control, dn4 = create_method("ldca:context=off").double(), create_method("dn4").double()
    dn4.load_state_dict(control.state_dict())
    assert torch.equal(scores(control), scores(dn4))
