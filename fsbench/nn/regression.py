"""Fitting a support set in closed form."""

import torch
from torch import Tensor


def support_labels(support: Tensor) -> Tensor:
    """support [way, shot, ...] -> the labels of support.flatten(0, 1)."""
    way, shot = support.shape[:2]
    return torch.arange(way * shot, device=support.device) // shot


def one_hot_support(support: Tensor) -> Tensor:
    """support [way, shot, ...] -> the one-hot labels [way * shot, way]."""
    return torch.eye(len(support), dtype=support.dtype, device=support.device)[support_labels(support)]


def ridge(inputs: Tensor, targets: Tensor, regulariser: Tensor | float) -> Tensor:
    """The W [..., d, t] that minimises |inputs @ W - targets|² + regulariser * |W|², for inputs [..., n, d].

    It is solved in the dual where n is less than d.
    """

    def solve(gram: Tensor, right: Tensor) -> Tensor:
        identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
        solution: Tensor = torch.linalg.solve_ex(gram + regulariser * identity, right).result  # _ex never waits.
        return solution

    if inputs.shape[-2] < inputs.shape[-1]:
        return inputs.mT @ solve(inputs @ inputs.mT, targets)
    return solve(inputs.mT @ inputs, inputs.mT @ targets)
