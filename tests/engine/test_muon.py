import pytest
import torch
from torch import nn

from fsbench.engine.muon import Muon


@pytest.mark.parametrize("shape", [(64, 3, 3, 3), (16, 16, 3, 3)])
def test_it_takes_the_steps_of_torchs_muon(shape):
    start = torch.randn(shape)
    filters, matrix = nn.Parameter(start.clone()), nn.Parameter(start.flatten(1).clone())
    ours, theirs = Muon([filters], 0.05, 0.1), torch.optim.Muon([matrix], 0.05, 0.1, momentum=0.9)
    for _ in range(5):
        filters.grad = torch.randn(shape).contiguous(memory_format=torch.channels_last)
        matrix.grad = filters.grad.flatten(1)
        ours.step()
        theirs.step()
    assert (filters.flatten(1) - matrix).norm() < 0.02 * (filters - start).norm()  # Theirs rounds to bfloat16.
