from dataclasses import replace

from torch import Tensor

import fsbench

from .adaptation import Adapting, Weights, check_positive


@fsbench.register("maml")
class MAML(Adapting):
    """A starting point from which a few gradient steps on the support set classify the queries well."""

    source = "Finn et al., 2017"
    fidelity = "specified"
    traits = replace(Adapting.traits, episodes_per_update=4)

    def __init__(
        self, way: int = 5, rate: float = 0.01, steps: int = 5, test_steps: int = 10, first_order: bool = False
    ) -> None:
        check_positive(rate=rate, steps=steps, test_steps=test_steps)
        super().__init__(way)
        self.rate, self.steps, self.test_steps, self.first_order = rate, steps, test_steps, first_order

    def adapt(self, images: Tensor, labels: Tensor) -> Weights:
        weights = self.initial_weights()
        for _ in range(self.steps if self.training else self.test_steps):
            _, gradients = self.slope(weights, images, labels, differentiable=self.training and not self.first_order)
            weights = {name: part.sub(gradients[name], alpha=self.rate) for name, part in weights.items()}
        return weights
