import torch
from torch import Tensor, nn

import fsbench
from fsbench.nn import Conv4, ridge


@fsbench.register("frn")
class FRN(fsbench.Method):
    """Minus the error left when ridge regression rebuilds a query's map from a class's descriptors."""

    source = "Wertheimer et al., 2021"
    fidelity = "specified"
    grain = "coarse"

    def __init__(self) -> None:
        super().__init__()
        self.log_regulariser, self.log_scale, self.log_temperature = (nn.Parameter(torch.zeros(())) for _ in range(3))

    def embed(self, images: Tensor) -> Tensor:
        """[n, m, d]. Those of a backbone wider than Conv4 are divided by the root of d."""
        descriptors: Tensor = self.backbone(images).flatten(2).mT
        depth = descriptors.shape[2]
        return descriptors * depth**-0.5 if depth > Conv4.width else descriptors

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        classes = support.flatten(1, 2)
        _, size, depth = classes.shape
        rebuilding = ridge(classes, classes, size / depth * self.log_regulariser.exp() + 1e-6)  # [way, d, d]
        loses = torch.eye(depth, dtype=query.dtype, device=query.device) - self.log_scale.exp() * rebuilding
        # A map's squared error is an inner product of two d x d matrices, so no map is ever rebuilt.
        errors = (query.mT @ query).flatten(1) @ (loses @ loses.mT).flatten(1).mT / query.shape[1]
        return -errors / self.log_temperature.exp()
