from collections.abc import Sequence

from torch import Tensor

import fsbench
from fsbench.nn import image_to_class


@fsbench.register("bdla")
class BDLA(fsbench.LocalDescriptorMethod):
    """DN4's search in both directions: from the query to a class, and from the class to the query."""

    source = "Zheng et al., 2023"
    fidelity = "reconstructed"

    def __init__(self, k: int = 1, forward_share: float = 0.5) -> None:
        if not 0 <= forward_share <= 1:
            raise fsbench.UsageError(f"forward_share must be between 0 and 1, not {forward_share}.")
        super().__init__(k)
        self.forward_share = forward_share

    def score_each_k(self, support: Tensor, query: Tensor, ks: Sequence[int]) -> Tensor:
        classes, shot = support.flatten(1, 2), support.shape[1]
        forward = image_to_class(query, classes, ks)
        backward = image_to_class(classes, query, ks).mT / shot
        return self.forward_share * forward + (1 - self.forward_share) * backward
