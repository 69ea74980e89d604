import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fsbench
from fsbench.nn import linear_head, one_hot_support, output_shape

WIDTH, HIDDEN = 64, 8


@fsbench.register("tpn")
class TPN(fsbench.Method):
    """Label propagation on a graph of the support images and all the queries."""

    source = "Liu et al., 2019"
    fidelity = "specified"
    footnote = "the published TPN-semi also uses unlabelled images"
    traits = fsbench.Traits(transductive=True)
    grain = "coarse"

    def __init__(self, neighbours: int = 20, alpha: float = 0.99) -> None:
        if neighbours < 2 or not 0 < alpha < 1:
            raise fsbench.UsageError("neighbours must be at least 2, and alpha between 0 and 1.")
        super().__init__()
        self.neighbours, self.alpha = neighbours, alpha
        shape = output_shape(self.backbone)
        blocks = nn.Sequential(*_block(shape[0], WIDTH), *_block(WIDTH, 1))
        head = linear_head(output_shape(blocks, shape), HIDDEN)
        self.log_scale = nn.Sequential(blocks, head, nn.ReLU(), nn.Linear(HIDDEN, 1))

    def embed(self, images: Tensor) -> Tensor:
        """Each image's features, over its own learned scale."""
        maps = self.backbone(images)
        features: Tensor = maps.flatten(1) / self.log_scale(maps).exp()
        return features

    def graph(self, nodes: Tensor) -> Tensor:
        """nodes [n, d] -> the normalised affinities S [n, n]. Two are joined if either is among the other's nearest."""
        products = nodes @ nodes.mT
        distances = (products.diagonal()[:, None] + products.diagonal() - 2 * products) / nodes.shape[1]
        nearest = distances.topk(min(self.neighbours, len(nodes)), largest=False).indices
        joined = torch.zeros_like(distances).scatter_(1, nearest, 1)
        affinities = (-distances / 2).exp() * joined.maximum(joined.mT)
        scales = affinities.sum(1).rsqrt()
        return scales[:, None] * affinities * scales

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        graph = self.graph(torch.cat([support.flatten(0, 1), query]))
        known = F.pad(one_hot_support(support), (0, 0, 0, len(query)))
        identity = torch.eye(len(graph), dtype=graph.dtype, device=graph.device)
        spread: Tensor = torch.linalg.solve_ex(identity - self.alpha * graph, known).result
        return spread[-len(query) :]


def _block(inputs: int, outputs: int) -> tuple[nn.Module, ...]:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)
