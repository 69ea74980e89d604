from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fsbench
from fsbench.nn import linear_head, one_hot_support, output_shape

EMBEDDING, GROWTH, EDGE_WIDTHS = 128, 48, (192, 192, 96, 96)
LABEL_WEIGHT = 5
PAIRS_AT_ONCE = 4096  # Of nodes, in a test, which bounds its memory.


class GraphLayer(nn.Module):
    """A linear layer on each node beside a mean of the others, weighted by an MLP of their differences."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        hidden = (
            layer
            for before, after in pairwise([inputs, *EDGE_WIDTHS])
            for layer in (nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.LeakyReLU(inplace=True))
        )
        self.edges = nn.Sequential(*hidden, nn.Linear(EDGE_WIDTHS[-1], 1, bias=False))
        self.update = nn.Linear(2 * inputs, outputs)

    def forward(self, nodes: Tensor, wanted: int) -> Tensor:
        """nodes [graphs, size, inputs] -> the first `wanted` of each graph [graphs, wanted, outputs]."""
        graphs, size, _ = nodes.shape
        # Edges are symmetric, so each is computed once.
        first, second = torch.triu_indices(wanted, size, offset=1, device=nodes.device)
        differences = (nodes.index_select(1, first) - nodes.index_select(1, second)).abs()
        strengths = self.edges(differences.flatten(0, 1)).view(graphs, -1)
        edges = nodes.new_full((graphs, size, size), -torch.inf)
        edges[:, first, second] = edges[:, second, first] = strengths
        updated: Tensor = self.update(torch.cat([nodes[:, :wanted], edges[:, :wanted].softmax(2) @ nodes], dim=2))
        return updated


@fsbench.register("gnn")
class GNN(fsbench.Method):
    """A graph network that carries the support images' labels to the query."""

    source = "Garcia and Bruna, 2018"
    fidelity = "specified"
    traits = fsbench.Traits(tied_to_way=True, ignores_class_order=False)

    def __init__(self, way: int = 5) -> None:
        super().__init__()
        self.project = nn.Sequential(linear_head(output_shape(self.backbone), EMBEDDING), nn.BatchNorm1d(EMBEDDING))
        width = EMBEDDING + way
        self.layers = nn.ModuleList(GraphLayer(width + depth * GROWTH, GROWTH) for depth in range(2))
        self.norms = nn.ModuleList(nn.BatchNorm1d(GROWTH) for _ in self.layers)
        self.last = GraphLayer(width + 2 * GROWTH, way)
        # It starts as a vote of the neighbours' labels. From a random start, it stays at chance for thousands of steps.
        self.last.update.weight.data[:, width + 2 * GROWTH + EMBEDDING :].diagonal().add_(LABEL_WEIGHT)

    def embed(self, images: Tensor) -> Tensor:
        features: Tensor = self.project(self.backbone(images))
        return features

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        at_once = len(query) if self.training else max(1, PAIRS_AT_ONCE // (support.shape[0] * support.shape[1]) ** 2)
        return torch.cat([self.propagate(support, part) for part in query.split(at_once)])

    def propagate(self, support: Tensor, query: Tensor) -> Tensor:
        examples = torch.cat([support.flatten(0, 1), one_hot_support(support)], dim=1)
        nodes = torch.cat([F.pad(query, (0, len(support)))[:, None], examples.expand(len(query), -1, -1)], dim=1)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            grown = norm(layer(nodes, nodes.shape[1]).flatten(0, 1)).unflatten(0, nodes.shape[:2])
            nodes = torch.cat([nodes, F.leaky_relu(grown)], dim=2)
        logits: Tensor = self.last(nodes, 1)[:, 0]
        return logits
