"""What MAML, Meta-SGD and Reptile share: a classifier whose weights are all adapted to each support set."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

import fsbench
from fsbench.nn import linear_head, output_shape, support_labels

Weights = dict[str, Tensor]
DROPOUTS = (nn.Dropout, nn.Dropout2d)


def check_positive(**options: float) -> None:
    for name, value in options.items():
        if value <= 0:
            raise fsbench.UsageError(f"{name} must be above 0, not {value}.")


class Adapting(fsbench.Method):
    """Its features are the images themselves, and its work is in `score`."""

    footnote = "BatchNorm uses the support set's statistics in the test, and not those of the queries"
    traits = fsbench.Traits(tied_to_way=True, ignores_class_order=False, needs_test_gradients=True, inner_loop=True)
    default_backbone = "conv4-32"

    def __init__(self, way: int) -> None:
        super().__init__()
        self.head = linear_head(output_shape(self.backbone), way)
        for part in self.head.parameters():  # Labels are dealt at random, so any other start is only noise.
            nn.init.zeros_(part)
        for layer in self.backbone.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1  # It then stores the last batch's statistics alone.

    def adapt(self, images: Tensor, labels: Tensor) -> Weights:
        """The classifier's weights after learning from these images."""
        raise NotImplementedError

    def embed(self, images: Tensor) -> Tensor:
        return images

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(images))
        return logits

    def initial_weights(self) -> Weights:
        learned = {name: part for name, part in self.named_parameters() if part.requires_grad}
        return {name: part for name, part in learned.items() if name.startswith(("backbone.", "head."))}

    def slope(
        self, weights: Weights, images: Tensor, labels: Tensor, differentiable: bool = False
    ) -> tuple[Tensor, Weights]:
        """The loss, and its gradients."""
        loss = F.cross_entropy(self._logits(weights | self._spare_buffers(), images), labels)
        found = torch.autograd.grad(loss, list(weights.values()), create_graph=differentiable, materialize_grads=True)
        return loss.detach(), dict(zip(weights, found, strict=True))

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        examples, statistics = support.flatten(0, 1), self._spare_buffers()
        with torch.enable_grad(), self._using_batch_statistics():
            state = self.adapt(examples, support_labels(support)) | statistics
        if self.training:
            return self._logits(state, torch.cat([examples, query]))[len(examples) :]
        with torch.no_grad():
            with self._using_batch_statistics():
                self._logits(state, examples)
            return self._logits(state, query)

    def _logits(self, state: Weights, images: Tensor) -> Tensor:
        logits: Tensor = functional_call(self, state, images)
        return logits

    def _spare_buffers(self) -> Weights:
        return {name: buffer.clone() for name, buffer in self.named_buffers()}

    @contextmanager
    def _using_batch_statistics(self) -> Iterator[None]:
        was_training = self.backbone.training
        for layer in self.backbone.modules():
            layer.training = was_training or not isinstance(layer, DROPOUTS)
        try:
            yield
        finally:
            self.backbone.train(was_training)
