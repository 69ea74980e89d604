import torch.nn.functional as F
from torch import Tensor

import fsbench


@fsbench.register("protonet")
class ProtoNet(fsbench.Method):
    """Minus the squared distance to each class's mean feature."""

    source = "Snell et al., 2017"
    fidelity = "specified"

    def score(self, support: Tensor, query: Tensor) -> Tensor:
        prototypes = support.flatten(2).mean(1)
        return -(query.flatten(1)[:, None] - prototypes).square().sum(2)

    def loss(self, support: Tensor, query: Tensor, labels: Tensor, logit_scale: float | None) -> Tensor:
        scores = self.score(support, query)
        return F.cross_entropy(scores if logit_scale is None else logit_scale / query[0].numel() * scores, labels)
