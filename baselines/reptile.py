from dataclasses import replace

import torch
from torch import Tensor

import fsbench
from fsbench.nn import support_labels

from .adaptation import Adapting, Weights, check_positive


@fsbench.register("reptile")
class Reptile(Adapting):
    """A starting point that is moved toward the weights that each task's own training reaches."""

    source = "Nichol et al., 2018"
    fidelity = "reconstructed"
    traits = replace(Adapting.traits, own_optimiser=True)

    def __init__(
        self, way: int = 5, rate: float = 0.001, steps: int = 5, test_steps: int = 10, move_head: bool = False
    ) -> None:
        check_positive(rate=rate, steps=steps, test_steps=test_steps)
        super().__init__(way)
        self.rate, self.steps, self.test_steps, self.move_head = rate, steps, test_steps, move_head

    def fit(self, images: Tensor, labels: Tensor, steps: int) -> tuple[Tensor, Weights]:
        """The mean loss, and the weights after so many steps of Adam without momentum."""
        weights = {name: part.detach().clone().requires_grad_() for name, part in self.initial_weights().items()}
        optimiser, losses = torch.optim.Adam(weights.values(), self.rate, betas=(0.0, 0.999), foreach=True), []
        for _ in range(steps):
            loss, gradients = self.slope(weights, images, labels)
            for name, part in weights.items():
                part.grad = gradients[name]
            optimiser.step()
            losses.append(loss)
        return torch.stack(losses).mean(), weights

    def adapt(self, images: Tensor, labels: Tensor) -> Weights:
        return self.fit(images, labels, self.test_steps)[1]

    def training_step(self, lesson: fsbench.Lesson) -> Tensor:
        loss, reached = self.fit(lesson.features.flatten(0, 1), support_labels(lesson.features), self.steps)
        with torch.no_grad():
            for name, part in self.initial_weights().items():
                if self.move_head or name.startswith("backbone."):
                    part.lerp_(reached[name], 1 - lesson.progress)
        return loss
