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
