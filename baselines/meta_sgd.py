from dataclasses import replace

import torch
from torch import Tensor, nn

import fsbench

from .adaptation import Adapting, Weights, check_positive


@fsbench.register("meta-sgd")
class MetaSGD(Adapting):
    """MAML with one inner step, whose size is learned for each weight."""

    source = "Li et al., 2017"
    fidelity = "specified"
    traits = replace(Adapting.traits, episodes_per_update=4)

    def __init__(self, way: int = 5, rate: float = 0.1) -> None:
        check_positive(rate=rate)
        super().__init__(way)
        self.rates = nn.ParameterList(torch.full_like(part, rate) for part in self.initial_weights().values())

    def adapt(self, images: Tensor, labels: Tensor) -> Weights:
        weights = self.initial_weights()
        _, gradients = self.slope(weights, images, labels, differentiable=self.training)
        return {name: weights[name] - rate * gradients[name] for name, rate in zip(weights, self.rates, strict=True)}
