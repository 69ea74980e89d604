import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fsbench
from fsbench.nn import one_hot_support, ridge


@fsbench.register("r2d2")
class R2D2(fsbench.Method):
    """Ridge regression from the support features to their labels, with a learned scale and bias."""

    source = "Bertinetto et al., 2019"
    fidelity = "specified"
    footnote = "its published row is with backbone=conv4-96-192-384-512"

    def __init__(self, regulariser: float = 50.0) -> None:
        if regulariser <= 0:
            raise fsbench.UsageError(f"regulariser must be above 0, not {regulariser}.")
        super().__init__()
        self.regulariser = regulariser
        self.log_scale, self.bias = nn.Parameter(torch.tensor(math.log(10))), nn.Parameter(torch.zeros(()))

    def embed(self, images: Tensor) -> Tensor:
        return F.pad(self.backbone(images).flatten(1), (0, 1), value=1)

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        weights = ridge(support.flatten(0, 1), one_hot_support(support), self.regulariser)
        return self.log_scale.exp() * query @ weights + self.bias
