import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from fsbench.nn import Conv4
from fsbench.nn.convolution import stem_convolution, stem_statistics, winograd_convolution
from tests import plain

sides, widths, seeds = st.integers(2, 23), st.sampled_from([32, 64, 96]), st.integers(0, 1000)


def assert_near(found, expected, tolerance=1e-4):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max()


def with_gradients(output, inputs):
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    return [output, *torch.autograd.grad(output, inputs, upstream)]


@given(st.integers(1, 30), widths, widths, sides, sides, seeds)
@settings(max_examples=40)
def test_winograd_is_conv2d(count, inputs, outputs, height, width, seed):
    torch.manual_seed(seed)
    parts = (
        torch.randn(count, inputs, height, width).requires_grad_(),
        torch.randn(outputs, inputs, 3, 3).requires_grad_(),
    )
    assert_near(with_gradients(winograd_convolution(*parts), parts), with_gradients(F.conv2d(*parts, padding=1), parts))


@given(st.integers(1, 4), widths, sides, sides, seeds)
@settings(max_examples=40)
def test_the_stem_is_conv2d_and_a_pool_with_ties_broken_alike(count, outputs, height, width, seed):
    torch.manual_seed(seed)
    images = torch.randint(-1, 2, (count, 3, height, width)).float()
    parts = [torch.randint(-2, 3, shape).float().requires_grad_() for shape in [(outputs, 3, 3, 3), (outputs,)]]
    expected = F.max_pool2d(F.conv2d(images, *parts, padding=1), 2)
    assert_near(with_gradients(stem_convolution(images, *parts), parts), with_gradients(expected, parts))


def test_the_stems_statistics_hold_for_edge_filters_on_bright_smooth_images():
    images = F.interpolate(0.8 + 0.1 * torch.rand(16, 3, 10, 10), 84, mode="bilinear")
    filters = torch.randn(32, 3, 3, 3)
    filters -= filters.mean((1, 2, 3), keepdim=True)
    variance, mean = torch.var_mean(F.conv2d(images.double(), filters.double(), padding=1), (0, 2, 3), correction=0)
    torch.testing.assert_close(stem_statistics(images, filters), (mean.float(), variance.float()), rtol=1e-3, atol=1e-5)


@pytest.fixture(params=["batch statistics", "frozen", "cumulative"])
def networks(request):
    ours = Conv4(pools=2)
    for block in ours:
        nn.init.normal_(block.norm.weight)
    ours(torch.randn(4, 3, 12, 12))
    theirs = plain.copy_of(ours)
    for layer in (*ours.modules(), *theirs.modules()):
        if isinstance(layer, nn.BatchNorm2d):
            layer.train(request.param != "frozen")
            layer.momentum = None if request.param == "cumulative" else 0.1
    return ours, theirs


def test_training_in_float32_is_the_plain_network(networks):
    images = torch.rand(3, 3, 13, 10)
    assert_near(*(with_gradients(each(images), list(each.parameters())) for each in networks), tolerance=1e-3)
    assert_near(*(list(each.buffers()) for each in networks))


def test_second_derivatives_are_the_plain_networks(networks):
    images, target = torch.rand(3, 3, 8, 8), torch.randn(3, 64, 2, 2)

    def curvature(network):
        parts = list(network.parameters())
        slopes = torch.autograd.grad(F.mse_loss(network(images), target), parts, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), parts)

    assert_near(*map(curvature, networks), tolerance=1e-3)


def test_gradients_of_the_images_and_torch_func_work(networks):
    images = torch.rand(3, 3, 8, 8, requires_grad=True)
    assert_near(*(with_gradients(each(images), images) for each in networks), tolerance=1e-3)
    for network in networks:
        torch.func.replace_all_batch_norm_modules_(network)
    slopes = (torch.func.grad(lambda x, network=each: network(x).square().sum())(images) for each in networks)
    assert_near(*slopes, tolerance=1e-3)


def test_training_gives_the_same_bits_on_any_number_of_threads():
    maps, filters = torch.randn(9, 32, 20, 20), torch.randn(32, 32, 3, 3, requires_grad=True)
    before, found = torch.get_num_threads(), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        found.append(with_gradients(winograd_convolution(maps, filters), filters))
    torch.set_num_threads(before)
    assert_near(*found, tolerance=0)


@pytest.mark.parametrize("corner", range(4))
def test_the_stems_pool_keeps_a_nan(corner):
    images = torch.zeros(1, 3, 6, 6)
    images[0, 0, 1 + 3 * (corner // 2), 1 + 3 * (corner % 2)] = torch.nan
    assert stem_convolution(images, torch.ones(32, 3, 3, 3), torch.zeros(32))[0, :, 1, 1].isnan().all()
