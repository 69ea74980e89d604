"""Muon (Jordan et al., 2024): Nesterov momentum, with each layer's update made nearly orthogonal.

torch's own takes only matrices, and works in bfloat16, which many CPUs emulate at a tenth of the speed.
"""

import math

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
QUINTIC, ITERATIONS = (3.4445, -4.775, 2.0315), 5


class Muon(torch.optim.Optimizer):
    def __init__(self, filters: list[nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(filters, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for part in group["params"]:
            if part.grad is not None:
                momentum = (
                    self.state[part].setdefault("momentum", torch.zeros_like(part)).lerp_(part.grad, 1 - MOMENTUM)
                )
                update = _orthogonalised(part.grad.lerp(momentum, MOMENTUM).flatten(1))
                size = group["lr"] * math.sqrt(max(1, update.shape[0] / update.shape[1]))
                part.mul_(1 - group["lr"] * group["weight_decay"]).sub_(size * update.reshape(part.shape))


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors with values near 1, by a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.mT).mT
    linear, cubic, quintic = QUINTIC
    matrix = matrix / matrix.norm().clamp_min(1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.mT
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
