import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from fsbench.nn import Conv4, pooled_convolution, pooled_patches, unit_length
from tests import plain


@pytest.mark.parametrize("pools", [2, 4])
@pytest.mark.parametrize("training", [True, False])
def test_conv4_is_the_plain_network(pools, training):
    ours, images = Conv4(pools).double(), torch.randn(4, 3, 21, 18, dtype=torch.float64)
    for block in ours:
        nn.init.normal_(block.norm.weight)  # Negative scales too.
    ours(images)
    theirs = plain.copy_of(ours, pools)
    outputs = [network.train(training)(images) for network in (ours, theirs)]
    torch.testing.assert_close(*outputs)
    for output in outputs:
        output.square().sum().backward()
    torch.testing.assert_close([p.grad for p in ours.parameters()], [p.grad for p in theirs.parameters()])


def test_conv4_has_the_published_shape_and_start():
    local = Conv4(pools=2)
    assert sum(part.numel() for part in local.parameters()) == 112_832
    assert local(torch.zeros(2, 3, 84, 84)).shape == (2, 64, 21, 21)
    assert Conv4(pools=4)(torch.zeros(2, 3, 84, 84))[0].numel() == 1_600
    assert local[1].conv.weight.std().item() == pytest.approx(0.02, rel=0.05)
    assert local[1].norm.weight.mean().item() == pytest.approx(1, abs=0.02)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([16, 32, 64]))
@settings(max_examples=40)
def test_folded_pooling_equals_building_the_pooled_map(height, width, size):
    maps = torch.randn(2, 3, height, width, dtype=torch.float64).contiguous(memory_format=torch.channels_last)
    linear, convolution = nn.Linear(3 * 256, 5).double(), nn.Conv2d(3, 1, 3, padding=1).double()
    pooled = F.adaptive_avg_pool2d(maps, size)
    torch.testing.assert_close(pooled_patches(maps, size, 16, linear), linear(F.unfold(pooled, 16, stride=16).mT))
    torch.testing.assert_close(pooled_convolution(maps, size, convolution), convolution(pooled))


def test_unit_length_keeps_zero_and_nan():
    found = unit_length(torch.tensor([[3.0, 4.0], [0.0, 0.0], [torch.nan, 1.0]]))
    torch.testing.assert_close(found, torch.tensor([[0.6, 0.8], [0, 0], [torch.nan] * 2]), equal_nan=True)
