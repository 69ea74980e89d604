import math

import torch
from torch import Tensor, nn

import fsbench
from fsbench.nn import ridge


@fsbench.register("frn")
class FRN(fsbench.Method):
    """Minus the error left when ridge regression rebuilds a query's map from a class's descriptors."""

    source = "Wertheimer et al., 2021"
    fidelity = "specified"
    grain = "coarse"

    def __init__(self) -> None:
        super().__init__()
        self.log_regulariser, self.log_scale = (nn.Parameter(torch.zeros(())) for _ in range(2))
        self.log_temperature = nn.Parameter(torch.tensor(math.log(1 / 32)))

    def embed(self, images: Tensor) -> Tensor:
        """[n, m, d], over the root of d. Longer descriptors dwarf the regulariser, and any class rebuilds any query."""
        descriptors: Tensor = self.backbone(images).flatten(2).mT
        return descriptors / math.sqrt(descriptors.shape[2])

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        classes = support.flatten(1, 2)
        _, size, depth = classes.shape
        rebuilding = ridge(classes, classes, size / depth * self.log_regulariser.exp() + 1e-6)  # [way, d, d]
        loses = torch.eye(depth, dtype=query.dtype, device=query.device) - self.log_scale.exp() * rebuilding
        # A map's squared error is an inner product of two d x d matrices, so no map is ever rebuilt.
        errors = (query.mT @ query).flatten(1) @ (loses @ loses.mT).flatten(1).mT / query.shape[1]
        return -errors / self.log_temperature.exp()
