import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fsbench
from fsbench.nn import flattening, output_shape, unit_length

READS = 5


class FullContext(nn.Module):
    """Embeds the support images in view of each other, and each query in view of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(width, width, bidirectional=True)
        self.reader = nn.LSTMCell(2 * width, width)

    def forward(self, support: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """support [s, d] and query [n, d] -> the same shapes."""
        support = support + self.encoder(support)[0].unflatten(1, (2, -1)).sum(1)
        state, cell = query, torch.zeros_like(query)
        for _ in range(READS):
            read = (state @ support.mT).softmax(1) @ support
            state, cell = self.reader(torch.cat([query, read], dim=1), (state, cell))
            state = state + query
        return support, state


@fsbench.register("matchingnet")
class MatchingNet(fsbench.Method):
    """A softmax over the cosines to all support images, summed by class."""

    source = "Vinyals et al., 2016"
    fidelity = "specified"
    footnote = "its published rows are with full_context=on"
    traits = fsbench.Traits(ignores_class_order=False)  # The full context reads the support set in order.
    tuning = fsbench.Tuning(logit_factor=0.5)

    def __init__(self, full_context: bool = False) -> None:
        super().__init__()
        shape = output_shape(self.backbone)
        self.flatten = flattening(shape) if full_context else nn.Flatten()
        self.context = FullContext(math.prod(shape)) if full_context else None
        self.scale: Tensor = nn.Buffer(torch.ones(()))

    def embed(self, images: Tensor) -> Tensor:
        features: Tensor = self.flatten(self.backbone(images))
        return features

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        """The logarithm of each class's share of the attention."""
        examples = support.flatten(0, 1)
        if self.context:
            examples, query = self.context(examples, query)
        attention = (self.scale * unit_length(query) @ unit_length(examples).mT).log_softmax(1)
        return attention.view(len(query), *support.shape[:2]).logsumexp(2)

    def loss(self, support: Tensor, query: Tensor, labels: Tensor, logit_scale: float | None) -> Tensor:
        self.scale = torch.full_like(self.scale, logit_scale or 1)  # It changes labels, so the test must have it too.
        return F.nll_loss(self.score(support, query), labels)
